"""Fits every window at a cost that does not depend on its length.

The rows are cut into blocks, and each vector lane works on blocks of its own. A window that ends
in some block is the merger of three factors: that block's rows so far, the `whole` blocks before
it, and the older rows that are still inside, which come from a backward scan.

Windows that would lose digits are then fitted again in the same way, in double-double.
"""

from libc.math cimport frexp, isfinite, ldexp
from libc.stddef cimport ptrdiff_t
from libc.string cimport memchr

from lsqcore._core.runtime.kernels cimport LoadKernels, active_kernels
from lsqcore._core.data.table cimport (
    SIGMAS, STAGING, UNWEIGHTED, Block, Data, Run, leave_out_masked, load_block,
)
from lsqcore._core.linear.tile cimport COLUMNS, POWERS, Design, Scaling, Terms
from lsqcore._core.batch.batch cimport (
    LSQ_ROUGH, MOST_LANES, Batch, LaneRows, Records, WindowKernels, doubles, lane_kernels,
    share_out, window_kernels,
)
from lsqcore._core.batch.members cimport Loader, Members, Range, load_lanes, plan_loader, take_lanes
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, take

import numpy as np

cdef enum:
    LONGEST_BLOCK = 64
    SAMPLE = 128  # the rows that the scales come from
    MERGED_AT_ONCE = 64  # a multiple of any number of lanes

cdef struct Job:
    const Data* data
    const Records* records
    const WindowKernels* kernels
    bint precise  # then only rough windows are wanted
    bint polynomial
    const double* scales
    Py_ssize_t window, block
    Py_ssize_t whole  # the blocks that lie inside every window that ends in the next one
    Py_ssize_t older  # the rows before the whole blocks, in a block's first window
    Py_ssize_t segment  # the rows that a lane takes at once: some blocks
    double* summaries  # one for each block, or NULL
    const double* others
    Py_ssize_t ld

cdef struct Room:
    Loader loader
    double* old
    double* new
    double* scratch


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil:
    cdef Py_ssize_t rows = job.segment + job.older
    cdef Py_ssize_t size = job.kernels.summary_size(job.records)
    plan_loader(job.data, rows, job.scales, arena, &room.loader)
    room.old, room.new = take_lanes(job.data, rows, arena), take_lanes(job.data, rows, arena)
    room.scratch = take(arena, lane_kernels().lanes * (job.block + 12) * size)


cdef LaneRows load(const Job* job, Room* room, Py_ssize_t start, Py_ssize_t count,
                   double* out) noexcept nogil:
    cdef Range[MOST_LANES] ranges
    cdef int lane
    for lane in range(room.loader.kernels.lanes):
        ranges[lane] = Range(start + lane * job.segment, start + lane * job.segment + count)
    return load_lanes(&room.loader, job.data, ranges, out)


cdef inline LaneRows part(LaneRows rows, Py_ssize_t top, Py_ssize_t count) noexcept nogil:
    top *= rows.step
    rows.inputs, rows.y, rows.count = rows.inputs + top, rows.y + top, count
    if rows.weights != NULL:
        rows.weights += top
    if rows.keep != NULL:
        rows.keep += top
    return rows


