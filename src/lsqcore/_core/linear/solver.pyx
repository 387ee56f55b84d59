"""Chooses the cheapest route that keeps the digits, and follows it.

To use it: set solver.problem (kernels, data, design) and solver.results, call plan_solver once
to measure the scratch and once to carve it, then solve. A plan serves any fewer rows too.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport hypot, INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport FactorKernels
from lsqcore._core.linear.pairs cimport plus
from lsqcore._core.linear.products cimport Combination, combine
from lsqcore._core.linear.reduce cimport (
    GRAM, HOUSEHOLDER, ROUGH_GRAM, Route, reduce, reduction_sums, row_cost,
)
from lsqcore._core.linear.refine cimport refine, refinement_sums, sum_residuals
from lsqcore._core.linear.sharpening cimport Sharpening, sharpen, sharpen_gram
from lsqcore._core.linear.survey cimport (
    BAD_VALUE, DEFICIENT, INTERRUPTED, OVERFLOW, SOLVED, has_bad_weights, spread_sample, survey,
    survey_sums,
)
from lsqcore._core.linear.sweep cimport plan_sweeps
from lsqcore._core.linear.tile cimport CHEBYSHEV, COLUMNS, POWERS, TermKind, Design
from lsqcore._core.linear.triangle cimport (
    back_substitute, cholesky, invert, scaled_norm, triangle_at, triangle_ld, triangle_size,
)
from lsqcore._core.linear.units cimport count_expansions, expand_in_powers, to_user_units
from lsqcore._core.runtime.kernels cimport LSQ_F16, LSQ_F32, LSQ_F64
from lsqcore._core.data.table cimport Table
from lsqcore._core.runtime.machine cimport take, take_bytes

import numpy as np

# Gram's errors are about eps * condition², Householder's eps * condition. These keep both
# several times below 1e-13.
cdef double GRAM_CONDITION = 14
cdef double HOUSEHOLDER_CONDITION = 100
# Where no errors are wanted, refining mends the solution, and R errs by eps * condition in norm.
cdef double REFINED_GRAM_CONDITION = 256
# Past this, the points crowd a small part of their range, and plain powers may do better.
cdef double CHEBYSHEV_CONDITION = 1e4
# A column within this many roundings of the others' span counts as collinear.
cdef double ROUNDINGS = 128
# Problems with so few values are always refined, since it costs next to nothing.
cdef double TINY = 1024
cdef double SMALL = 65536

cdef enum:
    MANY_TARGETS = 8
    MANY_TERMS = 48
    SHARED_TERMS = 256  # past this, threads share a tile's products, and never its reflections

NOISE_ROUNDINGS = ROUNDINGS


cdef Results plan_results(Py_ssize_t m, Py_ssize_t p, Py_ssize_t k, Arena* arena) noexcept nogil:
    cdef Results results
    cdef double* small = take(arena, 4 * m + 4 * k + p)
    memset(&results, 0, sizeof(Results))
    results.beta = take(arena, k * triangle_ld(p))
    results.root = take(arena, p * triangle_ld(p))
    if small != NULL:
        results.scaling = Scaling(small, small + m + k, small + 2 * (m + k), 1)
        results.origins = results.scaling.stretches + m
        results.rss = results.origins + m
        results.tss = results.rss + k
        results.noise = results.tss + k
    return results


cdef void plan_solver(Solver* solver, int most_threads, Watch* watch, Arena* arena) noexcept nogil:
    cdef const Problem* problem = &solver.problem
    cdef const Design* design = &problem.design
    cdef Py_ssize_t i, p = design.n_terms, k = problem.data.n_targets, ld = triangle_ld(p)
    cdef Py_ssize_t n_sums = max(survey_sums(problem), reduction_sums(problem))
    cdef double* memory = take(arena, triangle_size(p, k))
    solver.sample_size = 4 * p + 64
    solver.needs_errors, solver.gram_limit, solver.threads = True, GRAM_CONDITION, most_threads
    for i in range(design.n_inputs if design.basis == CHEBYSHEV else 0):
        # Chebyshev polynomials shoot up just outside the range, so the sample must nearly reach it.
        solver.sample_size += 4 * design.degrees[i] * design.degrees[i]
    plan_sweeps(problem, max(n_sums, refinement_sums(problem)), row_cost(problem, HOUSEHOLDER),
                most_threads, watch, arena, &solver.sweeper)
    solver.sample = <Py_ssize_t*>take_bytes(arena, solver.sample_size * sizeof(Py_ssize_t))
    solver.norms, solver.scratch = take(arena, ld), take(arena, 2 * ld)
    solver.guess, solver.target_squares = take(arena, k * ld), take(arena, k)
    solver.precision = take(arena, design.n_inputs)
    solver.precise_beta = <Pair*>take(arena, 2 * k * p)
    solver.expansions = <Pair*>take(arena, 2 * count_expansions(design))
    if memory != NULL:
        solver.triangle = triangle_at(memory, p, k)
        memset(solver.precision, 0, design.n_inputs * sizeof(double))


cdef void read_precision(const Data* data, double* precision) noexcept nogil:
    """The largest relative rounding error of each input, or 0 for float64 and exact types."""
    cdef Py_ssize_t i = 0, j = 0, end
    cdef int kind
    while j < data.n_inputs:
        kind, end = data.blocks[i].format.type, j + data.blocks[i].columns
        if data.blocks[i].computed != NULL:
            kind = LSQ_F64
        while j < end:
            precision[j] = 2.0 ** -24 if kind == LSQ_F32 else 2.0 ** -11 if kind == LSQ_F16 else 0
            j += 1
        i += 1


def precision_of(Table table not None):
    """The same as an array, or None if there are only zeros."""
    cdef double[::1] precision = np.zeros(table.data.n_inputs + 1)
    read_precision(&table.data, &precision[0])
    return np.asarray(precision)[:table.data.n_inputs] if np.any(precision) else None


cdef void read_origins(const Problem* problem, double* origins) noexcept nogil:
    cdef Py_ssize_t block = 0, i = 0
    while i < problem.data.n_inputs:
        for _ in range(problem.data.blocks[block].columns):
            origins[i] = problem.data.blocks[block].origin
            i += 1
        block += 1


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


cdef bint is_deficient(Solver* solver) noexcept nogil:
    """Whether rounding errors, ours or those in the stored values, could make R singular."""
    cdef const Problem* problem = &solver.problem
    cdef double* noise = solver.results.noise
    cdef Py_ssize_t j, first = problem.design.has_constant
    cdef double level
    for j in range(solver.triangle.p):
        noise[j] = ROUNDINGS * DBL_EPSILON * solver.norms[j]
        if j and problem.design.basis == COLUMNS and problem.design.centred:
            noise[j] += DBL_EPSILON * fabs(problem.scaling.offsets[j - 1]) * solver.norms[0] / 2
        if problem.design.basis == COLUMNS and j >= first and solver.precision[j - first]:
            level = problem.scaling.offsets[j - first] * solver.norms[0] * first
            noise[j] += stored_noise(solver.precision[j - first], hypot(level, solver.norms[j]),
                                     solver.norms[j])
    if solver.tally.count < solver.triangle.p:
        return True
    return not scaled_norm(problem.kernels.factor, &solver.triangle, solver.results.root, noise, 1,
                           solver.scratch) <= 1


cdef bint lost_residuals_to_squares(const Solver* solver, Route route) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(solver.triangle.k if route == GRAM else 0):
        if not solver.target_squares[j] <= 50 * solver.triangle.squares[j]:
            return True
    return False


cdef double plain_limit(const Solver* solver) noexcept nogil:
    """The condition past which plain arithmetic loses digits. Its errors average out over rows."""
    return HOUSEHOLDER_CONDITION * max(1.0, sqrt(solver.tally.count) / 8)


cdef bint needs_refining(const Solver* solver) noexcept nogil:
    """Whether the coefficients or the residual sums could be off by more than about 2e-14."""
    cdef const Triangle* triangle = &solver.triangle
    cdef const double* beta
    cdef double rss, size, n = solver.tally.count
    # A centred constant holds only the error of the centre, and would hide small slopes.
    cdef Py_ssize_t i, j, first = solver.problem.design.centred and triangle.p > 1
    if n * triangle.p <= TINY or solver.condition > plain_limit(solver):
        return True
    for j in range(triangle.k):
        beta, rss, size = solver.results.beta + j * triangle.ld, solver.results.rss[j], 0
        for i in range(first, triangle.p):
            size += (beta[i] * solver.norms[i]) * (beta[i] * solver.norms[i])
        if not solver.condition ** 4 * rss <= 1e4 * n * size:
            return True  # large residuals cost the condition twice
        size += first * (beta[0] * solver.norms[0]) * (beta[0] * solver.norms[0])
        if not size <= 1e4 * n * rss:  # each row's y - X @ beta is rounded
            # If a large fit leaves nothing but that rounding, its size is not worth a pass.
            if n * triangle.p <= SMALL or not rss <= size * (2 * DBL_EPSILON) ** 2:
                return True
    return False


cdef void report_factor(Solver* solver) noexcept nogil:
    """Everything in the results but R itself."""
    cdef Results* results = &solver.results
    cdef const Triangle* triangle = &solver.triangle
    cdef Py_ssize_t i, j, p = triangle.p, ld = triangle.ld
    results.scaling = solver.problem.scaling
    memcpy(results.beta, triangle.r + p * ld, triangle.k * ld * sizeof(double))
    for j in range(triangle.k):
        results.rss[j], results.tss[j] = max(0.0, triangle.squares[j]), 0
        for i in range(solver.problem.design.has_constant, p):
            results.tss[j] += results.beta[j * ld + i] * results.beta[j * ld + i]


cdef void report_r(Solver* solver) noexcept nogil:
    memcpy(solver.results.root, solver.triangle.r,
           solver.triangle.p * solver.triangle.ld * sizeof(double))


cdef Outcome substitute(Solver* solver) noexcept nogil:
    cdef const Triangle* triangle = &solver.triangle
    cdef double* beta = solver.results.beta
    cdef Py_ssize_t i, j
    report_factor(solver)
    if is_deficient(solver):
        report_r(solver)
        return DEFICIENT
    solve_triangle(solver, beta)
    for j in range(triangle.k):
        for i in range(triangle.p):
            solver.precise_beta[j * triangle.p + i] = Pair(beta[j * triangle.ld + i], 0)
    return SOLVED


cdef Outcome report_solution(Solver* solver, double* coef) noexcept nogil:
    cdef const Problem* problem = &solver.problem
    cdef Results* results = &solver.results
    cdef Py_ssize_t i, j, m = problem.design.n_inputs, p = solver.triangle.p
    cdef Outcome outcome = SOLVED
    cdef Pair* beta
    expand_in_powers(&problem.design, &problem.scaling, results.origins, solver.expansions)
    for j in range(solver.triangle.k):
        beta = solver.precise_beta + j * p
        beta[0] = plus(beta[0], Pair(problem.scaling.offsets[m + j], 0))
        results.tss[j] += results.rss[j]
        for i in range(p):
            results.beta[j * solver.triangle.ld + i] = beta[i].high
        if not to_user_units(&problem.design, &problem.scaling, solver.expansions, beta,
                             problem.scaling.scales[m + j], coef + j * p):
            outcome = OVERFLOW
    return outcome


cdef Sharpening sharpening(Solver* solver) noexcept nogil:
    return Sharpening(solver.results.root, solver.norms, solver.results.origins, solver.scratch,
                      solver.threads, False)


cdef double explained_by_constant(const Solver* solver, Py_ssize_t target) noexcept nogil:
    cdef const Triangle* triangle = &solver.triangle
    cdef double level = triangle.r[(triangle.p + target) * triangle.ld]
    return level * level if solver.problem.design.has_constant else 0


cdef Outcome find_root(Solver* solver, Route* route) noexcept nogil:
    """As find_best_factor. But with many terms, a rough Gram factor is mended, not replaced."""
    cdef Py_ssize_t j, p = solver.triangle.p, k = solver.triangle.k
    cdef Sharpening job = sharpening(solver)
    cdef Outcome outcome
    if p >= max(MANY_TERMS, 8 * k) and solver.problem.design.basis == COLUMNS:
        if p > SHARED_TERMS or not has_pilot(solver):
            solver.gram_limit = INFINITY if solver.needs_errors else REFINED_GRAM_CONDITION
    outcome = find_best_factor(solver, route)
    solver.gram_limit = GRAM_CONDITION
    if outcome != SOLVED or route[0] != GRAM or solver.condition <= GRAM_CONDITION:
        return outcome
    if solver.needs_errors and not sharpen_gram(&solver.sweeper, &solver.problem, &solver.triangle,
                                                &job, plain_limit(solver), &solver.condition):
        return INTERRUPTED
    for j in range(k):  # their difference must serve as the total sum of squares
        job.succeeded &= explained_by_constant(solver, j) <= solver.target_squares[j] / 2
    if (job.succeeded or not solver.needs_errors) and not is_deficient(solver):
        route[0] = ROUGH_GRAM
        return SOLVED
    route[0] = HOUSEHOLDER
    return find_factor(solver, route)


cdef Outcome solve(Solver* solver, double* coef) noexcept nogil:
    """Fit every target. `coef` gets (n_targets, n_terms), in the user's units."""
    cdef const Problem* problem = &solver.problem
    cdef Sweeper* sweeper = &solver.sweeper
    cdef Results* results = &solver.results
    cdef Sharpening job = sharpening(solver)
    cdef Route route = GRAM
    cdef Outcome outcome
    cdef Py_ssize_t j
    solver.problem.scaling = results.scaling
    read_origins(&solver.problem, results.origins)
    read_precision(&solver.problem.data, solver.precision)
    outcome = find_root(solver, &route)
    if outcome == SOLVED:
        outcome = substitute(solver)
    if outcome != SOLVED:
        return outcome
    if route == HOUSEHOLDER and solver.needs_errors and solver.condition > plain_limit(solver):
        if not sharpen(sweeper, problem, &job):
            return INTERRUPTED
    if route == ROUGH_GRAM or needs_refining(solver):
        if not refine(sweeper, problem, results.root, solver.norms, solver.condition,
                      solver.precise_beta, results.rss, solver.scratch, solver.threads):
            return INTERRUPTED
    elif lost_residuals_to_squares(solver, route):
        if not sum_residuals(sweeper, problem, results.beta, results.rss):
            return INTERRUPTED
    for j in range(solver.triangle.k if route == ROUGH_GRAM else 0):
        results.tss[j] = max(0.0, solver.target_squares[j] - explained_by_constant(solver, j)
                             - results.rss[j])
    return report_solution(solver, coef)


