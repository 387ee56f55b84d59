from libc.stdint cimport uint32_t


# A row moves to node `child + (x > value)`. A leaf is its own child, and its x is -inf.
cdef struct Node:
    double value  # a threshold, or a leaf's prediction
    uint32_t column  # 0 for a leaf; else 1 + 2 * feature, and 1 more if NaN goes right
    uint32_t child

cdef struct Tree:
    Node* nodes  # from malloc
    Py_ssize_t n_nodes, depth

cdef class Ensemble:
    cdef Tree* trees
    cdef Py_ssize_t capacity, n_nodes
    cdef readonly Py_ssize_t n_trees, n_features

    cdef int append(self, Tree* tree) except -1
