"""The range of each input over the usable rows."""

from libc.math cimport INFINITY, isfinite

from lsqcore._core.kernels cimport Tally, active_kernels
from lsqcore._core.linear.survey cimport has_bad_weights
from lsqcore._core.linear.sweep cimport Sweeper, plan_sweeps, sweep
from lsqcore._core.linear.table cimport Table
from lsqcore._core.linear.tile cimport Frame, Problem, Terms, Tile, load_rows
from lsqcore._core.runtime cimport Arena, Watch, arena_at, raise_if_interrupted, threads_for

import numpy as np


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
    """A row (least, greatest) for each input, and whether the inputs and weights are all valid.

    Origins are subtracted. With no usable rows, each range is (inf, -inf).
    """
    cdef Py_ssize_t block, j, m = table.data.n_inputs, n_sums = 2 + 2 * m
    cdef Terms terms = Terms(m, False)
    cdef Watch watch = Watch(False, 0, 0)
    cdef Arena arena = Arena(NULL, 63)
    cdef Sweeper sweeper
    cdef double cost = 0.5 + 0.4 * m
    cdef int threads = threads_for(table.data.n_rows * cost)
    cdef double[::1] ones = np.ones(m + table.data.n_targets + 1)
    cdef Problem problem = Problem(active_kernels(), table.data, terms.design,
                                   Frame(&ones[0], NULL, NULL, 1))
    cdef const double* sums
    cdef bint valid
    ranges = np.empty((m, 2))
    cdef double[:, ::1] out = ranges
    out[:, 0], out[:, 1] = INFINITY, -INFINITY
    if table.data.n_rows == 0:
        return ranges, True
    plan_sweeps(&problem, n_sums, cost, threads, &watch, &arena, &sweeper)
    cdef unsigned char[::1] scratch = np.empty(arena.used, np.uint8)
    with nogil:
        arena = arena_at(&scratch[0])
        plan_sweeps(&problem, n_sums, cost, threads, &watch, &arena, &sweeper)
        sweep(&sweeper, &problem, widen, NULL, n_sums, cost)
        valid = not has_bad_weights(&problem, &sweeper.tally)
        for block in range(sweeper.n_blocks):
            sums = sweeper.sums + block * sweeper.stride
            valid = valid and sums[1] == 0
            for j in range(m if sums[0] else 0):
                out[j, 0] = min(out[j, 0], sums[2 + 2 * j])
                out[j, 1] = max(out[j, 1], sums[3 + 2 * j])
    raise_if_interrupted(&watch)
    return ranges, valid
