# distutils: extra_objects = csrc/kernels/iterative
"""Products and factors of a matrix held by columns."""

cimport cython
cimport numpy as cnp
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport active_kernels, aligned
from lsqcore._core.linear.triangle cimport back_substitute, triangle_at, triangle_size
from lsqcore._core.runtime.machine cimport (
    active_isa, interrupted, raise_if_interrupted, run_tasks, threads_for,
)

import numpy as np

cnp.import_array()

cdef extern from * nogil:
    const VectorKernels* lsq_vectors(int isa)

cdef enum:
    TILE_ROWS = 128
    TILE_LD = TILE_ROWS + 8
    MOST_TASKS = 64
    NANOSECONDS_PER_TASK = 50000

cdef struct Product:
    const Columns* a
    const double* x
    double* out
    Py_ssize_t share, stride


cdef const VectorKernels* vector_kernels() noexcept nogil:
    return lsq_vectors(active_isa())


cdef inline Py_ssize_t count_tasks(double nanoseconds) noexcept nogil:
    """Depends on the work alone, so that the thread count never changes the bits."""
    cdef Py_ssize_t count = 1
    while count < MOST_TASKS and 2 * count * NANOSECONDS_PER_TASK <= nanoseconds:
        count *= 2
    return count


cdef void subtract_share(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Product* job = <Product*>argument
    cdef Py_ssize_t j
    for j in range(task * job.share, min((task + 1) * job.share, job.a.n_columns)):
        if job.x[j] != 0:
            add_column(job.a, j, -job.x[j], job.out + task * job.stride)


cdef void subtract_product(const Columns* a, const double* b, const double* w,
                           double* out) noexcept nogil:
    # out = b - a @ w
    cdef Py_ssize_t j, n = a.n_rows, used = 0, tasks
    cdef Product job = Product(a, w, out, a.n_columns, aligned(n + 1))
    cdef double* parts = NULL
    memcpy(out, b, n * sizeof(double))
    out[n] = 0
    for j in range(a.n_columns):
        used += w[j] != 0
    tasks = count_tasks(used * a.column_cost / (1 + n / 4000.0))
    if tasks > 1:
        parts = <double*>calloc(tasks * job.stride, sizeof(double))
    if parts == NULL:
        subtract_share(&job, 0, 0)
    else:
        job.out, job.share = parts, (a.n_columns + tasks - 1) // tasks
        run_tasks(subtract_share, &job, tasks, threads_for(used * a.column_cost))
        for j in range(tasks):
            a.kernels.add(parts + j * job.stride, 1, n + 1, out)
        free(parts)
    settle(a, out)


cdef void dot_share(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Product* job = <Product*>argument
    cdef const Columns* a = job.a
    cdef Py_ssize_t j, first = task * job.share, stop = min(first + job.share, a.n_columns)
    if a.starts != NULL or a.is_upper:
        for j in range(first, stop):
            job.out[j] = dot_column(a, j, job.x)
    elif first < stop:
        a.kernels.dots(a.values + first * a.n_rows, a.n_rows, stop - first, a.n_rows, job.x,
                       job.out + first)


cdef void transposed_product(const Columns* a, const double* r, double* out) noexcept nogil:
    # out = a.T @ r
    cdef double work = a.n_columns * a.column_cost
    cdef Py_ssize_t tasks = count_tasks(work)
    cdef Product job = Product(a, r, out, (a.n_columns + tasks - 1) // tasks, 0)
    if tasks == 1:
        dot_share(&job, 0, 0)
    else:
        run_tasks(dot_share, &job, tasks, threads_for(work))
    if a.starts != NULL:  # whatever part of r is not centred
        a.kernels.add(a.means, -a.kernels.dot(a.roots, r, a.n_rows), a.n_columns, out)


cdef bint copy_piece(const Columns* a, Py_ssize_t j, Py_ssize_t top, Py_ssize_t count,
                     Py_ssize_t* cursor, double* out) noexcept nogil:
    """out += a[top:top + count, j], for rising `top`. False if all of it is zero."""
    cdef Py_ssize_t i
    if a.starts == NULL:
        memcpy(out, a.values + j * a.n_rows + top, count * sizeof(double))
    else:
        a.kernels.add(a.roots + top, -a.means[j], count, out)
        i = a.starts[j] + cursor[0]
        while i < a.starts[j + 1] and a.rows[i] < top + count:
            out[a.rows[i] - top] += a.values[i]
            i += 1
        cursor[0] = i - a.starts[j]
    for i in range(count):
        if out[i] != 0:
            return True
    return False


cdef bint fold_columns(const Columns* a, const Py_ssize_t* chosen, const double* targets,
                       Triangle* factor, Watch* watch) noexcept nogil:
    """Fold the rows of [a[:, chosen] | targets] into a factor. NULL chooses every column.

    False on Ctrl-C, or if there is no memory.
    """
    cdef Py_ssize_t j, count, skipped, top = 0, p = factor.p, k = factor.k
    cdef Py_ssize_t ld = min(<Py_ssize_t>TILE_LD, aligned(a.n_rows))
    cdef double* tile = <double*>calloc((p + k) * (ld + 1) + 1, sizeof(double))
    cdef Py_ssize_t* cursors = <Py_ssize_t*>(tile + (p + k) * ld)
    cdef Triangle corner
    cdef bint is_zero
    if tile == NULL:
        return False
    while top < a.n_rows and not interrupted(watch, 0, 0.1 * ld * p * p):
        count, skipped, is_zero = min(<Py_ssize_t>TILE_ROWS, a.n_rows - top), 0, True
        memset(tile, 0, (p + k) * ld * sizeof(double))
        for j in range(p):
            if copy_piece(a, j if chosen == NULL else chosen[j], top, count, cursors + j,
                          tile + j * ld):
                is_zero = False
            if is_zero and j + 1 < p:  # the lower rows of a triangle start with zeros
                skipped = (j + 1) // 8 * 8
        for j in range(k):
            memcpy(tile + (p + j) * ld, targets + j * a.n_rows + top, count * sizeof(double))
        corner = Triangle(factor.r + skipped * (factor.ld + 1), factor.squares, p - skipped, k,
                          factor.ld)
        active_kernels().factor.householder(tile + skipped * ld, aligned(count), ld, &corner, NULL)
        top += count
    free(tile)
    return top == a.n_rows


cdef cnp.ndarray contiguous(values, Py_ssize_t length):
    """Float64 in C order, with this length on the last axis."""
    cdef cnp.ndarray array = cnp.PyArray_FROMANY(values, cnp.NPY_DOUBLE, 1, 2,
                                                 cnp.NPY_ARRAY_CARRAY_RO)
    if cnp.PyArray_DIM(array, cnp.PyArray_NDIM(array) - 1) != length:
        raise ValueError("a vector does not suit the matrix")
    return array


@cython.final
cdef class Matrix:
    """An array, or a canonical CSC matrix minus outer(roots, means)."""

    def __init__(self, values, roots=None, means=None, bint is_upper=False):
        cdef Columns* a = &self.columns
        a.kernels = vector_kernels()
        a.n_rows, a.n_columns = values.shape
        if roots is None:
            self.owners = contiguous(values.T, a.n_rows)
            a.values, a.is_upper = doubles(self.owners), is_upper
            a.column_cost = 4 + (0.1 if is_upper else 0.2) * a.n_rows
            return
        if a.n_rows >= 2 ** 31:
            raise ValueError(f"{a.n_rows:,} sparse rows are past the limit of {2 ** 31 - 1:,}")
        data, starts = contiguous(values.data, values.nnz), values.indptr.astype(np.intp)
        rows = np.ascontiguousarray(values.indices, np.intc)
        roots, means = contiguous(roots, a.n_rows), contiguous(means, a.n_columns)
        a.weight_sum = np.square(roots).sum()
        sums = means * a.weight_sum
        self.owners = data, starts, rows, roots, means, sums
        a.values, a.roots, a.means = doubles(data), doubles(roots), doubles(means)
        a.sums, a.starts = doubles(sums), <Py_ssize_t*>cnp.PyArray_DATA(starts)
        a.rows = <int*>cnp.PyArray_DATA(rows)
        a.column_cost = 8 + 1.2 * values.nnz / max(a.n_columns, 1)

    def residuals(self, b, w):
        """b - self @ w. If the matrix is centred, so must b be."""
        b, w = contiguous(b, self.columns.n_rows), contiguous(w, self.columns.n_columns)
        out = np.empty(self.columns.n_rows + 1)
        cdef double* to = doubles(out)
        cdef const double* target = doubles(b)
        cdef const double* weights = doubles(w)
        with nogil:
            subtract_product(&self.columns, target, weights, to)
        return out[:self.columns.n_rows]

    def squared_errors(self, targets, slopes):
        """|b - self @ w|², for rows w of slopes that cycle through the targets b."""
        cdef const Columns* a = &self.columns
        cdef Py_ssize_t i, count = len(slopes), k = len(targets)
        targets, slopes = contiguous(targets, a.n_rows), contiguous(slopes, a.n_columns)
        out = np.empty(count + a.n_rows + 1)
        cdef double* errors = doubles(out)
        cdef const double* b = doubles(targets)
        cdef const double* w = doubles(slopes)
        with nogil:
            for i in range(count):
                subtract_product(a, b + i % k * a.n_rows, w + i * a.n_columns, errors + count)
                errors[i] = a.kernels.dot(errors + count, errors + count, a.n_rows)
        return out[:count]

    def correlate(self, r):
        """self.T @ r"""
        r, out = np.append(contiguous(r, self.columns.n_rows), 0), np.empty(self.columns.n_columns)
        cdef double* to = doubles(out)
        cdef const double* vector = doubles(r)
        with nogil:
            transposed_product(&self.columns, vector, to)
        return out

    def factor(self, targets, diagonal, bint solved=False):
        """[R | Q'Y] by columns, and the residual sums, with diag(diagonal) as further rows.

        `targets` is (k, rows). If `solved`, each Q'y is replaced by its solution.
        """
        cdef Py_ssize_t j, p = self.columns.n_columns, k = len(targets)
        cdef Watch watch = Watch(False, 0, 0)
        cdef bint done
        targets, diagonal = contiguous(targets, self.columns.n_rows), contiguous(diagonal, p)
        memory = np.zeros(triangle_size(p, k))
        cdef Triangle factor = triangle_at(doubles(memory), p, k)
        cdef const double* b = doubles(targets)
        cdef const double* start = doubles(diagonal)
        with nogil:
            for j in range(p):
                factor.r[j * (factor.ld + 1)] = start[j]
            done = fold_columns(&self.columns, NULL, b, &factor, &watch)
            for j in range(k if solved and done else 0):
                back_substitute(&factor, factor.r + (p + j) * factor.ld)
        raise_if_interrupted(&watch)
        if not done:
            raise MemoryError
        return memory[aligned(k):].reshape(p + k, factor.ld)[:, :p], memory[:k]
