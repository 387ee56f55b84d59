from lsqcore._core.runtime.kernels cimport Triangle
from lsqcore._core.linear.tile cimport Problem
from lsqcore._core.batch.batch cimport SharedFactor


cdef class SharedTerms:
    cdef Problem problem
    cdef Py_ssize_t count  # of the rows in use
    cdef Py_ssize_t* used
    cdef double* high  # (count, terms) by rows
    cdef double* low
    cdef double least_norm
    cdef SharedFactor factor  # its q is NULL until factorise succeeds
    cdef object table, terms, memory, factor_memory

    cdef bint read(self) except -1
    cdef void orthogonalise(self, double* q, Py_ssize_t ld, Triangle* r,
                            double* spare) noexcept nogil
