"""Right-hand sides and the inverse, solved in blocks of columns that stay in the cache."""

from cython cimport floating
from libc.limits cimport INT_MAX, INT_MIN
from libc.math cimport isfinite
from libc.string cimport memcpy

from lsqcore._core.elimination.blocked cimport (
    Factors,
    kernels,
    last_solved,
    leading_dimension,
    padded,
    substitute_back,
    substitute_forward,
)
from lsqcore._core.elimination.factoring cimport INTERRUPTED, NOT_FINITE, SOLVED
from lsqcore._core.elimination.kernels cimport LOWER, UPPER
from lsqcore._core.elimination.scaling cimport exponent_of, times_power_of_two
from lsqcore._core.elimination.strided cimport entry, from_entry, read, write
from lsqcore._core.elimination.views cimport Matrix, clear, ld, start, view
from lsqcore._core.runtime.machine cimport interrupted, run_tasks

cdef enum:
    WIDEST_BLOCK = 96
    HIGHEST_EXPONENT = 800  # of a rescaled right-hand side, which leaves the solution room to grow


cdef struct Job:
    const Factorization* s
    Strided b, x
    Py_ssize_t n_rhs
    double* blocks
    Crew crew
    bint not_finite


cdef inline Py_ssize_t widest_block(Py_ssize_t n, Py_ssize_t n_rhs) noexcept nogil:
    return min(n_rhs, 32 if n < 512 else 64 if n < 768 else WIDEST_BLOCK)


cdef inline Py_ssize_t block_width(const Factors* f, Py_ssize_t n_rhs) noexcept nogil:
    return f.parts if n_rhs <= 2 else widest_block(f.n, n_rhs)


cdef Py_ssize_t block_size(Py_ssize_t n, Py_ssize_t n_rhs) noexcept nogil:
    return padded(n * (n_rhs if n_rhs <= 2 else leading_dimension(widest_block(n, n_rhs))))


cdef inline void substitute(const Factors* f, Matrix x, Py_ssize_t identity_from) noexcept nogil:
    if ld(x) == f.parts and f.triangle:
        kernels(f.parts).solve_triangle(f.lu, f.ld, f.n, start(x), f.triangle)
    elif ld(x) == f.parts:
        kernels(f.parts).solve_vector(f.lu, f.ld, f.n, start(x), 0)
    else:
        if not f.triangle & UPPER:
            substitute_forward(f, x, identity_from)
        if not f.triangle & LOWER:
            substitute_back(f, x)


cdef void unscale(const Factorization* s, Matrix x, const int* shifts) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            x[i, j] = times_power_of_two(x[i, j], s.column_exponents[i] + shifts[j])


cdef inline bint solve_as_given(const Factorization* s, Strided b, Matrix x) noexcept nogil:
    """False if the solution is not finite."""
    cdef Py_ssize_t i, j, last = last_solved(&s.f)
    for i in range(x.shape[0]):
        if x.shape[1] == 1:
            x[i, 0] = entry(b, s.order[i], 0)
        else:
            read(from_entry(b, s.order[i], 0), 1, x.shape[1], &x[i, 0], 0)
    substitute(&s.f, x, -1)
    for j in range(x.shape[1]):
        if not isfinite(x[last, j]):
            return False
    return True


