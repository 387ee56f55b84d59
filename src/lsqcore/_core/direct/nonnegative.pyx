"""Non-negative least squares: the active-set search on a tall problem's triangle, or on the rows
of any other.
"""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, ilogb, isfinite, ldexp, sqrt
from libc.string cimport memset

from lsqcore._core.direct.answers cimport BAD_VALUE, OK, OVERFLOW, SLACK, UNSETTLED
from lsqcore._core.direct.fitting cimport Fitting, describe_columns, plan_fitting
from lsqcore._core.elimination.arrays cimport Matrices, members_of, new_bytes
from lsqcore._core.elimination.scaling cimport exponent_of, times_power_of_two
from lsqcore._core.elimination.strided cimport read, row_major
from lsqcore._core.iterative.active_set cimport ActiveSet, Variable, minimise, squared_misfit
from lsqcore._core.iterative.matrix cimport vector_kernels
from lsqcore._core.linear cimport survey
from lsqcore._core.linear.solver cimport Results, factor_rows
from lsqcore._core.runtime.machine cimport (
    Arena, arena_at, raise_if_interrupted, take, take_bytes, threads_for,
)

from lsqcore._core.linear.solver import NOISE_ROUNDINGS

cnp.import_array()

cdef double NOISE = NOISE_ROUNDINGS * DBL_EPSILON

cdef struct Search:
    Fitting fitting  # only for more rows than columns
    ActiveSet active
    int* exponents  # of the scale of each column, and then of b's
    double squares  # of the residuals that no x can change


cdef void plan(Search* search, ptrdiff_t m, ptrdiff_t n, Strided a, Strided b, int threads,
               Watch* watch, Arena* arena) noexcept nogil:
    cdef ActiveSet* s = &search.active
    s.kernels, s.n_rows, s.p, s.ld, s.n_free = vector_kernels(), min(m, n), n, n + 1, 0
    s.rows, s.x, s.work = take(arena, s.n_rows * s.ld), take(arena, s.ld), take(arena, 3 * s.ld)
    s.variables = <Variable*>take_bytes(arena, n * sizeof(Variable))
    search.exponents = <int*>take_bytes(arena, s.ld * sizeof(int))
    if m > n:
        describe_columns(&search.fitting, m, n, 1, a, b, NULL)
        plan_fitting(&search.fitting, threads, watch, arena)


cdef Status load_triangle(Search* search) noexcept nogil:
    cdef ActiveSet* s = &search.active
    cdef const Results* found = &search.fitting.solver.results
    cdef survey.Outcome outcome = factor_rows(&search.fitting.solver)
    cdef ptrdiff_t i, j, ld = search.fitting.solver.triangle.ld
    if outcome != survey.SOLVED:
        return OVERFLOW if outcome == survey.OVERFLOW else BAD_VALUE
    for i in range(s.p):
        for j in range(s.p):
            s.rows[i * s.ld + j] = found.root[j * ld + i]
        s.rows[i * s.ld + s.p] = found.beta[i]
    for j in range(s.ld):
        search.exponents[j] = ilogb(found.scaling.scales[j])
    search.squares = found.rss[0]
    return OK


cdef Status load_rows(Search* search, Strided a, Strided b) noexcept nogil:
    cdef ActiveSet* s = &search.active
    cdef double* largest = s.work
    cdef double poison = 0
    cdef ptrdiff_t i, j
    read(a, s.n_rows, s.p, s.rows, s.ld)
    read(b, s.n_rows, 1, s.rows + s.p, s.ld)
    memset(largest, 0, s.ld * sizeof(double))
    for i in range(s.n_rows):
        for j in range(s.ld):
            largest[j] = max(largest[j], fabs(s.rows[i * s.ld + j]))
            poison += 0 * s.rows[i * s.ld + j]
    if poison != 0:
        return BAD_VALUE
    for j in range(s.ld):
        search.exponents[j] = -exponent_of(largest[j]) if largest[j] else 0
    for i in range(s.n_rows):
        for j in range(s.ld):
            s.rows[i * s.ld + j] = times_power_of_two(s.rows[i * s.ld + j], search.exponents[j])
    search.squares = 0
    return OK


cdef void start_at_zero(ActiveSet* s) noexcept nogil:
    cdef double* squares = s.work
    cdef ptrdiff_t i, j
    memset(s.variables, 0, s.p * sizeof(Variable))
    memset(s.x, 0, s.ld * sizeof(double))
    memset(s.work, 0, 3 * s.ld * sizeof(double))
    for i in range(s.n_rows):
        for j in range(s.p):
            squares[j] += s.rows[i * s.ld + j] * s.rows[i * s.ld + j]
    for j in range(s.p):
        s.variables[j].index, s.variables[j].high = j, INFINITY
        s.variables[j].noise = NOISE * sqrt(squares[j])


cdef size_t nonnegative_work_bytes(ptrdiff_t m, ptrdiff_t n, int threads) noexcept nogil:
    cdef Arena arena = Arena(NULL, SLACK)
    cdef Search search
    plan(&search, m, n, row_major(NULL, n), row_major(NULL, 1), threads, NULL, &arena)
    return arena.used


cdef Status run_nonnegative(ptrdiff_t m, ptrdiff_t n, Strided a, Strided b, double* x, double* norm,
                            int threads, Watch* watch, void* work) noexcept nogil:
    cdef Arena arena = arena_at(work)
    cdef Search search
    cdef ActiveSet* s = &search.active
    cdef ptrdiff_t j, index
    plan(&search, m, n, a, b, threads, watch, &arena)
    cdef Status status = load_triangle(&search) if m > n else load_rows(&search, a, b)
    if status != OK:
        return status
    start_at_zero(s)
    if not minimise(s, m > n, watch):
        return UNSETTLED
    for j in range(n):
        index = s.variables[j].index
        s.work[index] = times_power_of_two(s.x[j], search.exponents[index] - search.exponents[n])
        if not isfinite(s.work[index]):
            return OVERFLOW
    for j in range(n):
        x[j] = s.work[j]
    norm[0] = ldexp(sqrt(search.squares + squared_misfit(s)), -search.exponents[n])
    return OK


def solve(cnp.ndarray a not None, cnp.ndarray b not None):
    """x and the residuals' norm, for an aligned float64 matrix with columns and a vector to match.

    None if a value is not finite, x overflows or the search does not settle.
    """
    cdef cnp.npy_intp m = cnp.PyArray_DIM(a, 0), n = cnp.PyArray_DIM(a, 1)
    cdef int threads = threads_for(<double>m * n * n)
    cdef Watch watch = Watch(False, 0, 0)
    cdef Matrices matrix, side
    cdef Status status
    cdef double norm
    members_of(&matrix, a, 2, NULL, 0)
    members_of(&side, b, 1, NULL, 0)
    cdef cnp.ndarray x = cnp.PyArray_EMPTY(1, &n, cnp.NPY_DOUBLE, False)
    cdef cnp.ndarray work = new_bytes(nonnegative_work_bytes(m, n, threads))
    with nogil:
        status = run_nonnegative(m, n, matrix.first, side.first, <double*>cnp.PyArray_DATA(x),
                                 &norm, threads, &watch, cnp.PyArray_DATA(work))
    raise_if_interrupted(&watch)
    return (x, norm) if status == OK else None
