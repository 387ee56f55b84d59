from lsqcore._core.nonlinear.driver cimport Driver, Ending, Pin


cdef bint start_afresh(Driver driver) noexcept nogil
cdef Ending settle(Driver driver, double enough) noexcept nogil
cdef bint ran_away(Driver driver, Ending ending) noexcept nogil
cdef bint has_pin(Driver driver, Pin least) noexcept nogil


cdef inline bint is_idle(Driver driver, Py_ssize_t j) noexcept nogil:
    return driver.low[j] < driver.high[j] and driver.lengths[j] == 0


cdef inline bint is_on_bound(Driver driver, Py_ssize_t j) noexcept nogil:
    return not driver.low[j] < driver.here.params[j] < driver.high[j]
