# The micro-kernels, on memoryviews. For complex entries, a view's columns count doubles.

from lsqcore._core.elimination.kernels cimport DEPTH, EliminationKernels
from lsqcore._core.elimination.views cimport Matrix, ld, start

cdef enum:
    CACHED_ROWS = 144  # this many rows of DEPTH values stay in the second-level cache


cdef inline void subtract_product(
    const EliminationKernels* kernels, Matrix c, Matrix a, Matrix b
) noexcept nogil:
    """c -= a @ b. A complex b has at most DEPTH / 2 rows."""
    cdef Py_ssize_t top = 0, first, height
    while top < c.shape[0]:
        height = c.shape[0] - top if c.shape[0] - top < 3 * CACHED_ROWS // 2 else CACHED_ROWS
        first = 0
        while first < b.shape[0]:
            kernels.subtract_product(
                &c[top, 0], ld(c), &a[top, first], ld(a), &b[first, 0], ld(b),
                height, c.shape[1], min(b.shape[0] - first, <Py_ssize_t>DEPTH),
            )
            first += DEPTH
        top += height


cdef inline void solve_lower(
    const EliminationKernels* kernels, Matrix t, Matrix b, int flags
) noexcept nogil:
    """b = inv(tril(t)) @ b, for at most DEPTH rows."""
    kernels.solve_lower(start(t), ld(t), b.shape[0], start(b), ld(b), b.shape[1], flags)


cdef inline void solve_upper(
    const EliminationKernels* kernels, Matrix t, Matrix b, int flags
) noexcept nogil:
    """b = inv(triu(t)) @ b, for at most DEPTH rows."""
    kernels.solve_upper(start(t), ld(t), b.shape[0], start(b), ld(b), b.shape[1], flags)
