from lsqcore._core.runtime.kernels cimport Pair
from lsqcore._core.linear.solver cimport Solver
from lsqcore._core.linear.survey cimport Outcome


# Systems A @ x = b, where the rows of A are the columns of a solver's table.
cdef struct Systems:
    Py_ssize_t count
    double* b  # (count, n_terms), which is overwritten
    double* x  # (count, n_rows)
    double* scratch  # scratch_for(n_terms, count)

cdef Outcome solve_transposed(Solver* solver, Systems* systems, double gram_limit) noexcept nogil


cdef inline Py_ssize_t scratch_for(Py_ssize_t p, Py_ssize_t count) noexcept nogil:
    return count * (2 * p + 1)


cdef inline bint are_few(Py_ssize_t count, Py_ssize_t p) noexcept nogil:
    """Whether refining each system costs less than a pseudo-inverse. Their sums fit a triangle."""
    return count <= 2 + p // 8
