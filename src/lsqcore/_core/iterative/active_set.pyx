"""Lawson and Hanson's active-set search, for bounds and for an l1 penalty.

Each variable is free on one smooth piece of its cost, or held at a bound or its kink. Every column
takes part in each rotation, so a held one's pull is accurate however ill-conditioned the rest are.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport copysign, fabs, hypot, sqrt
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memmove, memset

from lsqcore._core.iterative.matrix cimport vector_kernels
from lsqcore._core.runtime.machine cimport interrupted

# A column this far clear of its own noise is clear of the others' too.
cdef double CLEAR = 1e8

cdef enum:
    SHORT = 24  # up to here, a plain loop costs less than a kernel's call and its partial vectors


cdef bint open_set(ActiveSet* s, Py_ssize_t n_rows, Py_ssize_t p) noexcept nogil:
    """All zeros, for the caller to fill `rows`, `x` and `variables`. False without memory."""
    s.kernels, s.n_rows, s.p, s.ld, s.n_free = vector_kernels(), n_rows, p, p + 1, 0
    s.rows = <double*>calloc((n_rows + 4) * s.ld * sizeof(double) + p * sizeof(Variable), 1)
    if s.rows == NULL:
        return False
    s.x = s.rows + n_rows * s.ld
    s.work = s.x + s.ld
    s.variables = <Variable*>(s.work + 3 * s.ld)
    return True


cdef void close_set(ActiveSet* s) noexcept nogil:
    free(s.rows)
    s.rows = NULL


cdef inline void eliminate(ActiveSet* s, Py_ssize_t top, Py_ssize_t bottom, Py_ssize_t column,
                           Py_ssize_t first) noexcept nogil:
    """Zero an entry of the bottom row. Both rows are otherwise zero up to `first`."""
    cdef double* upper = s.rows + top * s.ld
    cdef double* lower = s.rows + bottom * s.ld
    cdef double a = upper[column], b = lower[column], length, cosine, sine
    cdef Py_ssize_t j
    if b == 0:
        return
    length = sqrt(a * a + b * b)
    if not 1e-140 < length < 1e140:
        length = hypot(a, b)
    cosine, sine = a / length, b / length
    if s.p - first > SHORT:
        s.kernels.rotate(upper + first, lower + first, s.p + 1 - first, cosine, sine)
    else:
        for j in range(first, s.p + 1):
            a, b = upper[j], lower[j]
            upper[j], lower[j] = cosine * a + sine * b, cosine * b - sine * a
    upper[column], lower[column] = length, 0


cdef inline double dot(const ActiveSet* s, const double* a, const double* b,
                       Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    if n > SHORT:
        return s.kernels.dot(a, b, n)
    for j in range(n - 1, -1, -1):  # back substitution has only just found the first
        total += a[j] * b[j]
    return total


cdef inline void shift(double* values, Py_ssize_t source, Py_ssize_t to) noexcept nogil:
    cdef double moved = values[source]
    if source < to:
        memmove(values + source, values + source + 1, (to - source) * sizeof(double))
    else:
        memmove(values + to + 1, values + to, (source - to) * sizeof(double))
    values[to] = moved


cdef void move(ActiveSet* s, Py_ssize_t source, Py_ssize_t to) noexcept nogil:
    """Give a variable another place in the order."""
    cdef Variable moved = s.variables[source]
    cdef Py_ssize_t i, last = min(max(source, to), s.n_rows - 1)
    if source == to:
        return
    memmove(s.variables + min(source, to + 1), s.variables + min(source + 1, to),
            (max(source, to) - min(source, to)) * sizeof(Variable))
    s.variables[to] = moved
    shift(s.x, source, to)
    for i in range(last + 1):
        shift(s.rows + i * s.ld, source, to)
    if source < to:
        for i in range(source, last):
            eliminate(s, i, i + 1, i, i + 1)
    else:
        for i in range(last, to, -1):
            eliminate(s, i - 1, i, to, i)


cdef double outside(const ActiveSet* s, Py_ssize_t j) noexcept nogil:
    """A held column's distance from the span of the free ones."""
    cdef Py_ssize_t i
    cdef double squares = 0
    for i in range(s.n_free, min(j + 1, s.n_rows)):
        squares += s.rows[i * s.ld + j] * s.rows[i * s.ld + j]
    return sqrt(squares)


cdef bint is_dependent(ActiveSet* s, Py_ssize_t j) noexcept nogil:
    """Whether that distance is within the rounding of the columns that would make it up."""
    cdef double distance = outside(s, j), noise = s.variables[j].noise
    cdef double* shares = s.work
    cdef const double* row
    cdef Py_ssize_t i, k = s.n_free
    if distance <= noise or distance > CLEAR * noise:
        return distance <= noise
    for i in range(k - 1, -1, -1):
        row = s.rows + i * s.ld
        shares[i] = (row[j] - dot(s, row + i + 1, shares + i + 1, k - i - 1)) / row[i]
        noise = hypot(noise, shares[i] * s.variables[i].noise)
    return distance <= noise


cdef inline double misfit(const ActiveSet* s, Py_ssize_t i) noexcept nogil:
    cdef const double* row = s.rows + i * s.ld
    return row[s.p] - (dot(s, row + i, s.x + i, s.p - i) if i < s.p else 0)


cdef double squared_misfit(const ActiveSet* s) noexcept nogil:
    cdef double squares = 0, value
    cdef Py_ssize_t i
    for i in range(s.n_rows):
        value = misfit(s, i)
        squares += value * value
    return squares


