# Polynomials whose rows vary in one input only: any curve, and each line of an image.

from lsqcore._core.runtime.kernels cimport Tally, Triangle
from lsqcore._core.linear.sweep cimport Sweeper
from lsqcore._core.linear.tile cimport Design, Problem, Tile


cdef int varying_input(const Problem* problem) noexcept nogil
cdef int load_to_evaluate(const Problem* problem, Tile* tile, Tally* tally) noexcept nogil
cdef void evaluate(const Problem* problem, Tile* tile, int along, const double* coef, double factor,
                   double* out) noexcept nogil
cdef Py_ssize_t count_moments(const Design* design) noexcept nogil
cdef void add_moments(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                      void* coef) noexcept nogil
cdef void gram_from_moments(const Problem* problem, const double* sums,
                            Triangle* gram) noexcept nogil
cdef bint sum_moments(Sweeper* sweeper, const Problem* problem, const double* coef,
                      double row_cost) noexcept nogil
