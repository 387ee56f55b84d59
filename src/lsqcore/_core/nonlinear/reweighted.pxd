from lsqcore._core.nonlinear.driver cimport Driver, Ending
from lsqcore._core.robust.losses cimport Loss


cdef Ending fit_robustly(Driver driver, const double* start, Loss loss,
                         double* noise) noexcept nogil
cdef int equip(Driver driver) except -1
