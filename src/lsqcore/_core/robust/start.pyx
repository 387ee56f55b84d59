"""A start for Tukey's loss that bad rows cannot carry off, while they are a minority.

Three fits of a sample compete. Least absolute values withstand outliers in y, and lose no
category. The same without the rows that are far out in X withstands those too. Least trimmed
squares (Rousseeuw and Van Driessen's concentration steps) withstand outliers that agree on a
line of their own. The earlier fit wins unless a later one is clearly better.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan, log, log1p, pow, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.linear.tile cimport Scaling, Terms
from lsqcore._core.robust.cached cimport Cached
from lsqcore._core.robust.losses cimport HUBER, HUBER_CUTOFF, TUKEY, TUKEY_CUTOFF, loss_kernels
from lsqcore._core.robust.residuals cimport Passes
from lsqcore._core.robust.sample cimport sample_size
from lsqcore._core.robust.scale cimport as_scale, select
from lsqcore._core.runtime.kernels cimport aligned
from lsqcore._core.runtime.machine cimport Watch, arena_at, raise_if_interrupted, take

import numpy as np

cdef double OUTLYING = 3  # in scales
cdef double MISS_RATE = 1e-4  # of the subsets, if 45% of the rows are bad

cdef enum:
    MOST_SUBSETS = 250
    MOST_TERMS_FOR_SUBSETS = 12
    FEWEST_TERMS_FOR_HALVES = 6
    MOST_PRODUCTS_FOR_HALVES = 30000000

cdef enum Slot:  # of `candidates`
    ABSOLUTE, NEAR_ABSOLUTE, TRIMMED, NEAR_TRIMMED, N_SLOTS


@cython.final
cdef class Start(Sample):
    cdef void plan(self, const Problem* problem, Py_ssize_t most_rows, Arena* arena) noexcept nogil:
        cdef Py_ssize_t p = problem.design.n_terms
        self.plan_sample(problem, most_rows, arena)
        self.subset = take(arena, (p + 2) * aligned(p) if p <= MOST_TERMS_FOR_SUBSETS else 0)
        self.beta, self.candidates = take(arena, p), take(arena, N_SLOTS * p)

    cdef bint find(self, const Problem* whole, const Py_ssize_t* sample,
                   Py_ssize_t m) noexcept nogil:
        """From m usable rows, numbered as in a Data's index. False if their values overflow."""
        self.random = 0
        return compete(self, self.load(whole, sample, m))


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
    cdef const signed char* x
    for j in range(n_inputs, -1, -1):
        if j < n_inputs and (start.spreads[j] == 0 or work > MOST_PRODUCTS_FOR_HALVES):
            continue
        x = start.sides + j * start.rows.ld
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


cdef void readmit(Start start, double scale) noexcept nogil:
    """Takes back the rows that miss only because the others say little about them."""
    cdef double size, limit = OUTLYING * scale
    cdef bint any_back = False
    cdef Py_ssize_t i
    for i in range(start.m):
        start.rows.weights[i] = fabs(start.rows.values[i]) <= limit
    if not start.find_leverages():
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
