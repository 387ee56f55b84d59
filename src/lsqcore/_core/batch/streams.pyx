# distutils: extra_objects = csrc/kernels/streams
"""Chunks of plain columns on their way into one factor."""

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, exp2, fabs, isfinite, log, sqrt
from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from lsqcore._core.runtime.kernels cimport Kernels, Triangle, active_kernels, aligned
from lsqcore._core.runtime.machine cimport active_isa
from lsqcore._core.data.table cimport (
    STAGING, UNWEIGHTED, WEIGHTS, Block, Data, Run, Table, double_block, load_block,
)
from lsqcore._core.linear.solver cimport read_precision
from lsqcore._core.linear.tile cimport Terms
from lsqcore._core.batch.factors cimport PackedFactor, copy_of, factor_data, follow_fading, merged

import numpy as np

from lsqcore._core.linear.solver import NOISE_ROUNDINGS

cnp.import_array()

cdef extern from "kernels/streams/rotations.h" nogil:
    ctypedef struct RotationKernels "lsq_rotation_kernels":
        double (*rotate_in)(double* r, ptrdiff_t p, ptrdiff_t ld, double root, const double* row,
                            double* spare) noexcept nogil
        double (*bound_inverse)(const double* r, ptrdiff_t p, ptrdiff_t ld, const double* relative,
                                double* bounds) noexcept nogil
        void (*solve)(const double* r, ptrdiff_t p, ptrdiff_t ld, double* x) noexcept nogil

    const RotationKernels* lsq_rotations(int isa)

cdef enum:
    RUN_ROWS = 256
    FEWEST_ROWS = 512
    # A merge costs about as much as factoring a few rows for each term.
    ROWS_PER_TERM = 32
    MOST_VALUES = 1 << 21
    MOST_ROTATED = 16
    SPARE_ROWS = 6

cdef double ROUNDINGS = NOISE_ROUNDINGS
# Each rotation rounds the whole factor. The condition times the root of their number stays below
# this, and the error near 1e-13; but a few are allowed at any condition.
cdef double MOST_GROWTH = 1000, FEWEST_ROTATIONS = 3
cdef double RANGE = 1e30  # of scaled values and weights that can be rotated in
cdef double OLDEST = 900  # in half-lives, as in _methods/fading.py


cdef inline const RotationKernels* rotations() noexcept:
    return lsq_rotations(active_isa())


