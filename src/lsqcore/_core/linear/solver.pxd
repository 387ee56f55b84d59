# A whole linear fit, without the GIL, in memory that the caller provides.

from lsqcore._core.data.table cimport Data
from lsqcore._core.linear.routes cimport Results, Solver
from lsqcore._core.linear.survey cimport Outcome
from lsqcore._core.linear.tile cimport Problem
from lsqcore._core.runtime.machine cimport Arena, Watch

cdef Results plan_results(Py_ssize_t m, Py_ssize_t p, Py_ssize_t k, Arena* arena) noexcept nogil
cdef void plan_solver(Solver* solver, int most_threads, Watch* watch, Arena* arena) noexcept nogil
cdef Outcome solve(Solver* solver, double* coef) noexcept nogil
cdef Outcome factor_rows(Solver* solver) noexcept nogil
cdef Outcome solve_factor(Solver* solver, double* coef) noexcept nogil
cdef bint is_deficient(Solver* solver) noexcept nogil
cdef void read_precision(const Data* data, double* precision) noexcept nogil
cdef void read_origins(const Problem* problem, double* origins) noexcept nogil


cdef inline double stored_noise(double precision, double size, double spread) noexcept nogil:
    """The rounding in a narrow column of this norm, and of this norm about its mean.

    Its values may be exact, as years are, so their spread alone never passes for rounding.
    """
    return min(precision * size, spread / 4)
