"""Minima that the Jacobian cannot see, as that of a model in s² where s = 0 is best.

The column of such a parameter vanishes there, but its direction does not. So it goes on promising
a gain, and the search seems to have stalled or run away.
"""

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from lsqcore._core.nonlinear.driver cimport AT_A_WALL, AT_ITS_BEST
from lsqcore._core.nonlinear.search cimport has_pin, is_on_bound

cdef double GENTLE = 1e5  # how much a smooth rise may grow from one probe to the next
cdef double UNSEEN = 1e-2  # the share of a rise that the column may account for


cdef double rise_at(Driver driver, Py_ssize_t j, double change) noexcept nogil:
    """The relative change in the cost. It is negative beyond a bound."""
    cdef double* params = driver.trial.params
    memcpy(params, driver.here.params, driver.p * sizeof(double))
    params[j] += change
    if not driver.low[j] <= params[j] <= driver.high[j]:
        return -1
    return (driver.objective.norm_at(params, NULL) / driver.here.norm) ** 2 - 1


cdef bint is_in_hollow(Driver driver, Py_ssize_t j, double reach) noexcept nogil:
    """Whether the cost rises smoothly to both sides, and by far more than the column says."""
    cdef double least = 1e3 * driver.blur, change = 1e-9 * reach, left, right, seen
    while change < reach:
        seen = (change * driver.lengths[j] / driver.here.norm) ** 2
        if not seen < UNSEEN * GENTLE * least:
            return False
        left, right = rise_at(driver, j, -change), rise_at(driver, j, change)
        if not (-least < left < GENTLE * least and -least < right < GENTLE * least):
            return False
        if min(left, right) > least:
            return seen < UNSEEN * min(left, right)
        change *= 4
    return False


cdef bint rests_in_hollows(Driver driver, const double* start) noexcept nogil:
    """Pins each parameter that lies in a hollow, and returns whether that leaves a minimum."""
    cdef Py_ssize_t j
    cdef bint found = False
    if driver.objective.model.is_random or has_pin(driver, AT_A_WALL) or driver.blur > 1e-5:
        return False
    driver.objective.model.exploring = True
    for j in range(driver.p):
        if not is_on_bound(driver, j) and is_in_hollow(
            driver, j, max(fabs(start[j]), fabs(driver.here.params[j])) or 1
        ):
            driver.pinned[j], found = AT_ITS_BEST, True
    driver.objective.model.exploring = False
    driver.pose()
    return found and driver.sub.offset * sqrt(driver.objective.tally.count) <= 0.01
