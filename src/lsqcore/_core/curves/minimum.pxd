from lsqcore._core.curves.driver cimport Driver, Ending
from lsqcore._core.losses cimport Loss


cdef Ending minimise(Driver driver, const double* start, Loss loss,
                     double* robust_noise) noexcept nogil
