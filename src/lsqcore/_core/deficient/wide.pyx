"""A fit with more terms than rows, whose scaled rows stand in place of a triangle."""

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from lsqcore._core.data.table cimport Block, Table, double_block
from lsqcore._core.elimination.arrays cimport new_bytes
from lsqcore._core.linear.fitting cimport describe
from lsqcore._core.linear.products cimport load_in_pieces, load_terms
from lsqcore._core.linear.solver cimport Solver, plan_results, plan_solver, read_origins
from lsqcore._core.linear.survey cimport SOLVED, Outcome, survey, survey_sums
from lsqcore._core.linear.sweep cimport Sweeper, plan_sweeps, sweep
from lsqcore._core.linear.tile cimport COLUMNS, Design, Problem, Scaling, Terms, Tile, weigh
from lsqcore._core.linear.transposed cimport Systems, are_few, scratch_for, solve_transposed
from lsqcore._core.linear.units cimport count_expansions, expand_in_powers, to_user_units
from lsqcore._core.runtime.kernels cimport FactorKernels, Pair, Tally, active_kernels, aligned
from lsqcore._core.runtime.machine cimport (
    Arena, Watch, arena_at, raise_if_interrupted, take, threads_for,
)

from lsqcore._core.linear.solver import NOISE_ROUNDINGS

cnp.import_array()

cdef double NOISE = NOISE_ROUNDINGS * DBL_EPSILON
# Up to this condition, refining from a Gram factor is quicker than finding Householder's.
cdef double GRAM_LIMIT = 1e5
cdef double SMALLEST_UNIT = 1e-60

# Column-major: the weighted [terms | targets] of the usable rows, padded with zeros.
cdef struct Rows:
    double* values
    Py_ssize_t count, ld

cdef struct Room:
    Solver solver
    Block block
    Systems systems
    double* units  # for each input, from its scale to the user's times a common power of two
    double* probe
    Pair* beta
    Pair* expansions


cdef void append_rows(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                      void* argument) noexcept nogil:
    cdef Rows* rows = <Rows*>argument
    cdef Py_ssize_t i, j, end = rows.count
    cdef double* column
    load_in_pieces(load_terms, problem, tile, tally, threads_for(INFINITY))
    weigh(problem, tile)
    for j in range(problem.design.n_terms + problem.data.n_targets):
        column, end = rows.values + j * rows.ld, rows.count
        if tile.ones >= 0:
            memcpy(column + end, tile.terms + j * tile.ld, tile.run.count * sizeof(double))
            end += tile.run.count
        for i in range(tile.run.count if tile.ones < 0 else 0):
            if tile.keep[i] and end < rows.ld:
                column[end] = tile.terms[j * tile.ld + i]
                end += 1
    rows.count = end


cdef inline double scattered(uint64_t index) noexcept nogil:
    """Between 1 and 2 in size, in no pattern that data could share."""
    index = (index + 1) * 0x9E3779B97F4A7C15ULL
    index = (index ^ index >> 31) * 0xBF58476D1CE4E5B9ULL
    return (1 + (index >> 12) / 4503599627370496.0) * (1 if index & 2048 else -1)


cdef cnp.ndarray zeros(cnp.npy_intp count, cnp.npy_intp length):
    cdef cnp.npy_intp[2] shape = [count, length]
    return cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)


