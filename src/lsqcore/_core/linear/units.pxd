# From the scaling's basis to the user's powers and units.

from lsqcore._core.runtime.kernels cimport Pair
from lsqcore._core.linear.tile cimport Design, Scaling


cdef Py_ssize_t count_expansions(const Design* design) noexcept nogil
cdef void expand_in_powers(const Design* design, const Scaling* scaling, const double* origins,
                           Pair* expansions) noexcept nogil
cdef Pair share_of(const Design* design, const Pair* expansions, Py_ssize_t power,
                   Py_ssize_t term) noexcept nogil
cdef bint to_user_units(const Design* design, const Scaling* scaling, const Pair* expansions,
                        const Pair* beta, double target_scale, double* coef) noexcept nogil
