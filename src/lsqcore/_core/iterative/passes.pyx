"""Passes over a table's tiles in a known scaling: leave-one-out errors, and a copy by rows."""

from libc.string cimport memset

from lsqcore._core.iterative.matrix cimport VectorKernels, vector_kernels
from lsqcore._core.runtime.kernels cimport Tally, active_kernels
from lsqcore._core.linear.sweep cimport Sweeper, Visit, add_up_blocks, plan_sweeps, sweep
from lsqcore._core.data.table cimport Table
from lsqcore._core.linear.tile cimport (
    TermKind, Scaling, Problem, Terms, Tile, expand, load_rows, weigh,
)
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, raise_if_interrupted, threads_for

import numpy as np

cdef enum:
    GROUP = 24  # alphas at a time

cdef struct HeldOut:
    const VectorKernels* kernels
    const double* directions  # (rank, n_terms)
    const double* projected  # (n_targets, rank)
    const double* lost  # (n_alphas, rank)
    const double* loadings  # (n_targets, n_alphas, rank)
    Py_ssize_t rank, n_alphas
    double blur
    double* errors  # (n_targets, n_alphas, n_rows), or NULL

cdef struct Copy:
    const double* shifts
    const double* factors
    double* out
    Py_ssize_t stride


cdef run(Table table, Terms terms, factor, Visit visit, void* job, Py_ssize_t n_sums,
         double row_cost, Py_ssize_t spare_columns=0):
    """The sums of one sweep, in the scaling of `factor`."""
    cdef Py_ssize_t m = table.data.n_inputs, width = m + table.data.n_targets
    if m != terms.design.n_inputs:
        raise ValueError("the table does not suit the terms")
    found, totals = np.zeros((3, width)), np.empty(n_sums)
    found[0], found[1], found[2, :m] = factor.scales, factor.offsets, factor.stretches
    cdef double[:, ::1] at = found
    cdef double[::1] total = totals
    cdef Problem problem = Problem(active_kernels(), table.data, terms.design,
                                   Scaling(&at[0, 0], &at[1, 0], &at[2, 0], factor.root_scale))
    cdef Watch watch = Watch(False, 0, 0)
    cdef Arena arena = Arena(NULL, 63)
    cdef Sweeper sweeper
    cdef Py_ssize_t i
    cdef int threads = threads_for(table.data.n_rows * row_cost)
    problem.design.basis = <TermKind><int>factor.basis
    plan_sweeps(&problem, n_sums, row_cost, threads, &watch, &arena, &sweeper)
    cdef unsigned char[::1] scratch = np.empty(arena.used, np.uint8)
    arena = arena_at(&scratch[0])
    plan_sweeps(&problem, n_sums, row_cost, threads, &watch, &arena, &sweeper)
    # With gaps as long, since the CPU prefetches past one thread's columns into the next one's.
    cdef double[:, ::1] spare = np.empty(
        (sweeper.most_threads, 2 * spare_columns * sweeper.tiles.ld + 8)
    )
    with nogil:
        for i in range(sweeper.most_threads if spare_columns else 0):
            sweeper.tiles[i].spare = <double*>arena_at(&spare[i, 0]).base
        sweep(&sweeper, &problem, visit, job, n_sums, row_cost)
        add_up_blocks(&sweeper, n_sums)
        for i in range(n_sums):
            total[i] = sweeper.sums[i]
    raise_if_interrupted(&watch)
    return totals


