cdef enum:
    MOST_SPLINE_DEGREE = 20


cdef inline Py_ssize_t find_span(const double* breaks, Py_ssize_t count, double x) noexcept nogil:
    """The last of `count` breaks that is at most x, or else the first. Free of branches on x."""
    cdef Py_ssize_t at = 0, half
    while count > 1:
        half = count // 2
        at += half * (breaks[at + half] <= x)
        count -= half
    return at
