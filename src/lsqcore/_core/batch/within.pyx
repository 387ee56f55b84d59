"""Copies each member's rows, less the means of their levels, for one absorbed factor."""

from libc.math cimport NAN, fabs
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from lsqcore._core.batch.batch cimport doubles, share_out
from lsqcore._core.batch.members cimport Layout, Members, Range, rows_of, view_member
from lsqcore._core.data.table cimport Block, run_length
from lsqcore._core.linear.tile cimport Problem, Scaling, Terms, Tile, load_rows, plan_tile
from lsqcore._core.runtime.kernels cimport Tally, active_kernels
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, interrupted, take, take_bytes

import numpy as np

cdef struct Job:
    const Layout* layout
    Problem problem  # with as many rows as the longest member
    const Py_ssize_t* chosen
    const int32_t* codes
    const int32_t* clusters  # may be NULL
    Py_ssize_t n_labels, most_levels, width  # of the inputs and the target
    # The results, as `demean_members` describes them.
    Py_ssize_t* spans
    double* rows
    int32_t* row_clusters
    int32_t* labels
    double* means
    double* facts

cdef struct Level:
    Py_ssize_t count
    double weight
    int32_t cluster

cdef struct Room:
    Problem problem
    Tile tile
    Block* blocks
    uint32_t* places  # where each label has its level, if `labels` there agrees
    int32_t* row_places
    Level* levels
    double* sums  # of each level's differences from its first row, which lose no digits
    Py_ssize_t n_rows, n_levels
    # This member's part of the results.
    double* rows
    int32_t* row_clusters
    int32_t* labels
    double* means
    double* facts


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil:
    room.problem = job.problem
    room.blocks = <Block*>take_bytes(arena, job.problem.data.n_blocks * sizeof(Block))
    room.places = <uint32_t*>take_bytes(arena, job.n_labels * sizeof(uint32_t))
    room.row_places = <int32_t*>take_bytes(arena, job.problem.data.n_rows * sizeof(int32_t))
    room.levels = <Level*>take_bytes(arena, job.most_levels * sizeof(Level))
    room.sums = take(arena, job.most_levels * job.width)
    plan_tile(&room.problem, arena, &room.tile)


cdef void copy_tile(const Job* job, Room* room, Py_ssize_t first) noexcept nogil:
    """Its usable rows, less the first of their level, which `means` holds for now."""
    cdef const Tile* tile = &room.tile
    cdef const Py_ssize_t* index = job.layout.data.index
    cdef Py_ssize_t i, j, row, place, width = job.width
    cdef int32_t label, cluster
    cdef double weight
    cdef double* out
    cdef Level* level
    for i in range(tile.run.count):
        row = first + i if index == NULL else index[first + i]
        label, cluster = job.codes[row], 0 if job.clusters == NULL else job.clusters[row]
        if not 0 <= label < job.n_labels:
            continue
        place, weight = room.places[label], tile.weights[i]
        if not (place < room.n_levels and room.labels[place] == label):
            place = room.places[label] = room.n_levels
            room.labels[place], room.levels[place] = label, Level(0, 0, 0)
            room.n_levels += 1
        if not weight > 0:
            continue
        level, out = &room.levels[place], room.rows + room.n_rows * (width + 1)
        if level.count == 0:
            level.cluster = cluster
            for j in range(width):
                room.means[place * width + j] = tile.inputs[j * tile.ld + i]
                room.sums[place * width + j] = 0
        for j in range(width):
            out[j] = tile.inputs[j * tile.ld + i] - room.means[place * width + j]
            room.sums[place * width + j] += weight * out[j]
        level.count, level.weight, out[width] = level.count + 1, level.weight + weight, weight
        if job.clusters != NULL:
            room.row_clusters[room.n_rows] = cluster
            level.cluster = cluster if cluster == level.cluster else -1
        room.row_places[room.n_rows] = place
        room.n_rows += 1


cdef void settle_levels(const Job* job, Room* room) noexcept nogil:
    """Sets the means and the facts. A row alone in its level counts in none of the facts."""
    cdef Py_ssize_t j, place, width = job.width
    cdef double origin = 0, centre = 0, weight = 0, gap
    cdef const Level* level
    cdef double* mean
    cdef double* step
    room.facts[width + 2] = True
    for place in range(room.n_levels):
        level = &room.levels[place]
        mean, step = room.means + place * width, room.sums + place * width
        for j in range(width):
            step[j] /= level.weight
        if level.count > 1:
            origin = mean[width - 1] if weight == 0 else origin
            gap = mean[width - 1] - origin + step[width - 1] - centre
            room.facts[width] += gap * gap * level.weight * (weight / (weight + level.weight))
            weight += level.weight
            centre += gap * (level.weight / weight)
            room.facts[width + 1] += 1
            room.facts[width + 2] *= level.cluster >= 0
        for j in range(width):
            mean[j] = mean[j] + step[j] if level.count else NAN
            room.facts[j] += level.weight * mean[j] * mean[j] if level.count > 1 else 0


