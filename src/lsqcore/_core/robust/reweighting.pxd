# Iteratively reweighted least squares: one driver, for any problem that can look and solve.

from lsqcore._core.linear.tile cimport Problem
from lsqcore._core.robust.losses cimport Drift, Loss, Moments, Outcomes
from lsqcore._core.runtime.machine cimport Arena


cpdef enum Stop:
    SETTLED
    UNSETTLED  # the rounds ran out
    SEPARATED  # the likelihood rises for ever, along values - before
    FAILED  # `look` or `solve` said so


cdef class Reweighted:
    # What a problem sets up.
    cdef Loss loss
    cdef const Problem* problem  # whose one target the rows are of
    cdef double unit  # of `values`, as in ties.pxd
    cdef Py_ssize_t n_rows, nobs
    cdef public Py_ssize_t most_rounds
    cdef double goal
    cdef double near_goal  # for Anderson steps; larger if the solve after them is Newton's
    cdef const double* y  # a family's, with its rows' own weights, or NULL for ones
    cdef const double* own_weights
    cdef bint may_separate
    cdef double* history  # NULL, or room for the costs of `history_size` looks
    cdef Py_ssize_t history_size

    # What `solve` sets.
    cdef Py_ssize_t rank
    cdef bint has_steps  # whether `look` gives a step, and takes a point other than the solution
    cdef double rounding, blur  # a low and a high estimate of a value's rounding error

    # What `look` sets.
    cdef double* values  # weighted residuals, NaN where unusable; a family's linear predictor
    cdef double* step  # what solving again would add to the fit, in orthonormal terms and scales
    cdef double cost, penalty  # the penalty is part of the cost

    # The driver's.
    cdef double* weights  # the robust ones
    cdef double* before  # `values` before the last solve, where the driver needs them
    cdef double* scratch
    cdef double* room
    cdef double cost_before, penalty_before, least_scale, first_scale, measured, size
    cdef readonly double scale
    cdef readonly double spread  # the share by which the scale of a look may be off
    cdef readonly bint holds_scale
    cdef readonly Py_ssize_t n_looks

    cdef bint look(self, const double* at, double scale) noexcept nogil
    cdef bint solve(self) noexcept nogil

    cdef void plan_rounds(self, Py_ssize_t n_rows, Py_ssize_t rank, bint compares,
                          Arena* arena) noexcept nogil
    cdef void begin(self, Loss loss) noexcept nogil
    cdef Stop run(self, bint is_solved) noexcept nogil
    cdef double noise(self, bint knows_sigma) noexcept nogil
    cdef double noise_from(self, const Moments* sums, bint knows_sigma) noexcept nogil
    cdef Outcomes outcomes(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil

    cdef double median_scale(self, double guess) noexcept nogil
    cdef double tied_scale(self) noexcept nogil
    cdef double least_target(self) noexcept nogil
    cdef void weigh(self, bint hurries) noexcept nogil
    cdef double squared_move(self) noexcept nogil
    cdef double halve(self) noexcept nogil
    cdef Drift drift(self) noexcept nogil
