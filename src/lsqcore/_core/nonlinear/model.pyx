# distutils: extra_objects = csrc/kernels/curves
"""What the fit needs of a model, and the traced model, which never enters the interpreter."""

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

from lsqcore._core.nonlinear.instructions cimport GROUP, kernels_for
from lsqcore._core.nonlinear.program cimport Derivative, Feed
from lsqcore._core.runtime.kernels cimport aligned
from lsqcore._core.runtime.machine cimport active_isa

cnp.import_array()

# Our exp and NumPy's differ in the last place, and a model can amplify that.
cdef double AGREEMENT = 1e-11


cdef class Evaluator:
    def __cinit__(self):
        self.kernels = kernels_for(active_isa())
        self.precision = self.derivative_error = DBL_EPSILON

    cdef int check_rows(self, Py_ssize_t n_inputs, Py_ssize_t n_rows) except -1:
        """Raises unless it can be run on a table of this shape."""
        return 0

    cdef void restart(self) noexcept nogil:
        """Forgets what was learnt on another curve."""

    cdef void note_weights(self, const Tile* tile, const double* weights) noexcept nogil:
        """Learns which of the new curve's rows matter."""

    cdef void move_to(self, const double* params) noexcept nogil:
        """Comes before a sweep that asks for values."""

    cdef void differentiate(self, const double* params, const double* low,
                            const double* high) noexcept nogil:
        """Comes after `move_to`, and before a sweep that asks for derivatives."""

    cdef bint sharpen(self, bint search) noexcept nogil:
        """Switches to better, dearer derivatives, if there are any."""
        return False

    cdef bint measure_noise(self, const double* params, const double* low,
                            const double* high) noexcept nogil:
        """Whether the values turn out to be rougher than `precision` said."""
        return False

    cdef double resolution(self, Py_ssize_t j) noexcept nogil:
        """The change in a parameter over which its derivative is an average."""
        return 0

    cdef void find_linear(self, const double* params, const double* low, const double* high,
                          bint* linear) noexcept nogil:
        """Marks parameters in which, all together, the model is linear."""

    cdef void note_scale(self, double* memory, double root_scale) noexcept nogil:
        """Learns what the roots of a sweep's weights have been multiplied by."""

    cdef void ready(self, double* memory, const double* params) noexcept nogil:
        """Sets up one thread's memory for a sweep."""

    cdef const double* values(self, double* memory, const Tile* tile,
                              const double* inputs) noexcept nogil:
        """The model on the tile's rows. `inputs` is NULL if they are the same as last time."""
        return NULL

    cdef void derivatives(self, double* memory, const Tile* tile, const double* scales,
                          const double* weights, double* out, Py_ssize_t ld,
                          double* sizes) noexcept nogil:
        """After `values`: out = jacobian * scales * weights, and sizes += abs(out).sum(0)."""


cdef inline void set_scalar(double* scalar, double value) noexcept nogil:
    cdef int i
    for i in range(GROUP):
        scalar[i] = value


cdef inline void load_column(double* column, const double* source, Py_ssize_t count) noexcept nogil:
    """Pads with the last row, which cannot lead a kernel into its slow cases as 0 would."""
    memcpy(column, source, count * sizeof(double))
    while count % GROUP:
        column[count] = column[count - 1]
        count += 1