cdef bint is_wanted(const Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Whether any of these windows is."""
    stop = min(stop, job.data.n_rows)
    return not job.precise or memchr(job.records.routes + start, LSQ_ROUGH, stop - start) != NULL


cdef void summarise(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                    Watch* watch) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t vector, lanes = lane_kernels().lanes
    cdef Arena arena = arena_at(scratch)
    cdef LaneRows rows
    cdef Room room
    plan(job, &arena, &room)
    for vector in range(first, stop):
        rows = load(job, &room, vector * lanes * job.block, job.block, room.new)
        job.kernels.summarise(job.records, &rows, job.summaries + vector * lanes, job.ld,
                              room.scratch)


cdef void merge(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                Watch* watch) noexcept nogil:
    cdef const Job* job = <Job*>argument
    job.kernels.merge(job.records, job.summaries + first * MERGED_AT_ONCE,
                      job.others + first * MERGED_AT_ONCE, NULL, (stop - first) * MERGED_AT_ONCE,
                      job.ld, <double*>scratch)


cdef void roll(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
               Watch* watch) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef const WindowKernels* kernels = job.kernels
    cdef Py_ssize_t vector, start, top, lanes = lane_kernels().lanes
    cdef Arena arena = arena_at(scratch)
    cdef LaneRows old, new, old_part, new_part
    cdef bint has_old
    cdef Room room
    plan(job, &arena, &room)
    for vector in range(first, stop):
        start, top = vector * lanes * job.segment, 0
        if not is_wanted(job, start, start + lanes * job.segment):
            continue
        has_old = start + lanes * job.segment + job.older > job.window
        old = load(job, &room, start + 1 - job.window,
                   job.segment - job.block + job.older if has_old else 0, room.old)
        new = load(job, &room, start, job.segment, room.new)
        while top < job.segment:
            old_part = part(old, top, job.older) if has_old else old
            new_part = part(new, top, job.block)
            kernels.roll(job.records, &old_part,
                         NULL if job.summaries == NULL else job.summaries + vector * lanes, job.ld,
                         &new_part, start + top, job.segment, job.data.n_rows, room.scratch)
            top += job.block


cdef delayed(summaries, Py_ssize_t blocks):
    later = np.zeros_like(summaries)
    later[:, blocks:] = summaries[:, :max(0, summaries.shape[1] - blocks)]
    return later


cdef int merge_into(Job* job, total, other) except -1:
    job.summaries, job.others = doubles(total), doubles(other)
    return share_out(merge, job, job.ld // MERGED_AT_ONCE,
                     total.size * job.records.p * (1.5 if job.precise else 0.3),
                     8 * len(total) * 8 * MOST_LANES)


cdef sum_previous(Job* job, summaries, Py_ssize_t count):
    """For each block, the summary of the `count` before it. By doubling, so errors stay small."""
    cdef Py_ssize_t done = 0, span = 1
    total = np.zeros_like(summaries)
    while True:
        if count & span:
            merge_into(job, total, delayed(summaries, done + 1))
            done += span
        if done == count:
            return total
        merge_into(job, summaries, delayed(summaries, span))
        span *= 2


cdef int fit_first(Job* job, Py_ssize_t n) except -1:
    """Fit the wanted windows among the first n."""
    cdef Py_ssize_t p = job.records.p, lanes = lane_kernels().lanes
    cdef Py_ssize_t vectors = (n + lanes * job.segment - 1) // (lanes * job.segment)
    cdef double cost = n * (3 + 0.2 * p * p) * (8 if job.precise else 1)
    cdef Arena arena = Arena(NULL, 0)
    cdef Room measured
    job.kernels, job.summaries = window_kernels(job.precise, job.polynomial), NULL
    plan(job, &arena, &measured)
    if job.whole:
        job.ld = (vectors * lanes // MERGED_AT_ONCE + 1) * MERGED_AT_ONCE
        blocks = np.zeros((job.kernels.summary_size(job.records), job.ld))
        job.summaries = doubles(blocks)
        share_out(summarise, job, vectors, cost, arena.used)
        middles = sum_previous(job, blocks, job.whole)
        job.summaries = doubles(middles)
    return share_out(roll, job, vectors, cost * (5 + 0.3 * p), arena.used)


cdef int median_exponent(const double* values, const double* keep, Py_ssize_t count) noexcept:
    """Among the kept values that are finite and not 0."""
    cdef int[SAMPLE] exponents
    cdef Py_ssize_t i, n = 0, below
    cdef int low = -1100, high = 1100, middle
    for i in range(count):
        if keep[i] and values[i] != 0 and isfinite(values[i]):
            frexp(values[i], &exponents[n])
            n += 1
    while low < high:
        middle, below = low + (high - low) // 2, 0
        for i in range(n):
            below += exponents[i] <= middle
        if below > n // 2:
            high = middle
        else:
            low = middle + 1
    return low if n else 0


cdef inline double scale_for(int exponent, Py_ssize_t degree=1) noexcept:
    return ldexp(1, -max(-1000, min(1000, exponent))) if abs(exponent) * degree > 64 else 1


cdef int choose_scales(const Data* data, Py_ssize_t degree, Scaling* scaling) except -1:
    """Powers of two that keep typical squares in range. The scaling's scales must start at 1.

    They come from medians, so that no outlier has a say in the windows that it is not in.
    """
    cdef Py_ssize_t i, j = 0, m = data.n_inputs, n = data.n_rows
    cdef Py_ssize_t[SAMPLE] index
    cdef ptrdiff_t[SAMPLE] offsets
    cdef double[STAGING] staging
    cdef Run run = Run(0, min(<Py_ssize_t>SAMPLE, n), &offsets[0], &staging[0])
    cdef const LoadKernels* load = active_kernels().load
    cdef const Block* block
    cdef Data sample = data[0]
    cdef int exponent
    memory = np.zeros((m + 4) * SAMPLE + m)
    cdef double* values = doubles(memory)
    cdef double* keep = values + (m + 2) * SAMPLE
    for i in range(run.count):
        index[i], keep[i] = (n - 1) * i // max(run.count - 1, 1), 1
    sample.index = index
    leave_out_masked(load, &sample, &run, keep)
    for i in range(data.n_blocks + (data.weighting != UNWEIGHTED)):
        block = &data.blocks[i] if i < data.n_blocks else <Block*>&data.weights
        load_block(load, &sample, block, &run, scaling.scales, keep + SAMPLE, values + j * SAMPLE,
                   SAMPLE)
        j += block.columns
    for j in range(m + 1):
        scaling.scales[j] = scale_for(median_exponent(values + j * SAMPLE, keep, run.count),
                                      degree if j < m else 1)
    exponent = median_exponent(values + (m + 1) * SAMPLE, keep, run.count)
    scaling.root_scale = scale_for(-exponent if data.weighting == SIGMAS else exponent >> 1)
    return 0


cdef int prepare_windows(const Data* data, Terms terms, Batch batch) except -1:
    """Give the batch the scaling that all its windows share."""
    cdef Design design = terms.design
    if design.basis != COLUMNS:
        batch.basis = design.basis = POWERS
    choose_scales(data, 1 if design.basis == COLUMNS else design.n_terms - 1, &batch.scaling)
    batch.use_scaling(&design)
    return 0


def fit_windows(Members members not None, Terms terms not None, Batch batch not None):
    """Fit each window, but leave pending the doubtful ones, unless the batch's rules forbid it.

    The terms are columns, or every power of one input up to some degree, in order.
    """
    cdef Py_ssize_t n = members.count, window = members.most_rows
    cdef Job job
    if n == 0:
        return
    job.data, job.records, job.scales = &members.layout.data, &batch.records, batch.scaling.scales
    job.polynomial = terms.design.basis != COLUMNS
    prepare_windows(job.data, terms, batch)
    job.window, job.ld, job.precise = window, 0, False
    job.block = window // ((window + LONGEST_BLOCK - 1) // LONGEST_BLOCK)
    job.whole = window // job.block - 1
    job.older = window - 1 - job.whole * job.block
    job.segment = job.block if job.whole else 2 * LONGEST_BLOCK // job.block * job.block
    fit_first(&job, n)
    job.precise = True
    if is_wanted(&job, 0, n):
        while batch.records.routes[n - 1] != LSQ_ROUGH:
            n -= 1
        fit_first(&job, n)
