"""Whether a fit has left only noise behind, in which case no other start can do much better."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memset

from lsqcore._core.linear.sweep cimport sweep
from lsqcore._core.linear.tile cimport Problem, Tile
from lsqcore._core.nonlinear.objective cimport NORM
from lsqcore._core.runtime.kernels cimport Tally

cdef double FEWEST_ROWS = 20  # fewer can hide any pattern
cdef double SIGNIFICANT = 2.5  # standard errors of a correlation

cdef struct Sums:
    double[3] products  # of residuals 0, 1 and 2 rows apart
    double rises, falls, count, density
    double[2] lowest, highest


cdef void add_tile(const Problem* problem, Tile* tile, Tally* tally, double* block,
                   void* objective) noexcept nogil:
    cdef Sums* sums = <Sums*>block
    cdef double[32] unused
    cdef double value, before = 0, earlier = 0, x, last = 0
    cdef Py_ssize_t i, k, second = tile.ld * (problem.data.n_inputs > 1)
    memset(unused, 0, sizeof(unused))
    (<Objective>objective).add_tile(tile, tally, unused)
    cdef const double* residuals = (<Objective>objective).desk_of(tile).columns
    for i in range(tile.run.count):
        if tile.keep[i] == 0:
            continue
        value = residuals[i]
        sums.products[0] += value * value
        sums.products[1] += value * before
        sums.products[2] += value * earlier
        before, earlier = value, before
        for k in range(1, -1, -1):
            x = tile.inputs[i + k * second]
            sums.lowest[k] = min(sums.lowest[k], x) if sums.count else x
            sums.highest[k] = max(sums.highest[k], x) if sums.count else x
        if sums.count and x != last:
            sums.density = max(sums.density, 1 / fabs(x - last))
        sums.rises += x > last
        sums.falls += x < last
        sums.count, last = sums.count + 1, x


cdef Pattern find_pattern(Objective objective, const double* params) noexcept nogil:
    cdef Pattern pattern = Pattern([INFINITY, INFINITY], [-INFINITY, -INFINITY], 0, False)
    cdef Sums total
    cdef const Sums* sums
    cdef Py_ssize_t i, k
    memset(&total, 0, sizeof(total))
    objective.model.move_to(params)
    objective.aim(NORM, params)
    sweep(&objective.sweeper, &objective.problem, add_tile, <void*>objective,
          sizeof(Sums) // sizeof(double), objective.row_cost)
    for i in range(objective.sweeper.n_blocks):
        sums = <Sums*>(objective.sweeper.sums + i * objective.sweeper.stride)
        for k in range(3):
            total.products[k] += sums.products[k]
        for k in range(2 if sums.count else 0):
            pattern.lowest[k] = min(pattern.lowest[k], sums.lowest[k])
            pattern.highest[k] = max(pattern.highest[k], sums.highest[k])
        total.density = max(total.density, sums.density)
        total.rises += sums.rises
        total.falls += sums.falls
        total.count += sums.count
    pattern.spacing = 1 / total.density
    pattern.is_noise = (
        total.count >= FEWEST_ROWS and min(total.rises, total.falls) < 0.2 * total.count
        and max(fabs(total.products[1]), fabs(total.products[2])) * sqrt(total.count)
        <= SIGNIFICANT * total.products[0]
    )
    return pattern
