# distutils: sources = csrc/kernels/products.c
"""Matrix products on one tile. The pieces depend on its shape alone, and so do the bits."""

from libc.math cimport INFINITY

from lsqcore._core.data.table cimport STAGING, Run, may_leave_out
from lsqcore._core.linear.tile cimport COLUMNS, expand, load_rows
from lsqcore._core.runtime.kernels cimport Ahead, FactorKernels, active_kernels, aligned
from lsqcore._core.runtime.machine cimport active_isa, run_tasks, threads_for

import numpy as np


cdef extern from "kernels/products.h" nogil:
    enum:
        TRANSFORM_ROWS "LSQ_TRANSFORM_ROWS"

    ctypedef struct ProductKernels "lsq_product_kernels":
        void (*combine)(const double* tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                        const double* vectors, ptrdiff_t count, ptrdiff_t step,
                        const double* factors, double* out, ptrdiff_t out_ld) noexcept nogil
        void (*transform)(double* tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                          ptrdiff_t low, const Upper* upper) noexcept nogil

    const ProductKernels* lsq_products(int isa)

cdef enum:
    FEWEST_VECTORS = 4  # fewer go one at a time
    GROUP = 48  # columns of the result in a piece
    NARROW = 256  # a tile of up to this many columns stays in the second cache

cdef double NANOSECONDS_PER_PRODUCT = 0.02

cdef struct Piecework:
    double* columns
    Py_ssize_t n_columns, rows, ld, low
    const void* other
    Py_ssize_t span
    Ahead* ahead

cdef struct Loading:
    Load load
    const Problem* problem
    const Tile* tile
    Py_ssize_t span


