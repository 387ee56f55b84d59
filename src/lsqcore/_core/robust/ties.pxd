from lsqcore._core.linear.tile cimport Problem


# The residuals of problem.data's one target: unit * root of the scaled weight * (y - fit).
cdef struct Residuals:
    const Problem* problem
    const double* values  # NaN where a row is unusable
    double unit
    Py_ssize_t nobs

cdef double scale_of_ties(const Residuals* rows, double scale, Py_ssize_t rank) noexcept nogil
cdef double smallest_target(const Residuals* rows) noexcept nogil
