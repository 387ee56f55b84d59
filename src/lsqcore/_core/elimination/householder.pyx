"""The QR factorisation by blocks of Householder reflectors, with LAPACK's signs.

The reflectors of a block V multiply to I - V @ T @ V.T, and inv(T) is a triangle of V.T @ V. So
applying a block takes two products and a substitution, and T is never formed.
"""

from cython cimport floating
from libc.math cimport isnan
from libc.string cimport memcpy, memset

from lsqcore._core.elimination.blocked cimport kernels, leading_dimension, padded
from lsqcore._core.elimination.copying cimport factorisations, load, transpose
from lsqcore._core.elimination.factoring cimport INTERRUPTED, NOT_FINITE, SOLVED
from lsqcore._core.elimination.kernels cimport PANEL
from lsqcore._core.elimination.steps cimport solve_lower, solve_upper, subtract_product
from lsqcore._core.elimination.strided cimport from_entry, write
from lsqcore._core.elimination.views cimport Matrix, block, clear, ld, start, view
from lsqcore._core.runtime.machine cimport interrupted, run_tasks, take

cdef enum:
    WIDTH = 64  # the most columns that a block is applied to at once
    NARROW = 128  # a matrix up to this width is not split across threads, nor padded for the cache

cdef struct Sweep:
    const Reflectors* h
    Py_ssize_t first  # of the block that was factored last
    Strided q
    Crew crew


cdef inline Py_ssize_t row_length(Py_ssize_t n) noexcept nogil:
    return padded(n) if n < WIDTH else leading_dimension(n)


cdef Reflectors take_reflectors(
    Arena* arena, Py_ssize_t m, Py_ssize_t n, Py_ssize_t q_columns, int n_threads
) noexcept nogil:
    cdef Reflectors h
    h.m, h.n, h.count, h.q_columns = m, n, min(m, n), q_columns
    h.step = PANEL if h.count <= 96 else 32 if h.count < 1000 else WIDTH
    h.a = take(arena, m * row_length(n))
    h.transposes = take(arena, padded(h.count) * leading_dimension(m))
    h.corners, h.grams = take(arena, h.count * h.step), take(arena, h.count * h.step)
    h.taus = take(arena, h.count)
    h.scratch_size = WIDTH * WIDTH + m * row_length(min(q_columns, <Py_ssize_t>WIDTH))
    h.scratch = take(arena, n_threads * h.scratch_size)
    return h


cdef inline Matrix working(const Reflectors* h) noexcept nogil:
    return view(h.a, h.m, h.n, row_length(h.n))


