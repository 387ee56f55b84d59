"""An approximate Cholesky factor of a graph's Laplacian, to precondition poorly connected levels.

Eliminating a vertex joins all its neighbours. Where those are many, a random tree with the same
expected weights stands in for the clique (Kyng and Sachdeva, 2016), so the factor stays sparse.
"""

cimport cython
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, uint64_t

from lsqcore._core.runtime.machine cimport Watch, interrupted, raise_if_interrupted

import numpy as np

cdef enum:
    MOST_DEGREE = 255  # that the queue tells apart
    FEW_NEIGHBOURS = 64

cdef struct Edge:
    int32_t low, high
    int32_t after_low, after_high  # the next edge at each end, or -1
    int32_t chained  # the next edge with this hash
    double weight

cdef struct Vertex:
    int32_t edges, degree
    int32_t before, after, queue  # its place among those of one degree; queue is -1 once gone
    int32_t place  # among the neighbours at hand, plus one

cdef struct Neighbour:
    int32_t vertex
    double weight, rest  # the weight of those after it


cdef extern from "<stdlib.h>" nogil:
    void qsort(void* base, size_t count, size_t size,
               int (*compare)(const void*, const void*) noexcept nogil)


cdef int lighter(const void* ours, const void* theirs) noexcept nogil:
    cdef const Neighbour* a = <const Neighbour*>ours
    cdef const Neighbour* b = <const Neighbour*>theirs
    return a.vertex - b.vertex if a.weight == b.weight else 1 if a.weight > b.weight else -1


