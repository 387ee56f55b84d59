"""Fits windows of any lengths: within groups, by time, centred, or with rows that fade with age.

Windows that follow one another and overlap make a run, and each vector lane takes a run. As in
`windows`, each is the merger of older rows from a backward scan, a middle that the run shares, and
newer rows from a forward scan. The middles of long windows come from a tree of blocks.

A faded summary weighs its rows as of one time, and is faded again whenever it moves to a later one.
No weight is thus far above 1, and none is the product of more than a few roundings.
"""

from libc.float cimport DBL_MIN
from libc.math cimport exp2
from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from lsqcore._core.data.table cimport Data, Table
from lsqcore._core.linear.tile cimport COLUMNS, Terms
from lsqcore._core.batch.batch cimport (
    MOST_LANES, Batch, LaneRows, Records, Schedule, WindowKernels, doubles,
    lane_kernels, share_out, window_kernels,
)
from lsqcore._core.batch.members cimport Loader, Range, load_lanes, plan_loader, take_lanes
from lsqcore._core.batch.spans cimport Spans, Track, elapsed, row_at, span_at
from lsqcore._core.batch.windows cimport prepare_windows
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, take, take_bytes

import numpy as np

cdef enum:
    BLOCK = 16  # the rows of a leaf of the tree
    MOST_LEVELS = 64
    LONGEST_RUN = 256
    CACHED_NUMBERS = 8192  # in the summaries of one lane's run

# In half-lives: the most that a run may take, and the age at which a row has no say any more.
cdef double LONGEST_TIME = 64, OLDEST = 900

cdef struct Run:
    Py_ssize_t group, first, count

cdef struct Job:
    const Data* data
    const Track* track
    const Records* records
    const WindowKernels* kernels
    const double* scales
    bint precise  # then only rough windows are wanted
    Py_ssize_t size  # of a summary
    Py_ssize_t longest_run, full_length
    double rate  # half-lives for each unit of time, or 0
    const Run* runs
    Py_ssize_t n_runs
    unsigned char* rough  # for each vector of runs, whether it has rough windows
    double* faded_rows
    double* levels[MOST_LEVELS]  # node j of level k is the summary of blocks j << k..(j + 1) << k
    Py_ssize_t n_levels, level

cdef struct Room:
    Loader loader
    Py_ssize_t capacity  # the most rows of a scan
    Py_ssize_t* index  # the rows of a scan, lane after lane
    double* shares  # what each counts for, row after row: 0 for padding
    Py_ssize_t* edges[2]  # of the older and the newer rows: a lane's, for each window and one more
    ptrdiff_t* marks[2]
    double* rows[2]
    ptrdiff_t* members
    unsigned char* unfilled
    double* fading
    double* middle
    double* other
    double* scratch


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil:
    cdef Py_ssize_t side, lanes = lane_kernels().lanes, count = job.longest_run + 1
    room.capacity = lanes * (job.longest_run + 2 * BLOCK)  # if no two lanes have a step in common
    plan_loader(job.data, room.capacity, job.scales, arena, &room.loader)
    room.index = <Py_ssize_t*>take_bytes(arena, lanes * room.capacity * sizeof(Py_ssize_t))
    room.shares = take(arena, lanes * room.capacity)
    for side in range(2):
        room.edges[side] = <Py_ssize_t*>take_bytes(arena, lanes * count * sizeof(Py_ssize_t))
        room.marks[side] = <ptrdiff_t*>take_bytes(arena, count * sizeof(ptrdiff_t))
        room.rows[side] = take_lanes(job.data, room.capacity, arena)
    room.members = <ptrdiff_t*>take_bytes(arena, lanes * count * sizeof(ptrdiff_t))
    room.unfilled = <unsigned char*>take_bytes(arena, count)
    room.fading = take(arena, lanes * count)
    room.middle, room.other = take(arena, lanes * job.size), take(arena, lanes * job.size)
    room.scratch = take(arena, lanes * (count + 12) * job.size)


cdef inline double fading(const Job* job, Py_ssize_t since, Py_ssize_t until) noexcept nogil:
    """The weight at one place of a row at another."""
    cdef double age = elapsed(job.track, since, until) * job.rate
    return exp2(min(-age, 2 * LONGEST_TIME)) if age < OLDEST else 0


