"""A linear problem that is small enough to keep its terms in the cache.

Each solve corrects the last point from its residuals, so the Gram matrix costs the coefficients
no digits. Values are in the units of the problem's scaling.
"""

cimport cython
from libc.math cimport INFINITY, NAN, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.data.table cimport run_length
from lsqcore._core.linear.tile cimport expand, load_rows, weigh
from lsqcore._core.linear.triangle cimport (
    back_substitute, cholesky, invert, triangle_at, triangle_ld, triangle_size,
)
from lsqcore._core.robust.anderson cimport dot
from lsqcore._core.robust.losses cimport loss_kernels
from lsqcore._core.runtime.kernels cimport Tally, aligned
from lsqcore._core.runtime.machine cimport interrupted, take

cdef enum:
    GROUP = 12  # terms that are weighted at a time


@cython.final
cdef class Cached(Linear):
    cdef void plan(self, Py_ssize_t most_rows, Py_ssize_t p, Arena* arena) noexcept nogil:
        cdef double* triangle = take(arena, triangle_size(p, 1))
        self.p, self.root_ld, self.ld = p, triangle_ld(p), aligned(most_rows) | 8
        self.plan_rounds(most_rows, p, False, arena)
        self.terms = take(arena, (p + 1) * self.ld)
        self.weighted = take(arena, min(p, <Py_ssize_t>GROUP) * self.ld)
        self.target, self.gaps = take(arena, self.ld), take(arena, self.ld)
        self.solution, self.against = take(arena, p), take(arena, p)
        self.gradient = take(arena, p + 4)
        self.root = self.inverse = take(arena, p * self.root_ld)
        self.rank, self.has_steps, self.target_scale = p, True, 1
        if triangle != NULL:
            self.factor, self.residuals = triangle_at(triangle, p, 1), self.terms + p * self.ld

    cdef void load(self, const Problem* problem, Tile* tile) noexcept nogil:
        """Takes in the rows, at coefficients of 0 and with weights of 1."""
        cdef Tally tally = Tally(0, 0, 0, INFINITY, 0)
        cdef Py_ssize_t i, j, start = 0, n = problem.data.n_rows
        cdef size_t size
        self.problem, self.kernels = problem, problem.kernels.factor
        self.n_rows, self.rows = n, aligned(n)
        memset(self.gaps, 0, self.rows * sizeof(double))
        while start < n:
            tile.run.start = start
            tile.run.count = run_length(&problem.data, start, n, tile.capacity)
            load_rows(problem, tile, &tally, True)
            expand(problem, tile)
            weigh(problem, tile)
            size = min(tile.rows, self.rows - start) * sizeof(double)
            for j in range(self.p):
                memcpy(self.terms + j * self.ld + start, tile.terms + j * tile.ld, size)
            memcpy(self.target + start, tile.targets, size)
            for i in range(tile.run.count if tile.ones < 0 else 0):
                self.gaps[start + i] = 0 if tile.keep[i] != 0 else NAN
            start += tile.run.count
        self.nobs, self.mass, self.has_gaps = <Py_ssize_t>tally.count, tally.count, tally.count < n
        self.unit = problem.scaling.scales[problem.data.n_inputs]
        self.typical_root = sqrt(tally.sum / tally.count)
        problem.kernels.load.fill(1, self.rows, self.weights)
        memset(self.against, 0, self.p * sizeof(double))
        self.find_residuals()

    cdef void find_residuals(self) noexcept nogil:
        """At `against`. Sets `values` too."""
        cdef double one = 1
        memcpy(self.residuals, self.target, self.rows * sizeof(double))
        self.kernels.combine(self.terms, self.p, self.rows, self.ld, self.against, self.residuals)
        memcpy(self.values, self.residuals, self.rows * sizeof(double))
        if self.has_gaps:
            self.kernels.combine(self.gaps, 1, self.rows, self.ld, &one, self.values)

    cdef bint look(self, const double* at, double scale) noexcept nogil:
        self.move(at)
        self.find_residuals()
        self.cost = loss_kernels().score(self.loss, self.residuals, self.rows, 1 / scale,
                                         self.scratch)
        memset(self.gradient, 0, (self.p + 4) * sizeof(double))
        self.kernels.cross(self.terms, self.p, self.scratch, 1, self.rows, self.ld, self.gradient,
                           0, False, NULL)
        self.project(self.gradient)
        return True

    cdef bint improve(self, const double* columns, const double* weights, Py_ssize_t rows,
                      Py_ssize_t ld) noexcept nogil:
        """Moves `against` by the weighted fit of [terms | residuals]. False if there is none."""
        cdef Triangle* gram = &self.factor
        cdef double* change = gram.r + self.p * gram.ld
        cdef Py_ssize_t j, count, first = 0
        memset(gram.squares, 0, triangle_size(self.p, 1) * sizeof(double))
        while first < self.p:
            count = min(<Py_ssize_t>GROUP, self.p - first)
            if interrupted(self.watch, 0, 0.05 * rows * self.p * count):
                return False
            for j in range(count):
                memcpy(self.weighted + j * ld, columns + (first + j) * ld, rows * sizeof(double))
            self.problem.kernels.load.scale_rows(self.weighted, count, rows, ld, weights)
            self.kernels.cross(self.weighted, count, columns + first * ld, self.p + 1 - first, rows,
                               ld, gram.r + first * (gram.ld + 1), gram.ld, True, NULL)
            first += count
        for j in range(self.p if self.damping else 0):
            gram.r[j * gram.ld + j] += self.damping * gram.r[j * gram.ld + j] + 1e-100
        if not cholesky(self.kernels, gram):
            return False
        back_substitute(gram, change)
        for j in range(self.p):
            self.against[j] -= change[j]
        return True

    cdef bint solve(self) noexcept nogil:
        cdef Py_ssize_t j
        if not self.improve(self.terms, self.weights, self.rows, self.ld):
            return False
        invert(self.kernels, &self.factor, self.inverse)
        for j in range(self.p):
            self.solution[j] = -self.against[j]
        self.gauge_rounding(self.typical_root,
                            self.problem.scaling.offsets[self.problem.data.n_inputs])
        return self.condition() < 1e6

    cdef double condition(self) noexcept nogil:
        """A bound on that of the last solve's terms, at equal norms."""
        cdef Py_ssize_t j, ld = self.root_ld
        cdef double total = 0
        for j in range(self.p):
            total += dot(self.factor.r + j * ld, self.factor.r + j * ld, j + 1) * dot(
                self.root + j * ld + j, self.root + j * ld + j, self.p - j
            )
        return sqrt(total)