@cython.final
cdef class Stream:
    """Small chunks wait until they are worth a merge. Only one thread may use it at a time.

    A fit after each row rotates that row into a second factor. That one starts anew at each merge,
    so the rounding errors of single rows never add up.
    """

    cdef Terms terms
    cdef PackedFactor done  # of the rows before those that wait, and as of the last of them
    cdef PackedFactor current  # of those and the first `n_current` that wait, or None
    cdef cnp.ndarray memory  # the waiting [inputs | target] by columns, then SPARE_ROWS rows
    cdef double* rows
    cdef Py_ssize_t width, capacity, ld, n_waiting, n_current
    cdef Py_ssize_t n_rotated  # into `current`, since it was made by a merge
    cdef double condition  # roughly, at the last fit
    cdef double rate  # half-lives for each row, or 0
    cdef double precision  # the coarsest among the inputs that have waited
    cdef readonly Py_ssize_t n_added  # by waiting, or by `add_fading`

    def __cinit__(self, Terms terms not None, PackedFactor earlier=None, double halflife=INFINITY):
        self.terms, self.width = terms, terms.design.n_inputs + 1
        self.done, self.rate, self.condition = earlier, min(1 / halflife, OLDEST), INFINITY
        self.capacity = min(ROWS_PER_TERM * self.width, MOST_VALUES // self.width)
        self.capacity = aligned(max(<Py_ssize_t>FEWEST_ROWS, self.capacity))
        self.ld = self.capacity | 8  # to spread over the cache sets

    @property
    def nobs(self):
        return self.n_waiting + (0 if self.done is None else <Py_ssize_t>self.done.tally.count)

    def let_wait(self, Table table not None):
        """Copy the rows of a plain_table. False if they are too many, weighted or not finite."""
        cdef const Data* data = &table.data
        if data.n_inputs + 1 != self.width or data.n_targets != 1:
            raise ValueError("the table does not suit the terms")
        if data.n_rows > self.capacity or data.weighting != UNWEIGHTED:
            return False
        self.make_room(data.n_rows)
        if not self.copy_rows(data):
            return False
        read_precision(data, self.spare(2))
        self.precision = max(self.precision, self.spare(2)[0])
        self.n_waiting += data.n_rows
        self.n_added += data.n_rows
        return True

    def add_row(self, x, y):
        """The same for one row of float64 values, without a table."""
        cdef Py_ssize_t j, m = self.width - 1
        cdef double value, total
        cdef const char* start
        cdef cnp.npy_intp step = 0
        if not isinstance(y, float):
            return False
        if m == 1 and isinstance(x, float):
            value, start = x, <const char*>&value
        elif (
            cnp.PyArray_CheckExact(x) and cnp.PyArray_NDIM(x) == 1 and cnp.PyArray_DIM(x, 0) == m
            and cnp.PyArray_TYPE(x) == cnp.NPY_DOUBLE and cnp.PyArray_ISBEHAVED_RO(x)
        ):
            start, step = cnp.PyArray_BYTES(x), cnp.PyArray_STRIDE(x, 0)
        else:
            return False
        self.make_room(1)
        cdef double* row = self.rows + self.n_waiting
        total = row[m * self.ld] = y
        for j in range(m):
            row[j * self.ld] = (<const double*>(start + j * step))[0]
            total += row[j * self.ld]
        if not isfinite(total):
            return False
        self.n_waiting += 1
        self.n_added += 1
        return True

    cdef inline double* spare(self, Py_ssize_t i) noexcept:
        """Row 0 holds ones, and row 1 zeros."""
        return self.rows + (self.ld + i) * self.width

    cdef int make_room(self, Py_ssize_t count) except -1:
        cdef cnp.npy_intp j, size = self.ld * self.width + SPARE_ROWS * (self.width + 16)
        if self.memory is None:
            self.memory = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)
            self.rows = <double*>cnp.PyArray_DATA(self.memory)
            for j in range(2 * self.width):
                self.spare(0)[j] = j < self.width
        if self.n_waiting + count > self.capacity:
            self.done = self.current = self.merge_waiting()
            self.n_waiting = self.n_current = self.n_rotated = 0
        return 0

    cdef bint copy_rows(self, const Data* data) noexcept:
        cdef const Kernels* kernels = active_kernels()
        cdef const double* ones = self.spare(0)
        cdef double[STAGING] staging
        cdef Run run = Run(0, 0, NULL, &staging[0])
        cdef Py_ssize_t i, j
        cdef double* top
        cdef double total = 0
        while run.start < data.n_rows:
            run.count = min(<Py_ssize_t>RUN_ROWS, data.n_rows - run.start)
            top = self.rows + self.n_waiting + run.start
            for i in range(2):
                load_block(kernels.load, data, &data.blocks[i], &run, ones, ones + self.width,
                           top + i * data.n_inputs * self.ld, self.ld)
            for j in range(self.width):
                if run.count >= 8:
                    total += kernels.load.sum(top + j * self.ld, run.count & ~7)
                for i in range(run.count & ~7, run.count):
                    total += top[j * self.ld + i]
            run.start += run.count
        return isfinite(total)

    def add(self, PackedFactor factor not None):
        """If rows fade, none may be waiting."""
        self.done, self.current = self.after_done(factor), None

    def add_fading(self, Table table not None):
        """For a plain_table that cannot wait. False if its rows are weighted or not finite."""
        if table.data.weighting != UNWEIGHTED:
            return False
        factor = self.factor_of(table.data)
        if factor is None or factor.nobs < table.data.n_rows:
            return False
        self.make_room(self.capacity)
        self.add(factor)
        self.n_added += table.data.n_rows
        return True

    cpdef PackedFactor factor(self):
        """Of all the rows so far, or None if there are none."""
        cdef PackedFactor found = None
        if not self.n_waiting:
            return self.done
        if self.current is not None and self.n_waiting == self.n_current:
            return self.current
        cdef Py_ssize_t count = self.n_waiting - self.n_current, total = self.n_rotated + count
        if self.current is not None and count <= MOST_ROTATED and (
            total <= FEWEST_ROTATIONS or self.condition * sqrt(total) <= MOST_GROWTH
        ):
            found = self.rotate_waiting()
        self.current = self.merge_waiting() if found is None else found
        self.n_current, self.n_rotated = self.n_waiting, 0 if found is None else total
        return self.current

    def solved(self):
        """The factor and its coefficients, or None if the solver finds fault."""
        cdef PackedFactor factor = self.factor()
        if factor is None:
            return None
        self.make_room(0)
        coef = quick_coefficients(factor, self.spare(2), &self.condition)
        coef = factor.coefficients(self.terms) if coef is None else coef
        return None if coef is None else (factor, coef)

    cdef inline double share_at(self, Py_ssize_t age) noexcept:
        return exp2(-min(age * self.rate, OLDEST))

    cdef PackedFactor rotate_waiting(self):
        cdef PackedFactor found = copy_of(self.current)
        cdef Py_ssize_t i
        for i in range(self.n_current, self.n_waiting):
            if not rotate_in(found, self.rows + i, self.ld, self.share_at(1), self.spare(2)):
                return None
            if self.rate:
                follow_fading(found)
        self.note_precision(found)
        return found

    cdef PackedFactor merge_waiting(self):
        cdef Block[2] blocks
        cdef Data data
        blocks[0] = double_block(self.rows, self.width - 1, 1, self.ld)
        blocks[1] = double_block(self.rows + (self.width - 1) * self.ld, 1, 1, 0)
        memset(&data, 0, sizeof(Data))
        data.blocks, data.n_blocks, data.n_inputs, data.n_targets = blocks, 2, self.width - 1, 1
        data.n_rows = data.line_length = self.n_waiting
        waiting = self.factor_of(data)
        if waiting is None:
            raise ValueError("the data is too large for float64; change its units")
        self.note_precision(waiting)
        return self.after_done(waiting)

    cdef PackedFactor factor_of(self, Data data):
        """Of unweighted rows, as of the last of them. None if a value is bad."""
        cdef double[::1] shares
        cdef Py_ssize_t i, n = data.n_rows
        if self.rate:
            shares = np.empty(n)
            for i in range(n):
                shares[i] = self.share_at(n - 1 - i)
            data.weights, data.weighting = double_block(&shares[0], 1, 1, 0), WEIGHTS
        return factor_data(&data, self.terms)

    cdef PackedFactor after_done(self, PackedFactor later):
        if self.done is None:
            return later
        if not self.rate:
            return merged([self.done, later])
        return merged([later, self.done.faded(self.share_at(later.nobs))])

    cdef void note_precision(self, PackedFactor factor) noexcept:
        cdef Py_ssize_t j
        for j in range(factor.m):
            factor.precision[j] = max(factor.precision[j], self.precision)


