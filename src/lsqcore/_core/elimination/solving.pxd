# Nothing here needs the GIL, allocates or raises.

from lsqcore._core.elimination.blocked cimport Crew
from lsqcore._core.elimination.factoring cimport Factorization, Verdict
from lsqcore._core.elimination.strided cimport Strided

# Solves with the factors of a. Each row of x is contiguous, and `blocks` holds
# block_size(n, n_rhs) values for each thread. A `b` without data is the identity.
cdef Py_ssize_t block_size(Py_ssize_t n, Py_ssize_t n_rhs) noexcept nogil
cdef Verdict solve_factored(
    const Factorization* s, Strided b, Py_ssize_t n_rhs, Strided x, double* blocks, Crew crew
) noexcept nogil
