"""Refinement of the coefficients and residual sums, and of the root behind the errors."""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport (
    CompensatedKernels, FactorKernels, Kernels, Tally, Triangle,
)
from lsqcore._core.linear.lines cimport evaluate, load_to_evaluate
from lsqcore._core.linear.pairs cimport plus, times
from lsqcore._core.linear.sweep cimport add_up_blocks, sweep
from lsqcore._core.data.table cimport UNWEIGHTED
from lsqcore._core.linear.tile cimport COLUMNS, Tile, load_precisely, weigh
from lsqcore._core.linear.triangle cimport cholesky, divide, triangle_at, triangle_ld, triangle_size

cdef enum:
    MOST_STEPS = 10
    NEAR_ZERO = 16  # in spreads of a column


cdef Py_ssize_t refinement_sums(const Problem* problem) noexcept nogil:
    cdef Py_ssize_t p = problem.design.n_terms, k = problem.data.n_targets
    return max(2 * (p + 1) * k, triangle_size(p, 0))


cdef void add_squared_residuals(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                                void* beta) noexcept nogil:
    cdef const Kernels* kernels = problem.kernels
    cdef int along = load_to_evaluate(problem, tile, tally)
    cdef Py_ssize_t j, ld = triangle_ld(problem.design.n_terms)
    cdef double* residual = tile.spare
    cdef double* weighted = tile.spare + tile.ld
    for j in range(problem.data.n_targets):
        evaluate(problem, tile, along, <const double*>beta + j * ld, 1, residual)
        kernels.polynomial.multiply(1, residual, NULL, tile.targets + j * tile.ld, tile.rows, 0,
                                    residual)
        if tile.ones < 0:
            kernels.load.scale_rows(residual, 1, tile.rows, 0, tile.keep)
        kernels.polynomial.multiply(1, residual, tile.weights, NULL, tile.rows, 0, weighted)
        sums[j] += kernels.factor.dot(residual, weighted, tile.rows)


cdef bint sum_residuals(Sweeper* sweeper, const Problem* problem, const double* beta,
                        double* rss) noexcept nogil:
    """The residual sums from the rows themselves, in plain arithmetic. False on Ctrl-C."""
    cdef Py_ssize_t k = problem.data.n_targets
    if not sweep(sweeper, problem, add_squared_residuals, <void*>beta, k,
                 0.2 * problem.design.n_terms * (1 + k)):
        return False
    add_up_blocks(sweeper, k)
    memcpy(rss, sweeper.sums, k * sizeof(double))
    return True


cdef void add_gradients(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                        void* beta) noexcept nogil:
    """For each target, p + 1 pairs: terms.T @ (w * r), then r @ (w * r)."""
    cdef const CompensatedKernels* precise = problem.kernels.compensated
    cdef Py_ssize_t j, p = problem.design.n_terms, ld = tile.ld, low = tile.low
    cdef double* residual
    cdef double* weighted
    cdef Pair* gradient
    load_precisely(problem, tile, tally)
    for j in range(problem.data.n_targets):
        weighted = residual = tile.targets + j * ld
        gradient = <Pair*>sums + j * (p + 1)
        precise.subtract(tile.terms, p, tile.rows, ld, low, <const Pair*>beta + j * p, residual)
        if problem.data.weighting != UNWEIGHTED:
            weighted = tile.spare
            precise.multiply(1, residual, tile.weights, NULL, tile.rows, low, weighted)
        precise.add_dots(tile.terms, p, tile.rows, ld, low, weighted, gradient)
        precise.add_dots(residual, 1, tile.rows, ld, low, weighted, gradient + p)


