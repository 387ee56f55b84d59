"""Copies a wide table into centred, weighted columns, in one pass."""

from libc.math cimport fabs, frexp, ldexp, sqrt
from libc.stddef cimport ptrdiff_t

from lsqcore._core.iterative.matrix cimport VectorKernels, vector_kernels
from lsqcore._core.runtime.kernels cimport LoadKernels, active_kernels
from lsqcore._core.data.table cimport STAGING, Block, Data, Run, Table, load_block
from lsqcore._core.runtime.machine cimport (
    Watch, interrupted, raise_if_interrupted, run_tasks, threads_for,
)

import numpy as np

cdef enum:
    GROUP = 128  # columns in one task
    RUN = 128

cdef struct Job:
    Data data
    const Py_ssize_t* tasks  # for each: its block, first column there, and first column in all
    const double* roots
    const double* ones
    const double* zeros
    Py_ssize_t anchor  # the heaviest row, or -1 not to centre
    double weight_sum
    bint weighted
    double* out
    double* facts  # for each column: scale, offset, mean, norm
    Watch* watch


cdef void standardise(const Job* job, double* column, double* facts) noexcept nogil:
    cdef const VectorKernels* kernels = vector_kernels()
    cdef const LoadKernels* load = active_kernels().load
    cdef Py_ssize_t i, n = job.data.n_rows
    cdef double scale = 1, offset = 0, mean = 0, largest = 0
    cdef int exponent
    if not 1e-60 < kernels.dot(column, column, n) < 1e60:
        for i in range(n):
            largest = max(largest, fabs(column[i]))
        frexp(largest, &exponent)
        scale = ldexp(1, max(-1021, min(1021, -exponent)))
    if job.anchor >= 0:  # one of its own values, so that a constant column becomes exactly zero
        offset = column[job.anchor] * scale
    load.pack_column(column, n, scale, offset, column)
    for i in range(n if job.weighted else 0):
        column[i] *= job.roots[i]
    if job.anchor >= 0:
        mean = kernels.dot(column, job.roots, n) / job.weight_sum
        kernels.add(job.roots, -mean, n, column)
    facts[0], facts[1], facts[2] = scale, offset, mean
    facts[3] = sqrt(kernels.dot(column, column, n))


cdef void copy_group(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef const Py_ssize_t* at = job.tasks + 3 * task
    cdef Block block = job.data.blocks[at[0]]
    cdef Py_ssize_t j, n = job.data.n_rows
    cdef ptrdiff_t[RUN] offsets
    cdef double[STAGING] staging
    cdef Run run = Run(0, 0, &offsets[0], &staging[0])
    if block.computed == NULL:
        block.values.start += at[1] * block.values.column
        block.columns = min(block.columns - at[1], <Py_ssize_t>GROUP)
    if interrupted(job.watch, thread, n * block.columns):
        return
    while run.start < n:
        run.count = n - run.start
        if block.values.row != 8 or block.format.size != 8 or job.data.index != NULL:
            run.count = min(run.count, <Py_ssize_t>RUN)
        load_block(active_kernels().load, &job.data, &block, &run, job.ones, job.zeros,
                   job.out + at[2] * n + run.start, n)
        run.start += run.count
    for j in range(at[2], at[2] + block.columns):
        standardise(job, job.out + j * n, job.facts + 4 * j)


def copy_columns(Table table not None, const Py_ssize_t[::1] rows, const double[::1] roots,
                 bint centre):
    """(inputs[rows] * scales - offsets - means) * roots[:, None], and its scales, offsets, means
    and norms. `rows` are distinct and in order.
    """
    cdef Py_ssize_t i, first = 0, n = rows.shape[0], p = table.data.n_inputs, step, width
    cdef Watch watch = Watch(False, 0, 0)
    if not 0 < n == roots.shape[0] or rows[0] < 0 or rows[n - 1] >= table.data.n_rows:
        raise ValueError("the rows do not suit the table")
    listed = []
    for i in range(len(table.inputs)):
        width = table.data.blocks[i].columns
        step = GROUP if table.data.blocks[i].computed == NULL else max(width, 1)
        listed += [(i, j, first + j) for j in range(0, width, step)]
        first += width
    matrix, facts, given = np.empty((p, n)), np.empty((p, 4)), np.asarray(roots)
    cdef const Py_ssize_t[:, ::1] tasks = np.array(listed, np.intp).reshape(-1, 3)
    cdef const double[::1] ones = np.ones(p), zeros = np.zeros(p)
    cdef double[:, ::1] out = matrix, noted = facts
    cdef Job job = Job(table.data, &tasks[0, 0], &roots[0], &ones[0], &zeros[0],
                       given.argmax() if centre else -1, np.square(given).sum(), (given != 1).any(),
                       &out[0, 0], &noted[0, 0], &watch)
    if n < table.data.n_rows:
        job.data.index, job.data.n_rows = &rows[0], n
    with nogil:
        run_tasks(copy_group, &job, tasks.shape[0], threads_for(2.0 * n * p))
    raise_if_interrupted(&watch)
    return matrix.T, facts.T.copy()


def scale_entries(matrix, const double[::1] roots, bint centre):
    """The same for the entries of a canonical CSC matrix, but with the means left in them."""
    cdef const double[::1] values = np.ascontiguousarray(matrix.data)
    cdef const int[::1] rows = np.ascontiguousarray(matrix.indices, np.intc)
    cdef const Py_ssize_t[::1] starts = np.ascontiguousarray(matrix.indptr, np.intp)
    cdef Py_ssize_t i, j, n = roots.shape[0], anchor = np.argmax(roots)
    cdef double weight_sum = np.square(roots).sum(), largest, scale, offset, mean, absent, squares
    cdef double root
    cdef int exponent
    cdef bint is_full
    if matrix.shape[0] != n:
        raise ValueError("the rows do not suit the matrix")
    entries, facts = np.empty(values.shape[0]), np.empty((4, starts.shape[0] - 1))
    cdef double[::1] out = entries
    cdef double[:, ::1] noted = facts
    with nogil:
        for j in range(noted.shape[1]):
            largest, mean, squares, absent = 0, 0, 0, weight_sum
            for i in range(starts[j], starts[j + 1]):
                largest = max(largest, fabs(values[i]))
            frexp(largest, &exponent)
            scale = 1 if -100 <= exponent <= 100 else ldexp(1, max(-1021, min(1021, -exponent)))
            is_full = starts[j + 1] - starts[j] == n  # only then can it hide a large offset
            offset = values[starts[j] + anchor] * scale if centre and is_full else 0
            for i in range(starts[j], starts[j + 1]):
                root = roots[rows[i]]
                out[i] = (values[i] * scale - offset) * root
                mean, absent = mean + out[i] * root, absent - root * root
            mean = mean / weight_sum if centre else 0
            for i in range(starts[j], starts[j + 1]):
                squares += (out[i] - mean * roots[rows[i]]) * (out[i] - mean * roots[rows[i]])
            noted[0, j], noted[1, j], noted[2, j] = scale, offset, mean
            noted[3, j] = sqrt(squares + (0 if is_full else max(absent, 0.0)) * mean * mean)
    return entries, facts
