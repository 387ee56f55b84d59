"""Fits a cubic spline with a penalty on a derivative's integrated square.

The penalty joins the data's factor row by row, through rotations. Its Gram matrix would square a
condition number that grows as a power of the knots.
"""

cimport cython
cimport numpy as cnp
from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.machine cimport (
    Watch, interrupted, raise_if_interrupted, run_tasks, threads_for,
)
from lsqcore._core.smoothing.splines cimport (
    LANES, Piece, Spline, Terms, differentiate, spline_kernels,
)

import numpy as np

cnp.import_array()

#: Past this many terms, series with their own factors go one by one, which takes less memory.
cdef Py_ssize_t MOST_TERMS_IN_LANES = 20_000
#: Below this share of the total, the residual sum is not taken as a difference.
cdef double LEAST_SHARE = 1e-5
#: Gauss's rules of 3, 2 and 1 points on [0, 1], which integrate the penalties of order 1, 2 and 3.
cdef double[3][3] NODES = [
    [0.5 - 0.15 ** 0.5, 0.5, 0.5 + 0.15 ** 0.5], [0.5 - 12.0 ** -0.5, 0.5 + 12.0 ** -0.5, 0],
    [0.5, 0, 0],
]
cdef double[3][3] SHARES = [[5 / 18.0, 8 / 18.0, 5 / 18.0], [0.5, 0.5, 0], [1, 0, 0]]

# One value for each lane. Their sizes are known to the compiler, which vectorises the loops.
cdef struct One:
    double at[1]
cdef struct Many:
    double at[LANES]
ctypedef fused Lanes:
    One
    Many
ctypedef fused Factor:  # one that the lanes share, or one for each
    One
    Many

cdef struct Job:
    Py_ssize_t n, p, n_series, n_full
    Terms terms
    const char* y
    Py_ssize_t series_step, point_step  # in bytes
    const double* weights
    Py_ssize_t weights_step
    const double* alphas
    double* coef
    double* factors  # or NULL
    double* edf
    double* sums  # (n_series, 2): the residual and the total sum of squares
    double* scratch
    Py_ssize_t scratch_step
    Watch* watch


cdef inline double y_at(const Job* job, Py_ssize_t series, Py_ssize_t i) noexcept nogil:
    return (<const double*>(job.y + series * job.series_step + i * job.point_step))[0]


cdef inline double value_at(const double* b, const double* c) noexcept nogil:
    return (b[0] * c[0] + b[2] * c[2]) + (b[1] * c[1] + b[3] * c[3])


cdef double residual_sum(const Job* job, const double* weights, Py_ssize_t series,
                         const double* coef, double level) noexcept nogil:
    cdef Py_ssize_t span, i
    cdef double total = 0, residual
    for span in range(job.p - 3):
        for i in range(job.terms.starts[span], job.terms.starts[span + 1]):
            residual = y_at(job, series, i) - level
            residual -= value_at(job.terms.values + 4 * i, coef + span)
            total += weights[i] * residual * residual
    return total


cdef inline Py_ssize_t heavy_point(const double* weights, Py_ssize_t n) noexcept nogil:
    """The heaviest of a few, or failing those, of all."""
    cdef Py_ssize_t i, best = 0
    for i in range(n):
        if i >= LANES and weights[best] > 1e-6:
            break
        best = i if weights[i] > weights[best] else best
    return best


cdef inline double beyond(const Factor* row, Py_ssize_t own, const Lanes* c,
                          Py_ssize_t lane) noexcept nogil:
    """A band's row times `c`, without the diagonal."""
    return (row[3].at[own] * c[3].at[lane] + row[2].at[own] * c[2].at[lane]
            + row[1].at[own] * c[1].at[lane])


