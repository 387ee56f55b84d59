# Scalar double-double arithmetic.

from libc.math cimport fma

from lsqcore._core.runtime.kernels cimport Pair


cdef inline Pair exact_sum(double a, double b) noexcept nogil:
    cdef double total = a + b, part = total - a
    return Pair(total, (a - (total - part)) + (b - part))


cdef inline Pair plus(Pair a, Pair b) noexcept nogil:
    cdef Pair total = exact_sum(a.high, b.high)
    return exact_sum(total.high, total.low + (a.low + b.low))


cdef inline Pair times(Pair a, Pair b) noexcept nogil:
    """Leaves the low part unreduced; `plus` reduces it."""
    cdef double product = a.high * b.high
    return Pair(product, fma(a.high, b.high, -product) + (a.high * b.low + a.low * b.high))


cdef inline Pair negated(Pair a) noexcept nogil:
    return Pair(-a.high, -a.low)
