from lsqcore._core.runtime.kernels cimport Tally, Triangle
from lsqcore._core.data.table cimport Data
from lsqcore._core.linear.tile cimport TermKind, Scaling, Terms


cdef class PackedFactor:
    cdef Triangle triangle  # its memory goes on with the scaling and the origins
    cdef Scaling scaling
    cdef double* origins  # for the inputs, then zeros for the targets
    cdef double* precision  # for the inputs
    cdef Tally tally
    cdef TermKind basis
    cdef bint has_constant
    cdef Py_ssize_t m, size


cdef PackedFactor factor_data(const Data* data, Terms terms)
cdef PackedFactor copy_of(PackedFactor other)
cdef void follow_fading(PackedFactor self) noexcept
cpdef PackedFactor merged(list factors)
