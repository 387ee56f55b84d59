"""Linear equalities beside bounds, by the reduced gradient method.

Each equality is solved for one basic variable, which leaves a problem with bounds alone. If its
solution takes a basic variable past a bound, the search goes as far as that and picks others.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memmove

from lsqcore._core.iterative.active_set cimport ActiveSet, Variable, minimise, move, triangulate
from lsqcore._core.runtime.machine cimport take, take_bytes

# A free variable that drags a basic one this much further than itself costs digits.
cdef double MOST_GROWTH = 100


cdef void plan_search(Search* s, Py_ssize_t n, Py_ssize_t m, Py_ssize_t k,
                      Arena* arena) noexcept nogil:
    s.rows = take(arena, n * (m + 1))
    s.equalities, s.reduced = take(arena, k * (m + 1)), take(arena, k * (m + 1))
    s.norms, s.noise, s.low, s.high = take(arena, m), take(arena, m), take(arena, m), take(arena, m)
    s.x, s.best, s.merits = take(arena, m), take(arena, m), take(arena, m)
    s.basic = <Py_ssize_t*>take_bytes(arena, k * sizeof(Py_ssize_t))


cdef inline double room(const Search* s, Py_ssize_t j, double x) noexcept nogil:
    return min(x - s.low[j], s.high[j] - x)


cdef void choose_basic(Search* s) noexcept nogil:
    """Gauss-Jordan elimination, on the variables that have the most room to give way."""
    cdef Py_ssize_t i, j, t, chosen, m = s.m, ld = m + 1
    cdef double* reach = s.best
    cdef double* row
    cdef const double* given
    cdef double size = 1e-100, far, most, factor
    for j in range(m):
        size += s.norms[j] * fabs(s.x[j])
    for i in range(s.n):
        size += fabs(s.rows[i * ld + m])
    for j in range(m):
        far = min(size / max(s.norms[j], 1e-100), s.high[j] - s.low[j])
        reach[j] = max(room(s, j, s.x[j]), 1e-4 * room(s, j, s.best[j]), 1e-8 * far)
        reach[j] = max(min(reach[j], far) * s.merits[j], 1e-200)
    memcpy(s.reduced, s.equalities, s.k * ld * sizeof(double))
    for t in range(s.k):
        row, chosen, most = s.reduced + t * ld, 0, 0
        for j in range(m):
            if fabs(row[j]) * reach[j] > most:
                chosen, most = j, fabs(row[j]) * reach[j]
        s.basic[t], factor = chosen, row[chosen]
        for j in range(ld):
            row[j] /= factor
        given = row
        for i in range(s.k):
            row = s.reduced + i * ld
            factor = row[chosen]
            for j in range(ld if i != t else 0):
                far = factor * given[j]
                # What is left of a cancellation must not pass for a pivot.
                row[j] = row[j] - far if fabs(row[j] - far) > 1e-14 * fabs(far) else 0


cdef bint load_reduced(Search* s, Watch* watch) noexcept nogil:
    """Give the active set the problem without the basic variables."""
    cdef ActiveSet* a = &s.active
    cdef Py_ssize_t i, j, t, m = s.m, k = s.k
    cdef const double* shares
    cdef double* row
    a.n_rows, a.p, a.ld, a.n_free = s.n, m, m + 1, 0
    memcpy(a.rows, s.rows, s.n * a.ld * sizeof(double))
    for j in range(m):
        a.variables[j] = Variable(j, s.low[j], s.high[j], 0, 0, s.noise[j], 0, 0, 0, 0)
        a.x[j] = s.x[j]
    if k and not triangulate(a, watch):
        return False
    for t in range(k):  # in front, they reach only the first rows
        j = t
        while a.variables[j].index != s.basic[t]:
            j += 1
        move(a, j, t)
    for t in range(k):
        shares = s.reduced + t * a.ld
        for i in range(min(t + 1, s.n)):
            row = a.rows + i * a.ld
            row[m] -= row[t] * shares[m]
            for j in range(k, m):
                row[j] -= row[t] * shares[a.variables[j].index]
        for j in range(k, m):
            a.variables[j].noise += a.variables[t].noise * fabs(shares[a.variables[j].index])
    if k:
        a.p = m - k
        memmove(a.variables, a.variables + k, a.p * sizeof(Variable))
        memmove(a.x, a.x + k, a.p * sizeof(double))
        for i in range(s.n):
            memmove(a.rows + i * a.ld, a.rows + i * a.ld + k, (a.p + 1) * sizeof(double))
    return True


cdef double step_length(Search* s, Py_ssize_t* blocker) noexcept nogil:
    """Complete `best`, and find how much of the way there the basic variables allow."""
    cdef const ActiveSet* a = &s.active
    cdef Py_ssize_t i, j, t
    cdef const double* shares
    cdef double length = 1, value, blur, edge
    for i in range(a.p):
        s.best[a.variables[i].index] = a.x[i]
    for t in range(s.k):
        shares, j = s.reduced + t * (s.m + 1), s.basic[t]
        value, blur = shares[s.m], fabs(shares[s.m])
        for i in range(a.p):
            value -= shares[a.variables[i].index] * a.x[i]
            blur += fabs(shares[a.variables[i].index] * a.x[i])
        edge = s.low[j] if value - s.low[j] < s.high[j] - value else s.high[j]
        s.best[j] = edge if fabs(value - edge) <= 16 * DBL_EPSILON * blur else value
        if room(s, j, s.best[j]) < 0 and (edge - s.x[j]) / (value - s.x[j]) <= length:
            length, blocker[0] = (edge - s.x[j]) / (value - s.x[j]), j
    return length


cdef bint has_grown(const Search* s) noexcept nogil:
    cdef Py_ssize_t i, j, t
    for t in range(s.k):
        for i in range(s.active.n_free):
            j = s.active.variables[i].index
            if fabs(s.reduced[t * (s.m + 1) + j]) * s.norms[s.basic[t]] > MOST_GROWTH * s.norms[j]:
                return True
    return False


cdef bint search(Search* s, Watch* watch) noexcept nogil:
    """Move `x` to the minimum. False on Ctrl-C, or if the search does not settle."""
    cdef Py_ssize_t j, blocker
    cdef bint is_polished = False
    cdef double length
    for j in range(s.m):
        s.best[j], s.merits[j] = s.x[j], 1
    for _ in range(100 + 30 * s.m * s.k):
        if s.k:
            choose_basic(s)
        if not (load_reduced(s, watch) and minimise(&s.active, s.n >= s.m - s.k, watch)):
            return False
        blocker = -1
        length = step_length(s, &blocker)
        if blocker < 0:
            memcpy(s.x, s.best, s.m * sizeof(double))
            if is_polished or not has_grown(s):
                return True
            is_polished = True
            continue
        for j in range(s.m):
            s.x[j] = min(max(s.x[j] + length * (s.best[j] - s.x[j]), s.low[j]), s.high[j])
            s.merits[j] = sqrt(s.merits[j]) if length > 1e-9 else s.merits[j]
        s.x[blocker] = min(max(s.best[blocker], s.low[blocker]), s.high[blocker])
        # At a corner no choice has room, and the same few could take turns for ever.
        s.merits[blocker] *= 1e-3
    return False
