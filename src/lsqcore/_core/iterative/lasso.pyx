"""Minimises |b - a @ w|² / 2 + l1 @ |w| + l2 @ w² / 2, down to a certified duality gap.

The coefficients w are free, or else all held at or above zero.

Coordinate descent runs on a working set of columns, with Anderson extrapolation. Whenever it has
cost as much as an exact solve on the support would, that solve runs, so correlated columns cost a
bounded factor more and not their condition number.

The residual follows each step exactly, even one too small to change w. It is then the dual point,
good to its own precision however small it is, and is checked against the true residual at the end.

On nearly dependent columns, rounding can keep the gap from closing. An active-set search over all
the columns then finishes, and its optimality conditions stand in for the gap.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, copysign, fabs, hypot, isfinite, sqrt
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from lsqcore._core.iterative.active_set cimport ActiveSet, Variable, close_set, minimise, open_set
from lsqcore._core.iterative.matrix cimport (
    Columns, Matrix, add_column, add_then_dot, dot_column, fold_columns, settle,
    subtract_product, transposed_product,
)
from lsqcore._core.runtime.kernels cimport Triangle
from lsqcore._core.linear.triangle cimport triangle_at, triangle_size
from lsqcore._core.runtime.machine cimport Watch, interrupted, raise_if_interrupted

import numpy as np

cdef enum:
    DEPTH = 5  # sweeps between extrapolations
    SMALLEST_SET = 128
    LARGEST_EXACT_SOLVE = 5000
    LEAST_PATIENCE = 200  # sweeps before the search over all the columns
    MOST_PATIENCE = 50000

cdef double LARGEST_PENALTY = 1e250
# Added to the support's columns, relative to their norms, so that collinear ones have a factor.
cdef double DAMPING = 1e-13


cdef inline double shrink(double value, double by) noexcept nogil:
    return value - by if value > by else value + by if value < -by else 0


cdef inline double up_to_zero(double value, double step) noexcept nogil:
    """The step, cut short where it would change the value's sign."""
    return step if (value + step) * value > 0 else -value


cdef double kth_smallest(double[::1] values, Py_ssize_t k) noexcept nogil:
    """Reorders `values`."""
    cdef Py_ssize_t i, j, low = 0, high = values.shape[0] - 1
    cdef double pivot
    while low < high:
        pivot, i, j = values[k], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if j < k:
            low = i
        if k < i:
            high = j
    return values[k]


