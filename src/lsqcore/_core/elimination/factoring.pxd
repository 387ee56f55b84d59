# Nothing here needs the GIL, allocates or raises.

from lsqcore._core.elimination.blocked cimport Crew, Factors, leading_dimension, padded
from lsqcore._core.elimination.kernels cimport PANEL
from lsqcore._core.elimination.strided cimport Strided
from lsqcore._core.runtime.machine cimport Arena, take, take_bytes


cdef enum Verdict:
    SOLVED = 0
    SINGULAR = 1  # to working precision; if complex, only not clearly otherwise
    NOT_FINITE = 2  # an input holds NaN or infinity
    INTERRUPTED = 3

# The factors of a[i, j] * 2**(row_exponents[i] + column_exponents[j]).
cdef struct Factorization:
    Factors f
    Py_ssize_t* order  # row i of the factors comes from row order[i]
    bint scaled  # whether any exponent may differ from zero
    int* row_exponents
    int* column_exponents
    double* scratch

# (mantissa + i * imaginary) * 2**exponent
cdef struct Determinant:
    double mantissa, imaginary
    Py_ssize_t exponent


cdef Verdict factor(Factorization* s, Strided a, Crew crew) noexcept nogil
# Works in s, but leaves no usable factors there.
cdef Verdict determinant(Factorization* s, Strided a, Crew crew, Determinant* result) noexcept nogil


cdef inline Factorization take_factorization(Arena* arena, Py_ssize_t n) noexcept nogil:
    return take_in_parts(arena, n, 1)


cdef inline Factorization take_in_parts(
    Arena* arena, Py_ssize_t n, Py_ssize_t parts
) noexcept nogil:
    cdef Factorization s
    s.f.n, s.f.ld, s.f.parts = n, leading_dimension(parts * padded(n)), parts
    s.f.loyalty, s.f.blas, s.scaled = 1, False, False
    s.f.lu = take(arena, n * s.f.ld)
    s.f.swaps = <ptrdiff_t*>take_bytes(arena, n * sizeof(ptrdiff_t))
    s.order = <Py_ssize_t*>take_bytes(arena, n * sizeof(Py_ssize_t))
    s.row_exponents = <int*>take_bytes(arena, n * sizeof(int))
    s.column_exponents = <int*>take_bytes(arena, n * sizeof(int))
    s.scratch = take(arena, PANEL * padded(n) * parts)
    return s
