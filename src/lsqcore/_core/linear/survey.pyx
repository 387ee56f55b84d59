"""Chooses the scaling: a shift and a scale for each column, so that squares are safe to take."""

from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from lsqcore._core.linear.sweep cimport sweep
from lsqcore._core.data.table cimport SIGMAS, UNWEIGHTED
from lsqcore._core.linear.tile cimport CHEBYSHEV, Scaling, Tile, load_rows


cdef bint has_bad_weights(const Problem* problem, const Tally* tally) noexcept nogil:
    if problem.data.weighting == UNWEIGHTED:
        return False
    return tally.sum != tally.sum or tally.lowest <= 0 or tally.highest == INFINITY


cdef void spread_sample(const Problem* problem, Py_ssize_t size, Py_ssize_t* index) noexcept nogil:
    """One row from each of `size` equal parts, and both ends.

    The golden-ratio jitter keeps it from falling in step with periodic data or an image's lines.
    """
    cdef Py_ssize_t i, row, n = problem.data.n_rows
    cdef double part = <double>n / size
    cdef unsigned int jitter = 0
    for i in range(size):
        row = n - 1 if i == size - 1 else <Py_ssize_t>((i + jitter / 4294967296.0) * part)
        index[i] = row if problem.data.index == NULL else problem.data.index[row]
        jitter += 0x9E3779B9U


cdef inline void merge_column(double* total, const double* part, double before,
                              double added) noexcept nogil:
    """Join two (least, greatest, mean), of weights `before` and `added`."""
    if before == 0:
        memcpy(total, part, 3 * sizeof(double))
    else:
        total[0], total[1] = min(total[0], part[0]), max(total[1], part[1])
        total[2] = total[2] * (before / (before + added)) + part[2] * (added / (before + added))


cdef void visit(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                void* job) noexcept nogil:
    """sums = [total weight, then (least, greatest, mean) for each column]"""
    cdef Py_ssize_t j, m = problem.data.n_inputs
    cdef double[3] part
    cdef double weight = tile.run.count
    load_rows(problem, tile, tally, False)
    if tile.ones < 0 or tile.weights != tile.keep:
        weight = problem.kernels.load.sum(tile.weights, tile.rows)
    if not weight > 0:
        return
    for j in range(m + problem.data.n_targets):
        # Half the mean, which no rounding can overflow.
        problem.kernels.load.survey(
            tile.inputs + j * tile.ld if j < m else tile.targets + (j - m) * tile.ld,
            tile.weights, 0.5 / weight, tile.rows, part,
        )
        merge_column(sums + 1 + 3 * j, part, sums[0], weight)
    sums[0] += weight


cdef inline double scale_for(double size) noexcept nogil:
    """The power of two that brings `size` into [1/2, 1), while it and its inverse stay normal."""
    cdef uint64_t bits
    memcpy(&bits, &size, 8)
    bits = <uint64_t>max(2, min(2044, 2045 - <int>(bits >> 52 & 2047))) << 52
    memcpy(&size, &bits, 8)
    return size


cdef void scaling_column(const Problem* problem, Py_ssize_t j, const double* seen) noexcept nogil:
    cdef const Scaling* scaling = &problem.scaling
    cdef bint is_input = j < problem.data.n_inputs
    cdef double least = seen[0], greatest = seen[1], centre = 0, reach, scale, offset
    if is_input and problem.design.basis == CHEBYSHEV:
        centre = least if least == greatest else least / 2 + greatest / 2
    elif problem.design.centred or (problem.design.has_constant and not is_input):
        centre = max(least, min(greatest, 2 * seen[2]))
    reach = max(greatest - centre, centre - least)
    scale = scale_for(reach if reach > 0 else fabs(centre) if centre != 0 else 1)
    offset = centre * scale
    if problem.data.weighting == UNWEIGHTED and reach > 0 and fabs(offset) < 1e9:
        # Few bits, so that integers and indicators stay exact, and so do their sums.
        offset = (offset + 1.5 * 2.0 ** 40) - 1.5 * 2.0 ** 40
    scaling.scales[j], scaling.offsets[j] = scale, offset
    if is_input:
        reach = max(greatest * scale - offset, offset - least * scale)
        scaling.stretches[j] = 1 / reach if reach > 0 else 1


cdef Outcome survey(Sweeper* sweeper, Problem* problem) noexcept nogil:
    """Set problem.scaling from the rows of problem.data."""
    cdef Py_ssize_t block, j, width = problem.data.n_inputs + problem.data.n_targets
    cdef const Tally* tally = &sweeper.tally
    cdef double* total = sweeper.sums
    cdef const double* part
    cdef double scale
    for j in range(width):
        problem.scaling.scales[j] = 1
    problem.scaling.root_scale = 1
    while True:
        if not sweep(sweeper, problem, visit, NULL, survey_sums(problem), 0.5 + 0.4 * width):
            return INTERRUPTED
        if has_bad_weights(problem, tally):
            return BAD_VALUE
        if tally.count == 0:
            return NO_ROWS
        if problem.data.weighting == UNWEIGHTED or problem.scaling.root_scale != 1:
            break
        if problem.data.weighting == SIGMAS:
            scale = 1 / scale_for(tally.lowest)
        else:
            scale = min(scale_for(sqrt(tally.highest)), 2.0 ** 511)
        if 1e-15 < scale < 1e15:
            break
        problem.scaling.root_scale = scale
    for block in range(1, sweeper.n_blocks):
        part = sweeper.sums + block * sweeper.stride
        if part[0] > 0:
            for j in range(width):
                merge_column(total + 1 + 3 * j, part + 1 + 3 * j, total[0], part[0])
            total[0] += part[0]
    for j in range(width):
        if not isfinite(total[3 + 3 * j]):
            return BAD_VALUE
        scaling_column(problem, j, total + 1 + 3 * j)
    return SOLVED
