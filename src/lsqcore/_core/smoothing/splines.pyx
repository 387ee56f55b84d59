# distutils: extra_objects = csrc/kernels/splines
"""Cubic B-splines that go on past their ends as a penalty of some order would have them.

A symmetric band is (terms, 4), with entry [j, k] for row j and column j + k. A factor U'DU has
the same layout, with D in place of U's unit diagonal.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset

from lsqcore._core.data.expansions cimport find_span
from lsqcore._core.runtime.machine cimport (
    Watch, active_isa, interrupted, raise_if_interrupted, run_tasks, threads_for,
)

import numpy as np

cdef enum:
    CHUNK = 512  # points at a time
    GROUP = 256  # series in one task

cdef struct Evaluation:
    void* spline
    const double* x
    const double* given  # for each series: its coefficients, or the band of their covariance
    double* out
    Py_ssize_t n, n_series, n_chunks
    int derivative
    bint is_band
    Watch* watch


cdef void differentiate(const Piece* piece, double t, int times, double* out) noexcept nogil:
    """That derivative of the span's four splines, by x."""
    cdef double[4] weights
    cdef double power = 1
    cdef int i, k
    for _ in range(times):
        power *= piece.stretch
    for k in range(4):
        weights[k] = power if k >= times else 0
        for i in range(times):
            weights[k] *= k - i
        power *= t if k >= times else 1
    for i in range(4):
        out[i] = 0
        for k in range(4):
            out[i] += weights[k] * piece.powers[k][i]


cdef const SplineKernels* spline_kernels() noexcept nogil:
    return lsq_spline(active_isa())


