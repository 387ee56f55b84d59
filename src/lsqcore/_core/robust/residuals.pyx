"""Passes over a solved problem: residuals, sandwich factors and leave-one-out errors."""

from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.iterative.matrix cimport vector_kernels
from lsqcore._core.runtime.kernels cimport Kernels, Tally, Triangle, active_kernels
from lsqcore._core.linear.reduce cimport merge_blocks
from lsqcore._core.linear.sweep cimport add_up_blocks, plan_sweeps, sweep
from lsqcore._core.data.table cimport UNWEIGHTED, Table
from lsqcore._core.linear.tile cimport (
    TermKind, Scaling, Terms, Tile, clear_unusable, expand, load_rows, weigh,
)
from lsqcore._core.linear.triangle cimport triangle_at, triangle_ld, triangle_size
from lsqcore._core.runtime.machine cimport (
    Arena, Watch, arena_at, raise_if_interrupted, threads_for,
)

import numpy as np

cdef enum:
    GROUP = 12

# A row whose leverage is this close to 1 has no residual to tell its noise by.
cdef double NO_SLACK = 1e-12
LEAST_SLACK = NO_SLACK

cdef struct Subtracting:
    const double* against  # -beta
    double* residuals

# The terms times a root, which makes them orthonormal.
cdef struct Whitening:
    const double* columns  # of the root, in groups, each without its last rows of zeros
    const Py_ssize_t* lengths  # for each group
    Py_ssize_t count
    const double* factors  # one for each row, or for leaving out, Q'y
    const double* blur  # for each term, 0 or the rounding error of the leverage up to it
    const double* against  # NULL; or -beta, to have each row's residual as its factor
    double* slack  # NULL; or each row's robust weight, which becomes one minus its leverage
    bint by_root  # the factors are divided by the slack's root, and not by itself


cdef void load_terms(const Problem* problem, Tile* tile, Tally* tally) noexcept nogil:
    load_rows(problem, tile, tally, True)
    clear_unusable(problem, tile)
    expand(problem, tile)


cdef void load_residuals(const Problem* problem, Tile* tile, Tally* tally, const double* against,
                         double* out) noexcept nogil:
    """Leaves them in tile.targets, and the roots of any weights in tile.spare.

    `out` gets them in the user's units, with NaN for an unusable row.
    """
    cdef const Kernels* kernels = problem.kernels
    cdef Py_ssize_t i, rows, p = problem.design.n_terms, ld = tile.ld
    cdef bint weighted = problem.data.weighting != UNWEIGHTED
    cdef double* r = tile.targets
    cdef double unit = 1 / problem.scaling.scales[problem.data.n_inputs]
    out += tile.run.start
    load_terms(problem, tile, tally)
    rows = tile.rows
    kernels.factor.combine(tile.terms, p, rows, ld, against, r)
    if weighted:
        kernels.load.roots(tile.weights, rows, tile.spare)
    if weighted or tile.ones < 0:
        kernels.load.scale_rows(r, 1, rows, ld, tile.spare if weighted else tile.keep)
    kernels.load.pack_column(r, tile.run.count, unit, 0, out)
    for i in range(tile.run.count if tile.ones < 0 else 0):
        out[i] = out[i] if tile.keep[i] != 0 else NAN


cdef void write_residuals(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                          void* job) noexcept nogil:
    load_residuals(problem, tile, tally, (<Subtracting*>job).against, (<Subtracting*>job).residuals)


cdef void write_weights(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                        void* out) noexcept nogil:
    load_rows(problem, tile, tally, True)
    memcpy(<double*>out + tile.run.start, tile.weights, tile.run.count * sizeof(double))


