"""Robust fits and families of many members, each in one thread's cache, by the one driver."""

cimport cython
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.batch.members cimport BOUNDED, Layout, Members, Range, rows_of, view_member
from lsqcore._core.data.table cimport SIGMAS, Block, run_length
from lsqcore._core.linear.pairs cimport exact_sum
from lsqcore._core.linear.solver cimport read_origins
from lsqcore._core.linear.survey cimport SOLVED, survey, survey_sums
from lsqcore._core.linear.sweep cimport Sweeper, plan_sweeps
from lsqcore._core.linear.tile cimport Problem, Scaling, Terms, Tile, load_rows
from lsqcore._core.linear.units cimport count_expansions, expand_in_powers, to_user_units
from lsqcore._core.robust.cached cimport Cached
from lsqcore._core.robust.cached_family cimport CachedFamily
from lsqcore._core.robust.families cimport Summary, summary_of
from lsqcore._core.robust.losses cimport GAMMA, Loss, Outcomes, is_family, redescends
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
    double deviance, null_deviance, pearson_chi2, loglik

FIELDS = (
    "n_iter", "rss", "tss", "weight_sum", "log_weight_sum", "target_scale", "root_scale",
    "robust_noise", "scale", "deviance", "null_deviance", "pearson_chi2", "loglik",
)

cdef struct Job:
    const Layout* layout
    Problem longest
    Loss loss
    const unsigned char* wanted
    PyObject** workers
    double* records
    double* weights
    const double* offsets  # by table row, for each member or for all; or NULL
    Py_ssize_t offsets_step
    Py_ssize_t record_size, per_task
    Py_ssize_t weights_step  # from a member's weights to the next's; 0 if they go by table row
    double task_cost
    Watch watch


