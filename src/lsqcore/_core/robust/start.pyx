"""A start for Tukey's loss that bad rows cannot carry off, while they are a minority.

Three fits of a sample compete. Least absolute values withstand outliers in y, and lose no
category. The same without the rows that are far out in X withstands those too. Least trimmed
squares (Rousseeuw and Van Driessen's concentration steps) withstand outliers that agree on a
line of their own. The earlier fit wins unless a later one is clearly better.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, frexp, isfinite, isnan, ldexp, log, log1p, pow, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.data.table cimport Data, run_length
from lsqcore._core.linear.survey cimport spread_sample
from lsqcore._core.linear.tile cimport CHEBYSHEV, Scaling, Terms, load_rows, plan_tile
from lsqcore._core.linear.triangle cimport invert
from lsqcore._core.robust.losses cimport HUBER, HUBER_CUTOFF, TUKEY, TUKEY_CUTOFF, loss_kernels
from lsqcore._core.robust.residuals cimport Passes
from lsqcore._core.robust.scale cimport as_scale, median, median_size, select
from lsqcore._core.runtime.kernels cimport Tally, aligned
from lsqcore._core.runtime.machine cimport Watch, arena_at, raise_if_interrupted, take

import numpy as np

cdef double OUTLYING = 3  # in scales
cdef double MISS_RATE = 1e-4  # of the subsets, if 45% of the rows are bad
# A row of this leverage in the sample has too few like it to outvote it.
cdef double THIN = 1 / 12.0
THIN_LEVERAGE = THIN

cdef enum:
    MOST_SUBSETS = 250
    MOST_TERMS_FOR_SUBSETS = 12
    FEWEST_TERMS_FOR_HALVES = 6
    MOST_PRODUCTS_FOR_HALVES = 30000000

cdef enum Slot:  # of `candidates`
    ABSOLUTE, NEAR_ABSOLUTE, TRIMMED, NEAR_TRIMMED, N_SLOTS


@cython.final
cdef class Start:
    def __cinit__(self):
        self.rows = Cached()
        self.rows.damping = 1e-11

    cdef void plan(self, const Problem* problem, Py_ssize_t most_rows, Arena* arena) noexcept nogil:
        cdef Py_ssize_t p = problem.design.n_terms, width = problem.data.n_inputs + 1
        self.p, self.problem = p, problem[0]
        self.problem.data.n_rows = most_rows
        self.problem.scaling = Scaling(take(arena, width), take(arena, width), take(arena, width),
                                       1)
        plan_tile(&self.problem, arena, &self.tile)
        self.rows.plan(most_rows, p, arena)
        self.inputs, self.spreads = take(arena, width * self.rows.ld), take(arena, width)
        self.distances, self.far = take(arena, self.rows.ld), take(arena, self.rows.ld)
        self.subset = take(arena, (p + 2) * aligned(p) if p <= MOST_TERMS_FOR_SUBSETS else 0)
        self.beta, self.candidates = take(arena, p), take(arena, N_SLOTS * p)

    cdef bint find(self, const Problem* whole, const Py_ssize_t* sample,
                   Py_ssize_t m) noexcept nogil:
        """From m usable rows, numbered as in a Data's index. False if their values overflow."""
        self.problem.data, self.problem.design = whole.data, whole.design
        self.problem.data.index, self.problem.data.n_rows = sample, m
        self.problem.scaling.root_scale = whole.scaling.root_scale
        self.m, self.h, self.random = m, min(m, (m + self.p + 1) // 2), 0
        choose_scaling(self)
        self.rows.load(&self.problem, &self.tile)
        return compete(self, find_far_rows(self))

    cdef bint is_thin(self) noexcept nogil:
        """Whether some category has few rows in the sample. If so, `rows` has the sample's root."""
        cdef Py_ssize_t j
        if not self.has_flags:
            return False
        self.problem.kernels.load.fill(1, self.rows.rows, self.rows.weights)
        if not find_leverages(self):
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


cdef void choose_scaling(Start start) noexcept nogil:
    """By medians, where a survey takes means and ranges. Fills `inputs` and `spreads`."""
    cdef Problem* problem = &start.problem
    cdef const Data* data = &problem.data
    cdef Tile* tile = &start.tile
    cdef Tally tally = Tally(0, 0, 0, INFINITY, 0)
    cdef Py_ssize_t block, j, top = 0, ld = start.rows.ld, n_inputs = data.n_inputs
    for j in range(n_inputs + 1):
        problem.scaling.scales[j] = 1
    while top < start.m:
        tile.run.start, tile.run.count = top, run_length(data, top, start.m, tile.capacity)
        load_rows(problem, tile, &tally, False)
        for j in range(n_inputs + 1):
            memcpy(start.inputs + j * ld + top,
                   tile.inputs + j * tile.ld if j < n_inputs else tile.targets,
                   tile.run.count * sizeof(double))
        top += tile.run.count
    j, start.has_flags = 0, False
    for block in range(data.n_blocks):
        for _ in range(data.blocks[block].columns):
            start.spreads[j] = scale_column(start, j)
            start.has_flags |= j < n_inputs and start.spreads[j] == 0
            if j == n_inputs or data.blocks[block].computed or data.blocks[block].level >= 0:
                start.spreads[j] = 0
            j += 1


cdef double scale_column(Start start, Py_ssize_t j) noexcept nogil:
    """Returns the column's median deviation, in its new units."""
    cdef const Problem* problem = &start.problem
    cdef double* x = start.inputs + j * start.rows.ld
    cdef double centre = median(x, start.m, start.distances)
    cdef double low = 0, high = 0, spread, reach, scale
    cdef bint is_input = j < problem.data.n_inputs
    cdef Py_ssize_t i
    cdef int exponent
    for i in range(start.m):
        x[i] -= centre
    spread = median_size(x, start.m, start.m, 0)
    reach = 30 * spread if spread > 0 else INFINITY
    for i in range(start.m):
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
    problem.kernels.load.pack_column(x, start.m, scale, 0, x)
    return spread * scale


cdef Py_ssize_t find_far_rows(Start start) noexcept nogil:
    """Sets `far` by the distance from the centre of the nearest half, and counts those rows."""
    cdef Py_ssize_t i, j, step, count, used = 0, m = start.m
    cdef double* nearest = start.rows.weights
    cdef double* x
    cdef double half = 0, mean, square, stretch, a
    memset(start.far, 0, start.rows.rows * sizeof(double))
    for step in range(3):
        memset(start.distances, 0, m * sizeof(double))
        used = 0
        for j in range(start.problem.data.n_inputs):
            if start.spreads[j] == 0:
                continue
            x, mean, square, count = start.inputs + j * start.rows.ld, 0, 0, 0
            for i in range(m if step else 0):
                a = x[i] if nearest[i] else 0
                mean, square, count = mean + a, square + a * a, count + (nearest[i] != 0)
            mean, square = (mean / count, square / count) if step else (0.0, 0.0)
            stretch = 1 / max(sqrt(max(square - mean * mean, 0.0)), start.spreads[j] / 4)
            for i in range(m):
                start.distances[i] += ((x[i] - mean) * stretch) * ((x[i] - mean) * stretch)
            used += 1
        if used == 0:
            return 0
        half = select(start.distances, m, start.h - 1, half).first
        for i in range(m):
            nearest[i] = start.distances[i] <= half
    a, count = 2.0 / (9 * used), 0
    half *= pow(1 + 3.1 * sqrt(a) / (1 - a), 3)  # from chi-square's median to its 99.9% point
    for i in range(m):
        if start.distances[i] > half:
            start.far[i], count = NAN, count + 1
    return count


cdef void bar_far_rows(Start start, bint barred) noexcept nogil:
    memcpy(start.rows.gaps, start.far, start.rows.rows * sizeof(double))
    start.rows.has_gaps = barred


cdef inline void keep(Start start, Slot slot) noexcept nogil:
    memcpy(start.candidates + slot * start.p, start.rows.against, start.p * sizeof(double))


cdef inline void recall(Start start, Slot slot) noexcept nogil:
    memcpy(start.rows.against, start.candidates + slot * start.p, start.p * sizeof(double))
    start.rows.find_residuals()


cdef bint refit(Cached rows) noexcept nogil:
    if not rows.improve(rows.terms, rows.weights, rows.rows, rows.ld):
        return False
    rows.find_residuals()
    return True


cdef void fit_absolute(Start start) noexcept nogil:
    """Roughly, from the present point. Outliers have little weight from the first step on."""
    cdef double size = 0, floor
    cdef Py_ssize_t i, count = loss_kernels().split(start.rows.values, start.m, INFINITY).count
    cdef Py_ssize_t half = min(count, (count + start.p + 1) // 2)
    for _ in range(60):
        size = select(start.rows.values, start.m, half - 1, size).first
        floor = max(size / 4, 1e-3 * DBL_EPSILON * start.rows.typical_root)
        loss_kernels().weigh(HUBER, start.rows.values, start.m, HUBER_CUTOFF / floor,
                             start.rows.weights)
        memcpy(start.distances, start.rows.values, start.m * sizeof(double))
        if not refit(start.rows):
            return
        for i in range(start.m):
            start.distances[i] -= start.rows.values[i]
        if loss_kernels().split(start.distances, start.m, floor / 2).count >= count:
            return


cdef double trim(Start start, double* size) noexcept nogil:
    """Weighs the h rows of least residual, and returns their sum of squares."""
    cdef double most = select(start.rows.values, start.m, start.h - 1, size[0]).first
    cdef Py_ssize_t i
    size[0] = most
    for i in range(start.m):
        start.rows.weights[i] = 1 if fabs(start.rows.values[i]) <= most else 0
        start.distances[i] = start.rows.values[i] if fabs(start.rows.values[i]) <= most else 0
    for i in range(start.m, start.rows.rows):
        start.distances[i] = 0
    return start.rows.kernels.dot(start.distances, start.distances, start.rows.rows)


cdef void concentrate(Start start, int most_steps, Slot slot) noexcept nogil:
    """Refits the best half, from the present point, and keeps the result if it is the best yet."""
    cdef double size = start.best_size, squares = trim(start, &size), before
    for _ in range(most_steps):
        if not refit(start.rows):
            return
        before, squares = squares, trim(start, &size)
        if not squares < 0.99 * before:
            break
    if squares < start.best_squares * (1 - 1e-9) and size < INFINITY:
        start.best_squares, start.best_size = squares, size
        keep(start, slot)


cdef void try_halves(Start start, Slot base, Slot slot) noexcept nogil:
    """From the rows on either side of the target's median, and of each input's."""
    cdef Py_ssize_t i, j, n_inputs = start.problem.data.n_inputs
    cdef double work = 0, sign
    cdef const double* x
    for j in range(n_inputs, -1, -1):
        if j < n_inputs and (start.spreads[j] == 0 or work > MOST_PRODUCTS_FOR_HALVES):
            continue
        x = start.inputs + j * start.rows.ld
        sign = 1
        for _ in range(2):
            recall(start, base)
            sign = -sign
            for i in range(start.m):
                start.rows.weights[i] = sign * x[i] >= 0 and not isnan(start.rows.values[i])
            if refit(start.rows):
                concentrate(start, 2, slot)
            work += 1.5 * start.m * start.p * start.p


cdef void try_subsets(Start start, Slot base, Slot slot) noexcept nogil:
    """From exact fits of p rows. What those leave open stays as in the base."""
    cdef Py_ssize_t i, j, row, p = start.p, ld = aligned(p)
    cdef Py_ssize_t[MOST_TERMS_FOR_SUBSETS] chosen
    cdef double best = INFINITY, count = log(MISS_RATE) / log1p(-pow(0.55, p))
    cdef double* ones = start.subset + (p + 1) * ld
    memset(start.subset, 0, (p + 1) * ld * sizeof(double))
    start.problem.kernels.load.fill(1, ld, ones)
    for _ in range(<int>min(count + 1, <double>MOST_SUBSETS)):
        memcpy(start.rows.against, start.candidates + base * p, p * sizeof(double))
        i = 0
        while i < p:
            start.random = start.random * 6364136223846793005ULL + 1442695040888963407ULL
            chosen[i] = row = (start.random >> 32) * start.m >> 32
            j = 0
            while chosen[j] != row:
                j += 1
            if j < i or start.rows.has_gaps and start.far[row] != 0:
                continue
            start.subset[p * ld + i] = start.rows.target[row]
            for j in range(p):
                start.subset[j * ld + i] = start.rows.terms[j * start.rows.ld + row]
            i += 1
        start.rows.kernels.combine(start.subset, p, ld, ld, start.rows.against,
                                   start.subset + p * ld)
        if not start.rows.improve(start.subset, ones, ld, ld):
            continue
        start.rows.find_residuals()
        if loss_kernels().split(start.rows.values, start.m, best).count >= start.h:
            best = select(start.rows.values, start.m, start.h - 1, best).first * (1 - 1e-9)
            concentrate(start, 2, slot)


cdef double fit_trimmed(Start start, Slot base, Slot slot) noexcept nogil:
    """Returns the largest residual of the best half."""
    start.best_squares = start.best_size = INFINITY
    recall(start, base)
    keep(start, slot)
    concentrate(start, 2, slot)
    if start.p >= FEWEST_TERMS_FOR_HALVES:
        try_halves(start, base, slot)
    if start.p <= MOST_TERMS_FOR_SUBSETS:
        try_subsets(start, base, slot)
    recall(start, slot)
    concentrate(start, 10, slot)
    return start.best_size


cdef bint find_leverages(Start start) noexcept nogil:
    """Of every row, against those with weight, into `distances`."""
    cdef Py_ssize_t i, j, p = start.p, ld = start.rows.root_ld
    cdef double* columns = start.rows.weighted  # which has as many rows as terms, or more
    memcpy(start.rows.solution, start.rows.against, p * sizeof(double))
    if not start.rows.improve(start.rows.terms, start.rows.weights, start.rows.rows, start.rows.ld):
        return False
    memcpy(start.rows.against, start.rows.solution, p * sizeof(double))
    invert(start.rows.kernels, &start.rows.factor, start.rows.inverse)
    for j in range(p):
        for i in range(p):
            columns[j * p + i] = start.rows.inverse[i * ld + j]
    start.rows.kernels.squared_norms(start.rows.terms, p, start.rows.rows, start.rows.ld, columns,
                                     p, start.distances)
    return True


cdef void readmit(Start start, double scale) noexcept nogil:
    """Takes back the rows that miss only because the others say little about them."""
    cdef double size, limit = OUTLYING * scale
    cdef bint any_back = False
    cdef Py_ssize_t i
    for i in range(start.m):
        start.rows.weights[i] = fabs(start.rows.values[i]) <= limit
    if not find_leverages(start):
        return
    for i in range(start.m):
        size = fabs(start.rows.values[i]) / limit
        start.rows.gaps[i] = 0 if size * size <= 1 + start.distances[i] else NAN
        any_back |= size > TUKEY_CUTOFF / OUTLYING and start.rows.gaps[i] == 0
    if any_back:
        start.rows.has_gaps = True
        start.rows.find_residuals()
        fit_absolute(start)
        start.rows.has_gaps = False
        start.rows.find_residuals()


cdef double polish(Start start, Slot slot, double scale, bint barred) noexcept nogil:
    """Takes a few of Tukey's steps, and returns how many rows' worth the fit fails to explain."""
    cdef Py_ssize_t i
    bar_far_rows(start, False)
    recall(start, slot)
    if slot != ABSOLUTE:
        readmit(start, scale)
    for _ in range(3):
        loss_kernels().weigh(TUKEY, start.rows.values, start.m, 1 / scale, start.rows.weights)
        if not refit(start.rows):
            return INFINITY
    keep(start, slot)
    for i in range(start.m):
        if not isfinite(start.rows.values[i]):
            return INFINITY
        start.distances[i] = 0 if barred and start.far[i] != 0 else start.rows.values[i]
    return loss_kernels().score(TUKEY, start.distances, start.m, TUKEY_CUTOFF / (OUTLYING * scale),
                                start.distances) * 3 / (TUKEY_CUTOFF * TUKEY_CUTOFF)


cdef double scale_of_trimmed(Start start, double size) noexcept nogil:
    """A generous noise level, from the present residuals, whose best half reach to `size`."""
    cdef double level = fabs(start.problem.scaling.offsets[start.problem.data.n_inputs])
    cdef double squares = 0, count = 0
    # The best half of a few rows fits far better than their noise would have it.
    cdef double scale = as_scale(size) * (1 + (5.0 + start.p) / max(start.m - start.p, 1))
    cdef Py_ssize_t i
    for i in range(start.m):  # and among many outliers, that half is most of the good rows
        if fabs(start.rows.values[i]) <= OUTLYING * scale:
            squares, count = squares + start.rows.values[i] * start.rows.values[i], count + 1
    count = max(count - start.p, 1.0)
    scale = min(scale, (1.25 + 12 / (count * count)) * sqrt(squares / count))
    return max(scale, 64 * DBL_EPSILON * start.rows.typical_root * (1 + level))


cdef bint compete(Start start, Py_ssize_t n_far) noexcept nogil:
    cdef Slot[3] finalists = [ABSOLUTE, NEAR_ABSOLUTE, NEAR_TRIMMED]
    cdef double size, whole, scale, cost, least = INFINITY
    cdef Py_ssize_t i, j, m = start.m, p = start.p
    cdef bint barred = n_far > 0
    start.problem.kernels.load.fill(1, start.rows.rows, start.rows.weights)
    fit_absolute(start)
    keep(start, ABSOLUTE)
    if barred:
        bar_far_rows(start, True)
        memset(start.rows.against, 0, p * sizeof(double))
        start.rows.find_residuals()
        fit_absolute(start)
    keep(start, NEAR_ABSOLUTE)
    size = fit_trimmed(start, NEAR_ABSOLUTE, NEAR_TRIMMED)
    if n_far > m // 20:  # without so many, the good rows may be no majority
        bar_far_rows(start, False)
        whole = fit_trimmed(start, ABSOLUTE, TRIMMED)
        if whole < size / 6:
            size, barred, finalists[2] = whole, False, TRIMMED
    bar_far_rows(start, barred)
    recall(start, finalists[2])
    scale = scale_of_trimmed(start, size)
    for i in range(3):
        cost = polish(start, finalists[i], scale, barred) if i != 1 or barred else INFINITY
        if cost < least - 1:
            least = cost
            for j in range(p):
                start.beta[j] = -start.rows.against[j]
    return least < INFINITY


def sample_places(Py_ssize_t count, Py_ssize_t p):
    """Which of `count` usable rows a start takes."""
    cdef Py_ssize_t[::1] places = np.arange(min(count, sample_size(p)))
    cdef Problem listed
    listed.data.index, listed.data.n_rows = NULL, count
    if places.shape[0] < count:
        spread_sample(&listed, places.shape[0], &places[0])
    return places.base


def find_start(Passes passes not None, Terms terms not None, const Py_ssize_t[::1] sample not None):
    """The start from these usable rows, of which there are more than terms, or None.

    Returns (scales, offsets, stretches, target_scale), beta, and the sample's root if it is thin.
    """
    cdef Start start = Start()
    cdef Watch watch = Watch(False, 0, 0)
    cdef Arena arena = Arena(NULL, 63)
    cdef Py_ssize_t m = passes.problem.data.n_inputs, p = passes.problem.design.n_terms
    cdef bint found, thin = False
    if sample.shape[0] <= p or np.min(sample) < 0 or np.max(sample) >= passes.problem.data.n_rows:
        raise ValueError("the sample does not suit the table")
    cdef Problem whole = passes.problem
    whole.design.basis = terms.design.basis
    start.plan(&whole, sample.shape[0], &arena)
    cdef unsigned char[::1] memory = np.empty(arena.used, np.uint8)
    arena, start.rows.watch = arena_at(&memory[0]), &watch
    with nogil:
        start.plan(&whole, sample.shape[0], &arena)
        found = start.find(&whole, &sample[0], sample.shape[0])
        thin = found and sample.shape[0] == sample_size(p) and start.is_thin()
    raise_if_interrupted(&watch)
    if not found:
        return None
    cdef Scaling scaling = start.problem.scaling
    beta = copied(start.beta, p)
    beta[0] += scaling.offsets[m]
    root = copied(start.rows.inverse, p * start.rows.root_ld).reshape(p, -1)[:, :p]
    columns = copied(scaling.scales, m), copied(scaling.offsets, m), copied(scaling.stretches, m)
    return (*columns, scaling.scales[m]), beta, root if thin else None


cdef copied(const double* first, Py_ssize_t count):
    cdef double[::1] values = np.empty(count)
    if count:
        memcpy(&values[0], first, count * sizeof(double))
    return values.base