cdef bint solve_rescaled(const Factorization* s, Strided b, Matrix x) noexcept nogil:
    """Give b the matrix's row scales, with each column in mid-range. False if b is not finite."""
    cdef int[WIDEST_BLOCK] shifts
    cdef int lowest = INT_MAX, highest = INT_MIN, exponent
    cdef Py_ssize_t i, j, row
    cdef double value
    for j in range(x.shape[1]):
        if j % s.f.parts == 0:
            lowest, highest = INT_MAX, INT_MIN
        for i in range(x.shape[0]):
            value = entry(b, i, j)
            if not isfinite(value):
                return False
            if value != 0:
                exponent = exponent_of(value) + s.row_exponents[i]
                lowest, highest = min(lowest, exponent), max(highest, exponent)
        shifts[j] = 0
        if lowest <= highest:
            shifts[j] = max((lowest + highest) // 2, highest - <int>HIGHEST_EXPONENT)
        shifts[j - j % s.f.parts] = shifts[j]  # a complex column has one
    for i in range(x.shape[0]):
        row = s.order[i]
        for j in range(x.shape[1]):
            x[i, j] = times_power_of_two(entry(b, row, j), s.row_exponents[row] - shifts[j])
    substitute(&s.f, x, -1)
    unscale(s, x, shifts)
    return True


cdef inline void solve_identity(const Factorization* s, Py_ssize_t left, Matrix x) noexcept nogil:
    """The columns of the inverse from order[left] on. Their leading zeros save a quarter."""
    cdef int[WIDEST_BLOCK] shifts
    cdef Py_ssize_t j
    clear(x)
    for j in range(x.shape[1] // s.f.parts):
        x[left + j, j * s.f.parts] = 1
        shifts[j] = s.row_exponents[s.order[left + j]]
    substitute(&s.f, x, left)
    if s.scaled:
        unscale(s, x, shifts)


cdef void solve_block(void* shared, Py_ssize_t index, int thread) noexcept nogil:
    cdef Job* job = <Job*>shared
    cdef const Factorization* s = job.s
    cdef Py_ssize_t n = s.f.n, full = block_width(&s.f, job.n_rhs)
    cdef Py_ssize_t left = index * full, width = min(full, job.n_rhs - left)
    cdef Matrix x = view(
        job.blocks + thread * block_size(n, job.n_rhs), n, width,
        full if job.n_rhs <= 2 else leading_dimension(full),
    )
    if interrupted(job.crew.watch, job.crew.thread + thread, 0.05 * n * n * width):
        return
    if job.b.data == NULL:
        solve_identity(s, left // s.f.parts, x)
    elif s.scaled or not solve_as_given(s, from_entry(job.b, 0, left), x):
        if not solve_rescaled(s, from_entry(job.b, 0, left), x):
            job.not_finite = True
            return
    write(from_entry(job.x, 0, left), n, width, start(x), ld(x))


cdef inline void reorder(floating* row, const Factorization* s, floating* copy) noexcept nogil:
    cdef const Py_ssize_t* order = s.order
    cdef Py_ssize_t j
    memcpy(copy, row, s.f.n * s.f.parts * sizeof(floating))
    if s.f.parts == 1:
        for j in range(s.f.n):
            row[order[j]] = copy[j]
    else:
        for j in range(s.f.n):
            row[2 * order[j]], row[2 * order[j] + 1] = copy[2 * j], copy[2 * j + 1]


cdef void reorder_columns(void* shared, Py_ssize_t index, int thread) noexcept nogil:
    """Move the inverse's columns into place, in one of n_threads bands of rows."""
    cdef Job* job = <Job*>shared
    cdef Py_ssize_t n = job.s.f.n, i
    cdef double* copy = job.blocks + thread * block_size(n, job.n_rhs)
    for i in range(n * index // job.crew.n_threads, n * (index + 1) // job.crew.n_threads):
        if job.x.single:
            reorder(<float*>from_entry(job.x, i, 0).data, job.s, <float*>copy)
        else:
            reorder(<double*>from_entry(job.x, i, 0).data, job.s, copy)


cdef Verdict solve_factored(
    const Factorization* s, Strided b, Py_ssize_t n_rhs, Strided x, double* blocks, Crew crew
) noexcept nogil:
    cdef Py_ssize_t width = block_width(&s.f, n_rhs)
    cdef Job job
    job.s, job.b, job.x, job.n_rhs = s, b, x, n_rhs
    job.blocks, job.crew, job.not_finite = blocks, crew, False
    if s.f.n == 0 or n_rhs == 0:
        return SOLVED
    run_tasks(solve_block, &job, (n_rhs + width - 1) // width, 1 if s.f.blas else crew.n_threads)
    if interrupted(crew.watch, crew.thread, 0):
        return INTERRUPTED
    if b.data == NULL:
        run_tasks(reorder_columns, &job, crew.n_threads, crew.n_threads)
    return NOT_FINITE if job.not_finite else SOLVED
