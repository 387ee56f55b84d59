from lsqcore._core.robust.reweighting cimport Reweighted


# A linear model's rows. Steps are in the terms @ root, which the last solve made orthonormal.
cdef class Linear(Reweighted):
    cdef Py_ssize_t p, root_ld
    cdef const double* root  # (p, rank)
    cdef double* solution
    cdef double* against  # minus the coefficients of the last look
    cdef double mass  # the weight that a step's size is a mean over
    cdef double target_scale  # from `values` to the coefficients' units

    cdef void move(self, const double* at) noexcept nogil
    cdef void project(self, const double* gradient) noexcept nogil
    cdef void gauge_rounding(self, double weight, double level) noexcept nogil
