# The records that many fits leave behind, and the kernels of csrc/kernels/many/lanes.h.

from libc.stddef cimport ptrdiff_t

from lsqcore._core.runtime.kernels cimport Ahead
from lsqcore._core.linear.tile cimport Design, Scaling, Terms
from lsqcore._core.runtime.machine cimport Arena, Watch


cdef extern from "kernels/many/lanes.h" nogil:
    enum:
        LSQ_PENDING, LSQ_SHARED, LSQ_IN_LANES, LSQ_ALONE, LSQ_ROUGH
        LSQ_OK, LSQ_TOO_FEW_ROWS, LSQ_RANK_DEFICIENT, LSQ_NOT_FINITE

    ctypedef struct Records "lsq_batch":
        ptrdiff_t p
        bint has_constant
        bint weighted
        bint are_sigmas
        bint drop_nan
        double weight_scale
        const double* to_user
        const double* shifts
        const double* precision
        double least_norm
        double fewest_rows
        ptrdiff_t n_filling
        bint is_last_resort
        ptrdiff_t n_shifted
        double* coef
        double* sums
        double* own
        ptrdiff_t own_width
        unsigned char* routes
        unsigned char* status
        bint fades

    ctypedef struct LaneRows "lsq_lane_rows":
        const double* inputs
        const double* terms
        const double* low
        const double* y
        const double* weights
        const double* keep
        ptrdiff_t count
        ptrdiff_t step

    ctypedef struct SharedFactor "lsq_shared_factor":
        const double* weights
        const double* roots
        const double* q
        const double* root
        const double* norms
        double weight
        double condition

    ctypedef struct LaneKernels "lsq_lane_kernels":
        int lanes
        int group
        void (*interleave)(const double** lanes, ptrdiff_t count, ptrdiff_t pitch,
                           const ptrdiff_t* places, double* out, ptrdiff_t step) noexcept nogil
        void (*fit)(const Records* batch, const LaneRows* rows, ptrdiff_t first, unsigned wanted,
                    double* scratch, Ahead* ahead) noexcept nogil
        unsigned (*project)(const Records* batch, const LaneRows* rows, const SharedFactor* shared,
                            ptrdiff_t first, unsigned wanted, double* scratch,
                            Ahead* ahead) noexcept nogil

    ctypedef struct Schedule "lsq_schedule":
        ptrdiff_t count
        const ptrdiff_t* starts
        const ptrdiff_t* stops
        const ptrdiff_t* members
        const unsigned char* unfilled
        const double* fading
        double* faded_rows

    ctypedef struct WindowKernels "lsq_window_kernels":
        ptrdiff_t (*summary_size)(const Records* batch) noexcept nogil
        void (*summarise)(const Records* batch, const LaneRows* rows, double* out, ptrdiff_t ld,
                          double* scratch) noexcept nogil
        void (*merge)(const Records* batch, double* total, const double* other,
                      const double* fading, ptrdiff_t count, ptrdiff_t ld,
                      double* scratch) noexcept nogil
        bint (*follow)(const Records* batch, const LaneRows* old, const double* middle,
                       const LaneRows* new, const Schedule* schedule,
                       double* scratch) noexcept nogil
        void (*roll)(const Records* batch, const LaneRows* old, const double* middle, ptrdiff_t ld,
                     const LaneRows* new, ptrdiff_t first, ptrdiff_t spacing, ptrdiff_t n_members,
                     double* scratch) noexcept nogil


cdef enum:
    MOST_LANES = 8


cdef class Batch:
    cdef Records records
    cdef Terms terms
    cdef readonly object coef, sums, own, scalings, routes, status
    cdef Py_ssize_t count, n_inputs
    cdef int basis
    cdef Scaling scaling  # that of the members in the lanes; its scales go on with the target's
    cdef double* origins
    cdef object memory

    cdef void use_scaling(self, const Design* design) noexcept


# Work on items first..stop, with this thread's scratch.
ctypedef void (*Work)(void* job, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                      Watch* watch) noexcept nogil

cdef const LaneKernels* lane_kernels() noexcept nogil
cdef const WindowKernels* window_kernels(bint precise, bint polynomial) noexcept nogil
cdef int share_out(Work work, void* job, Py_ssize_t count, double nanoseconds,
                   size_t scratch_bytes) except -1
cdef new_array(Py_ssize_t rows, Py_ssize_t columns)
cdef new_arena(Arena* arena)
cdef double* doubles(array) except? NULL


cdef inline Py_ssize_t lane_scratch(Py_ssize_t p, Py_ssize_t rows) noexcept nogil:
    return lane_kernels().lanes * (rows + 2 * p + 16) * (p + 3)


cdef inline unsigned first_lanes(Py_ssize_t count, int lanes) noexcept nogil:
    return (1ULL << min(count, <Py_ssize_t>lanes)) - 1
