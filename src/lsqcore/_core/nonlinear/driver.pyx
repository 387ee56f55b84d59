"""Trust-region Levenberg-Marquardt steps, until they settle or get stuck.

Every test compares like with like, so the parameters' units play no part. The `offset` of the
subproblem, the share of the residuals that the Jacobian can still explain, measures the way left
to go: the Gauss-Newton step is about offset * sqrt(n) standard errors.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_RawFree, PyMem_RawRealloc
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.string cimport memcpy

from lsqcore._core.nonlinear.memory cimport allocate
from lsqcore._core.nonlinear.step cimport find_step, length_of, plan_subproblem, prepare
from lsqcore._core.runtime.machine cimport take, take_bytes

# Landing on a bound often switches other parameters off (an amplitude of 0), so a step goes
# only this far towards one, unless the step before it was cut short there too.
cdef double APPROACH = 0.9
cdef double VALLEY = 5  # a step this many times longer than its effect runs along a valley
cdef double LEAST_RATIO = 1e-4  # of the actual gain to the predicted one, for a step to be taken


@cython.final
cdef class Driver:
    def __cinit__(self, Objective objective not None):
        cdef Arena arena = Arena(NULL, 0)
        self.objective, self.p, self.ld = objective, objective.p, objective.ld
        self.plan(&arena)
        self.block = allocate(&arena)
        self.plan(&arena)

    def __dealloc__(self):
        PyMem_Free(self.block)
        PyMem_RawFree(self.history)

    cdef void plan(self, Arena* arena) noexcept:
        cdef Py_ssize_t p = self.p
        plan_subproblem(&self.sub, p, arena)
        self.here = Point(take(arena, p), take(arena, self.ld * (p + 1)), 0)
        self.trial = Point(take(arena, p), take(arena, self.ld * (p + 1)), 0)
        self.spare = Point(take(arena, p), take(arena, self.ld * (p + 1)), 0)
        self.lengths, self.saved_units = take(arena, p), take(arena, p)
        self.stranded = take(arena, p)
        self.units, self.slopes, self.anchor = take(arena, p), take(arena, p), take(arena, p)
        self.near_bound = <bint*>take_bytes(arena, p * sizeof(bint))
        self.pinned = <Pin*>take_bytes(arena, p * sizeof(Pin))

    cdef bint visit(self, Point* point) noexcept nogil:
        """Fills in a point from its parameters. False if anything there is not finite."""
        point.norm = self.objective.norm_at(point.params, point.triangle)
        return isfinite(point.norm) and self.objective.linearize(
            point.params, self.low, self.high, point.triangle
        )

    cdef void reset_region(self) noexcept nogil:
        """A region about as large as the parameters themselves."""
        cdef Py_ssize_t j
        self.radius = 0
        for j in range(self.p):
            self.units[j] = length_of(self.here.triangle + j * self.ld, j + 1)
            self.radius = max(self.radius, self.units[j] * fabs(self.here.params[j]))
            self.near_bound[j] = False
        self.radius = max(self.radius, 0.01 * self.here.norm)
        self.sub.damping, self.last_offset, self.trusts_slopes = 0, 0, False

    cdef double rank_tolerance(self) noexcept nogil:
        return max(1e-12, self.least_sine, min(30 * self.objective.model.derivative_error, 1e-3))

    cdef void pose(self) noexcept nogil:
        """Sets up the subproblem here, with unit residuals and columns no longer than 1."""
        cdef Py_ssize_t i, j, p = self.p, ld = self.ld
        cdef const double* column
        cdef const double* params = self.here.params
        cdef double* system = self.sub.system
        cdef double norm = self.here.norm, slope, unit
        self.rounding = self.objective.model.precision * self.objective.data_norm
        for i in range(p):
            system[p * ld + i] = self.here.triangle[p * ld + i] / norm if norm > 0 else 0
        for j in range(p):
            column = self.here.triangle + j * ld
            self.lengths[j] = length_of(column, j + 1)
            self.rounding += DBL_EPSILON * self.lengths[j] * fabs(params[j])
            unit, slope = max(self.units[j], self.lengths[j]), 0
            if self.lengths[j] > 0:
                unit = min(unit, 1e100 * self.lengths[j])
            for i in range(j + 1):
                system[j * ld + i] = column[i] / unit if unit > 0 else 0
                slope += system[j * ld + i] * system[p * ld + i]
            self.units[j], self.sub.lengths[j] = unit, self.lengths[j] / unit
            self.slopes[j] = slope / self.sub.lengths[j]
            self.sub.held[j] = (
                self.lengths[j] == 0 or self.pinned[j] != LOOSE
                or (params[j] <= self.low[j] and slope <= 0)
                or (params[j] >= self.high[j] and slope >= 0)
            )
        prepare(&self.sub, self.rank_tolerance())
        self.blur = self.rounding / norm + 16 * DBL_EPSILON

    cdef bint is_settled(self, double shrinkage) noexcept nogil:
        """Whether the Gauss-Newton step, times `shrinkage`, is too small to matter."""
        cdef Py_ssize_t j
        cdef double offset = self.sub.offset * shrinkage, norm = self.here.norm
        cdef double tolerance = max(self.tolerance, self.objective.model.derivative_error)
        if offset * norm <= self.rounding / 4:
            return True
        if self.last_offset > 0:  # the steps still to come make a geometric series
            tolerance *= max(0.1, 1 - self.sub.offset / self.last_offset)
        if offset <= tolerance:
            return True
        if offset > 1e3 * self.tolerance:
            return False
        for j in range(self.p):
            if not self.sub.held[j] and fabs(self.sub.newton_step[j]) * shrinkage > tolerance * max(
                fabs(self.here.params[j]) * self.units[j] / norm, 1 / self.sub.lengths[j]
            ):
                return False
        return True

    cdef bint propose(self) noexcept nogil:
        """Sets the trial parameters, and returns whether one of them has come to its bound."""
        cdef Py_ssize_t j
        cdef const double* params = self.here.params
        cdef double norm = self.here.norm, step, value, bound
        cdef bint reaches_bound = False
        for j in range(self.p):
            self.sub.low[j] = (self.low[j] - params[j]) * self.units[j] / norm
            self.sub.high[j] = (self.high[j] - params[j]) * self.units[j] / norm
            if not self.near_bound[j] and self.sub.low[j] < -1e-3:
                self.sub.low[j] *= APPROACH
            if not self.near_bound[j] and self.sub.high[j] > 1e-3:
                self.sub.high[j] *= APPROACH
        find_step(&self.sub, self.radius / norm)
        for j in range(self.p):
            step, value = self.sub.step[j], params[j]
            if step != 0:
                value += step * norm / self.units[j]
                bound = self.low[j] if step < 0 else self.high[j]
                if fabs(step) >= fabs((bound - params[j]) * self.units[j] / norm):
                    value, reaches_bound = bound, True
            self.trial.params[j] = max(self.low[j], min(value, self.high[j]))
        return reaches_bound

    cdef Verdict try_step(self) noexcept nogil:
        cdef bint reaches_bound = self.propose()
        cdef double offset = self.sub.offset, gain = self.sub.gain, kept, ratio
        cdef double length = self.sub.length * self.here.norm
        cdef bint is_newton = self.sub.damping == 0
        if not isfinite(length) or (not gain > self.blur and not is_newton and not reaches_bound):
            return STUCK
        self.n_steps += 1
        self.trial.norm = self.objective.norm_at(self.trial.params, self.trial.triangle)
        kept = self.trial.norm / self.here.norm
        ratio = (1 - kept) * (1 + kept) / gain
        if is_newton and ratio * gain >= -self.blur and not self.objective.model.eager:
            # Derivatives are dear, and those at hand serve for the end of so short a step.
            if offset < min(1e-4, self.last_offset) and self.is_settled(offset / self.last_offset):
                self.trial.triangle, self.here.triangle = self.here.triangle, self.trial.triangle
                self.accept()
                return FINISHED
        if self.trusts_slopes or gain <= self.blur:
            if kept < 2 if self.trusts_slopes else (1 - kept) * (1 + kept) >= -4 * self.blur:
                return self.judge_by_slopes(reaches_bound)
            return STUCK
        if ratio < 0.75 and kept < 1e3 and self.sub.length > VALLEY * sqrt(gain):
            kept = self.turn_back(length, sqrt(1 - gain * max(ratio + 0.25, 0.5)))
            ratio, is_newton = (1 - kept) * (1 + kept) / gain, False
        elif ratio >= LEAST_RATIO and not self.objective.linearize(
            self.trial.params, self.low, self.high, self.trial.triangle
        ):
            ratio = 0
        if not ratio >= LEAST_RATIO:
            self.radius = length * (0.25 if kept < 10 else 0.1)
            return REJECTED
        if ratio < 0.25:
            self.radius = length / 2
        elif ratio > 0.75:
            self.radius = max(self.radius, length * (10 if fabs(ratio - 1) < 0.01 else 2))
        self.last_offset = offset if is_newton else 0
        self.accept()
        self.pose()
        return ACCEPTED

    cdef double turn_back(self, double length, double wanted) noexcept nogil:
        """A long step along a curved valley ends up its wall. A short one from there comes down.

        Tries that if it promises `wanted` times the norm here. Leaves the better of the two as
        the trial, with its triangle if it is downhill, and returns its share of the norm here.
        """
        cdef double radius = self.radius, damping = self.sub.damping, norm = self.here.norm
        cdef bint is_better = False
        if not self.objective.linearize(self.trial.params, self.low, self.high,
                                        self.trial.triangle):
            return INFINITY
        memcpy(self.saved_units, self.units, self.p * sizeof(double))
        self.spare, self.here, self.trial = self.here, self.trial, self.spare
        self.radius, self.sub.damping = length / 10, 0
        self.pose()
        self.propose()
        if self.here.norm * sqrt(max(1 - self.sub.gain, 0.0)) < wanted * norm:
            self.trial.norm = self.objective.norm_at(self.trial.params, self.trial.triangle)
            is_better = self.trial.norm < min(norm, self.here.norm) and self.objective.linearize(
                self.trial.params, self.low, self.high, self.trial.triangle
            )
        if not is_better:
            self.here, self.trial = self.trial, self.here
        self.here, self.spare = self.spare, self.here
        memcpy(self.units, self.saved_units, self.p * sizeof(double))
        self.radius, self.sub.damping = radius, damping
        self.pose()
        return self.trial.norm / norm

    cdef Verdict judge_by_slopes(self, bint reaches_bound) noexcept nogil:
        """The cost cannot tell the trial from here, but the offset can, to twice the digits."""
        cdef double offset = self.sub.offset, unexplained = offset * self.here.norm
        if not self.objective.linearize(self.trial.params, self.low, self.high,
                                        self.trial.triangle):
            return STUCK
        self.accept()
        self.pose()
        if self.sub.offset * self.here.norm < 0.9 * unexplained or (
            reaches_bound and not self.trusts_slopes
        ):
            self.last_offset = offset
            return ACCEPTED
        self.here, self.trial = self.trial, self.here
        self.n_accepted -= 1
        self.pose()
        return STUCK

    cdef void accept(self) noexcept nogil:
        self.note_bounds()
        self.here, self.trial = self.trial, self.here
        self.n_accepted += 1
        self.follow()

    cdef void follow(self) noexcept nogil:
        """Keeps what tells a runaway from a minimum, after a step."""
        self.had_full_rank |= self.sub.independence > 1e3 * self.rank_tolerance()
        if not self.here.norm > 0.9 * self.anchor_norm:
            self.anchor_norm = self.here.norm
            memcpy(self.anchor, self.here.params, self.p * sizeof(double))

    cdef void note_bounds(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.p):
            self.near_bound[j] = self.sub.step[j] != 0 and (
                self.sub.step[j] == self.sub.low[j] or self.sub.step[j] == self.sub.high[j]
            )

    cdef void record(self) noexcept nogil:
        cdef double* longer
        if self.history == NULL:
            return
        if self.n_steps >= self.history_size:
            longer = <double*>PyMem_RawRealloc(self.history, 2 * self.n_steps * sizeof(double))
            if longer == NULL:
                PyMem_RawFree(self.history)
            self.history, self.history_size = longer, 2 * self.n_steps
        if self.history != NULL:
            self.history[self.n_steps] = self.here.norm

    cdef Ending descend(self, double enough) noexcept nogil:
        """Steps from a posed point. UNFINISHED means that the offset is down to `enough`."""
        cdef Verdict verdict
        while not self.is_settled(1):
            if self.objective.stopped():
                return STOPPED
            if self.sub.offset <= enough:
                return UNFINISHED
            if self.n_steps >= self.most_steps:
                return OUT_OF_STEPS
            verdict = self.try_step()
            self.record()
            if verdict == FINISHED:
                break
            if verdict == STUCK:
                return STALLED
        return CONVERGED
