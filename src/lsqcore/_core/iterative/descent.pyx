"""Full-batch gradient descent on a centred problem, plain or with Nesterov's momentum."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, sqrt

from lsqcore._core.iterative.matrix cimport Columns, Matrix, subtract_product, transposed_product
from lsqcore._core.runtime.machine cimport Watch, interrupted, raise_if_interrupted

import numpy as np

cpdef enum State:
    RUNNING
    SOLVED
    DIVERGED

cdef enum:
    SMALL = 36  # entries, up to which calling a kernel costs more than its work


# The error of v = (level, slopes) has the residuals [-root * (level + means @ w), b - a @ w],
# where w = factors * slopes. Without an intercept `root` is zero, and the level never moves.
cdef struct Surface:
    Columns a
    const double* b
    const double* means
    const double* factors
    double* work  # one for each column
    double root, weight_sum
    bint is_small


cdef inline double residuals(const Surface* s, Py_ssize_t n, Py_ssize_t p, const double* v,
                             double* r) noexcept nogil:
    """Returns their sum of squares. `r` needs room for two more than the rows."""
    cdef Py_ssize_t i, j
    cdef double level = v[0], squares = 0, value
    for j in range(p):
        s.work[j] = s.factors[j] * v[1 + j]
    if n * p <= SMALL and s.is_small:
        for j in range(p):
            level += s.means[j] * s.work[j]
        for i in range(n):
            value = s.b[i]
            for j in range(p):
                value -= s.a.values[j * n + i] * s.work[j]
            r[1 + i] = value
            squares += value * value
    else:
        level += s.a.kernels.dot(s.means, s.work, p)
        subtract_product(&s.a, s.b, s.work, r + 1)
        squares = s.a.kernels.dot(r + 1, r + 1, n)
    r[0] = -s.root * level
    return squares + r[0] * r[0]


cdef inline void pull(const Surface* s, Py_ssize_t n, Py_ssize_t p, const double* r,
                      double* out) noexcept nogil:
    """The gradient of the mean squared error, times -weight_sum / 2. Leaves a.T @ r in `work`."""
    cdef Py_ssize_t i, j
    cdef double level = s.root * r[0], value
    if n * p <= SMALL and s.is_small:
        for j in range(p):
            value = 0
            for i in range(n):
                value += s.a.values[j * n + i] * r[1 + i]
            s.work[j] = value
    else:
        transposed_product(&s.a, r + 1, s.work)
    out[0] = level
    for j in range(p):
        out[1 + j] = s.factors[j] * (s.work[j] + s.means[j] * level)


@cython.boundscheck(False)
cdef inline const double* first(const double[::1] vector) noexcept nogil:
    """Also of an empty one, which nothing then reads."""
    return &vector[0]


@cython.final
cdef class Descent:
    """Steps from `start`. The fields of Surface explain the first arguments.

    A triangle's residuals vanish at the solution, so their size tells when to stop, whatever the
    units. Other problems pass their columns' `norms`, and also stop once the residuals are
    orthogonal to every column. `tol` is a share of `spread`, and a negative one never stops.
    """

    cdef Surface surface
    cdef const double* norms
    cdef double[:, ::1] by_column, by_row
    cdef double tol, floor, enough, streak
    cdef readonly double squares
    cdef public double rate
    cdef public bint accelerated, may_slow_down
    cdef tuple owners

    def __init__(self, Matrix matrix not None, const double[::1] b, const double[::1] means,
                 const double[::1] factors, const double[::1] norms, double root,
                 double weight_sum, double tss, double tol, double spread,
                 const double[::1] start):
        cdef Py_ssize_t j, n = matrix.columns.n_rows, p = matrix.columns.n_columns
        if not (b.shape[0] == n and means.shape[0] == factors.shape[0] == start.shape[0] - 1 == p):
            raise ValueError("a vector does not suit the matrix")
        self.owners = matrix, b, means, factors, norms
        # The point, the one before, the one looked ahead to, the pull, and scratch.
        self.by_column, self.by_row = np.zeros((5, p + 1)), np.zeros((3, n + 2))
        self.surface = Surface(matrix.columns, first(b), first(means), first(factors),
                               &self.by_column[4, 0], root, weight_sum,
                               matrix.columns.starts == NULL)
        if norms is not None:
            self.norms = first(norms)
        for j in range(p + 1):
            self.by_column[0, j] = start[j]
        self.squares = residuals(&self.surface, n, p, &self.by_column[0, 0], &self.by_row[0, 0])
        self.tol, self.floor = tol, DBL_EPSILON * (16 * sqrt(tss) + 1e-4 * sqrt(self.squares))
        self.enough = tol * spread + self.floor
        self.enough = self.enough * self.enough if tol >= 0 else -1

    @property
    def point(self):
        return np.array(self.by_column[0])

    cdef bint is_stationary(self, const double* r, double squares) noexcept nogil:
        """Just after the `pull` of these residuals."""
        cdef double limit = self.tol * sqrt(squares) + self.floor
        cdef Py_ssize_t j
        for j in range(self.surface.a.n_columns):
            if not fabs(self.surface.work[j]) <= limit * self.norms[j]:
                return False
        return self.tol >= 0 and fabs(r[0]) <= limit

    def examine(self, const double[::1] v):
        """At any point: the sum of squared residuals, the gradient, and whether it is solved."""
        cdef Py_ssize_t n = self.surface.a.n_rows, p = self.surface.a.n_columns
        cdef double* r = &self.by_row[2, 0]
        cdef double squares
        cdef bint solved
        if v.shape[0] != p + 1:
            raise ValueError("a vector does not suit the matrix")
        with nogil:
            squares = residuals(&self.surface, n, p, &v[0], r)
            pull(&self.surface, n, p, r, &self.by_column[3, 0])
            solved = squares <= self.enough or self.norms != NULL and self.is_stationary(r, squares)
        return squares, np.asarray(self.by_column[3]) * (-2 / self.surface.weight_sum), solved

    def run(self, double[::1] history):
        """Take up to a step for each entry, noting the squares after it. Returns (steps, State)."""
        cdef Py_ssize_t steps, n = self.surface.a.n_rows, p = self.surface.a.n_columns
        cdef Watch watch = Watch(False, 0, 0)
        cdef State state = RUNNING
        with nogil:
            if n == p == 1:  # constant sizes let the compiler unroll a line's whole step
                steps = take_steps(self, 1, 1, history, &state, &watch)
            else:
                steps = take_steps(self, n, p, history, &state, &watch)
        raise_if_interrupted(&watch)
        return steps, state


cdef inline Py_ssize_t take_steps(Descent self, Py_ssize_t n, Py_ssize_t p, double[::1] history,
                                  State* state, Watch* watch) noexcept nogil:
    cdef Surface surface = self.surface
    cdef double* v = &self.by_column[0, 0]
    cdef double* last = &self.by_column[1, 0]
    cdef double* ahead = &self.by_column[2, 0]
    cdef double* force = &self.by_column[3, 0]
    cdef double* r = &self.by_row[0, 0]
    cdef double* r_last = &self.by_row[1, 0]
    cdef double* r_ahead = &self.by_row[2, 0]
    cdef double step = 2 * self.rate / surface.weight_sum, cost = 20 + 2 * p * surface.a.column_cost
    cdef double momentum = 0, before, progress
    cdef Py_ssize_t i, j, k, stride = 1023 if cost < 1000 else 0
    for k in range(history.shape[0]):
        if k & stride == stride and interrupted(watch, 0, (stride + 1) * cost):
            return k
        if self.accelerated:
            momentum = self.streak / (self.streak + 3)
            for i in range(n + 1):  # residuals are linear in the point
                r_ahead[i] = r[i] + momentum * (r[i] - r_last[i])
                r_last[i] = r[i]
        pull(&surface, n, p, r_ahead if self.accelerated else r, force)
        if self.norms != NULL and self.is_stationary(r, self.squares):
            if momentum == 0:
                state[0] = SOLVED
                return k
            self.streak = -1  # to look again, from the point itself
        if self.accelerated:
            progress = 0
            for j in range(p + 1):
                ahead[j] = v[j] + momentum * (v[j] - last[j])
                last[j] = v[j]
                v[j] = ahead[j] + step * force[j]
                progress += force[j] * (v[j] - last[j])
            self.streak = self.streak + 1 if progress > 0 else 0
        else:
            for j in range(p + 1):
                v[j] += step * force[j]
        before = self.squares
        history[k] = self.squares = residuals(&surface, n, p, v, r)
        if self.squares <= self.enough:
            state[0] = SOLVED
            return k + 1
        # Below the largest stable rate, a step without momentum never raises the error.
        if not self.squares <= before and not (
            sqrt(self.squares) <= sqrt(before) * (1 + 1e-9) + 1e4 * self.floor
        ):
            self.streak = 0
            if momentum == 0 and self.may_slow_down and self.squares < 1e300:
                self.rate, step = self.rate / 2, step / 2
            elif momentum == 0 or not self.squares < 1e300:
                state[0] = DIVERGED
                return k + 1
    return history.shape[0]
