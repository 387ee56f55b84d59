# Corrections of a rough root, from the rows.

from lsqcore._core.runtime.kernels cimport Triangle
from lsqcore._core.linear.sweep cimport Sweeper
from lsqcore._core.linear.tile cimport Problem


cdef struct Sharpening:
    double* root
    const double* norms  # of the terms; NULL for plain arithmetic
    const double* origins
    double* scratch  # two vectors
    int threads
    bint succeeded  # set by `sharpen`

cdef bint sharpen(Sweeper* sweeper, const Problem* problem, Sharpening* job) noexcept nogil
cdef bint sharpen_gram(Sweeper* sweeper, const Problem* problem, Triangle* factor, Sharpening* job,
                       double plain_limit, double* condition) noexcept nogil
cdef void add_shifted_rows(const double* shifts, double sign, double* root, Py_ssize_t rows,
                           Py_ssize_t columns, Py_ssize_t ld) noexcept nogil
