# Nothing here needs the GIL, allocates or raises.

from lsqcore._core.elimination.blocked cimport Crew
from lsqcore._core.elimination.factoring cimport Verdict
from lsqcore._core.elimination.strided cimport Strided
from lsqcore._core.runtime.machine cimport Arena


# A = Q @ R, where Q is a product of reflectors I - tau v v', kept in blocks of `step`.
cdef struct Reflectors:
    Py_ssize_t m, n, count, step
    Py_ssize_t q_columns  # that are wanted
    double* a  # (m, n): the blocks of vectors, and R to their right
    double* transposes  # (count, m): the vectors again
    double* corners  # (count, step): R's blocks on the diagonal
    double* grams  # (count, step): -V.T @ V for each block V, but -1 / tau on the diagonal
    double* taus
    double* scratch  # `scratch_size` for each thread
    Py_ssize_t scratch_size


cdef Reflectors take_reflectors(
    Arena* arena, Py_ssize_t m, Py_ssize_t n, Py_ssize_t q_columns, int n_threads
) noexcept nogil

# The rows of q and r are contiguous. r has q's columns as rows, or min(m, n) if q has none.
cdef Verdict qr(const Reflectors* h, Strided a, Strided q, Strided r, Crew crew) noexcept nogil
