"""The banded factor of a spline, in time that does not grow with its knots.

Rows wait by span, and a full queue is folded into that span's own small triangle.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset

from lsqcore._core.data.expansions cimport MOST_SPLINE_DEGREE, find_span
from lsqcore._core.runtime.kernels cimport Tally, Triangle, aligned
from lsqcore._core.data.table cimport UNWEIGHTED
from lsqcore._core.linear.tile cimport Problem, Tile, load_rows
from lsqcore._core.linear.triangle cimport triangle_at, triangle_size
from lsqcore._core.robust.residuals cimport Passes

import numpy as np

cdef enum:
    QUEUE = 96

# Each span's sums are a Queue, then its triangle.
cdef struct Queue:
    double x[QUEUE]
    double y[QUEUE]
    double weights[QUEUE]
    Py_ssize_t count
    double padding[7]

cdef struct Spline:
    const double* breaks  # with `degree` more knots on either side
    Py_ssize_t n_spans, stride
    int degree


cdef inline Triangle triangle_of(const Spline* spline, Queue* queue) noexcept nogil:
    return triangle_at(<double*>(queue + 1), spline.degree + 1, 1)


cdef void fold(const Problem* problem, const Spline* spline, Py_ssize_t span,
               Queue* queue) noexcept nogil:
    """Cox and de Boor's rule on all the waiting rows, which share their knots."""
    cdef double[MOST_SPLINE_DEGREE + 2][QUEUE] tile
    cdef Triangle factor = triangle_of(spline, queue)
    cdef const double* knot = spline.breaks + span
    cdef double low, high, stretch, share
    cdef Py_ssize_t i, rows = aligned(queue.count)
    cdef int j, k
    for i in range(queue.count, rows):
        queue.x[i], queue.y[i], queue.weights[i] = knot[0], 0, 0
    if problem.data.weighting != UNWEIGHTED:
        for i in range(rows):
            queue.weights[i] = sqrt(queue.weights[i])
    for i in range(rows):
        tile[0][i] = queue.weights[i]
        tile[spline.degree + 1][i] = queue.weights[i] * queue.y[i]
    for k in range(1, spline.degree + 1):
        memset(tile[k], 0, rows * sizeof(double))
        for j in range(k - 1, -1, -1):
            low, high = knot[j + 1 - k], knot[j + 1]
            stretch = 1 / (high - low)
            for i in range(rows):
                share = tile[j][i]
                tile[j + 1][i] += (queue.x[i] - low) * stretch * share
                tile[j][i] = (high - queue.x[i]) * stretch * share
    problem.kernels.factor.householder(&tile[0][0], rows, QUEUE, &factor, NULL)
    queue.count = 0


cdef void add_rows(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                   void* argument) noexcept nogil:
    cdef const Spline* spline = <Spline*>argument
    cdef const double* breaks = spline.breaks
    cdef Py_ssize_t i, at, span = 0, last = spline.n_spans - 1
    cdef double x, per_unit = spline.n_spans / (breaks[last + 1] - breaks[0]), place
    cdef Queue* queue
    load_rows(problem, tile, tally, True)
    for i in range(tile.run.count):
        if tile.keep[i] == 0:
            continue
        x = tile.inputs[i]
        place = (x - breaks[0]) * per_unit  # right for evenly spaced knots
        span = <Py_ssize_t>place if 0 <= place <= last else last
        if not breaks[span] <= x < breaks[span + 1]:
            span = find_span(breaks, spline.n_spans, x)
        queue = <Queue*>(sums + span * spline.stride)
        at, queue.count = queue.count, queue.count + 1
        queue.x[at], queue.y[at], queue.weights[at] = x, tile.targets[i], tile.weights[i]
        if at + 1 == QUEUE:
            fold(problem, spline, span, queue)


cdef void slide(Triangle* window, double* row, double* target) noexcept nogil:
    """Move the first row out, and make room for the next spline."""
    cdef Py_ssize_t i, j, p = window.p, ld = window.ld
    cdef double* r = window.r
    for j in range(p):
        row[j] = r[j * ld]
    target[0] = r[p * ld]
    for j in range(p - 1):
        for i in range(j + 1):
            r[j * ld + i] = r[(j + 1) * ld + i + 1]
    for i in range(p):
        r[(p - 1) * ld + i] = 0
        r[p * ld + i] = r[p * ld + i + 1] if i + 1 < p else 0


@cython.final
cdef class SplinePasses(Passes):
    """For a table of one unshifted input."""

    def factor_splines(self, const double[::1] knots not None, int degree, double target_offset):
        """R and Q'y of all the B-splines on these knots, and the residual sum."""
        cdef Py_ssize_t span, block, p = knots.shape[0] - degree - 1, size
        if not 0 <= degree <= MOST_SPLINE_DEGREE or p <= degree:
            raise ValueError("a spline needs two breaks, and a degree within the limit")
        size = triangle_size(degree + 1, 1)
        cdef Spline spline = Spline(&knots[degree], p - degree, sizeof(Queue) // 8 + size, degree)
        r, targets = np.zeros((p, p + degree)), np.empty(p)
        cdef double[:, ::1] rows = r
        cdef double[::1] projected = targets, memory = np.zeros(size)
        cdef Triangle window = triangle_at(&memory[0], degree + 1, 1), own
        cdef Queue* queue
        self.run(add_rows, &spline, spline.n_spans * spline.stride, 3 + degree, target_offset)
        with nogil:
            for span in range(p):
                for block in range(self.sweeper.n_blocks if span < spline.n_spans else 0):
                    queue = <Queue*>(
                        self.sweeper.sums + block * self.sweeper.stride + span * spline.stride
                    )
                    if queue.count:
                        fold(&self.problem, &spline, span, queue)
                    own = triangle_of(&spline, queue)
                    window.squares[0] += own.squares[0]
                    self.problem.kernels.factor.householder(own.r, own.ld, own.ld, &window, NULL)
                slide(&window, &rows[span, span], &projected[span])
        return r[:, :p], targets, window.squares[0]
