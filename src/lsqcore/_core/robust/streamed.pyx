"""A linear problem whose rows are swept where they lie, and which any solver may solve."""

cimport cython

from lsqcore._core.linear.sweep cimport Sweeper, add_up_blocks, plan_sweeps, sweep
from lsqcore._core.linear.tile cimport Problem, Tile
from lsqcore._core.robust.linear cimport Linear
from lsqcore._core.robust.losses cimport Loss, is_family, loss_kernels
from lsqcore._core.robust.residuals cimport Passes, load_residuals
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
    sums[0] += (<Streamed>fit).score_residuals(problem, tile, tally)
    problem.kernels.factor.cross(tile.terms, problem.design.n_terms, tile.targets, 1, tile.rows,
                                 tile.ld, sums + 1, 0, False, &tile.ahead)


@cython.final
cdef class Streamed(Linear):
    """Residuals are in the user's units, times the roots of the scaled weights."""

    cdef Passes passes
    cdef Problem scaled
    cdef Sweeper sweeper
    cdef Watch watch
    cdef double stretch, level
    cdef const double* offsets
    cdef const double* ridge
    cdef double[::1] memory
    cdef unsigned char[::1] tiles
    cdef object solver, error, arrays, adopted

    def __init__(self, Loss loss, Py_ssize_t n_rows, Py_ssize_t nobs, Py_ssize_t p):
        cdef Arena arena = Arena(NULL, 64)
        if not 0 < nobs <= n_rows:
            raise ValueError("needs usable rows")
        self.begin(loss)
        self.n_rows, self.nobs, self.mass, self.p, self.unit = n_rows, nobs, nobs, p, 1
        self.problem, self.has_steps, self.history_size = &self.scaled, True, MOST_HISTORY
        self.plan(&arena)
        self.memory = np.empty(arena.used // 8)
        arena = arena_at(&self.memory[0])
        self.plan(&arena)

    cdef void plan(self, Arena* arena) noexcept:
        self.plan_rounds(self.n_rows, self.p, is_family(self.loss), arena)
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

    cdef inline double row_cost(self) noexcept nogil:
        return 4 + 0.6 * self.p

    cdef void plan_tiles(self, Arena* arena) noexcept:
        plan_sweeps(&self.scaled, self.p + 4, self.row_cost(),
                    threads_for(self.n_rows * self.row_cost()), &self.watch, arena, &self.sweeper)

    def forget_rounding(self):
        """The rows' values are now those of a start, and not of the adopted solution."""
        self.rounding = 0

    def evaluate(self):
        """Set the rows' values from the adopted solution."""
        with nogil:
            self.look(NULL, 1)
        raise_if_interrupted(&self.watch)

    def settle(self, solver, bint is_solved):
        """Run the driver. solver() must solve with `row_weights` and adopt the solution."""
        cdef Stop stop
        self.solver = solver
        with nogil:
            stop = self.run(is_solved)
        raise_if_interrupted(&self.watch)
        error, self.solver, self.error = self.error, None, None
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
        self.move(at)
        self.stretch, self.level = 1 / (self.target_scale * scale), 0
        if self.scaled.design.has_constant:  # taken off first, it spares the rest's digits
            self.level, self.against[0] = -self.against[0], 0
        self.scaled.scaling.offsets[self.scaled.data.n_inputs] = self.level
        if not sweep(&self.sweeper, &self.scaled, add_scores, <void*>self, self.p + 4,
                     self.row_cost()):
            return False
        add_up_blocks(&self.sweeper, self.p + 1)
        self.cost = self.sweeper.sums[0]
        self.project(self.sweeper.sums + 1)
        return True

    cdef double score_residuals(self, const Problem* problem, Tile* tile,
                                Tally* tally) noexcept nogil:
        load_residuals(problem, tile, tally, self.against, self.values)
        cdef double cost = loss_kernels().score(self.loss, tile.targets, tile.rows, self.stretch,
                                                tile.targets)
        if problem.data.weighting != UNWEIGHTED:
            problem.kernels.load.scale_rows(tile.targets, 1, tile.rows, tile.ld, tile.spare)
        return cost
