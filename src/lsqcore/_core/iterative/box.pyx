"""Least squares within bounds, from the factor of a table in its scaling."""

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, ilogb, isfinite, ldexp, sqrt

from lsqcore._core.iterative.active_set cimport (
    ActiveSet, Variable, close_set, is_dependent, minimise, open_set, squared_misfit,
)
from lsqcore._core.iterative.matrix cimport contiguous, doubles
from lsqcore._core.runtime.machine cimport Watch, raise_if_interrupted

import numpy as np

from lsqcore._core.linear.solver import NOISE_ROUNDINGS

cnp.import_array()

cdef double ROUNDINGS = NOISE_ROUNDINGS
# Pivots this far above their noise leave no doubt of the rank.
cdef double CLEAR = 1e6


def first_crossed(rows):
    """The first column whose values do not rise from row to row, or hold no number; or -1."""
    cdef cnp.ndarray array = contiguous(rows, len(rows[0]))
    cdef Py_ssize_t i, j, n = len(array), p = cnp.PyArray_DIM(array, 1)
    cdef const double* values = doubles(array)
    cdef double low, high
    for j in range(p):
        for i in range(j, (n - 1) * p, p):
            low, high = values[i], values[i + p]
            if not (low <= high and low < INFINITY and high > -INFINITY):
                return j
    return -1