cdef inline Matrix transposes(
    const Reflectors* h, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    return block(view(h.transposes, h.count, h.m, leading_dimension(h.m)), first, last, first, h.m)


cdef inline Matrix on_diagonal(
    const Reflectors* h, double* blocks, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """[first:last, first:last] of a matrix that is stored as its blocks on the diagonal."""
    return view(blocks + first * h.step + first % h.step, last - first, last - first, h.step)


cdef inline void reflect(
    const Reflectors* h, Py_ssize_t first, Py_ssize_t last, Matrix c, bint forward, double* scratch
) noexcept nogil:
    """Apply reflectors first:last, in that order or in reverse, to c. It starts at row `first`."""
    cdef Matrix along = view(scratch, last - first, c.shape[1], padded(c.shape[1]))
    clear(along)
    subtract_product(kernels(), along, transposes(h, first, last), c)
    if forward:
        solve_lower(kernels(), on_diagonal(h, h.grams, first, last), along, 0)
    else:
        solve_upper(kernels(), on_diagonal(h, h.grams, first, last), along, 0)
    subtract_product(kernels(), c, block(working(h), first, h.m, first, last), along)


cdef void reflect_columns(
    const Reflectors* h, Py_ssize_t first, Py_ssize_t last, Py_ssize_t left, Py_ssize_t right,
    double* scratch,
) noexcept nogil:
    cdef Py_ssize_t end
    while left < right:
        end = min(left + WIDTH, right)
        reflect(h, first, last, block(working(h), first, h.m, left, end), True, scratch)
        left = end


cdef void find_gram(const Reflectors* h, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Matrix gram = on_diagonal(h, h.grams, first, last)
    cdef Py_ssize_t i
    for i in range(last - first):
        memset(&gram[i, 0], 0, (last - first) * sizeof(double))
    subtract_product(kernels(), gram, transposes(h, first, last),
                     block(working(h), first, h.m, first, last))
    for i in range(last - first):
        gram[i, i] = -1 / h.taus[first + i]  # infinite for a reflector that does nothing


cdef void factor_panel(const Reflectors* h, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Matrix a = working(h), vectors = transposes(h, first, last)
    cdef Matrix corner = on_diagonal(h, h.corners, first, last)
    cdef Py_ssize_t i, top = first - first % h.step, length = padded(h.m - first)
    cdef double* row
    for i in range(top, first):  # R makes way for the zeros that the block's vectors start with
        memcpy(h.corners + i * h.step + first - top, &a[i, first], (last - first) * sizeof(double))
        memset(&a[i, first], 0, (last - first) * sizeof(double))
    for i in range(PANEL):
        row = start(vectors) + i * ld(vectors)
        if first > top:
            memset(row - (first - top), 0, (first - top) * sizeof(double))
        if first + i < last:
            memset(row + length - PANEL, 0, PANEL * sizeof(double))
        else:
            memset(row, 0, length * sizeof(double))
    transpose(block(a, first, h.m, first, last), vectors, NULL)
    factorisations().reflect_panel(start(vectors), ld(vectors), length, last - first,
                                   start(corner), ld(corner), h.taus + first)
    transpose(vectors, block(a, first, h.m, first, last), NULL)


cdef void factor_block(
    const Reflectors* h, Py_ssize_t first, Py_ssize_t last, double* scratch, Crew crew
) noexcept nogil:
    cdef Py_ssize_t left = first, right
    while left < last and not interrupted(crew.watch, crew.thread, 2.0 * h.m * h.step):
        right = min(left + PANEL, last)
        factor_panel(h, left, right)
        if right < last:
            find_gram(h, left, right)
            reflect_columns(h, left, right, right, last, scratch)
        left = right
    if last < h.n or h.q_columns:
        find_gram(h, first, last)


cdef void update_block(void* job, Py_ssize_t index, int thread) noexcept nogil:
    """Update some later columns. The next block is factored at once, while other threads update."""
    cdef Sweep* sweep = <Sweep*>job
    cdef const Reflectors* h = sweep.h
    cdef Py_ssize_t first = sweep.first, last = min(first + h.step, h.count)
    cdef Py_ssize_t left = last + index * WIDTH, right = min(left + WIDTH, h.n)
    cdef Crew own = Crew(1, sweep.crew.thread + thread, sweep.crew.watch)
    cdef double* scratch = h.scratch + thread * h.scratch_size
    if interrupted(own.watch, own.thread, 0.1 * (h.m - first) * h.step * WIDTH):
        return
    reflect_columns(h, first, last, left, right, scratch)
    if index == 0 and last < h.count:
        factor_block(h, last, min(last + h.step, h.count), scratch, own)


cdef void form_columns(void* job, Py_ssize_t index, int thread) noexcept nogil:
    """Some columns of Q, from the right. Later reflectors leave the identity's columns alone."""
    cdef Sweep* sweep = <Sweep*>job
    cdef const Reflectors* h = sweep.h
    cdef Py_ssize_t left = ((h.q_columns - 1) // WIDTH - index) * WIDTH, j
    cdef Py_ssize_t width = min(<Py_ssize_t>WIDTH, h.q_columns - left)
    cdef Py_ssize_t first = (min(left + width, h.count) - 1) // h.step * h.step
    cdef double* scratch = h.scratch + thread * h.scratch_size
    cdef Matrix q = view(scratch + WIDTH * WIDTH, h.m, width, row_length(width))
    clear(q)
    for j in range(width):
        q[left + j, j] = 1
    while first >= 0:
        if interrupted(sweep.crew.watch, sweep.crew.thread + thread, 0.1 * h.m * h.step * width):
            return
        reflect(h, first, min(first + h.step, h.count),
                block(q, first, h.m, max(first - left, 0), width), False, scratch)
        first -= h.step
    write(from_entry(sweep.q, 0, left), h.m, width, start(q), ld(q))


cdef inline void write_r(const Reflectors* h, floating* r) noexcept nogil:
    cdef Matrix a = working(h)
    cdef Py_ssize_t i, j, first, last
    cdef floating* row
    for i in range(h.count):
        row, first = r + i * h.n, i - i % h.step
        last = min(first + h.step, h.count)
        memset(row, 0, i * sizeof(floating))
        for j in range(i, last):
            row[j] = <floating>h.corners[i * h.step + j - first]
        for j in range(last, h.n):
            row[j] = <floating>a[i, j]
    memset(r + h.count * h.n, 0, max(h.q_columns - h.count, 0) * h.n * sizeof(floating))


cdef Verdict qr(const Reflectors* h, Strided a, Strided q, Strided r, Crew crew) noexcept nogil:
    cdef Sweep sweep = Sweep(h, 0, q, crew)
    cdef Py_ssize_t last
    cdef const double* source = <double*>a.data
    cdef Py_ssize_t source_ld = a.row_step // 8
    if a.single or a.column_step != sizeof(double):
        load(a, working(h))
        source, source_ld = h.a, row_length(h.n)
    if isnan(kernels().copy_rows(source, source_ld, h.a, row_length(h.n), h.m, h.n)):
        return NOT_FINITE
    factor_block(h, 0, min(h.step, h.count), h.scratch, crew)
    while sweep.first < h.count and not interrupted(crew.watch, crew.thread, 0):
        last = min(sweep.first + h.step, h.count)
        run_tasks(update_block, &sweep, (h.n - last + WIDTH - 1) // WIDTH,
                  crew.n_threads if h.n > NARROW else 1)
        sweep.first = last
    run_tasks(form_columns, &sweep, (h.q_columns + WIDTH - 1) // WIDTH, crew.n_threads)
    if interrupted(crew.watch, crew.thread, 0):
        return INTERRUPTED
    if r.single:
        write_r(h, <float*>r.data)
    else:
        write_r(h, <double*>r.data)
    return SOLVED
