"""The normal equations of a sparse matrix, from its rows as they lie."""

cimport cython
from libc.math cimport INFINITY, fabs, frexp, ldexp, sqrt
from libc.string cimport memset

from lsqcore._core.linear.refine cimport newton_step
from lsqcore._core.linear.sweep cimport Sweeper, add_up_blocks
from lsqcore._core.linear.triangle cimport cholesky, invert, scaled_norm, triangle_ld
from lsqcore._core.runtime.kernels cimport FactorKernels, Pair, Triangle, active_kernels
from lsqcore._core.runtime.machine cimport (
    Watch, interrupted, raise_if_interrupted, run_tasks, threads_for,
)

import numpy as np

cdef enum:
    MOST_BLOCKS = 64
    MOST_SUMS = 1 << 23  # of all the blocks
    STRETCH = 256  # rows whose squares are summed apart

# An entry stands for (value * scale - offset) * root. Each block of rows has sums of its own.
cdef struct Job:
    const double* values
    const int* columns
    const Py_ssize_t* starts
    const double* roots
    const double* scales
    const double* offsets
    Py_ssize_t n, p, ld, n_blocks, stride
    double* sums
    const double* target
    const double* slopes
    double level  # of the fitted values, which centring takes off
    double row_cost
    Watch watch


cdef inline double entry(const Job* job, Py_ssize_t at) noexcept nogil:
    return job.values[at] * job.scales[job.columns[at]] - job.offsets[job.columns[at]]


cdef inline double* cleared_sums(const Job* job, Py_ssize_t block) noexcept nogil:
    """Adding to untouched pages would fault twice on each, and stall the other threads."""
    return <double*>memset(job.sums + block * job.stride, 0, job.stride * sizeof(double))


