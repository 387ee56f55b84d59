from lsqcore._core.elimination.blocked cimport Crew
from lsqcore._core.elimination.factoring cimport Factorization, Verdict
from lsqcore._core.elimination.strided cimport Strided


# As `solve_factored`, for the triangle of `a` that the flags name. `space` is scratch.
# SINGULAR means a zero on the diagonal.
cdef Verdict solve_triangular(
    const Factorization* space, Strided a, int flags, Strided b, Py_ssize_t n_rhs, Strided x,
    double* blocks, Crew crew,
) noexcept nogil