@cython.final
cdef class BoxSearch:
    """`parts` are as from `unpack`, and `box` has the rows low and high in the user's units.

    A slope in the scaling is a power of two times the user's, so bounds stay exact.
    """

    #: The coefficients, the same in the scaling, and which of them no bound holds.
    cdef readonly cnp.ndarray coef, beta, free
    cdef readonly Py_ssize_t n_free
    #: The squares that the bounds add to the factor's own residual sum.
    cdef readonly double squares
    cdef readonly bint is_settled, is_finite, is_full_rank
    cdef ActiveSet search
    cdef tuple owners
    cdef const double* r
    cdef const double* y
    cdef const double* scales
    cdef const double* offsets
    cdef const double* origins
    cdef const double* low
    cdef const double* high
    cdef Py_ssize_t n, m, first

    def __init__(self, dict parts, bint has_constant, box):
        cdef cnp.npy_intp p = len(parts["root"])
        cdef double wanted
        self.n, self.m, self.first = parts["root"].shape[1], p - has_constant, has_constant
        self.owners = arrays = (
            contiguous(parts["root"], self.n), contiguous(parts["beta"], self.n),
            contiguous(parts["scales"], self.m + 1), contiguous(parts["offsets"], self.m + 1),
            contiguous(parts["origins"], self.m), contiguous(box, p),
        )
        self.r, self.y, self.scales = doubles(arrays[0]), doubles(arrays[1]), doubles(arrays[2])
        self.offsets, self.origins = doubles(arrays[3]), doubles(arrays[4])
        self.low, self.high = doubles(arrays[5]), doubles(arrays[5]) + p
        self.coef = cnp.PyArray_ZEROS(1, &p, cnp.NPY_DOUBLE, 0)
        self.beta = cnp.PyArray_ZEROS(1, &p, cnp.NPY_DOUBLE, 0)
        self.free = cnp.PyArray_ZEROS(1, &p, cnp.NPY_BOOL, 0)
        self.solve(False)
        wanted = doubles(self.coef)[0]
        if has_constant and not self.low[0] < wanted < self.high[0]:
            # The least cost is convex in the intercept, so the bound that it crossed holds it.
            doubles(self.coef)[0] = self.low[0] if wanted <= self.low[0] else self.high[0]
            self.solve(True)
        cnp.PyArray_CLEARFLAGS(self.coef, cnp.NPY_ARRAY_WRITEABLE)

    def __dealloc__(self):
        close_set(&self.search)

    cdef inline double shift(self, Py_ssize_t j) noexcept nogil:
        return self.offsets[j] + self.origins[j] * self.scales[j]

    cdef inline int exponent(self, Py_ssize_t j) noexcept nogil:
        return ilogb(self.scales[self.m]) - ilogb(self.scales[j])

    cdef int solve(self, bint pinned) except -1:
        """A free intercept takes row 0 for itself."""
        cdef Watch watch = Watch(False, 0, 0)
        cdef double* coef = doubles(self.coef)
        close_set(&self.search)
        if not open_set(&self.search, self.n - (self.first and not pinned), self.m):
            raise MemoryError
        with nogil:
            self.set_up(pinned, coef[0])
            self.is_settled = minimise(&self.search, self.search.n_rows >= self.m, &watch)
        raise_if_interrupted(&watch)
        self.squares = squared_misfit(&self.search)
        self.read_off(pinned, coef, doubles(self.beta), cnp.PyArray_BYTES(self.free))
        return 0

    cdef void set_up(self, bint pinned, double intercept) noexcept nogil:
        cdef ActiveSet* s = &self.search
        cdef Py_ssize_t i, j, m = self.m, top = self.n - s.n_rows
        cdef const double* column
        cdef Variable* v
        cdef double squares, value
        for i in range(s.n_rows):
            s.rows[i * s.ld + m] = self.y[top + i]
        if pinned:
            s.rows[m] -= self.r[0] * (intercept * self.scales[m] - self.offsets[m])
        for j in range(m):
            column, v, squares = self.r + (self.first + j) * self.n + top, &s.variables[j], 0
            for i in range(s.n_rows):
                value = column[i] + (self.r[0] * self.shift(j) if pinned and i == 0 else 0)
                s.rows[i * s.ld + j] = value
                squares += value * value
            v.index, v.noise = j, ROUNDINGS * DBL_EPSILON * sqrt(squares)
            v.noise += self.first * DBL_EPSILON * fabs(self.offsets[j] * self.r[0]) / 2
            v.low = ldexp(self.low[self.first + j], self.exponent(j))
            v.high = ldexp(self.high[self.first + j], self.exponent(j))
            s.x[j] = min(max(0.0, v.low), v.high)

    cdef void read_off(self, bint pinned, double* coef, double* beta, char* free) noexcept:
        cdef ActiveSet* s = &self.search
        cdef Py_ssize_t i, at, m = self.m
        cdef double x, shifted = 0, level = self.y[0]
        cdef const Variable* v
        self.n_free, self.is_full_rank, self.is_finite = 0, True, True
        for i in range(m):
            v, x = &s.variables[i], s.x[i]
            at = self.first + v.index
            beta[at], coef[at] = x, ldexp(x, -self.exponent(v.index))
            free[at] = v.low < x < v.high
            if not free[at]:
                coef[at] = self.low[at] if x <= v.low else self.high[at]
                # The free columns could take over some of its work, at no cost.
                free[at] = v.low < v.high and v.norm > v.noise and is_dependent(s, i)
            if free[at] and not (i < s.n_free and fabs(s.rows[i * s.ld + i]) > CLEAR * v.noise):
                self.is_full_rank = False
            self.n_free += free[at]
            self.is_finite &= isfinite(coef[at]) and isfinite(x)
            shifted += self.shift(v.index) * x
            level -= self.r[at * self.n] * x
        if pinned:
            beta[0], free[0] = coef[0] * self.scales[m] + shifted, False
        elif self.first:
            beta[0], free[0] = level / self.r[0] + self.offsets[m], True
            coef[0] = (beta[0] - shifted) / self.scales[m]
            self.n_free += 1
        self.is_finite &= isfinite(coef[0]) != 0

    def columns(self):
        """The slopes' columns, less any free intercept and rotated; and each one's noise."""
        cdef const ActiveSet* s = &self.search
        cdef Py_ssize_t i, j
        columns, noise = np.empty((s.n_rows, s.p)), np.empty(s.p)
        cdef double[:, ::1] out = columns
        for j in range(s.p):
            doubles(noise)[s.variables[j].index] = s.variables[j].noise or 1
            for i in range(s.n_rows):
                out[i, s.variables[j].index] = s.rows[i * s.ld + j]
        return columns, noise
