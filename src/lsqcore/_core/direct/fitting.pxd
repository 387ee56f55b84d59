from lsqcore._core.data.table cimport Block
from lsqcore._core.direct.answers cimport Status
from lsqcore._core.elimination.strided cimport Strided
from lsqcore._core.linear.solver cimport Solver
from lsqcore._core.runtime.machine cimport Arena, Watch


cdef struct Fitting:
    Solver solver
    Block[3] blocks
    int[2] degrees
    int* powers
    double* coef  # (n_targets, n_terms)

# Each sets up a Fitting. The data may be NULL, to measure the workspace; so may the weights.
cdef void describe_columns(Fitting* f, ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs, Strided a,
                           Strided b, const double* weights) noexcept nogil
# Of total `degree` in one or two inputs. The target follows them in `columns`.
cdef void describe_polynomial(Fitting* f, ptrdiff_t m, int n_inputs, ptrdiff_t degree,
                              const double** columns, const double* weights) noexcept nogil

# Only an arena with memory is written to.
cdef void plan_fitting(Fitting* f, int threads, Watch* watch, Arena* arena) noexcept nogil
cdef size_t fitting_work_bytes(Fitting* f) noexcept nogil

# `rss` may be NULL. So may `errors`, which are only for plain columns and one target.
cdef Status run_fitting(Fitting* f, Strided x, double* errors, double* rss, void* work,
                        size_t work_bytes) noexcept nogil
