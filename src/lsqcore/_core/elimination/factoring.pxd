# Nothing here needs the GIL, allocates or raises.

from lsqcore._core.elimination.blocked cimport Crew, Factors, leading_dimension, padded
from lsqcore._core.elimination.kernels cimport PANEL
from lsqcore._core.elimination.strided cimport Strided
from lsqcore._core.runtime.machine cimport Arena, take, take_bytes


cpdef enum Verdict:
    SOLVED = 0
    SINGULAR = 1  # to working precision; if complex, only not clearly otherwise
    NOT_FINITE = 2  # an input holds NaN or infinity
    INTERRUPTED = 3
    NOT_DEFINITE = 4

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
# Whether a probe vector shows that the factored matrix, with no entry past `largest`, is far from
# singular. If not, `survives_rounding` decides, for a matrix whose rows are of about one size.
cdef bint is_clearly_regular(const Factorization* s, double largest) noexcept nogil
cdef bint survives_rounding(const Factorization* s) noexcept nogil
# Works in s, but leaves no usable factors there.
cdef Verdict determinant(Factorization* s, Strided a, Crew crew, Determinant* result) noexcept nogil


cdef inline Factorization take_factorization(Arena* arena, Py_ssize_t n) noexcept nogil:
    return take_in_parts(arena, n, 1)


cdef inline Factorization take_in_parts(
    Arena* arena, Py_ssize_t n, Py_ssize_t parts
) noexcept nogil:
    cdef Factorization s = take_without_matrix(arena, n, parts)
    s.f.lu = take(arena, n * s.f.ld)
    return s


cdef inline Factorization take_without_matrix(
    Arena* arena, Py_ssize_t n, Py_ssize_t parts
) noexcept nogil:
    cdef Factorization s
    s.f.n, s.f.ld, s.f.parts = n, leading_dimension(parts * padded(n)), parts
    s.f.loyalty, s.f.blas, s.f.triangle, s.scaled = 1, False, 0, False
    s.f.lu = NULL
    s.f.swaps = <ptrdiff_t*>take_bytes(arena, n * sizeof(ptrdiff_t))
    s.order = <Py_ssize_t*>take_bytes(arena, n * sizeof(Py_ssize_t))
    s.row_exponents = <int*>take_bytes(arena, n * sizeof(int))
    s.column_exponents = <int*>take_bytes(arena, n * sizeof(int))
    s.scratch = take(arena, PANEL * padded(n) * parts)
    return s
