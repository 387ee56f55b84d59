# The micro-kernels of the linear pipe. Their contracts are in csrc/kernels/linear/*.h.

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t


cdef extern from "kernels/linear/tile.h" nogil:
    enum:
        ROW_ALIGN "LSQ_ROW_ALIGN"

    ctypedef struct Span "lsq_span":
        const char* start
        ptrdiff_t bytes

    ctypedef struct Ahead "lsq_ahead":
        Span* spans
        ptrdiff_t n_spans
        ptrdiff_t bytes


cdef extern from "kernels/linear/load.h" nogil:
    enum:
        LSQ_F64, LSQ_F32, LSQ_F16, LSQ_LONG_DOUBLE, LSQ_BOOL, LSQ_I8, LSQ_U8, LSQ_TICKS

    ctypedef struct Format "lsq_format":
        int type
        int size
        bint swapped
        int64_t origin
        double seconds
        double ticks

    ctypedef struct Tally "lsq_tally":
        double count
        double sum
        double log_sum
        double lowest
        double highest

    ctypedef struct LoadKernels "lsq_load_kernels":
        void (*convert)(const Format* format, const char* source, ptrdiff_t stride,
                        const ptrdiff_t* offsets, ptrdiff_t count, double* out) noexcept nogil
        void (*pack_column)(const double* source, ptrdiff_t count, double scale, double offset,
                            double* out) noexcept nogil
        void (*fill)(double value, ptrdiff_t count, double* out) noexcept nogil
        void (*pack_rows)(const double* source, ptrdiff_t stride, ptrdiff_t count,
                          ptrdiff_t columns, const double* scales, const double* offsets,
                          double* out, ptrdiff_t ld, ptrdiff_t ahead) noexcept nogil
        void (*add_product)(const double* source, ptrdiff_t row_step, ptrdiff_t column_step,
                            ptrdiff_t count, ptrdiff_t columns, const double* scales,
                            const double* offsets, const double* coef, double* out) noexcept nogil
        void (*leave_out_masked)(const char* mask, ptrdiff_t stride, const ptrdiff_t* offsets,
                                 ptrdiff_t count, double* keep) noexcept nogil
        void (*leave_out_nan)(const double* tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                              double* keep) noexcept nogil
        void (*make_weights)(double* weights, double* keep, ptrdiff_t rows, int all_kept,
                             int are_sigmas, double scale, Tally* tally) noexcept nogil
        void (*scale_rows)(double* tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                           const double* factors) noexcept nogil
        void (*roots)(const double* values, ptrdiff_t rows, double* out) noexcept nogil
        double (*sum)(const double* values, ptrdiff_t rows) noexcept nogil
        void (*survey)(const double* column, const double* weights, double scale, ptrdiff_t rows,
                       double* out) noexcept nogil


cdef extern from "kernels/linear/factor.h" nogil:
    enum:
        CORNER "LSQ_CORNER"

    ctypedef struct Triangle "lsq_triangle":
        double* r
        double* squares
        ptrdiff_t p
        ptrdiff_t k
        ptrdiff_t ld

    ctypedef struct FactorKernels "lsq_factor_kernels":
        void (*cross)(const double* a, ptrdiff_t na, const double* b, ptrdiff_t nb, ptrdiff_t rows,
                      ptrdiff_t ld, double* c, ptrdiff_t ldc, int upper,
                      Ahead* ahead) noexcept nogil
        double (*dot)(const double* a, const double* b, ptrdiff_t rows) noexcept nogil
        void (*combine)(const double* tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                        const double* coef, double* out) noexcept nogil
        void (*squared_norms)(const double* tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                              const double* vectors, ptrdiff_t count, double* out) noexcept nogil
        void (*substitute)(const double* corner, ptrdiff_t height, const double* known, double* b,
                           ptrdiff_t nb, ptrdiff_t ld) noexcept nogil
        void (*householder)(double* tile, ptrdiff_t rows, ptrdiff_t ld, Triangle* factor,
                            Ahead* ahead) noexcept nogil


ctypedef void (*Multiply)(double factor, const double* a, const double* b, const double* c,
                          ptrdiff_t rows, ptrdiff_t low, double* out) noexcept nogil


cdef extern from "kernels/linear/compensated.h" nogil:
    ctypedef struct Pair "lsq_pair":
        double high
        double low

    ctypedef struct CompensatedKernels "lsq_compensated_kernels":
        void (*shift)(double* column, const double* keep, double offset, ptrdiff_t rows,
                      ptrdiff_t low) noexcept nogil
        Multiply multiply
        void (*subtract)(const double* tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                         ptrdiff_t low, const Pair* coef, double* out) noexcept nogil
        void (*transform)(double* tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                          ptrdiff_t low, const double* upper, ptrdiff_t step) noexcept nogil
        void (*add_dots)(const double* tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                         ptrdiff_t low, const double* vector, Pair* sums) noexcept nogil


cdef extern from "kernels/linear/polynomial.h" nogil:
    enum:
        MAX_DEGREE "LSQ_MAX_DEGREE"

    ctypedef struct PolynomialKernels "lsq_polynomial_kernels":
        Multiply multiply
        void (*add_series)(const double* x, double stretch, const double* coef, int degree,
                           ptrdiff_t rows, double* out) noexcept nogil
        void (*write_series)(const double* x, double stretch, const double* coef, int degree,
                             ptrdiff_t rows, double factor, double* out,
                             Ahead* ahead) noexcept nogil
        double (*moments)(const double* x, double stretch, const double* y, const double* w,
                          int weighted, int degree, ptrdiff_t rows, double* plain, double* with_y,
                          Ahead* ahead) noexcept nogil


cdef struct Kernels:
    const LoadKernels* load
    const FactorKernels* factor
    const CompensatedKernels* compensated
    const PolynomialKernels* polynomial

cdef const Kernels* active_kernels() noexcept nogil


cdef inline Py_ssize_t aligned(Py_ssize_t rows) noexcept nogil:
    """`rows`, rounded up to what the kernels take."""
    return (rows + ROW_ALIGN - 1) & ~(<Py_ssize_t>ROW_ALIGN - 1)
