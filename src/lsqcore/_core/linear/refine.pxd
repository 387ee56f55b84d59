# Second passes, which win back the digits that conditioning or cancellation cost.

from lsqcore._core.runtime.kernels cimport FactorKernels, Pair
from lsqcore._core.linear.sweep cimport Sweeper
from lsqcore._core.linear.tile cimport Problem


cdef Py_ssize_t refinement_sums(const Problem* problem) noexcept nogil
cdef bint sum_residuals(Sweeper* sweeper, const Problem* problem, const double* beta,
                        double* rss) noexcept nogil
cdef void add_up_pairs(Sweeper* sweeper, Py_ssize_t count) noexcept nogil
cdef double newton_step(const FactorKernels* kernels, const double* root, Py_ssize_t p,
                        double* gradient, Pair* beta) noexcept nogil
cdef bint refine(Sweeper* sweeper, const Problem* problem, const double* root, const double* norms,
                 double condition, Pair* beta, double* rss, double* scratch,
                 int threads) noexcept nogil
