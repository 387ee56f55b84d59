# Cubic B-splines on clamped knots. Span s runs from break s to the next, with splines s..s + 3.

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
cdef void invert_band(const double* factor, Py_ssize_t p, double* band) noexcept nogil
