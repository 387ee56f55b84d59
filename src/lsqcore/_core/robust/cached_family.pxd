from lsqcore._core.linear.tile cimport Problem, Tile
from lsqcore._core.robust.cached cimport Cached
from lsqcore._core.robust.families cimport Summary
from lsqcore._core.robust.linear cimport Linear
from lsqcore._core.robust.losses cimport Loss
from lsqcore._core.runtime.machine cimport Arena


cdef class CachedFamily(Linear):
    cdef Cached working  # the least-squares problem, whose terms have no weights in them
    cdef double* observed
    cdef double* repeats  # the rows' own weights, and 0 for unusable ones
    cdef double* offsets  # for the owner to fill
    cdef bint has_offsets
    cdef double total, mean, null_cost

    cdef void plan(self, Py_ssize_t most_rows, Py_ssize_t p, Arena* arena) noexcept nogil
    cdef bint load(self, Loss loss, const Problem* problem, Tile* tile) noexcept nogil
    cdef double fit_constant(self, bint is_free) noexcept nogil
    cdef bint settle(self) noexcept nogil
    cdef double saturated_gamma(self, double dispersion, const Summary* sums) noexcept nogil
