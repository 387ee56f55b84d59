"""Fits a cubic spline with a penalty on a derivative's integrated square.

The penalty joins the data's factor row by row, through rotations. Its Gram matrix would square a
condition number that grows as a power of the knots.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.string cimport memset

from lsqcore._core.runtime.machine cimport (
    Watch, interrupted, raise_if_interrupted, run_tasks, threads_for,
)
from lsqcore._core.smoothing.splines cimport Piece, Spline, differentiate, invert_band

import numpy as np

cdef enum:
    LANES = 16  # series that share a factor and are solved side by side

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

cdef struct Job:
    Py_ssize_t n, p, n_series
    const Py_ssize_t* starts  # of each span's points
    const double* values  # (n, 4)
    const double* penalty  # (spans, n_nodes, 5): a weight and a row
    int n_nodes
    const char* y
    Py_ssize_t series_step, point_step  # in bytes
    const double* weights
    Py_ssize_t weights_step
    const double* alphas
    double* coef
    double* factors
    double* edf
    double* sums  # (n_series, 2): the residual and the total sum of squares
    double* scratch
    Py_ssize_t scratch_step
    Watch* watch


cdef void find_gram(const Job* job, const double* weights, double* gram) noexcept nogil:
    cdef Py_ssize_t span, i
    cdef const double* b
    cdef double[4][4] own
    cdef double weighted
    cdef int j, k
    memset(gram, 0, 4 * job.p * sizeof(double))
    for span in range(job.p - 3):
        memset(own, 0, sizeof(own))
        for i in range(job.starts[span], job.starts[span + 1]):
            b = job.values + 4 * i
            for j in range(4):
                weighted = weights[i] * b[j]
                for k in range(j & 2, 4):
                    own[j][k] += weighted * b[k]
        for j in range(4):
            for k in range(j, 4):
                gram[4 * (span + j) + k - j] += own[j][k]


cdef inline void rotate_in(double* factor, int width, double weight, double* row) noexcept nogil:
    """Gentleman's rotations, which need no square roots."""
    cdef double pivot, inverse, cosine, sine, entry
    cdef int j, k
    for j in range(width):
        pivot = factor[0] + weight * row[j] * row[j]
        if pivot > 0:
            inverse = 1 / pivot
            cosine, sine = factor[0] * inverse, weight * row[j] * inverse
            factor[0], weight = pivot, weight * cosine
            for k in range(j + 1, width):
                entry = row[k]
                row[k] = entry - row[j] * factor[k - j]
                factor[k - j] = cosine * factor[k - j] + sine * entry
        factor += 4


cdef double factorise(const Job* job, const double* weights, double alpha, double* factor,
                      double* scratch) noexcept nogil:
    """Returns the effective number of terms."""
    cdef Py_ssize_t p = job.p, j
    cdef double* gram = scratch
    cdef double* band = scratch + 4 * p
    cdef const double* given
    cdef double[4] row
    cdef double pivot, inverse, trace = 0
    cdef int i, k
    find_gram(job, weights, gram)
    memset(factor, 0, 4 * p * sizeof(double))
    memset(band, 0, 4 * (p + 3) * sizeof(double))  # what earlier rows took from the Gram matrix
    for j in range(p):
        # The margin keeps the pivots positive where knots outnumber the points.
        pivot = gram[4 * j] * (1 + 64 * DBL_EPSILON) - band[4 * j]
        if pivot > 1e-290:
            row[0], inverse = 1, 1 / pivot
            for k in range(1, 4):
                row[k] = (gram[4 * j + k] - band[4 * j + k]) * inverse
            for i in range(1, 4):
                for k in range(i, 4):
                    band[4 * (j + i) + k - i] += pivot * row[i] * row[k]
            if j < p - 3:
                rotate_in(factor + 4 * j, 4, pivot, row)
            else:
                rotate_in(factor + 4 * j, p - j, pivot, row)
        for i in range(job.n_nodes if j < p - 3 else 0):
            given = job.penalty + 5 * (j * job.n_nodes + i)
            for k in range(4):
                row[k] = given[1 + k]
            rotate_in(factor + 4 * j, 4, alpha * given[0], row)
    invert_band(factor, p, band)
    for j in range(4 * p):
        trace += (2 if j & 3 else 1) * gram[j] * band[j]
    return trace


