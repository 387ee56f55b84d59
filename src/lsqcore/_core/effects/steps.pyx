"""Conjugate gradients on four columns at once, each with its own steps and its own end."""

from libc.math cimport INFINITY

import numpy as np

cdef enum:
    PATIENCE = 60  # after this many steps even a large graph repays its factor
    MOST_STEPS = 2000

# As shares of a column's first squares: what rounding leaves, and where it may stall the steps.
cdef double FLOOR = 1e-31, NEAR_FLOOR = 1e-24
# The squared error that still leaves the slopes ten digits.
cdef double ENOUGH = 1e-14
# A step that keeps more of the squared error than this shows poorly connected levels.
cdef double SLOW = 0.15


def solve(system, sums, const double[::1] squares not None, const double[::1] whole not None):
    """The effects for an IteratedSystem, or None if they do not settle. Overwrites `sums`."""
    effects, directions = np.zeros(sums.shape), np.zeros(sums.shape)
    cdef double[:, ::1] residuals = sums, found = effects, direction = directions
    cdef const double[:, ::1] pull, change
    cdef double[4] errors, previous, left, curvature, kept, lengths
    cdef bint[4] going = [True, True, True, True]
    cdef bint is_slow
    cdef double goal
    cdef Py_ssize_t count, i, j, n = residuals.shape[0]
    if not residuals.shape[1] == squares.shape[0] == whole.shape[0] == 4:
        raise ValueError("needs four columns")
    for j in range(4):
        previous[j], left[j] = INFINITY, squares[j]
    for count in range(MOST_STEPS):
        pull, goal, is_slow = system.precondition(sums), system.goal, False
        dots(residuals, pull, errors)
        for j in range(4):
            going[j] &= errors[j] > max(goal * max(left[j], 1e-6 * squares[j]), FLOOR * whole[j])
            going[j] &= errors[j] > NEAR_FLOOR * whole[j] or errors[j] < previous[j]
            is_slow |= going[j] and errors[j] > SLOW * previous[j]
            kept[j], previous[j] = errors[j] / previous[j] if going[j] else 0, errors[j]
        if not (going[0] or going[1] or going[2] or going[3]):
            return effects
        if is_slow and system.factor_graphs(count >= PATIENCE):
            previous[:] = [INFINITY, INFINITY, INFINITY, INFINITY]
            continue
        for i in range(n):
            for j in range(4):
                direction[i, j] = pull[i, j] + kept[j] * direction[i, j]
        change = system.cells.multiply(directions)
        dots(direction, change, curvature)
        for j in range(4):
            if going[j] and not curvature[j] > 0:  # rounding has swamped the lightest rows
                if errors[j] > max(ENOUGH * left[j], NEAR_FLOOR * whole[j]):
                    return None
                going[j] = False
            lengths[j] = errors[j] / curvature[j] if going[j] else 0
            left[j] -= lengths[j] * errors[j]
        for i in range(n):
            for j in range(4):
                found[i, j] += lengths[j] * direction[i, j]
                residuals[i, j] -= lengths[j] * change[i, j]
    return None


cdef void dots(const double[:, ::1] a, const double[:, ::1] b, double* out) noexcept nogil:
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t i, j
    for i in range(a.shape[0]):
        for j in range(4):
            sums[j] += a[i, j] * b[i, j]
    for j in range(4):
        out[j] = sums[j]
