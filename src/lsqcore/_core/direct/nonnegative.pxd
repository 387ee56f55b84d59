from lsqcore._core.direct.answers cimport Status
from lsqcore._core.elimination.strided cimport Strided
from lsqcore._core.runtime.machine cimport Watch


cdef size_t nonnegative_work_bytes(ptrdiff_t m, ptrdiff_t n, int threads) noexcept nogil

# Minimises |a @ x - b| for x >= 0, and gives that norm. UNSETTLED also follows Ctrl-C.
cdef Status run_nonnegative(ptrdiff_t m, ptrdiff_t n, Strided a, Strided b, double* x, double* norm,
                            int threads, Watch* watch, void* work) noexcept nogil