cdef void release(ActiveSet* s, Py_ssize_t j, double direction) noexcept nogil:
    """Free a variable, on the piece that lies in this direction."""
    cdef Variable* v = &s.variables[j]
    v.floor, v.ceiling, v.slope = v.low, v.high, slope_of(v, s.x[j], direction)
    if v.slope > 0:
        v.floor = max(v.low, v.kink)
    elif v.slope < 0:
        v.ceiling = min(v.high, v.kink)
    move(s, j, s.n_free)
    s.n_free += 1


cdef inline double slope_of(const Variable* v, double x, double direction) noexcept nogil:
    return copysign(v.l1, direction if x == v.kink else x - v.kink)


cdef bint step_to_first_edge(ActiveSet* s) noexcept nogil:
    """Towards the best free values, holding those that reach an edge. False if none did.

    Leaves the free rows' misfit at the best values in the second row of `work`.
    """
    cdef double* best = s.work
    cdef double* tilt = best + s.ld
    cdef double* room = tilt + s.ld
    cdef const double* row
    cdef const Variable* v
    cdef double length = 1
    cdef Py_ssize_t i, k = s.n_free
    for i in range(k):
        tilt[i] = s.variables[i].slope
    for i in range(k):
        if tilt[i] != 0:
            row = s.rows + i * s.ld
            tilt[i] /= row[i]
            s.kernels.add(row + i + 1, -tilt[i], k - i - 1, tilt + i + 1)
    memcpy(best + k, s.x + k, (s.p - k) * sizeof(double))
    for i in range(k - 1, -1, -1):
        row, v, room[i] = s.rows + i * s.ld, &s.variables[i], 2
        best[i] = row[s.p] - tilt[i] - dot(s, row + i + 1, best + i + 1, s.p - i - 1)
        best[i] /= row[i]
        if best[i] <= v.floor or best[i] >= v.ceiling:
            room[i] = 0 if best[i] == s.x[i] else (clip(best[i], v) - s.x[i]) / (best[i] - s.x[i])
            length = min(length, room[i])
    for i in range(k - 1, -1, -1):
        v = &s.variables[i]
        if length == 1 or room[i] <= length:
            s.x[i] = clip(best[i], v)
        else:
            s.x[i] = clip(s.x[i] + length * (best[i] - s.x[i]), v)
        if room[i] <= length:
            s.n_free -= 1
            move(s, i, s.n_free)
    return s.n_free < k


cdef inline double clip(double x, const Variable* v) noexcept nogil:
    return v.floor if x < v.floor else v.ceiling if x > v.ceiling else x


cdef bint release_best(ActiveSet* s, double b_norm) noexcept nogil:
    """Free the held variable that pulls hardest. False if none gains more than rounding."""
    cdef double* residuals = s.work + s.ld
    cdef double* pulls = residuals + s.ld
    cdef double squares = 0, size = b_norm, value, gain, most
    cdef const Variable* v
    cdef Py_ssize_t i, j, first, chosen, k = s.n_free
    memset(pulls + k, 0, (s.p - k) * sizeof(double))
    for i in range(min(s.n_rows, s.p)):
        value, first = residuals[i] if i < k else misfit(s, i), max(i, k)
        squares += value * value
        if value != 0:
            s.kernels.add(s.rows + i * s.ld + first, value, s.p - first, pulls + first)
    for j in range(s.p):
        size += s.variables[j].norm * fabs(s.x[j])
    for j in range(k, s.p):
        v, value = &s.variables[j], copysign(1, pulls[j])
        gain = value * (pulls[j] - slope_of(v, s.x[j], value))
        gain -= 4 * DBL_EPSILON * v.norm * sqrt(squares)
        pulls[j] = value * gain if gain > 0 and s.x[j] != (v.high if value > 0 else v.low) else 0
    while True:
        chosen, most = -1, 0
        for j in range(k, s.p):
            if fabs(pulls[j]) > most * s.variables[j].norm:
                chosen, most = j, fabs(pulls[j]) / s.variables[j].norm
        if chosen < 0:
            return False
        value, pulls[chosen] = pulls[chosen], 0
        if fabs(value) > 2 * DBL_EPSILON * size * outside(s, chosen):
            if not is_dependent(s, chosen):
                release(s, chosen, value)
                return True


cdef bint triangulate(ActiveSet* s, Watch* watch) noexcept nogil:
    """Rotate the rows until `a` is triangular. False on Ctrl-C."""
    cdef Py_ssize_t i, j
    cdef const double* row
    for i in range(1, s.n_rows if s.p else 0):
        row = s.rows + i * s.ld
        if row[min(i, s.p) - 1] != 0 and interrupted(watch, 0, i * s.p):
            return False
        for j in range(min(i, s.p)):
            eliminate(s, j, i, j, j + 1)
    return True


cdef bint minimise(ActiveSet* s, bint start_free, Watch* watch) noexcept nogil:
    """From a feasible `x`. False on Ctrl-C, or if the search does not settle."""
    cdef Py_ssize_t i, j
    cdef double b_norm = 0
    cdef const double* row
    if not triangulate(s, watch):
        return False
    memset(s.work, 0, s.p * sizeof(double))
    for i in range(s.n_rows):
        row = s.rows + i * s.ld
        b_norm += row[s.p] * row[s.p]
        for j in range(i, s.p):
            s.work[j] += row[j] * row[j]
    for j in range(s.p):
        s.variables[j].norm = sqrt(s.work[j])
    for j in range(s.p if start_free else 0):
        if s.variables[j].low < s.variables[j].high and not is_dependent(s, j):
            release(s, j, 1)
    for _ in range(100 + 30 * s.p):
        if interrupted(watch, 0, s.n_rows * s.p):
            break
        if not step_to_first_edge(s) and not release_best(s, sqrt(b_norm)):
            return True
    return False
