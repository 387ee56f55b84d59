# The contracts are in csrc/kernels/effects/effects.h.

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t


cdef extern from "kernels/effects/effects.h" nogil:
    ctypedef struct Quad "lsq_quad":
        double v[4]

    ctypedef struct CellView "lsq_cells":
        const ptrdiff_t* bounds
        const int32_t* levels
        const double* weights
        int width

    ctypedef struct EffectsKernels "lsq_effects_kernels":
        void (*pack)(const double* tile, ptrdiff_t ld, int columns, ptrdiff_t count,
                     Quad* rows) noexcept nogil
        void (*unpack)(const Quad* rows, int first, int columns, ptrdiff_t count,
                       const double* factors, double* tile, ptrdiff_t ld) noexcept nogil
        void (*subtract)(const int32_t* codes, const Quad* effects, ptrdiff_t count,
                         Quad* rows) noexcept nogil
        void (*weigh)(const double* weights, ptrdiff_t count, Quad* rows,
                      Quad* squares) noexcept nogil
        void (*scatter)(const int32_t* codes, const Quad* rows, ptrdiff_t count,
                        Quad* sums) noexcept nogil
        void (*multiply)(const CellView* cells, ptrdiff_t first, ptrdiff_t end, const Quad* x,
                         Quad* out) noexcept nogil


cdef const EffectsKernels* effects_kernels() noexcept nogil
