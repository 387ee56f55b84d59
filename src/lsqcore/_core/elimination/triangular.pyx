"""Triangular systems. The matrix is its own factor, and is read in place where the kernels can."""

from libc.math cimport fabs, isfinite

from lsqcore._core.elimination.blocked cimport factors_of, last_solved
from lsqcore._core.elimination.copying cimport is_finite_triangle, load_triangle
from lsqcore._core.elimination.factoring cimport NOT_FINITE, SINGULAR, SOLVED
from lsqcore._core.elimination.kernels cimport LOWER, SAFE_MAGNITUDE, TRANSPOSED, UNIT, UPPER
from lsqcore._core.elimination.scaling cimport times_power_of_two
from lsqcore._core.elimination.solving cimport solve_factored
from lsqcore._core.elimination.strided cimport entry, transposed
from lsqcore._core.elimination.views cimport Matrix

# Scaling a row by this power of two brings the reciprocal of any diagonal entry into range.
cdef int SHIFT = 128


cdef Verdict read_diagonal(Factorization* s, Strided a, bint is_unit) noexcept nogil:
    cdef Py_ssize_t i, part, parts = s.f.parts
    cdef double size
    s.scaled = False
    for i in range(s.f.n):
        size = is_unit
        for part in range(0 if is_unit else parts):
            size += fabs(entry(a, i, i * parts + part)) / parts
        if not isfinite(size):
            return NOT_FINITE
        if size == 0:
            return SINGULAR
        s.order[i], s.column_exponents[i] = i, 0
        s.row_exponents[i] = SHIFT * ((size < 1 / SAFE_MAGNITUDE) - (size > SAFE_MAGNITUDE))
        s.scaled |= s.row_exponents[i] != 0
    return SOLVED


cdef void copy_triangle(const Factorization* s, Strided a) noexcept nogil:
    cdef Matrix copy = factors_of(&s.f)
    cdef Py_ssize_t i, j
    load_triangle(a, copy, s.f.triangle & LOWER)
    for i in range(s.f.n):
        for j in range(copy.shape[1] if s.row_exponents[i] else 0):
            copy[i, j] = times_power_of_two(entry(a, i, j), s.row_exponents[i])


cdef Verdict solve_triangular(
    const Factorization* space, Strided a, int flags, Strided b, Py_ssize_t n_rhs, Strided x,
    double* blocks, Crew crew,
) noexcept nogil:
    cdef Factorization s = space[0]
    cdef Verdict outcome = read_diagonal(&s, a, flags & UNIT)
    cdef Py_ssize_t j
    if outcome != SOLVED:
        return outcome
    cdef bint is_plain = not (a.single or s.scaled)
    if flags & TRANSPOSED and not (is_plain and a.column_step == sizeof(double) and n_rhs <= 2):
        a, flags = transposed(a), flags ^ (LOWER | UPPER | TRANSPOSED)
    s.f.triangle, s.f.blas = flags, False
    if is_plain and a.column_step == sizeof(double):
        s.f.lu, s.f.ld = <double*>a.data, a.row_step // 8
    else:
        copy_triangle(&s, a)
    outcome = solve_factored(&s, b, n_rhs, x, blocks, crew)
    for j in range(n_rhs if outcome == SOLVED else 0):
        if not isfinite(entry(x, last_solved(&s.f), j)):
            return SOLVED if is_finite_triangle(a, s.f.n, s.f.parts, flags) else NOT_FINITE
    return outcome
