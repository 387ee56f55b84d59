"""What joins factors: their cells, their connected sets, and the rows that stand alone."""

cimport cython
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from lsqcore._core.effects.levels cimport CellView, Quad, effects_kernels
from lsqcore._core.runtime.machine cimport run_tasks, threads_for

import numpy as np

cdef enum:
    MOST_BLOCKS = 64
    SAMPLE = 64
    HASH_BITS = 16
    CELLS_PER_BLOCK = 1 << 15

cdef struct Product:
    const CellView* cells
    const ptrdiff_t* edges
    const Quad* x
    Quad* out
    Py_ssize_t n_levels


cdef void multiply_block(void* argument, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Product* job = <Product*>argument
    cdef Quad* out = job.out + block * job.n_levels
    memset(out, 0, job.n_levels * sizeof(Quad))
    effects_kernels().multiply(job.cells, job.edges[block], job.edges[block + 1], job.x, out)


cdef inline int32_t find(int32_t* parents, int32_t level) noexcept nogil:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


@cython.final
cdef class Cells:
    """The equations for the other factors' effects, once the first factor's are eliminated.

    Each level of the first factor is a group of cells. Rows that agree in every factor may be one
    cell, and a group of one, which says nothing about the other effects, may be left out. The
    others' levels are numbered one factor after another.
    """

    cdef CellView view
    cdef Py_ssize_t n_groups, n_levels
    cdef ptrdiff_t[::1] edges
    cdef double[:, :, ::1] partial
    cdef readonly object bounds, levels, weights
    #: For each level of the first factor, the other levels of one of its rows, if it has any.
    cdef readonly object anchors

    def __init__(self, codes, sizes, counts, weights):
        """`weights` is None, or 0 for the rows that are left out. `counts` has the groups' rows."""
        self.view.width, self.n_levels = len(codes) - 1, sum(sizes[1:])
        self.sort(codes, sizes, counts, weights)
        self.n_groups = len(counts)
        self.anchors = self.levels[np.minimum(self.bounds[:self.n_groups], len(self.levels) - 1)]
        if np.count_nonzero(counts < 2) or self.has_many_twins():
            self.merge()
        self.plan()

    cdef plan(self):
        cdef const ptrdiff_t[::1] bounds = self.bounds
        cdef const int32_t[:, ::1] levels = self.levels
        cdef const double[::1] own = self.weights
        self.view.bounds, self.view.levels = &bounds[0], &levels[0, 0] if len(levels) else NULL
        self.view.weights = &own[0] if own is not None and len(own) else NULL
        cdef Py_ssize_t n_cells = len(self.levels), n_blocks = 1
        while n_blocks < MOST_BLOCKS and n_cells > n_blocks * max(
            <Py_ssize_t>CELLS_PER_BLOCK, self.n_levels * n_blocks * 4
        ):
            n_blocks *= 2
        self.edges = self.bounds.searchsorted(np.arange(n_blocks + 1) * n_cells // n_blocks)
        self.partial = np.empty((n_blocks, self.n_levels, 4))

    cdef sort(self, codes, sizes, counts, const double[::1] weights):
        cdef const int32_t[::1] groups = codes[0], own
        cdef Py_ssize_t i, f, at, n = groups.shape[0], width = self.view.width
        cdef int32_t first = 0
        cdef bint weighted = weights is not None
        self.bounds = np.zeros(len(counts) + 1, np.intp)
        np.add.accumulate(counts, out=self.bounds[1:])
        self.levels = np.empty((self.bounds[sizes[0]], width), np.int32)
        if len(self.levels) == n and not np.count_nonzero(codes[0][1:] < codes[0][:n - 1]):
            for f in range(width):
                np.add(codes[f + 1], sum(sizes[1:f + 1]), out=self.levels[:, f])
            self.weights = np.array(weights) if weighted else None
            return
        self.weights = np.empty(len(self.levels)) if weighted else None
        cdef int32_t[:, ::1] levels = self.levels
        cdef double[::1] sorted_weights = self.weights
        cdef int32_t[::1] places
        for f in range(width):
            own, places = codes[f + 1], self.bounds.astype(np.int32)
            with nogil:
                for i in range(n):
                    if not weighted or weights[i] > 0:
                        at = places[groups[i]]
                        places[groups[i]] += 1
                        levels[at, f] = first + own[i]
                        if weighted and f == 0:
                            sorted_weights[at] = weights[i]
            first += sizes[f + 1]

    cdef bint has_many_twins(self):
        """Whether merging would leave far fewer cells, as a sample of the groups tells."""
        cdef const ptrdiff_t[::1] bounds = self.bounds
        cdef const int32_t[:, ::1] levels = self.levels
        cdef Py_ssize_t sample, group, i, j, count = 0, twins = 0
        for sample in range(SAMPLE):
            group = sample * self.n_groups // SAMPLE
            if bounds[group + 1] - bounds[group] > self.n_levels:
                return True
            for i in range(bounds[group], min(bounds[group + 1], bounds[group] + SAMPLE)):
                count += 1
                for j in range(bounds[group], i):
                    if agree(&levels[i, 0], &levels[j, 0], self.view.width):
                        twins += 1
                        break
        return 4 * twins > count

    cdef merge(self):
        cdef ptrdiff_t[::1] bounds = self.bounds, latest = np.full(self.n_levels, -1, np.intp)
        cdef int32_t[:, ::1] table = self.levels
        cdef bint weighted = self.weights is not None
        merged = self.weights if weighted else np.empty(len(self.levels))
        cdef double[::1] weights = merged
        cdef Py_ssize_t width = self.view.width, group, i, f, twin, start, first
        cdef Py_ssize_t stop = 0, end = 0, n_groups = 0
        cdef int32_t* levels = &table[0, 0]
        cdef double weight
        with nogil:
            for group in range(self.n_groups):
                start, stop, first = stop, bounds[group + 1], end
                while start < stop:
                    i, weight = start, 0
                    while start < stop and agree(levels + i * width, levels + start * width, width):
                        weight += weights[start] if weighted else 1
                        start += 1
                    twin = latest[levels[i * width]]
                    if twin >= first and agree(levels + twin * width, levels + i * width, width):
                        weights[twin] += weight
                        continue
                    latest[levels[i * width]], weights[end] = end, weight
                    for f in range(width):
                        levels[end * width + f] = levels[i * width + f]
                    end += 1
                if end - first == 1:
                    end, latest[levels[first * width]] = first, -1
                elif end > first:
                    n_groups += 1
                    bounds[n_groups] = end
        self.n_groups, self.bounds = n_groups, self.bounds[:n_groups + 1]
        self.levels = self.levels[:end]
        self.weights = merged[:end] if weighted or (merged[:end] != 1).any() else None

    def merge_groups(self):
        """Groups that say the same become one, with their total weight, if there are many such.

        People who stay at one firm, whichever it is, are alike if they have the same years.
        """
        copies = np.zeros(self.n_groups)
        cdef double[::1] counts = copies
        cdef int32_t[::1] latest = np.full(1 << HASH_BITS, -1, np.int32)
        cdef Py_ssize_t group, twin, slot, n_twins = 0
        for group in range(self.n_groups):
            slot = hash_of(&self.view, group) >> (64 - HASH_BITS)
            if latest[slot] >= 0 and are_alike(&self.view, latest[slot], group):
                n_twins += 1
            else:
                latest[slot] = <int32_t>group
            twin = latest[slot]
            counts[twin] += 1
            if group == self.n_groups // 8 and 3 * n_twins < group:
                return
        kept = np.flatnonzero(copies)
        sizes = np.diff(self.bounds)[kept]
        bounds = np.append(0, np.cumsum(sizes))
        cells = np.repeat(self.bounds[kept] - bounds[:len(kept)], sizes)
        cells += np.arange(len(cells))
        weights = np.repeat(copies[kept], sizes)
        self.weights = weights if self.weights is None else weights * self.weights[cells]
        self.n_groups, self.bounds, self.levels = len(kept), bounds, self.levels.take(cells, axis=0)
        self.plan()

    def multiply(self, const double[:, ::1] x not None):
        """The system's matrix times four columns."""
        if x.shape[0] != self.n_levels or x.shape[1] != 4:
            raise ValueError("needs four values for each level")
        cdef Product job = Product(&self.view, &self.edges[0], <const Quad*>&x[0, 0],
                                   <Quad*>&self.partial[0, 0, 0], self.n_levels)
        cdef int threads = threads_for(self.view.bounds[self.n_groups] * self.view.width)
        with nogil:
            run_tasks(multiply_block, &job, self.partial.shape[0],
                      <int>min(threads, self.partial.shape[0]))
        return np.add.reduce(self.partial.base)

    def diagonal(self):
        """The matrix's diagonal, or more where a level has several cells in one group."""
        diagonal = np.zeros(self.n_levels)
        cdef double[::1] out = diagonal
        cdef const CellView* cells = &self.view
        cdef Py_ssize_t group, i, f
        cdef double weight = 1, total, share
        with nogil:
            for group in range(self.n_groups):
                total = 0
                for i in range(cells.bounds[group], cells.bounds[group + 1]):
                    total += cells.weights[i] if cells.weights != NULL else 1
                total = 1 / total
                for i in range(cells.bounds[group], cells.bounds[group + 1]):
                    weight = cells.weights[i] if cells.weights != NULL else 1
                    share = weight * max(1 - weight * total, 1e-12)
                    for f in range(cells.width):
                        out[cells.levels[i * cells.width + f]] += share
        return diagonal

    def connected_sets(self, sizes):
        """For each level, the first level of its factor that some chain of groups joins it to."""
        sets = np.arange(self.n_levels, dtype=np.int32)
        cdef int32_t[::1] parents = sets
        cdef const CellView* cells = &self.view
        cdef Py_ssize_t group, i, f, n_sets
        cdef int32_t ours, theirs
        for f in range(cells.width):
            n_sets = sizes[f + 1]
            with nogil:
                for group in range(self.n_groups):
                    if n_sets == 1:
                        break
                    ours = find(&parents[0], cells.levels[cells.bounds[group] * cells.width + f])
                    for i in range(cells.bounds[group] + 1, cells.bounds[group + 1]):
                        theirs = find(&parents[0], cells.levels[i * cells.width + f])
                        if theirs != ours:
                            parents[max(ours, theirs)] = min(ours, theirs)
                            ours, n_sets = min(ours, theirs), n_sets - 1
        for i in range(self.n_levels):
            parents[i] = parents[parents[i]]
        return sets


cdef inline bint agree(const int32_t* ours, const int32_t* theirs, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t f
    for f in range(width):
        if ours[f] != theirs[f]:
            return False
    return True


cdef inline uint64_t hash_of(const CellView* cells, Py_ssize_t group) noexcept nogil:
    cdef Py_ssize_t i, f, start = cells.bounds[group], stop = cells.bounds[group + 1]
    cdef uint64_t first, moves, total, found = stop - start
    for f in range(cells.width):
        first, moves, total = cells.levels[start * cells.width + f], 0, 0
        for i in range(start + 1, stop):
            moves += cells.levels[i * cells.width + f] ^ first
            total += moves
        found = (found + (total + (first << 32) if moves else 0)) * 0x9E3779B97F4A7C15ULL
    return found


cdef inline bint are_alike(const CellView* cells, Py_ssize_t one, Py_ssize_t other) noexcept nogil:
    """A factor that has one level throughout a group plays no part in it."""
    cdef Py_ssize_t i, f, width = cells.width, count = cells.bounds[one + 1] - cells.bounds[one]
    cdef const int32_t* ours = cells.levels + cells.bounds[one] * width
    cdef const int32_t* theirs = cells.levels + cells.bounds[other] * width
    cdef int32_t differ, moves
    if count != cells.bounds[other + 1] - cells.bounds[other]:
        return False
    for f in range(width):
        differ = moves = 0
        for i in range(count):
            differ |= ours[i * width + f] ^ theirs[i * width + f]
            moves |= (ours[i * width + f] ^ ours[f]) | (theirs[i * width + f] ^ theirs[f])
        if differ and moves:
            return False
    for i in range(count if cells.weights != NULL else 0):
        if cells.weights[cells.bounds[one] + i] != cells.weights[cells.bounds[other] + i]:
            return False
    return True


def remove_singletons(const int32_t[:, ::1] levels not None, Py_ssize_t[::1] counts not None,
                      unsigned char[::1] skipped not None):
    """Flag the rows that are alone in a level, then those that this leaves alone, and so on.

    `levels` is (factors, rows), numbered across the factors. `counts` has each level's rows that
    are not `skipped`, and stays so.
    """
    cdef Py_ssize_t i, f, row, level, top = 0
    # The sum of a level's row numbers is the number of its last row, when one is left.
    cdef size_t[::1] sums = np.zeros(counts.shape[0], np.uintp)
    cdef int32_t[::1] waiting = np.empty(counts.shape[0], np.int32)
    with nogil:
        for f in range(levels.shape[0]):
            for i in range(levels.shape[1]):
                sums[levels[f, i]] += 0 if skipped[i] else i
        for level in range(counts.shape[0]):
            if counts[level] == 1:
                waiting[top], top = <int32_t>level, top + 1
        while top:
            top -= 1
            if counts[waiting[top]] == 0:
                continue
            row = sums[waiting[top]]
            skipped[row] = True
            for f in range(levels.shape[0]):
                level = levels[f, row]
                counts[level] -= 1
                sums[level] -= row
                if counts[level] == 1:
                    waiting[top], top = <int32_t>level, top + 1


def is_nested(const int32_t[::1] inner not None, Py_ssize_t n_levels,
              const int32_t[::1] outer not None, const unsigned char[::1] skipped):
    """Whether the rows of each inner level all have one outer level."""
    cdef int32_t[::1] seen = np.full(n_levels, -1, np.int32)
    cdef Py_ssize_t i
    for i in range(inner.shape[0]):
        if skipped is not None and skipped[i]:
            continue
        if seen[inner[i]] != outer[i] and seen[inner[i]] >= 0:
            return False
        seen[inner[i]] = outer[i]
    return True
