# distutils: sources = csrc/kernels/elimination.c csrc/kernels/complex.c
"""LU factors with partial pivoting, and substitution, blocked over the micro-kernels."""

from lsqcore._core.runtime.blas cimport dgemm, load_blas, subtract_zgemm
from lsqcore._core.elimination.kernels cimport (
    DEPTH, STAIRS, UNIT, lsq_complex_elimination, lsq_elimination,
)
from lsqcore._core.elimination.steps cimport solve_lower, solve_upper, subtract_product
from lsqcore._core.elimination.views cimport block, ld, rows, start
from lsqcore._core.runtime.machine cimport active_isa, interrupted, run_tasks

from lsqcore._core.runtime import machine

cdef enum:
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


cdef inline Matrix part(
    const Factors* f, Py_ssize_t top, Py_ssize_t bottom, Py_ssize_t left, Py_ssize_t right
) noexcept nogil:
    """lu[top:bottom, left:right], counting entries."""
    return block(factors_of(f), top, bottom, left * f.parts, right * f.parts)


cdef inline void swap_rows(
    const Factors* f, Py_ssize_t left, Py_ssize_t right, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    cdef Matrix columns = part(f, 0, f.n, left, right)
    if left < right:
        kernels().swap_rows(start(columns), ld(columns), columns.shape[1], f.swaps, first, last)


cdef inline void update(const Factors* f, Matrix c, Matrix a, Matrix b) noexcept nogil:
    """c -= a @ b"""
    if not (f.blas and c.shape[0] and b.shape[0] > 2 * PANEL):
        subtract_product(kernels(f.parts), c, a, b)
    elif f.parts == 1:  # row-major matrices are the transposes of column-major ones
        dgemm(
            False, False, c.shape[1], c.shape[0], b.shape[0],
            -1, start(b), ld(b), start(a), ld(a), 1, start(c), ld(c),
        )
    else:
        subtract_zgemm(
            c.shape[1] // 2, c.shape[0], b.shape[0],
            start(b), ld(b) // 2, start(a), ld(a) // 2, start(c), ld(c) // 2,
        )


cdef inline void eliminate(
    const Factors* f, Py_ssize_t first, Py_ssize_t last, Matrix b, int flags
) noexcept nogil:
    """Apply the elimination steps first:last to the block of columns b."""
    cdef Matrix solved = rows(b, first, last)
    solve_lower(kernels(f.parts), part(f, first, last, first, last), solved, flags)
    update(f, rows(b, last, f.n), part(f, last, f.n, first, last), solved)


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
    eliminate(f, first, middle, part(f, 0, f.n, middle, last), UNIT)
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
    eliminate(f, first, last, part(f, 0, f.n, left, right), UNIT)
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
    return DEPTH if f.parts == 1 and (f.blas or f.n >= 1200) else DEPTH // 2


cdef void factor_in_place(const Factors* f, double* scratch, Crew crew) noexcept nogil:
    cdef Py_ssize_t step = columns_per_block(f)
    cdef Py_ssize_t width = BLAS_WIDTH if f.blas else step
    cdef int n_threads = 1 if f.blas or f.n * f.parts < THREADED_SIZE else crew.n_threads
    cdef Sweep sweep = Sweep(f, 0, step, width, scratch, crew)
    if f.n == 0:
        return
    factor_columns(f, 0, step, 0, step, scratch)
    while sweep.first + step < f.n:
        run_tasks(update_block, &sweep, (f.n - sweep.first - step - 1) // width + 1, n_threads)
        if interrupted(crew.watch, crew.thread, 0):
            return
        sweep.first += step
    run_tasks(finish_block, &sweep, sweep.first // step, n_threads)


cdef void substitute_forward(const Factors* f, Matrix b, Py_ssize_t identity_from) noexcept nogil:
    cdef Py_ssize_t first = max(identity_from, 0), last
    cdef int unit = f.triangle & UNIT if f.triangle else UNIT
    while first < f.n:
        last = min(first + DEPTH // f.parts, f.n)
        eliminate(f, first, last, b, unit | (STAIRS if first == identity_from else 0))
        first = last


cdef void substitute_back(const Factors* f, Matrix b) noexcept nogil:
    cdef Py_ssize_t first, last = f.n
    while last > 0:
        first = max(last - DEPTH // f.parts, 0)
        solve_upper(kernels(f.parts), part(f, first, last, first, last), rows(b, first, last),
                    f.triangle & UNIT)
        update(f, rows(b, 0, first), part(f, 0, first, first, last), rows(b, first, last))
        last = first
