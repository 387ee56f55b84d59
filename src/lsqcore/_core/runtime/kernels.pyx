# distutils: extra_objects = csrc/kernels/linear
"""Links the micro-kernels of the linear pipe, so that other modules share one copy."""

from lsqcore._core.runtime.machine cimport active_isa


cdef extern from * nogil:
    enum:
        LSQ_ISA_COUNT
    const LoadKernels* lsq_load(int isa)
    const FactorKernels* lsq_factor(int isa)
    const CompensatedKernels* lsq_compensated(int isa)
    const PolynomialKernels* lsq_polynomial(int isa)

cdef Kernels[LSQ_ISA_COUNT] by_isa
cdef int isa
for isa in range(LSQ_ISA_COUNT):
    by_isa[isa] = Kernels(lsq_load(isa), lsq_factor(isa), lsq_compensated(isa), lsq_polynomial(isa))


cdef const Kernels* active_kernels() noexcept nogil:
    return &by_isa[active_isa()]