cdef void add_gram(void* argument, Py_ssize_t block, int thread) noexcept nogil:
    """The upper triangle by columns, then the columns' sums, then scratch."""
    cdef Job job = (<Job*>argument)[0]
    cdef double* gram = cleared_sums(&job, block)
    cdef double* totals = gram + job.p * job.ld
    cdef double* row = totals + job.ld
    cdef double* column
    cdef const int* places
    cdef Py_ssize_t i, j, k
    cdef double value
    for i in range(job.n * block // job.n_blocks, job.n * (block + 1) // job.n_blocks):
        if i % 16 == 0 and interrupted(&(<Job*>argument).watch, thread, 16 * job.row_cost):
            return
        places = job.columns + job.starts[i]
        for j in range(job.starts[i + 1] - job.starts[i]):
            value = row[j] = entry(&job, job.starts[i] + j) * job.roots[i]
            totals[places[j]] += value * job.roots[i]
            column = gram + places[j] * job.ld
            for k in range(j + 1):
                column[places[k]] += value * row[k]


cdef void add_gradient(void* argument, Py_ssize_t block, int thread) noexcept nogil:
    """The residuals' products with the columns; then with the roots, and with themselves."""
    cdef Job job = (<Job*>argument)[0]
    cdef double* gradient = cleared_sums(&job, block)
    cdef Py_ssize_t i, j, top = job.n * block // job.n_blocks
    cdef Py_ssize_t stop = job.n * (block + 1) // job.n_blocks
    cdef double fitted, residual, total, squares
    while top < stop:
        total = squares = 0
        for i in range(top, min(top + STRETCH, stop)):
            fitted = -job.level
            for j in range(job.starts[i], job.starts[i + 1]):
                fitted += entry(&job, j) * job.slopes[job.columns[j]]
            residual = job.target[i] - fitted * job.roots[i]
            squares += residual * residual
            residual *= job.roots[i]
            total += residual
            for j in range(job.starts[i], job.starts[i + 1]):
                gradient[job.columns[j]] += entry(&job, j) * residual
        gradient[job.p] += total
        gradient[job.p + 1] += squares
        top += STRETCH


@cython.final
cdef class NormalEquations:
    """Of a canonical CSR matrix with rows weighted by `roots`, and centred if asked.

    `facts` has each column's scale, offset, mean and norm, as `copy_columns` gives them.
    """

    cdef readonly object facts
    cdef Job job
    cdef bint centre
    cdef double[:, ::1] noted, gram, root
    cdef double[::1] lengths
    cdef tuple owners

    def __init__(self, matrix, const double[::1] roots not None, bint centre):
        cdef const double[::1] values = np.ascontiguousarray(matrix.data)
        cdef const int[::1] columns = np.ascontiguousarray(matrix.indices, np.intc)
        cdef const Py_ssize_t[::1] starts = np.ascontiguousarray(matrix.indptr, np.intp)
        cdef Job* job = &self.job
        job.n, job.p = matrix.shape
        if job.n != roots.shape[0] or not (job.p and values.shape[0]):
            raise ValueError("the matrix is empty, or does not suit the roots")
        self.noted = self.facts = np.zeros((4, job.p))
        self.owners, self.centre = (values, columns, starts, roots), centre
        job.ld = triangle_ld(job.p)
        job.values, job.columns, job.starts = &values[0], &columns[0], &starts[0]
        job.roots, job.scales, job.offsets = &roots[0], &self.noted[0, 0], &self.noted[1, 0]
        self.survey(np.argmax(roots))
        self.find_gram(np.square(roots).sum())

    cdef void survey(self, Py_ssize_t anchor) noexcept nogil:
        """Only a column with no zeros can hide a large offset. It loses the anchor row's value."""
        cdef const Job* job = &self.job
        cdef double* scales = &self.noted[0, 0]
        cdef double* counts = &self.noted[2, 0]
        cdef Py_ssize_t j
        cdef int exponent
        for j in range(job.starts[job.n]):
            scales[job.columns[j]] = max(scales[job.columns[j]], fabs(job.values[j]))
            counts[job.columns[j]] += 1
        for j in range(job.p):
            frexp(scales[j], &exponent)
            scales[j] = 1 if -100 <= exponent <= 100 else ldexp(1, max(-1021, min(1021, -exponent)))
        for j in range(job.starts[anchor], job.starts[anchor + 1]):
            if self.centre and counts[job.columns[j]] == job.n:
                self.noted[1, job.columns[j]] = job.values[j] * scales[job.columns[j]]

    cdef double[:, ::1] sweep(self, void (*visit)(void*, Py_ssize_t, int) noexcept nogil,
                              Py_ssize_t rows, double nanoseconds):
        """Sums of `rows` vectors, in as many blocks as repay their clearing and adding."""
        cdef Job* job = &self.job
        job.n_blocks, job.stride, job.watch = 1, rows * job.ld, Watch(False, 0, 0)
        while (job.n_blocks < min(<Py_ssize_t>MOST_BLOCKS, max(2, MOST_SUMS // job.stride))
               and job.n_blocks * (3 * job.stride + 1e5) < nanoseconds):
            job.n_blocks *= 2
        cdef double[:, :, ::1] sums = np.empty((job.n_blocks, rows, job.ld))
        job.sums, job.row_cost = &sums[0, 0, 0], nanoseconds / job.n
        cdef Sweeper blocks
        blocks.sums, blocks.stride, blocks.n_blocks = job.sums, job.stride, job.n_blocks
        blocks.most_threads = threads_for(nanoseconds)
        with nogil:
            run_tasks(visit, job, job.n_blocks, blocks.most_threads)
            add_up_blocks(&blocks, job.stride)
        raise_if_interrupted(&job.watch)
        return sums[0]

    cdef int find_gram(self, double weight_sum) except -1:
        cdef Py_ssize_t i, j, p = self.job.p
        cdef double products = 0, total
        for i in range(self.job.n):
            products += (self.job.starts[i + 1] - self.job.starts[i] + 1.0) ** 2 / 2
        self.gram, self.lengths = self.sweep(add_gram, p + 2, 1.5 * products), np.empty(p)
        cdef double* means = &self.noted[2, 0]
        cdef double* column
        with nogil:
            for j in range(p):
                column, total = &self.gram[j, 0], self.gram[p, j]
                means[j] = total / weight_sum if self.centre else 0
                self.lengths[j] = sqrt(column[j])
                for i in range(j + 1 if self.centre else 0):
                    column[i] -= means[i] * total
                self.noted[3, j] = sqrt(max(column[j], 0.0))
        return 0

    def factorise(self, double worst_condition):
        """The inverse of R, or None if the columns, at unit length, are worse conditioned."""
        cdef const FactorKernels* kernels = active_kernels().factor
        cdef Py_ssize_t p = self.job.p, ld = self.job.ld
        cdef Triangle factor = Triangle(&self.gram[0, 0], NULL, p, 0, ld)
        cdef int threads = threads_for(INFINITY)
        cdef double condition = INFINITY
        self.root = root = np.empty((p, ld))
        with nogil:
            if cholesky(kernels, &factor, threads):
                invert(kernels, &factor, &self.root[0, 0], threads)
                condition = scaled_norm(kernels, &factor, &self.root[0, 0], &self.lengths[0],
                                        worst_condition, &self.gram[p, 0])
        self.gram = None
        return root[:, :p] if condition <= worst_condition else None

    def solve(self, const double[::1] target not None):
        """The slopes and the residual sum, for a weighted and centred target. Factorise first."""
        cdef Job* job = &self.job
        cdef Py_ssize_t j, p = job.p
        if target.shape[0] != job.n:
            raise ValueError("the target does not suit the matrix")
        found = np.zeros(p)
        cdef double[::1] slopes = found, precise = np.zeros(2 * p)
        cdef double[:, ::1] sums
        cdef double* gradient
        cdef double rss = 0, gain
        job.target, job.slopes, job.level = &target[0], &slopes[0], 0
        for step in range(3):
            sums = self.sweep(add_gradient, 2, 10.0 * job.n + job.starts[job.n])
            gradient = &sums[0, 0]
            rss = gradient[p + 1]
            for j in range(p):
                gradient[j] -= self.noted[2, j] * gradient[p]
            gain = newton_step(active_kernels().factor, &self.root[0, 0], p, gradient,
                               <Pair*>&precise[0])
            job.level = 0
            for j in range(p):
                slopes[j] = precise[2 * j]
                job.level += self.noted[2, j] * slopes[j]
            if step and gain <= rss / 4:
                return found, rss - gain
        return found, rss
