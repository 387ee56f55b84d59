from lsqcore._core.nonlinear.driver cimport Driver


cdef class Projector:
    cdef Driver driver
    cdef void* block
    cdef bint* linear
    cdef double* low  # bounds that leave only the linear parameters free
    cdef double* high

    cdef Py_ssize_t find_linear(self, const double* params) noexcept nogil
    cdef double project(self, double* params, bint from_zero) noexcept nogil
    cdef double descend(self, double* params, double rival) noexcept nogil
