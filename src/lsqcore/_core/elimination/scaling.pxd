from libc.math cimport frexp, ldexp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from lsqcore._core.elimination.blocked cimport Crew


# Finds exponents such that each a[i, j] * 2**(rows[i] + columns[j]) is below 2 in magnitude, and
# at least 1 where i is order[j]. Overwrites the finite matrix `a` and 3 * n values of `scratch`.
# False if every order of the rows leaves a zero on the diagonal, or on Ctrl-C.
cdef bint balance(
    double* a, Py_ssize_t ld, Py_ssize_t n, int* rows, int* columns, Py_ssize_t* order,
    double* scratch, Crew crew,
) noexcept nogil


cdef inline int exponent_of(double value) noexcept nogil:
    """floor(log2(abs(value))) for a finite value other than zero."""
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(double))
    cdef int exponent = bits >> 52 & 0x7ff
    if exponent:
        return exponent - 1023
    frexp(value, &exponent)
    return exponent - 1


cdef inline double times_power_of_two(double value, int exponent) noexcept nogil:
    """ldexp, without the call wherever the power is itself a normal number."""
    cdef uint64_t bits = <uint64_t>(exponent + 1023) << 52
    cdef double power
    if not -1022 <= exponent <= 1023:
        return ldexp(value, exponent)
    memcpy(&power, &bits, sizeof(double))
    return value * power
