from lsqcore._core.nonlinear.model cimport Evaluator
from lsqcore._core.runtime.kernels cimport Tally
from lsqcore._core.linear.survey cimport Outcome
from lsqcore._core.linear.sweep cimport Sweeper
from lsqcore._core.data.table cimport Block, Data, Table
from lsqcore._core.linear.tile cimport Problem, Tile
from lsqcore._core.runtime.machine cimport Arena, Watch


# What a sweep adds up.
cdef enum Goal:
    SPREAD  # the fit of a constant
    NORM
    TRIANGLE
    RESIDUALS  # which it stores, while it measures the values

# One thread's scratch.
cdef struct Desk:
    double* memory  # the model's
    double* columns  # [jacobian | residual], weighted
    double* roots  # of the rows' own weights
    double* weights  # those, times the robust ones
    double* targets  # clipped

# One curve's weighted residuals. Weights are relative to problem.scaling.root_scale.
cdef class Objective:
    cdef Evaluator model
    cdef Table table
    cdef void* block
    cdef Problem problem
    cdef Sweeper sweeper
    cdef Watch* watch
    cdef int thread  # which of a batch's threads this is
    cdef Desk* desks
    cdef Py_ssize_t p, ld, tile_ld
    cdef double row_cost
    cdef double* scales  # powers of two that keep each column's squares in range
    cdef Goal goal
    cdef bint has_tile  # the whole curve is in the tile already

    cdef Tally tally
    cdef double data_norm, spread  # of the target, and of the target less its mean
    cdef double lowest, highest  # of the first input
    cdef bint has_values  # at the last point, whatever the derivatives
    cdef object reweighted  # for robust fits: what owns the next two
    cdef double* residuals  # NaN where a row is not used
    cdef double* robust_roots
    cdef bint is_reweighted
    cdef double ceiling  # weighted targets are clipped to this

    cdef void plan(self, Arena* arena, int most_threads) noexcept
    cdef void turn_to(self, Py_ssize_t member) noexcept nogil
    cdef Outcome select(self, Py_ssize_t member) noexcept nogil
    cdef bint stopped(self) noexcept nogil
    cdef double norm_at(self, const double* params, double* triangle) noexcept nogil
    cdef bint linearize(self, const double* params, const double* low, const double* high,
                        double* triangle) noexcept nogil
    cdef double find_residuals(self, const double* params) noexcept nogil
    cdef void aim(self, Goal goal, const double* params) noexcept nogil
    cdef double reduce(self, Goal goal, const double* params, double* triangle) noexcept nogil
    cdef bint rescale(self, Py_ssize_t first, const double* sizes) noexcept nogil
    cdef Desk* desk_of(self, const Tile* tile) noexcept nogil
    cdef void add_tile(self, Tile* tile, Tally* tally, double* sums) noexcept nogil
