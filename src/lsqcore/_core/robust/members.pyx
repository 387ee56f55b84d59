"""Robust fits of many members, each in the cache of one thread, by the single fit's driver."""

cimport cython
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport INFINITY, fabs, isfinite
from libc.string cimport memcpy

from lsqcore._core.batch.members cimport BOUNDED, Layout, Members, Range, rows_of, view_member
from lsqcore._core.data.table cimport SIGMAS, Block, run_length
from lsqcore._core.linear.pairs cimport exact_sum
from lsqcore._core.linear.solver cimport read_origins
from lsqcore._core.linear.survey cimport SOLVED, survey, survey_sums
from lsqcore._core.linear.sweep cimport Sweeper, plan_sweeps
from lsqcore._core.linear.tile cimport Problem, Scaling, Terms, Tile, load_rows
from lsqcore._core.linear.units cimport count_expansions, expand_in_powers, to_user_units
from lsqcore._core.robust.cached cimport Cached
from lsqcore._core.robust.losses cimport TUKEY, Loss
from lsqcore._core.robust.reweighting cimport SETTLED
from lsqcore._core.robust.sample cimport sample_size, thin_out
from lsqcore._core.robust.start cimport Start
from lsqcore._core.runtime.kernels cimport Pair, Tally, active_kernels
from lsqcore._core.runtime.machine cimport (
    Arena, Watch, arena_at, interrupted, raise_if_interrupted, run_tasks, take, take_bytes,
    threads_for,
)

import numpy as np

# Past this, the Gram matrix would cost the errors more than 1e-10.
cdef double MOST_CONDITION = 1e3
# Rows times terms. A larger member is work enough for the single fit.
cdef Py_ssize_t LARGEST = 1 << 18

# Followed by coef, beta, the root, and the inputs' scales, offsets and stretches.
cdef struct Record:
    double n_iter  # 0 for a member that is declined
    double rss, tss, weight_sum, log_weight_sum, target_scale, root_scale, robust_noise, scale

FIELDS = (
    "n_iter", "rss", "tss", "weight_sum", "log_weight_sum", "target_scale", "root_scale",
    "robust_noise", "scale",
)

cdef struct Job:
    const Layout* layout
    Problem longest
    Loss loss
    const unsigned char* wanted
    PyObject** workers
    double* records
    double* weights
    Py_ssize_t record_size, per_task
    Py_ssize_t weights_step  # from a member's weights to the next's; 0 if they go by table row
    double task_cost
    Watch watch


