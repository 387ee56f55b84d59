# Second passes, which win back the digits that conditioning or cancellation cost.

from lsqcore._core.runtime.kernels cimport Pair
from lsqcore._core.linear.sweep cimport Sweeper
from lsqcore._core.linear.tile cimport Problem


cdef Py_ssize_t refinement_sums(const Problem* problem) noexcept nogil
cdef bint sum_residuals(Sweeper* sweeper, const Problem* problem, const double* beta,
                        double* rss) noexcept nogil
cdef bint refine(Sweeper* sweeper, const Problem* problem, const double* root, const double* norms,
                 double condition, Pair* beta, double* rss, double* scratch) noexcept nogil
cdef bint sharpen(Sweeper* sweeper, const Problem* problem, const double* origins,
                  double* root) noexcept nogil
cdef void add_shifted_rows(const double* shifts, double sign, double* root, Py_ssize_t rows,
                           Py_ssize_t columns, Py_ssize_t ld) noexcept nogil
