"""The inner loop of a robust fit. In arrays of residuals, NaN marks an unusable row."""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from lsqcore._core.robust.losses cimport TUKEY, Loss, curvature, cutoff, mad_scale, robust_std
from lsqcore._core.robust.residuals cimport Passes, robust_kernels

import numpy as np

cdef double MEDIAN_PER_SCALE = 0.6745
cdef double SAMPLE_SPREAD = 0.2  # about four standard errors of a sample's median
cdef double LONGEST_LEAP = 0.5

cdef enum:
    SAMPLE = 512
    MOST_LEAPS = 40
    MEMORY = 6


cdef Py_ssize_t gather(const double[::1] residuals, Py_ssize_t count, double low, double high,
                       double* out) noexcept nogil:
    """Up to `count` + 1 values with the magnitudes' median; none if that lies outside the band."""
    cdef ptrdiff_t below = 0
    cdef Py_ssize_t i, above, surplus
    cdef Py_ssize_t inside = robust_kernels().gather(&residuals[0], residuals.shape[0], low, high,
                                                     out, &below)
    above = count - below - inside
    surplus = max(above - below, below - above)
    if above < 0 or surplus >= inside:
        return 0
    for i in range(surplus):  # the others cancel in pairs, and the surplus stands in
        out[inside + i] = INFINITY if above > below else 0
    return inside + surplus


cdef double sampled_scale(const double[::1] residuals, double* out) noexcept nogil:
    cdef Py_ssize_t i, kept = 0, step = residuals.shape[0] // SAMPLE
    for i in range(SAMPLE):
        out[kept] = fabs(residuals[i * step + i % step])
        kept += out[kept] == out[kept]
    return mad_scale(out, kept) if kept else 0


cdef double scale_of(const double[::1] residuals, Py_ssize_t count, double guess, double spread,
                     double* scratch) noexcept nogil:
    """The MAD scale of `count` residuals. Quicker if it lies within guess * (1 ± spread)."""
    cdef Py_ssize_t kept = 0
    if spread < SAMPLE_SPREAD:
        guess *= MEDIAN_PER_SCALE
        kept = gather(residuals, count, guess * (1 - spread), guess * (1 + spread), scratch)
    if kept == 0 and residuals.shape[0] >= 4 * SAMPLE:
        guess, spread = sampled_scale(residuals, scratch) * MEDIAN_PER_SCALE, SAMPLE_SPREAD
        kept = gather(residuals, count, guess * (1 - spread), guess * (1 + spread), scratch)
    if kept == 0:
        kept = gather(residuals, count, 0, INFINITY, scratch)
    return mad_scale(scratch, kept) if kept else INFINITY


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += a[i] * b[i]
    return total