cdef void solve_lanes(const Job* job, Py_ssize_t first, const Factor* factor, const Factor* gram,
                      Lanes* c) noexcept nogil:
    """`c` has room for twice the terms, and three more."""
    cdef Py_ssize_t width = sizeof(Lanes) // sizeof(double), p = job.p, span, i, j, lane, anchor
    cdef Py_ssize_t each = sizeof(Factor) > sizeof(double)
    cdef Lanes level, y, squares, total, explained
    cdef Factor weight, weight_sum, inverse
    cdef Lanes[4] own
    cdef Lanes* rhs = c + p + 3
    cdef const double* weights = job.weights + first * job.weights_step
    cdef const double* b
    cdef const Factor* u
    cdef double* coef
    cdef double rss, tss
    cdef int k
    for lane in range(width):  # taking off a value of its own keeps the digits of a small spread
        if each or not lane:
            anchor = heavy_point(weights + lane * job.weights_step, job.n)
        level.at[lane], squares.at[lane] = y_at(job, first + lane, anchor), 0
        total.at[lane] = explained.at[lane] = weight_sum.at[lane * each] = 0
    memset(c, 0, (2 * p + 3) * sizeof(Lanes))
    for span in range(p - 3):
        for k in range(4):
            own[k] = rhs[span + k]
        for i in range(job.terms.starts[span], job.terms.starts[span + 1]):
            b = job.terms.values + 4 * i
            for lane in range(width if each else 1):
                weight.at[lane] = weights[lane * job.weights_step + i]
                weight_sum.at[lane] += weight.at[lane]
            for lane in range(width):
                y.at[lane] = y_at(job, first + lane, i) - level.at[lane]
            for lane in range(width):
                squares.at[lane] += weight.at[lane * each] * y.at[lane] * y.at[lane]
                y.at[lane] *= weight.at[lane * each]
                for k in range(4):
                    own[k].at[lane] += b[k] * y.at[lane]
        for k in range(4):
            rhs[span + k] = own[k]
    for j in range(p):
        u = factor + 4 * j
        for lane in range(width):
            total.at[lane] += rhs[j].at[lane]
            y.at[lane] = rhs[j].at[lane] + c[j].at[lane]
        for lane in range(width if each else 1):
            inverse.at[lane] = 1 / u[0].at[lane]
        for lane in range(width):
            c[j].at[lane] = y.at[lane] * inverse.at[lane * each]
            for k in range(1, 4):
                c[j + k].at[lane] -= u[k].at[lane * each] * y.at[lane]
    for j in range(p - 1, -1, -1):
        for lane in range(width):
            y.at[lane] = c[j].at[lane] - beyond(factor + 4 * j, lane * each, c + j, lane)
        u = gram + 4 * j
        for lane in range(width):
            explained.at[lane] += y.at[lane] * (
                2 * (rhs[j].at[lane] - beyond(u, lane * each, c + j, lane))
                - u[0].at[lane * each] * y.at[lane]
            )
        c[j] = y
    for lane in range(width):
        coef, rss = job.coef + (first + lane) * p, squares.at[lane] - explained.at[lane]
        if not rss > LEAST_SHARE * squares.at[lane]:
            for j in range(p):
                coef[j] = c[j].at[lane]
            rss = residual_sum(job, weights + lane * job.weights_step, first + lane, coef,
                               level.at[lane])
        for j in range(p):
            coef[j] = c[j].at[lane] + level.at[lane]
        tss = squares.at[lane] - total.at[lane] * total.at[lane] / weight_sum.at[lane * each]
        job.sums[2 * (first + lane)], job.sums[2 * (first + lane) + 1] = rss, tss


cdef void fit_lanes(const Job* job, Py_ssize_t first, Lanes* scratch) noexcept nogil:
    """Series with their own factors."""
    cdef Py_ssize_t width = sizeof(Lanes) // sizeof(double), p = job.p, lane, j
    cdef Lanes* factor = scratch + 4 * p
    (spline_kernels().many if width > 1 else spline_kernels().one)(
        &job.terms, job.weights + first * job.weights_step, job.weights_step, job.alphas + first,
        scratch.at, factor.at, factor[4 * p].at, job.edf + first,
    )
    solve_lanes(job, first, <const Lanes*>factor, <const Lanes*>scratch, factor + 4 * p)
    for lane in range(width if job.factors != NULL else 0):
        for j in range(4 * p):
            job.factors[4 * p * (first + lane) + j] = factor[j].at[lane]


