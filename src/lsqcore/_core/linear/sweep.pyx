"""Sweeps. The blocks depend on the problem alone, so the thread count never changes the bits."""

from libc.math cimport INFINITY
from libc.string cimport memset

from lsqcore._core.runtime.kernels cimport aligned
from lsqcore._core.data.table cimport Data, look_ahead, run_length
from lsqcore._core.linear.tile cimport COLUMNS, plan_tile
from lsqcore._core.runtime.machine cimport interrupted, run_tasks, take, take_bytes, threads_for

cdef enum:
    MANY_BLOCKS = 64  # any more must each be eight times as large
    MOST_BLOCKS = 512
    SUMS_PER_TASK = 8192
    NANOSECONDS_PER_BLOCK = 25000
    NANOSECONDS_PER_SUM = 100  # of work in a block, which repays that sum
    NANOSECONDS_PER_REPORT = 500000  # threads share the watch, so touching it is slow
    MEMORY_FOR_SUMS = 1 << 20  # doubles, or a 128th of the data if that is more
    CACHED_BYTES = 1 << 23  # smaller tables gain nothing from prefetching

cdef struct Pass:
    Sweeper* sweeper
    const Problem* problem
    Visit visit
    void* job
    Py_ssize_t n_sums, block_rows
    double row_cost


cdef Py_ssize_t count_blocks(double most) noexcept nogil:
    """A power of two, so that the usual thread counts divide it."""
    cdef Py_ssize_t count = 1
    while count < MOST_BLOCKS and 2 * count * (1 if count < MANY_BLOCKS else 8) <= most:
        count *= 2
    return count


cdef void plan_sweeps(const Problem* problem, Py_ssize_t n_sums, double row_cost, int most_threads,
                      Watch* watch, Arena* arena, Sweeper* sweeper) noexcept nogil:
    """Scratch for sweeps of up to `n_sums` sums, and about `row_cost` nanoseconds a row."""
    cdef double n = problem.data.n_rows, width = problem.data.n_inputs + 1
    cdef double most = n * row_cost / NANOSECONDS_PER_BLOCK
    cdef double values_per_sum = n * problem.design.n_terms / (n_sums + 1)
    cdef Tile measured
    cdef int thread
    sweeper.most_blocks = sweeper.most_threads = 1
    if most >= 2:
        # Each block's sums must be cleared and merged, which should stay a small part of its work.
        most = min(most, max(values_per_sum / 32, min(4.0, values_per_sum / 2),
                             n * row_cost / (n_sums + 1) / NANOSECONDS_PER_SUM))
        most = min(most, max(4.0, max(<double>MEMORY_FOR_SUMS, n * width / 128) / (n_sums + 1)))
        sweeper.most_blocks = count_blocks(most)
        sweeper.most_threads = min(most_threads, sweeper.most_blocks)
    sweeper.stride, sweeper.watch = aligned(n_sums), watch
    sweeper.sums = take(arena, sweeper.most_blocks * sweeper.stride)
    sweeper.tallies = <Tally*>take_bytes(arena, sweeper.most_blocks * sizeof(Tally))
    sweeper.tiles = <Tile*>take_bytes(arena, sweeper.most_threads * sizeof(Tile))
    for thread in range(sweeper.most_threads):
        plan_tile(problem, arena, &measured if sweeper.tiles == NULL else &sweeper.tiles[thread])


cdef inline bint is_past_caches(const Data* data) noexcept nogil:
    return 8 * data.n_rows * (data.n_inputs + 1) > CACHED_BYTES


