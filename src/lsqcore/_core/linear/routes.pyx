"""Chooses the cheapest route to a factor that keeps the digits, and follows it."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.linear.products cimport Combination, combine
from lsqcore._core.linear.reduce cimport GRAM, HOUSEHOLDER, reduce
from lsqcore._core.linear.survey cimport (
    BAD_VALUE, INTERRUPTED, SOLVED, has_bad_weights, spread_sample, survey,
)
from lsqcore._core.linear.tile cimport CHEBYSHEV, COLUMNS, POWERS, Design, TermKind
from lsqcore._core.linear.triangle cimport back_substitute, cholesky, invert, scaled_norm
from lsqcore._core.runtime.kernels cimport FactorKernels

# Past this, the points crowd a small part of their range, and plain powers may do better.
cdef double CHEBYSHEV_CONDITION = 1e4

cdef enum:
    MANY_TARGETS = 8


cdef bint factorise(Solver* solver, const Problem* problem, Route route,
                    const double* guess) noexcept nogil:
    """Set the factor, its root, the norms and the condition. False on Ctrl-C."""
    if not reduce(&solver.sweeper, problem, route, guess, &solver.triangle, solver.threads):
        return False
    solver.tally = solver.sweeper.tally
    examine(solver, problem, route)
    return True


cdef void examine(Solver* solver, const Problem* problem, Route route) noexcept nogil:
    cdef const FactorKernels* kernels = problem.kernels.factor
    cdef Triangle* triangle = &solver.triangle
    cdef Py_ssize_t j, p = triangle.p, ld = triangle.ld
    cdef double* column
    for j in range(triangle.k):
        column = triangle.r + (p + j) * ld
        solver.target_squares[j] = triangle.squares[j]
        if route == HOUSEHOLDER:
            solver.target_squares[j] += kernels.dot(column, column, ld)
    for j in range(p):
        column = triangle.r + j * ld
        if column[j] == 0 and problem != &solver.problem:
            column[j] = 1  # a rare category that the sample missed
        solver.norms[j] = sqrt(column[j] if route == GRAM else kernels.dot(column, column, ld))
        if problem.design.basis == CHEBYSHEV and solver.norms[j] < solver.norms[0] / 4:
            solver.norms[j] = solver.norms[0] / 4  # its rounding errors are no smaller
    solver.condition = INFINITY
    if route == HOUSEHOLDER or cholesky(kernels, triangle, solver.threads):
        invert(kernels, triangle, solver.results.root, solver.threads)
        solver.condition = condition_of_root(solver)


cdef double condition_of_root(Solver* solver) noexcept nogil:
    return scaled_norm(solver.problem.kernels.factor, &solver.triangle, solver.results.root,
                       solver.norms, GRAM_CONDITION, solver.scratch)


cdef void solve_triangle(const Solver* solver, double* beta) noexcept nogil:
    """beta = inv(R) @ Q'y, for each target."""
    cdef const Triangle* triangle = &solver.triangle
    cdef const double* projected = triangle.r + triangle.p * triangle.ld
    cdef Py_ssize_t i, j, ld = triangle.ld
    if triangle.k < MANY_TARGETS or not solver.condition <= GRAM_CONDITION:
        memcpy(beta, projected, triangle.k * ld * sizeof(double))
        for j in range(triangle.k):
            back_substitute(triangle, beta + j * ld)
        return
    memset(beta, 0, triangle.k * ld * sizeof(double))
    solver.problem.kernels.factor.cross(solver.results.root, triangle.p, projected, triangle.k, ld,
                                        ld, beta, ld, False, NULL)
    for j in range(triangle.k):
        for i in range(triangle.p, ld):
            beta[j * ld + i] = 0


cdef bint guess_from_pilot(Solver* solver) noexcept nogil:
    """Negate the pilot's coefficients into solver.guess. False if they explain too little.

    Taking the guess off the targets lets the one full pass find a small residual sum without
    subtracting large squares.
    """
    cdef const Triangle* triangle = &solver.triangle
    cdef Py_ssize_t j, p = triangle.p, ld = triangle.ld
    cdef double rss, dof = solver.tally.count - p
    cdef bint useful = False
    solve_triangle(solver, solver.guess)
    for j in range(triangle.k):
        rss = triangle.squares[j]
        if dof > 0 and rss < solver.target_squares[j] * min(0.05, dof / (16 * p)):
            negate(solver.guess + j * ld, p)
            useful = True
        else:
            memset(solver.guess + j * ld, 0, ld * sizeof(double))
    return useful