cdef void add_held_out(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                       void* argument) noexcept nogil:
    cdef const HeldOut* job = <HeldOut*>argument
    cdef Py_ssize_t i, j, k, target, count, first = 0, ld = tile.ld, rank = job.rank
    cdef double* more_slack = tile.spare
    cdef double* more_residual = tile.spare + GROUP * ld
    cdef double* slack = tile.spare + 2 * GROUP * ld  # one less the leverage without a penalty
    cdef double* scores = tile.terms + tile.low  # only precise passes use the tile's low half
    cdef double* squares = tile.terms
    cdef double* errors
    load_rows(problem, tile, tally, True)
    expand(problem, tile)
    weigh(problem, tile)
    job.kernels.multiply(tile.terms, tile.rows, problem.design.n_terms, ld, job.directions, rank,
                         scores)
    for i in range(tile.rows):
        slack[i] = 1
    for j in range(rank):
        for i in range(tile.rows):
            squares[j * ld + i] = scores[j * ld + i] * scores[j * ld + i]
        job.kernels.add(squares + j * ld, -1, tile.rows, slack)
    for target in range(problem.data.n_targets):
        job.kernels.multiply(scores, tile.rows, rank, ld, job.projected + target * rank, 1,
                             more_residual)
        job.kernels.add(more_residual, -1, tile.rows, tile.targets + target * ld)
    for i in range(tile.rows):
        if slack[i] <= job.blur:  # a leverage of 1 leaves only rounding of the slack and residuals
            slack[i] = 0
            for target in range(problem.data.n_targets):
                tile.targets[target * ld + i] = 0
    while first < job.n_alphas:
        count = min(job.n_alphas - first, <Py_ssize_t>GROUP)
        job.kernels.multiply(squares, tile.rows, rank, ld, job.lost + first * rank, count,
                             more_slack)
        for target in range(problem.data.n_targets):
            i = target * job.n_alphas + first
            job.kernels.multiply(scores, tile.rows, rank, ld, job.loadings + i * rank, count,
                                 more_residual)
            for j in range(count):
                sums[i + j] += job.kernels.held_out(tile.targets + target * ld,
                                                    more_residual + j * ld, slack,
                                                    more_slack + j * ld, tile.rows)
            for j in range(count if job.errors != NULL else 0):
                errors = job.errors + (i + j) * problem.data.n_rows + tile.run.start
                for k in range(tile.run.count):
                    errors[k] = tile.targets[target * ld + k] + more_residual[j * ld + k]
                    errors[k] /= slack[k] + more_slack[j * ld + k]
        first += count


def held_out_squares(Table table not None, Terms terms not None, factor,
                     const double[:, ::1] directions, const double[:, ::1] projected,
                     const double[:, ::1] lost, double blur, double[:, :, ::1] errors=None):
    """The weighted sums of squared leave-one-out errors, as (targets, alphas).

    The scores, terms @ directions.T, are orthonormal to within `blur`. Least squares fits
    scores @ projected[target], and each alpha gives up the share `lost` of each direction.
    Any `errors`, of (targets, alphas, rows), gets each error times the root of its weight.
    """
    cdef Py_ssize_t p = terms.design.n_terms, k = table.data.n_targets
    cdef Py_ssize_t rank = directions.shape[0], count = lost.shape[0]
    if not (
        0 < rank == lost.shape[1] == projected.shape[1] <= p == directions.shape[1]
        and projected.shape[0] == k and count > 0
    ):
        raise ValueError("the directions do not suit the terms")
    cdef const double[:, :, ::1] loadings = np.asarray(projected)[:, None] * np.asarray(lost)
    cdef HeldOut job = HeldOut(vector_kernels(), &directions[0, 0], &projected[0, 0], &lost[0, 0],
                               &loadings[0, 0, 0], rank, count, blur, NULL)
    if errors is not None:
        if np.shape(errors) != (k, count, table.data.n_rows):
            raise ValueError("the errors do not suit the table")
        job.errors = &errors[0, 0, 0]
    cdef double cost = p + 0.05 * rank * (p + count * (1 + k)) + 0.4 * count * k
    sums = run(table, terms, factor, add_held_out, &job, k * count, cost, 2 * GROUP + 1)
    return sums.reshape(k, count)


cdef void write_rows(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                     void* argument) noexcept nogil:
    cdef const Copy* job = <Copy*>argument
    cdef Py_ssize_t i, j, p = problem.design.n_terms, ld = tile.ld
    cdef double* row
    cdef double root
    load_rows(problem, tile, tally, True)
    expand(problem, tile)
    weigh(problem, tile)
    for i in range(tile.run.count):
        row = job.out + (tile.run.start + i) * job.stride
        root = tile.terms[i] if problem.design.has_constant else 0
        for j in range(p):
            row[j] = (tile.terms[j * ld + i] - root * job.shifts[j]) * job.factors[j]
        memset(row + p, 0, (job.stride - p) * sizeof(double))
        row[job.stride - 1] = (tile.targets[i] - root * job.shifts[p]) * job.factors[p]


def copy_rows(Table table not None, Terms terms not None, factor, const double[::1] shifts,
              const double[::1] factors, Py_ssize_t stride):
    """Weighted rows of ([terms | target] - shifts) * factors, with zeros before the target."""
    cdef Py_ssize_t p = terms.design.n_terms
    if not (shifts.shape[0] == factors.shape[0] == p + 1 <= stride and table.data.n_targets == 1):
        raise ValueError("the shifts do not suit the terms")
    rows = np.empty((table.data.n_rows, stride))
    cdef double[:, ::1] out = rows
    cdef Copy job = Copy(&shifts[0], &factors[0], &out[0, 0], stride)
    run(table, terms, factor, write_rows, &job, 1, 2 * stride)
    return rows
