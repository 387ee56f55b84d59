from lsqcore._core.nonlinear.driver cimport Driver


cdef bint rests_in_hollows(Driver driver, const double* start) noexcept nogil
