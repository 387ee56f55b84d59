# distutils: sources = csrc/kernels/flexible/likelihood.c
"""The logistic loss and its derivatives, in one pass over the rows."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport uint8_t

from lsqcore._core.runtime cimport (
    Watch, active_isa, interrupted, raise_if_interrupted, run_tasks, threads_for,
)
from lsqcore.estimators.flexible._matrix cimport Matrix, copy_row, view_matrix

cnp.import_array()


cdef extern from "kernels/flexible/likelihood.h" nogil:
    enum:
        TILE_ROWS "LSQ_LIKELIHOOD_ROWS"

    ctypedef struct LogOdds "lsq_log_odds":
        const double* centre
        const double* coef
        ptrdiff_t n_features

    ctypedef struct Kernels "lsq_likelihood_kernels":
        void add_rows(
            const LogOdds*, const double*, const uint8_t*, const double*, int, double*, double*
        ) noexcept nogil

    const Kernels* kernels "lsq_likelihood"(int isa)

cdef enum:
    BLOCK_ROWS = 4096

cdef struct Job:
    LogOdds model
    Matrix X
    const uint8_t* positive
    const double* weight
    double* curvature
    double* sums  # by block
    Py_ssize_t sums_stride
    double* tiles  # by thread; NULL if X can be read in place
    Watch watch


cdef void add_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t p = job.X.n_columns, start = block * BLOCK_ROWS, count, i
    cdef Py_ssize_t stop = min(start + BLOCK_ROWS, job.X.n_rows)
    cdef double* x
    if interrupted(&job.watch, thread, 0.5 * (stop - start) * p):
        return
    while start < stop:
        count = min(stop - start, <Py_ssize_t>TILE_ROWS)
        if job.tiles:
            x = job.tiles + thread * p * TILE_ROWS
            for i in range(count):
                copy_row(&job.X, start + i, x + i * p, 1)
        else:
            x = <double*>job.X.data + start * p
        kernels(active_isa()).add_rows(
            &job.model, x, job.positive + start, job.weight + start if job.weight else NULL, count,
            job.sums + block * job.sums_stride, job.curvature + start if job.curvature else NULL,
        )
        start += count


def loss_and_gradient(
    cnp.ndarray X not None, const uint8_t[::1] positive not None, const double[::1] weight,
    const double[::1] centre not None, const double[::1] coef not None, double[::1] curvature,
):
    """For log-odds of coef[0] + (X - centre) @ coef[1:]. It fills `curvature`, if given."""
    cdef Job job
    view_matrix(X, &job.X)
    cdef Py_ssize_t n = job.X.n_rows, p = job.X.n_columns
    if not 0 < p == centre.shape[0] == coef.shape[0] - 1 or n == 0:
        raise ValueError("the coefficients do not match X")
    if any([rows is not None and len(rows) != n for rows in (positive, weight, curvature)]):
        raise ValueError("the arrays differ in their number of rows")
    cdef int n_threads = threads_for(n * (0.3 * p + 5))
    # A cache line of padding keeps the threads apart.
    cdef double[:, ::1] sums = np.zeros(((n - 1) // BLOCK_ROWS + 1, p + 10))
    cdef double[::1] tiles = np.empty(n_threads * p * TILE_ROWS)
    job.model, job.positive = LogOdds(&centre[0], &coef[0], p), &positive[0]
    job.weight = &weight[0] if weight is not None else NULL
    job.curvature = &curvature[0] if curvature is not None else NULL
    job.tiles = &tiles[0] if job.X.single or not X.flags.c_contiguous else NULL
    job.sums, job.sums_stride, job.watch = &sums[0, 0], sums.shape[1], Watch(False, 0, 0)
    with nogil:
        run_tasks(add_block, &job, sums.shape[0], n_threads)
    raise_if_interrupted(&job.watch)
    totals = np.asarray(sums).sum(axis=0)
    return float(totals[0]), totals[1:p + 2]
