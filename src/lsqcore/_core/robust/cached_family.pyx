"""A family whose terms are small enough for the cache. It declines all that needs explaining."""

cimport cython
from libc.math cimport INFINITY, fabs, log, log1p
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from lsqcore._core.data.table cimport UNWEIGHTED, run_length
from lsqcore._core.robust.losses cimport BINOMIAL, GAMMA, Outcomes, loss_kernels
from lsqcore._core.robust.residuals cimport load_terms
from lsqcore._core.robust.reweighting cimport SETTLED
from lsqcore._core.runtime.kernels cimport Tally, aligned
from lsqcore._core.runtime.machine cimport take


cdef inline double link_of(Loss loss, double mean) noexcept nogil:
    return log(mean / (1 - mean) if loss == BINOMIAL else mean)


cdef inline double rough_log(double value) noexcept nogil:
    """To within 0.03, from the bits, which is enough for a start."""
    cdef int64_t bits
    memcpy(&bits, &value, sizeof(double))
    return (bits * 2.0 ** -52 - 1022.957) * 0.6931471805599453


cdef inline double sum_of(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += values[i]
    return total


@cython.final
cdef class CachedFamily(Linear):
    cdef void plan(self, Py_ssize_t most_rows, Py_ssize_t p, Arena* arena) noexcept nogil:
        """After `working` has been planned."""
        self.plan_rounds(most_rows, p, True, arena)
        self.observed, self.repeats = take(arena, self.working.ld), take(arena, self.working.ld)
        self.offsets, self.against = take(arena, self.working.ld), take(arena, p)
        self.p, self.rank, self.has_steps, self.target_scale = p, p, True, 1
        self.solution, self.root = self.working.solution, self.working.root
        self.y, self.root_ld = self.observed, self.working.root_ld

    cdef bint load(self, Loss loss, const Problem* problem, Tile* tile) noexcept nogil:
        """The problem must leave y and the weights unscaled. False for a y out of range."""
        cdef Tally tally = Tally(0, 0, 0, INFINITY, 0)
        cdef Py_ssize_t i, j, start = 0, n = problem.data.n_rows, rows = aligned(n)
        cdef const double* weights = tile.keep
        cdef double low = INFINITY, high = -INFINITY
        cdef size_t size
        self.begin(loss)
        self.problem = self.working.problem = problem
        self.n_rows, self.working.n_rows, self.working.rows = n, n, rows
        self.working.kernels, self.working.has_gaps = problem.kernels.factor, False
        while start < n:
            tile.run.start = start
            tile.run.count = run_length(&problem.data, start, n, tile.capacity)
            load_terms(problem, tile, &tally)
            weights = tile.keep if problem.data.weighting == UNWEIGHTED else tile.weights
            size = min(tile.rows, rows - start) * sizeof(double)
            for j in range(self.p):
                memcpy(self.working.terms + j * self.working.ld + start, tile.terms + j * tile.ld,
                       size)
            memcpy(self.observed + start, tile.targets, size)
            memcpy(self.repeats + start, weights, size)
            start += tile.run.count
        for i in range(n, rows):
            self.working.target[i] = self.working.weights[i] = self.scratch[i] = 0
            self.observed[i] = self.repeats[i] = 0
        for i in range(n):
            if self.repeats[i] > 0:
                low, high = min(low, self.observed[i]), max(high, self.observed[i])
            else:
                self.observed[i], self.offsets[i] = 1, 0
        self.nobs, self.own_weights = <Py_ssize_t>tally.count, self.repeats
        if problem.data.weighting == UNWEIGHTED and self.nobs == n:
            self.own_weights = NULL
        self.total = sum_of(self.repeats, n) if self.own_weights else n
        self.mean = self.working.kernels.dot(self.repeats, self.observed, rows) / self.total
        return low < high and (low > 0 if loss == GAMMA else low >= 0) and (
            high <= 1 or loss != BINOMIAL
        )

    cdef double fit_constant(self, bint is_free) noexcept nogil:
        """As Null.of. Returns its cost, and leaves its linear predictor in `before`."""
        cdef Outcomes rows = self.outcomes(0, self.n_rows)
        cdef bint is_exact
        cdef double level = link_of(self.loss, self.mean) if is_free else 0, step
        cdef Py_ssize_t i
        rows.eta = self.before
        is_free &= self.has_offsets
        for _ in range(100):
            for i in range(self.n_rows):
                self.before[i] = level + self.offsets[i]
            if not is_free:
                break
            loss_kernels().linearise(&rows, self.before, self.weights, self.scratch)
            step = 0
            for i in range(self.n_rows):
                step += self.weights[i] * self.scratch[i]
            step /= sum_of(self.weights, self.n_rows)
            is_exact = self.loss != BINOMIAL and step > -0.999
            level += log1p(step) if is_exact else max(-2.0, min(step, 2.0))
            is_free = not is_exact and fabs(step) > 1e-9
        return loss_kernels().family_score(&rows, self.scratch)

    cdef bint settle(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double mean
        self.cost_before = self.null_cost = self.fit_constant(True)
        if not self.problem.design.has_constant:
            self.cost_before = self.fit_constant(False)
        for i in range(self.n_rows):
            mean = (self.observed[i] + self.mean) / 2
            self.values[i] = rough_log(mean) - (rough_log(1 - mean) if self.loss == BINOMIAL else 0)
        memset(self.solution, 0, self.p * sizeof(double))
        self.working.mass, self.working.typical_root = self.total, 1
        if not self.solve():
            return False
        self.mass = self.working.mass = sum_of(self.working.weights, self.n_rows)
        self.may_separate = True
        self.near_goal = self.goal * (1 if self.loss == GAMMA else 100)
        return self.run(True) == SETTLED

    cdef bint solve(self) noexcept nogil:
        cdef Outcomes rows = self.outcomes(0, self.n_rows)
        cdef Py_ssize_t j
        loss_kernels().linearise(&rows, self.offsets, self.working.weights, self.working.target)
        for j in range(self.p):
            self.working.against[j] = -self.solution[j]
        self.working.find_residuals()
        if not self.working.solve():
            return False
        self.rounding, self.blur = self.working.rounding, self.working.blur
        return True

    cdef bint look(self, const double* at, double scale) noexcept nogil:
        cdef Outcomes rows = self.outcomes(0, self.n_rows)
        cdef Py_ssize_t j, count = self.working.rows, ld = self.working.ld
        cdef double* gradient = self.working.gradient
        self.move(at)
        for j in range(self.p):
            self.against[j] = -self.against[j]
        memcpy(self.values, self.offsets, count * sizeof(double))
        self.working.kernels.combine(self.working.terms, self.p, count, ld, self.against,
                                     self.values)
        self.cost = loss_kernels().family_score(&rows, self.scratch)
        memset(gradient, 0, (self.p + 4) * sizeof(double))
        self.working.kernels.cross(self.working.terms, self.p, self.scratch, 1, count, ld, gradient,
                                   0, False, NULL)
        self.project(gradient)
        return self.cost == self.cost

    cdef double saturated_gamma(self, double dispersion, const Summary* sums) noexcept nogil:
        """As in likelihood.py."""
        cdef double total = 0, shape = 1 / dispersion
        cdef Py_ssize_t i
        if self.own_weights == NULL:  # the cost and the deviance differ by 2 + 2 log(y)
            total = self.nobs * (1 + log(shape) - loss_kernels().stirling(&shape, NULL, 1))
            return total - (sums.cost - sums.deviance) / 2
        for i in range(self.n_rows):
            self.scratch[i] = self.repeats[i] / dispersion
            total += log(self.scratch[i] / self.observed[i]) if self.repeats[i] > 0 else 0
        return total - loss_kernels().stirling(self.scratch, NULL, self.n_rows)