@cython.final
cdef class Worker:
    cdef Cached rows
    cdef Start start
    cdef Problem problem
    cdef Sweeper sweeper
    cdef Block* blocks
    cdef Py_ssize_t* usable
    cdef double* origins
    cdef Pair* pairs
    cdef object memory

    cdef void plan(self, const Job* job, Arena* arena) noexcept:
        cdef const Problem* longest = &job.longest
        cdef Py_ssize_t n = longest.data.n_rows, m = longest.data.n_inputs
        cdef Py_ssize_t p = longest.design.n_terms
        self.problem = longest[0]
        self.problem.scaling = Scaling(take(arena, m + 1), take(arena, m + 1), take(arena, m + 1),
                                       1)
        plan_sweeps(longest, survey_sums(longest), 0, 1, NULL, arena, &self.sweeper)
        self.rows.plan(n, p, arena)
        self.blocks = <Block*>take_bytes(arena, longest.data.n_blocks * sizeof(Block))
        self.origins = take(arena, m)
        self.pairs = <Pair*>take(arena, 2 * (p + count_expansions(&longest.design)))
        if job.loss == TUKEY:
            self.start.plan(longest, min(n, sample_size(p)), arena)
            self.usable = <Py_ssize_t*>take_bytes(arena, n * sizeof(Py_ssize_t))

    cdef Py_ssize_t list_usable(self) noexcept nogil:
        cdef Tile* tile = self.sweeper.tiles
        cdef Tally tally = Tally(0, 0, 0, INFINITY, 0)
        cdef const Py_ssize_t* index = self.problem.data.index
        cdef Py_ssize_t i, top = 0, count = 0, n = self.problem.data.n_rows
        cdef bint all_usable = self.sweeper.tally.count == n
        while top < n:
            tile.run.start = top
            tile.run.count = run_length(&self.problem.data, top, n, tile.capacity)
            if not all_usable:
                load_rows(&self.problem, tile, &tally, False)
            for i in range(tile.run.count):
                self.usable[count] = top + i if index == NULL else index[top + i]
                count += all_usable or tile.keep[i] != 0
            top += tile.run.count
        return count

    cdef bint load_from_start(self) noexcept nogil:
        cdef Py_ssize_t j, p = self.rows.p, count = self.list_usable()
        cdef size_t size = (self.problem.data.n_inputs + 1) * sizeof(double)
        if not self.start.find(&self.problem, self.usable, thin_out(self.usable, count, p)):
            return False
        if count > sample_size(p) and self.start.is_thin():
            return False
        memcpy(self.problem.scaling.scales, self.start.problem.scaling.scales, size)
        memcpy(self.problem.scaling.offsets, self.start.problem.scaling.offsets, size)
        memcpy(self.problem.scaling.stretches, self.start.problem.scaling.stretches, size)
        self.rows.load(&self.problem, self.sweeper.tiles)
        for j in range(p):
            self.rows.against[j] = -self.start.beta[j]
        self.rows.find_residuals()
        self.rows.rounding = 0
        return True

    cdef bint load_plain(self, double* root) noexcept nogil:
        cdef double* level = self.problem.scaling.offsets + self.problem.data.n_inputs
        if fabs(level[0]) < 4:  # a mean that outliers made would cost the other rows their digits
            level[0] = 0
        self.rows.load(&self.problem, self.sweeper.tiles)
        if not (self.rows.solve() and self.take_root(root)):
            return False
        self.rows.find_residuals()
        return True

    cdef bint take_root(self, double* root) noexcept nogil:
        cdef Py_ssize_t j, p = self.rows.p
        for j in range(p):
            memcpy(root + j * p, self.rows.root + j * self.rows.root_ld, p * sizeof(double))
        return self.rows.condition() < MOST_CONDITION

    cdef bint fit(self, Loss loss, Record* record) noexcept nogil:
        cdef Py_ssize_t p = self.rows.p
        cdef double* coef = <double*>(record + 1)
        if survey(&self.sweeper, &self.problem) != SOLVED or self.sweeper.tally.count <= p:
            return False
        if not (self.load_from_start() if loss == TUKEY else self.load_plain(coef + 2 * p)):
            return False
        self.rows.begin(loss)
        if self.rows.run(loss != TUKEY) != SETTLED:
            return False
        if loss == TUKEY and not self.take_root(coef + 2 * p):
            return False
        return self.report(record, coef)

    cdef double total_squares(self) noexcept nogil:
        """Of the target, about its mean if there is a constant. Overwrites the residuals."""
        cdef Py_ssize_t n = self.rows.rows
        cdef double mean
        memcpy(self.rows.residuals, self.rows.target, n * sizeof(double))
        if self.problem.design.has_constant:
            mean = -self.rows.kernels.dot(self.rows.terms, self.rows.target, n) / (
                self.sweeper.tally.sum
            )
            self.rows.kernels.combine(self.rows.terms, 1, n, 0, &mean, self.rows.residuals)
        return self.rows.kernels.dot(self.rows.residuals, self.rows.residuals, n)

    cdef bint report(self, Record* record, double* coef) noexcept nogil:
        cdef const Scaling* scaling = &self.problem.scaling
        cdef Py_ssize_t j, p = self.rows.p, m = self.problem.data.n_inputs
        cdef bint knows_sigma = self.problem.data.weighting == SIGMAS
        cdef double* columns = coef + p * (p + 2)
        record.target_scale, record.root_scale = scaling.scales[m], scaling.root_scale
        record.weight_sum = self.sweeper.tally.sum
        record.log_weight_sum = self.sweeper.tally.log_sum
        record.scale = self.rows.scale / (record.target_scale * record.root_scale)
        record.robust_noise = self.rows.noise(knows_sigma) * (
            record.root_scale if knows_sigma else 1 / record.target_scale
        )
        record.rss = self.rows.kernels.dot(self.rows.residuals, self.rows.residuals, self.rows.rows)
        record.tss = self.total_squares()
        for j in range(p):
            self.pairs[j] = exact_sum(self.rows.solution[j], 0 if j else scaling.offsets[m])
            coef[p + j] = self.pairs[j].high
        for j in range(m):
            columns[j], columns[m + j] = scaling.scales[j], scaling.offsets[j]
            columns[2 * m + j] = scaling.stretches[j]
        read_origins(&self.problem, self.origins)
        expand_in_powers(&self.problem.design, scaling, self.origins, self.pairs + p)
        return isfinite(record.rss + record.tss) and to_user_units(
            &self.problem.design, scaling, self.pairs + p, self.pairs, record.target_scale, coef
        )

    cdef void put_weights(self, const Job* job, Py_ssize_t member) noexcept nogil:
        cdef Range rows = rows_of(job.layout, member)
        cdef const Py_ssize_t* index = job.layout.data.index
        cdef Py_ssize_t i, n = self.rows.n_rows
        if job.weights_step:
            memcpy(job.weights + member * job.weights_step, self.rows.weights, n * sizeof(double))
        elif job.layout.kind == BOUNDED:
            for i in range(n):
                job.weights[rows.start + i if index == NULL else index[rows.start + i]] = (
                    self.rows.weights[i]
                )
        else:
            job.weights[member] = self.rows.weights[n - 1]

    cdef void fit_member(self, const Job* job, Py_ssize_t member) noexcept nogil:
        cdef Record* record = <Record*>(job.records + member * job.record_size)
        view_member(job.layout, member, &self.problem.data, self.blocks)
        if 0 < self.problem.data.n_rows <= job.longest.data.n_rows and self.fit(job.loss, record):
            record.n_iter = self.rows.n_looks
            self.put_weights(job, member)


