from lsqcore._core.nonlinear.instructions cimport TapeKernels
from lsqcore._core.nonlinear.program cimport Program
from lsqcore._core.linear.tile cimport Tile


# Where values and derivatives come from. Each thread passes its own `memory`, of `memory_size`.
cdef class Evaluator:
    cdef const TapeKernels* kernels
    cdef Py_ssize_t n_params, memory_size, tile_rows
    cdef double row_cost  # rough nanoseconds
    cdef double precision  # of the values, relative
    cdef double derivative_error  # relative; far above `precision` for finite differences
    cdef bint eager  # derivatives cost so little that every trial point gets them
    cdef bint exploring  # at a point far from the fit, where an exception only means "not here"
    cdef bint is_random  # the values are too rough to have derivatives
    cdef bint failed  # the user's code raised

    cdef int check_rows(self, Py_ssize_t n_inputs, Py_ssize_t n_rows) except -1
    cdef void restart(self) noexcept nogil
    cdef void note_weights(self, const Tile* tile, const double* weights) noexcept nogil
    cdef void move_to(self, const double* params) noexcept nogil
    cdef void differentiate(self, const double* params, const double* low,
                            const double* high) noexcept nogil
    cdef bint sharpen(self, bint search) noexcept nogil
    cdef bint measure_noise(self, const double* params, const double* low,
                            const double* high) noexcept nogil
    cdef double resolution(self, Py_ssize_t j) noexcept nogil
    cdef void find_linear(self, const double* params, const double* low, const double* high,
                          bint* linear) noexcept nogil

    cdef void note_scale(self, double* memory, double root_scale) noexcept nogil
    cdef void ready(self, double* memory, const double* params) noexcept nogil
    cdef const double* values(self, double* memory, const Tile* tile,
                              const double* inputs) noexcept nogil
    cdef void derivatives(self, double* memory, const Tile* tile, const double* scales,
                          const double* weights, double* out, Py_ssize_t ld,
                          double* sizes) noexcept nogil

cdef class TracedModel(Evaluator):
    cdef Program program