cdef double* whiten(const Problem* problem, Tile* tile, Tally* tally,
                    const Whitening* job) noexcept nogil:
    """The weighted terms @ root, in the half of the tile that only precise passes use."""
    cdef double* out = tile.terms + tile.low
    cdef Py_ssize_t first, j
    load_terms(problem, tile, tally)
    if job.against != NULL:
        problem.kernels.factor.combine(tile.terms, problem.design.n_terms, tile.rows, tile.ld,
                                       job.against, tile.targets)
    weigh(problem, tile)
    for j in range((job.count + GROUP - 1) // GROUP):
        first = j * GROUP
        vector_kernels().multiply(
            tile.terms, tile.rows, job.lengths[j], tile.ld,
            job.columns + first * problem.design.n_terms,
            min(<Py_ssize_t>GROUP, job.count - first), out + first * tile.ld,
        )
    return out


cdef void add_factor(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                     void* argument) noexcept nogil:
    cdef const Whitening* job = <Whitening*>argument
    cdef double* q = whiten(problem, tile, tally, job)
    cdef Triangle factor = triangle_at(sums, job.count, 0)
    cdef double* factors = tile.targets
    if job.factors != NULL:
        memset(factors, 0, tile.rows * sizeof(double))
        memcpy(factors, job.factors + tile.run.start, tile.run.count * sizeof(double))
    if job.slack != NULL:
        divide_by_slack(tile, q, job.count, job.slack + tile.run.start, job.by_root, factors)
    if job.factors != NULL or job.against != NULL:
        problem.kernels.load.scale_rows(q, job.count, tile.rows, tile.ld, factors)
    problem.kernels.factor.householder(q, tile.rows, tile.ld, &factor, &tile.ahead)


cdef void divide_by_slack(Tile* tile, const double* q, Py_ssize_t columns, double* slack,
                          bint by_root, double* factors) noexcept nogil:
    cdef double* leverages = tile.spare
    cdef Py_ssize_t i, count = tile.run.count
    memset(leverages, 0, count * sizeof(double))
    for _ in range(columns):
        for i in range(count):
            leverages[i] += q[i] * q[i]
        q += tile.ld
    for i in range(count):
        slack[i] = 1 - slack[i] * leverages[i]
        factors[i] /= INFINITY if slack[i] < NO_SLACK else sqrt(slack[i]) if by_root else slack[i]


cdef void add_left_out(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                       void* argument) noexcept nogil:
    # sums[j] = sum((r / (1 - leverage)) ** 2), for the fit of the terms up to j
    cdef const Whitening* job = <Whitening*>argument
    cdef const double* q = whiten(problem, tile, tally, job)
    cdef double* r = tile.targets
    cdef double* slack = tile.spare
    cdef double* errors = tile.spare + tile.ld
    cdef Py_ssize_t i, j, rows = tile.rows
    cdef double share, blur, unsure
    problem.kernels.load.fill(1, rows, slack)
    for j in range(job.count):
        share, blur = job.factors[j], job.blur[j]
        for i in range(rows):
            r[i] -= share * q[i]
            slack[i] -= q[i] * q[i]
        q += tile.ld
        if blur == 0:
            continue
        for i in range(rows):  # infinite where a point alone decides its own fitted value
            unsure = INFINITY if slack[i] <= blur else 0
            errors[i] = fabs(r[i] / slack[i]) + unsure
        sums[j] += problem.kernels.factor.dot(errors, errors, rows)


cdef class Passes:
    """A table of one target in a solution's scaling. Weights are scaled by `root_scale` squared."""

    def __init__(self, Table table not None, Terms terms not None, TermKind basis, scales, offsets,
                 stretches, double target_scale, double root_scale):
        cdef Py_ssize_t m = table.data.n_inputs
        if m != terms.design.n_inputs or table.data.n_targets != 1 or table.data.n_rows == 0:
            raise ValueError("the table does not suit the terms")
        scaling = np.zeros((3, m + 1))
        scaling[0, :m], scaling[1, :m], scaling[2, :m] = scales, offsets, stretches
        scaling[0, m] = target_scale
        self.scaling, self.owners = scaling, (table, terms)
        self.against, self.scratch = np.empty(terms.design.n_terms), np.empty(1, np.uint8)
        self.problem = Problem(
            active_kernels(), table.data, terms.design,
            Scaling(&self.scaling[0, 0], &self.scaling[1, 0], &self.scaling[2, 0], root_scale),
        )
        self.problem.design.basis = basis

    cdef int run(self, Visit visit, void* job, Py_ssize_t n_sums, double cost,
                 double target_offset) except -1:
        cdef Watch watch = Watch(False, 0, 0)
        cdef Arena arena = Arena(NULL, 63)
        cdef const Problem* problem = &self.problem
        cdef int threads = threads_for(problem.data.n_rows * cost)
        self.scaling[1, problem.data.n_inputs] = target_offset
        plan_sweeps(problem, n_sums, cost, threads, &watch, &arena, &self.sweeper)
        if <size_t>self.scratch.shape[0] < arena.used:
            self.scratch = np.empty(arena.used, np.uint8)
        with nogil:
            arena = arena_at(&self.scratch[0])
            plan_sweeps(problem, n_sums, cost, threads, &watch, &arena, &self.sweeper)
            sweep(&self.sweeper, problem, visit, job, n_sums, cost)
        return raise_if_interrupted(&watch)

    cdef total(self, Py_ssize_t n_sums):
        """The first block's sums, where the others have been gathered."""
        cdef double[::1] sums = np.empty(n_sums)
        memcpy(&sums[0], self.sweeper.sums, n_sums * sizeof(double))
        return sums.base

    cdef int check_rows(self, Py_ssize_t length) except -1:
        if length != self.problem.data.n_rows:
            raise ValueError("needs a value for each row")
        return 0

    cdef double oppose(self, const double* beta) noexcept:
        """Sets `against`. Returns the constant, to take off first and spare the rest's digits."""
        cdef Py_ssize_t j
        for j in range(self.problem.design.n_terms):
            self.against[j] = -beta[j]
        if not self.problem.design.has_constant:
            return 0
        self.against[0] = 0
        return beta[0]

    def write_residuals(self, const double[::1] beta not None, double[::1] out not None):
        """Each residual times the root of its weight, or NaN for an unusable row."""
        self.check_rows(out.shape[0])
        if beta.shape[0] != self.problem.design.n_terms:
            raise ValueError("the coefficients do not suit the terms")
        cdef Subtracting job = Subtracting(&self.against[0], &out[0])
        self.run(write_residuals, &job, 1, 2 + 0.4 * beta.shape[0], self.oppose(&beta[0]))

    def weights(self):
        """Each row's scaled weight, which is 0 for an unusable one."""
        weights = np.empty(self.problem.data.n_rows)
        cdef double[::1] out = weights
        self.run(write_weights, &out[0], 1, 1 + 0.3 * self.problem.data.n_inputs, 0)
        return weights

    cdef run_whitened(self, Visit visit, const double[:, :] root, void* argument,
                      Py_ssize_t n_sums, double target_offset):
        """`argument` is a Whitening, which gets its root here."""
        cdef Whitening* job = <Whitening*>argument
        cdef Py_ssize_t i, j, group, p = self.problem.design.n_terms, k = root.shape[1]
        if root.shape[0] != p or not 0 < k <= p:
            raise ValueError("the root does not suit the terms")
        cdef double[::1] columns = np.empty(k * p)
        cdef Py_ssize_t[::1] lengths = np.zeros(k // GROUP + 1, np.intp)
        for i in range(p):
            for j in range(k):
                if i == 0 or root[i, j] != 0:
                    lengths[j // GROUP] = i + 1
        for j in range(k):
            group = j // GROUP
            for i in range(lengths[group]):
                columns[group * GROUP * p + j % GROUP * lengths[group] + i] = root[i, j]
        job.columns, job.lengths, job.count = &columns[0], &lengths[0], k
        self.run(visit, job, n_sums, p + 0.06 * p * k, target_offset)

    def factor(self, root, const double[::1] factors=None, const double[::1] beta=None,
               double[::1] slack=None, int power=2):
        """R of the QR factorisation of (factors * roots)[:, None] * terms @ root.

        Given `beta`, the factors are its weighted residuals, as scaled. Given `slack`, which is
        as in Whitening, their squares are divided by it to the `power` 1 or 2.
        """
        cdef Py_ssize_t k = root.shape[1]
        cdef Whitening job = Whitening(NULL, NULL, 0, NULL, NULL, NULL, NULL, power == 1)
        cdef double offset = 0
        if factors is not None:
            self.check_rows(factors.shape[0])
            job.factors = &factors[0]
        if beta is not None:
            if beta.shape[0] != self.problem.design.n_terms:
                raise ValueError("the coefficients do not suit the terms")
            job.against, offset = &self.against[0], self.oppose(&beta[0])
        if slack is not None:
            self.check_rows(slack.shape[0])
            job.slack = &slack[0]
        self.run_whitened(add_factor, root, &job, triangle_size(k, 0), offset)
        with nogil:
            merge_blocks(&self.sweeper, &self.problem, k, 0)
        return self.total(k * triangle_ld(k)).reshape(k, -1)[:, :k].T

    def left_out_squares(self, root, const double[::1] projected not None, double target_offset,
                         const double[::1] blur not None):
        """For the fit of the first 1, 2, ... terms, its sum of squared leave-one-out errors.

        `root` and `projected` are inv(R) and Q'y. Fits whose `blur` is 0 are skipped.
        """
        if not root.shape[1] == projected.shape[0] == blur.shape[0] > 0:
            raise ValueError("needs a value for each column of the root")
        cdef Whitening job = Whitening(NULL, NULL, 0, &projected[0], &blur[0], NULL, NULL, False)
        self.run_whitened(add_left_out, root, &job, blur.shape[0], target_offset)
        add_up_blocks(&self.sweeper, blur.shape[0])
        return self.total(blur.shape[0])
