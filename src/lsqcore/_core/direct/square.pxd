from lsqcore._core.direct.answers cimport Status
from lsqcore._core.elimination.jobs cimport Operation
from lsqcore._core.elimination.strided cimport Strided


# The operation is a kind of solve, or CHOLESKY with n_rhs = 0. A b without data is the identity.
cdef size_t square_work_bytes(Operation operation, ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil
cdef Status run_square(
    Operation operation, int flags, ptrdiff_t n, ptrdiff_t n_rhs, const Strided* a,
    const Strided* b, const Strided* x, void* work, size_t work_bytes,
) noexcept nogil
