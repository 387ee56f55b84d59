"""A model that is called as it is, and differentiated by the user's `jac` or by differences."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, NAN, fabs, isfinite, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.nonlinear.instructions cimport GROUP
from lsqcore._core.nonlinear.model cimport Evaluator
from lsqcore._core.runtime.kernels cimport aligned
from lsqcore._core.linear.tile cimport Tile

import numpy as np

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* data, cnp.dtype dtype, void* base)

cdef cnp.dtype FLOAT64 = np.dtype(float)
cdef int MOST_STEP_TRIALS = 8
# A step this near to the ideal one is not taken again.
cdef double TOO_SHORT = 100, TOO_LONG = 1000
cdef double ROUGHEST = 1e-4  # for a model that differs from call to call
cdef double COARSEST = 0.02  # beyond this, differences are all noise or all curvature
cdef double FINEST = DBL_EPSILON ** (2.0 / 3)  # the error of a central difference
cdef double LONGER = 9.8696044  # not a round number, or two steps could round alike


@cython.final
cdef class Call:
    """function(x, *params), with a new x each time, since a function may write to it.

    `x` is an array to copy, or makes one. A result goes through `tidy` unless it is `n` doubles.
    """

    cdef object function, x, tidy
    cdef Py_ssize_t n

    def __cinit__(self, function, x, tidy, Py_ssize_t n):
        self.function, self.x, self.tidy, self.n = function, x, tidy, n

    def __call__(self, params):
        cdef cnp.ndarray point = as_doubles(params)
        return self.at(<double*>cnp.PyArray_DATA(point), cnp.PyArray_SIZE(point))

    cdef object at(self, const double* params, Py_ssize_t count):
        cdef Py_ssize_t j
        arguments = [cnp.PyArray_Copy(self.x) if cnp.PyArray_Check(self.x) else self.x()]
        for j in range(count):
            # NumPy's scalars give infinity or NaN where Python's would raise.
            arguments.append(PyArray_Scalar(<void*>(params + j), FLOAT64, NULL))
        result = self.function(*arguments)
        if (
            cnp.PyArray_CheckExact(result) and cnp.PyArray_TYPE(result) == cnp.NPY_DOUBLE
            and cnp.PyArray_NDIM(result) == 1 and cnp.PyArray_DIM(result, 0) == self.n
        ):
            return result
        return self.tidy(result)


cdef inline cnp.ndarray as_doubles(values):
    return cnp.PyArray_FROM_OTF(
        values, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_CARRAY_RO | cnp.NPY_ARRAY_FORCECAST
    )


@cython.final
cdef class CalledModel(Evaluator):
    """`function` gives (n_rows,) floats, and `jacobian` gives (n_rows, n_params).

    What either raises is kept in `error`. It holds state, so it serves one curve at a time.
    `jacobian_error` is relative, for a Jacobian that is itself made from differences.
    """

    cdef Call function, jacobian
    cdef object storage, slopes
    cdef readonly object error
    cdef readonly Py_ssize_t n_calls
    cdef Py_ssize_t n_rows, ld
    cdef double jacobian_error
    cdef bint central
    cdef bint searches  # for the best step, at each point
    cdef bint looks_single  # every value so far has been a float32, whatever its type said
    cdef double* base  # the values at the last `move_to`
    cdef double* near
    cdef double* far
    cdef double* weights
    cdef double* last
    cdef double* best
    cdef double* columns  # of the Jacobian, `ld` apart
    cdef double* steps  # for a forward difference; 0 until known
    cdef double* point

    def __cinit__(self, Call function not None, Call jacobian, Py_ssize_t n_params,
                  Py_ssize_t n_rows, double jacobian_error=0):
        cdef Py_ssize_t ld = aligned(n_rows) + GROUP
        self.function, self.jacobian, self.jacobian_error = function, jacobian, jacobian_error
        self.n_params, self.n_rows, self.ld = n_params, n_rows, ld
        self.tile_rows, self.row_cost = min(256, aligned(n_rows)), 0.3 * n_params
        self.storage = np.zeros((n_params + 6) * ld + 2 * n_params)
        self.columns = <double*>cnp.PyArray_DATA(self.storage)
        self.base = self.columns + n_params * ld
        self.near, self.far, self.weights = self.base + ld, self.base + 2 * ld, self.base + 3 * ld
        self.last, self.best = self.weights + ld, self.weights + 2 * ld
        self.steps = self.best + ld
        self.point = self.steps + n_params
        if jacobian is not None:
            self.slopes = self.storage[:n_params * ld].reshape(n_params, ld)[:, :n_rows].T

    cdef int check_rows(self, Py_ssize_t n_inputs, Py_ssize_t n_rows) except -1:
        if n_rows != self.n_rows:
            raise ValueError("the data does not suit the model")
        return 0

    cdef void restart(self) noexcept nogil:
        memset(self.steps, 0, self.n_params * sizeof(double))
        self.central = self.searches = self.is_random = False
        self.looks_single = True
        self.set_precision(FLT_EPSILON)

    cdef void set_precision(self, double precision) noexcept nogil:
        self.precision, self.derivative_error = precision, max(precision, self.jacobian_error)
        if self.jacobian is None:
            self.derivative_error = self.usual_error()

    cdef double usual_error(self) noexcept nogil:
        return self.precision ** (2.0 / 3) if self.central else sqrt(self.precision)

    cdef void note_weights(self, const Tile* tile, const double* weights) noexcept nogil:
        memcpy(self.weights + tile.run.start, weights, tile.run.count * sizeof(double))

    cdef void call(self, const double* params, double* out) noexcept with gil:
        cdef cnp.ndarray values
        cdef Py_ssize_t i
        if self.failed:
            return
        try:
            PyErr_CheckSignals()
            self.n_calls += 1
            values = self.function.at(params, self.n_params)
            if cnp.PyArray_TYPE(values) == cnp.NPY_FLOAT16:
                self.set_precision(2.0 ** -10)
            values = as_doubles(values)
            self.check_rows(0, cnp.PyArray_SIZE(values))
            memcpy(out, cnp.PyArray_DATA(values), self.n_rows * sizeof(double))
            for i in range(self.n_rows if self.looks_single else 0):
                if fabs(out[i] - <float>out[i]) > 0:
                    self.looks_single = False
                    self.set_precision(DBL_EPSILON)
                    break
        except BaseException as error:
            for i in range(self.n_rows):
                out[i] = NAN
            self.note(error)

    cdef void call_jacobian(self, const double* params) noexcept with gil:
        try:
            self.slopes[...] = self.jacobian.at(params, self.n_params)
        except BaseException as error:
            self.slopes[...] = NAN
            self.note(error)

    cdef void note(self, error) noexcept:
        if not (self.exploring and isinstance(error, Exception)):
            self.failed, self.error = True, error

    cdef void move_to(self, const double* params) noexcept nogil:
        self.call(params, self.base)

    cdef void differentiate(self, const double* params, const double* low,
                            const double* high) noexcept nogil:
        cdef Py_ssize_t j
        cdef double size, error = 0
        if self.jacobian is not None:
            self.call_jacobian(params)
            return
        size = self.kernels.weigh(self.near, self.base, -1, 1, self.weights, aligned(self.n_rows))
        memcpy(self.point, params, self.n_params * sizeof(double))
        for j in range(self.n_params):
            if low[j] == high[j]:
                memset(self.columns + j * self.ld, 0, self.ld * sizeof(double))
            elif not self.failed:
                error = max(error, self.difference(j, size, low[j], high[j]))
        self.derivative_error = error or self.usual_error()

    cdef double try_step(self, Py_ssize_t j, double* step, double* out, double low,
                         double high) noexcept nogil:
        """Calls at params[j] + step, and makes the step exact. Returns how far the values moved."""
        cdef double here = self.point[j], there = here + step[0]
        if not low <= there <= high or there == here:
            return NAN
        self.point[j], step[0] = there, there - here
        self.call(self.point, out)
        self.point[j] = here
        return self.kernels.weigh_difference(self.columns + j * self.ld, out, self.base, 1,
                                             self.weights, aligned(self.n_rows))

    cdef double ideal_step(self, double value, double reach) noexcept nogil:
        """Balances rounding against curvature. Over `reach`, the values would about double.

        A parameter's own size is the best guess at the scale of its curvature, unless it lies
        near zero or is mostly an offset.
        """
        cdef double spread = sqrt(sqrt(self.precision))
        cdef double bend = max(spread, min(fabs(value) / reach, 1 / spread))
        return max(reach * sqrt(self.precision * bend), 4 * DBL_EPSILON * fabs(value))

    cdef double difference(self, Py_ssize_t j, double size, double low, double high) noexcept nogil:
        """Fills column j, and returns its relative error."""
        cdef double value = self.point[j], stretch = self.stretch()
        # A model may not survive a wild parameter, so a step never grows past this.
        cdef double longest = min(0.1 * max(fabs(value), 1.0), (high - low) / 4) / stretch
        cdef double wanted = self.steps[j], growth = 1e3, length, step = 0, moved = NAN
        cdef double visible = 0  # a step known to move the values
        if wanted == 0:
            wanted = sqrt(self.precision) * (fabs(value) if fabs(value) > 1e-290 else 1)
        wanted = max(wanted, 4 * DBL_EPSILON * fabs(value))
        for _ in range(MOST_STEP_TRIALS):
            length = min(wanted, longest)
            step = stretch * length
            moved = self.try_step(j, &step, self.near, low, high)
            if not isfinite(moved):
                step = -stretch * length
                moved = self.try_step(j, &step, self.near, low, high)
            if not isfinite(moved):
                wanted = length * 1e-3
            elif size == 0:
                wanted = length
            elif moved > 0:
                wanted = self.ideal_step(value, fabs(step) * (size / moved))
                wanted = length if length == visible else min(wanted, visible or INFINITY)
                visible = length if wanted < length else visible
            elif visible:  # the values are rounded more coarsely than their type says
                wanted = visible
            else:
                wanted, growth = length * growth, growth * growth
            if length / TOO_LONG <= min(wanted, longest) <= length * (TOO_SHORT if moved else 1):
                break
        # A parameter with no effect here may well have one after the next step.
        self.steps[j] = min(wanted, longest) if moved > 0 else 0
        self.store_slopes(j, step if isfinite(moved) else NAN, low, high)
        if not (self.searches and moved > 0):
            return self.usual_error()
        return self.lengthen(j, step, longest * stretch, low, high)

    cdef double lengthen(self, Py_ssize_t j, double step, double longest, double low,
                         double high) noexcept nogil:
        """Keeps the slopes that a longer step changes least, and returns their relative error.

        Terms that cancel inside a model, as in a * time + b, leave more noise than its values show.
        """
        cdef double* column = self.columns + j * self.ld
        cdef Py_ssize_t n = aligned(self.n_rows), size = n * sizeof(double)
        cdef double change, error = INFINITY
        memcpy(self.best, column, size)
        while error > FINEST and LONGER * fabs(step) <= longest:
            memcpy(self.last, column, size)
            step *= LONGER
            if not isfinite(self.try_step(j, &step, self.near, low, high)):
                break
            self.store_slopes(j, step, low, high)
            change = self.kernels.weigh_difference(self.far, column, self.last, 1, self.weights, n)
            change /= self.kernels.weigh(self.far, self.last, -1, 1, self.weights, n)
            if change < error:
                memcpy(self.best, self.last, size)
                error = change
            elif not change < 30 * error:  # curvature, which was the longer step's error before too
                error /= 100
                break
        memcpy(column, self.best, size)
        return max(error, FINEST) if error < sqrt(self.precision) else self.usual_error()

    cdef void store_slopes(self, Py_ssize_t j, double step, double low, double high) noexcept nogil:
        """The slope of the line through `near`, or of the parabola through a third point too."""
        cdef double* column = self.columns + j * self.ld
        cdef const double* base = self.base
        cdef const double* near = self.near
        cdef const double* far = self.far
        cdef double other = -step, near_share = 1 / step, far_share
        cdef bint has_third = False
        cdef Py_ssize_t i
        if self.central:
            has_third = isfinite(self.try_step(j, &other, self.far, low, high))
            if not has_third:
                other = 2 * step
                has_third = isfinite(self.try_step(j, &other, self.far, low, high))
        if has_third:
            near_share, far_share = other / (other - step) / step, step / (step - other) / other
            for i in range(self.n_rows):
                column[i] = (near[i] - base[i]) * near_share + (far[i] - base[i]) * far_share
        else:
            for i in range(self.n_rows):
                column[i] = (near[i] - base[i]) * near_share

    cdef double stretch(self) noexcept nogil:
        return self.precision ** (-1.0 / 6) if self.central else 1

    cdef double resolution(self, Py_ssize_t j) noexcept nogil:
        return self.steps[j] * self.stretch()

    cdef void find_linear(self, const double* params, const double* low, const double* high,
                          bint* linear) noexcept nogil:
        """By second differences, along a line on which all those marked so far move at once."""
        cdef Py_ssize_t i, j, k, n = aligned(self.n_rows)
        cdef double step, moved, bent, size
        self.call(params, self.best)
        size = self.kernels.weigh(self.last, self.best, -1, 1, self.weights, n)
        for j in range(self.n_params):
            linear[j] = low[j] < high[j]
            for k in range(2 * linear[j]):
                memcpy(self.point, params, self.n_params * sizeof(double))
                for i in range(j + 1):
                    step = (0.2 + 0.1 / (i + 1)) * (fabs(params[i]) or 1)
                    step = min(step, 0.4 * max(high[i] - params[i], params[i] - low[i]))
                    step *= 1 if params[i] + 2 * step < high[i] else -1
                    self.point[i] += (k + 1) * step * linear[i]
                self.call(self.point, self.far if k else self.near)
            if not linear[j]:
                continue
            moved = self.kernels.weigh_difference(self.far, self.far, self.near, 1, self.weights, n)
            self.kernels.weigh_difference(self.near, self.near, self.best, 1, self.weights, n)
            bent = 0
            for i in range(self.n_rows):
                bent += fabs(self.far[i] - self.near[i])
            linear[j] = bent <= 100 * self.precision * (size + moved) < moved

    cdef bint sharpen(self, bint search) noexcept nogil:
        if self.jacobian is not None or (self.searches if search else self.central):
            return False
        self.central, self.searches = True, search
        self.set_precision(self.precision)
        return True

    cdef bint measure_noise(self, const double* params, const double* low,
                            const double* high) noexcept with gil:
        """Noise is what a fourth difference keeps when its stride shrinks, unlike curvature."""
        cdef double noise = 0, rough, moved, finer = 0, shorter = 0
        cdef int level
        try:
            self.is_random = self.roughness(params, low, high, 0)[0] > ROUGHEST
            for level in range(-2, 0 if self.is_random else 7):
                rough, moved = self.roughness(params, low, high, LONGER ** level)
                if rough < min(30 * finer, moved, COARSEST) and moved > 5 * shorter:
                    noise = max(noise, min(rough, finer))
                finer, shorter = rough, moved
        except BaseException as error:
            self.note(error)
            return False
        if not noise > 30 * self.precision:
            return False
        self.set_precision(noise)
        memset(self.steps, 0, self.n_params * sizeof(double))
        return True

    cdef tuple roughness(self, const double* params, const double* low, const double* high,
                         double stretch):
        """On five even points of a line: the values' noise and their change, relative to them."""
        cdef Py_ssize_t j, k
        cdef double stride
        values = np.empty((5, self.n_rows))
        for k in range(5):
            for j in range(self.n_params):
                stride = stretch * (self.resolution(j) or 1e-6 * fabs(params[j]))
                stride = min(stride, 0.03 * fabs(params[j]) or self.resolution(j))
                stride *= 1 if params[j] + 4 * stride <= high[j] else -1
                stride = (params[j] + stride) - params[j]
                self.point[j] = params[j] + k * stride * (params[j] + 4 * stride >= low[j])
            self.call(self.point, <double*>cnp.PyArray_DATA(values) + k * self.n_rows)
        values *= np.asarray(<double[:self.n_rows]>self.weights)
        values = values[:, np.isfinite(values).all(axis=0)]
        # The largest tenth is left out, because a kink or a step touches only a few rows.
        jitter = np.sort(np.abs(np.diff(values, 4, axis=0)[0]))[:values.shape[1] * 9 // 10 or 1]
        size = np.abs(values[0]).sum() or INFINITY
        return jitter.sum() / 4 / size, np.abs(values[4] - values[0]).sum() / size

    cdef const double* values(self, double* memory, const Tile* tile,
                              const double* inputs) noexcept nogil:
        return self.base + tile.run.start

    cdef void derivatives(self, double* memory, const Tile* tile, const double* scales,
                          const double* weights, double* out, Py_ssize_t ld,
                          double* sizes) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.n_params):
            sizes[j] += self.kernels.weigh(
                out + j * ld, self.columns + j * self.ld + tile.run.start, -1, scales[j], weights,
                tile.rows,
            )

    def slopes_at(self, params, low, high):
        """The values, and the derivatives below them: (1 + n_params, n_rows)."""
        cdef const double[:, ::1] given = np.array([params, low, high], float)
        cdef Py_ssize_t i
        if given.shape[1] != self.n_params:
            raise ValueError("the parameters do not suit the model")
        self.restart()
        self.sharpen(True)
        self.move_to(&given[0, 0])
        for i in range(self.n_rows):
            self.weights[i] = isfinite(self.base[i])
        self.differentiate(&given[0, 0], &given[1, 0], &given[2, 0])
        if self.failed:
            raise self.error
        rows = self.storage[:(self.n_params + 1) * self.ld].reshape(-1, self.ld)
        return np.roll(rows[:, :self.n_rows], 1, axis=0)
