"""A list of trees that predicts their sum."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc, realloc

from lsqcore._core.runtime.machine cimport (
    Watch, interrupted, raise_if_interrupted, run_tasks, threads_for,
)
from lsqcore.estimators.flexible._matrix cimport Matrix, entry, view_matrix

cnp.import_array()

cdef enum:
    WALKERS = 8  # rows that descend together, to hide the latency of each step
    SHALLOW = 8  # levels that cost less to walk than to check for the end
    NEAR_CACHE = 24 * 1024
    FAR_CACHE = 4 * 1024 * 1024

cdef struct Job:
    Matrix X
    const Py_ssize_t* rows  # NULL for all
    Py_ssize_t n_rows, block_rows, width
    const Tree* trees
    Py_ssize_t n_trees
    double* tiles  # one for each thread
    double* out
    Watch watch


cdef inline void descend(
    const Tree* tree, const double* panel, double* out, const int n_rows
) noexcept nogil:
    """Add the tree's predictions for the rows whose values are panel[column * WALKERS + row]."""
    cdef const Node* nodes = tree.nodes
    cdef Node root = nodes[0]
    cdef (const Node*)[WALKERS] at
    cdef uint32_t moving
    cdef Py_ssize_t level, k
    for k in range(n_rows):
        at[k] = nodes + follow(&root, panel + k)
    for level in range(1, tree.depth):
        for k in range(n_rows):
            at[k] = nodes + follow(at[k], panel + k)
        if level >= SHALLOW:
            moving = 0
            for k in range(n_rows):
                moving |= at[k].column
            if not moving:
                break
    for k in range(n_rows):
        out[k] += at[k].value


cdef inline size_t follow(const Node* node, const double* row) noexcept nogil:
    return <size_t>node.child + <size_t>(row[<size_t>node.column * WALKERS] > node.value)


