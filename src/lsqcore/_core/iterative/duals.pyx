"""A wide ridge, by Cholesky on the Gram matrix of its rows.

BLAS would do, but its threads spin after each call and halve the speed of the passes around it.
"""

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.iterative.matrix cimport Columns, Matrix, doubles
from lsqcore._core.runtime.kernels cimport Kernels, Triangle, active_kernels, aligned
from lsqcore._core.linear.triangle cimport (
    back_substitute, cholesky, invert, scaled_norm, triangle_at, triangle_ld, triangle_size,
)
from lsqcore._core.runtime.machine cimport (
    Watch, arena_at, interrupted, raise_if_interrupted, run_tasks, threads_for,
)

import numpy as np

cdef enum:
    TILE_ROWS = 256
    TILE_LD = TILE_ROWS + 8
    MOST_TASKS = 64

# Of the factor. The Gram matrix squares it, which leaves ten digits.
cdef double MOST_CONDITION = 1e3

cdef struct Job:
    const Columns* a
    Py_ssize_t share
    double* grams  # one for each task
    double* tiles  # one for each thread
    const double* ones
    const double* zeros
    Watch* watch


cdef void add_columns(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef const Kernels* kernels = active_kernels()
    cdef Py_ssize_t n = job.a.n_rows, ld = triangle_ld(n), count, first = task * job.share
    cdef Py_ssize_t stop = min(first + job.share, job.a.n_columns)
    cdef double* tile = <double*>arena_at(job.tiles).base + thread * n * TILE_LD
    while first < stop and not interrupted(job.watch, thread, 5.0 * n * n):
        count = min(<Py_ssize_t>TILE_ROWS, stop - first)
        if count < aligned(count):
            memset(tile, 0, n * TILE_LD * sizeof(double))
        kernels.load.pack_rows(job.a.values + first * n, n, count, n, job.ones, job.zeros, tile,
                               TILE_LD, 0)
        kernels.factor.cross(tile, n, tile, n, aligned(count), TILE_LD, job.grams + task * n * ld,
                             ld, True, NULL)
        first += count


def gram_of_rows(Matrix matrix not None):
    """matrix @ matrix.T for a dense matrix, with anything above the diagonal."""
    cdef const Columns* a = &matrix.columns
    cdef Py_ssize_t n = a.n_rows, tasks = 1
    cdef Watch watch = Watch(False, 0, 0)
    cdef double work = 0.01 * n * n * a.n_columns
    if a.starts != NULL:
        raise ValueError("the matrix must be dense")
    while tasks < MOST_TASKS and tasks * 5e4 < work and tasks * n <= max(a.n_columns // 8, n):
        tasks *= 2
    cdef int threads = min(threads_for(work), tasks)
    grams, tiles = np.zeros((tasks, n, triangle_ld(n))), np.empty(threads * n * TILE_LD + 8)
    ones, zeros = np.ones(n), np.zeros(n)
    cdef Job job = Job(a, aligned((a.n_columns + tasks - 1) // tasks), doubles(grams),
                       doubles(tiles), doubles(ones), doubles(zeros), &watch)
    with nogil:
        run_tasks(add_columns, &job, tasks, threads)
    raise_if_interrupted(&watch)
    return (grams.sum(axis=0) if tasks > 1 else grams[0])[:, :n]


def solve_duals(const double[:, :] gram, const double[::1] filler, double shift,
                const double[:, :] targets):
    """inv(gram + outer(filler, filler) + shift * I) @ each target. None if it would lose digits."""
    cdef Py_ssize_t i, j, n = gram.shape[0], k = targets.shape[0], ld = triangle_ld(n)
    cdef const Kernels* kernels = active_kernels()
    cdef int threads = threads_for(0.02 * n * n * n)
    cdef double trace = 0, largest = 0, value
    cdef bint is_sound
    if not gram.shape[1] == filler.shape[0] == targets.shape[1] == n:
        raise ValueError("a vector does not suit the matrix")
    memory, duals = np.zeros(triangle_size(n, k) + (n + 3) * ld), np.empty((k, n))
    cdef Triangle factor = triangle_at(doubles(memory), n, k)
    cdef double* norms = doubles(memory) + triangle_size(n, k)
    cdef double* root = norms + 3 * ld
    cdef double* out = doubles(duals)
    with nogil:
        for j in range(n):
            for i in range(j + 1):
                factor.r[j * ld + i] = value = gram[j, i] + filler[i] * filler[j]
                norms[i] += fabs(value)
                norms[j] += fabs(value) if i < j else 0
            factor.r[j * ld + j] += shift
            trace += factor.r[j * ld + j]
            for i in range(k):
                factor.r[(n + i) * ld + j] = targets[i, j]
        for j in range(n):  # a bound on the eigenvalues
            largest = min(max(largest, norms[j] + shift), trace)
        is_sound = trace < 1e300 and cholesky(kernels.factor, &factor, threads)
        if is_sound and largest > shift * MOST_CONDITION * MOST_CONDITION:
            for j in range(n):
                norms[j] = sqrt(largest)
            invert(kernels.factor, &factor, root, threads)
            is_sound = MOST_CONDITION >= scaled_norm(kernels.factor, &factor, root, norms,
                                                     MOST_CONDITION, norms + ld)
        for i in range(k if is_sound else 0):
            back_substitute(&factor, factor.r + (n + i) * ld)
            memcpy(out + i * n, factor.r + (n + i) * ld, n * sizeof(double))
    return duals if is_sound else None