cdef inline void add(double* total, double factor, const double* a, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        total[i] += factor * a[i]


cdef void mix(const double* steps, const double* ends, Py_ssize_t last, Py_ssize_t n,
              double* scratch, double* out) noexcept nogil:
    """Anderson's point: the blend of the recent `ends` whose blend of `steps` is the shortest."""
    cdef const double* step = steps + last * n
    cdef double* pair = scratch  # a change of the step, then that of its end
    cdef double before, after
    cdef Py_ssize_t i, k, kept = 0
    memcpy(out, ends + last * n, n * sizeof(double))
    for k in range(last - 1, max(last - MEMORY, 0) - 1, -1):
        for i in range(n):
            pair[i], pair[n + i] = step[i] - steps[k * n + i], ends[last * n + i] - ends[k * n + i]
        before = dot(pair, pair, n)
        for i in range(kept):  # Gram-Schmidt, newest first
            add(pair, -dot(pair, scratch + 2 * n * i, n), scratch + 2 * n * i, 2 * n)
        after = dot(pair, pair, n)
        if kept == n or not after > 1e-6 * before:
            return
        for i in range(2 * n):
            pair[i] /= sqrt(after)
        add(out, -dot(step, pair, n), pair + n, n)
        pair, kept = pair + 2 * n, kept + 1


@cython.final
cdef class Search:
    """Looks at a robust problem near a solution, and leaps towards its fixed point.

    A step is what the next reweighting would change: the fitted values, in orthonormal terms,
    and then the scale. Its size is a root mean square, in scales.
    """

    cdef Passes passes
    cdef Loss loss
    cdef Py_ssize_t nobs
    cdef const double[::1] start
    cdef const double[:, ::1] root
    cdef double[::1] out, scratch, step
    cdef double target_scale
    cdef readonly object residuals
    #: For each look, the sum of 2 rho(u) scale².
    cdef readonly list costs
    cdef public double least_scale
    #: Of the last look: its step's size, and the scale of its residuals.
    cdef readonly double size, scale

    def __init__(self, Loss loss, Py_ssize_t n_rows, Py_ssize_t nobs):
        if not 0 < nobs <= n_rows:
            raise ValueError("needs usable rows")
        self.loss, self.nobs, self.costs = loss, nobs, []
        self.out = self.residuals = np.empty(n_rows)
        self.scratch = np.empty(n_rows + 1)

    def adopt(self, Passes passes not None, beta, root, double target_scale):
        """Work from this solution. `root` is that of its weighted terms."""
        passes.check_rows(self.out.shape[0])
        if not len(beta) == len(root) == passes.problem.design.n_terms:
            raise ValueError("the solution does not suit the terms")
        self.start, self.root = np.array(beta), np.array(root, order="C")
        self.passes, self.target_scale = passes, target_scale
        self.step = np.empty(self.root.shape[1] + 1)

    def measure(self, double guess=0, double spread=1):
        """Set `scale` from the residuals."""
        with nogil:
            self.scale = max(scale_of(self.out, self.nobs, guess, spread, &self.scratch[0]),
                             self.least_scale)

    def look(self, double scale, double spread):
        """Look at the solution itself, assuming a scale that may be off by a share of `spread`."""
        self.look_at(&self.start[0], scale, spread)

    cdef int look_at(self, const double* beta, double scale, double spread) except -1:
        cdef const double* sums = self.passes.pull(beta, &self.out[0], self.loss, scale)
        cdef Py_ssize_t j, rank = self.root.shape[1]
        cdef double* step = &self.step[0]
        self.costs.append(sums[0] * scale * scale)
        self.measure(scale, spread)
        memset(step, 0, rank * sizeof(double))
        for j in range(self.root.shape[0] if rank else 0):
            add(step, sums[1 + j] / sqrt(self.nobs), &self.root[j, 0], rank)
        step[rank] = self.scale / scale - 1
        self.size = sqrt(dot(step, step, rank + 1))
        return 0

    cdef void move(self, const double* at, double unit, double* beta) noexcept:
        cdef Py_ssize_t j, rank = self.root.shape[1]
        for j in range(self.root.shape[0]):
            beta[j] = self.start[j]
            if rank:
                beta[j] += dot(&self.root[j, 0], at, rank) * sqrt(self.nobs) * (
                    unit * self.target_scale
                )

    def leap(self, double unit, double goal):
        """After a look at the scale `unit`, step on until `size` reaches the goal or stalls.

        Leaves the residuals and the scale of the best point.
        """
        cdef Py_ssize_t i, k, n = self.step.shape[0], misses = 0
        cdef double[::1] room = np.zeros((2 * MOST_LEAPS + 2 * MEMORY + 3) * n + len(self.start))
        cdef double* steps = &room[0]
        cdef double* ends = steps + MOST_LEAPS * n
        cdef double* at = ends + MOST_LEAPS * n
        cdef double* best = at + n
        cdef double* ahead = best + n
        cdef double* beta = ahead + (2 * MEMORY + 1) * n
        cdef double least = self.size, best_scale = self.scale, length
        for k in range(MOST_LEAPS):
            if self.size <= goal or misses > 2:
                break
            for i in range(n):
                steps[k * n + i] = self.step[i] * (1 + at[n - 1])
                ends[k * n + i] = at[i] + steps[k * n + i]
            mix(steps, ends, k, n, ahead + n, ahead)
            add(ahead, -1, at, n)
            # Going against the step would lead to a fixed point that reweighting runs from.
            if not dot(ahead, steps + k * n, n) > 0:
                memcpy(ahead, steps + k * n, n * sizeof(double))
            length = sqrt(dot(ahead, ahead, n))
            add(at, min(1.0, LONGEST_LEAP * (1 + at[n - 1]) / length), ahead, n)
            if not at[n - 1] > -0.9:
                break
            self.move(at, unit, beta)
            self.look_at(beta, unit * (1 + at[n - 1]), 1e-3 + self.size)
            misses += 1
            if self.size * (1 + at[n - 1]) < least:
                least, best_scale, misses = self.size * (1 + at[n - 1]), self.scale, 0
                memcpy(best, at, n * sizeof(double))
        if misses:
            self.move(best, unit, beta)
            self.passes.pull(beta, &self.out[0], self.loss, best_scale)
            self.scale = best_scale


def weights_of(Loss loss, const double[::1] residuals not None, double scale):
    """psi(u) / u, and 0 for unusable rows."""
    weights = np.empty(residuals.shape[0])
    cdef double[::1] out = weights
    with nogil:
        robust_kernels().weigh(&residuals[0], residuals.shape[0], 1 / scale, cutoff(loss),
                               loss == TUKEY, &out[0])
    return weights


def curvatures_of(Loss loss, const double[::1] residuals not None, double scale):
    """psi'(u), and 0 for unusable rows."""
    curvatures = np.empty(residuals.shape[0])
    cdef double[::1] out = curvatures
    cdef Py_ssize_t i
    with nogil:
        for i in range(residuals.shape[0]):
            out[i] = curvature(loss, residuals[i] / scale)
    return curvatures


def noise_level(Loss loss, const double[::1] usable not None, Py_ssize_t rank, double scale):
    """The s of cov = s² inv(X'X), from the residuals of the usable rows."""
    cdef double level
    with nogil:
        level = robust_std(loss, &usable[0], usable.shape[0], rank, scale)
    return level