@cython.final
cdef class TracedModel(Evaluator):
    """Runs a program. It holds no state, so threads can share it."""

    def __cinit__(self, Program program not None):
        self.program, self.n_params, self.eager = program, program.n_params, True
        self.memory_size, self.tile_rows = program.memory_size, program.tile_rows
        self.row_cost = program.row_cost

    cdef void find_linear(self, const double* params, const double* low, const double* high,
                          bint* linear) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.n_params):
            linear[j] = self.program.derivatives[j].is_linear

    cdef void ready(self, double* memory, const double* params) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_params):
            set_scalar(memory + i * GROUP, params[i])
        for i in range(self.program.n_constants):
            set_scalar(memory + self.program.constants[i].at, self.program.constants[i].value)
        self.kernels.run(self.program.code, self.program.n_scalar_steps, memory, GROUP)

    cdef const double* values(self, double* memory, const Tile* tile,
                              const double* inputs) noexcept nogil:
        cdef Py_ssize_t i
        cdef const Feed* feed
        for i in range(self.program.n_feeds if inputs != NULL else 0):
            feed = self.program.feeds + i
            load_column(
                memory + feed.at,
                inputs + feed.input * tile.ld if feed.values == NULL
                else feed.values + tile.run.start,
                tile.run.count,
            )
        self.kernels.run(self.program.code + self.program.n_scalar_steps,
                         self.program.n_value_steps, memory, tile.rows)
        return memory + self.program.value_at

    cdef void derivatives(self, double* memory, const Tile* tile, const double* scales,
                          const double* weights, double* out, Py_ssize_t ld,
                          double* sizes) noexcept nogil:
        cdef Py_ssize_t j, first = self.program.n_scalar_steps + self.program.n_value_steps
        cdef const Derivative* derivative
        self.kernels.run(self.program.code + first, self.program.n_derivative_steps, memory,
                         tile.rows)
        for j in range(self.n_params):
            derivative = self.program.derivatives + j
            sizes[j] += self.kernels.weigh(
                out + j * ld, memory + derivative.column.at, derivative.column.rows,
                memory[derivative.factor] * scales[j], weights, tile.rows,
            )

    def evaluate(self, params, inputs, bint with_derivatives=False):
        """The values, or (1 + n_params, n_rows) with the derivatives below them.

        `inputs` is (n_inputs, n_rows), or None if the program captured all that it reads.
        """
        cdef cnp.ndarray point = doubles(params, 1)
        cdef cnp.ndarray columns = point if inputs is None else doubles(inputs, 2)
        cdef Py_ssize_t p = self.n_params, i
        cdef Py_ssize_t n = self.program.n_rows if inputs is None else cnp.PyArray_DIM(columns, 1)
        cdef cnp.npy_intp[2] shape = [1 + p, n + GROUP]
        cdef cnp.npy_intp size = self.memory_size + self.tile_rows + 2 * p
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(
            1 + with_derivatives, &shape[1 - with_derivatives], cnp.NPY_DOUBLE, 0
        )
        cdef cnp.ndarray scratch = cnp.PyArray_ZEROS(1, &size, cnp.NPY_DOUBLE, 0)
        cdef double* memory = <double*>cnp.PyArray_DATA(scratch)
        cdef double* ones = memory + self.memory_size + p
        cdef double* out = <double*>cnp.PyArray_DATA(result)
        cdef const double* source = <double*>cnp.PyArray_DATA(columns)
        cdef Tile tile
        if len(point) != p:
            raise ValueError("the parameters do not suit the program")
        self.check_rows(0 if inputs is None else len(columns), n)
        for i in range(self.tile_rows + p):
            ones[i] = 1
        self.ready(memory, <double*>cnp.PyArray_DATA(point))
        tile.ld, tile.run.start = n, 0
        with nogil:
            while tile.run.start < n:
                tile.run.count = min(self.tile_rows, n - tile.run.start)
                tile.rows = aligned(tile.run.count)
                memcpy(out, self.values(memory, &tile, source + tile.run.start),
                       tile.run.count * sizeof(double))
                if with_derivatives:
                    self.derivatives(memory, &tile, ones, ones, out + shape[1], shape[1], ones - p)
                tile.run.start += tile.run.count
                out += tile.run.count
        return (<object>result)[..., :n]

    def agrees(self, params, inputs, expected):
        """Whether `evaluate` gives these values, but for rounding."""
        cdef cnp.ndarray ours = self.evaluate(params, inputs), theirs = doubles(expected, 1)
        cdef const double* a = <double*>cnp.PyArray_DATA(ours)
        cdef const double* b = <double*>cnp.PyArray_DATA(theirs)
        cdef Py_ssize_t i, n = len(ours)
        cdef double largest = 0
        if len(theirs) != n:
            return False
        for i in range(n):
            if largest < fabs(b[i]) < INFINITY:
                largest = fabs(b[i])
        for i in range(n):
            if fabs(a[i] - b[i]) <= AGREEMENT * (min(fabs(a[i]), fabs(b[i])) + 1e-2 * largest):
                continue
            if a[i] != b[i] and (a[i] == a[i] or b[i] == b[i]):
                return False
        return True

    cdef int check_rows(self, Py_ssize_t n_inputs, Py_ssize_t n_rows) except -1:
        cdef Py_ssize_t i
        for i in range(self.program.n_feeds):
            if (
                self.program.feeds[i].input >= n_inputs if self.program.feeds[i].values == NULL
                else n_rows != self.program.n_rows
            ):
                raise ValueError("the data does not suit the program")
        return 0


cdef inline cnp.ndarray doubles(values, int dims):
    return cnp.PyArray_FROMANY(values, cnp.NPY_DOUBLE, dims, dims, cnp.NPY_ARRAY_CARRAY_RO)
