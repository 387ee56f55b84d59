# A solver's state, and the first half of its work: from the rows to their factor.

from lsqcore._core.linear.reduce cimport Route
from lsqcore._core.linear.survey cimport Outcome
from lsqcore._core.linear.sweep cimport Sweeper
from lsqcore._core.linear.tile cimport Scaling, Problem
from lsqcore._core.runtime.kernels cimport Pair, Tally, Triangle

# Gram's errors are about eps * condition². This keeps them several times below 1e-13.
cdef enum:
    GRAM_CONDITION = 14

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

# These set the triangle, the root and the condition. Set the scaling first.
cdef Outcome find_factor(Solver* solver, Route* route) noexcept nogil
cdef Outcome find_best_factor(Solver* solver, Route* route) noexcept nogil
cdef void examine(Solver* solver, const Problem* problem, Route route) noexcept nogil

cdef void solve_triangle(const Solver* solver, double* beta) noexcept nogil
cdef bint has_pilot(const Solver* solver) noexcept nogil