cdef inline double y_at(const Job* job, Py_ssize_t series, Py_ssize_t i) noexcept nogil:
    return (<const double*>(job.y + series * job.series_step + i * job.point_step))[0]


cdef inline double value_at(const double* b, const double* c) noexcept nogil:
    return (b[0] * c[0] + b[2] * c[2]) + (b[1] * c[1] + b[3] * c[3])


cdef double residual_sum(const Job* job, const double* weights, Py_ssize_t series,
                         const double* coef, double level) noexcept nogil:
    cdef Py_ssize_t span, i
    cdef double total = 0, residual
    for span in range(job.p - 3):
        for i in range(job.starts[span], job.starts[span + 1]):
            residual = (y_at(job, series, i) - level) - value_at(job.values + 4 * i, coef + span)
            total += weights[i] * residual * residual
    return total


cdef void solve_lanes(const Job* job, Py_ssize_t first, const double* weights, const double* factor,
                      const double* gram, Lanes* c) noexcept nogil:
    """`c` has room for twice the terms, and three more."""
    cdef Py_ssize_t width = sizeof(Lanes) // sizeof(double), p = job.p, span, i, j, lane, anchor = 0
    cdef Lanes level, y, squares, total, explained
    cdef Lanes[4] own
    cdef Lanes* rhs = c + p + 3
    cdef const double* u
    cdef double* coef
    cdef double weight_sum = 0, inverse, rss, tss
    cdef int k
    for i in range(job.n):
        weight_sum += weights[i]
        anchor = i if weights[i] > weights[anchor] else anchor
    for lane in range(width):  # taking off a value of its own keeps the digits of a small spread
        level.at[lane], squares.at[lane] = y_at(job, first + lane, anchor), 0
        total.at[lane] = explained.at[lane] = 0
    memset(c, 0, (2 * p + 3) * sizeof(Lanes))
    for span in range(p - 3):
        for k in range(4):
            own[k] = rhs[span + k]
        for i in range(job.starts[span], job.starts[span + 1]):
            u = job.values + 4 * i
            for lane in range(width):
                y.at[lane] = y_at(job, first + lane, i) - level.at[lane]
            for lane in range(width):
                squares.at[lane] += weights[i] * y.at[lane] * y.at[lane]
                y.at[lane] *= weights[i]
                for k in range(4):
                    own[k].at[lane] += u[k] * y.at[lane]
        for k in range(4):
            rhs[span + k] = own[k]
    for j in range(p):
        u = factor + 4 * j
        for lane in range(width):
            total.at[lane] += rhs[j].at[lane]
            y.at[lane] = rhs[j].at[lane] + c[j].at[lane]
        inverse = 1 / u[0]
        for lane in range(width):
            c[j].at[lane] = y.at[lane] * inverse
            for k in range(1, 4):
                c[j + k].at[lane] -= u[k] * y.at[lane]
    for j in range(p - 1, -1, -1):
        u = factor + 4 * j
        for lane in range(width):
            y.at[lane] = c[j].at[lane] - u[3] * c[j + 3].at[lane] - u[2] * c[j + 2].at[lane]
            y.at[lane] -= u[1] * c[j + 1].at[lane]
        u = gram + 4 * j
        for lane in range(width):
            explained.at[lane] += y.at[lane] * (
                2 * (rhs[j].at[lane] - u[1] * c[j + 1].at[lane] - u[2] * c[j + 2].at[lane]
                     - u[3] * c[j + 3].at[lane]) - u[0] * y.at[lane]
            )
        c[j] = y
    for lane in range(width):
        coef, rss = job.coef + (first + lane) * p, squares.at[lane] - explained.at[lane]
        if not rss > LEAST_SHARE * squares.at[lane]:
            for j in range(p):
                coef[j] = c[j].at[lane]
            rss = residual_sum(job, weights, first + lane, coef, level.at[lane])
        for j in range(p):
            coef[j] = c[j].at[lane] + level.at[lane]
        tss = squares.at[lane] - total.at[lane] * total.at[lane] / weight_sum
        job.sums[2 * (first + lane)], job.sums[2 * (first + lane) + 1] = rss, tss


