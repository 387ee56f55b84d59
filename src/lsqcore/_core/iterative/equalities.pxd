# Minimises |a @ x - b| for low <= x <= high and e @ x == f, from a point that meets those.

from lsqcore._core.iterative.active_set cimport ActiveSet
from lsqcore._core.runtime.machine cimport Arena, Watch


cdef struct Search:
    Py_ssize_t n, m, k  # rows, variables and equalities
    double* rows  # [a | b], m + 1 apart
    double* equalities  # [e | f], the same; of full rank
    double* norms  # of the columns of a
    double* noise  # of their rounding errors
    double* low
    double* high
    double* x
    # What it leaves behind: x[basic[t]] is reduced[t, m] less reduced[t, :m] @ the others, which
    # `active` has solved for.
    double* reduced
    Py_ssize_t* basic
    ActiveSet active
    double* best
    double* merits


# For the most rows, variables and equalities. Open `active` for as many too.
cdef void plan_search(Search* s, Py_ssize_t n, Py_ssize_t m, Py_ssize_t k,
                      Arena* arena) noexcept nogil
cdef bint search(Search* s, Watch* watch) noexcept nogil
