# The contracts are in csrc/kernels/effects/effects.h.

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t


cdef extern from "kernels/effects/effects.h" nogil:
    ctypedef struct Quad "lsq_quad":
        double v[4]

    ctypedef struct Levels "lsq_levels":
        const int32_t* codes
        Quad* levels

    ctypedef struct Pack "lsq_pack":
        double* values
        ptrdiff_t ld
        ptrdiff_t count
        int columns
        const Levels* removed
        int n_removed

    ctypedef struct CellView "lsq_cells":
        const ptrdiff_t* bounds
        const int32_t* levels
        const double* weights
        int width

    ctypedef struct EffectsKernels "lsq_effects_kernels":
        void (*add_up)(const Pack* pack, const double* weights, const Levels* summed, int n_summed,
                       Quad* squares) noexcept nogil
        void (*remove)(const Pack* pack, int first, const double* factors) noexcept nogil
        void (*multiply)(const CellView* cells, ptrdiff_t first, ptrdiff_t end, const Quad* x,
                         Quad* out) noexcept nogil


cdef const EffectsKernels* effects_kernels() noexcept nogil
