# Typed memoryviews of working memory, made and cut without the GIL.
#
# Acquiring a view from an array takes half a microsecond and the GIL, and slicing one updates a
# count that threads would fight over. These views have no owner, so they cost neither.

from libc.string cimport memset

ctypedef double[:, ::1] Matrix  # its rows may be padded


cdef extern from * nogil:
    """
    #define lsq_view(first, rows, columns, ld) ((__Pyx_memviewslice){ \
        .memview = (void *)Py_None, .data = (char *)(first), .shape = {rows, columns}, \
        .strides = {(ld) * (Py_ssize_t)sizeof(double), sizeof(double)}})
    #define lsq_start(a) ((double *)(a).data)
    /* A view is 200 bytes, of which inlining leaves four words. */
    #ifdef __GNUC__
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #endif
    """
    Matrix view "lsq_view"(
        const double* first, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t ld
    ) noexcept
    double* start "lsq_start"(Matrix a) noexcept  # &a[0, 0], also if a is empty


cdef inline Py_ssize_t ld(Matrix a) noexcept nogil:
    return a.strides[0] >> 3


cdef inline Matrix block(
    Matrix a, Py_ssize_t top, Py_ssize_t bottom, Py_ssize_t left, Py_ssize_t right
) noexcept nogil:
    """a[top:bottom, left:right]"""
    return view(start(a) + top * ld(a) + left, bottom - top, right - left, ld(a))


cdef inline Matrix rows(Matrix a, Py_ssize_t top, Py_ssize_t bottom) noexcept nogil:
    """a[top:bottom]"""
    return block(a, top, bottom, 0, a.shape[1])


cdef inline void clear(Matrix a) noexcept nogil:
    """Zero it, along with the padding between its rows."""
    if a.shape[0]:
        memset(start(a), 0, ((a.shape[0] - 1) * ld(a) + a.shape[1]) * sizeof(double))