cdef void fit_some(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Py_ssize_t member, first = task * job.per_task
    if interrupted(&job.watch, thread, job.task_cost):
        return
    for member in range(first, min(first + job.per_task, job.layout.count)):
        if job.wanted[member]:
            (<Worker>job.workers[thread]).fit_member(job, member)


def fit_members(Members members not None, Terms terms not None, Loss loss,
                const unsigned char[::1] wanted not None, weights):
    """A Record for each member, which is left at zero unless it is wanted and goes well.

    `weights` has a row for each member, or else a value for each of the table's rows: its
    weight in its group, or in the window that it ends.
    """
    cdef Py_ssize_t p = terms.design.n_terms, m = terms.design.n_inputs, count = members.count
    cdef Py_ssize_t n = min(members.most_rows, LARGEST // p)
    cdef double cost = (1500 + n * p * (6 + 0.2 * p)) * (10 if loss == TUKEY else 1)
    cdef int threads = max(1, min(<Py_ssize_t>threads_for(count * cost), count))
    cdef Arena arena
    cdef Worker worker
    cdef Job job
    if wanted.shape[0] != count or m != members.table.n_inputs or weights.shape not in (
        (count, members.most_rows), (members.table.n_rows,)
    ):
        raise ValueError("the arrays do not suit the members")
    records = np.zeros((count, len(FIELDS) + p * (p + 2) + 3 * m))
    if n <= p or count == 0:
        return records
    cdef double[:, ::1] out = records
    cdef double[::1] flat = weights.reshape(-1)
    members = members.indexed()
    job.layout, job.loss, job.wanted = &members.layout, loss, &wanted[0]
    job.records, job.record_size, job.watch = &out[0, 0], out.shape[1], Watch(False, 0, 0)
    job.weights, job.weights_step = &flat[0], members.most_rows if weights.ndim == 2 else 0
    job.per_task = max(1, min(<Py_ssize_t>(1e6 / cost), count // (16 * threads)))
    job.task_cost = job.per_task * cost
    job.longest.kernels, job.longest.design = active_kernels(), terms.design
    job.longest.data = members.layout.data
    job.longest.data.n_targets, job.longest.data.n_rows, job.longest.data.line_length = 1, n, n
    workers = [Worker() for _ in range(threads)]
    for worker in workers:
        worker.rows, worker.start, arena = Cached(), Start(), Arena(NULL, 63)
        worker.plan(&job, &arena)
        worker.memory = np.empty(arena.used, np.uint8)
        arena = arena_at(<void*><size_t>worker.memory.ctypes.data)
        worker.plan(&job, &arena)
    job.workers = PySequence_Fast_ITEMS(workers)
    with nogil:
        run_tasks(fit_some, &job, (count + job.per_task - 1) // job.per_task, threads)
    raise_if_interrupted(&job.watch)
    return records