cdef void fit_apart(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    """The first tasks fill their lanes, and the others have one series each."""
    cdef const Job* job = <Job*>argument
    cdef double* scratch = job.scratch + thread * job.scratch_step
    if interrupted(job.watch, thread, (4 if task < job.n_full else 1) * (6 * job.n + 80 * job.p)):
        return
    if task < job.n_full:
        fit_lanes(job, task * LANES, <Many*>scratch)
    else:
        fit_lanes(job, task + job.n_full * (LANES - 1), <One*>scratch)


cdef void fit_together(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    """Their Gram matrix and factor stay at the start of the scratch."""
    cdef const Job* job = <Job*>argument
    cdef double* scratch = job.scratch + 8 * job.p + thread * job.scratch_step
    cdef const One* gram = <One*>job.scratch
    cdef Py_ssize_t series, first = task * LANES
    if interrupted(job.watch, thread, LANES * (job.n + 3 * job.p)):
        return
    if first + LANES <= job.n_series:
        solve_lanes(job, first, gram + 4 * job.p, gram, <Many*>scratch)
        return
    for series in range(first, job.n_series):
        solve_lanes(job, series, gram + 4 * job.p, gram, <One*>scratch)


cdef inline double* start_of(cnp.ndarray array) noexcept:
    return NULL if array is None else <double*>cnp.PyArray_DATA(array)


@cython.final
cdef class Smoother:
    """For sorted points within a spline's breaks."""

    cdef readonly Spline spline
    cdef const Py_ssize_t[::1] starts
    cdef const double[:, ::1] values
    cdef double[:, :, ::1] penalty

    def __init__(self, Spline spline not None, x):
        cdef Py_ssize_t span
        cdef int i, order = spline.order
        cdef Piece piece
        spans, self.values = spline.terms(x)
        self.spline, self.starts = spline, np.searchsorted(spans, np.arange(spline.n_spans + 1))
        self.penalty = np.empty((spline.n_spans, 4 - order, 5))
        with nogil:
            for span in range(spline.n_spans):
                spline.find_piece(span, &piece)
                for i in range(4 - order):
                    self.penalty[span, i, 0] = SHARES[order - 1][i] / piece.stretch
                    differentiate(&piece, NODES[order - 1][i], order, &self.penalty[span, i, 1])

    def residuals(self, const double[:, :] y not None, const double[:, ::1] coef not None):
        cdef Py_ssize_t series, span, i, k = y.shape[0], n = self.values.shape[0]
        if y.shape[1] != n or coef.shape[0] != k or coef.shape[1] != self.spline.n_terms:
            raise ValueError("the series do not suit the points")
        found = np.empty((k, n))
        cdef double[:, ::1] out = found
        with nogil:
            for series in range(k):
                for span in range(self.spline.n_spans):
                    for i in range(self.starts[span], self.starts[span + 1]):
                        out[series, i] = y[series, i] - value_at(&self.values[i, 0],
                                                                 &coef[series, span])
        return found

    def solve(self, const double[:, :] y not None, const double[:, ::1] weights not None,
              const double[::1] alphas not None, bint keeps_factors=False):
        """For y of (series, points): coefficients, factors, effective terms, and [rss, tss].

        Given one row of weights and one alpha, the series share a factor. Factors are None unless
        they are asked for, or there is only one.
        """
        cdef Py_ssize_t k = y.shape[0], n = self.values.shape[0], p = self.spline.n_terms
        cdef Py_ssize_t count = alphas.shape[0]
        cdef bint is_shared = count < k
        if not (0 < n == y.shape[1] == weights.shape[1] and k and count in (1, k)
                and weights.shape[0] in (1, count)):
            raise ValueError("the series do not suit the points")
        cdef int threads = threads_for(k * (n + 3.0 * p) * (1 if is_shared else 10)) if k > 1 else 1
        cdef Py_ssize_t n_full = k // LANES if is_shared or p <= MOST_TERMS_IN_LANES else 0
        cdef Py_ssize_t step = (2 * p + 4 if is_shared else 12 * p + 12) * (LANES if n_full else 1)
        coef, edf, sums = np.empty((k, p)), np.empty(count), np.empty((k, 2))
        factors = np.empty((count, p, 4)) if keeps_factors or count == 1 else None
        scratch = np.empty(threads * step + (12 * p + 12) * is_shared)
        cdef Watch watch = Watch(False, 0, 0)
        cdef Terms terms = Terms(p, <const ptrdiff_t*>&self.starts[0], &self.values[0, 0],
                                 &self.penalty[0, 0, 0], self.penalty.shape[1])
        cdef Job job = Job(
            n, p, k, n_full, terms, <const char*>&y[0, 0], y.strides[0], y.strides[1],
            &weights[0, 0], n if weights.shape[0] > 1 else 0, &alphas[0], start_of(coef),
            start_of(factors), start_of(edf), start_of(sums), start_of(scratch), step, &watch,
        )
        with nogil:
            if is_shared:
                spline_kernels().one(&terms, job.weights, 0, job.alphas, job.scratch,
                                     job.scratch + 4 * p, job.scratch + 8 * p, job.edf)
                memcpy(job.factors, job.scratch + 4 * p, 4 * p * sizeof(double))
                run_tasks(fit_together, &job, (k + LANES - 1) // LANES, threads)
            else:
                run_tasks(fit_apart, &job, k - n_full * (LANES - 1), threads)
        raise_if_interrupted(&watch)
        return coef, factors, edf, sums
