from libc.stdint cimport uint32_t, uint64_t

from lsqcore._core.runtime.machine cimport Arena
from lsqcore.estimators.flexible._trees.binning cimport Bins


cdef extern from "kernels/flexible/splits.h":
    enum:
        HISTOGRAM "LSQ_HISTOGRAM"

cdef enum:
    FEW_ROWS = 40  # nodes up to this size need no histogram

# Weights here are sample weights, and gains are falls in the penalised sum of squares.
cdef struct Rules:
    Py_ssize_t max_depth, max_leaves  # max_leaves is 0 for no limit
    Py_ssize_t min_split_rows, min_leaf_rows
    int features_per_split
    double min_leaf_weight, min_leaf_share  # as it is, and as a share of the root's weight
    double min_gain, min_gain_per_weight  # as it is, and for each unit of the root's weight
    double l1, l2

# What one tree is fitted to.
cdef struct Problem:
    const Bins* bins
    const double* target
    # NULL for ones. All sums of them are exact, so that an empty bin stays empty when subtracted.
    const double* weight
    double centre  # a typical target, which is subtracted in all sums
    const int* features  # those that this tree may use
    int n_features
    Rules rules

cdef struct Span:
    uint32_t start, count

cdef struct Split:
    double gain, threshold, left_sum, left_weight
    int feature
    int last_bin  # on the left, or -1 if the threshold lies inside a bin
    bint missing_left

# A node that is still growing.
cdef struct Bud:
    Span rows, passengers
    Py_ssize_t depth, slot
    uint64_t key  # seeds its random choices; depends only on the tree and the path
    double sum, weight
    double magnitude, noise  # the sum of absolute terms: its own, and all that its bins ever held
    double* histograms  # one for each of the tree's features, from malloc; or NULL
    Split split
    uint32_t n_left

# One thread's scratch memory.
cdef struct Splitter:
    const Problem* problem
    int n_threads
    double* partials  # NULL unless it sums in chunks, which threads can share
    double* histograms
    double* counts
    double* tile
    int* order  # the identity between calls
    int* swaps

cdef void carve_splitter(
    Splitter* splitter, Arena* arena, Py_ssize_t n_features, bint chunked
) noexcept nogil
cdef void fill_histograms(Splitter* splitter, const uint32_t* rows, Bud* bud) noexcept nogil
cdef bint find_split(
    Splitter* splitter, const uint32_t* rows, Bud* bud, bint count_rows
) noexcept nogil
cdef double leaf_value(const Problem* problem, const uint32_t* rows, const Bud* bud) noexcept nogil