@cython.final
cdef class Worker:
    cdef Cached rows
    cdef CachedFamily family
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
        if is_family(job.loss):
            self.family.plan(n, p, arena)
        if redescends(job.loss):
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
        if not (self.load_from_start() if redescends(loss) else self.load_plain(coef + 2 * p)):
            return False
        self.rows.begin(loss)
        if self.rows.run(not redescends(loss)) != SETTLED:
            return False
        if redescends(loss) and not self.take_root(coef + 2 * p):
            return False
        self.summarise(record)
        return self.report(record, coef)

    cdef bint fit_family(self, const Job* job, Py_ssize_t member, Record* record) noexcept nogil:
        cdef Py_ssize_t i, row, p = self.rows.p, m = self.problem.data.n_inputs
        cdef Py_ssize_t start = rows_of(job.layout, member).start, n = self.problem.data.n_rows
        cdef const Py_ssize_t* index = job.layout.data.index
        cdef double* coef = <double*>(record + 1)
        if survey(&self.sweeper, &self.problem) != SOLVED or self.sweeper.tally.count <= p:
            return False
        self.problem.scaling.scales[m], self.problem.scaling.offsets[m] = 1, 0
        self.problem.scaling.root_scale, self.family.has_offsets = 1, job.offsets != NULL
        memset(self.family.offsets, 0, self.rows.ld * sizeof(double))
        for i in range(n if job.offsets != NULL else 0):
            row = start + i if index == NULL else index[start + i]
            self.family.offsets[i] = job.offsets[member * job.offsets_step + row]
        if not (self.family.load(job.loss, &self.problem, self.sweeper.tiles)
                and self.family.settle() and self.take_root(coef + 2 * p)):
            return False
        cdef Outcomes rows = self.family.outcomes(0, n)
        cdef Summary sums = summary_of(&rows, self.family.mean * self.problem.design.has_constant)
        record.scale = sums.pearson / (self.family.nobs - p) if job.loss == GAMMA else 1
        if job.loss == GAMMA:
            sums.saturated = self.family.saturated_gamma(record.scale, &sums)
        record.target_scale, record.root_scale, record.robust_noise = 1, 1, sqrt(record.scale)
        record.rss, record.tss, record.weight_sum = sums.rss, sums.tss, self.family.total
        record.deviance, record.pearson_chi2 = max(sums.deviance, 0.0), sums.pearson
        record.null_deviance = record.deviance + (self.family.null_cost - sums.cost)
        record.loglik = sums.saturated - record.deviance / (2 * record.scale)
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

    cdef void summarise(self, Record* record) noexcept nogil:
        cdef const Scaling* scaling = &self.problem.scaling
        cdef Py_ssize_t m = self.problem.data.n_inputs
        cdef bint knows_sigma = self.problem.data.weighting == SIGMAS
        record.target_scale, record.root_scale = scaling.scales[m], scaling.root_scale
        record.weight_sum = self.sweeper.tally.sum
        record.log_weight_sum = self.sweeper.tally.log_sum
        record.scale = self.rows.scale / (record.target_scale * record.root_scale)
        record.robust_noise = self.rows.noise(knows_sigma) * (
            record.root_scale if knows_sigma else 1 / record.target_scale
        )
        record.rss = self.rows.kernels.dot(self.rows.residuals, self.rows.residuals, self.rows.rows)
        record.tss = self.total_squares()

    cdef bint report(self, const Record* record, double* coef) noexcept nogil:
        cdef const Scaling* scaling = &self.problem.scaling
        cdef Py_ssize_t j, p = self.rows.p, m = self.problem.data.n_inputs
        cdef double* columns = coef + p * (p + 2)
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
        if not 0 < self.problem.data.n_rows <= job.longest.data.n_rows:
            return
        if is_family(job.loss):
            record.n_iter = self.family.n_looks if self.fit_family(job, member, record) else 0
        elif self.fit(job.loss, record):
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
                const unsigned char[::1] wanted not None, weights,
                const double[:, ::1] offsets=None):
    """A Record for each member, which is left at zero unless it is wanted and goes well.

    `weights` has a row for each member, or else a value for each of the table's rows: its
    weight in its group, or in the window that it ends. A family has none, and may have
    `offsets`: a value for each of the table's rows, in one row or in one for each member.
    """
    cdef Py_ssize_t p = terms.design.n_terms, m = terms.design.n_inputs, count = members.count
    cdef Py_ssize_t n = min(members.most_rows, LARGEST // p)
    cdef double cost = 1500 + n * p * (6 + 0.2 * p)
    cost *= 10 if redescends(loss) else 2 if is_family(loss) else 1
    cdef int threads = max(1, min(<Py_ssize_t>threads_for(count * cost), count))
    cdef Arena arena
    cdef Worker worker
    cdef Job job
    if wanted.shape[0] != count or m != members.table.n_inputs or not (
        is_family(loss) or weights.shape in ((count, members.most_rows), (members.table.n_rows,))
    ) or offsets is not None and (
        offsets.shape[0] not in (1, count) or offsets.shape[1] != members.table.n_rows
    ):
        raise ValueError("the arrays do not suit the members")
    records = np.zeros((count, len(FIELDS) + p * (p + 2) + 3 * m))
    if n <= p or count == 0:
        return records
    cdef double[:, ::1] out = records
    cdef double[::1] flat
    members = members.indexed()
    job.layout, job.loss, job.wanted = &members.layout, loss, &wanted[0]
    job.records, job.record_size, job.watch = &out[0, 0], out.shape[1], Watch(False, 0, 0)
    job.offsets = NULL
    if not is_family(loss):
        flat = weights.reshape(-1)
        job.weights, job.weights_step = &flat[0], members.most_rows if weights.ndim == 2 else 0
    elif offsets is not None:
        job.offsets, job.offsets_step = &offsets[0, 0], offsets.shape[1] * (offsets.shape[0] > 1)
    job.per_task = max(1, min(<Py_ssize_t>(1e6 / cost), count // (16 * threads)))
    job.task_cost = job.per_task * cost
    job.longest.kernels, job.longest.design = active_kernels(), terms.design
    job.longest.data = members.layout.data
    job.longest.data.n_targets, job.longest.data.n_rows, job.longest.data.line_length = 1, n, n
    workers = [Worker() for _ in range(threads)]
    for worker in workers:
        worker.rows, worker.start, arena = Cached(), Start(), Arena(NULL, 63)
        worker.family = CachedFamily()
        worker.family.working = worker.rows
        worker.plan(&job, &arena)
        worker.memory = np.empty(arena.used, np.uint8)
        arena = arena_at(<void*><size_t>worker.memory.ctypes.data)
        worker.plan(&job, &arena)
    job.workers = PySequence_Fast_ITEMS(workers)
    with nogil:
        run_tasks(fit_some, &job, (count + job.per_task - 1) // job.per_task, threads)
    raise_if_interrupted(&job.watch)
    return records
