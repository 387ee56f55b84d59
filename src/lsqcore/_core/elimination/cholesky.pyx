"""Positive definite matrices, as L @ D @ L.T.

That is the LU factorisation with U = D @ L.T, so the same substitutions and the same test for
singularity serve. Only U is computed; L is its scaled transpose.
"""

from cython cimport floating
from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from lsqcore._core.elimination.blocked cimport factors_of, kernels
from lsqcore._core.elimination.copying cimport (
    factorisations, is_finite_triangle, load, load_triangle, transpose,
)
from lsqcore._core.elimination.factoring cimport (
    INTERRUPTED, NOT_DEFINITE, NOT_FINITE, SINGULAR, SOLVED, is_clearly_regular, survives_rounding,
)
from lsqcore._core.elimination.kernels cimport DEPTH, LOWER, PANEL, UNIT, UPPER
from lsqcore._core.elimination.scaling cimport exponent_of, times_power_of_two
from lsqcore._core.elimination.steps cimport solve_lower, subtract_product
from lsqcore._core.elimination.strided cimport entry, from_entry, transposed
from lsqcore._core.elimination.views cimport Matrix, block, ld
from lsqcore._core.runtime.machine cimport interrupted, run_tasks

cdef enum:
    STRIP = 32  # columns of a triangle that are updated together
    ONE_BLOCK = 2 * DEPTH  # a matrix up to this size is not split into blocks of rows

# A diagonal beyond this, or its reciprocal, is rescaled to keep the probe in range.
cdef double MODERATE = 1e60
cdef double EVEN_DIAGONAL = 16

cdef struct Sweep:
    Factorization* s
    Strided a  # in its upper triangle; or the result, while that is written
    Py_ssize_t first, step  # of the block of rows whose diagonal is factored
    bint failed
    Crew crew


cdef inline void eliminate(
    Matrix a, Py_ssize_t first, Py_ssize_t last, Py_ssize_t left, Py_ssize_t right,
    const double* reciprocals,
) noexcept nogil:
    """Finish U[first:last, left:right] and its image in L, and update the triangle below it."""
    cdef Py_ssize_t column = left, end
    solve_lower(kernels(), block(a, first, last, first, last), block(a, first, last, left, right),
                UNIT)
    transpose(block(a, first, last, left, right), block(a, left, right, first, last),
              reciprocals + first)
    while column < right:
        end = min(column + STRIP, right)
        subtract_product(kernels(), block(a, left, end, column, end),
                         block(a, left, end, first, last), block(a, first, last, column, end))
        column = end


