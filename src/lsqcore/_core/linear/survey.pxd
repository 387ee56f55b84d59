from lsqcore._core.runtime.kernels cimport Tally
from lsqcore._core.linear.sweep cimport Sweeper
from lsqcore._core.linear.tile cimport Problem


cpdef enum Outcome:
    SOLVED
    DEFICIENT  # the rows do not determine every term
    NO_ROWS
    BAD_VALUE  # NaN, infinity or a bad weight, somewhere in a usable row
    OVERFLOW  # a coefficient is too large for float64
    INTERRUPTED

cdef Outcome survey(Sweeper* sweeper, Problem* problem) noexcept nogil
cdef bint has_bad_weights(const Problem* problem, const Tally* tally) noexcept nogil
cdef void spread_sample(const Problem* problem, Py_ssize_t size, Py_ssize_t* index) noexcept nogil


cdef inline Py_ssize_t survey_sums(const Problem* problem) noexcept nogil:
    return 3 * (problem.data.n_inputs + problem.data.n_targets) + 1
