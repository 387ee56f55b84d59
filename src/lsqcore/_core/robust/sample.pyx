"""A sample of rows in the cache, in a scaling that outliers do not sway."""

from libc.math cimport INFINITY, NAN, fabs, frexp, ldexp, pow, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.data.table cimport Data, run_length
from lsqcore._core.linear.survey cimport spread_sample
from lsqcore._core.linear.tile cimport CHEBYSHEV, Scaling, load_rows, plan_tile
from lsqcore._core.linear.triangle cimport invert
from lsqcore._core.robust.losses cimport loss_kernels
from lsqcore._core.robust.scale cimport median, median_size, select
from lsqcore._core.runtime.kernels cimport Tally
from lsqcore._core.runtime.machine cimport take, take_bytes

import numpy as np

# A row of this leverage in the sample has too few like it to outvote it.
cdef double THIN = 1 / 12.0
THIN_LEVERAGE = THIN


cdef class Sample:
    def __cinit__(self):
        self.rows = Cached()
        self.rows.damping = 1e-11

    cdef void plan_sample(self, const Problem* problem, Py_ssize_t most_rows,
                          Arena* arena) noexcept nogil:
        cdef Py_ssize_t p = problem.design.n_terms, width = problem.data.n_inputs + 1
        self.p, self.problem = p, problem[0]
        self.problem.data.n_rows = most_rows
        self.problem.scaling = Scaling(take(arena, width), take(arena, width), take(arena, width),
                                       1)
        plan_tile(&self.problem, arena, &self.tile)
        self.rows.plan(most_rows, p, arena)
        self.inputs = self.rows.terms if width <= p + 1 else take(arena, width * self.rows.ld)
        self.sides = <signed char*>take_bytes(arena, width * self.rows.ld)
        self.spreads, self.transposed = take(arena, width), take(arena, p * p)
        self.distances, self.far = take(arena, self.rows.ld), take(arena, self.rows.ld)

    cdef Py_ssize_t load(self, const Problem* whole, const Py_ssize_t* index,
                         Py_ssize_t m) noexcept nogil:
        """Takes in these usable rows, and returns how many are far out in X."""
        self.problem.data, self.problem.design = whole.data, whole.design
        self.problem.data.index, self.problem.data.n_rows = index, m
        self.problem.scaling.root_scale = whole.scaling.root_scale
        self.m, self.h = m, min(m, (m + self.p + 1) // 2)
        choose_scaling(self)
        cdef Py_ssize_t n_far = find_far_rows(self)
        self.rows.load(&self.problem, &self.tile)
        return n_far

    cdef bint find_leverages(self) noexcept nogil:
        """Of every row, against those with weight, into `distances`."""
        cdef Py_ssize_t i, j, p = self.p, ld = self.rows.root_ld
        cdef double* columns = self.transposed
        memcpy(self.rows.solution, self.rows.against, p * sizeof(double))
        if not self.rows.improve(self.rows.terms, self.rows.weights, self.rows.rows, self.rows.ld):
            return False
        memcpy(self.rows.against, self.rows.solution, p * sizeof(double))
        invert(self.rows.kernels, &self.rows.factor, self.rows.inverse)
        for j in range(p):
            for i in range(p):
                columns[j * p + i] = self.rows.inverse[i * ld + j]
        self.rows.kernels.squared_norms(self.rows.terms, p, self.rows.rows, self.rows.ld,
                                        columns, p, self.distances)
        return True

    cdef bint is_thin(self) noexcept nogil:
        """Whether some category has few rows here. If so, `rows` has the sample's root."""
        cdef Py_ssize_t j
        if not self.has_flags:
            return False
        self.problem.kernels.load.fill(1, self.rows.rows, self.rows.weights)
        if not self.find_leverages():
            return False
        for j in range(self.p):
            if self.rows.factor.r[j * self.rows.root_ld + j] < 1e-4 * self.rows.typical_root:
                return True
        return loss_kernels().split(self.distances, self.m, THIN).count < self.m


cdef Py_ssize_t thin_out(Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t p) noexcept nogil:
    """Moves a spread sample of the rows to the front, and returns its size."""
    cdef Problem listed
    if count <= sample_size(p):
        return count
    listed.data.index, listed.data.n_rows = rows, count
    spread_sample(&listed, sample_size(p), rows)
    return sample_size(p)


cdef void choose_scaling(Sample sample) noexcept nogil:
    """By medians, where a survey takes means and ranges. Fills `inputs`, `sides`, `spreads`."""
    cdef Problem* problem = &sample.problem
    cdef const Data* data = &problem.data
    cdef Tile* tile = &sample.tile
    cdef Tally tally = Tally(0, 0, 0, INFINITY, 0)
    cdef Py_ssize_t block, j, top = 0, ld = sample.rows.ld, n_inputs = data.n_inputs
    for j in range(n_inputs + 1):
        problem.scaling.scales[j] = 1
    while top < sample.m:
        tile.run.start, tile.run.count = top, run_length(data, top, sample.m, tile.capacity)
        load_rows(problem, tile, &tally, False)
        for j in range(n_inputs + 1):
            memcpy(sample.inputs + j * ld + top,
                   tile.inputs + j * tile.ld if j < n_inputs else tile.targets,
                   tile.run.count * sizeof(double))
        top += tile.run.count
    j, sample.has_flags = 0, False
    for block in range(data.n_blocks):
        for _ in range(data.blocks[block].columns):
            sample.spreads[j] = scale_column(sample, j)
            sample.has_flags |= j < n_inputs and sample.spreads[j] == 0
            if j == n_inputs or data.blocks[block].computed or data.blocks[block].level >= 0:
                sample.spreads[j] = 0
            j += 1


cdef double scale_column(Sample sample, Py_ssize_t j) noexcept nogil:
    """Returns the column's median deviation, in its new units."""
    cdef const Problem* problem = &sample.problem
    cdef double* x = sample.inputs + j * sample.rows.ld
    cdef double centre = median(x, sample.m, sample.distances)
    cdef double low = 0, high = 0, spread, reach, scale
    cdef bint is_input = j < problem.data.n_inputs
    cdef Py_ssize_t i
    cdef int exponent
    for i in range(sample.m):
        x[i] -= centre
        sample.sides[j * sample.rows.ld + i] = (x[i] > 0) - (x[i] < 0)
    spread = median_size(x, sample.m, sample.m, 0)
    reach = 30 * spread if spread > 0 else INFINITY
    for i in range(sample.m):
        if fabs(x[i]) <= reach:
            low, high = min(low, x[i]), max(high, x[i])
    if is_input and problem.design.basis == CHEBYSHEV:
        centre, reach = centre + (low / 2 + high / 2), high / 2 - low / 2
    elif problem.design.centred or (problem.design.has_constant and not is_input):
        reach = max(high, -low)
    else:
        centre, reach = 0, max(fabs(centre + low), fabs(centre + high))
    frexp(reach if reach > 0 else centre, &exponent)
    scale = ldexp(1, max(-1000, min(-exponent, 1000)))
    problem.scaling.scales[j], problem.scaling.offsets[j] = scale, centre * scale
    problem.scaling.stretches[j] = 1 / (reach * scale) if reach > 0 else 1
    problem.kernels.load.pack_column(x, sample.m, scale, 0, x)
    return spread * scale


cdef Py_ssize_t find_far_rows(Sample sample) noexcept nogil:
    """Sets `far` by the distance from the centre of the nearest half, and counts those rows."""
    cdef Py_ssize_t i, j, step, count, used = 0, m = sample.m
    cdef double* nearest = sample.rows.weights
    cdef double* x
    cdef double half = 0, mean, square, stretch, a
    memset(sample.far, 0, sample.rows.ld * sizeof(double))
    for step in range(3):
        memset(sample.distances, 0, m * sizeof(double))
        used = 0
        for j in range(sample.problem.data.n_inputs):
            if sample.spreads[j] == 0:
                continue
            x, mean, square, count = sample.inputs + j * sample.rows.ld, 0, 0, 0
            for i in range(m if step else 0):
                a = x[i] if nearest[i] else 0
                mean, square, count = mean + a, square + a * a, count + (nearest[i] != 0)
            mean, square = (mean / count, square / count) if step else (0.0, 0.0)
            stretch = 1 / max(sqrt(max(square - mean * mean, 0.0)), sample.spreads[j] / 4)
            for i in range(m):
                sample.distances[i] += ((x[i] - mean) * stretch) * ((x[i] - mean) * stretch)
            used += 1
        if used == 0:
            return 0
        half = select(sample.distances, m, sample.h - 1, half).first
        for i in range(m):
            nearest[i] = sample.distances[i] <= half
    a, count = 2.0 / (9 * used), 0
    half *= pow(1 + 3.1 * sqrt(a) / (1 - a), 3)  # from chi-square's median to its 99.9% point
    for i in range(m):
        if sample.distances[i] > half:
            sample.far[i], count = NAN, count + 1
    return count


def sample_places(Py_ssize_t count, Py_ssize_t p):
    """Which of `count` usable rows a start takes."""
    cdef Py_ssize_t[::1] places = np.arange(min(count, sample_size(p)))
    cdef Problem listed
    listed.data.index, listed.data.n_rows = NULL, count
    if places.shape[0] < count:
        spread_sample(&listed, places.shape[0], &places[0])
    return places.base
