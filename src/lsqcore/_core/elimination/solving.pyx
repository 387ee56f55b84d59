"""Right-hand sides and the inverse, solved in blocks of columns that stay in the cache."""

from cython cimport floating
from libc.limits cimport INT_MAX, INT_MIN
from libc.math cimport isfinite
from libc.string cimport memcpy, memset

from lsqcore._core.elimination.blocked cimport (
    Factors,
    kernels,
    leading_dimension,
    padded,
    substitute_back,
    substitute_forward,
)
from lsqcore._core.elimination.factoring cimport INTERRUPTED, NOT_FINITE, SOLVED
from lsqcore._core.elimination.scaling cimport exponent_of, times_power_of_two
from lsqcore._core.elimination.strided cimport entry, from_entry, read, write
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


cdef void substitute_block(
    const Factorization* s, double* block, Py_ssize_t ld, Py_ssize_t width, Py_ssize_t identity_from
) noexcept nogil:
    if ld == s.f.parts:
        kernels(s.f.parts).solve_vector(s.f.lu, s.f.ld, s.f.n, block, 0)
    else:
        substitute_forward(&s.f, block, ld, width, identity_from)
        substitute_back(&s.f, block, ld, width)


cdef void unscale(
    const Factorization* s, double* block, Py_ssize_t ld, Py_ssize_t width, const int* shifts
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double* row
    for i in range(s.f.n):
        row = block + i * ld
        for j in range(width):
            row[j] = times_power_of_two(row[j], s.column_exponents[i] + shifts[j])


cdef bint solve_as_given(
    const Factorization* s, Strided b, double* block, Py_ssize_t ld, Py_ssize_t width
) noexcept nogil:
    """False if the solution is not finite."""
    cdef Py_ssize_t i, j
    for i in range(s.f.n):
        if width == 1:
            block[i * ld] = entry(b, s.order[i], 0)
        else:
            read(from_entry(b, s.order[i], 0), 1, width, block + i * ld, ld)
    substitute_block(s, block, ld, width, -1)
    for j in range(width):  # NaN or infinity anywhere in a column reaches its top row
        if not isfinite(block[j]):
            return False
    return True


cdef bint solve_rescaled(
    const Factorization* s, Strided b, double* block, Py_ssize_t ld, Py_ssize_t width
) noexcept nogil:
    """Give b the matrix's row scales, with each column in mid-range. False if b is not finite."""
    cdef int[WIDEST_BLOCK] shifts
    cdef int lowest, highest, exponent
    cdef Py_ssize_t i, j, row
    cdef double value
    for j in range(width):
        lowest, highest = INT_MAX, INT_MIN
        for i in range(s.f.n):
            value = entry(b, i, j)
            if not isfinite(value):
                return False
            if value != 0:
                exponent = exponent_of(value) + s.row_exponents[i]
                lowest, highest = min(lowest, exponent), max(highest, exponent)
        shifts[j] = 0
        if lowest <= highest:
            shifts[j] = max((lowest + highest) // 2, highest - <int>HIGHEST_EXPONENT)
    for i in range(s.f.n):
        row = s.order[i]
        for j in range(width):
            block[i * ld + j] = times_power_of_two(
                entry(b, row, j), s.row_exponents[row] - shifts[j]
            )
    substitute_block(s, block, ld, width, -1)
    unscale(s, block, ld, width, shifts)
    return True


cdef void solve_identity(
    const Factorization* s, Py_ssize_t left, double* block, Py_ssize_t ld, Py_ssize_t width
) noexcept nogil:
    """The columns of the inverse from order[left] on. Their leading zeros save a quarter."""
    cdef int[WIDEST_BLOCK] shifts
    cdef Py_ssize_t j
    memset(block, 0, s.f.n * ld * sizeof(double))
    for j in range(width // s.f.parts):
        block[(left + j) * ld + j * s.f.parts] = 1
        shifts[j] = s.row_exponents[s.order[left + j]]
    substitute_block(s, block, ld, width, left)
    if s.scaled:
        unscale(s, block, ld, width, shifts)


cdef void solve_block(void* shared, Py_ssize_t index, int thread) noexcept nogil:
    cdef Job* job = <Job*>shared
    cdef const Factorization* s = job.s
    cdef Py_ssize_t n = s.f.n, full = block_width(&s.f, job.n_rhs)
    cdef Py_ssize_t ld = full if job.n_rhs <= 2 else leading_dimension(full)
    cdef Py_ssize_t left = index * full, width = min(full, job.n_rhs - left)
    cdef double* block = job.blocks + thread * block_size(n, job.n_rhs)
    if interrupted(job.crew.watch, job.crew.thread + thread, 0.05 * n * n * width):
        return
    if job.b.data == NULL:
        solve_identity(s, left // s.f.parts, block, ld, width)
    elif s.scaled or not solve_as_given(s, from_entry(job.b, 0, left), block, ld, width):
        if not solve_rescaled(s, from_entry(job.b, 0, left), block, ld, width):
            job.not_finite = True
            return
    write(from_entry(job.x, 0, left), n, width, block, ld)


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