cdef bint scaling_suits(const Solver* solver, Route route, bint guessed) noexcept nogil:
    """Whether a sample's scaling kept all the rows' squares in range, and near the centre."""
    cdef const Triangle* triangle = &solver.triangle
    cdef double size, weight = solver.tally.sum
    cdef Py_ssize_t j
    if not 1e-100 < weight < 1e100:
        return False
    for j in range(triangle.p):
        if not 1e-40 < solver.norms[j] / sqrt(weight) < 1e40:
            return False
        if j and route == HOUSEHOLDER and solver.problem.design.centred:
            if fabs(triangle.r[j * triangle.ld]) > 0.9999 * solver.norms[j]:
                return False
    for j in range(triangle.k):
        size = solver.target_squares[j] / weight
        if not (size < 1e80 and (size > 1e-80 or guessed and triangle.k == 1)):
            return False
    return True


cdef bint may_sample(const Solver* solver) noexcept nogil:
    cdef const Design* design = &solver.problem.design
    cdef Py_ssize_t i
    for i in range(design.n_inputs if design.basis != COLUMNS else 0):
        if design.degrees[i] == 0:
            return False  # no sum would show a NaN in this input
    return solver.problem.data.n_rows >= 3 * solver.sample_size


cdef bint has_pilot(const Solver* solver) noexcept nogil:
    return solver.problem.data.n_rows >= 8 * solver.sample_size


cdef Outcome find_factor(Solver* solver, Route* route) noexcept nogil:
    """Scale the problem, and factor it by `route`, or by Householder if the condition asks."""
    cdef Problem* problem = &solver.problem
    cdef Triangle* triangle = &solver.triangle
    cdef Problem sample
    cdef bint is_scaled = False, sampled = False, guessed = False
    cdef bint chebyshev = problem.design.basis == CHEBYSHEV
    cdef Combination restored
    cdef Outcome outcome
    if may_sample(solver):
        spread_sample(problem, solver.sample_size, solver.sample)
        sample = problem[0]
        sample.data.index, sample.data.n_rows = solver.sample, solver.sample_size
        is_scaled = sampled = survey(&solver.sweeper, &sample) == SOLVED
        problem.scaling = sample.scaling
    if sampled and route[0] == GRAM and has_pilot(solver) and solver.gram_limit <= GRAM_CONDITION:
        if not factorise(solver, &sample, GRAM, NULL):
            return INTERRUPTED
        if solver.condition <= 3 * GRAM_CONDITION:
            guessed = guess_from_pilot(solver)
        elif chebyshev:
            is_scaled = False
        elif solver.tally.count > 2 * triangle.p:
            route[0] = HOUSEHOLDER
    while True:
        if not is_scaled:
            outcome = survey(&solver.sweeper, problem)
            if outcome != SOLVED:
                return outcome
            is_scaled, sampled, guessed = True, False, False
        if not factorise(solver, problem, route[0], solver.guess if guessed else NULL):
            return INTERRUPTED
        if has_bad_weights(problem, &solver.tally):
            return BAD_VALUE
        if sampled and not scaling_suits(solver, route[0], guessed):
            is_scaled = False
        elif route[0] == GRAM and not solver.condition <= solver.gram_limit:
            is_scaled = not (sampled and chebyshev)
            route[0] = HOUSEHOLDER if is_scaled else GRAM
        else:
            break
    if guessed:  # Q'y = Q'(y + X @ guess) - R @ guess
        negate(solver.guess, triangle.k * triangle.ld)
        restored = Combination(solver.guess, triangle.k, triangle.ld, NULL,
                               triangle.r + triangle.p * triangle.ld, triangle.ld)
        combine(triangle.r, triangle.p, triangle.ld, triangle.ld, &restored, solver.threads)
    return SOLVED


cdef inline void negate(double* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = -x[i]


cdef Outcome factor_in(Solver* solver, TermKind basis, bint centred) noexcept nogil:
    cdef Route route = HOUSEHOLDER
    cdef Outcome outcome
    solver.problem.design.basis, solver.problem.design.centred = basis, centred
    outcome = find_factor(solver, &route)
    solver.problem.design.centred = True
    return outcome


cdef Outcome find_best_factor(Solver* solver, Route* route) noexcept nogil:
    """As find_factor, but tries plain powers too where Chebyshev polynomials do badly."""
    cdef Outcome outcome = find_factor(solver, route)
    cdef double chebyshev = solver.condition, centred
    if outcome != SOLVED or solver.problem.design.basis != CHEBYSHEV:
        return outcome
    if chebyshev <= CHEBYSHEV_CONDITION:
        return outcome
    outcome = factor_in(solver, POWERS, True)
    centred = solver.condition
    if outcome == SOLVED:
        outcome = factor_in(solver, POWERS, False)
    # The user's own powers need no conversion, which costs the errors digits: worth a handicap.
    if outcome != SOLVED or solver.condition < min(1e12, 1e3 * min(chebyshev, centred)):
        return outcome
    if solver.condition < min(chebyshev, centred):
        return outcome
    return factor_in(solver, POWERS if centred < chebyshev else CHEBYSHEV, True)