cdef bint recount_residuals(Solver* solver) noexcept nogil:
    """Sum them from the rows. False if the Gram route's own errors could show in them."""
    cdef Triangle* triangle = &solver.triangle
    cdef Py_ssize_t j
    solve_triangle(solver, solver.guess)
    if not sum_residuals(&solver.sweeper, &solver.problem, solver.guess, triangle.squares):
        return False
    for j in range(triangle.k):
        if not triangle.squares[j] > 1e-14 * solver.target_squares[j]:
            return False
    return True


cdef Outcome factor_rows(Solver* solver) noexcept nogil:
    """Stop at the factor, which is as accurate as Householder's whatever the route."""
    cdef Route route = GRAM if solver.problem.data.n_rows > 2 * solver.triangle.p else HOUSEHOLDER
    cdef Outcome outcome
    solver.problem.scaling = solver.results.scaling
    read_origins(&solver.problem, solver.results.origins)
    outcome = find_factor(solver, &route)
    if outcome == SOLVED and lost_residuals_to_squares(solver, route) and (
        not recount_residuals(solver)
    ):
        route = HOUSEHOLDER
        outcome = find_factor(solver, &route)
    if outcome == SOLVED:
        report_factor(solver)
        report_r(solver)
    return outcome


cdef Outcome solve_factor(Solver* solver, double* coef) noexcept nogil:
    """Solve without the rows: the caller has set the triangle, the tally, scaling and origins."""
    cdef Outcome outcome
    solver.problem.scaling = solver.results.scaling
    examine(solver, &solver.problem, HOUSEHOLDER)
    outcome = substitute(solver)
    return report_solution(solver, coef) if outcome == SOLVED else outcome
