# distutils: sources = csrc/kernels/elimination.c csrc/kernels/complex.c
"""LU factors with partial pivoting, and substitution, blocked over the micro-kernels."""

from lsqcore._core.runtime.blas cimport dgemm, load_blas, subtract_zgemm
from lsqcore._core.elimination.kernels cimport DEPTH, lsq_complex_elimination, lsq_elimination
from lsqcore._core.runtime.machine cimport active_isa, interrupted, run_tasks

from lsqcore._core.runtime import machine

cdef enum:
    CACHED_ROWS = 144  # this many rows of DEPTH values stay in the second-level cache
    ONE_BLOCK = 128  # a matrix up to this size is not split into blocks of columns
    THREADED_SIZE = 384  # below it, moving rows between cores can cost more than threads gain
    BLAS_SIZE = 768
    BLAS_WIDTH = 2048  # of one update, between two looks at Ctrl-C


cdef const EliminationKernels* kernels(Py_ssize_t parts=1) noexcept nogil:
    return lsq_elimination(active_isa()) if parts == 1 else lsq_complex_elimination(active_isa())


cdef bint prepare_blas(Py_ssize_t n) except -1:
    # With wide vectors, the kernels keep up with BLAS and LAPACK at every size.
    if n < BLAS_SIZE or machine.kernel_set() in ("avx2", "avx512"):
        return False
    load_blas()
    return True


cdef inline double* at(const Factors* f, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return f.lu + row * f.ld + column * f.parts


cdef inline void swap_rows(
    const Factors* f, Py_ssize_t left, Py_ssize_t right, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    if left < right:
        kernels().swap_rows(at(f, 0, left), f.ld, (right - left) * f.parts, f.swaps, first, last)


cdef void subtract_product(
    const Factors* f, Py_ssize_t top, Py_ssize_t bottom, Py_ssize_t first, Py_ssize_t last,
    double* b, Py_ssize_t ldb, Py_ssize_t width,
) noexcept nogil:
    """b[top:bottom] -= lu[top:bottom, first:last] @ b[first:last]"""
    cdef Py_ssize_t rows
    if f.blas and top < bottom and last - first > 2 * PANEL:
        # Row-major matrices are the transposes of column-major ones.
        if f.parts == 1:
            dgemm(
                False, False, width, bottom - top, last - first,
                -1, b + first * ldb, ldb, at(f, top, first), f.ld, 1, b + top * ldb, ldb,
            )
        else:
            subtract_zgemm(
                width // 2, bottom - top, last - first,
                b + first * ldb, ldb // 2, at(f, top, first), f.ld // 2, b + top * ldb, ldb // 2,
            )
        return
    while top < bottom:
        rows = bottom - top if bottom - top < 3 * CACHED_ROWS // 2 else CACHED_ROWS
        kernels(f.parts).subtract_product(
            b + top * ldb, ldb, at(f, top, first), f.ld, b + first * ldb, ldb,
            rows, width, last - first,
        )
        top += rows


cdef void eliminate(
    const Factors* f, Py_ssize_t first, Py_ssize_t last,
    double* b, Py_ssize_t ldb, Py_ssize_t width, bint triangular,
) noexcept nogil:
    """Apply the elimination steps first:last to the block of columns b."""
    kernels(f.parts).solve_lower(
        at(f, first, first), f.ld, last - first, b + first * ldb, ldb, width, triangular
    )
    subtract_product(f, last, f.n, first, last, b, ldb, width)


cdef void factor_columns(
    const Factors* f, Py_ssize_t first, Py_ssize_t last, Py_ssize_t left, Py_ssize_t right,
    double* scratch,
) noexcept nogil:
    """Factor columns first:last by halves, exchanging rows within columns left:right only."""
    cdef Py_ssize_t middle = first + padded((last - first) // 2), end = min(last, f.n)
    if last - first == PANEL:
        kernels(f.parts).factor_panel(f.lu, f.ld, first, f.n, f.swaps, f.loyalty, scratch)
        swap_rows(f, left, first, first, end)
        swap_rows(f, last, right, first, end)
        return
    factor_columns(f, first, middle, left, right, scratch)
    eliminate(f, first, middle, at(f, 0, middle), f.ld, (last - middle) * f.parts, False)
    factor_columns(f, middle, last, left, right, scratch)


cdef struct Sweep:
    const Factors* f
    Py_ssize_t first  # of the block of columns that was factored last
    Py_ssize_t block
    Py_ssize_t width  # of one update
    double* scratch
    Crew crew


cdef void update_block(void* job, Py_ssize_t index, int thread) noexcept nogil:
    """Update some later columns. The next block is factored at once, while other threads update."""
    cdef Sweep* sweep = <Sweep*>job
    cdef const Factors* f = sweep.f
    cdef Py_ssize_t first = sweep.first, last = first + sweep.block
    cdef Py_ssize_t left = last + index * sweep.width, right = min(left + sweep.width, padded(f.n))
    cdef double nanoseconds = 0.05 * (f.n - first) * sweep.block * sweep.width
    if interrupted(sweep.crew.watch, sweep.crew.thread + thread, nanoseconds):
        return
    swap_rows(f, left, right, first, last)
    eliminate(f, first, last, at(f, 0, left), f.ld, (right - left) * f.parts, False)
    if index == 0:
        right = min(right, left + sweep.block)
        factor_columns(f, left, right, left, right, sweep.scratch)


cdef void finish_block(void* job, Py_ssize_t index, int thread) noexcept nogil:
    """Make the row exchanges that were chosen after this block was factored."""
    cdef Sweep* sweep = <Sweep*>job
    cdef const Factors* f = sweep.f
    cdef Py_ssize_t left = index * sweep.block
    swap_rows(f, left, left + sweep.block, left + sweep.block, f.n)


cdef Py_ssize_t columns_per_block(const Factors* f) noexcept nogil:
    if f.n <= ONE_BLOCK:
        return padded(f.n)
    if f.blas or (f.n >= 1200 and f.parts == 1):
        return DEPTH
    return DEPTH // 2


cdef void factor_in_place(const Factors* f, double* scratch, Crew crew) noexcept nogil:
    cdef Py_ssize_t block = columns_per_block(f)
    cdef Py_ssize_t width = BLAS_WIDTH if f.blas else block
    cdef int n_threads = 1 if f.blas or f.n * f.parts < THREADED_SIZE else crew.n_threads
    cdef Sweep sweep = Sweep(f, 0, block, width, scratch, crew)
    if f.n == 0:
        return
    factor_columns(f, 0, block, 0, block, scratch)
    while sweep.first + block < f.n:
        run_tasks(update_block, &sweep, (f.n - sweep.first - block - 1) // width + 1, n_threads)
        if interrupted(crew.watch, crew.thread, 0):
            return
        sweep.first += block
    run_tasks(finish_block, &sweep, sweep.first // block, n_threads)


cdef void substitute_forward(
    const Factors* f, double* b, Py_ssize_t ldb, Py_ssize_t width, Py_ssize_t identity_from
) noexcept nogil:
    cdef Py_ssize_t first = max(identity_from, 0), last
    while first < f.n:
        last = min(first + DEPTH, f.n)
        eliminate(f, first, last, b, ldb, width, first == identity_from)
        first = last


cdef void substitute_back(
    const Factors* f, double* b, Py_ssize_t ldb, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t first, last = f.n
    while last > 0:
        first = max(last - DEPTH, 0)
        kernels(f.parts).solve_upper(
            at(f, first, first), f.ld, last - first, b + first * ldb, ldb, width
        )
        subtract_product(f, 0, first, first, last, b, ldb, width)
        last = first
