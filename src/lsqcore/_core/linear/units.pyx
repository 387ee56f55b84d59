"""Converts coefficients in double-double, since undoing a shift cancels digits.

Work stays in scaled inputs, v = x * scale; the powers of two are applied last, so that nothing
overflows on the way to a representable answer.
"""

from libc.math cimport isfinite, ldexp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from lsqcore._core.linear.pairs cimport exact_sum, negated, plus, times
from lsqcore._core.linear.tile cimport CHEBYSHEV, COLUMNS


cdef inline int degree_of(const Design* design, Py_ssize_t i) noexcept nogil:
    return 1 if design.basis == COLUMNS else design.degrees[i]


cdef inline int exponent_of(double power_of_two) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &power_of_two, 8)
    return <int>(bits >> 52) - 1023


cdef inline double times_power_of_two(double value, int exponent) noexcept nogil:
    """As ldexp, which is a slow call."""
    cdef uint64_t bits = <uint64_t>(exponent + 1023) << 52
    cdef double power
    memcpy(&power, &bits, 8)
    return value * power if -1022 <= exponent <= 1023 else ldexp(value, exponent)


cdef Py_ssize_t count_expansions(const Design* design) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(design.n_inputs):
        count += (degree_of(design, i) + 1) * (degree_of(design, i) + 1)
    return count


cdef void expand_in_powers(const Design* design, const Scaling* scaling, const double* origins,
                           Pair* expansions) noexcept nogil:
    """For each input a square table: [k, j] is the coefficient of v**j in its k-th polynomial."""
    cdef bint chebyshev = design.basis == CHEBYSHEV
    cdef Pair* row
    cdef Pair slope, start, value
    cdef Py_ssize_t i
    cdef int j, k, size
    memset(expansions, 0, count_expansions(design) * sizeof(Pair))
    for i in range(design.n_inputs):
        size = degree_of(design, i) + 1
        slope = Pair(scaling.stretches[i] if chebyshev else 1, 0)
        start = times(slope, exact_sum(-scaling.offsets[i], -origins[i] * scaling.scales[i]))
        expansions[0] = Pair(1, 0)
        if size > 1:
            expansions[size], expansions[size + 1] = start, slope
        if chebyshev:
            start, slope = plus(start, start), plus(slope, slope)
        for k in range(2, size):
            row = expansions + k * size
            for j in range(k + 1):
                value = times(start, row[j - size])
                if j > 0:
                    value = plus(value, times(slope, row[j - 1 - size]))
                row[j] = plus(value, negated(row[j - 2 * size])) if chebyshev else value
        expansions += size * size


cdef Pair share_of(const Design* design, const Pair* expansions, Py_ssize_t power,
                   Py_ssize_t term) noexcept nogil:
    """The coefficient of the user's term `power` in the tile's `term`, for a polynomial design."""
    cdef Py_ssize_t i, m = design.n_inputs
    cdef Pair share = Pair(1, 0)
    cdef int j, k, size
    for i in range(m):
        size = design.degrees[i] + 1
        j, k = design.powers[power * m + i], design.powers[term * m + i]
        if j > k:
            return Pair(0, 0)
        share = times(share, expansions[k * size + j]) if i else expansions[k * size + j]
        expansions += size * size
    return share


cdef bint to_user_units(const Design* design, const Scaling* scaling, const Pair* expansions,
                        const Pair* beta, double target_scale, double* coef) noexcept nogil:
    """False if a coefficient is too large for float64."""
    cdef Py_ssize_t i, j, m = design.n_inputs, p = design.n_terms
    cdef bint finite = True
    cdef Pair total, share
    cdef int exponent
    for j in range(p):
        total, exponent = beta[j], -exponent_of(target_scale)
        if design.basis != COLUMNS:
            total = Pair(0, 0)
            for i in range(p):
                share = share_of(design, expansions, j, i)
                if share.high != 0:
                    total = plus(total, times(share, beta[i]))
            for i in range(m):
                exponent += design.powers[j * m + i] * exponent_of(scaling.scales[i])
        elif j >= design.has_constant:
            exponent += exponent_of(scaling.scales[j - design.has_constant])
        else:
            for i in range(m):
                total = plus(total, times(expansions[4 * i + 2], beta[i + 1]))
        coef[j] = times_power_of_two(total.high, exponent)
        finite = finite and isfinite(coef[j])
    return finite
