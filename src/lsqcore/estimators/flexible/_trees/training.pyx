"""Grows the trees of a forest, one for each thread, or of boosting, with all threads on each."""

import numpy as np

from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.machine cimport (
    Arena, Watch, arena_at, raise_if_interrupted, run_tasks, take, take_bytes, threads_for,
)
from lsqcore.estimators.flexible._random cimport next_below, next_fraction, scramble
from lsqcore.estimators.flexible._trees.binning cimport BinnedMatrix
from lsqcore.estimators.flexible._trees.builder cimport (
    Builder, Draft, carve_builder, finish, grow, list_leaves,
)
from lsqcore.estimators.flexible._trees.ensemble cimport Ensemble, Tree
from lsqcore.estimators.flexible._trees.splitter cimport Problem, Rules, Span

cdef enum:
    BLOCK_ROWS = 32768


cdef class Training:
    """What both share. `rows` are ascending, and `weight` is positive there or None."""

    cdef Problem problem
    cdef Watch watch
    cdef const uint32_t[::1] rows
    cdef double unit  # of the target
    cdef list arrays
    cdef readonly Ensemble ensemble

    def __init__(
        self, BinnedMatrix binned not None, const double[::1] target not None,
        const double[::1] weight, const uint32_t[::1] rows not None, Rules rules, double unit,
    ):
        cdef Py_ssize_t n = binned.bins.X.n_rows, p = binned.bins.X.n_columns
        cdef const int[::1] features = np.arange(p, dtype=np.intc)
        if target.shape[0] != n or (weight is not None and weight.shape[0] != n):
            raise ValueError("X, y and the weights differ in length")
        if not 0 < rows.shape[0] <= n or np.max(rows) >= n:
            raise ValueError("the rows to fit are not rows of X")
        self.problem = Problem(&binned.bins, &target[0], NULL, 0, &features[0], p, rules)
        if weight is not None:
            self.problem.weight = &weight[0]
        self.arrays = [binned, target, weight, features]
        self.rows, self.unit, self.ensemble = rows, unit, Ensemble(p)

    cdef Arena allocate(self, const Arena* measured) except *:
        cdef unsigned char[::1] memory = np.empty(measured.used + 63, np.uint8)
        self.arrays.append(memory)
        return arena_at(&memory[0])


# ------------------------------------------------------------------ forests

cdef struct Bootstrap:
    Py_ssize_t n_draws  # 0 to take every row once
    const uint32_t* rows
    Py_ssize_t n_rows
    # Walker's alias table, or NULL for equal chances: entry i stands for itself with chance
    # keep[i], and otherwise for alias[i].
    const double* keep
    const uint32_t* alias

cdef struct Planter:
    Builder builder
    double* counts

cdef struct Planting:
    const Problem* problem
    const Bootstrap* bootstrap
    Planter* planters
    const uint64_t* seeds
    double unit
    Tree* trees
    double* gains


cdef void draw(
    const Bootstrap* bootstrap, uint64_t seed, double* counts, Py_ssize_t n
) noexcept nogil:
    cdef uint64_t state = scramble(~seed)
    cdef Py_ssize_t i, _
    memset(counts, 0, n * sizeof(double))
    for _ in range(bootstrap.n_draws):
        i = next_below(&state, bootstrap.n_rows)
        if bootstrap.keep and next_fraction(&state) >= bootstrap.keep[i]:
            i = bootstrap.alias[i]
        counts[i if bootstrap.n_rows == n else bootstrap.rows[i]] += 1


