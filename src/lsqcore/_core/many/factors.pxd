from lsqcore._core.kernels cimport Tally, Triangle
from lsqcore._core.linear.table cimport Data
from lsqcore._core.linear.tile cimport Basis, Frame, Terms


cdef class PackedFactor:
    cdef Triangle triangle  # its memory goes on with the frame and the origins
    cdef Frame frame
    cdef double* origins  # for the inputs, then zeros for the targets
    cdef Tally tally
    cdef Basis basis
    cdef bint has_constant
    cdef Py_ssize_t m, size


cdef PackedFactor factor_data(const Data* data, Terms terms)
cpdef PackedFactor merged(list factors)