cdef void sweep_block(void* argument, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Pass* job = <Pass*>argument
    cdef const Problem* problem = job.problem
    # Copies on this thread's stack: neighbours in the arrays share cache lines.
    cdef Tile tile = job.sweeper.tiles[thread]
    cdef Tally tally = Tally(0, 0, 0, INFINITY, 0)
    cdef double* sums = job.sweeper.sums + block * job.sweeper.stride
    cdef Py_ssize_t start = block * job.block_rows
    cdef Py_ssize_t stop = min(start + job.block_rows, problem.data.n_rows)
    cdef Py_ssize_t count = run_length(&problem.data, start, stop, tile.capacity)
    cdef bint fetch = is_past_caches(&problem.data)
    cdef double unreported = 0
    memset(sums, 0, job.n_sums * sizeof(double))
    while count > 0:
        unreported += count * job.row_cost
        if unreported > NANOSECONDS_PER_REPORT or start + count == stop:
            if interrupted(job.sweeper.watch, thread, unreported):
                break
            unreported = 0
        tile.run.start, tile.run.count = start, count
        start += count
        count = run_length(&problem.data, start, stop, tile.capacity)
        if fetch:
            tile.ahead = look_ahead(&problem.data, start, count, tile.spans)
        job.visit(problem, &tile, &tally, sums, job.job)
    job.sweeper.tallies[block] = tally


cdef bint sweep(Sweeper* sweeper, const Problem* problem, Visit visit, void* job,
                Py_ssize_t n_sums, double row_cost) noexcept nogil:
    """Visit every row. False if Ctrl-C stopped it."""
    cdef double work = problem.data.n_rows * row_cost
    cdef Py_ssize_t n_blocks = min(sweeper.most_blocks, count_blocks(work / NANOSECONDS_PER_BLOCK))
    cdef Py_ssize_t block_rows = aligned((problem.data.n_rows + n_blocks - 1) // n_blocks)
    cdef Pass this = Pass(sweeper, problem, visit, job, n_sums, block_rows, row_cost)
    cdef Tally* tally = &sweeper.tally
    cdef Problem narrow
    cdef Py_ssize_t i
    cdef int threads
    if problem.design.basis == COLUMNS and problem.data.n_inputs < 8 and is_past_caches(
        &problem.data
    ):
        narrow = problem[0]
        narrow.data.fetch_on_load, this.problem = True, &narrow
    if n_blocks == 1:
        sweep_block(&this, 0, 0)
    else:
        threads = threads_for(work)  # any beyond the blocks help with their tiles
        if sweeper.most_threads < n_blocks:
            threads = min(threads, sweeper.most_threads)
        run_tasks(sweep_block, &this, n_blocks, threads)
    sweeper.n_blocks, sweeper.tally = n_blocks, sweeper.tallies[0]
    for i in range(1, n_blocks):
        tally.count += sweeper.tallies[i].count
        tally.sum += sweeper.tallies[i].sum
        tally.log_sum += sweeper.tallies[i].log_sum
        tally.lowest = min(tally.lowest, sweeper.tallies[i].lowest)
        tally.highest = max(tally.highest, sweeper.tallies[i].highest)
    return sweeper.watch == NULL or not sweeper.watch.stopped


cdef void add_up_part(void* argument, Py_ssize_t part, int thread) noexcept nogil:
    cdef const Pass* job = <Pass*>argument
    cdef const Sweeper* sweeper = job.sweeper
    cdef Py_ssize_t i, block, step = 1, first = part * SUMS_PER_TASK
    cdef double* total
    cdef const double* other
    while step < sweeper.n_blocks:
        for block in range(sweeper.n_blocks // (2 * step)):
            total = sweeper.sums + 2 * step * block * sweeper.stride + first
            other = total + step * sweeper.stride
            for i in range(min(job.n_sums - first, <Py_ssize_t>SUMS_PER_TASK)):
                total[i] += other[i]
        step *= 2


cdef void add_up_blocks(Sweeper* sweeper, Py_ssize_t n_sums) noexcept nogil:
    """Leave the total in the first block's sums. Pairwise, which rounds least."""
    cdef Pass this = Pass(sweeper, NULL, NULL, NULL, n_sums, 0, 0)
    if sweeper.n_blocks > 1:
        run_tasks(add_up_part, &this, (n_sums + SUMS_PER_TASK - 1) // SUMS_PER_TASK,
                  threads_for(0.5 * n_sums * sweeper.n_blocks) if sweeper.most_threads > 1 else 1)