cdef void predict_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Matrix X = job.X
    cdef Py_ssize_t start = block * job.block_rows, width = job.width, i, j, row, t
    cdef Py_ssize_t count = min(job.block_rows, job.n_rows - start)
    cdef double* tile = job.tiles + thread * job.block_rows * width
    cdef double* out = job.out + start
    cdef double* values
    cdef double x
    if job.watch.stopped:
        return
    # Each value twice, with NaN as -inf and as +inf, so that a step is one comparison.
    for i in range(count):
        row = job.rows[start + i] if job.rows else start + i
        values = tile + (i - i % WALKERS) * width + i % WALKERS
        values[0] = -INFINITY
        for j in range(X.n_columns):
            x = entry(&X, row, j)
            values[(2 * j + 1) * WALKERS] = x if x == x else -INFINITY
            values[(2 * j + 2) * WALKERS] = x if x == x else INFINITY
    for t in range(job.n_trees):
        if t % 16 == 0 and interrupted(&job.watch, thread, 200.0 * count):
            return
        for i in range(count // WALKERS):
            descend(job.trees + t, tile + i * WALKERS * width, out + i * WALKERS, WALKERS)
        for i in range(count - count % WALKERS, count):
            descend(job.trees + t, tile + (i - i % WALKERS) * width + i % WALKERS, out + i, 1)


cdef class Ensemble:
    def __cinit__(self, Py_ssize_t n_features):
        if not 0 < n_features < 2**30:
            raise ValueError(f"trees cannot have {n_features} features")
        self.n_features = n_features

    def __dealloc__(self):
        cdef Py_ssize_t t
        for t in range(self.n_trees):
            free(self.trees[t].nodes)
        free(self.trees)

    cdef int append(self, Tree* tree) except -1:
        """Take the tree's nodes over, or free them and raise."""
        cdef Tree taken = tree[0]
        cdef void* larger
        tree.nodes = NULL
        if taken.nodes == NULL:
            raise MemoryError("no memory for a tree")
        if self.n_trees == self.capacity:
            larger = realloc(self.trees, (2 * self.capacity + 16) * sizeof(Tree))
            if larger == NULL:
                free(taken.nodes)
                raise MemoryError("no memory for a tree")
            self.trees = <Tree*>larger
            self.capacity = 2 * self.capacity + 16
        self.trees[self.n_trees] = taken
        self.n_trees += 1
        self.n_nodes += taken.n_nodes
        return 0

    def predict(
        self, cnp.ndarray X not None, int max_threads, tree=None, const Py_ssize_t[::1] rows=None
    ):
        """The sum over all trees, or one tree's prediction, for all rows or the given ones."""
        cdef Job job
        cdef Py_ssize_t i, levels = 0
        view_matrix(X, &job.X)
        if job.X.n_columns != self.n_features:
            raise ValueError(f"X has {job.X.n_columns} features, the trees {self.n_features}")
        job.trees, job.n_trees = self.trees, self.n_trees
        if tree is not None:
            if not 0 <= tree < self.n_trees:
                raise IndexError(f"there is no tree {tree}")
            job.trees, job.n_trees = self.trees + <Py_ssize_t>tree, 1
        job.rows, job.n_rows = NULL, job.X.n_rows
        if rows is not None:
            job.rows, job.n_rows = &rows[0] if rows.shape[0] else NULL, rows.shape[0]
            for i in range(job.n_rows):
                if not 0 <= rows[i] < job.X.n_rows:
                    raise IndexError(f"X has no row {rows[i]}")
        cdef cnp.ndarray out = np.zeros(job.n_rows)
        if job.n_rows == 0:
            return out

        for i in range(job.n_trees):
            levels += job.trees[i].depth
        job.width = 2 * self.n_features + 1
        cdef int n_threads = threads_for(<double>job.n_rows * (levels + job.width))
        n_threads = max(min(n_threads, max_threads), 1)
        # Small trees stay cached while blocks pass. Large ones are worth a long block each.
        cdef bint large = job.n_trees > 1 and self.n_nodes > 2048 * self.n_trees
        job.block_rows = min(
            (FAR_CACHE if large else NEAR_CACHE) // (8 * job.width), job.n_rows // n_threads
        )
        job.block_rows = job.block_rows // WALKERS * WALKERS + WALKERS
        cdef cnp.ndarray tiles = np.empty(n_threads * job.block_rows * job.width)
        job.tiles = <double*>cnp.PyArray_DATA(tiles)
        job.out = <double*>cnp.PyArray_DATA(out)
        job.watch = Watch(False, 0, 0)
        with nogil:
            run_tasks(predict_block, &job, (job.n_rows - 1) // job.block_rows + 1, n_threads)
        raise_if_interrupted(&job.watch)
        return out

    def to_arrays(self):
        """All nodes, tree after tree. A leaf has feature -1; the right child follows the left."""
        arrays = {
            "sizes": np.empty(self.n_trees, np.int64),
            "value": np.empty(self.n_nodes),
            "feature": np.empty(self.n_nodes, np.int32),
            "left": np.empty(self.n_nodes, np.uint32),
            "missing_right": np.empty(self.n_nodes, np.uint8),
        }
        cdef int64_t[::1] sizes = arrays["sizes"]
        cdef double[::1] value = arrays["value"]
        cdef int32_t[::1] feature = arrays["feature"]
        cdef uint32_t[::1] left = arrays["left"]
        cdef unsigned char[::1] missing_right = arrays["missing_right"]
        cdef Py_ssize_t t, i, at = 0
        cdef Node node
        for t in range(self.n_trees):
            sizes[t] = self.trees[t].n_nodes
            for i in range(sizes[t]):
                node = self.trees[t].nodes[i]
                value[at], left[at] = node.value, node.child
                feature[at] = <int32_t>((node.column + 1) // 2) - 1
                missing_right[at] = node.column != 0 and node.column % 2 == 0
                at += 1
        return arrays

    @staticmethod
    def from_arrays(Py_ssize_t n_features, arrays):
        """The inverse of `to_arrays`. It accepts only trees that are safe to walk."""
        cdef const int64_t[::1] sizes = np.ascontiguousarray(arrays["sizes"], np.int64)
        cdef const double[::1] value = np.ascontiguousarray(arrays["value"], np.float64)
        cdef const int32_t[::1] feature = np.ascontiguousarray(arrays["feature"], np.int32)
        cdef const uint32_t[::1] left = np.ascontiguousarray(arrays["left"], np.uint32)
        cdef const unsigned char[::1] missing_right = np.ascontiguousarray(
            arrays["missing_right"], np.uint8
        )
        cdef Py_ssize_t t, i, child, at = 0, total = value.shape[0]
        cdef Ensemble ensemble = Ensemble(n_features)
        cdef Tree tree
        cdef Tree* added
        cdef uint32_t[::1] depths
        if not total == feature.shape[0] == left.shape[0] == missing_right.shape[0]:
            raise ValueError("the arrays of nodes differ in length")
        if not np.isfinite(value).all():
            raise ValueError("a node's value is not finite")
        for t in range(sizes.shape[0]):
            if not 0 < sizes[t] <= min(total - at, 0xffffffff):
                raise ValueError("the sizes of the trees do not match their nodes")
            tree = Tree(<Node*>malloc(sizes[t] * sizeof(Node)), sizes[t], 0)
            ensemble.append(&tree)
            added = ensemble.trees + t
            depths = np.zeros(added.n_nodes, np.uint32)
            for i in range(added.n_nodes):
                child = left[at]
                if i > 0 and depths[i] == 0:
                    raise ValueError(f"node {i} of tree {t} has no parent")
                if feature[at] == -1:
                    added.nodes[i] = Node(value[at], 0, i)
                elif 0 <= feature[at] < n_features and i < child < added.n_nodes - 1:
                    if depths[child] or depths[child + 1]:
                        raise ValueError(f"node {i} of tree {t} shares a child")
                    added.nodes[i] = Node(
                        value[at], 1 + 2 * feature[at] + (missing_right[at] != 0), child
                    )
                    depths[child] = depths[child + 1] = depths[i] + 1
                    added.depth = max(added.depth, <Py_ssize_t>depths[child])
                else:
                    raise ValueError(f"node {i} of tree {t} has an impossible feature or child")
                at += 1
        if at != total or at == 0:
            raise ValueError("the sizes of the trees do not match their nodes")
        return ensemble
