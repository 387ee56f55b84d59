from lsqcore._core.elimination.kernels cimport FactorisationKernels
from lsqcore._core.elimination.strided cimport Strided
from lsqcore._core.elimination.views cimport Matrix, ld, start


cdef const FactorisationKernels* factorisations() noexcept nogil

# to[...] = a
cdef void load(Strided a, Matrix to) noexcept nogil

# The same for one triangle, and a little of the other. A complex matrix is twice as wide as high.
cdef void load_triangle(Strided a, Matrix to, bint lower) noexcept nogil
cdef bint is_finite_triangle(Strided a, Py_ssize_t n, Py_ssize_t parts, int flags) noexcept nogil


cdef inline void transpose(Matrix a, Matrix to, const double* scales) noexcept nogil:
    """to[...] = (diag(scales) @ a).T, where NULL scales are ones."""
    factorisations().transpose(start(a), ld(a), start(to), ld(to), a.shape[0], a.shape[1], scales)
