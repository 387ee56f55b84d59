"""The range of each input over the usable rows."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport INFINITY, isfinite

from lsqcore._core.runtime.kernels cimport Tally, active_kernels
from lsqcore._core.linear.survey cimport has_bad_weights
from lsqcore._core.linear.sweep cimport Sweeper, plan_sweeps, sweep
from lsqcore._core.data.table cimport Table
from lsqcore._core.linear.tile cimport Scaling, Problem, Terms, Tile, load_rows
from lsqcore._core.runtime.machine cimport (
    Arena, Watch, arena_at, raise_if_interrupted, take, threads_for,
)


cdef void widen(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                void* job) noexcept nogil:
    """sums = [whether any row counted, whether any is bad, (least, greatest) for each input]"""
    cdef double[3] seen
    cdef double before = tally.count
    cdef Py_ssize_t j
    load_rows(problem, tile, tally, False)
    if tally.count == before:
        return
    for j in range(problem.data.n_inputs):
        problem.kernels.load.survey(tile.inputs + j * tile.ld, tile.keep, 0.5 / tile.rows,
                                    tile.rows, seen)
        sums[1] += not isfinite(seen[2])
        sums[2 + 2 * j] = min(sums[2 + 2 * j], seen[0]) if sums[0] else seen[0]
        sums[3 + 2 * j] = max(sums[3 + 2 * j], seen[1]) if sums[0] else seen[1]
    sums[0] = 1


def input_ranges(Table table not None):
    """A pair [least, greatest] for each input, and whether the inputs and weights are all valid.

    Origins are subtracted. With no usable rows, each range is [inf, -inf].
    """
    cdef Py_ssize_t block, j, m = table.data.n_inputs, n_sums = 2 + 2 * m
    cdef Py_ssize_t width = m + table.data.n_targets + 1
    cdef Terms terms = Terms(m, False)
    cdef Watch watch = Watch(False, 0, 0)
    cdef Arena arena = Arena(NULL, 63)
    cdef Sweeper sweeper
    cdef double cost = 0.5 + 0.4 * m, least, greatest
    cdef int threads = threads_for(table.data.n_rows * cost)
    cdef Problem problem = Problem(active_kernels(), table.data, terms.design,
                                   Scaling(NULL, NULL, NULL, 1))
    cdef const double* sums
    if table.data.n_rows == 0:
        return [[INFINITY, -INFINITY] for _ in range(m)], True
    take(&arena, width)
    plan_sweeps(&problem, n_sums, cost, threads, &watch, &arena, &sweeper)
    scratch = PyBytes_FromStringAndSize(NULL, arena.used)
    arena = arena_at(<char*>scratch)
    with nogil:
        problem.scaling.scales = take(&arena, width)
        for j in range(width):
            problem.scaling.scales[j] = 1
        plan_sweeps(&problem, n_sums, cost, threads, &watch, &arena, &sweeper)
        sweep(&sweeper, &problem, widen, NULL, n_sums, cost)
    raise_if_interrupted(&watch)
    ranges, valid = [], not has_bad_weights(&problem, &sweeper.tally)
    for j in range(m):
        least, greatest = INFINITY, -INFINITY
        for block in range(sweeper.n_blocks):
            sums = sweeper.sums + block * sweeper.stride
            valid = valid and sums[1] == 0
            if sums[0]:
                least, greatest = min(least, sums[2 + 2 * j]), max(greatest, sums[3 + 2 * j])
        ranges.append([least, greatest])
    return ranges, valid
