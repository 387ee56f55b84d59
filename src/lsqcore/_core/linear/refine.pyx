"""Refinement of the coefficients and residual sums."""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport CompensatedKernels, FactorKernels, Kernels, Tally
from lsqcore._core.linear.lines cimport evaluate, load_to_evaluate
from lsqcore._core.linear.pairs cimport plus
from lsqcore._core.linear.products cimport Combination, combine, load_in_pieces
from lsqcore._core.linear.sweep cimport add_up_blocks, sweep
from lsqcore._core.data.table cimport UNWEIGHTED
from lsqcore._core.linear.tile cimport Tile, load_precisely
from lsqcore._core.linear.triangle cimport triangle_ld, triangle_size

cdef enum:
    MOST_STEPS = 10

cdef struct Step:
    const Pair* beta
    int threads


cdef Py_ssize_t refinement_sums(const Problem* problem) noexcept nogil:
    cdef Py_ssize_t p = problem.design.n_terms, k = problem.data.n_targets
    return max(2 * (p + 1) * k, triangle_size(p, 0))


cdef void add_squared_residuals(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                                void* beta) noexcept nogil:
    cdef const Kernels* kernels = problem.kernels
    cdef int along = load_to_evaluate(problem, tile, tally)
    cdef Py_ssize_t j, p = problem.design.n_terms, k = problem.data.n_targets
    cdef Combination fitted = Combination(<const double*>beta, k, triangle_ld(p), NULL,
                                          tile.targets, tile.ld)
    cdef bint together = along < 0 and k > 1
    cdef double* residual = tile.spare
    cdef double* weighted = tile.spare + tile.ld
    if together:
        for j in range(p):
            kernels.load.pack_column(tile.terms + j * tile.ld, tile.rows, -1, 0,
                                     tile.terms + j * tile.ld)
        combine(tile.terms, p, tile.rows, tile.ld, &fitted, 1)
    for j in range(k):
        if together:
            residual = tile.targets + j * tile.ld
        else:
            evaluate(problem, tile, along, fitted.vectors + j * fitted.step, 1, residual)
            kernels.polynomial.multiply(1, residual, NULL, tile.targets + j * tile.ld, tile.rows,
                                        0, residual)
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
                        void* argument) noexcept nogil:
    """For each target, p + 1 pairs: terms.T @ (w * r), then r @ (w * r)."""
    cdef const Step* job = <Step*>argument
    cdef const CompensatedKernels* precise = problem.kernels.compensated
    cdef Py_ssize_t j, p = problem.design.n_terms, ld = tile.ld, low = tile.low
    cdef double* residual
    cdef double* weighted
    cdef Pair* gradient
    load_in_pieces(load_precisely, problem, tile, tally, job.threads)
    for j in range(problem.data.n_targets):
        weighted = residual = tile.targets + j * ld
        gradient = <Pair*>sums + j * (p + 1)
        precise.subtract(tile.terms, p, tile.rows, ld, low, job.beta + j * p, residual)
        if problem.data.weighting != UNWEIGHTED:
            weighted = tile.spare
            precise.multiply(1, residual, tile.weights, NULL, tile.rows, low, weighted)
        precise.add_dots(tile.terms, p, tile.rows, ld, low, weighted, gradient)
        precise.add_dots(residual, 1, tile.rows, ld, low, weighted, gradient + p)


cdef void add_up_pairs(Sweeper* sweeper, Py_ssize_t count) noexcept nogil:
    """As add_up_blocks, for sums in double-double."""
    cdef Pair* sums = <Pair*>sweeper.sums
    cdef Py_ssize_t i, block
    for block in range(1, sweeper.n_blocks):
        for i in range(count):
            sums[i] = plus(sums[i], (<Pair*>(sweeper.sums + block * sweeper.stride))[i])


cdef double newton_step(const FactorKernels* kernels, const double* root, Py_ssize_t p,
                        double* gradient, Pair* beta) noexcept nogil:
    """beta += root @ root.T @ gradient. Returns the squared length of the step's fitted values.

    A vector of scratch follows the gradient.
    """
    cdef Py_ssize_t i, ld = triangle_ld(p)
    cdef double* step = gradient + ld  # in the basis where the Gram matrix is the identity
    memset(step, 0, ld * sizeof(double))
    kernels.combine(root, p, ld, ld, gradient, step)
    for i in range(p):
        beta[i] = plus(beta[i], Pair(kernels.dot(root + i * ld, step, ld), 0))
    return kernels.dot(step, step, ld)


cdef bint refine(Sweeper* sweeper, const Problem* problem, const double* root, const double* norms,
                 double condition, Pair* beta, double* rss, double* scratch,
                 int threads) noexcept nogil:
    """Newton steps from exact gradients. Each shrinks the error by about eps * `condition`.

    `scratch` holds two vectors. False on Ctrl-C.
    """
    cdef Py_ssize_t i, j, p = problem.design.n_terms, k = problem.data.n_targets
    cdef const Pair* sums = <Pair*>sweeper.sums
    cdef Step step = Step(beta, threads)
    cdef double gain, size, worst, before = INFINITY
    for _ in range(MOST_STEPS):
        if not sweep(sweeper, problem, add_gradients, &step, 2 * (p + 1) * k, 0.5 * p * (1 + k)):
            return False
        add_up_pairs(sweeper, (p + 1) * k)
        worst = 0
        for j in range(k):
            for i in range(p):
                scratch[i] = sums[j * (p + 1) + i].high
            gain, size = newton_step(problem.kernels.factor, root, p, scratch, beta + j * p), 0
            rss[j] = max(0.0, sums[j * (p + 1) + p].high - gain)
            for i in range(p):
                size += (beta[j * p + i].high * norms[i]) ** 2
            if gain > 0:
                worst = max(worst, gain / (size + DBL_EPSILON * rss[j]))
        # What is left is about eps * condition² * step; stop once that is far below rounding.
        if worst * condition ** 4 < 1e-8 or not worst < before / 4:
            break
        before = worst
    return True