cdef bint rotate_in(PackedFactor factor, const double* row, Py_ssize_t step, double share,
                    double* spare) noexcept:
    """Fade the factor to this share, and add a row. False, with the factor spoilt, if it is
    singular or the row does not suit its scaling.
    """
    cdef Triangle* triangle = &factor.triangle
    cdef Py_ssize_t j, p = triangle.p, first = factor.has_constant
    cdef double* values = spare + 3 * triangle.ld
    cdef double* column
    cdef double value, above, root = factor.scaling.root_scale
    if not (1 / RANGE < root < RANGE and share > 1 / RANGE):
        return False
    values[0] = root
    for j in range(factor.m + 1):
        value = row[j * step] * factor.scaling.scales[j]
        if factor.origins[j] or not (value == 0 or 1 / RANGE < fabs(value) < RANGE):
            return False
        values[first + j] = (value - factor.scaling.offsets[j]) * root
    value = rotations().rotate_in(triangle.r, p, triangle.ld, sqrt(share), values, spare)
    if not isfinite(value):
        return False
    triangle.squares[0] = share * triangle.squares[0] + value
    for j in range(p if first else 0):  # the offsets follow the means
        column, above = factor.triangle.r + (j + 1) * factor.triangle.ld, factor.scaling.offsets[j]
        factor.scaling.offsets[j] += column[0] / factor.triangle.r[0]
        column[0] += factor.triangle.r[0] * (above - factor.scaling.offsets[j])
    factor.tally.count += 1
    factor.tally.sum = share * factor.tally.sum + root * root
    factor.tally.log_sum += 0 if root == 1 else 2 * log(root)
    return True


cdef quick_coefficients(PackedFactor factor, double* spare, double* condition):
    """By back-substitution alone, or None unless a bound on R's inverse clears its rank."""
    cdef Triangle* triangle = &factor.triangle
    cdef Py_ssize_t j, p = triangle.p, first = factor.has_constant, m = factor.m
    cdef const double* offsets = factor.scaling.offsets
    cdef double* bounds = spare
    cdef double* relative = spare + triangle.ld
    cdef double total = 0, constant = offsets[m]
    condition[0] = 1
    if factor.tally.count < p:
        return None
    bounds[0], relative[0] = 0, DBL_EPSILON * ROUNDINGS
    for j in range(m):
        if factor.origins[j]:
            return None
        bounds[first + j] = (factor.precision[j] + DBL_EPSILON) * fabs(offsets[j] * triangle.r[0])
        relative[first + j] = factor.precision[j] + DBL_EPSILON * ROUNDINGS
    condition[0] = rotations().bound_inverse(triangle.r, p, triangle.ld, relative, bounds)
    for j in range(p):
        total += bounds[j]
    if not total < 1:
        return None
    cdef cnp.npy_intp size = p
    coef = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)
    cdef double* beta = <double*>cnp.PyArray_DATA(coef)
    rotations().solve(triangle.r, p, triangle.ld, beta)
    for j in range(m):
        constant -= beta[first + j] * offsets[j]
        beta[first + j] *= factor.scaling.scales[j] / factor.scaling.scales[m]
        total += beta[first + j]
    if first:
        beta[0] = (beta[0] + constant) / factor.scaling.scales[m]
    cnp.PyArray_CLEARFLAGS(coef, cnp.NPY_ARRAY_WRITEABLE)
    return coef if isfinite(total + beta[0]) else None
