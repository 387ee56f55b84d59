# distutils: sources = csrc/kernels/factorisations.c
"""Working copies of a caller's matrix, or of one of its triangles."""

from libc.math cimport isfinite

from lsqcore._core.elimination.kernels cimport LOWER, UNIT, lsq_factorisations
from lsqcore._core.elimination.strided cimport entry, from_entry, read
from lsqcore._core.elimination.views cimport block, view
from lsqcore._core.runtime.machine cimport active_isa

cdef enum:
    BAND = 32


cdef const FactorisationKernels* factorisations() noexcept nogil:
    return lsq_factorisations(active_isa())


cdef void load(Strided a, Matrix to) noexcept nogil:
    if a.single or a.column_step == sizeof(double) or a.row_step != sizeof(double):
        read(a, to.shape[0], to.shape[1], start(to), ld(to))
    else:
        transpose(view(<double*>a.data, to.shape[1], to.shape[0], a.column_step // 8), to, NULL)


cdef void load_triangle(Strided a, Matrix to, bint lower) noexcept nogil:
    cdef Py_ssize_t n = to.shape[0], parts = to.shape[1] // n, top = 0, bottom, left, right
    while top < n:
        bottom, left = min(top + BAND, n), 0 if lower else top * parts
        right = (bottom if lower else n) * parts
        load(from_entry(a, top, left), block(to, top, bottom, left, right))
        top = bottom


cdef bint is_finite_triangle(Strided a, Py_ssize_t n, Py_ssize_t parts, int flags) noexcept nogil:
    cdef Py_ssize_t i, j, first, last, skipped = 1 if flags & UNIT else 0
    for i in range(n):
        first = 0 if flags & LOWER else i + skipped
        last = i + 1 - skipped if flags & LOWER else n
        for j in range(first * parts, last * parts):
            if not isfinite(entry(a, i, j)):
                return False
    return True
