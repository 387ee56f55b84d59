# distutils: extra_objects = csrc/kernels/orthogonal
"""Errors in x. Each row's own unknowns are eliminated by moving it to its foot on the model.

What is left is an ordinary fit of the rows' distances. A distance is least at the foot, so its
derivatives are the model's there, times a share. csrc/kernels/orthogonal/feet.h has the terms.
"""

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, isfinite
from libc.string cimport memcpy, memset

from lsqcore._core.linear.tile cimport Tile
from lsqcore._core.nonlinear.instructions cimport GROUP
from lsqcore._core.nonlinear.model cimport Evaluator, TracedModel
from lsqcore._core.nonlinear.program cimport Derivative
from lsqcore._core.runtime.kernels cimport active_kernels, aligned
from lsqcore._core.runtime.machine cimport active_isa

import numpy as np

cnp.import_array()


cdef extern from "kernels/orthogonal/feet.h" nogil:
    ctypedef struct Feet "lsq_feet":
        Py_ssize_t rows, ld, k
        double precision
        double* x
        double* sigma_x
        double* y
        double* precisions
        double* feet
        double* slopes
        double* distances
        double* shares
        double* state

    ctypedef struct FeetKernels "lsq_feet_kernels":
        int (*advance)(const Feet* points, const double* values, int round) noexcept nogil

    const FeetKernels* kernels_for "lsq_feet_kernels_for"(int isa)


cdef inline Py_ssize_t count_columns(Py_ssize_t k, Py_ssize_t m) noexcept nogil:
    return 6 * k + 6 + m


cdef Feet feet_at(double* memory, Py_ssize_t k, Py_ssize_t rows, Py_ssize_t ld) noexcept nogil:
    """Its columns are x, sigma_x, slopes, y, precisions, distances, shares, the state and feet."""
    cdef double* y = memory + 3 * k * ld
    return Feet(rows, ld, k, DBL_EPSILON, memory, memory + k * ld, y, y + ld,
                memory + (6 * k + 6) * ld, memory + 2 * k * ld, y + 2 * ld, y + 3 * ld, y + 4 * ld)


