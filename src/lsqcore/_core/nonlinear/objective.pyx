"""Sweeps a curve's rows through the model into the triangle of [jacobian | residual]."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY, NAN, frexp, isfinite, ldexp, sqrt


from lsqcore._core.nonlinear.instructions cimport GROUP, TapeKernels
from lsqcore._core.nonlinear.memory cimport allocate
from lsqcore._core.nonlinear.step cimport length_of
from lsqcore._core.runtime.kernels cimport Triangle, active_kernels, aligned
from lsqcore._core.linear.survey cimport SOLVED, survey, survey_sums
from lsqcore._core.linear.sweep cimport plan_sweeps, sweep
from lsqcore._core.data.table cimport UNWEIGHTED
from lsqcore._core.linear.tile cimport COLUMNS, Design, Scaling, load_rows
from lsqcore._core.linear.triangle cimport merge, triangle_at, triangle_ld, triangle_size
from lsqcore._core.runtime.machine cimport interrupted, take, take_bytes

cdef double SAFE_SIZE = 2.0 ** 100  # for the sum of a column's magnitudes, and its inverse


cdef void visit(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                void* objective) noexcept nogil:
    (<Objective>objective).add_tile(tile, tally, sums)


cdef inline void pick_column(Block* block, Py_ssize_t column) noexcept nogil:
    block.values.start += column * block.values.column
    if block.mask.start != NULL:
        block.mask.start += column * block.mask.column
    block.columns = 1


@cython.final
cdef class Objective:
    """Each target of the table is a curve, and each block of inputs is one variable.

    Those blocks and the weights have one column, or one for each curve.
    """

    def __cinit__(self, Evaluator model not None, Table table not None, int most_threads):
        cdef Arena arena = Arena(NULL, 0)
        cdef Py_ssize_t p = model.n_params, m = 0, n_columns = 0
        while n_columns < table.data.n_inputs:
            if table.data.blocks[m].columns not in (1, table.data.n_targets):
                raise ValueError("the inputs do not suit the targets")
            n_columns += table.data.blocks[m].columns
            m += 1
        model.check_rows(m, table.data.n_rows)
        if table.data.weighting != UNWEIGHTED:
            if table.data.weights.columns not in (1, table.data.n_targets):
                raise ValueError("the weights do not suit the targets")
        self.model, self.table, self.p, self.ld = model, table, p, triangle_ld(p)
        self.row_cost = model.row_cost + 0.5 * (m + p + 1) + 0.05 * p * (p + 2)
        self.problem.kernels, self.problem.data = active_kernels(), table.data
        self.problem.data.n_inputs, self.problem.data.n_targets = m, 1
        # Inputs take the place of terms, but each block's triangle is that of the parameters.
        self.problem.design = Design(COLUMNS, m, max(m, p), False, False, NULL, NULL)
        self.plan(&arena, most_threads)
        self.block = allocate(&arena)
        self.plan(&arena, most_threads)

    def __dealloc__(self):
        PyMem_Free(self.block)

    cdef void plan(self, Arena* arena, int most_threads) noexcept:
        cdef Data* data = &self.problem.data
        cdef Py_ssize_t i, p = self.p, width = data.n_inputs + 1
        cdef Py_ssize_t n_sums = max(triangle_size(p, 1) + p + 2, survey_sums(&self.problem))
        cdef Desk desk
        plan_sweeps(&self.problem, n_sums, self.row_cost, most_threads, NULL, arena, &self.sweeper)
        data.blocks = <Block*>take_bytes(arena, self.table.data.n_blocks * sizeof(Block))
        self.problem.scaling = Scaling(take(arena, width), take(arena, width), take(arena, width),
                                       1)
        self.scales = take(arena, p + 1)
        self.desks = <Desk*>take_bytes(arena, self.sweeper.most_threads * sizeof(Desk))
        self.tile_ld = self.model.tile_rows + GROUP
        for i in range(self.sweeper.most_threads):
            desk = Desk(take(arena, self.model.memory_size), take(arena, (p + 1) * self.tile_ld),
                        take(arena, self.tile_ld), take(arena, self.tile_ld),
                        take(arena, self.tile_ld))
            if arena.base != NULL:
                self.desks[i] = desk
                self.sweeper.tiles[i].capacity = min(self.sweeper.tiles[i].capacity,
                                                     self.model.tile_rows)

    cdef void turn_to(self, Py_ssize_t member) noexcept nogil:
        """Reads another curve from now on, unchecked and in the scaling of the last."""
        cdef const Data* whole = &self.table.data
        cdef Data* data = &self.problem.data
        cdef Py_ssize_t i = 0, column = member
        while i < data.n_inputs:
            data.blocks[i] = whole.blocks[i]
            if whole.blocks[i].columns > 1:
                pick_column(&data.blocks[i], member)
            i += 1
        data.n_blocks = i + 1
        while column >= whole.blocks[i].columns:
            column -= whole.blocks[i].columns
            i += 1
        data.blocks[data.n_blocks - 1], data.weights = whole.blocks[i], whole.weights
        pick_column(&data.blocks[data.n_blocks - 1], column)
        if data.weighting != UNWEIGHTED and data.weights.columns > 1:
            pick_column(&data.weights, member)
        for i in range(self.p + 1):
            self.scales[i] = 1
        self.sweeper.watch = self.watch if self.thread == 0 else NULL
        self.has_tile = self.is_reweighted = False
        self.ceiling = INFINITY

    cdef Outcome select(self, Py_ssize_t member) noexcept nogil:
        """Turns to one curve, and checks its rows."""
        cdef Data* data = &self.problem.data
        cdef Scaling* scaling = &self.problem.scaling
        cdef Py_ssize_t i, j, at = 0
        cdef double[2 * GROUP] constant
        self.turn_to(member)
        cdef Outcome outcome = survey(&self.sweeper, &self.problem)
        if outcome != SOLVED:
            return outcome
        self.tally = self.sweeper.tally
        self.lowest = self.sweeper.sums[1] + data.blocks[0].origin
        self.highest = self.sweeper.sums[2] + data.blocks[0].origin
        for i in range(data.n_blocks):  # the model takes the user's own units
            for _ in range(data.blocks[i].columns):
                scaling.scales[at], scaling.offsets[at] = 1, -data.blocks[i].origin
                at += 1
        self.model.restart()
        self.data_norm = self.reduce(SPREAD, NULL, constant)
        for j in range(self.p + 1):
            self.scales[j] = 1
        return SOLVED

    cdef bint stopped(self) noexcept nogil:
        return self.model.failed or interrupted(self.watch, self.thread, 1000)

    cdef double norm_at(self, const double* params, double* triangle) noexcept nogil:
        """The length of the residuals, or NaN. A model may fill the triangle at the same time."""
        cdef Py_ssize_t j
        for j in range(self.p):
            if not isfinite(params[j]):  # a step overflowed
                self.has_values = False
                return NAN
        self.model.move_to(params)
        return self.reduce(TRIANGLE if self.model.eager and triangle else NORM, params, triangle)

    cdef bint linearize(self, const double* params, const double* low, const double* high,
                        double* triangle) noexcept nogil:
        """Completes the triangle after `norm_at`. False if a derivative is not finite."""
        if self.model.eager:
            return True
        self.model.differentiate(params, low, high)
        return isfinite(self.reduce(TRIANGLE, params, triangle))

    cdef double find_residuals(self, const double* params) noexcept nogil:
        """Fills `residuals`, and returns the length of the weighted values."""
        self.model.move_to(params)
        return self.reduce(RESIDUALS, params, NULL)

    cdef void aim(self, Goal goal, const double* params) noexcept nogil:
        cdef int i
        self.goal = goal
        for i in range(self.sweeper.most_threads if goal != SPREAD else 0):
            self.model.note_scale(self.desks[i].memory, self.problem.scaling.root_scale)
            self.model.ready(self.desks[i].memory, params)

    cdef double reduce(self, Goal goal, const double* params, double* triangle) noexcept nogil:
        """Sweeps, and returns the length of the last column. `triangle` gets [R | Q'r]."""
        cdef Py_ssize_t p = self.p if goal == TRIANGLE else goal == SPREAD
        cdef Py_ssize_t i, j, size = triangle_size(p, 1), first = self.p - p
        cdef Triangle total = triangle_at(self.sweeper.sums, p, 1), other
        cdef double* sizes = self.sweeper.sums + size
        cdef double* sums
        cdef double explained, inverse
        self.aim(goal, params)
        for attempt in range(4):
            if not sweep(&self.sweeper, &self.problem, visit, <void*>self, size + p + 1,
                         self.row_cost):
                return NAN
            for i in range(1, self.sweeper.n_blocks):
                sums = self.sweeper.sums + i * self.sweeper.stride
                other = triangle_at(sums, p, 1)
                merge(self.problem.kernels.factor, &total, &other, self.desks[0].columns,
                      self.model.tile_rows, self.tile_ld)
                for j in range(p + 1):
                    sizes[j] += sums[size + j]
            if attempt == 3 or not self.rescale(first, sizes):
                break
        self.has_values = isfinite(sizes[p])
        for j in range(p + 1):
            if not isfinite(sizes[j]):
                return NAN
        for j in range(p + 1 if p else 0):
            inverse = 1 / self.scales[first + j]
            for i in range(total.ld):
                triangle[j * total.ld + i] = total.r[j * total.ld + i] * inverse
        if goal == SPREAD:
            self.spread = sqrt(total.squares[0]) / self.scales[self.p]
        explained = length_of(total.r + p * total.ld, p)
        return sqrt(total.squares[0] + explained * explained) / self.scales[self.p]

    cdef bint rescale(self, Py_ssize_t first, const double* sizes) noexcept nogil:
        """Whether a column's scale had to change, so that the sweep must be done again."""
        cdef Py_ssize_t j
        cdef bint changed = False
        cdef double size, scale
        cdef int exponent
        for j in range(first, self.p + 1):
            size, scale = sizes[j - first], self.scales[j]
            if 1 / SAFE_SIZE < size < SAFE_SIZE:
                continue
            if size == 0 or not isfinite(size):  # which the old scale may be to blame for
                scale = max(scale, 1.0) if size == 0 else min(scale, 1.0)
            else:
                frexp(size, &exponent)
                scale = max(2.0 ** -1000, min(ldexp(scale, -exponent), 2.0 ** 1000))
            changed |= scale != self.scales[j]
            self.scales[j] = scale
        return changed

    cdef Desk* desk_of(self, const Tile* tile) noexcept nogil:
        cdef int i
        for i in range(1, self.sweeper.most_threads):
            if self.sweeper.tiles[i].terms == tile.terms:
                return self.desks + i
        return self.desks

    cdef void add_tile(self, Tile* tile, Tally* tally, double* sums) noexcept nogil:
        cdef const TapeKernels* kernels = self.model.kernels
        cdef Py_ssize_t i, p = self.p if self.goal == TRIANGLE else self.goal == SPREAD
        cdef Triangle triangle = triangle_at(sums, p, 1)
        cdef double* sizes = sums + triangle_size(p, 1)
        cdef Desk* desk = self.desk_of(tile)
        cdef const double* weights
        cdef const double* values = NULL
        cdef const double* targets = tile.targets
        cdef double* residuals
        cdef double scale = self.scales[self.p], most
        residuals = desk.columns + p * self.tile_ld
        tile.rows = aligned(tile.run.count)
        if not self.has_tile:
            load_rows(&self.problem, tile, tally, True)
        weights = tile.keep
        if self.problem.data.weighting != UNWEIGHTED:
            if not self.has_tile:
                self.problem.kernels.load.roots(tile.weights, tile.rows, desk.roots)
            weights = desk.roots
        if self.ceiling < INFINITY:
            for i in range(tile.rows):
                most = self.ceiling / weights[i]
                desk.targets[i] = max(-most, min(targets[i], most))
            targets = desk.targets

        if self.goal == SPREAD:
            self.model.note_weights(tile, weights)
            sizes[0] += kernels.weigh(desk.columns, tile.keep, -1, self.scales[self.p - 1], weights,
                                      tile.rows)
            sizes[1] += kernels.weigh(residuals, targets, -1, scale, weights, tile.rows)
        else:
            values = self.model.values(desk.memory, tile, NULL if self.has_tile else tile.inputs)
            if tile.run.count == self.problem.data.n_rows:
                self.has_tile = True
        if self.goal == RESIDUALS:
            sizes[0] += kernels.weigh(residuals, values, -1, scale, weights, tile.rows)
            for i in range(tile.run.count):
                self.residuals[tile.run.start + i] = (
                    (targets[i] - values[i]) * weights[i] if weights[i] else NAN
                )
        elif self.goal != SPREAD:
            if self.is_reweighted:
                kernels.weigh(desk.weights, self.robust_roots + tile.run.start, -1, 1, weights,
                              tile.rows)
                weights = desk.weights
            sizes[p] += kernels.weigh_difference(residuals, targets, values, scale, weights,
                                                 tile.rows)
        if self.goal == TRIANGLE:
            self.model.derivatives(desk.memory, tile, self.scales, weights, desk.columns,
                                   self.tile_ld, sizes)
        self.problem.kernels.factor.householder(desk.columns, tile.rows, self.tile_ld, &triangle,
                                                &tile.ahead)