cdef void sort_by_weight(Neighbour* near, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef Neighbour own
    if count > FEW_NEIGHBOURS:
        qsort(near, count, sizeof(Neighbour), lighter)
        return
    for i in range(1, count):
        own, j = near[i], i
        while j and near[j - 1].weight > own.weight:
            near[j], j = near[j - 1], j - 1
        near[j] = own


@cython.final
cdef class Laplacian:
    """The graph of one factor's levels, in which two are joined by the groups that they share."""

    cdef Edge* edges
    cdef Vertex* vertices
    cdef Neighbour* near
    cdef int32_t* chains
    cdef int32_t[MOST_DEGREE + 1] queues
    cdef Py_ssize_t n_vertices, n_edges, room, lowest
    cdef int shift
    cdef uint64_t state
    cdef Watch watch
    cdef dict arrays
    # The factor: step s eliminates order[s], and gives these shares of it to these vertices.
    cdef int32_t[::1] order, takers
    cdef ptrdiff_t[::1] bounds
    cdef double[::1] shares, inverses

    def __init__(self, Py_ssize_t n_vertices):
        cdef Py_ssize_t v
        self.arrays, self.n_vertices, self.state = {}, n_vertices, 1
        self.vertices = <Vertex*>self.resize("vertices", n_vertices * sizeof(Vertex))
        self.near = <Neighbour*>self.resize("near", n_vertices * sizeof(Neighbour))
        for v in range(n_vertices):
            self.vertices[v] = Vertex(-1, 0, -1, -1, 0, 0)
        self.room, self.shift = 1 << 9, 64 - 11  # four chains for each edge, so that few hold two
        self.reserve(8 * n_vertices + self.room + 1)

    cdef void* resize(self, name, Py_ssize_t size) except NULL:
        new, old = np.empty(size + 1, np.uint8), self.arrays.get(name, np.empty(0, np.uint8))
        new[:len(old)] = old
        self.arrays[name] = new
        cdef unsigned char[::1] view = new
        return &view[0]

    cdef inline int32_t* chain_of(self, uint64_t low, uint64_t high) noexcept:
        return self.chains + ((low << 32 | high) * 0x9E3779B97F4A7C15ULL >> self.shift)

    cdef int reserve(self, Py_ssize_t more) except -1:
        cdef Py_ssize_t e
        cdef int32_t* chain
        if self.n_edges + more <= self.room:
            return 0
        while self.n_edges + more > self.room:
            self.room, self.shift = 2 * self.room, self.shift - 1
        if self.room > 1 << 30:
            raise MemoryError("these factors have too many pairs of levels")
        self.edges = <Edge*>self.resize("edges", self.room * sizeof(Edge))
        self.chains = <int32_t*>self.resize("chains", 4 * self.room * sizeof(int32_t))
        self.arrays["chains"][:] = 255
        for e in range(self.n_edges):
            chain = self.chain_of(self.edges[e].low, self.edges[e].high)
            self.edges[e].chained, chain[0] = chain[0], <int32_t>e
        return 0

    cdef inline void join(self, int32_t a, int32_t b, double weight) noexcept:
        cdef int32_t low = min(a, b), high = max(a, b)
        cdef int32_t* chain = self.chain_of(low, high)
        cdef int32_t e = chain[0]
        while e >= 0:
            if self.edges[e].low == low and self.edges[e].high == high:
                self.edges[e].weight += weight
                return
            e = self.edges[e].chained
        e = <int32_t>self.n_edges
        self.n_edges += 1
        self.edges[e] = Edge(low, high, self.vertices[low].edges, self.vertices[high].edges,
                             chain[0], weight)
        chain[0] = self.vertices[low].edges = self.vertices[high].edges = e
        self.vertices[low].degree += 1
        self.vertices[high].degree += 1

    cdef int join_near(self, Py_ssize_t count, double total, Py_ssize_t most_pairs) except -1:
        """What the neighbours at hand become to each other, once their centre is gone."""
        cdef Neighbour* near = self.near
        cdef Py_ssize_t i, j, span, pairs = count * (count - 1) // 2
        cdef double rest = 0, drawn, inverse = 1 / total
        cdef bint is_even = True
        self.reserve(pairs if pairs <= most_pairs else count)
        if interrupted(&self.watch, 0, 10 * min(pairs, most_pairs + count)):
            raise_if_interrupted(&self.watch)
        if pairs <= most_pairs:
            for i in range(count):
                for j in range(i):
                    self.join(near[i].vertex, near[j].vertex,
                              near[i].weight * inverse * near[j].weight)
            return 0
        for i in range(1, count):
            is_even &= near[i].weight == near[0].weight
        if not is_even:
            sort_by_weight(near, count)
        for i in range(count - 1, -1, -1):
            near[i].rest = rest
            rest += near[i].weight
        for i in range(count - 1):
            self.state = self.state * 6364136223846793005ULL + 1442695040888963407ULL
            j, span = i + 1, count - i - 1
            if is_even:
                j += (self.state >> 32) * span >> 32
            else:
                drawn = near[i].rest * ((self.state >> 11) / 9007199254740992.0)
                while span > 1:
                    j += span // 2 * (near[j + span // 2 - 1].rest > drawn)
                    span -= span // 2
            self.join(near[i].vertex, near[j].vertex, near[i].weight * inverse * near[i].rest)
        return 0

    def add_groups(self, const ptrdiff_t[::1] bounds not None, const int32_t[:] levels not None,
                   int32_t first, const double[::1] weights, Py_ssize_t most_pairs,
                   Py_ssize_t most_edges):
        """Eliminate the groups of Cells. False if that makes too many edges."""
        cdef Py_ssize_t group, i, count
        cdef Vertex* vertex
        cdef double weight, total
        for group in range(bounds.shape[0] - 1):
            count, total = 0, 0
            for i in range(bounds[group], bounds[group + 1]):
                vertex = &self.vertices[levels[i] - first]
                weight = 1 if weights is None else weights[i]
                if not vertex.place:
                    self.near[count] = Neighbour(levels[i] - first, 0, 0)
                    count += 1
                    vertex.place = <int32_t>count
                self.near[vertex.place - 1].weight += weight
                total += weight
            for i in range(count):
                self.vertices[self.near[i].vertex].place = 0
            if count > 1:
                self.join_near(count, total, most_pairs)
            if self.n_edges > most_edges:
                return False
        return True

    cdef void enqueue(self, int32_t v) noexcept:
        cdef Vertex* vertex = &self.vertices[v]
        vertex.queue = min(vertex.degree, <int32_t>MOST_DEGREE)
        vertex.before, vertex.after = -1, self.queues[vertex.queue]
        if vertex.after >= 0:
            self.vertices[vertex.after].before = v
        self.queues[vertex.queue], self.lowest = v, min(self.lowest, vertex.queue)

    cdef void dequeue(self, int32_t v) noexcept:
        cdef Vertex* vertex = &self.vertices[v]
        if vertex.before >= 0:
            self.vertices[vertex.before].after = vertex.after
        else:
            self.queues[vertex.queue] = vertex.after
        if vertex.after >= 0:
            self.vertices[vertex.after].before = vertex.before
        vertex.queue = -1

    cdef Py_ssize_t take_neighbours(self, int32_t v) noexcept:
        cdef Py_ssize_t count = 0
        cdef int32_t other, e = self.vertices[v].edges
        cdef const Edge* edge
        while e >= 0:
            edge = &self.edges[e]
            other = edge.low + edge.high - v
            e = edge.after_low if edge.low == v else edge.after_high
            if self.vertices[other].queue >= 0 and edge.weight > 0:
                self.near[count] = Neighbour(other, edge.weight, 0)
                self.vertices[other].degree -= 1
                count += 1
        return count

    def eliminate(self, Py_ssize_t most_pairs):
        """Least degree first, and exactly where that joins no more than `most_pairs`."""
        cdef Py_ssize_t step, i, count, n = self.n_vertices, end = 0
        cdef int32_t v
        cdef double total
        self.order, self.bounds = np.empty(n, np.int32), np.zeros(n + 1, np.intp)
        self.inverses = np.zeros(n)
        self.takers, self.shares = np.empty(self.room, np.int32), np.empty(self.room)
        for i in range(MOST_DEGREE + 1):
            self.queues[i] = -1
        for v in range(n):
            self.enqueue(v)
        for step in range(n):
            while self.queues[self.lowest] < 0:
                self.lowest += 1
            v = self.order[step] = self.queues[self.lowest]
            self.dequeue(v)
            count, total = self.take_neighbours(v), 0
            if end + count > self.takers.shape[0]:
                self.takers = np.resize(self.takers, self.room)
                self.shares = np.resize(self.shares, self.room)
            for i in range(count):
                total += self.near[i].weight
            if count:
                self.inverses[step] = 1 / total
                self.join_near(count, total, most_pairs)
            for i in range(count):
                v = self.takers[end] = self.near[i].vertex
                self.shares[end] = self.near[i].weight / total
                end += 1
                self.dequeue(v)
                self.enqueue(v)
            self.bounds[step + 1] = end
        self.arrays.clear()

    def solve(self, double[:, ::1] values not None):
        """In place, for four columns. The last vertex of each connected set gets zero."""
        cdef Py_ssize_t step, i, lane
        cdef double[4] own
        cdef double* x = &values[0, 0]
        cdef double* at
        cdef double share
        cdef const int32_t* takers = &self.takers[0]
        cdef const double* shares = &self.shares[0]
        if values.shape[0] != self.n_vertices or values.shape[1] != 4:
            raise ValueError("needs four values for each vertex")
        with nogil:
            for step in range(self.n_vertices):
                at = x + 4 * self.order[step]
                for lane in range(4):
                    own[lane] = at[lane]
                    at[lane] *= self.inverses[step]
                for i in range(self.bounds[step], self.bounds[step + 1]):
                    at, share = x + 4 * takers[i], shares[i]
                    for lane in range(4):
                        at[lane] += share * own[lane]
            for step in range(self.n_vertices - 1, -1, -1):
                for lane in range(4):
                    own[lane] = x[4 * self.order[step] + lane]
                for i in range(self.bounds[step], self.bounds[step + 1]):
                    at, share = x + 4 * takers[i], shares[i]
                    for lane in range(4):
                        own[lane] += share * at[lane]
                for lane in range(4):
                    x[4 * self.order[step] + lane] = own[lane]
