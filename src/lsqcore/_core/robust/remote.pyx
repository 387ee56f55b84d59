"""A problem whose rows only Python can reach, such as those on Dask's workers."""

cimport cython
from libc.math cimport NAN

from lsqcore._core.linear.tile cimport Problem
from lsqcore._core.robust.linear cimport Linear
from lsqcore._core.robust.losses cimport Drift, Loss, Moments, loss_kernels
from lsqcore._core.robust.residuals cimport Passes
from lsqcore._core.robust.reweighting cimport Stop
from lsqcore._core.robust.scale cimport as_scale
from lsqcore._core.robust.ties cimport Residuals, scale_of_ties
from lsqcore._core.runtime.machine cimport Arena, arena_at, take

import numpy as np

cdef enum:
    MOST_HISTORY = 8192


@cython.final
cdef class Remote(Linear):
    """Asks `rows` what the driver would read from arrays. remote.pyi lists the questions."""

    cdef Problem terms
    cdef double[::1] memory
    cdef object rows, error, adopted

    def __init__(self, Loss loss, Py_ssize_t nobs, Py_ssize_t p, bint has_constant):
        """With no terms, there are no looks between the solves."""
        cdef Arena arena = Arena(NULL, 64)
        self.begin(loss)
        self.nobs, self.mass, self.p, self.has_steps = nobs, nobs, p, p > 0
        self.problem, self.terms.design.has_constant = &self.terms, has_constant
        self.plan(&arena)
        self.memory = np.empty(arena.used // 8)
        arena = arena_at(&self.memory[0])
        self.plan(&arena)

    cdef void plan(self, Arena* arena) noexcept:
        self.plan_rounds(0, self.p, False, arena)
        self.solution, self.against = take(arena, self.p), take(arena, self.p)
        self.history, self.history_size = take(arena, MOST_HISTORY), MOST_HISTORY

    cdef copied(self, const double* first, Py_ssize_t count):
        cdef Py_ssize_t start = first - &self.memory[0]
        return self.memory.base[start:start + count].copy()

    @property
    def costs(self):
        return self.copied(self.history, min(self.n_looks, self.history_size))

    def adopt(self, const double[:] beta not None, root, double target_scale, double weight):
        """As Streamed.adopt."""
        cdef const double[:, ::1] rows = np.array(root, order="C")
        cdef Py_ssize_t j
        if not self.p == beta.shape[0] == rows.shape[0] >= rows.shape[1]:
            raise ValueError("the solution does not suit the terms")
        self.adopted, self.rank, self.root_ld = rows, rows.shape[1], rows.shape[1]
        self.root, self.target_scale = &rows[0, 0] if self.rank else NULL, target_scale
        for j in range(self.p):
            self.solution[j] = beta[j]
        self.gauge_rounding(weight, 0)

    def observe(self, double mass, double cost_before, bint may_separate, double goal,
                double near_goal):
        """As Streamed.observe."""
        self.mass, self.cost_before = mass, cost_before
        self.may_separate, self.goal, self.near_goal = may_separate, goal, near_goal

    def settle(self, rows, bint is_solved):
        cdef Stop stop
        if is_solved and self.has_steps and self.adopted is None:
            raise ValueError("there is nothing to look at")
        self.rows = rows
        with nogil:
            stop = self.run(is_solved)
        error, self.rows, self.error = self.error, None, None
        if error is not None:
            raise error
        return stop

    def noise_level(self, bint knows_sigma, sums):
        """From the total of each block's moments_of."""
        cdef Moments moments = Moments(sums[0], sums[1], sums[2], sums[3])
        return self.noise_from(&moments, knows_sigma)

    cdef ask(self, str question, tuple arguments, otherwise):
        """After an error, which `settle` raises, the driver only has to find its way out."""
        if self.error is None:
            try:
                return getattr(self.rows, question)(*arguments)
            except BaseException as error:
                self.error = error
        return otherwise

    cdef bint look(self, const double* at, double scale) noexcept nogil:
        self.move(at)
        with gil:
            answer = self.ask("look", (-self.copied(self.against, self.p), scale), None)
            if answer is None:
                return False
            self.cost = answer[0]
            if self.has_steps:
                self.project_array(answer[1])
        return True

    cdef void project_array(self, const double[::1] gradient) noexcept:
        self.project(&gradient[0])

    cdef bint solve(self) noexcept nogil:
        with gil:
            self.ask("solve", (self.scale,), None)
            return self.error is None

    cdef double median_scale(self, double guess) noexcept nogil:
        with gil:
            return as_scale(self.ask("median", (), NAN))

    cdef double tied_scale(self) noexcept nogil:
        with gil:
            return self.ask("tied_scale", (self.measured, self.rank), 0)

    cdef double least_target(self) noexcept nogil:
        with gil:
            return self.ask("least_target", (), 0)

    cdef void weigh(self, bint hurries) noexcept nogil:
        pass

    cdef double squared_move(self) noexcept nogil:
        with gil:
            return self.ask("squared_move", (), NAN)

    cdef double halve(self) noexcept nogil:
        with gil:
            return self.ask("halve", (), NAN)

    cdef Drift drift(self) noexcept nogil:
        with gil:
            reach, stray = self.ask("drift", (), (0, 0))
            return Drift(reach, stray)


MEDIAN_PER_SCALE = 1 / as_scale(1)


def moments_of(Loss loss, const double[::1] residuals not None, double scale):
    cdef Moments sums = loss_kernels().moments(loss, &residuals[0], residuals.shape[0], 1 / scale)
    return np.array([sums.squared_scores, sums.curvatures, sums.squared_curvatures, sums.weights])


def tied_scale_of(Passes passes not None, const double[::1] residuals not None, double scale,
                  Py_ssize_t rank):
    """As scale_of_ties, for a table whose rows are all usable."""
    cdef Residuals rows = Residuals(&passes.problem, &residuals[0], 1, residuals.shape[0])
    passes.check_rows(residuals.shape[0])
    return scale_of_ties(&rows, scale, rank)