cdef void fit_alone(void* argument, Py_ssize_t series, int thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef const double* weights = job.weights + series * job.weights_step
    cdef double* factor = job.factors + 4 * job.p * series
    cdef double* scratch = job.scratch + thread * job.scratch_step
    if not interrupted(job.watch, thread, 6 * job.n + 80 * job.p):
        job.edf[series] = factorise(job, weights, job.alphas[series], factor, scratch)
        solve_lanes(job, series, weights, factor, scratch, <One*>(scratch + 4 * job.p))


cdef void fit_together(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    """The Gram matrix stays at the start of the scratch."""
    cdef const Job* job = <Job*>argument
    cdef double* scratch = job.scratch + 4 * job.p + thread * job.scratch_step
    cdef Py_ssize_t series, first = task * LANES
    if interrupted(job.watch, thread, LANES * (job.n + 3 * job.p)):
        return
    if first + LANES <= job.n_series:
        solve_lanes(job, first, job.weights, job.factors, job.scratch, <Many*>scratch)
        return
    for series in range(first, job.n_series):
        solve_lanes(job, series, job.weights, job.factors, job.scratch, <One*>scratch)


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
              const double[::1] alphas not None):
        """For y of (series, points): coefficients, factors, effective terms, and [rss, tss].

        Given one row of weights and one alpha, the series share a factor.
        """
        cdef Py_ssize_t k = y.shape[0], n = self.values.shape[0], p = self.spline.n_terms
        cdef Py_ssize_t count = alphas.shape[0]
        cdef bint is_shared = count < k
        if not (0 < n == y.shape[1] == weights.shape[1] and k and count in (1, k)
                and weights.shape[0] in (1, count)):
            raise ValueError("the series do not suit the points")
        cdef int threads = threads_for(k * (n + 3.0 * p) * (1 if is_shared else 10)) if k > 1 else 1
        cdef Py_ssize_t step = (8 * p + 16) * (LANES // 4 if is_shared and k >= LANES else 1)
        found = np.empty((k, p)), np.empty((count, p, 4)), np.empty(count), np.empty((k, 2))
        cdef double[:, ::1] coef = found[0], sums = found[3]
        cdef double[:, :, ::1] factors = found[1]
        cdef double[::1] edf = found[2], scratch = np.empty(threads * step + 4 * p * is_shared)
        cdef Watch watch = Watch(False, 0, 0)
        cdef Job job = Job(
            n, p, k, &self.starts[0], &self.values[0, 0], &self.penalty[0, 0, 0],
            self.penalty.shape[1], <const char*>&y[0, 0], y.strides[0], y.strides[1],
            &weights[0, 0], n if weights.shape[0] > 1 else 0, &alphas[0], &coef[0, 0],
            &factors[0, 0, 0], &edf[0], &sums[0, 0], &scratch[0], step, &watch,
        )
        with nogil:
            if is_shared:
                edf[0] = factorise(&job, job.weights, alphas[0], job.factors, job.scratch)
                run_tasks(fit_together, &job, (k + LANES - 1) // LANES, threads)
            else:
                run_tasks(fit_alone, &job, k, threads)
        raise_if_interrupted(&watch)
        return found