@cython.final
cdef class CoordinateDescent:
    cdef Columns a
    cdef Watch watch
    cdef const double[::1] b, norms
    cdef double[::1] w, r, gradient, l1, l2, scores, spare, trial, history
    cdef double[:, ::1] iterates
    cdef Py_ssize_t[::1] working, support
    cdef Py_ssize_t size, n_sweeps, most_sweeps, patience
    cdef double b_norm, objective, tol, rest, last_gap
    cdef bint positive

    cdef inline double strength(self, double pull) noexcept nogil:
        """How hard a coefficient at zero is pulled in a direction that it may take."""
        return max(pull, 0.0) if self.positive else fabs(pull)

    cdef double measure(self, const double* step, const double* r) noexcept nogil:
        """The objective at w, plus any `step` in the working set."""
        cdef double total = self.a.kernels.dot(r, r, self.a.n_rows) / 2, size
        cdef Py_ssize_t i, j
        for i in range(self.size):
            j = self.working[i]
            size = fabs(self.w[j] if step == NULL else self.w[j] + step[j])
            total += size * (self.l1[j] + self.l2[j] * size / 2)
        return total

    cdef double gap(self, bint everywhere) noexcept nogil:
        """A bound on how far the objective is above its least, which it also sets.

        A gradient's own rounding error is not held against it, or tiny penalties could never pass.
        """
        cdef double squares = self.a.kernels.dot(&self.r[0], &self.r[0], self.a.n_rows)
        cdef double noise = 16 * DBL_EPSILON * sqrt(squares), scale = 1
        cdef double w, pull, excess, penalty = 0, slack = 0, curved = 0
        cdef Py_ssize_t i, j
        for i in range(self.a.n_columns if everywhere else self.size):
            j = i if everywhere else self.working[i]
            w, pull = self.w[j], self.gradient[j] - self.l2[j] * self.w[j]
            if w == 0:
                excess = shrink(self.strength(pull), self.l1[j] + noise * self.norms[j])
                pull = self.l1[j] + excess
            else:
                excess = shrink(pull - copysign(self.l1[j], w), noise * self.norms[j])
                pull = fabs(copysign(self.l1[j], w) + excess)
                squares += self.l2[j] * w * w
                penalty += self.l1[j] * fabs(w)
                slack += fabs(w * excess)
            if excess != 0:
                scale = min(scale, self.l1[j] / pull)
                curved += excess * excess / (2 * self.l2[j])
        self.objective = squares / 2 + penalty
        # The residual, shrunk until it is dual feasible; or the strong convexity that l2 gives.
        # The second is loosened so that, like the first, it shrinks only as the errors in w do.
        return min((1 - scale) * ((1 - scale) * squares / 2 + penalty) + scale * slack,
                   sqrt(curved * self.objective))

    cdef void choose_columns(self) noexcept nogil:
        """The support, and the columns that are nearest to joining it."""
        cdef Py_ssize_t j, p = self.a.n_columns, wanted = 0, ties
        cdef double limit = INFINITY
        for j in range(p):
            wanted += self.w[j] != 0
            if self.w[j] != 0:
                self.scores[j] = -INFINITY
            elif self.norms[j] > 0:
                self.scores[j] = (self.l1[j] - self.strength(self.gradient[j])) / self.norms[j]
            else:
                self.scores[j] = INFINITY
        wanted = max(wanted + min(wanted, SMALLEST_SET + wanted // 2), <Py_ssize_t>SMALLEST_SET)
        if wanted < p:
            memcpy(&self.spare[0], &self.scores[0], p * sizeof(double))
            limit = kth_smallest(self.spare, wanted)
        self.size, ties = 0, wanted if limit < INFINITY else 0
        for j in range(p):
            if self.scores[j] < limit or (self.scores[j] == limit and ties > 0):
                ties -= self.scores[j] == limit
                self.working[self.size] = j
                self.size += 1

    cdef void sweep(self, double* iterate) noexcept nogil:
        cdef Py_ssize_t i, j = 0
        cdef double old, pull, square, step = 0, inverse
        for i in range(self.size):
            pull = add_then_dot(&self.a, j, -step, &self.r[0], self.working[i])
            j = self.working[i]
            old, square = self.w[j], self.norms[j] * self.norms[j]
            step, inverse = -old, 1 / (square + self.l2[j])  # which need not wait for the pull
            if self.strength(pull + square * old) > self.l1[j]:
                step = pull - copysign(self.l1[j], pull + square * old) - self.l2[j] * old
                step *= inverse
            self.w[j] = iterate[i] = old + step
        if step != 0:
            add_column(&self.a, j, -step, &self.r[0])
        self.count_sweep()

    cdef void count_sweep(self) noexcept nogil:
        if self.n_sweeps < self.history.shape[0]:
            settle(&self.a, &self.r[0])
            self.history[self.n_sweeps] = self.measure(NULL, &self.r[0])
        self.n_sweeps += 1

    cdef void try_spare(self) noexcept nogil:
        """Move the working set by the steps in `spare`, if that lowers the objective."""
        cdef Py_ssize_t i, j
        memcpy(&self.trial[0], &self.r[0], self.r.shape[0] * sizeof(double))
        for i in range(self.size):
            j = self.working[i]
            if self.spare[j] != 0:
                add_column(&self.a, j, -self.spare[j], &self.trial[0])
        settle(&self.a, &self.trial[0])
        if self.measure(&self.spare[0], &self.trial[0]) <= self.objective * (1 + 1e-12):
            memcpy(&self.r[0], &self.trial[0], self.r.shape[0] * sizeof(double))
            for i in range(self.size):
                self.w[self.working[i]] += self.spare[self.working[i]]

    cdef void extrapolate(self) noexcept nogil:
        """Anderson's step: the mix of the last iterates whose changes cancel best."""
        cdef double[DEPTH][DEPTH] gram
        cdef double[DEPTH] mix
        cdef double total = 0, ratio
        cdef Py_ssize_t i, j, k
        for k in range(DEPTH):
            for i in range(self.size):
                self.iterates[k, i] -= self.iterates[k + 1, i]
                self.iterates[k, i] *= self.norms[self.working[i]]
            for j in range(k + 1):
                gram[j][k] = self.a.kernels.dot(&self.iterates[j, 0], &self.iterates[k, 0],
                                                self.size)
            gram[k][k] *= 1 + 1e-14
            mix[k] = 1
        for k in range(DEPTH):
            for j in range(k + 1, DEPTH):
                ratio = gram[k][j] / gram[k][k]
                mix[j] -= ratio * mix[k]
                for i in range(j, DEPTH):
                    gram[j][i] -= ratio * gram[k][i]
        for k in range(DEPTH - 1, -1, -1):
            for j in range(k + 1, DEPTH):
                mix[k] -= gram[k][j] * mix[j]
            mix[k] /= gram[k][k]
            total += mix[k]
        if not isfinite(total) or total == 0:
            return
        for k in range(DEPTH):  # from shares of the iterates to shares of their changes
            mix[k] = mix[k] / total + (mix[k - 1] if k else 0)
        for i in range(self.size):
            j, total = self.working[i], 0
            for k in range(1, DEPTH):
                total += mix[k - 1] * self.iterates[k, i]
            self.spare[j] = up_to_zero(self.w[j], total / self.norms[j])
        self.try_spare()

    cdef Py_ssize_t list_support(self) noexcept nogil:
        cdef Py_ssize_t i, count = 0
        for i in range(self.size):
            if self.w[self.working[i]] != 0:
                self.support[count] = self.working[i]
                count += 1
        return count

    cdef bint solve_exactly(self, Py_ssize_t count, bint afresh) noexcept nogil:
        """Writes the best steps for the columns in `support` to `spare`.

        Either w is zero and they start `afresh`, or they keep their signs.
        """
        cdef double* memory = <double*>calloc(triangle_size(count, 1), sizeof(double))
        cdef Triangle factor = triangle_at(memory, count, 1)
        cdef ActiveSet search
        cdef Variable* v
        cdef Py_ssize_t i, j, k, ld = factor.ld
        cdef double root
        cdef bint done
        if memory == NULL or not open_set(&search, count, count):
            free(memory)
            return False
        for i in range(count):
            j, v = self.support[i], &search.variables[i]
            root = hypot(sqrt(self.l2[j]), 0 if afresh else DAMPING * self.norms[j])
            factor.r[i * ld + i], factor.r[count * ld + i] = root, -self.l2[j] / root * self.w[j]
            v.index, v.kink, v.l1 = j, -self.w[j], self.l1[j]
            v.low = v.kink if self.w[j] > 0 or self.positive else -INFINITY
            v.high = v.kink if self.w[j] < 0 else INFINITY
        done = fold_columns(&self.a, &self.support[0], &self.r[0], &factor, &self.watch)
        for k in range(count + 1):
            for i in range(min(k + 1, count)):
                search.rows[i * search.ld + k] = factor.r[k * ld + i]
        free(memory)
        done = done and minimise(&search, not afresh, &self.watch)
        for i in range(self.size):
            self.spare[self.working[i]] = 0
        for i in range(count):
            self.spare[search.variables[i].index] = search.x[i]
        close_set(&search)
        return done

    cdef bint solve_afresh(self) noexcept nogil:
        """The exact search over every column, which ends the solve unless it fails."""
        cdef Py_ssize_t j
        cdef bint done
        self.size = 0
        for j in range(self.a.n_columns):
            self.w[j] = self.spare[j] = 0
            if self.norms[j] > 0:
                self.working[self.size] = self.support[self.size] = j
                self.size += 1
        subtract_product(&self.a, &self.b[0], &self.w[0], &self.r[0])
        done = self.solve_exactly(self.size, True)
        memcpy(&self.w[0], &self.spare[0], self.a.n_columns * sizeof(double))
        subtract_product(&self.a, &self.b[0], &self.w[0], &self.r[0])
        self.count_sweep()
        return done

    cdef void improve_working_set(self, double outer_gap, double* credit) noexcept nogil:
        """`credit` is the time spent on sweeps since the last exact solve."""
        cdef double spent = 0, cost = 2 * self.size * self.a.column_cost, gap
        cdef Py_ssize_t i, count
        while True:
            for i in range(self.size):
                self.iterates[0, i] = self.w[self.working[i]]
            for i in range(min(<Py_ssize_t>DEPTH, self.most_sweeps - self.n_sweeps)):
                self.sweep(&self.iterates[i + 1, 0])
            settle(&self.a, &self.r[0])
            if self.n_sweeps == self.most_sweeps or interrupted(&self.watch, 0, DEPTH * cost):
                return
            for i in range(self.size):
                self.gradient[self.working[i]] = dot_column(&self.a, self.working[i], &self.r[0])
            gap, count = self.gap(False), self.list_support()
            spent, credit[0] = spent + (DEPTH + 2) * cost, credit[0] + (DEPTH + 2) * cost
            if not gap > self.tol * (self.objective + self.rest) / 2:
                return
            if gap < outer_gap / 3 and spent > 4 * self.a.n_columns * self.a.column_cost:
                return
            if self.n_sweeps >= self.patience:
                return
            if 0 < count <= LARGEST_EXACT_SOLVE and (
                credit[0] > self.a.n_rows * (0.06 * count + 1) * count
            ):
                if self.solve_exactly(count, False):
                    self.try_spare()
                credit[0] = 0
            else:
                self.extrapolate()

    cdef void follow_path(self, const double* earlier, double ratio) noexcept nogil:
        """Carry on along the line from an earlier solution, which a lasso's path does in pieces."""
        cdef Py_ssize_t i, j
        self.objective = self.measure(NULL, &self.r[0])
        for i in range(self.size):
            j = self.working[i]
            self.spare[j] = up_to_zero(self.w[j], ratio * (self.w[j] - earlier[j]))
        self.try_spare()

    cdef bint has_drifted(self, double gap) noexcept nogil:
        """Whether rounding took the residual so far from b - a @ w that it had to be reset."""
        cdef Py_ssize_t i, n = self.a.n_rows
        cdef double drift, size = self.b_norm
        for i in range(self.size):
            size += self.norms[self.working[i]] * fabs(self.w[self.working[i]])
        subtract_product(&self.a, &self.b[0], &self.w[0], &self.trial[0])
        self.a.kernels.add(&self.r[0], -1, n, &self.trial[0])
        drift = self.a.kernels.dot(&self.trial[0], &self.trial[0], n)
        if gap + drift / 2 <= self.tol * (self.objective + self.rest):
            return False
        if sqrt(drift) <= 64 * DBL_EPSILON * size:  # no more than the rounding of b - a @ w itself
            return False
        self.a.kernels.add(&self.trial[0], 1, n, &self.r[0])
        return True

    cdef bint solve(self, const double* earlier, double ratio) noexcept nogil:
        """Needs, and leaves, the residual and whole gradient of `w`. `earlier` may be NULL."""
        cdef double gap, credit = 0
        cdef bint done = False
        self.n_sweeps, self.patience = 0, self.first_patience()
        while not done and not interrupted(&self.watch, 0, self.a.n_columns * self.a.column_cost):
            self.last_gap = gap = self.gap(True)
            if gap <= self.tol * (self.objective + self.rest) and not self.has_drifted(gap):
                return True
            if self.n_sweeps == self.most_sweeps:
                break
            if self.n_sweeps >= self.patience:
                done, self.patience = self.solve_afresh(), self.most_sweeps
            else:
                self.choose_columns()
                if earlier != NULL and self.n_sweeps == 0:
                    self.follow_path(earlier, ratio)
                self.improve_working_set(gap, &credit)
            transposed_product(&self.a, &self.r[0], &self.gradient[0])
        if done:
            self.last_gap = 0
        return done

    cdef Py_ssize_t first_patience(self) noexcept nogil:
        """Sweeps that cost about as much as the search over every column."""
        cdef double p = self.a.n_columns, n = self.a.n_rows
        cdef double sweeps = p * p * (0.06 * n + min(n, p)) / (SMALLEST_SET * self.a.column_cost)
        if p > LARGEST_EXACT_SOLVE:
            return self.most_sweeps
        return <Py_ssize_t>min(LEAST_PATIENCE + sweeps, <double>MOST_PATIENCE)


def solve_path(Matrix matrix not None, const double[::1] b, const double[::1] norms,
               const double[::1] blur, const double[::1] l1, const double[::1] l2,
               const double[::1] alphas, double tol, double rest, Py_ssize_t most_sweeps,
               Py_ssize_t history_length, bint positive, const double[::1] start=None):
    """Solve with the penalties times each alpha in turn, each from the last solution.

    Each column's `blur`, the size of its rounding errors, is the least damping that it gets.
    The gap is judged against an objective that includes the constant squares `rest`.
    Returns the solutions; four rows with their squared residuals, sweeps, convergence and gaps;
    and the objective after each of the last one's first `history_length` sweeps.
    """
    cdef Py_ssize_t i, j, n = matrix.columns.n_rows, p = matrix.columns.n_columns
    cdef Py_ssize_t count = alphas.shape[0]
    cdef CoordinateDescent solver = CoordinateDescent()
    cdef double ratio
    if b.shape[0] != n or (start is not None and start.shape[0] != p) or not (
        norms.shape[0] == blur.shape[0] == l1.shape[0] == l2.shape[0] == p
    ):
        raise ValueError("a vector does not suit the matrix")
    solutions, facts = np.zeros((count, p)), np.zeros((4, count))
    history = np.empty(history_length)
    cdef double[:, ::1] out = solutions, noted = facts
    cdef double[:, ::1] by_column = np.zeros((7 + DEPTH, p)), by_row = np.empty((2, n + 1))
    cdef Py_ssize_t[:, ::1] lists = np.empty((2, p), np.intp)
    solver.a, solver.b, solver.norms, solver.history = matrix.columns, b, norms, history
    solver.w, solver.gradient, solver.l1 = by_column[0], by_column[1], by_column[2]
    solver.l2, solver.scores, solver.spare = by_column[3], by_column[4], by_column[5]
    solver.iterates, solver.r, solver.trial = by_column[6:], by_row[0], by_row[1]
    solver.working, solver.support = lists[0], lists[1]
    solver.tol, solver.rest, solver.most_sweeps = tol, rest / 2, most_sweeps
    solver.positive = positive
    if start is not None:
        solver.w[:] = start
    with nogil:
        solver.b_norm = sqrt(solver.a.kernels.dot(&b[0], &b[0], n))
        subtract_product(&solver.a, &b[0], &solver.w[0], &solver.r[0])
        transposed_product(&solver.a, &solver.r[0], &solver.gradient[0])
        for i in range(count):
            for j in range(p):
                solver.l1[j] = min(alphas[i] * l1[j], LARGEST_PENALTY)
                solver.l2[j] = min(alphas[i] * l2[j], LARGEST_PENALTY) + blur[j] * blur[j]
            if i > 1 and alphas[i - 1] != alphas[i - 2]:
                ratio = (alphas[i] - alphas[i - 1]) / (alphas[i - 1] - alphas[i - 2])
                noted[2, i] = solver.solve(&out[i - 2, 0], ratio)
            else:
                noted[2, i] = solver.solve(NULL, 0)
            noted[0, i] = solver.a.kernels.dot(&solver.r[0], &solver.r[0], n)
            noted[1, i], noted[3, i] = solver.n_sweeps, solver.last_gap
            for j in range(p):
                if solver.w[j] != 0:  # the pages of a long, sparse path stay untouched
                    out[i, j] = solver.w[j]
    raise_if_interrupted(&solver.watch)
    return solutions, facts, history[:solver.n_sweeps]
