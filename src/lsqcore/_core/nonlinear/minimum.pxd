from lsqcore._core.nonlinear.driver cimport Driver, Ending
from lsqcore._core.robust.losses cimport Loss


cdef bint is_determined(Driver driver) noexcept nogil
cdef Ending minimise(Driver driver, const double* start, Loss loss,
                     double* robust_noise) noexcept nogil
