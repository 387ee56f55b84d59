# Robust losses for iteratively reweighted least squares. Throughout, u = residual / scale,
# and a residual has already been multiplied by the root of its row's own weight.

from libc.math cimport fabs, sqrt


cpdef enum Loss:
    SQUARED
    HUBER
    TUKEY


cdef inline double cutoff(Loss loss) noexcept nogil:
    """Where the loss bends (Huber) or goes flat (Tukey): 95% efficient on normal noise."""
    return 1.345 if loss == HUBER else 4.685


cdef inline double root_weight(Loss loss, double u) noexcept nogil:
    """sqrt(psi(u) / u): what a row is multiplied by in the next weighted fit."""
    cdef double t = fabs(u) / cutoff(loss)
    if loss == HUBER:
        return 1 if t <= 1 else sqrt(1 / t)
    if loss == TUKEY:
        return 1 - t * t if t < 1 else 0
    return 1


cdef inline double weight(Loss loss, double u) noexcept nogil:
    """root_weight squared for a robust loss, without a branch on u."""
    cdef double t = fabs(u) * (1 / cutoff(loss))
    if loss == HUBER:
        return 1 / max(t, 1.0)
    t = max(1 - t * t, 0.0)
    return t * t


cdef inline double curvature(Loss loss, double u) noexcept nogil:
    """psi'(u), the second derivative of the loss."""
    cdef double t = fabs(u) * (1 / cutoff(loss))
    if loss == HUBER:
        return t <= 1
    if loss == TUKEY:
        return (1 - t * t) * (1 - 5 * t * t) if t < 1 else 0
    return 1


cdef double mad_scale(double* magnitudes, Py_ssize_t n) noexcept nogil
cdef double robust_std(
    Loss loss, const double* residuals, Py_ssize_t n, Py_ssize_t rank, double scale
) noexcept nogil