cdef bint refine(Sweeper* sweeper, const Problem* problem, const double* root, const double* norms,
                 double condition, Pair* beta, double* rss, double* scratch) noexcept nogil:
    """Newton steps from exact gradients. Each shrinks the error by about eps * `condition`.

    `scratch` holds two vectors. False on Ctrl-C.
    """
    cdef const FactorKernels* kernels = problem.kernels.factor
    cdef Py_ssize_t i, j, block, p = problem.design.n_terms, k = problem.data.n_targets
    cdef Py_ssize_t ld = triangle_ld(p)
    cdef Pair* sums = <Pair*>sweeper.sums
    cdef double* gradient = scratch
    cdef double* step = scratch + ld  # in the basis where the Gram matrix is the identity
    cdef double change, gain, size, worst, before = INFINITY
    for _ in range(MOST_STEPS):
        if not sweep(sweeper, problem, add_gradients, beta, 2 * (p + 1) * k, 0.5 * p * (1 + k)):
            return False
        for block in range(1, sweeper.n_blocks):
            for i in range((p + 1) * k):
                sums[i] = plus(sums[i], (<Pair*>(sweeper.sums + block * sweeper.stride))[i])
        worst = 0
        for j in range(k):
            for i in range(p):
                gradient[i] = sums[j * (p + 1) + i].high
            memset(step, 0, ld * sizeof(double))
            kernels.combine(root, p, ld, ld, gradient, step)
            gain, size = kernels.dot(step, step, ld), 0
            rss[j] = max(0.0, sums[j * (p + 1) + p].high - gain)
            for i in range(p):
                change = kernels.dot(root + i * ld, step, ld)
                beta[j * p + i] = plus(beta[j * p + i], Pair(change, 0))
                size += (beta[j * p + i].high * norms[i]) ** 2
            if gain > 0:
                worst = max(worst, gain / (size + DBL_EPSILON * rss[j]))
        # What is left is about eps * condition² * step; stop once that is far below rounding.
        if worst * condition ** 4 < 1e-8 or not worst < before / 4:
            break
        before = worst
    return True


cdef void add_orthogonal_gram(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                              void* root) noexcept nogil:
    """The Gram matrix of terms @ root, whose products cancel and so need double-double."""
    cdef Py_ssize_t p = problem.design.n_terms
    cdef Triangle gram = triangle_at(sums, p, 0)
    load_precisely(problem, tile, tally)
    problem.kernels.compensated.transform(tile.terms, p, tile.rows, tile.ld, tile.low,
                                          <const double*>root, gram.ld)
    weigh(problem, tile)
    problem.kernels.factor.cross(tile.terms, p, tile.terms, p, tile.rows, tile.ld, gram.r, gram.ld,
                                 True, &tile.ahead)


cdef void add_shifted_rows(const double* shifts, double sign, double* root, Py_ssize_t rows,
                           Py_ssize_t columns, Py_ssize_t ld) noexcept nogil:
    """root[0] += sign * shifts @ root[1:], rounded once, since its terms can cancel."""
    cdef Py_ssize_t i, j
    cdef Pair total
    for j in range(columns):
        total = Pair(root[j], 0)
        for i in range(1, rows):
            if root[i * ld + j] != 0:
                total = plus(total, times(Pair(sign * shifts[i - 1], 0), Pair(root[i * ld + j], 0)))
        root[j] = total.high


cdef bint sharpen(Sweeper* sweeper, const Problem* problem, const double* origins,
                  double* root) noexcept nogil:
    """Correct the root to working precision: terms @ root is nearly orthonormal, so its own
    Cholesky factor is accurate. False on Ctrl-C.

    The user's intercept is a sum of the rows that can cancel, so that sum is corrected as a row.
    """
    cdef const FactorKernels* kernels = problem.kernels.factor
    cdef Py_ssize_t i, p = problem.design.n_terms, size = triangle_size(p, 0)
    cdef Triangle gram = triangle_at(sweeper.sums, p, 0)
    cdef bint is_shifted = problem.design.basis == COLUMNS and problem.design.centred
    for i in range(p - 1 if is_shifted else 0):
        # Far from zero, the row would lose more on its way there and back than it gains.
        is_shifted &= fabs(problem.scaling.offsets[i]) <= NEAR_ZERO and origins[i] == 0
    if not sweep(sweeper, problem, add_orthogonal_gram, root, size, p + 0.1 * p * p):
        return False
    add_up_blocks(sweeper, size)
    if cholesky(kernels, &gram, sweeper.most_threads):
        if is_shifted:
            add_shifted_rows(problem.scaling.offsets, -1, root, p, p, gram.ld)
        divide(kernels, &gram, root, sweeper.most_threads)
        if is_shifted:
            add_shifted_rows(problem.scaling.offsets, 1, root, p, p, gram.ld)
    return True
