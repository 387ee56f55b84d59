from libc.stdint cimport uint32_t, uint64_t

from lsqcore._core.runtime.machine cimport Arena, Watch
from lsqcore.estimators.flexible._trees.ensemble cimport Tree
from lsqcore.estimators.flexible._trees.splitter cimport Bud, Problem, Span, Splitter


# A node of the draft. Each subtree owns a range of slots, so threads need not agree on numbers.
cdef struct Draft:
    double value, gain
    uint32_t column  # as in Node
    uint32_t right  # the left child is in the next slot
    Span rows, passengers

cdef struct Builder:
    Problem problem
    uint32_t* rows  # ascending at the start, and within each leaf at the end
    uint32_t* passengers  # rows that only need to find their leaf
    uint32_t* spare
    Draft* draft
    Bud* waiting
    Splitter* splitters  # one for each thread
    int n_threads
    # Boosting's way: all threads work on one tree, and leaves take their values from histograms.
    bint shared
    Watch* watch
    int thread  # the caller's number
    Py_ssize_t* leaves  # if shared, `list_leaves` puts the leaves' slots here
    Py_ssize_t n_leaves
    double weight  # of the root

cdef void carve_builder(Builder* builder, Arena* arena) noexcept nogil
cdef void grow(
    Builder* builder, const Problem* problem, uint32_t n_rows, uint32_t n_passengers, uint64_t key
) noexcept nogil
cdef void list_leaves(Builder* builder) noexcept nogil
cdef Tree finish(Builder* builder, double scale, double* gains) noexcept nogil