cdef Py_ssize_t centre_rows(const Job* job, Room* room) noexcept nogil:
    """How many are kept: those that are not alone in their level, and none if any is huge."""
    cdef Py_ssize_t i, j, place, kept = 0, width = job.width
    cdef const double* row
    cdef double* out
    cdef bint is_moderate = True
    for i in range(room.n_rows):
        place, row = room.row_places[i], room.rows + i * (width + 1)
        if room.levels[place].count > 1:
            out = room.rows + kept * (width + 1)
            for j in range(width):
                out[j] = row[j] - room.sums[place * width + j]
                is_moderate &= fabs(out[j]) < 1e100
            out[width] = row[width]
            if job.clusters != NULL:
                room.row_clusters[kept] = room.row_clusters[i]
            kept += 1
    return kept if is_moderate else 0


cdef void demean_some(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                      Watch* watch) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Arena arena = arena_at(scratch)
    cdef Tally tally = Tally(0, 0, 0, 0, 0)
    cdef Py_ssize_t i, start
    cdef Range rows
    cdef Room room
    cdef Tile* tile = &room.tile
    plan(job, &arena, &room)
    for i in range(first, stop):
        start = job.spans[2 * i + 1] = job.spans[2 * i]
        if job.chosen[i] < 0:
            continue
        rows = rows_of(job.layout, job.chosen[i])
        view_member(job.layout, job.chosen[i], &room.problem.data, room.blocks)
        room.rows = job.rows + start * (job.width + 1)
        room.row_clusters = job.row_clusters + (0 if job.clusters == NULL else start)
        room.labels = job.labels + i * job.most_levels
        room.means = job.means + i * job.most_levels * job.width
        room.facts = job.facts + i * (job.width + 3)
        room.n_rows = room.n_levels = tile.run.start = 0
        while tile.run.start < rows.stop - rows.start and not interrupted(watch, 0, 500):
            tile.run.count = run_length(&room.problem.data, tile.run.start, rows.stop - rows.start,
                                        tile.capacity)
            load_rows(&room.problem, tile, &tally, False)
            copy_tile(job, &room, rows.start + tile.run.start)
            tile.run.start += tile.run.count
        settle_levels(job, &room)
        job.spans[2 * i + 1] = start + centre_rows(job, &room)


def demean_members(Members members not None, Terms terms not None,
                   const Py_ssize_t[::1] chosen not None, const int32_t[::1] codes not None,
                   Py_ssize_t n_labels, const int32_t[::1] clusters):
    """For some members of plain columns, as (spans, rows, row_clusters, labels, means, facts).

    Member chosen[i] has rows[spans[i, 0]:spans[i, 1]] of [inputs | target | weight]. Its levels
    have labels[i], padded with -1, and the means[i]. facts[i] has each column's squares that the
    levels took, the target's about its mean, the levels' count, and whether each is in one cluster.
    Where chosen[i] is negative, there are no rows.
    """
    cdef Py_ssize_t i, total = 0, count = chosen.shape[0], n = members.table.n_rows
    cdef Arena arena = Arena(NULL, 0)
    cdef Room measured
    cdef Range own
    cdef Job job
    if codes.shape[0] != n or (clusters is not None and clusters.shape[0] != n) or not count:
        raise ValueError("needs some members, and a label for each row")
    members = members.indexed()
    memset(&job, 0, sizeof(Job))
    job.layout, job.chosen, job.codes = &members.layout, &chosen[0], &codes[0]
    job.n_labels, job.most_levels = n_labels, max(min(n_labels, members.most_rows), 1)
    job.width = terms.design.n_inputs + 1
    ones = np.ones(job.width)
    job.problem = Problem(active_kernels(), members.layout.data, terms.design,
                          Scaling(doubles(ones), NULL, NULL, 1))
    job.problem.data.n_targets = 1
    job.problem.data.n_rows = job.problem.data.line_length = max(members.most_rows, 1)
    cdef Py_ssize_t[:, ::1] spans = np.empty((count, 2), np.intp)
    for i in range(count):
        own, spans[i, 0] = rows_of(job.layout, chosen[i]) if chosen[i] >= 0 else Range(0, 0), total
        total += own.stop - own.start
    cdef int32_t[::1] row_clusters = np.zeros(1 if clusters is None else total + 1, np.int32)
    cdef int32_t[:, ::1] labels = np.full((count, job.most_levels), -1, np.int32)
    rows, facts = np.zeros((total + 1, job.width + 1)), np.zeros((count, job.width + 3))
    means = np.zeros((count, job.most_levels, job.width))
    job.spans, job.row_clusters, job.labels = &spans[0, 0], &row_clusters[0], &labels[0, 0]
    job.rows, job.means, job.facts = doubles(rows), doubles(means), doubles(facts)
    if clusters is not None:
        job.clusters = &clusters[0]
    plan(&job, &arena, &measured)
    share_out(demean_some, &job, count, 100 * count + total * (4.0 + job.width), arena.used)
    return spans.base, rows, row_clusters.base, labels.base, means, facts
