"""The scale of robust fits, and the noise level behind their standard errors."""

from libc.math cimport NAN, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

cdef double NORMAL_QUARTILE = 0.6744897501960817


def loss_named(name):
    losses = {"squared": SQUARED, "huber": HUBER, "tukey": TUKEY}
    if not isinstance(name, str) or name not in losses:
        raise ValueError(f"loss must be 'squared', 'huber' or 'tukey', not {name!r}")
    return losses[name]


cdef double mad_scale(double* magnitudes, Py_ssize_t n) noexcept nogil:
    """median(magnitudes) / 0.6745, for n >= 1 absolute residuals, which it overwrites."""
    return median(magnitudes, n) / NORMAL_QUARTILE


cdef double robust_std(
    Loss loss, const double* residuals, Py_ssize_t n, Py_ssize_t rank, double scale
) noexcept nogil:
    """The s of cov = s^2 inv(X'X), with X free of robust weights: Huber's H1 estimate."""
    cdef double psi_squares = 0, mean = 0, mean_square = 0, u, psi, slope, correction
    cdef Py_ssize_t i
    for i in range(n):
        u = residuals[i] / scale
        psi = u * weight(loss, u) if loss != SQUARED else u
        slope = curvature(loss, u)
        psi_squares += psi * psi
        mean += slope
        mean_square += slope * slope
    mean, mean_square = mean / n, mean_square / n
    if n <= rank or mean <= 0:
        return NAN
    correction = 1 + (mean_square / (mean * mean) - 1) * rank / n
    return scale * correction * sqrt(psi_squares / (n - rank)) / mean


cdef inline Py_ssize_t byte_at(const double* value, int shift) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, value, sizeof(bits))
    return (bits >> shift) & 255


cdef double median(double* values, Py_ssize_t n) noexcept nogil:
    """Radix selection, linear for any input: non-negative doubles sort as their bits do."""
    cdef Py_ssize_t[256] counts
    cdef Py_ssize_t low = (n - 1) // 2, high = n // 2, i, kept, bucket
    cdef double below = 0, above = NAN
    cdef int shift = 55  # the first bit after the sign
    while n > 1:
        memset(counts, 0, sizeof(counts))
        for i in range(n):
            counts[byte_at(values + i, shift)] += 1
        bucket = 0
        while counts[bucket] <= low:
            low -= counts[bucket]
            high -= counts[bucket]
            bucket += 1
        if high >= counts[bucket]:  # the two middle values part here
            for i in range(n):
                if byte_at(values + i, shift) <= bucket:
                    below = max(below, values[i])
                elif not values[i] >= above:
                    above = values[i]
            return below / 2 + above / 2
        kept = 0
        for i in range(n):
            values[kept] = values[i]
            kept += byte_at(values + i, shift) == bucket
        n = kept
        if shift == 0:
            break
        shift = max(shift - 8, 0)
    return values[0]
