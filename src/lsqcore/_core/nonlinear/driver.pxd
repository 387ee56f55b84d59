from lsqcore._core.nonlinear.objective cimport Objective
from lsqcore._core.nonlinear.step cimport Subproblem
from lsqcore._core.runtime.machine cimport Arena


cpdef enum Ending:
    CONVERGED
    UNDETERMINED  # converged, but the data leaves some parameters free
    RUNAWAY  # the cost falls ever more slowly, as parameters grow without end
    OUT_OF_STEPS
    STALLED  # no step helps, yet the derivatives say that one should
    FLAT  # stranded where the model does not respond to a parameter that matters elsewhere
    BAD_START  # the model is not finite there
    BAD_DERIVATIVE  # at the start
    NO_USABLE_ROWS
    BAD_DATA
    STOPPED  # by Ctrl-C, or an exception in the model
    UNFINISHED

cdef struct Point:
    double* params
    double* triangle  # [R | Q'r] of the Jacobian and the residuals
    double norm

# Why a parameter is held although it has a slope.
cdef enum Pin:
    LOOSE
    AT_ITS_BEST
    AT_A_WALL  # the model is not finite just downhill

cdef enum Verdict:
    ACCEPTED
    REJECTED
    STUCK
    FINISHED

cdef class Driver:
    cdef Objective objective
    cdef void* block
    cdef Py_ssize_t p, ld
    cdef const double* low
    cdef const double* high
    cdef double tolerance
    cdef Py_ssize_t n_steps, most_steps, n_accepted
    cdef double* history  # the norm after each step, if it is kept
    cdef Py_ssize_t history_size

    cdef Point here, trial, spare
    cdef Subproblem sub
    cdef double* lengths  # of the Jacobian's columns
    cdef double* units  # the longest that each has been: the region is a ball in these
    cdef double* saved_units
    cdef double* slopes  # the cosine between each column and the residuals
    cdef bint* near_bound  # the last step was cut short by this parameter's bound
    cdef Pin* pinned
    cdef double radius
    cdef double rounding  # the length of the residuals' rounding errors
    cdef double blur  # a relative change in the cost below this means nothing
    cdef double last_offset
    cdef double least_sine  # columns nearer to dependence than this are taken to be dependent
    cdef double first_norm
    cdef double* stranded  # where the search was, before it looked for a way out
    cdef double* anchor  # the parameters after the last step that gained much
    cdef double anchor_norm
    cdef bint had_full_rank  # somewhere on the way
    cdef bint trusts_slopes  # the cost is too rough to judge steps by

    cdef void plan(self, Arena* arena) noexcept
    cdef bint visit(self, Point* point) noexcept nogil
    cdef void reset_region(self) noexcept nogil
    cdef double rank_tolerance(self) noexcept nogil
    cdef void pose(self) noexcept nogil
    cdef bint is_settled(self, double shrinkage) noexcept nogil
    cdef bint propose(self) noexcept nogil
    cdef Verdict try_step(self) noexcept nogil
    cdef double turn_back(self, double length, double wanted) noexcept nogil
    cdef Verdict judge_by_slopes(self, bint reaches_bound) noexcept nogil
    cdef void accept(self) noexcept nogil
    cdef void note_bounds(self) noexcept nogil
    cdef void follow(self) noexcept nogil
    cdef void record(self) noexcept nogil
    cdef Ending descend(self, double enough) noexcept nogil
