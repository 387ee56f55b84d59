"""The trust-region step: the z that minimises |A z - b| with |z| <= radius and low <= z <= high.

A zero on a triangle's diagonal marks a variable that has been fixed.
"""

from libc.math cimport fabs, hypot, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport ROW_ALIGN, Triangle, active_kernels
from lsqcore._core.linear.triangle cimport triangle_ld
from lsqcore._core.runtime.machine cimport take, take_bytes

# The radius is a rough guide, so a step need only come this near to it.
cdef double RADIUS_TOLERANCE = 0.1
cdef int MOST_DAMPING_TRIALS = 12


cdef void plan_subproblem(Subproblem* sub, Py_ssize_t p, Arena* arena) noexcept nogil:
    cdef Py_ssize_t size = triangle_ld(p) * (p + 1)
    sub.kernels, sub.p, sub.ld = active_kernels().factor, p, triangle_ld(p)
    sub.system, sub.free, sub.newton = take(arena, size), take(arena, size), take(arena, size)
    sub.work, sub.tile = take(arena, size), take(arena, size)
    sub.lengths, sub.low, sub.high = take(arena, p), take(arena, p), take(arena, p)
    sub.newton_step, sub.step, sub.vector = take(arena, p), take(arena, p), take(arena, p)
    sub.held = <bint*>take_bytes(arena, p * sizeof(bint))


cdef double length_of(const double* values, Py_ssize_t count) noexcept nogil:
    """The 2-norm, at any scale."""
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += values[i] * values[i]
    if 1e-280 < total < 1e280:
        return sqrt(total)
    total = 0
    for i in range(count):
        total = hypot(total, values[i])
    return total


cdef inline void copy(const Subproblem* sub, double* target, const double* source) noexcept nogil:
    memcpy(target, source, sub.ld * (sub.p + 1) * sizeof(double))


cdef inline void fold_tile(Subproblem* sub, double* triangle, Py_ssize_t rows) noexcept nogil:
    cdef double unexplained = 0
    cdef Triangle factor = Triangle(triangle, &unexplained, sub.p, 1, sub.ld)
    sub.kernels.householder(sub.tile, rows, rows, &factor, NULL)


cdef void fix(Subproblem* sub, double* triangle, Py_ssize_t j, double value) noexcept nogil:
    """Leaves the least-squares problem of the other variables, given z[j] = value."""
    cdef Py_ssize_t i, ld = sub.ld
    for i in range(j + 1):
        triangle[sub.p * ld + i] -= triangle[j * ld + i] * value
        triangle[j * ld + i] = 0
    memset(sub.tile, 0, ROW_ALIGN * (sub.p + 1) * sizeof(double))
    for i in range(j + 1, sub.p + 1):
        sub.tile[i * ROW_ALIGN], triangle[i * ld + j] = triangle[i * ld + j], 0
    fold_tile(sub, triangle, ROW_ALIGN)


cdef void solve_free(const Subproblem* sub, const double* triangle, double* z) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef const double* column
    cdef double value
    memcpy(z, triangle + sub.p * sub.ld, sub.p * sizeof(double))
    for j in range(sub.p - 1, -1, -1):
        column = triangle + j * sub.ld
        z[j] = value = z[j] / column[j] if column[j] != 0 else 0
        for i in range(j):
            z[i] -= value * column[i]


cdef void prepare(Subproblem* sub, double rank_tolerance) noexcept nogil:
    """Finds the Gauss-Newton step, without the columns that earlier ones already span."""
    cdef Py_ssize_t j
    cdef double sine
    copy(sub, sub.free, sub.system)
    for j in range(sub.p):
        if sub.held[j]:
            fix(sub, sub.free, j, 0)
    copy(sub, sub.newton, sub.free)
    sub.independence = 1
    for j in range(sub.p):
        if not sub.held[j]:
            sine = sub.newton[j * sub.ld + j] / sub.lengths[j]
            sub.independence = min(sub.independence, sine)
            if sine <= rank_tolerance:
                fix(sub, sub.newton, j, 0)
    solve_free(sub, sub.newton, sub.newton_step)
    sub.offset = length_of(sub.newton + sub.p * sub.ld, sub.p)


