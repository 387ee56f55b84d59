# Nothing here needs the GIL, allocates or raises. The flags say which triangle of `a` is used.

from lsqcore._core.elimination.blocked cimport Crew
from lsqcore._core.elimination.factoring cimport Factorization, Verdict
from lsqcore._core.elimination.strided cimport Strided


# Leaves factors for `solve_factored`, and judges them as `factor` does.
cdef Verdict factor_definite(Factorization* s, Strided a, int flags, Crew crew) noexcept nogil

# Writes the lower factor to x, whose rows are contiguous. If `space` has no matrix, x serves as it.
cdef Verdict cholesky(
    const Factorization* space, Strided a, int flags, Strided x, Crew crew
) noexcept nogil
