"""A linear problem whose rows are swept where they lie, and which any solver may solve."""

cimport cython
from libc.string cimport memcpy, memset

from lsqcore._core.linear.sweep cimport Sweeper, add_up_blocks, plan_sweeps, sweep
from lsqcore._core.linear.tile cimport Problem, Tile
from lsqcore._core.robust.anderson cimport add
from lsqcore._core.robust.linear cimport Linear
from lsqcore._core.robust.losses cimport Loss, Outcomes, is_family, loss_kernels
from lsqcore._core.robust.residuals cimport Passes, load_residuals, load_terms
from lsqcore._core.robust.reweighting cimport FAILED, Stop
from lsqcore._core.data.table cimport UNWEIGHTED
from lsqcore._core.runtime.kernels cimport Tally
from lsqcore._core.runtime.machine cimport (
    Arena, Watch, arena_at, raise_if_interrupted, take, threads_for,
)

import numpy as np

cdef enum:
    MOST_HISTORY = 8192


cdef void add_scores(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                     void* fit) noexcept nogil:
    """sums = [cost, terms.T @ weighted scores]"""
    if is_family((<Streamed>fit).loss):
        sums[0] += (<Streamed>fit).score_family(problem, tile, tally)
    else:
        sums[0] += (<Streamed>fit).score_residuals(problem, tile, tally)
    problem.kernels.factor.cross(tile.terms, problem.design.n_terms, tile.targets, 1, tile.rows,
                                 tile.ld, sums + 1, 0, False, &tile.ahead)


cdef const double* first_of(const double[::1] values) except? NULL:
    if values is None:
        return NULL
    return &values[0]