cdef void plant(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef Planting* job = <Planting*>context
    cdef Builder* builder = &job.planters[thread].builder
    cdef double* counts = job.planters[thread].counts
    cdef Problem problem = job.problem[0]
    cdef Py_ssize_t n = problem.bins.X.n_rows, n_rows = 0, row
    if builder.watch.stopped:
        return
    if job.bootstrap.n_draws:
        draw(job.bootstrap, job.seeds[index], counts, n)
        problem.weight = counts
        problem.rules.min_leaf_weight = problem.rules.min_leaf_rows
        for row in range(n):
            builder.rows[n_rows] = row
            n_rows += counts[row] > 0
    else:
        n_rows = job.bootstrap.n_rows
        memcpy(builder.rows, job.bootstrap.rows, n_rows * sizeof(uint32_t))
    grow(builder, &problem, n_rows, 0, job.seeds[index])
    job.trees[index] = finish(builder, job.unit, job.gains + index * problem.n_features)


cdef class Forest(Training):
    cdef Bootstrap bootstrap
    cdef Planter* planters
    cdef int n_threads

    def __init__(
        self, binned, target, weight, rows, rules, unit, Py_ssize_t n_draws, Py_ssize_t n_trees,
        int max_threads,
    ):
        """With draws, the weights are the rows' chances of being drawn."""
        super().__init__(binned, target, weight, rows, rules, unit)
        self.problem.centre = np.median(target[rows[::max(len(rows) // 1024, 1)]])
        self.bootstrap = Bootstrap(n_draws, &self.rows[0], len(rows), NULL, NULL)
        if n_draws and weight is not None:
            self.make_alias_table(weight[rows] * (len(rows) / weight[rows].sum()))
        self.n_threads = min(
            threads_for(10.0 * n_trees * len(rows) * self.problem.n_features), max_threads, n_trees
        )
        cdef Arena arena = Arena(NULL, 0)
        self.carve(&arena)
        arena = self.allocate(&arena)
        self.carve(&arena)

    cdef void carve(self, Arena* arena) noexcept:
        cdef Planter planter
        cdef int thread
        memset(&planter, 0, sizeof(planter))
        planter.builder.problem, planter.builder.watch = self.problem, &self.watch
        planter.builder.n_threads = 1
        self.planters = <Planter*>take_bytes(arena, self.n_threads * sizeof(Planter))
        for thread in range(self.n_threads):
            planter.builder.thread = thread
            carve_builder(&planter.builder, arena)
            planter.counts = take(arena, self.problem.bins.X.n_rows)
            if self.planters:
                self.planters[thread] = planter

    cdef int make_alias_table(self, double[::1] keep) except -1:
        """From chances whose mean is 1: each rare row lends its spare room to a common one."""
        cdef Py_ssize_t n = keep.shape[0], rare = 0, common
        cdef uint32_t[::1] alias = np.arange(n, dtype=np.uint32)
        is_common = np.asarray(keep) >= 1
        cdef const Py_ssize_t[::1] order = np.argsort(is_common, kind="stable")
        common = n - np.count_nonzero(is_common)
        while rare < common < n:
            alias[order[rare]] = order[common]
            keep[order[common]] -= 1 - keep[order[rare]]
            rare += 1
            common += keep[order[common]] < 1
        self.arrays += [keep, alias]
        self.bootstrap.keep, self.bootstrap.alias = &keep[0], &alias[0]
        return 0

    def grow(self, const uint64_t[::1] seeds not None):
        """Add one tree for each seed. Returns their gains by feature."""
        cdef Py_ssize_t n_trees = seeds.shape[0], t
        cdef double[:, ::1] gains = np.zeros((n_trees, self.problem.n_features))
        cdef Planting job = Planting(
            &self.problem, &self.bootstrap, self.planters, &seeds[0], self.unit,
            <Tree*>calloc(n_trees, sizeof(Tree)), &gains[0, 0],
        )
        if job.trees == NULL:
            raise MemoryError("no memory for the trees")
        try:
            with nogil:
                run_tasks(plant, &job, n_trees, self.n_threads)
            raise_if_interrupted(&self.watch)
            for t in range(n_trees):
                self.ensemble.append(&job.trees[t])
        finally:
            for t in range(n_trees):
                free(job.trees[t].nodes)
            free(job.trees)
        return np.asarray(gains)

    def counts(self, uint64_t seed):
        """How often the tree with this seed drew each row."""
        cdef double[::1] counts = np.empty(self.problem.bins.X.n_rows)
        with nogil:
            draw(&self.bootstrap, seed, &counts[0], counts.shape[0])
        return np.asarray(counts)


# ------------------------------------------------------------------ boosting

cdef struct Update:
    const Builder* builder
    double rate
    double* residual
    double* squares  # by block


cdef inline Span within(const uint32_t* rows, Span span, Py_ssize_t block) noexcept nogil:
    """The part of a span of ascending rows that lies in this block of the data."""
    cdef uint32_t start = first_from(rows, span, block * BLOCK_ROWS)
    return Span(start, first_from(rows, span, (block + 1) * BLOCK_ROWS) - start)


cdef inline uint32_t first_from(const uint32_t* rows, Span span, Py_ssize_t row) noexcept nogil:
    cdef uint32_t low = span.start, high = span.start + span.count, middle
    while low < high:
        middle = low + (high - low) // 2
        if rows[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low


cdef void update_block(void* context, Py_ssize_t block, int _thread) noexcept nogil:
    """Blocks of the data, not leaves, are the tasks, so that threads share no cache lines."""
    cdef Update* job = <Update*>context
    cdef const Builder* builder = job.builder
    cdef const double* weight = builder.problem.weight
    cdef const Draft* leaf
    cdef double* residual = job.residual
    cdef double step, value, squares = 0
    cdef Py_ssize_t k, i
    cdef uint32_t row
    cdef Span span
    for k in range(builder.n_leaves):
        leaf = builder.draft + builder.leaves[k]
        step = job.rate * leaf.value
        span = within(builder.rows, leaf.rows, block)
        for i in range(span.start, span.start + span.count):
            row = builder.rows[i]
            value = residual[row] - step
            residual[row] = value
            squares += value * value * (weight[row] if weight else 1)
        span = within(builder.passengers, leaf.passengers, block)
        for i in range(span.start, span.start + span.count):
            residual[builder.passengers[i]] -= step
    job.squares[block] = squares


cdef class Booster(Training):
    """Each round is `draft`, then `commit`. The caller may rewrite the target between rounds."""

    cdef Builder builder
    cdef const unsigned char[::1] roles  # by row: 0 unused, 1 to fit, 2 held out
    cdef const uint32_t[::1] held_out
    cdef Py_ssize_t n_sampled
    cdef readonly object gains

    def __init__(
        self, binned, target, weight, rows, rules, unit, held_out, Py_ssize_t n_sampled,
        int max_threads,
    ):
        super().__init__(binned, target, weight, rows, rules, unit)
        roles = np.zeros(len(target), np.uint8)
        roles[held_out] = 2
        roles[rows] = 1
        self.roles, self.held_out = roles, np.flatnonzero(roles == 2).astype(np.uint32)
        self.n_sampled = max(min(n_sampled, len(rows)), 1)
        self.gains = np.zeros(self.problem.n_features)
        self.builder.problem, self.builder.watch = self.problem, &self.watch
        self.builder.shared = True
        self.builder.n_threads = min(
            threads_for(<double>self.n_sampled * (self.problem.n_features + 4)), max_threads
        )
        cdef Arena arena = Arena(NULL, 0)
        carve_builder(&self.builder, &arena)
        arena = self.allocate(&arena)
        carve_builder(&self.builder, &arena)

    cdef Py_ssize_t sample(self, uint64_t seed) noexcept nogil:
        """Choose n_sampled rows. The rest become passengers, whose number it returns."""
        cdef uint32_t* rows = self.builder.rows
        cdef uint32_t* passengers = self.builder.passengers
        cdef Py_ssize_t n_left = self.rows.shape[0], n_chosen = 0, n_passengers = 0, row
        cdef Py_ssize_t wanted = self.n_sampled
        cdef uint64_t state = scramble(~seed)
        cdef bint chosen
        if wanted == n_left:
            memcpy(rows, &self.rows[0], wanted * sizeof(uint32_t))
            if self.held_out.shape[0]:
                memcpy(passengers, &self.held_out[0], self.held_out.shape[0] * sizeof(uint32_t))
            return self.held_out.shape[0]
        for row in range(self.roles.shape[0]):
            if self.roles[row]:
                chosen = (self.roles[row] == 1) & (next_below(&state, n_left) < wanted - n_chosen)
                n_left -= self.roles[row] == 1
                rows[n_chosen] = passengers[n_passengers] = row
                n_chosen += chosen
                n_passengers += 1 - chosen
        return n_passengers

    def draft(self, uint64_t seed, const int[::1] features=None):
        """Fit a tree to the target, on a new sample of rows and the given distinct features."""
        cdef Problem problem = self.problem
        if features is not None:
            if not 0 <= np.min(features) <= np.max(features) < problem.n_features >= len(features):
                raise ValueError("the features to use are not columns of X")
            problem.features, problem.n_features = &features[0], features.shape[0]
        with nogil:
            grow(&self.builder, &problem, self.n_sampled, self.sample(seed), seed)
            list_leaves(&self.builder)
        raise_if_interrupted(&self.watch)

    def leaf_rows(self):
        """The sampled rows in each leaf of the draft."""
        rows = np.array(<uint32_t[:self.n_sampled]>self.builder.rows, np.intp)
        cdef Py_ssize_t k
        cdef Span span
        leaves = []
        for k in range(self.builder.n_leaves):
            span = self.builder.draft[self.builder.leaves[k]].rows
            leaves.append(rows[span.start:span.start + span.count])
        return leaves

    def commit(self, double rate, double[::1] residual not None, leaf_values=None):
        """Add rate times the draft to the ensemble, and take it from the residuals.

        Returns the weighted mean of their squares over the sampled rows.
        """
        cdef Py_ssize_t n = self.problem.bins.X.n_rows, k
        if residual.shape[0] != n or self.builder.n_leaves == 0:
            raise ValueError("commit needs a draft, and a residual for each row")
        if leaf_values is not None:
            for k in range(self.builder.n_leaves):
                self.builder.draft[self.builder.leaves[k]].value = leaf_values[k]
        cdef double[::1] squares = np.empty((n - 1) // BLOCK_ROWS + 1), gains = self.gains
        cdef Update job = Update(&self.builder, rate, &residual[0], &squares[0])
        cdef Tree tree
        with nogil:
            run_tasks(update_block, &job, squares.shape[0], self.builder.n_threads)
            tree = finish(&self.builder, rate * self.unit, &gains[0])
        self.ensemble.append(&tree)
        return sum(squares) / self.builder.weight
