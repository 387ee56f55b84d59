# Order statistics of the magnitudes of residuals, among which NaN marks an unusable row.

cdef struct Neighbours:
    double first, second

cdef Neighbours select(const double* residuals, Py_ssize_t n, Py_ssize_t k,
                       double guess) noexcept nogil
cdef double median_size(const double* residuals, Py_ssize_t n, Py_ssize_t count,
                        double guess) noexcept nogil
cdef double median(const double* values, Py_ssize_t n, double* scratch) noexcept nogil
cdef double mad_scale(const double* residuals, Py_ssize_t n, Py_ssize_t count, double guess,
                      double spread, double* scratch) noexcept nogil


cdef inline double as_scale(double size) noexcept nogil:
    """The standard deviation of normal noise with this median magnitude."""
    return size / 0.6744897501960817