@cython.final
cdef class Streamed(Linear):
    """Residuals are in the user's units, times the roots of the scaled weights."""

    cdef Passes passes
    cdef Problem scaled
    cdef Sweeper sweeper
    cdef Watch watch
    cdef double stretch, level
    cdef const double* offsets
    cdef const double[::1] ridge
    cdef double[::1] memory
    cdef unsigned char[::1] tiles
    cdef object solver, evaluator, error, family, adopted

    def __init__(self, Loss loss, Py_ssize_t n_rows, Py_ssize_t nobs, Py_ssize_t p):
        """With no terms, `settle` takes an evaluator in place of adopted solutions."""
        cdef Arena arena = Arena(NULL, 64)
        if not 0 < nobs <= n_rows:
            raise ValueError("needs usable rows")
        self.begin(loss)
        self.ridge, self.tiles = None, None
        self.n_rows, self.nobs, self.mass, self.p, self.unit = n_rows, nobs, nobs, p, 1
        self.problem, self.has_steps, self.history_size = &self.scaled, p > 0, MOST_HISTORY
        self.plan(&arena)
        self.memory = np.empty(arena.used // 8)
        arena = arena_at(&self.memory[0])
        self.plan(&arena)

    cdef void plan(self, Arena* arena) noexcept:
        self.plan_rounds(self.n_rows, self.p, is_family(self.loss) or not self.has_steps, arena)
        self.solution, self.against = take(arena, self.p), take(arena, self.p)
        self.history = take(arena, MOST_HISTORY)

    cdef view(self, const double* first, Py_ssize_t count):
        cdef Py_ssize_t start = first - &self.memory[0]
        return self.memory.base[start:start + count]

    @property
    def row_values(self):
        return self.view(self.values, self.n_rows)

    @property
    def row_weights(self):
        return self.view(self.weights, self.n_rows)

    @property
    def row_scratch(self):
        return self.view(self.scratch, self.n_rows)

    @property
    def values_before(self):
        return self.view(self.before, self.n_rows)

    def observe(self, family, double mass, double cost_before, bint may_separate, double goal,
                double near_goal):
        """A Family's rows, the sum of their working weights, and the cost at `values_before`."""
        if len(family.y) != self.n_rows or family.loss != self.loss:
            raise ValueError("the family does not suit the problem")
        self.family, self.y, self.own_weights = family, first_of(family.y), first_of(family.weights)
        self.offsets, self.mass, self.cost_before = first_of(family.offsets), mass, cost_before
        self.may_separate, self.goal, self.near_goal = may_separate, goal, near_goal

    def penalise(self, const double[::1] ridge not None):
        """Add sum(ridge * beta ** 2) to a family's cost, for the adopted solution's beta."""
        if ridge.shape[0] != self.p:
            raise ValueError("the penalty does not suit the terms")
        self.ridge = ridge

    @property
    def costs(self):
        return self.view(self.history, min(self.n_looks, self.history_size))

    def noise_level(self, bint knows_sigma):
        cdef double level
        with nogil:
            level = self.noise(knows_sigma)
        return level

    def adopt(self, Passes passes not None, const double[:] beta not None, root, double weight):
        """Work from this solution. `root` is that of its weighted terms.

        `weight` is a typical root of the rows' own weights.
        """
        cdef const double[:, ::1] rows = np.array(root, order="C")
        cdef Arena arena = Arena(NULL, 63)
        cdef Py_ssize_t j
        passes.check_rows(self.n_rows)
        if not self.p == beta.shape[0] == rows.shape[0] == passes.problem.design.n_terms or (
            rows.shape[1] > self.p
        ):
            raise ValueError("the solution does not suit the terms")
        self.passes, self.scaled, self.adopted = passes, passes.problem, rows
        self.root, self.rank = &rows[0, 0] if rows.shape[1] else NULL, rows.shape[1]
        self.root_ld = self.rank
        self.target_scale = self.scaled.scaling.scales[self.scaled.data.n_inputs]
        for j in range(self.p):
            self.solution[j] = beta[j]
        self.gauge_rounding(weight, 0)
        self.plan_tiles(&arena)
        if self.tiles is None or <size_t>self.tiles.shape[0] < arena.used:
            self.tiles = np.empty(arena.used, np.uint8)
        arena = arena_at(&self.tiles[0])
        self.plan_tiles(&arena)

    def rest_on(self, Passes passes not None, Py_ssize_t rank, double rounding):
        """What a robust loss needs of a problem with no terms to adopt a solution for."""
        passes.check_rows(self.n_rows)
        if self.has_steps:
            raise ValueError("this problem adopts its solutions")
        self.passes, self.scaled, self.rank = passes, passes.problem, rank
        self.rounding = self.blur = rounding

    cdef inline double row_cost(self) noexcept nogil:
        return 4 + 0.6 * self.p

    cdef void plan_tiles(self, Arena* arena) noexcept:
        plan_sweeps(&self.scaled, self.p + 4, self.row_cost(),
                    threads_for(self.n_rows * self.row_cost()), &self.watch, arena, &self.sweeper)

    def look_once(self, double scale):
        """The cost and terms.T @ scores at the adopted solution, which sets `row_values`."""
        cdef double[::1] gradient = np.empty(self.p)
        if self.passes is None or is_family(self.loss) and self.family is None:
            raise ValueError("there is nothing to look at")
        with nogil:
            self.sweep_rows(NULL, scale)
        raise_if_interrupted(&self.watch)
        memcpy(&gradient[0], self.sweeper.sums + 1, self.p * sizeof(double))
        return self.cost, gradient.base

    def settle(self, solver, bint is_solved, evaluator=None):
        """Run the driver. solver() must solve the weighted problem, and adopt the solution.

        Or else evaluator() must write the solution's `row_values`, and return their cost.
        """
        cdef Stop stop
        if (self.passes is None if self.has_steps else evaluator is None) or (
            is_family(self.loss) and self.family is None
        ):
            raise ValueError("there is nothing to look at")
        self.solver, self.evaluator = solver, evaluator
        with nogil:
            stop = self.run(is_solved)
        raise_if_interrupted(&self.watch)
        error, self.solver, self.evaluator, self.error = self.error, None, None, None
        if stop == FAILED:
            raise error
        return stop

    cdef bint solve(self) noexcept nogil:
        with gil:
            try:
                self.solver()
            except BaseException as error:
                self.error = error
            return self.error is None

    cdef bint look(self, const double* at, double scale) noexcept nogil:
        if self.has_steps:
            return self.sweep_rows(at, scale)
        with gil:
            try:
                self.cost = self.evaluator()
            except BaseException as error:
                self.error = error
            return self.error is None

    cdef bint sweep_rows(self, const double* at, double scale) noexcept nogil:
        cdef double* gradient = self.sweeper.sums + 1
        cdef Py_ssize_t j
        self.move(at)
        self.stretch, self.level = 1 / (self.target_scale * scale), 0
        if self.scaled.design.has_constant:  # taken off first, it spares the rest's digits
            self.level, self.against[0] = -self.against[0], 0
        self.scaled.scaling.offsets[self.scaled.data.n_inputs] = self.level
        if not sweep(&self.sweeper, &self.scaled, add_scores, <void*>self, self.p + 4,
                     self.row_cost()):
            return False
        add_up_blocks(&self.sweeper, self.p + 1)
        self.penalty = 0
        for j in range(self.p if self.ridge is not None else 0):
            self.penalty += self.ridge[j] * self.against[j] * self.against[j]
            gradient[j] += self.ridge[j] * self.against[j] * self.target_scale
        self.cost = self.sweeper.sums[0] + self.penalty
        self.project(gradient)
        return True

    cdef double score_residuals(self, const Problem* problem, Tile* tile,
                                Tally* tally) noexcept nogil:
        load_residuals(problem, tile, tally, self.against, self.values)
        cdef double cost = loss_kernels().score(self.loss, tile.targets, tile.rows, self.stretch,
                                                tile.targets)
        if problem.data.weighting != UNWEIGHTED:
            problem.kernels.load.scale_rows(tile.targets, 1, tile.rows, tile.ld, tile.spare)
        return cost

    cdef double score_family(self, const Problem* problem, Tile* tile, Tally* tally) noexcept nogil:
        cdef Outcomes rows = self.outcomes(tile.run.start, tile.run.count)
        cdef double* eta = self.values + tile.run.start
        cdef double unit = -1 / self.target_scale
        load_terms(problem, tile, tally)
        memset(tile.targets, 0, tile.rows * sizeof(double))
        problem.kernels.factor.combine(tile.terms, self.p, tile.rows, tile.ld, self.against,
                                       tile.targets)
        problem.kernels.load.pack_column(tile.targets, rows.count, unit, self.level * unit, eta)
        if self.offsets != NULL:
            add(eta, 1, self.offsets + tile.run.start, rows.count)
        return loss_kernels().family_score(&rows, tile.targets)