@cython.final
cdef class WideRows:
    """A copy of a table's usable rows. The rest is valid only if `outcome` is SOLVED."""

    cdef readonly int outcome
    #: What `solve` found. The condition is that of the rows, each scaled to a norm of 1.
    cdef readonly object coef, beta
    cdef readonly bint moves_intercept
    cdef readonly double condition
    cdef Terms terms
    cdef Scaling scaling
    cdef Tally tally
    cdef Rows rows
    cdef Py_ssize_t m, p, k
    cdef cnp.ndarray columns, facts
    cdef double* origins
    cdef double* noise
    cdef double* norms  # of the terms, below the constant's row

    def __init__(self, Table table not None, Terms terms not None):
        cdef Py_ssize_t n = table.data.n_rows, m = table.data.n_inputs, k = table.data.n_targets
        cdef Py_ssize_t width = m + k + 1
        cdef Watch watch = Watch(False, 0, 0)
        cdef Arena arena = Arena(NULL, 63)
        cdef Sweeper sweeper
        if m != terms.design.n_inputs or terms.design.basis != COLUMNS or n == 0:
            raise ValueError("the table does not suit the terms")
        self.terms, self.m, self.p, self.k = terms, m, terms.design.n_terms, k
        self.facts, self.columns = zeros(6, width), zeros(self.p + k, aligned(n))
        cdef double* facts = <double*>cnp.PyArray_DATA(self.facts)
        self.origins, self.noise = facts + 3 * width, facts + 4 * width
        self.norms = facts + 5 * width
        self.rows = Rows(<double*>cnp.PyArray_DATA(self.columns), 0, aligned(n))
        cdef Problem problem = Problem(active_kernels(), table.data, terms.design,
                                       Scaling(facts, facts + width, facts + 2 * width, 1))
        # At no cost there is one block, which keeps the rows in order.
        plan_sweeps(&problem, survey_sums(&problem), 0, 1, &watch, &arena, &sweeper)
        scratch = new_bytes(arena.used)
        arena = arena_at(cnp.PyArray_DATA(scratch))
        with nogil:
            plan_sweeps(&problem, survey_sums(&problem), 0, 1, &watch, &arena, &sweeper)
            self.outcome = survey(&sweeper, &problem)
            self.scaling, self.tally = problem.scaling, sweeper.tally
            read_origins(&problem, self.origins)
            if self.outcome == SOLVED and sweep(&sweeper, &problem, append_rows, &self.rows, 0, m):
                self.take_out_constant()
        raise_if_interrupted(&watch)

    cdef inline double* column(self, Py_ssize_t j) noexcept nogil:
        return self.rows.values + j * self.rows.ld

    cdef void take_out_constant(self) noexcept nogil:
        """One reflection leaves it in the first row alone, as it is in R. Also sets the noise."""
        cdef const FactorKernels* kernels = active_kernels().factor
        cdef Py_ssize_t j, ld = self.rows.ld, first = self.p - self.m
        cdef double* mirror = self.column(0)
        cdef double* column
        cdef double loss, level, root_n = sqrt(kernels.dot(mirror, mirror, ld))
        mirror[0] += first * root_n
        for j in range(first, self.p + self.k):
            column, level = self.column(j), 0
            if first:
                loss = -kernels.dot(mirror, column, ld) / (root_n * mirror[0])
                kernels.combine(mirror, 1, ld, 0, &loss, column)
                level, column[0] = column[0], 0
            self.norms[j] = sqrt(kernels.dot(column, column, ld))
            self.noise[j] = NOISE * sqrt(self.norms[j] * self.norms[j] + level * level)
            if first:
                self.noise[j] += DBL_EPSILON * fabs(self.scaling.offsets[j - 1]) * root_n / 2
                column[0] = level
        if first:
            memset(mirror, 0, ld * sizeof(double))
            mirror[0], self.noise[0] = -root_n, NOISE * root_n

    def fields(self):
        """Those of a Factor."""
        cdef Py_ssize_t m = self.m, k = self.k
        fields = describe(COLUMNS, &self.tally, self.scaling.root_scale)
        fields["scales"], fields["offsets"] = self.facts[:2, :m + k]
        fields["stretches"], fields["origins"] = self.facts[2:4, :m]
        fields["r"], fields["rounding"] = self.columns.T[:self.rows.count], self.facts[4, :self.p]
        fields["rss"], fields["has_constant"] = zeros(1, k)[0], self.p > m
        return fields

    @property
    def n_rows(self):
        return self.rows.count

    cdef void plan(self, Room* room, int threads, Watch* watch, Arena* arena) noexcept nogil:
        cdef Py_ssize_t m = self.m, first = self.p - m, n = self.rows.count - first
        cdef Py_ssize_t count = self.k + 1
        cdef Problem* problem = &room.solver.problem
        memset(room, 0, sizeof(Room))
        room.block = double_block(self.column(first) + first, n, self.rows.ld, 1)
        problem.kernels = active_kernels()
        problem.design = Design(COLUMNS, n, n, False, False, NULL, NULL)
        problem.data.blocks, problem.data.n_blocks, problem.data.n_inputs = &room.block, 1, n
        problem.data.n_rows = problem.data.line_length = m
        room.solver.results = plan_results(n, n, 0, arena)
        plan_solver(&room.solver, threads, watch, arena)
        room.systems = Systems(count, take(arena, count * n), take(arena, count * m),
                               take(arena, scratch_for(n, count)))
        room.units, room.probe = take(arena, m), take(arena, m)
        room.beta = <Pair*>take(arena, 2 * self.p)
        room.expansions = <Pair*>take(arena, 2 * count_expansions(&self.terms.design))

    def solve(self):
        """Find the solution of least norm. False unless the rows are clearly independent, and
        determine no slope.
        """
        cdef Py_ssize_t n = self.rows.count - (self.p - self.m)
        cdef int threads = threads_for(<double>n * n * self.m)
        cdef Watch watch = Watch(False, 0, 0)
        cdef Arena arena = Arena(NULL, 63)
        cdef bint solved
        cdef Room room
        if not (0 < n < self.m and are_few(self.k + 1, n)):
            return False
        self.plan(&room, threads, &watch, &arena)
        scratch, coef, beta = new_bytes(arena.used), zeros(self.k, self.p), zeros(self.k, self.p)
        arena = arena_at(cnp.PyArray_DATA(scratch))
        cdef double* coefs = <double*>cnp.PyArray_DATA(coef)
        cdef double* betas = <double*>cnp.PyArray_DATA(beta)
        with nogil:
            self.plan(&room, threads, &watch, &arena)
            solved = self.solve_in(&room) and self.report(&room, coefs, betas)
        raise_if_interrupted(&watch)
        cnp.PyArray_CLEARFLAGS(coef, cnp.NPY_ARRAY_WRITEABLE)
        self.coef, self.beta, self.condition = coef, beta, room.solver.condition
        return solved

    cdef bint solve_in(self, Room* room) noexcept nogil:
        """The last system is a probe's: what it leaves of the probe is a random null vector."""
        cdef Py_ssize_t i, j, m = self.m, first = self.p - m, n = self.rows.count - first
        cdef double* probed = room.systems.b + self.k * n
        cdef double* column
        cdef double smallest = INFINITY
        cdef Outcome outcome
        for j in range(m):
            smallest = min(smallest, self.scaling.scales[j])
        for j in range(m):
            room.units[j] = smallest / self.scaling.scales[j]
            if room.units[j] < SMALLEST_UNIT:
                return False
        for j in range(self.k):
            memcpy(room.systems.b + j * n, self.column(self.p + j) + first, n * sizeof(double))
        memset(probed, 0, n * sizeof(double))
        for j in range(m):
            column, room.probe[j] = self.column(first + j) + first, scattered(j) / room.units[j]
            if self.norms[first + j] <= self.noise[first + j]:  # constant but for its rounding
                memset(column, 0, n * sizeof(double))
                self.norms[first + j] = 0
            else:
                room.probe[j] /= self.norms[first + j]
            for i in range(n):
                column[i] *= room.units[j]
                probed[i] += column[i] * room.probe[j]
        outcome = solve_transposed(&room.solver, &room.systems, GRAM_LIMIT)
        for j in range(m):
            column, smallest = self.column(first + j) + first, 1 / room.units[j]
            for i in range(n):
                column[i] *= smallest
        return outcome == SOLVED and self.is_clear(room)

    cdef bint is_clear(self, Room* room) noexcept nogil:
        """Whether no column's noise could lower the rank, and the null vector moves every slope."""
        cdef const Solver* solver = &room.solver
        cdef Py_ssize_t j, m = self.m, first = self.p - m, ld = solver.triangle.ld
        cdef const double* kept = room.systems.x + self.k * m
        cdef const double* row
        cdef double null, level, noise = 0, reach = 0, change = 0, blur = 0
        cdef double least = min(1e-5, max(1e-11, 64 * DBL_EPSILON * solver.condition))
        cdef double root_n = fabs(self.rows.values[0])
        for j in range(solver.triangle.p):
            row, level = solver.results.root + j * ld, solver.problem.scaling.scales[j]
            reach += solver.problem.kernels.factor.dot(row, row, ld) * level * level
        for j in range(m):
            null = (room.probe[j] - kept[j]) * room.units[j]
            if self.norms[first + j]:
                noise = max(noise, self.noise[first + j] * room.units[j])
                if not fabs(null) * self.norms[first + j] > least:
                    return False
            if first:
                level = self.column(1 + j)[0] / self.rows.values[0] + self.scaling.offsets[j]
                change += (level + self.origins[j] * self.scaling.scales[j]) * null
                blur += (self.noise[1 + j] / root_n * null) ** 2
        self.moves_intercept = change * change > 16 * blur
        return 16 * m * noise * noise * reach < 1

    cdef bint report(self, Room* room, double* coef, double* beta) noexcept nogil:
        cdef const Design* design = &self.terms.design
        cdef Py_ssize_t i, j, m = self.m, p = self.p, first = p - m
        cdef double level
        expand_in_powers(design, &self.scaling, self.origins, room.expansions)
        for j in range(self.k):
            level = self.column(p + j)[0]
            for i in range(m):
                beta[first + i] = room.systems.x[j * m + i] * room.units[i]
                level -= self.column(first + i)[0] * beta[first + i]
            if first:
                beta[0] = level / self.rows.values[0] + self.scaling.offsets[m + j]
            for i in range(p):
                room.beta[i] = Pair(beta[i], 0)
            if not to_user_units(design, &self.scaling, room.expansions, room.beta,
                                 self.scaling.scales[m + j], coef):
                return False
            beta, coef = beta + p, coef + p
        return True
