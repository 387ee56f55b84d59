"""Other starts, for a search that failed, or that came from a poor start to a doubtful minimum.

Each round redraws some nonlinear parameters, keeps the most promising draw, and descends from it
by variable projection. The random numbers begin afresh for each curve, so a fit is repeatable.
"""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY, fabs, isfinite, pi, pow, round
from libc.string cimport memcpy

from lsqcore._core.nonlinear.driver cimport CONVERGED, UNDETERMINED
from lsqcore._core.nonlinear.memory cimport allocate
from lsqcore._core.nonlinear.pattern cimport find_pattern
from lsqcore._core.runtime.machine cimport Arena, take

cdef int MOST_ROUNDS = 48, MOST_CALLED_ROUNDS = 12
cdef int DRAWS = 24  # in a round
cdef double NANOSECONDS = 1e8  # what a large problem may spend on its rounds
cdef int CONFIRMATIONS = 8  # of the best minimum, which end the search
cdef int MOST_TWINS = 30  # nonlinear parameters, whose pairs are tried
cdef double MARGIN = 1e-6  # by which another minimum's norm must be lower
cdef double SIGNIFICANT = 12  # a fall in chi-square that fitting noise seldom gives
# A start has picked its minimum on purpose if it explains this share of what the minimum does,
# or if its nonlinear parameters are within this factor of it.
cdef double GOOD_START = 0.5, NEARBY = 4
# A called model may take for ever on wild values, so they stay within this factor of the start.
cdef double REACH = 30