cdef LaneRows load(const Job* job, Room* room, int side, Py_ssize_t count,
                   const Py_ssize_t* now) noexcept nogil:
    """Rows edges[i]..edges[i + 1] of each lane, padded so that they all start at marks[i]."""
    cdef Py_ssize_t i, at, place, stop, widest, lanes = room.loader.kernels.lanes
    cdef const Py_ssize_t* edges = room.edges[side]
    cdef ptrdiff_t* marks = room.marks[side]
    cdef Range[MOST_LANES] ranges
    cdef Py_ssize_t* index
    cdef Data data = job.data[0]
    cdef int lane
    marks[0] = 0
    for i in range(count):
        widest = 0
        for lane in range(lanes):
            widest = max(widest, edges[(i + 1) * lanes + lane] - edges[i * lanes + lane])
        marks[i + 1] = marks[i] + widest
    for lane in range(lanes):
        ranges[lane] = Range(lane * marks[count], (lane + 1) * marks[count])
    for i in range(count):
        for lane in range(lanes):
            place, stop = edges[i * lanes + lane], edges[(i + 1) * lanes + lane]
            index = room.index + ranges[lane].start
            for at in range(marks[i], marks[i + 1]):
                index[at] = row_at(job.track, place if place < stop else now[lane])
                room.shares[at * lanes + lane] = place < stop
                if job.rate and place < stop:  # a row of no weight is still counted
                    room.shares[at * lanes + lane] = max(fading(job, place, now[lane]), DBL_MIN)
                place += 1
    data.index, data.n_rows, data.has_masks = room.index, lanes * marks[count], True
    cdef LaneRows rows = load_lanes(&room.loader, &data, ranges, room.rows[side])
    cdef double* keep = <double*>rows.keep
    for i in range(rows.count):
        for lane in range(lanes):
            keep[i * rows.step + lane] *= room.shares[i * lanes + lane]
    return rows


cdef inline Py_ssize_t last_place(Py_ssize_t level, Py_ssize_t node) noexcept nogil:
    return ((node + 1) << level) * BLOCK - 1


cdef void add_nodes(const Job* job, Room* room, Py_ssize_t level, const Py_ssize_t* nodes,
                    const Py_ssize_t* now) noexcept nogil:
    """Merge a node into each lane's middle, or none for -1."""
    cdef Py_ssize_t j, lanes = room.loader.kernels.lanes
    cdef double[MOST_LANES] factors
    cdef const double* summary
    cdef bint is_needed = False
    cdef int lane
    memset(room.other, 0, lanes * job.size * sizeof(double))
    for lane in range(lanes):
        factors[lane] = 1
        if nodes[lane] >= 0:
            summary, is_needed = job.levels[level] + nodes[lane] * job.size, True
            for j in range(job.size):
                room.other[j * lanes + lane] = summary[j]
            if job.rate:
                factors[lane] = fading(job, last_place(level, nodes[lane]), now[lane])
    if is_needed:
        job.kernels.merge(job.records, room.middle, room.other, &factors[0] if job.rate else NULL,
                          lanes, lanes, room.scratch)


cdef void grow(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
               Watch* watch) noexcept nogil:
    """Some vectors of nodes of the tree's newest level."""
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t vector, j, half, level = job.level, lanes = lane_kernels().lanes
    cdef Py_ssize_t n_nodes = job.track.n_places // BLOCK >> level
    cdef Py_ssize_t[MOST_LANES] nodes, children, now
    cdef Arena arena = arena_at(scratch)
    cdef LaneRows rows
    cdef Room room
    cdef int lane
    plan(job, &arena, &room)
    for vector in range(first, stop):
        for lane in range(lanes):
            nodes[lane] = min(vector * lanes + lane, n_nodes - 1)
            now[lane] = last_place(level, nodes[lane])
            room.edges[0][lane], room.edges[0][lanes + lane] = now[lane] + 1 - BLOCK, now[lane] + 1
        if level == 0:
            rows = load(job, &room, 0, 1, now)
            job.kernels.summarise(job.records, &rows, room.middle, lanes, room.scratch)
        else:
            memset(room.middle, 0, lanes * job.size * sizeof(double))
            for half in range(2):
                for lane in range(lanes):
                    children[lane] = 2 * nodes[lane] + half
                add_nodes(job, &room, level - 1, children, now)
        for lane in range(lanes):
            for j in range(job.size):
                job.levels[level][nodes[lane] * job.size + j] = room.middle[j * lanes + lane]