cdef void find_step(Subproblem* sub, double radius) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double moved
    memcpy(sub.step, sub.newton_step, sub.p * sizeof(double))
    copy(sub, sub.work, sub.newton)
    sub.length = length_of(sub.step, sub.p)
    if sub.length <= (1 + RADIUS_TOLERANCE) * radius:
        sub.damping = 0
    else:
        damp(sub, radius)
    stay_in_box(sub)
    sub.gain = 0
    for i in range(sub.p):
        moved = 0
        for j in range(i, sub.p):
            moved += sub.system[j * sub.ld + i] * sub.step[j]
        sub.gain += moved * (2 * sub.system[sub.p * sub.ld + i] - moved)


cdef double damping_change(Subproblem* sub, double radius) noexcept nogil:
    """Newton's method on 1 / |step| = 1 / radius, which is nearly linear in the damping."""
    cdef Py_ssize_t i, j
    cdef const double* column
    cdef double rest, squares = 0
    for j in range(sub.p):
        column, rest = sub.work + j * sub.ld, sub.step[j] / sub.length
        for i in range(j):
            rest -= column[i] * sub.vector[i]
        sub.vector[j] = rest / column[j] if column[j] != 0 else 0
        squares += sub.vector[j] * sub.vector[j]
    return (sub.length / radius - 1) / squares


cdef void damp(Subproblem* sub, double radius) noexcept nogil:
    """Finds the damping that shortens the step to the radius, by Moré's safeguarded iteration."""
    cdef Py_ssize_t j
    cdef double least = 0, most = sqrt(sub.p) / radius
    cdef double damping = sub.damping if sub.damping > 0 else damping_change(sub, radius)
    for _ in range(MOST_DAMPING_TRIALS):
        if not least < damping < most:
            damping = max(1e-3 * most, sqrt(least) * sqrt(most))
        copy(sub, sub.work, sub.free)
        memset(sub.tile, 0, sub.ld * (sub.p + 1) * sizeof(double))
        for j in range(sub.p):
            sub.tile[j * sub.ld + j] = 0 if sub.held[j] else sqrt(damping)
        fold_tile(sub, sub.work, sub.ld)
        solve_free(sub, sub.work, sub.step)
        sub.damping, sub.length = damping, length_of(sub.step, sub.p)
        if fabs(sub.length - radius) <= RADIUS_TOLERANCE * radius:
            return
        if sub.length > radius:
            least = damping
        else:
            most = damping
        damping += damping_change(sub, radius)


cdef void stay_in_box(Subproblem* sub) noexcept nogil:
    """Walks towards the step, fixing each variable that meets a wall and aiming afresh."""
    cdef Py_ssize_t j, first
    cdef double share, least_share, wall, first_wall = 0
    cdef double* position = sub.vector
    memset(position, 0, sub.p * sizeof(double))
    while True:
        first, least_share = -1, 2
        for j in range(sub.p):
            if sub.work[j * sub.ld + j] == 0:
                sub.step[j] = position[j]
            elif sub.step[j] < sub.low[j] or sub.step[j] > sub.high[j]:
                wall = sub.low[j] if sub.step[j] < sub.low[j] else sub.high[j]
                share = (wall - position[j]) / (sub.step[j] - position[j])
                if share < least_share:
                    first, least_share, first_wall = j, share, wall
        if first < 0:
            break
        for j in range(sub.p):
            position[j] += least_share * (sub.step[j] - position[j])
        position[first] = first_wall
        fix(sub, sub.work, first, first_wall)
        solve_free(sub, sub.work, sub.step)
    sub.length = length_of(sub.step, sub.p)