cdef inline void share(void (*task)(void*, Py_ssize_t, int) noexcept nogil, Piecework* job,
                       Py_ssize_t count, double products, int threads) noexcept nogil:
    if threads > 1:
        threads = min(threads, threads_for(products * NANOSECONDS_PER_PRODUCT))
    run_tasks(task, job, (count + job.span - 1) // job.span, threads)


cdef void load_terms(const Problem* problem, Tile* tile, Tally* tally) noexcept nogil:
    load_rows(problem, tile, tally, True)
    expand(problem, tile)


cdef void load_piece(void* argument, Py_ssize_t piece, int thread) noexcept nogil:
    """Some of the rows, as a tile of their own."""
    cdef const Loading* job = <Loading*>argument
    cdef Tile tile = job.tile[0]
    cdef Tally tally = Tally(0, 0, 0, 0, 0)
    cdef Py_ssize_t top = piece * job.span
    cdef double[STAGING] staging
    tile.run = Run(tile.run.start + top, min(job.span, tile.run.count - top),
                   tile.run.offsets + top, &staging[0])
    tile.terms, tile.inputs, tile.targets = tile.terms + top, tile.inputs + top, tile.targets + top
    tile.keep = tile.weights = tile.keep + top
    tile.ones = -1
    job.load(job.problem, &tile, &tally)


cdef void load_in_pieces(Load load, const Problem* problem, Tile* tile, Tally* tally,
                         int threads) noexcept nogil:
    """Threads share a wide tile of plain columns whose rows all count. The bits are the same."""
    cdef Py_ssize_t count = tile.run.count, width = problem.design.n_terms + problem.data.n_targets
    if threads > 1:
        threads = min(threads, threads_for(0.5 * count * width))
    if threads == 1 or problem.design.basis != COLUMNS or may_leave_out(&problem.data):
        load(problem, tile, tally)
        return
    cdef Loading job = Loading(load, problem, tile, aligned((count + threads - 1) // threads))
    run_tasks(load_piece, &job, (count + job.span - 1) // job.span, threads)
    tile.rows, tile.ones = aligned(count), count
    tally.count += count
    tally.sum += count


cdef void combine_piece(void* argument, Py_ssize_t piece, int thread) noexcept nogil:
    cdef const Piecework* job = <Piecework*>argument
    cdef const Combination* c = <const Combination*>job.other
    cdef Py_ssize_t first = piece * job.span
    cdef const double* factors = c.factors
    if factors != NULL:
        factors += first
    lsq_products(active_isa()).combine(
        job.columns, job.n_columns, job.rows, job.ld, c.vectors + first * c.step,
        min(job.span, c.count - first), c.step, factors, c.out + first * c.out_ld, c.out_ld,
    )


cdef void combine(const double* columns, Py_ssize_t n_columns, Py_ssize_t rows, Py_ssize_t ld,
                  const Combination* c, int threads) noexcept nogil:
    """Column j of c.out gets columns @ c.vectors[j]."""
    cdef Py_ssize_t j
    cdef Piecework job
    if c.count < FEWEST_VECTORS and c.factors == NULL:
        for j in range(c.count):
            active_kernels().factor.combine(columns, n_columns, rows, ld, c.vectors + j * c.step,
                                            c.out + j * c.out_ld)
        return
    job = Piecework(<double*>columns, n_columns, rows, ld, 0, c,
                    GROUP * (1 + c.count // (16 * GROUP)), NULL)
    share(combine_piece, &job, c.count, <double>(n_columns + 16) * rows * c.count, threads)


cdef void transform_piece(void* argument, Py_ssize_t piece, int thread) noexcept nogil:
    cdef const Piecework* job = <Piecework*>argument
    cdef Py_ssize_t top = piece * job.span
    lsq_products(active_isa()).transform(job.columns + top, job.n_columns,
                                         min(job.span, job.rows - top), job.ld, job.low,
                                         <const Upper*>job.other)


cdef void transform(const Problem* problem, Tile* tile, const Upper* upper,
                    int threads) noexcept nogil:
    """terms = terms @ upper. If `upper` has units, the tile must be a precise one."""
    cdef Py_ssize_t p = problem.design.n_terms
    cdef Piecework job = Piecework(tile.terms, p, tile.rows, tile.ld, tile.low, upper,
                                   TRANSFORM_ROWS, NULL)
    share(transform_piece, &job, tile.rows, <double>p * p * tile.rows, threads)


cdef void cross_piece(void* argument, Py_ssize_t piece, int thread) noexcept nogil:
    """The last columns come first, since they are the longest."""
    cdef const Piecework* job = <Piecework*>argument
    cdef const Triangle* gram = <const Triangle*>job.other
    cdef const FactorKernels* kernels = active_kernels().factor
    cdef Py_ssize_t j, first = ((job.n_columns - 1) // job.span - piece) * job.span
    cdef Py_ssize_t width = min(job.span, job.n_columns - first), above = min(first, gram.p)
    cdef const double* group = job.columns + first * job.ld
    cdef double* sums = gram.r + first * gram.ld
    if above:
        kernels.cross(job.columns, above, group, width, job.rows, job.ld, sums, gram.ld, False,
                      NULL)
    if above < gram.p:
        kernels.cross(group, min(width, gram.p - first), group, width, job.rows, job.ld,
                      sums + first, gram.ld, True, job.ahead if first == 0 else NULL)
    for j in range(max(first, gram.p), first + width):
        group = job.columns + j * job.ld
        gram.squares[j - gram.p] += kernels.dot(group, group, job.rows)


cdef void add_cross_products(const Problem* problem, Tile* tile, Triangle* gram,
                             int threads) noexcept nogil:
    """Add the tile to the Gram matrix of the terms and the first gram.k targets."""
    cdef Py_ssize_t width = gram.p + gram.k
    cdef Piecework job = Piecework(tile.terms, width, tile.rows, tile.ld, 0, gram, width,
                                   &tile.ahead)
    if width <= NARROW:
        cross_piece(&job, 0, 0)
    else:
        job.span, job.ahead = GROUP, NULL
        share(cross_piece, &job, width, (0.5 * gram.p + gram.k) * gram.p * tile.rows, threads)


def multiply(const double[:, :] a not None, b, out=None):
    """a @ b for a long `a` with contiguous rows. BLAS would leave its threads spinning."""
    cdef Py_ssize_t count = a.shape[0], depth = a.shape[1], width = b.shape[1]
    out = np.empty((count, width)) if out is None else out
    if b.shape[0] != depth or out.shape != (count, width) or a.strides[0] % 8:
        raise ValueError("the matrices do not suit each other")
    if not (count and depth and width) or (depth > 1 and a.strides[1] != 8):
        return np.matmul(a, b, out)
    padded = np.zeros((depth, aligned(width)))
    padded[:, :width] = b
    cdef double[:, ::1] columns = padded, product = out
    cdef double[::1] ones = np.ones(count)
    cdef Combination c = Combination(&a[0, 0], count, a.strides[0] // 8, &ones[0], &product[0, 0],
                                     width)
    with nogil:
        combine(&columns[0, 0], depth, width, columns.shape[1], &c, threads_for(INFINITY))
    return out
