"""A whole linear fit: the factor, a judgement of its rank, and as much refinement as it needs.

To use it: set solver.problem (kernels, data, design) and solver.results, call plan_solver once
to measure the scratch and once to carve it, then solve. A plan serves any fewer rows too.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport hypot, INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.linear.pairs cimport plus
from lsqcore._core.linear.reduce cimport (
    GRAM, HOUSEHOLDER, ROUGH_GRAM, Route, reduction_sums, row_cost,
)
from lsqcore._core.linear.refine cimport refine, refinement_sums, sum_residuals
from lsqcore._core.linear.routes cimport (
    GRAM_CONDITION, examine, find_best_factor, find_factor, has_pilot, solve_triangle,
)
from lsqcore._core.linear.sharpening cimport Sharpening, sharpen, sharpen_gram
from lsqcore._core.linear.survey cimport DEFICIENT, INTERRUPTED, OVERFLOW, SOLVED, survey_sums
from lsqcore._core.linear.sweep cimport Sweeper, plan_sweeps
from lsqcore._core.linear.tile cimport CHEBYSHEV, COLUMNS, Design, Scaling
from lsqcore._core.linear.triangle cimport scaled_norm, triangle_at, triangle_ld, triangle_size
from lsqcore._core.linear.units cimport count_expansions, expand_in_powers, to_user_units
from lsqcore._core.runtime.kernels cimport LSQ_F16, LSQ_F32, LSQ_F64, Pair, Triangle
from lsqcore._core.data.table cimport Table
from lsqcore._core.runtime.machine cimport take, take_bytes

import numpy as np

# Householder's errors are about eps * condition. This keeps them several times below 1e-13.
cdef double HOUSEHOLDER_CONDITION = 100
# Where no errors are wanted, refining mends the solution, and R errs by eps * condition in norm.
cdef double REFINED_GRAM_CONDITION = 256
# A column within this many roundings of the others' span counts as collinear.
cdef double ROUNDINGS = 128
# Problems with so few values are always refined, since it costs next to nothing.
cdef double TINY = 1024
cdef double SMALL = 65536

cdef enum:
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
    found = np.zeros(table.data.n_inputs + 1)
    cdef double[::1] precision = found
    read_precision(&table.data, &precision[0])
    return found[:table.data.n_inputs] if np.count_nonzero(found) else None


cdef void read_origins(const Problem* problem, double* origins) noexcept nogil:
    cdef Py_ssize_t block = 0, i = 0
    while i < problem.data.n_inputs:
        for _ in range(problem.data.blocks[block].columns):
            origins[i] = problem.data.blocks[block].origin
            i += 1
        block += 1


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
