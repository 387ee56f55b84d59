# A whole linear fit, without the GIL, in memory that the caller provides.

from lsqcore._core.runtime.kernels cimport Pair, Tally, Triangle
from lsqcore._core.data.table cimport Data
from lsqcore._core.linear.reduce cimport Route
from lsqcore._core.linear.survey cimport Outcome
from lsqcore._core.linear.sweep cimport Sweeper
from lsqcore._core.linear.tile cimport Scaling, Problem
from lsqcore._core.runtime.machine cimport Arena, Watch


# What a fit leaves behind, in the scaling's units. Vectors are triangle_ld(p) apart.
# After factor_rows or a DEFICIENT outcome, `root` holds R by columns instead, and `beta` holds Q'Y.
cdef struct Results:
    Scaling scaling
    double* origins  # one for each input
    double* rss  # one for each target
    double* tss  # the same, about the mean if there is a constant
    double* noise  # for each term, the norm of the rounding errors in its column
    double* beta  # a vector for each target, which includes the target's offset
    double* root

cdef struct Solver:
    Problem problem  # its design and scaling say which basis the results are in
    Results results
    Tally tally
    double condition  # how far rounding errors are amplified, before refinement
    Sweeper sweeper
    Triangle triangle
    Py_ssize_t sample_size
    Py_ssize_t* sample
    double* norms
    double* precision  # for each input, as from `read_precision`. Zeros until that is called
    double* guess
    double* scratch
    double* target_squares
    Pair* precise_beta
    Pair* expansions
    bint needs_errors  # clear it after planning to leave the root rough, and R in the triangle
    double gram_limit  # the condition past which find_factor takes Householder's route
    int threads

cdef Results plan_results(Py_ssize_t m, Py_ssize_t p, Py_ssize_t k, Arena* arena) noexcept nogil
cdef void plan_solver(Solver* solver, int most_threads, Watch* watch, Arena* arena) noexcept nogil
cdef Outcome solve(Solver* solver, double* coef) noexcept nogil
cdef Outcome factor_rows(Solver* solver) noexcept nogil
cdef Outcome solve_factor(Solver* solver, double* coef) noexcept nogil
# The first half of `solve`: sets the triangle, the root and the condition. Set the scaling first.
cdef Outcome find_factor(Solver* solver, Route* route) noexcept nogil
cdef bint is_deficient(Solver* solver) noexcept nogil
cdef void read_precision(const Data* data, double* precision) noexcept nogil
cdef void read_origins(const Problem* problem, double* origins) noexcept nogil


cdef inline double stored_noise(double precision, double size, double spread) noexcept nogil:
    """The rounding in a narrow column of this norm, and of this norm about its mean.

    Its values may be exact, as years are, so their spread alone never passes for rounding.
    """
    return min(precision * size, spread / 4)