@cython.final
cdef class OrthogonalModel(Evaluator):
    """A model whose weighted residuals are the distances. It holds no state, so threads share it.

    `model` reads `m` inputs, and has a last `k` parameters that it adds to the first `k` of them.
    A table's inputs are those `m`, then the `k` columns of sigma_x. Its weights are the sigmas.
    """

    cdef TracedModel model
    cdef const FeetKernels* feet_kernels
    cdef Py_ssize_t m, k, ld, own

    def __cinit__(self, TracedModel model not None, Py_ssize_t m, Py_ssize_t k):
        if not 0 < k <= min(m, model.n_params - 1):
            raise ValueError("the shifts do not suit the model")
        self.model, self.m, self.k, self.n_params = model, m, k, model.n_params - k
        self.tile_rows, self.ld, self.eager = model.tile_rows, model.tile_rows + GROUP, True
        self.row_cost, self.feet_kernels = 4 * (model.row_cost + 2 * k), kernels_for(active_isa())
        # After the model's memory come the root scale and the parameters, then the columns.
        self.own = model.memory_size + aligned(model.n_params + 1)
        self.memory_size = self.own + (count_columns(k, m) + 2) * self.ld

    cdef int check_rows(self, Py_ssize_t n_inputs, Py_ssize_t n_rows) except -1:
        if n_inputs != self.m + self.k:
            raise ValueError("the data does not suit the model")
        return self.model.check_rows(self.m, n_rows)

    cdef void note_scale(self, double* memory, double root_scale) noexcept nogil:
        memory[self.model.memory_size] = root_scale

    cdef void ready(self, double* memory, const double* params) noexcept nogil:
        cdef double* shifted = memory + self.model.memory_size + 1
        memcpy(shifted, params, self.n_params * sizeof(double))
        memset(shifted + self.n_params, 0, self.k * sizeof(double))
        self.model.ready(memory, shifted)

    cdef inline double* spare(self, double* memory) noexcept nogil:
        """Two columns."""
        return memory + self.own + count_columns(self.k, self.m) * self.ld

    cdef void weigh(self, double* memory, Py_ssize_t j, double scale, const double* weights,
                    Py_ssize_t rows, double* out, double* size) noexcept nogil:
        """The model's derivative in parameter j, from its last run."""
        cdef const Derivative* derivative = self.model.program.derivatives + j
        size[0] += self.kernels.weigh(out, memory + derivative.column.at, derivative.column.rows,
                                      memory[derivative.factor] * scale, weights, rows)

    cdef void load(self, Feet* points, const double* inputs, Py_ssize_t ld, const double* y,
                   Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.k):
            pad(points.x + j * self.ld, inputs + j * ld, count)
            pad(points.sigma_x + j * self.ld, inputs + (self.m + j) * ld, count)
        for j in range(self.k, self.m):
            pad(points.feet + j * self.ld, inputs + j * ld, count)
        pad(points.y, y, count)

    cdef const double* project(self, double* memory, Feet* points, Py_ssize_t count) noexcept nogil:
        """Finds the feet, and returns the model's values there."""
        cdef double* scaled = self.spare(memory)
        cdef const double* values
        cdef double size = 0
        cdef Py_ssize_t i, j
        cdef int round = 0
        cdef Tile tile
        tile.ld, tile.rows, tile.run.start, tile.run.count = self.ld, points.rows, 0, count
        memcpy(points.feet, points.x, self.k * self.ld * sizeof(double))
        while True:
            values = self.model.values(memory, &tile, points.feet)
            self.kernels.run(
                self.model.program.code + self.model.program.n_scalar_steps
                + self.model.program.n_value_steps,
                self.model.program.n_derivative_steps, memory, tile.rows,
            )
            for j in range(self.k):
                for i in range(tile.rows if round == 0 or self.k > 1 else 0):
                    scaled[i] = points.sigma_x[j * self.ld + i] * points.precisions[i]
                self.weigh(memory, self.n_params + j, 1, scaled, tile.rows,
                           points.slopes + j * self.ld, &size)
            if not self.feet_kernels.advance(points, values, round):
                return values
            round += 1

    cdef const double* values(self, double* memory, const Tile* tile,
                              const double* inputs) noexcept nogil:
        cdef Feet points = feet_at(memory + self.own, self.k, tile.rows, self.ld)
        cdef double* out = self.spare(memory) + self.ld
        cdef double unit = 1 / memory[self.model.memory_size]
        cdef Py_ssize_t i
        if inputs != NULL:
            self.load(&points, inputs, tile.ld, tile.targets, tile.run.count)
            active_kernels().load.roots(tile.weights, tile.rows, points.precisions)
            for i in range(tile.rows):
                points.precisions[i] *= unit
        self.project(memory, &points, tile.run.count)
        for i in range(tile.rows):
            out[i] = points.y[i] - points.distances[i] / points.precisions[i]
        return out

    cdef void derivatives(self, double* memory, const Tile* tile, const double* scales,
                          const double* weights, double* out, Py_ssize_t ld,
                          double* sizes) noexcept nogil:
        cdef Feet points = feet_at(memory + self.own, self.k, tile.rows, self.ld)
        cdef double* shared = self.spare(memory)
        cdef Py_ssize_t j
        self.kernels.weigh(shared, points.shares, -1, 1, weights, tile.rows)
        for j in range(self.n_params):
            self.weigh(memory, j, scales[j], shared, tile.rows, out + j * ld, sizes + j)

    def tangents(self, const double[::1] params, const double[:, ::1] rows):
        """The ordinary problem that has the same distances and derivatives at these parameters.

        `rows` is (m + k + 2, n): a table's inputs, y, and sigma. The result is (k + 2, n): the
        feet, then y and sigma again.
        """
        cdef Py_ssize_t n = rows.shape[1], k = self.k, start = 0, count, i, j
        if params.shape[0] != self.n_params:
            raise ValueError("the parameters do not suit the model")
        self.check_rows(rows.shape[0] - 2, n)
        result = np.empty((k + 2, n))
        cdef double[:, ::1] out = result
        cdef double[::1] memory = np.zeros(self.memory_size)
        cdef const double* values
        cdef Feet points
        with nogil:
            self.ready(&memory[0], &params[0])
            while start < n:
                count = min(self.tile_rows, n - start)
                points = feet_at(&memory[self.own], k, aligned(count), self.ld)
                self.load(&points, &rows[0, start], n, &rows[self.m + k, start], count)
                pad(points.precisions, &rows[self.m + k + 1, start], count)
                for i in range(count):
                    points.precisions[i] = 1 / points.precisions[i]
                values = self.project(&memory[0], &points, count)
                for j in range(k):
                    memcpy(&out[j, start], points.feet + j * self.ld, count * sizeof(double))
                for i in range(count):
                    out[k + 1, start + i] = 1 / (points.precisions[i] * points.shares[i])
                    out[k, start + i] = values[i] + points.distances[i] * out[k + 1, start + i]
                start += count
        return result


