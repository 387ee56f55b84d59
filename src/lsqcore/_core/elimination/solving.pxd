# Nothing here needs the GIL, allocates or raises.

from lsqcore._core.elimination.blocked cimport Crew
from lsqcore._core.elimination.factoring cimport Factorization, Outcome
from lsqcore._core.elimination.strided cimport Strided

# Plain row-major arrays, on the calling thread. `workspace` has workspace_bytes(n, n_rhs) bytes,
# with n_rhs = n for an inverse, and any alignment. x may be the same array as a or b. SINGULAR
# leaves x as it was.
cdef size_t workspace_bytes(Py_ssize_t n, Py_ssize_t n_rhs) noexcept nogil
cdef Outcome solve(
    Py_ssize_t n, Py_ssize_t n_rhs, const double* a, Py_ssize_t lda, const double* b,
    Py_ssize_t ldb, double* x, Py_ssize_t ldx, void* workspace,
) noexcept nogil
cdef Outcome invert(
    Py_ssize_t n, const double* a, Py_ssize_t lda, double* x, Py_ssize_t ldx, void* workspace
) noexcept nogil

# Their second halves, for any layout and crew. Each row of x is contiguous, and `blocks` holds
# block_size(n, n_rhs) values for each thread. A `b` without data is the identity.
cdef Py_ssize_t block_size(Py_ssize_t n, Py_ssize_t n_rhs) noexcept nogil
cdef Outcome solve_factored(
    const Factorization* s, Strided b, Py_ssize_t n_rhs, Strided x, double* blocks, Crew crew
) noexcept nogil
