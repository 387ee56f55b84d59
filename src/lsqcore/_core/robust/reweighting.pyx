"""The fixed point of reweighted least squares, for robust losses and for families.

Each round solves a weighted problem in full, which is safe at any conditioning. Near the fixed
point, cheap looks at the gradient with Anderson steps take over, and a last round checks them.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, pow, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.robust.anderson cimport MEMORY, add, blend, dot
from lsqcore._core.robust.losses cimport (
    GAMMA, HUBER, drift_of, is_family, loss_kernels, noise_ratio, redescends,
)
from lsqcore._core.robust.scale cimport mad_scale
from lsqcore._core.robust.ties cimport Residuals, scale_of_ties, smallest_target
from lsqcore._core.runtime.kernels cimport aligned
from lsqcore._core.runtime.machine cimport take

import numpy as np

# Sizes are the root mean square change of the fitted values, and the scale's, in scales.
cdef double SETTLED_SIZE = 1e-9
cdef double LONGEST_STEP = 0.5
cdef double HURRY = 50

cdef enum:
    MOST_STEPS = 40
    MOST_HALVINGS = 60
    PATIENCE = 30  # after this many rounds the scale may be in a cycle, which smaller steps break


cdef class Reweighted:
    """A problem gives `look` and `solve`. Both return False to give up."""

    cdef bint look(self, const double* at, double scale) noexcept nogil:
        """Looks at the last solution, moved by `at` unless NULL. `at` is as `step` times scale."""
        return False

    cdef bint solve(self) noexcept nogil:
        """Solves the problem with `weights`, or a family's as linearised at `values`."""
        return False

    cdef void plan_rounds(self, Py_ssize_t n_rows, Py_ssize_t rank, bint compares,
                          Arena* arena) noexcept nogil:
        """Room for up to these sizes. Families, and problems without steps, need `compares`."""
        self.values, self.weights = take(arena, aligned(n_rows)), take(arena, aligned(n_rows))
        self.scratch = take(arena, aligned(n_rows + 1))
        self.before = take(arena, n_rows) if compares else NULL
        self.step = take(arena, rank + 1)
        self.room = take(arena, (2 * MOST_STEPS + 2 * MEMORY + 3) * (rank + 1))

    cdef void begin(self, Loss loss) noexcept nogil:
        self.loss, self.goal, self.n_looks, self.penalty = loss, SETTLED_SIZE, 0, 0
        self.near_goal, self.most_rounds = SETTLED_SIZE, 200 if is_family(loss) else 3000
        self.holds_scale, self.scale, self.first_scale = is_family(loss), 1, 0
        self.cost_before, self.penalty_before = INFINITY, 0

    cdef Outcomes outcomes(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef const double* weights = self.own_weights + start if self.own_weights else NULL
        return Outcomes(self.loss, self.values + start, self.y + start, weights, count)

    cdef Stop run(self, bint is_solved) noexcept nogil:
        """From the `values` of a start, which may be a solution to look at.

        Leaves `values`, `scale` and `weights` at the last solution.
        """
        cdef Stop stop
        if not self.holds_scale:
            floor_scale(self)
            self.spread = 1
            measure(self, 0)
            self.first_scale = self.scale = self.measured
        if not (is_solved or reweigh(self, False)):
            return FAILED
        stop = iterate(self)
        if stop != FAILED and not is_family(self.loss):
            self.weigh(False)
        return stop

    cdef double noise(self, bint knows_sigma) noexcept nogil:
        """A robust fit's noise level, as in noise_ratio. Given sigmas, it is a factor for them."""
        cdef Moments sums = loss_kernels().moments(self.loss, self.values, self.n_rows,
                                                   1 / self.scale)
        return self.noise_from(&sums, knows_sigma)

    cdef double noise_from(self, const Moments* sums, bint knows_sigma) noexcept nogil:
        cdef double ratio = noise_ratio(self.loss, sums, self.nobs, self.rank)
        cdef bint is_exact = self.scale <= 2 * self.least_scale
        if knows_sigma:
            return 1 if is_exact or self.holds_scale else ratio
        if is_exact and ratio == ratio:  # rounding errors need not average out over the rows
            ratio = max(ratio, sqrt(self.nobs))
        return ratio * self.scale

    # The rest is all that reads the rows' values. A problem that has them elsewhere replaces it.

    cdef double median_scale(self, double guess) noexcept nogil:
        return mad_scale(self.values, self.n_rows, self.nobs, guess, self.spread, self.scratch)

    cdef double tied_scale(self) noexcept nogil:
        cdef Residuals rows = Residuals(self.problem, self.values, self.unit, self.nobs)
        return scale_of_ties(&rows, self.measured, self.rank)

    cdef double least_target(self) noexcept nogil:
        cdef Residuals rows = Residuals(self.problem, self.values, self.unit, self.nobs)
        return smallest_target(&rows)

    cdef void weigh(self, bint hurries) noexcept nogil:
        """Readies the next solve, from the present values and scale."""
        cdef double* plain = self.scratch if hurries else self.weights
        cdef Py_ssize_t i
        cdef double trend
        if self.before != NULL:
            memcpy(self.before, self.values, self.n_rows * sizeof(double))
        if not is_family(self.loss):
            loss_kernels().weigh(self.loss, self.values, self.n_rows, 1 / self.scale, plain)
        for i in range(self.n_rows if hurries else 0):  # each goes on as it has been going
            trend = pow(plain[i] / self.weights[i], HURRY) if self.weights[i] > 0 else 1
            self.weights[i] = min(plain[i] * max(0.5, min(trend, 2.0)), 1.0)

    cdef double squared_move(self) noexcept nogil:
        """The weighted mean square of what the last solve did to the values, in scales."""
        cdef double total = 0, mass = 0, change, unit = 1 / self.scale
        cdef Py_ssize_t i
        for i in range(self.n_rows):
            if self.weights[i] > 0:
                change = (self.values[i] - self.before[i]) * unit
                total, mass = total + self.weights[i] * change * change, mass + self.weights[i]
        return total / mass

    cdef double halve(self) noexcept nogil:
        """Takes back half of a family's last step, and returns the cost there."""
        cdef Outcomes rows = self.outcomes(0, self.n_rows)
        cdef Py_ssize_t i
        for i in range(self.n_rows):
            self.values[i] = self.values[i] / 2 + self.before[i] / 2
        return loss_kernels().family_score(&rows, NULL)

    cdef Drift drift(self) noexcept nogil:
        cdef Outcomes rows = self.outcomes(0, self.n_rows)
        return drift_of(&rows, self.before)


cdef void floor_scale(Reweighted fit) noexcept nogil:
    """Exact data has no scale, so rounding errors set one. Where most of y is 0, so are they."""
    cdef double tiny = DBL_EPSILON * DBL_EPSILON
    fit.least_scale = max(8 * fit.rounding, 1e-300)
    if fit.least_scale < tiny * fit.first_scale:
        fit.least_scale = max(fit.least_scale, tiny * min(fit.least_target(), fit.first_scale))


cdef void measure(Reweighted fit, double guess) noexcept nogil:
    fit.measured = guess if fit.holds_scale else max(fit.median_scale(guess), fit.least_scale)


cdef bint holds_for_ties(Reweighted fit) noexcept nogil:
    cdef double held = 0 if fit.holds_scale else fit.tied_scale()
    if held > 0:
        fit.holds_scale, fit.scale, fit.measured = True, held, held
    return held > 0


cdef bint examine(Reweighted fit, const double* at, double scale, double spread) noexcept nogil:
    """Looks, assuming a scale that may be off by a share of `spread`, and sizes up the step."""
    cdef double growth
    fit.spread = spread
    if not fit.look(at, scale):
        return False
    if fit.n_looks < fit.history_size:
        fit.history[fit.n_looks] = fit.cost * scale * scale
    fit.n_looks += 1
    measure(fit, scale)
    growth = fit.measured / scale - 1
    if fit.has_steps:
        fit.step[fit.rank] = growth
        fit.size = sqrt(dot(fit.step, fit.step, fit.rank + 1))
    else:
        fit.size = sqrt(fit.squared_move() + growth * growth)
    return True


cdef bint reweigh(Reweighted fit, bint hurries) noexcept nogil:
    fit.weigh(hurries)
    if not fit.solve():
        return False
    if not fit.holds_scale:
        floor_scale(fit)
    return True


cdef bint accelerate(Reweighted fit, double goal) noexcept nogil:
    """After a look, takes Anderson steps until their size reaches the goal or stalls.

    A point is a move in units of the present scale, and then the scale's relative change.
    Leaves the values, the cost and the measured scale of the best point.
    """
    cdef Py_ssize_t i, k, n = fit.rank + 1, misses = 0
    cdef double* at = fit.room
    cdef double* best = at + n
    cdef double* ahead = best + n
    cdef double* steps = ahead + (2 * MEMORY + 1) * n
    cdef double* ends = steps + MOST_STEPS * n
    cdef double unit = fit.scale, least = fit.size, best_scale = fit.measured, length
    memset(at, 0, 2 * n * sizeof(double))
    for k in range(MOST_STEPS):
        if fit.size <= goal or misses > 2:
            break
        for i in range(n):
            steps[k * n + i] = fit.step[i] * (1 + at[n - 1])
            ends[k * n + i] = at[i] + steps[k * n + i]
        blend(steps, ends, k, n, ahead + n, ahead)
        add(ahead, -1, at, n)
        # Going against the step would lead to a fixed point that reweighting runs from.
        if not dot(ahead, steps + k * n, n) > 0:
            memcpy(ahead, steps + k * n, n * sizeof(double))
        length = sqrt(dot(ahead, ahead, n))
        add(at, min(1.0, LONGEST_STEP * (1 + at[n - 1]) / length), ahead, n)
        if not at[n - 1] > -0.9:
            break
        for i in range(n):
            ahead[i] = at[i] * unit
        if not examine(fit, ahead, unit * (1 + at[n - 1]), 1e-3 + fit.size):
            return False
        misses += 1
        if fit.size * (1 + at[n - 1]) < least:
            least, best_scale, misses = fit.size * (1 + at[n - 1]), fit.measured, 0
            memcpy(best, at, n * sizeof(double))
    fit.measured = best_scale
    for i in range(n):
        best[i] *= unit
    return misses == 0 or fit.look(best, best_scale)


cdef inline bint overshot(Reweighted fit) noexcept nogil:
    return not fit.cost <= fit.cost_before + 1e-10 * fabs(fit.cost_before)


cdef void retreat(Reweighted fit) noexcept nogil:
    """Halves a family's last step until the cost is no higher than before it."""
    for _ in range(MOST_HALVINGS):
        fit.penalty = fit.penalty / 2 + fit.penalty_before / 2  # a bound, as it is convex
        fit.cost = fit.halve() + fit.penalty
        if not overshot(fit):
            return


cdef bint is_separated(Reweighted fit) noexcept nogil:
    """Whether the last solve moved only rows at an end of y's range, each towards its own."""
    cdef Drift drift = fit.drift()
    return drift.reach > 0.1 and drift.stray <= 1e-6 * drift.reach


cdef Stop iterate(Reweighted fit) noexcept nogil:
    cdef double before = INFINITY, spread = 1e-3, damping = 1, change = 1, size
    cdef double checked = fit.scale
    # Among several minima, long steps could end in another than reweighting does.
    cdef double near = 0.02 if redescends(fit.loss) else 0.5
    cdef Py_ssize_t done, rest = 0, tries = 0
    cdef bint slow, settled, collapsed, family = is_family(fit.loss)
    for done in range(fit.most_rounds):
        if not examine(fit, NULL, fit.scale, spread):
            return FAILED
        size, slow = fit.size, done > PATIENCE
        settled = done > 0 and (
            size <= 2 * fit.goal or size <= 8 * fit.blur / fit.scale and (size >= before or slow)
        )
        if fit.may_separate and fit.loss != GAMMA and done > 1 and is_separated(fit):
            return SEPARATED
        if settled or fit.measured < checked / 1000:
            checked = fit.measured
            if holds_for_ties(fit):
                settled, size, damping = False, NAN, 1
        if settled:
            fit.scale = fit.measured
            return SETTLED
        before, rest, spread = size, rest - 1, 1
        if slow and (fit.measured > fit.scale) != (change > 1):
            damping = max(damping * 0.7, 0.02)
        change = fit.measured / fit.scale
        collapsed = fit.scale <= 1e3 * fit.rounding
        if family and not size < 1e-4 and overshot(fit):
            retreat(fit)
        elif fit.has_steps and rest < 0 and not collapsed and (
            size < near or done > 10 * PATIENCE and size == size
        ):
            if not accelerate(fit, max(fit.near_goal, fit.rounding / fit.scale)):
                return FAILED
            # Steps that settle nothing come ever more rarely, unless the scale is collapsing.
            tries = 0 if fit.measured < fit.scale / 2 else min(tries + 1, 7)
            fit.scale, spread, rest = fit.measured, 1e-3, (1 << tries) // 2
        else:
            fit.scale *= change if damping == 1 else pow(change, damping)
        fit.cost_before, fit.penalty_before = fit.cost, fit.penalty
        # With no scale left Huber's loss is the absolute value, and reweighting only creeps.
        collapsed = fit.loss == HUBER and fit.scale <= 1e3 * fit.rounding
        if not reweigh(fit, collapsed and slow and done % 4 == 0):
            return FAILED
    return UNSETTLED if examine(fit, NULL, fit.scale, 1) else FAILED


def weights_of(Loss loss, const double[::1] residuals not None, double scale):
    """psi(u) / u, and 0 for unusable rows."""
    weights = np.empty(residuals.shape[0])
    cdef double[::1] out = weights
    with nogil:
        loss_kernels().weigh(loss, &residuals[0], residuals.shape[0], 1 / scale, &out[0])
    return weights


def curvatures_of(Loss loss, const double[::1] residuals not None, double scale):
    """psi'(u), and 0 for unusable rows."""
    curvatures = np.empty(residuals.shape[0])
    cdef double[::1] out = curvatures
    with nogil:
        loss_kernels().curve(loss, &residuals[0], residuals.shape[0], 1 / scale, &out[0])
    return curvatures
