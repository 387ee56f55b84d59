# The kernels of csrc/kernels/flexible/layers.h, which states their contracts.

cdef extern from "kernels/flexible/layers.h" nogil:
    enum:
        PADDING "LSQ_LAYER_PADDING"

    ctypedef enum Activation "lsq_activation":
        IDENTITY "LSQ_IDENTITY"
        LOGISTIC "LSQ_LOGISTIC"
        DECAY "LSQ_DECAY"

    ctypedef struct Product "lsq_product":
        ptrdiff_t m, n, k
        const double* a
        ptrdiff_t a_row, a_column
        const double* b
        ptrdiff_t b_row
        const double* start
        ptrdiff_t start_row
        double* c
        ptrdiff_t c_row
        Activation activation
        const double* after

    ctypedef struct Kernels "lsq_layer_kernels":
        void multiply(const Product*) noexcept nogil
        void activate(Activation, double*, ptrdiff_t) noexcept nogil
        void transpose(const double*, ptrdiff_t, ptrdiff_t, double*, ptrdiff_t) noexcept nogil

    const Kernels* kernels "lsq_layers"(int isa)
