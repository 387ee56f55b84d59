"""The terms that many series share, and their one factorisation."""

cimport cython
from libc.math cimport fabs, log, log2, sqrt
from libc.string cimport memmove, memset

from lsqcore._core.runtime.kernels cimport FactorKernels, Tally, active_kernels, aligned
from lsqcore._core.linear.survey cimport SOLVED, survey, survey_sums
from lsqcore._core.linear.sweep cimport Sweeper, plan_sweeps
from lsqcore._core.data.table cimport Table, run_length
from lsqcore._core.linear.tile cimport (
    CHEBYSHEV, COLUMNS, Design, Scaling, Terms, Tile, load_precisely, plan_tile,
)
from lsqcore._core.linear.triangle cimport invert, triangle_at, triangle_size
from lsqcore._core.batch.batch cimport doubles, new_arena
from lsqcore._core.runtime.machine cimport Arena, take, take_bytes

import numpy as np

# As in the single solver, which refines past this.
cdef double WORST_CONDITION = 100


cdef void plan(SharedTerms self, Arena* arena, Sweeper* sweeper, Tile* tile) noexcept:
    cdef Problem* problem = &self.problem
    cdef Py_ssize_t n = problem.data.n_rows, m = problem.data.n_inputs, p = problem.design.n_terms
    problem.scaling = Scaling(take(arena, m), take(arena, m), take(arena, m), 1)
    self.used = <Py_ssize_t*>take_bytes(arena, n * sizeof(Py_ssize_t))
    self.high, self.low = take(arena, n * p), take(arena, n * p)
    self.factor.weights = take(arena, n)
    plan_sweeps(problem, survey_sums(problem), m, 1, NULL, arena, sweeper)
    plan_tile(problem, arena, tile)


cdef bint has_plain_scales(const Problem* problem) noexcept:
    """The lanes apply the scales as plain factors, whose products must stay in range."""
    cdef const Design* design = &problem.design
    cdef Py_ssize_t i, j, m = design.n_inputs
    cdef double largest = 0, degree, highest = 1
    for i in range(m):
        largest = max(largest, fabs(log2(problem.scaling.scales[i])))
    for j in range(design.n_terms if design.basis != COLUMNS else 0):
        degree = 0
        for i in range(m):
            degree += design.powers[j * m + i]
        highest = max(highest, degree)
    return problem.scaling.root_scale == 1 and highest * largest <= 400