cdef void find_middles(const Job* job, Room* room, Range* blocks,
                       const Py_ssize_t* now) noexcept nogil:
    """Each lane's range of blocks, from at most two nodes of each level."""
    cdef Py_ssize_t level, lanes = room.loader.kernels.lanes
    cdef Py_ssize_t[MOST_LANES] lefts, rights
    cdef Range* left
    cdef int lane
    memset(room.middle, 0, lanes * job.size * sizeof(double))
    for level in range(job.n_levels):
        for lane in range(lanes):
            left, lefts[lane], rights[lane] = &blocks[lane], -1, -1
            if left.start < left.stop and left.start & 1:
                lefts[lane], left.start = left.start, left.start + 1
            if left.start < left.stop and left.stop & 1:
                rights[lane] = left.stop = left.stop - 1
            left[0] = Range(left.start >> 1, left.stop >> 1)
        add_nodes(job, room, level, lefts, now)
        add_nodes(job, room, level, rights, now)


cdef Range lay_out(const Job* job, Room* room, const Run* run, int lane,
                   Py_ssize_t count) noexcept nogil:
    """Write a lane's part of the schedule, and return the blocks of its middle."""
    cdef Py_ssize_t i, at, place, last = run.first + run.count - 1
    cdef Py_ssize_t lanes = room.loader.kernels.lanes
    cdef Range span, middle, blocks = Range(0, 0)
    middle.start = middle.stop = span_at(job.track, run.group, run.first).stop
    span = span_at(job.track, run.group, last)
    if job.n_levels and (span.start + BLOCK - 1) // BLOCK < middle.stop // BLOCK:
        blocks = Range((span.start + BLOCK - 1) // BLOCK, middle.stop // BLOCK)
        middle = Range(blocks.start * BLOCK, blocks.stop * BLOCK)
    room.edges[1][lane], room.edges[0][count * lanes + lane] = middle.stop, middle.start
    for i in range(count):
        at, place = i * lanes + lane, min(run.first + i, last)
        span = span_at(job.track, run.group, place)
        room.edges[0][at], room.edges[1][at + lanes] = span.start, span.stop
        room.members[at] = row_at(job.track, place) if i < run.count else -1
        room.unfilled[i] |= (span.stop - span.start < job.full_length) << lane
        if job.rate:
            room.fading[at] = fading(job, run.first, place)
    return blocks


cdef void follow(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                 Watch* watch) noexcept nogil:
    """Some vectors of runs."""
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t vector, i, count, n_runs, lanes = lane_kernels().lanes
    cdef Py_ssize_t[MOST_LANES] now
    cdef Range[MOST_LANES] blocks
    cdef Arena arena = arena_at(scratch)
    cdef const Run* runs
    cdef LaneRows old, new
    cdef Schedule schedule
    cdef Room room
    cdef int lane
    plan(job, &arena, &room)
    for vector in range(first, stop):
        if job.precise and not job.rough[vector]:
            continue
        runs, n_runs, count = job.runs + vector * lanes, min(lanes, job.n_runs - vector * lanes), 0
        for lane in range(n_runs):
            count = max(count, runs[lane].count)
        memset(room.unfilled, 0, count)
        for lane in range(lanes):  # spare lanes repeat the last run, and report nothing
            i = min(<Py_ssize_t>lane, n_runs - 1)
            now[lane], blocks[lane] = runs[i].first, lay_out(job, &room, &runs[i], lane, count)
            for i in range(count if lane >= n_runs else 0):
                room.members[i * lanes + lane] = -1
        find_middles(job, &room, blocks, now)
        old, new = load(job, &room, 0, count, now), load(job, &room, 1, count, now)
        schedule = Schedule(count, room.marks[0], room.marks[1] + 1, room.members, room.unfilled,
                            room.fading, job.faded_rows)
        job.rough[vector] = job.kernels.follow(job.records, &old, room.middle, &new, &schedule,
                                               room.scratch)


cdef Py_ssize_t cut_runs(const Job* job, Run* runs) noexcept nogil:
    """Count the runs, and write them unless `runs` is NULL. Each is as long as it may be."""
    cdef const Track* track = job.track
    cdef Py_ssize_t group, first, low, high, probe, count = 0, most = job.longest_run
    cdef Range head, tail
    for group in range(track.n_groups):
        first = track.bounds[group]
        while first < track.bounds[group + 1]:
            head = span_at(track, group, first)
            low, high = first, min(first + most, track.bounds[group + 1]) - 1
            while low < high:
                probe = high - (high - low) // 2
                tail = span_at(track, group, probe)
                if (
                    tail.start <= min(head.stop, head.start + most)
                    and tail.stop <= head.stop + most
                    and not elapsed(track, first, probe) * job.rate > LONGEST_TIME
                ):
                    low = probe
                else:
                    high = probe - 1
            if runs != NULL:
                runs[count] = Run(group, first, low + 1 - first)
            first, count = low + 1, count + 1
    return count


cdef find_runs(Job* job, index):
    """In the order of their first rows, so that groups which take turns share their cache lines."""
    job.n_runs = cut_runs(job, NULL)
    runs = np.empty((job.n_runs, 3), np.intp)
    cdef Py_ssize_t[:, ::1] view = runs
    cut_runs(job, <Run*>&view[0, 0])
    return runs if index is None else runs[np.argsort(index[runs[:, 1]])]


cdef int fit_runs(Job* job, Py_ssize_t longest, bint polynomial) except -1:
    cdef Py_ssize_t n_nodes, p = job.records.p, lanes = lane_kernels().lanes
    cdef double cost = (3 + 0.2 * p * p) * (8 if job.precise else 1)  # of a row
    cdef Arena arena = Arena(NULL, 0)
    cdef Room measured
    job.kernels = window_kernels(job.precise, polynomial)
    job.size, job.n_levels, levels = job.kernels.summary_size(job.records), 0, []
    plan(job, &arena, &measured)
    while longest > job.longest_run and longest // BLOCK >> job.n_levels:
        job.level, n_nodes = job.n_levels, job.track.n_places // BLOCK >> job.n_levels
        levels.append(np.empty((n_nodes, job.size)))
        job.levels[job.level] = doubles(levels[job.level])
        share_out(grow, job, (n_nodes + lanes - 1) // lanes,
                  n_nodes * cost * (p if job.level else BLOCK), arena.used)
        job.n_levels += 1
    return share_out(follow, job, (job.n_runs + lanes - 1) // lanes,
                     job.track.n_places * cost * (6 + 0.3 * p), arena.used)


def fit_panel(Table table not None, Spans spans not None, Terms terms not None,
              Batch batch not None, Py_ssize_t full_length, double halflife):
    """As `fit_windows`. Windows shorter than `full_length` have too few rows.

    With a finite `halflife`, returns the sum of the fading of each window's usable rows.
    """
    cdef bint polynomial = terms.design.basis != COLUMNS
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.rate, job.full_length = min(1 / halflife, 1e300), full_length
    faded_rows = np.zeros(batch.count) if job.rate else None
    if spans.track.n_places == 0:
        return faded_rows
    job.data, job.track, job.records = &table.data, &spans.track, &batch.records
    job.scales, batch.records.fades = batch.scaling.scales, job.rate > 0
    job.faded_rows = doubles(faded_rows) if job.rate else NULL
    prepare_windows(job.data, terms, batch)
    job.size = window_kernels(False, polynomial).summary_size(job.records)
    job.longest_run = min(max(CACHED_NUMBERS // job.size, 4 * BLOCK), <Py_ssize_t>LONGEST_RUN)
    cdef const Py_ssize_t[:, ::1] runs = find_runs(&job, spans.index)
    cdef unsigned char[::1] rough = np.zeros(job.n_runs, np.uint8)
    job.runs, job.rough = <const Run*>&runs[0, 0], &rough[0]
    fit_runs(&job, spans.longest, polynomial)
    if np.any(rough):
        job.precise = True
        fit_runs(&job, spans.longest, polynomial)
    return faded_rows