@cython.final
cdef class Explorer:
    def __cinit__(self, Driver driver not None):
        cdef Arena arena = Arena(NULL, 0)
        self.driver, self.projector = driver, Projector(driver)
        self.size = driver.p * sizeof(double)
        for is_measuring in True, False:
            self.start, self.best = take(&arena, driver.p), take(&arena, driver.p)
            self.candidate, self.changed = take(&arena, driver.p), take(&arena, driver.p)
            if is_measuring:
                self.block = allocate(&arena)

    def __dealloc__(self):
        PyMem_Free(self.block)

    cdef const double* choose_start(self, const double* starts, Py_ssize_t count) noexcept nogil:
        """Turns to a new curve. Of several starts, ended by NaN, finds which leads lowest."""
        cdef Py_ssize_t k, p = self.driver.p
        cdef double norm, best = INFINITY
        self.n_nonlinear, self.round, self.state = -1, 0, 0
        memcpy(self.start, starts, self.size)
        if count == 1 or not isfinite(starts[p]):
            return self.start
        self.tell_apart()
        for k in range(count):
            if not isfinite(starts[k * p]):
                break
            memcpy(self.candidate, starts + k * p, self.size)
            norm = self.projector.descend(self.candidate, best)
            if norm < best * (1 - MARGIN):
                best = norm
                memcpy(self.start, self.candidate, self.size)
        return self.start

    cdef void tell_apart(self) noexcept nogil:
        if self.n_nonlinear < 0:
            self.n_nonlinear = self.projector.find_linear(self.start)

    cdef bint has_doubts(self, Ending ending, bint is_guess) noexcept nogil:
        """Whether to look beyond the driver's point, which becomes `best`."""
        cdef double spread = min(self.driver.objective.spread, self.driver.objective.data_norm)
        cdef double norm = self.driver.here.norm, good
        cdef bint is_trusted
        self.best_norm = norm
        memcpy(self.best, self.driver.here.params, self.size)
        if self.driver.objective.model.is_random or ending <= UNDETERMINED and (
            norm <= min(100 * self.driver.rounding, 1e-6 * spread or INFINITY)
        ):
            return False
        # The share of the spread that a good start leaves, if the fit explains any of it.
        good = (1 - GOOD_START) + GOOD_START * (norm / spread) ** 2 if norm < spread else 0
        is_trusted = ending == CONVERGED and not is_guess
        if is_trusted and (spread == 0 or (self.driver.first_norm / spread) ** 2 <= good):
            return False
        if self.driver.objective.model.eager:  # for which it takes no calls
            self.tell_apart()
        if is_trusted and self.stayed_near():
            return False
        self.pattern = find_pattern(self.driver.objective, self.best)
        if ending == CONVERGED and self.pattern.is_noise:
            return False
        self.tell_apart()
        if self.n_nonlinear == 0 or not is_trusted:
            return self.n_nonlinear > 0
        memcpy(self.candidate, self.start, self.size)
        if self.stayed_near():
            return False
        return not (self.projector.project(self.candidate, True) / spread) ** 2 <= good

    cdef bint stayed_near(self) noexcept nogil:
        """Until they are told apart, all the parameters count as nonlinear."""
        cdef Py_ssize_t j
        for j in range(self.driver.p):
            if (self.n_nonlinear < 0 or not self.projector.linear[j]) and self.start[j] != 0:
                if not 1 / NEARBY < self.best[j] / self.start[j] < NEARBY:
                    return False
        return True

    cdef int count_rounds(self, Ending ending) noexcept nogil:
        cdef double p = self.driver.p
        cdef double sweep = self.driver.objective.tally.count * self.driver.objective.row_cost
        cdef double rounds = NANOSECONDS / (3 * DRAWS * (sweep + p * p * p))
        cdef int most = MOST_ROUNDS if self.driver.objective.model.eager else MOST_CALLED_ROUNDS
        if self.pattern.is_noise:
            most //= 6
        return <int>max(1.0 if ending == CONVERGED or p > 50 else 4.0, min(rounds, <double>most))

    cdef bint finds_better(self, Ending ending) noexcept nogil:
        """Spends rounds until `best` is lower and leaves only noise, or they run out."""
        cdef int confirmed = 0, rounds = self.count_rounds(ending)
        cdef double norm, first = self.best_norm, margin = MARGIN
        if ending == UNDETERMINED and self.pattern.is_noise:  # a spare term can always fit some
            margin = SIGNIFICANT / 2 / self.driver.objective.tally.count
        while self.round < rounds and confirmed < CONFIRMATIONS:
            if self.driver.objective.stopped():
                return False
            if self.round < 2:  # projection alone often cures a runaway, or a crawl
                memcpy(self.candidate, self.best if self.round else self.start, self.size)
            else:
                self.draw_candidate()
            self.round += 1
            norm = self.projector.descend(self.candidate, self.best_norm)
            if norm < self.best_norm * (1 - margin):
                self.best_norm, confirmed = norm, 0
                memcpy(self.best, self.candidate, self.size)
                if find_pattern(self.driver.objective, self.best).is_noise:
                    self.pattern.is_noise = True
                    break
            elif self.round > 2 and ending <= UNDETERMINED:
                confirmed += norm < self.best_norm * (1 + 10 * MARGIN)
        if self.best_norm < first:
            self.come_home()
            self.driver.objective.model.restart()
        return self.best_norm < first

    cdef void come_home(self) noexcept nogil:
        """Of the places that fit just as `best` does, takes the one most like the start.

        A draw can land on an alias of a frequency, a phase many turns away, or a negative width.
        """
        cdef double[3] periods = [2 * pi / self.pattern.spacing, 1 / self.pattern.spacing, 2 * pi]
        cdef double turns
        cdef Py_ssize_t j, k
        for j in range(self.driver.p if self.n_nonlinear <= MOST_TWINS else 0):
            for k in range(3):
                turns = round((self.best[j] - self.start[j] * (k == 2)) / periods[k])
                if turns:
                    self.try_twin(j, self.best[j] - turns * periods[k], j)
        for j in range(self.driver.p if self.n_nonlinear <= MOST_TWINS else 0):
            for k in range(self.driver.p):
                if self.best[j] * self.start[j] < 0:
                    self.try_twin(j, -self.best[j], (j + k) % self.driver.p)

    cdef void try_twin(self, Py_ssize_t j, double value, Py_ssize_t negated) noexcept nogil:
        """Gives parameter j this value, and another the opposite sign, if that costs nothing."""
        cdef Py_ssize_t k
        memcpy(self.changed, self.best, self.size)
        self.changed[negated] = -self.best[negated]
        self.changed[j] = value
        for k in range(self.driver.p):
            if self.projector.linear[k] and k in (j, negated) or not (
                self.driver.low[k] <= self.changed[k] <= self.driver.high[k]
            ):
                return
        if self.projector.project(self.changed, False) <= self.best_norm * (1 + MARGIN / 2):
            memcpy(self.best, self.changed, self.size)

    cdef void draw_candidate(self) noexcept nogil:
        """In turn: all drawn anew, the start improved, and the best with one parameter moved."""
        cdef int kind = self.round % 3, draw
        cdef Py_ssize_t j, moved = self.draw_parameter()
        cdef double norm, least = INFINITY
        memcpy(self.candidate, self.best if kind == 0 else self.start, self.size)
        for j in range(self.driver.p if kind == 1 else 0):
            if not self.projector.linear[j]:
                self.candidate[j] = self.draw_value(j)
        for draw in range(DRAWS):
            memcpy(self.changed, self.candidate, self.size)
            if kind == 0:
                self.changed[moved] = self.draw_value(moved)
            for _ in range(1 + draw % 2 if kind else draw % 2):
                j = self.draw_parameter()
                self.changed[j] = self.draw_value(j)
            norm = self.projector.project(self.changed, True)
            if norm < least:
                least = norm
                memcpy(self.candidate, self.changed, self.size)

    cdef Py_ssize_t draw_parameter(self) noexcept nogil:
        cdef Py_ssize_t j, left = <Py_ssize_t>self.uniform(0, self.n_nonlinear)
        for j in range(self.driver.p):
            left -= not self.projector.linear[j] and self.driver.low[j] < self.driver.high[j]
            if left < 0:
                return j
        return 0

    cdef double draw_value(self, Py_ssize_t j) noexcept nogil:
        """Like its start, or like a place along x, a width, a rate or a pure number."""
        cdef double low = self.driver.low[j], high = self.driver.high[j], start = self.start[j]
        cdef double value, most = INFINITY, sign = -1 if start < 0 else 1
        cdef int kind, axis = <int>self.uniform(0, 2)
        cdef double first = self.pattern.lowest[axis], span = self.pattern.highest[axis] - first
        if not self.driver.objective.model.eager:
            most = REACH * (fabs(start) or 1)
        for _ in range(8):
            kind = <int>self.uniform(0, 7)
            if kind == 0:
                value = first + span * self.uniform(0, 1)
            elif kind == 1:
                value = sign * span * pow(10, self.uniform(-2.3, 0.2))
            elif kind == 2:
                value = sign / span * pow(10, self.uniform(-0.2, 2))
            elif kind == 3:
                value = (sign if self.uniform(0, 3) > 1 else -sign) * pow(10, self.uniform(-1, 0.8))
            elif kind == 4 and isfinite(high - low):
                value = self.uniform(low, high)
            elif kind == 4 and first <= start <= first + span:
                value = start + span * self.uniform(-0.3, 0.3)
            elif kind == 5:
                value = start * pow(10, self.uniform(-0.5, 0.5))
            else:
                value = (start or 1) * pow(10, self.uniform(-2.5, 1.3))
            if low <= value <= high and fabs(value) < most and value != 0:
                return value
        return start

    cdef double uniform(self, double low, double high) noexcept nogil:
        """By Knuth's 64-bit congruential generator."""
        self.state = self.state * 6364136223846793005ULL + 1442695040888963407ULL
        return low + (high - low) * (self.state >> 11) * 2.0 ** -53