cdef void evaluate_chunk(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Evaluation* job = <Evaluation*>argument
    cdef Py_ssize_t[CHUNK] spans
    cdef double[4 * CHUNK] values
    cdef Py_ssize_t start = task % job.n_chunks * CHUNK, first = task // job.n_chunks * GROUP
    cdef Py_ssize_t count = min(job.n - start, <Py_ssize_t>CHUNK), i, series
    cdef Py_ssize_t p = (<Spline>job.spline).n_terms
    cdef const double* b
    cdef const double* c
    cdef double* out
    if interrupted(job.watch, thread, count * (10 + min(job.n_series, <Py_ssize_t>GROUP))):
        return
    (<Spline>job.spline).locate(job.x + start, count, job.derivative, spans, values)
    for series in range(first, min(first + GROUP, job.n_series)):
        out = job.out + series * job.n + start
        if job.is_band:
            for i in range(count):
                b, c = values + 4 * i, job.given + 4 * (series * p + spans[i])
                out[i] = (
                    b[0] * (b[0] * c[0] + 2 * (b[1] * c[1] + b[2] * c[2] + b[3] * c[3]))
                    + b[1] * (b[1] * c[4] + 2 * (b[2] * c[5] + b[3] * c[6]))
                    + b[2] * (b[2] * c[8] + 2 * b[3] * c[9]) + b[3] * b[3] * c[12]
                )
        else:
            for i in range(count):
                b, c = values + 4 * i, job.given + series * p + spans[i]
                out[i] = (b[0] * c[0] + b[2] * c[2]) + (b[1] * c[1] + b[3] * c[3])


cdef class Spline:
    """Past the breaks, which increase, it is the polynomial of its derivatives below `order`."""

    def __init__(self, const double[::1] breaks not None, int order):
        if breaks.shape[0] < 2 or not 1 <= order <= 3:
            raise ValueError("a spline needs two breaks, and an order from 1 to 3")
        self.breaks, self.order = breaks, order
        self.n_spans, self.n_terms = breaks.shape[0] - 1, breaks.shape[0] + 2

    cdef void find_piece(self, Py_ssize_t span, Piece* piece) noexcept nogil:
        """Cox and de Boor's rule, on polynomials."""
        cdef double left = self.breaks[span], width = self.breaks[span + 1] - left
        cdef double low, high, stretch, share, carried
        cdef int degree, j, k
        memset(piece, 0, sizeof(Piece))
        piece.left, piece.stretch, piece.powers[0][0] = left, 1 / width, 1
        for degree in range(1, 4):
            for j in range(degree - 1, -1, -1):
                low = self.breaks[max(span + j + 1 - degree, 0)]
                high = self.breaks[min(span + j + 1, self.n_spans)]
                stretch, carried = 1 / (high - low), 0
                for k in range(degree + 1):
                    share = piece.powers[k][j] * stretch
                    piece.powers[k][j + 1] += (left - low) * share + carried
                    piece.powers[k][j] = (high - left) * share - carried
                    carried = width * share

    cdef void locate(self, const double* x, Py_ssize_t count, int derivative, Py_ssize_t* spans,
                     double* values) noexcept nogil:
        """Each point's span, and that derivative of its four splines."""
        cdef const double* breaks = &self.breaks[0]
        cdef Py_ssize_t i, span = -1, last = self.n_spans - 1
        cdef double t, reach, power
        cdef double[4] term
        cdef Piece piece
        cdef int j, k
        for i in range(count):
            if span < 0 or not breaks[span] <= x[i] < breaks[span + 1]:
                if 0 <= span < last and breaks[span + 1] <= x[i] < breaks[span + 2]:
                    span += 1
                else:
                    span = find_span(breaks, self.n_spans, x[i])
                self.find_piece(span, &piece)
            spans[i], t = span, (x[i] - piece.left) * piece.stretch
            if x[i] < breaks[0] or x[i] > breaks[last + 1]:
                reach, power = x[i] - breaks[0 if t < 0 else last + 1], 1
                memset(values, 0, 4 * sizeof(double))
                for k in range(derivative, self.order):
                    differentiate(&piece, t > 0, k, term)
                    for j in range(4):
                        values[j] += power * term[j]
                    power *= reach / (k + 1 - derivative)
            elif derivative:
                differentiate(&piece, t, derivative, values)
            else:
                for j in range(4):
                    values[j] = piece.powers[0][j] + t * (
                        piece.powers[1][j] + t * (piece.powers[2][j] + t * piece.powers[3][j])
                    )
            values += 4

    def values(self, const double[::1] x not None, const double[:, ::1] coef not None,
               int derivative=0):
        """(series, points)"""
        if coef.shape[1] != self.n_terms:
            raise ValueError("the coefficients do not suit the spline")
        return evaluate(self, x, coef, derivative, False)

    def variances(self, const double[::1] x not None, factors, int derivative=0):
        """(factors, points), for coefficients whose precision is U'DU."""
        bands = np.reshape(inverse_bands(factors), (len(factors), 4 * self.n_terms))
        return evaluate(self, x, bands, derivative, True)

    def terms(self, const double[::1] x not None):
        """Each point's first spline, and the values of its four."""
        spans, values = np.empty(x.shape[0], np.intp), np.empty((x.shape[0], 4))
        cdef Py_ssize_t[::1] at = spans
        cdef double[:, ::1] out = values
        if x.shape[0]:
            with nogil:
                self.locate(&x[0], x.shape[0], 0, &at[0], &out[0, 0])
        return spans, values


cdef evaluate(Spline spline, const double[::1] x, const double[:, ::1] given, int derivative,
              bint is_band):
    cdef Py_ssize_t n = x.shape[0], k = given.shape[0], n_chunks = (n + CHUNK - 1) // CHUNK
    cdef Watch watch = Watch(False, 0, 0)
    found = np.empty((k, n))
    if not found.size:
        return found
    cdef double[:, ::1] out = found
    cdef Evaluation job = Evaluation(<void*>spline, &x[0], &given[0, 0], &out[0, 0], n, k, n_chunks,
                                     derivative, is_band, &watch)
    with nogil:
        run_tasks(evaluate_chunk, &job, n_chunks * ((k + GROUP - 1) // GROUP),
                  threads_for(n * (5.0 + k)))
    raise_if_interrupted(&watch)
    return found


@cython.boundscheck(False)
def inverse_bands(const double[:, :, ::1] factors not None):
    """The band of each one's inverse."""
    cdef Py_ssize_t i, p = factors.shape[1]
    if factors.shape[2] != 4:
        raise ValueError("a factor has four diagonals")
    bands = np.empty((factors.shape[0] * p + 3, 4))
    cdef double[:, ::1] out = bands
    with nogil:
        for i in range(factors.shape[0]):
            spline_kernels().invert(&factors[i, 0, 0], p, &out[i * p, 0])
    return bands[: factors.shape[0] * p].reshape(-1, p, 4)


def whiten(const double[:, ::1] factor not None, double[:, ::1] rows not None):
    """In place, each row times the root of the inverse of U'DU."""
    cdef Py_ssize_t i, j, k, p = factor.shape[0]
    if rows.shape[1] != p or factor.shape[1] != 4:
        raise ValueError("the rows do not suit the factor")
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(p):
                for k in range(1, min(4, p - j)):
                    rows[i, j + k] -= factor[j, k] * rows[i, j]
                rows[i, j] /= sqrt(factor[j, 0])