@cython.final
cdef class SharedTerms:
    """In double-double, at the rows that the inputs and any shared weights allow."""

    @staticmethod
    def of(Table table not None, Terms terms not None):
        """None if no row is usable, or some value is bad or extreme. Ignores the targets."""
        cdef SharedTerms self = SharedTerms.__new__(SharedTerms)
        if table.data.n_inputs != terms.design.n_inputs or table.data.n_rows == 0:
            raise ValueError("the table does not suit the terms")
        self.table, self.terms = table, terms
        self.problem.kernels, self.problem.design = active_kernels(), terms.design
        self.problem.data = table.data
        self.problem.data.n_blocks, self.problem.data.n_targets = len(table.inputs), 0
        self.least_norm = 0.25 if terms.design.basis == CHEBYSHEV else 0
        return self if self.read() else None

    cdef bint read(self) except -1:
        cdef Problem* problem = &self.problem
        cdef Py_ssize_t i, j, n = problem.data.n_rows, p = problem.design.n_terms
        cdef Tally tally = Tally(0, 0, 0, 0, 0)
        cdef Arena arena = Arena(NULL, 0)
        cdef Sweeper sweeper
        cdef Tile tile
        plan(self, &arena, &sweeper, &tile)
        self.memory = new_arena(&arena)
        plan(self, &arena, &sweeper, &tile)
        with nogil:
            tile.run.start = 0 if survey(&sweeper, problem) == SOLVED else n
            while tile.run.start < n:
                tile.run.count = run_length(&problem.data, tile.run.start, n, tile.capacity)
                load_precisely(problem, &tile, &tally)
                for i in range(tile.run.count):
                    if tile.weights[i] > 0:
                        self.used[self.count] = tile.run.start + i
                        (<double*>self.factor.weights)[self.count] = tile.weights[i]
                        for j in range(p):
                            self.high[self.count * p + j] = tile.terms[j * tile.ld + i]
                            self.low[self.count * p + j] = tile.terms[j * tile.ld + i + tile.low]
                        self.count += 1
                tile.run.start += tile.run.count
        self.factor.weight = tally.sum
        return 0 < self.count == tally.count and has_plain_scales(problem)

    cdef void orthogonalise(self, double* q, Py_ssize_t ld, Triangle* r,
                            double* spare) noexcept nogil:
        """Gram-Schmidt, twice over. `q` gets columns, and `r` starts at zero."""
        cdef const FactorKernels* kernels = self.problem.kernels.factor
        cdef Py_ssize_t i, j, p = self.problem.design.n_terms
        cdef double* column
        cdef double norm
        for j in range(p):
            column = q + j * ld
            memset(column + ld - 8, 0, 8 * sizeof(double))
            for i in range(self.count):
                column[i] = self.high[i * p + j] * self.factor.roots[i]
            for _ in range(2 if j else 0):
                for i in range(j):
                    spare[i] = -kernels.dot(q + i * ld, column, ld)
                    r.r[j * r.ld + i] -= spare[i]
                kernels.combine(q, j, ld, ld, spare, column)
            r.r[j * r.ld + j] = norm = sqrt(kernels.dot(column, column, ld))
            self.problem.kernels.load.pack_column(column, ld, 1 / norm, 0, column)

    def factorise(self):
        """False where the single solver would refine, or drop a term."""
        cdef const Design* design = &self.problem.design
        cdef const FactorKernels* kernels = self.problem.kernels.factor
        cdef Py_ssize_t i, j, n = self.count, p = design.n_terms, ld = aligned(n)
        cdef Py_ssize_t size = triangle_size(p, 0)
        cdef Arena arena = Arena(NULL, (2 * (ld * p + size + p) + ld) * sizeof(double))
        cdef double squares, least, guarded = 0
        if n < p:
            return False
        self.factor_memory = new_arena(&arena)
        cdef double* columns = <double*>arena.base
        cdef double* q = columns + ld * p
        cdef double* roots = q + ld * p
        cdef Triangle r = triangle_at(roots + ld, p, 0)
        cdef double* root = r.r + size
        cdef double* norms = root + size
        self.factor.roots, self.factor.root, self.factor.norms = roots, root, norms
        with nogil:
            memset(r.r, 0, size * sizeof(double))
            for i in range(n):
                roots[i] = sqrt(self.factor.weights[i])
            self.orthogonalise(columns, ld, &r, norms + p)
            invert(kernels, &r, root)
            for j in range(p):
                squares = kernels.dot(root + j * r.ld, root + j * r.ld, r.ld)
                norms[j] = kernels.dot(r.r + j * r.ld, r.r + j * r.ld, r.ld)
                memmove(root + j * p, root + j * r.ld, p * sizeof(double))  # the lanes' layout
                least = self.least_norm
                if design.basis == COLUMNS and j >= design.has_constant:
                    least = 1e-12 * self.problem.scaling.offsets[j - design.has_constant]
                self.factor.condition += norms[j] * squares
                guarded += max(norms[j], least * least * self.factor.weight) * squares
            for i in range(n):
                for j in range(p):
                    q[i * p + j] = columns[j * ld + i]
        if guarded <= WORST_CONDITION * WORST_CONDITION:
            self.factor.q = q
        return self.factor.q != NULL

    def record(self, bint weighted):
        """The `own` record of the series that use the factorisation, or None if there is none."""
        cdef Py_ssize_t i, j, p = self.problem.design.n_terms, at = 3 if weighted else 1
        if self.factor.q == NULL:
            return None
        found = np.zeros(at + p * (p + 1) // 2)
        cdef double* own = doubles(found)
        own[0] = self.count
        if weighted:
            own[1] = self.factor.weight
            for i in range(self.count):
                own[2] += log(self.factor.weights[i])
        for i in range(p):
            for j in range(i, p):
                own[at] = self.factor.root[i * p + j]
                at += 1
        return found
