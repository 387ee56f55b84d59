"""Variable projection: parameters that enter linearly are solved for, wherever the others are.

Their start then plays no part, and a descent passes through places where they are infinite, as
when a decay flattens into a line.
"""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY, NAN, isfinite, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.nonlinear.driver cimport Pin, Point
from lsqcore._core.nonlinear.memory cimport allocate
from lsqcore._core.nonlinear.step cimport Subproblem, find_step, length_of, prepare
from lsqcore._core.runtime.machine cimport Arena, take, take_bytes

cdef int MOST_STEPS = 60
cdef int PATIENCE = 8  # steps, before a descent that is not catching up is given up
cdef double NEAR_ENOUGH = 1e-3  # an offset that leaves a millionth of the cost to gain


@cython.final
cdef class Projector:
    """Works in the driver's own points and subproblem, and leaves its steps uncounted."""

    def __cinit__(self, Driver driver not None):
        cdef Arena arena = Arena(NULL, 0)
        self.driver = driver
        for is_measuring in True, False:
            self.low, self.high = take(&arena, driver.p), take(&arena, driver.p)
            self.linear = <bint*>take_bytes(&arena, driver.p * sizeof(bint))
            if is_measuring:
                self.block = allocate(&arena)

    def __dealloc__(self):
        PyMem_Free(self.block)

    cdef Py_ssize_t find_linear(self, const double* params) noexcept nogil:
        """Marks the free linear parameters, and counts the other free ones."""
        cdef Py_ssize_t j, count = 0
        self.driver.objective.model.find_linear(params, self.driver.low, self.driver.high,
                                                self.linear)
        for j in range(self.driver.p):
            self.linear[j] &= self.driver.low[j] < self.driver.high[j]
            count += not self.linear[j] and self.driver.low[j] < self.driver.high[j]
        return count

    cdef double project(self, double* params, bint from_zero) noexcept nogil:
        """Sets the linear parameters to their best within bounds, and returns the norm there.

        Starting `from_zero` spares the digits that values of the wrong size would cancel.
        """
        cdef Subproblem* sub = &self.driver.sub
        cdef double* triangle = self.driver.spare.triangle
        cdef double* lengths = self.driver.saved_units
        cdef Py_ssize_t i, j, p = sub.p, ld = sub.ld, count = 0
        for j in range(p):
            self.low[j] = self.driver.low[j] if self.linear[j] else params[j]
            self.high[j] = self.driver.high[j] if self.linear[j] else params[j]
            count += self.linear[j]
            if from_zero:
                params[j] = max(self.low[j], min(0.0, self.high[j]))
        cdef double norm = self.driver.objective.norm_at(params, triangle if count else NULL)
        if not (count and norm > 0):
            return norm
        if not self.driver.objective.linearize(params, self.low, self.high, triangle):
            return NAN
        for j in range(p + 1):
            if j < p:
                lengths[j] = length_of(triangle + j * ld, j + 1) * self.linear[j]
                sub.held[j], sub.lengths[j] = not lengths[j] > 0, 1
                sub.low[j] = (self.low[j] - params[j]) * lengths[j] / norm
                sub.high[j] = (self.high[j] - params[j]) * lengths[j] / norm
            for i in range(min(j + 1, p)):
                sub.system[j * ld + i] = 0 if j < p and sub.held[j] else (
                    triangle[j * ld + i] / (lengths[j] if j < p else norm)
                )
        prepare(sub, max(1e-10, self.driver.rank_tolerance()))
        find_step(sub, INFINITY)
        for j in range(p):
            if not sub.held[j]:
                params[j] += sub.step[j] * norm / lengths[j]
                params[j] = max(self.low[j], min(params[j], self.high[j]))
        return norm * sqrt(max(1 - sub.gain, 0.0))

    cdef double descend(self, double* params, double rival) noexcept nogil:
        """Moves `params` to about their nearest minimum, and returns the norm there.

        It gives up where it is too slow to get below the norm `rival`.
        """
        cdef Point* here = &self.driver.here
        cdef Point* trial = &self.driver.trial
        cdef Subproblem* sub = &self.driver.sub
        cdef double length, promised, kept, earlier = INFINITY
        cdef int step
        memcpy(here.params, params, sub.p * sizeof(double))
        memset(self.driver.pinned, 0, sub.p * sizeof(Pin))
        self.driver.least_sine = 0
        if not (isfinite(self.project(here.params, True)) and self.driver.visit(here)):
            return INFINITY
        self.driver.reset_region()
        for step in range(MOST_STEPS):
            self.driver.pose()
            if step % PATIENCE == 0:
                if here.norm - rival > 3 * (earlier - here.norm):
                    break
                earlier = here.norm
            if sub.offset < NEAR_ENOUGH or self.driver.objective.stopped():
                break
            self.driver.propose()
            length, promised = sub.length * here.norm, sub.gain
            if not promised > max(self.driver.blur, 1e-9):
                break
            self.driver.note_bounds()
            if self.project(trial.params, False) < here.norm and self.driver.visit(trial):
                kept = trial.norm / here.norm
            else:
                kept = INFINITY
            if kept < 1:
                here[0], trial[0] = trial[0], here[0]
                self.driver.follow()
            if 1 - kept * kept < 0.25 * promised:
                self.driver.radius = length / (2 if kept < 1 else 5)
            elif 1 - kept * kept > 0.6 * promised:
                self.driver.radius = max(self.driver.radius, 3 * length)
        memcpy(params, here.params, sub.p * sizeof(double))
        return here.norm