cdef inline void pad(double* column, const double* source, Py_ssize_t count) noexcept nogil:
    memcpy(column, source, count * sizeof(double))
    memset(column + count, 0, (aligned(count) - count) * sizeof(double))


def plain_rows(x, sigma_x, y, sigma):
    """These four as the rows of a matrix, if they are vectors or numbers that need no input rule.

    Otherwise None: for a gap, an exact x, or a y that is exact as far as rounding can tell.
    """
    if not (is_vector(x, -1) and is_vector(y, cnp.PyArray_SIZE(x))):
        return None
    cdef cnp.npy_intp[2] shape = [4, cnp.PyArray_SIZE(x)]
    cdef cnp.ndarray rows = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    cdef double* out = <double*>cnp.PyArray_DATA(rows)
    cdef double* row = out
    cdef double number
    cdef Py_ssize_t i, n = shape[1]
    for given in x, sigma_x, y, sigma:
        if is_vector(given, n):
            for i in range(n):
                row[i] = (<double*>cnp.PyArray_GETPTR1(given, i))[0]
        elif type(given) is float:
            number = given
            for i in range(n):
                row[i] = number
        else:
            return None
        row += n
    for i in range(n):
        if not (isfinite(out[i]) and 0 < out[n + i] < INFINITY
                and 1e-10 * fabs(out[2 * n + i]) < out[3 * n + i] < INFINITY):
            return None
    return rows


cdef inline bint is_vector(given, Py_ssize_t n) noexcept:
    return (
        cnp.PyArray_CheckExact(given) and cnp.PyArray_TYPE(given) == cnp.NPY_DOUBLE
        and cnp.PyArray_ISBEHAVED_RO(given) and cnp.PyArray_NDIM(given) == 1
        and n in (-1, cnp.PyArray_SIZE(given))
    )


def find_feet(evaluate, x, sigma_x, y, precisions, double precision):
    """(feet, distances, shares) for a model that is called. `x` and `sigma_x` are (k, n).

    evaluate(feet) gives its values, and its slopes times sigma_x.
    """
    cdef Py_ssize_t k = len(x), n = len(y), ld = aligned(n) + GROUP
    columns = np.zeros((count_columns(k, k) + 1, ld))
    cdef double[:, ::1] memory = columns
    cdef Feet points = feet_at(&memory[0, 0], k, aligned(n), ld)
    cdef int round = 0
    points.precision, at = precision, columns[:, :n]
    feet = at[6 * k + 6:7 * k + 6]
    at[:k], at[k:2 * k], at[3 * k], at[3 * k + 1], feet[:] = x, sigma_x, y, precisions, x
    while True:
        at[7 * k + 6], slopes = evaluate(feet)
        np.multiply(slopes, precisions, out=at[2 * k:3 * k])
        if not kernels_for(active_isa()).advance(&points, &memory[7 * k + 6, 0], round):
            return feet.copy(), at[3 * k + 2].copy(), at[3 * k + 3].copy()
        round += 1
