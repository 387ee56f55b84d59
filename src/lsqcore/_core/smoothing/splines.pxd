# Cubic B-splines on clamped knots. Span s runs from break s to the next, with splines s..s + 3.

from libc.stddef cimport ptrdiff_t


cdef extern from "kernels/splines/factor.h" nogil:
    enum: LANES "LSQ_SPLINE_LANES"

    ctypedef struct Terms "lsq_spline_terms":
        ptrdiff_t p
        const ptrdiff_t* starts
        const double* values
        const double* penalty
        int n_nodes

    ctypedef void (*Factoriser "lsq_spline_factoriser")(
        const Terms* terms, const double* weights, ptrdiff_t step, const double* alphas,
        double* gram, double* factor, double* band, double* edf
    ) noexcept nogil

    ctypedef struct SplineKernels "lsq_spline_kernels":
        Factoriser one, many
        void (*invert)(const double* factor, ptrdiff_t p, double* band) noexcept nogil

    const SplineKernels* lsq_spline(int isa)

cdef struct Piece:
    double powers[4][4]  # [k][i]: the coefficient of t^k in the span's spline i
    double left, stretch  # t = (x - left) * stretch runs from 0 to 1

cdef class Spline:
    cdef readonly const double[::1] breaks
    cdef readonly Py_ssize_t n_terms
    cdef Py_ssize_t n_spans
    cdef int order
    cdef void find_piece(self, Py_ssize_t span, Piece* piece) noexcept nogil
    cdef void locate(self, const double* x, Py_ssize_t count, int derivative, Py_ssize_t* spans,
                     double* values) noexcept nogil


cdef void differentiate(const Piece* piece, double t, int times, double* out) noexcept nogil
cdef const SplineKernels* spline_kernels() noexcept nogil