cdef bint factor_diagonal(Factorization* s, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """Factor a[first:last, first:last] by halves. The scratch gets the pivots' reciprocals."""
    cdef Matrix a = factors_of(&s.f)
    cdef Py_ssize_t n = last - first, unit = STRIP if n > STRIP else PANEL
    cdef Py_ssize_t middle = first + (n + 2 * unit - 1) // (2 * unit) * unit
    if n <= PANEL:
        return factorisations().factor_symmetric(&a[first, first], ld(a), n, s.scratch + first)
    if not factor_diagonal(s, first, middle):
        return False
    eliminate(a, first, middle, middle, last, s.scratch)
    return factor_diagonal(s, middle, last)


cdef void load_block(
    const Sweep* sweep, Py_ssize_t top, Py_ssize_t bottom, Py_ssize_t left, Py_ssize_t right
) noexcept nogil:
    """Each block is copied just before its first use, so that the threads share the copying."""
    cdef Matrix copy = block(factors_of(&sweep.s.f), top, bottom, left, right)
    cdef const int* exponents = sweep.s.row_exponents
    cdef Py_ssize_t i, j
    if top == left:
        load_triangle(from_entry(sweep.a, top, left), copy, False)
    else:
        load(from_entry(sweep.a, top, left), copy)
    for i in range(copy.shape[0] if sweep.s.scaled else 0):
        for j in range(i if top == left else 0, copy.shape[1]):
            copy[i, j] = times_power_of_two(copy[i, j], exponents[top + i] + exponents[left + j])


cdef void finish_block(void* job, Py_ssize_t index, int thread) noexcept nogil:
    """Some later columns of the block of rows. The next diagonal is factored at once."""
    cdef Sweep* sweep = <Sweep*>job
    cdef Matrix a = factors_of(&sweep.s.f)
    cdef Py_ssize_t first = sweep.first, last = first + sweep.step
    cdef Py_ssize_t left = last + index * sweep.step, right = min(left + sweep.step, a.shape[0])
    cdef double nanoseconds = 0.05 * last * sweep.step * sweep.step
    if interrupted(sweep.crew.watch, sweep.crew.thread + thread, nanoseconds):
        return
    if first == 0:
        load_block(sweep, left, right, left, right)
    load_block(sweep, first, last, left, right)
    subtract_product(kernels(), block(a, first, last, left, right), block(a, first, last, 0, first),
                     block(a, 0, first, left, right))
    eliminate(a, first, last, left, right, sweep.s.scratch)
    if index == 0:
        sweep.failed = not factor_diagonal(sweep.s, left, right)


cdef Verdict factor_copy(Factorization* s, Strided a, Crew crew) noexcept nogil:
    cdef Py_ssize_t n = s.f.n, step = n if n <= ONE_BLOCK else DEPTH if n >= 1200 else DEPTH // 2
    cdef Sweep sweep = Sweep(s, a, 0, step, False, crew)
    load_block(&sweep, 0, step, 0, step)
    sweep.failed = not factor_diagonal(s, 0, step)
    while sweep.first + step < n and not sweep.failed:
        run_tasks(finish_block, &sweep, (n - sweep.first - 1) // step, crew.n_threads)
        if interrupted(crew.watch, crew.thread, 0):
            return INTERRUPTED
        sweep.first += step
    return NOT_DEFINITE if sweep.failed else SOLVED


cdef (double, double) range_of_diagonal(Strided a, Py_ssize_t n) noexcept nogil:
    cdef double least = INFINITY, largest = 0
    cdef Py_ssize_t i
    for i in range(n):
        least, largest = min(least, entry(a, i, i)), max(largest, entry(a, i, i))
    return least, largest


cdef Verdict factor_upper(Factorization* s, Strided a, bint rescale, Crew crew) noexcept nogil:
    """Rescaling brings the diagonal between 1/2 and 4."""
    cdef Py_ssize_t n = s.f.n, i
    cdef Verdict outcome
    s.scaled = rescale
    for i in range(n):
        s.order[i] = i
        s.row_exponents[i] = -(exponent_of(entry(a, i, i)) // 2) if rescale else 0
        s.column_exponents[i] = s.row_exponents[i]
    outcome = factor_copy(s, a, crew)
    if outcome == NOT_DEFINITE and not is_finite_triangle(a, n, 1, UPPER):
        return NOT_FINITE
    return outcome


cdef inline bint is_extreme(double least, double largest) noexcept nogil:
    return 0 < least and largest < INFINITY and (least < 1 / MODERATE or largest > MODERATE)


cdef Verdict factor_definite(Factorization* s, Strided a, int flags, Crew crew) noexcept nogil:
    cdef double least, largest
    cdef Verdict outcome
    if flags & LOWER:
        a = transposed(a)
    least, largest = range_of_diagonal(a, s.f.n)
    outcome = factor_upper(s, a, is_extreme(least, largest), crew)
    if outcome != SOLVED or is_clearly_regular(s, 4 if s.scaled else largest):
        return outcome
    if not s.scaled and largest > EVEN_DIAGONAL * least:
        outcome = factor_upper(s, a, True, crew)
        if outcome != SOLVED or is_clearly_regular(s, 4):
            return outcome
    return SOLVED if survives_rounding(s) else SINGULAR


cdef inline void write_row(
    const Factorization* s, Py_ssize_t i, const double* roots, floating* to
) noexcept nogil:
    cdef Matrix lower = factors_of(&s.f)
    cdef double unit = times_power_of_two(1, -s.row_exponents[i])
    cdef Py_ssize_t j
    for j in range(i):
        to[j] = <floating>(lower[i, j] * roots[j] * unit)
    to[i] = <floating>(roots[i] * unit)
    memset(to + i + 1, 0, (s.f.n - i - 1) * sizeof(floating))


cdef void write_rows(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Sweep* sweep = <Sweep*>job
    cdef Py_ssize_t i
    for i in range(index * sweep.step, min((index + 1) * sweep.step, sweep.s.f.n)):
        if sweep.a.single:
            write_row(sweep.s, i, sweep.s.scratch, <float*>from_entry(sweep.a, i, 0).data)
        else:
            write_row(sweep.s, i, sweep.s.scratch, <double*>from_entry(sweep.a, i, 0).data)


cdef Verdict cholesky(
    const Factorization* space, Strided a, int flags, Strided x, Crew crew
) noexcept nogil:
    cdef Factorization s = space[0]
    cdef Sweep writing = Sweep(&s, x, 0, ONE_BLOCK, False, crew)
    cdef double least, largest
    cdef Py_ssize_t i
    cdef Verdict outcome
    if s.f.lu == NULL:
        s.f.lu, s.f.ld = <double*>x.data, x.row_step // 8
    cdef Matrix factors = factors_of(&s.f)
    if flags & LOWER:
        a = transposed(a)
    least, largest = range_of_diagonal(a, s.f.n)
    outcome = factor_upper(&s, a, is_extreme(least, largest), crew)
    if outcome == SOLVED:
        for i in range(s.f.n):
            s.scratch[i] = sqrt(factors[i, i])
        run_tasks(write_rows, &writing, (s.f.n + ONE_BLOCK - 1) // ONE_BLOCK, crew.n_threads)
    return outcome
