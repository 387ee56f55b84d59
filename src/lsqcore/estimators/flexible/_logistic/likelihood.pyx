# distutils: sources = csrc/kernels/flexible/likelihood.c
"""Products with the rows of a logistic regression, and its probabilities."""

import numpy as np

cimport numpy as cnp

from lsqcore._core.robust.losses cimport BINOMIAL, Outcomes, loss_kernels
from lsqcore._core.runtime.machine cimport (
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
        void add_rows(const LogOdds*, const double*, const double*, int, double*) noexcept nogil
        void log_odds(const LogOdds*, const double*, int, double*) noexcept nogil
        void probabilities(const double*, ptrdiff_t, double*) noexcept nogil

    const Kernels* kernels "lsq_likelihood"(int isa)

cdef struct Job:
    LogOdds model
    Matrix X
    const double* factors  # NULL for the scores of these outcomes
    const double* y
    const double* weights
    double* odds  # if not NULL, only these are wanted
    double* sums  # by block
    Py_ssize_t sums_stride, block_rows
    double* tiles  # by thread; NULL if X can be read in place
    Watch watch


cdef inline Py_ssize_t rows_per_block(Py_ssize_t n_columns) noexcept:
    return max(256, 2**17 // (n_columns + 12) // TILE_ROWS * TILE_ROWS)


cdef void add_scores(const Job* job, const double* x, Py_ssize_t start, int count,
                     double* sums) noexcept nogil:
    """The cost and the scores' total follow the columns' sums."""
    cdef double[TILE_ROWS] odds, scores
    cdef const double* weights = job.weights + start if job.weights else NULL
    cdef Outcomes rows = Outcomes(BINOMIAL, &odds[0], job.y + start, weights, count)
    cdef int i
    kernels(active_isa()).log_odds(&job.model, x, count, odds)
    sums[job.X.n_columns] += loss_kernels().family_score(&rows, scores)
    for i in range(count):
        sums[job.X.n_columns + 1] += scores[i]
    kernels(active_isa()).add_rows(&job.model, x, scores, count, sums)


cdef void do_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t p = job.X.n_columns, start = block * job.block_rows, count, i
    cdef Py_ssize_t stop = min(start + job.block_rows, job.X.n_rows)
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
        if job.odds:
            kernels(active_isa()).log_odds(&job.model, x, count, job.odds + start)
        elif job.factors == NULL:
            add_scores(job, x, start, count, job.sums + block * job.sums_stride)
        else:
            kernels(active_isa()).add_rows(&job.model, x, job.factors + start, count,
                                           job.sums + block * job.sums_stride)
        start += count


cdef int run(Job* job, cnp.ndarray X, const double[::1] centre, const double[::1] coef) except -1:
    view_matrix(X, &job.X)
    cdef Py_ssize_t n = job.X.n_rows, p = job.X.n_columns
    if not 0 < p == centre.shape[0] == coef.shape[0] - 1:
        raise ValueError("the coefficients do not match X")
    cdef int n_threads = threads_for(n * (0.3 * p + 5))
    cdef double[::1] tiles
    job.model, job.tiles, job.watch = LogOdds(&centre[0], &coef[0], p), NULL, Watch(False, 0, 0)
    if job.X.single or not cnp.PyArray_IS_C_CONTIGUOUS(X):
        tiles = np.empty(n_threads * p * TILE_ROWS)
        job.tiles = &tiles[0]
    job.block_rows = rows_per_block(p)
    with nogil:
        run_tasks(do_block, job, (n + job.block_rows - 1) // job.block_rows, n_threads)
    return raise_if_interrupted(&job.watch)


def log_odds(cnp.ndarray X not None, coef, centre=None):
    """coef[0] + (X - centre) @ coef[1:]"""
    cdef cnp.ndarray odds = np.empty(len(X) + TILE_ROWS)
    cdef Job job
    job.odds = <double*>cnp.PyArray_DATA(odds)
    run(&job, X, np.zeros(len(coef) - 1) if centre is None else centre, coef)
    return odds[:len(X)]


def probabilities(const double[::1] odds not None):
    """Those of the two classes, each to full relative accuracy."""
    cdef cnp.ndarray out = np.empty((odds.shape[0], 2))
    cdef double* pairs = <double*>cnp.PyArray_DATA(out)
    if odds.shape[0]:
        with nogil:
            kernels(active_isa()).probabilities(&odds[0], odds.shape[0], pairs)
    return out


cdef add_up(Job* job, cnp.ndarray X, const double[::1] centre, const double[::1] coef):
    cdef Py_ssize_t p = centre.shape[0]
    # A cache line of padding keeps the threads apart.
    cdef double[:, ::1] sums = np.zeros(((len(X) - 1) // rows_per_block(p) + 1, p + 10))
    job.odds, job.sums, job.sums_stride = NULL, &sums[0, 0], sums.shape[1]
    run(job, X, centre, coef)
    return np.asarray(sums).sum(axis=0)


def weighted_sum(cnp.ndarray X not None, const double[::1] factors not None,
                 const double[::1] centre not None):
    """factors @ (X - centre)"""
    cdef Job job
    if not 0 < len(X) == factors.shape[0]:
        raise ValueError("the arrays differ in their number of rows")
    job.factors = &factors[0]
    return add_up(&job, X, centre, np.zeros(len(centre) + 1))[:len(centre)]


def cost_and_scores(cnp.ndarray X not None, const double[::1] coef not None,
                    const double[::1] centre not None, const double[::1] y not None,
                    const double[::1] weights):
    """The binomial cost and the log-likelihood's gradient, from one reading of X."""
    cdef Py_ssize_t p = centre.shape[0]
    cdef Job job
    if not 0 < len(X) == y.shape[0] or weights is not None and weights.shape[0] != len(X):
        raise ValueError("the arrays differ in their number of rows")
    job.factors, job.y, job.weights = NULL, &y[0], NULL
    if weights is not None:
        job.weights = &weights[0]
    sums = add_up(&job, X, centre, coef)
    return sums[p], np.append(sums[p + 1], sums[:p])
