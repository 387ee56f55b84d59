# The contracts are in the headers.

from libc.stdint cimport int32_t

ctypedef ptrdiff_t Size


cdef extern from "kernels/elimination.h" nogil:
    enum:
        PANEL "LSQ_PANEL"
        DEPTH "LSQ_DEPTH"
        LOWER "LSQ_LOWER"
        UPPER "LSQ_UPPER"
        UNIT "LSQ_UNIT"
        TRANSPOSED "LSQ_TRANSPOSED"
        STAIRS "LSQ_STAIRS"

    ctypedef struct EliminationKernels:
        double (*copy_rows)(const double*, Size, double*, Size, Size, Size) noexcept nogil
        void (*swap_rows)(double*, Size, Size, const ptrdiff_t*, Size, Size) noexcept nogil
        void (*factor_panel)(double*, Size, Size, Size, ptrdiff_t*, double, double*) noexcept nogil
        void (*subtract_product)(
            double*, Size, const double*, Size, const double*, Size, Size, Size, Size
        ) noexcept nogil
        void (*solve_lower)(const double*, Size, Size, double*, Size, Size, int) noexcept nogil
        void (*solve_upper)(const double*, Size, Size, double*, Size, Size, int) noexcept nogil
        void (*solve_vector)(const double*, Size, Size, double*, double) noexcept nogil
        void (*solve_triangle)(const double*, Size, Size, double*, int) noexcept nogil

    const EliminationKernels* lsq_elimination(int isa)
    const EliminationKernels* lsq_complex_elimination(int isa)


cdef extern from "kernels/lockstep/lockstep.h" nogil:
    enum:
        MOST_LANES "LSQ_MOST_LANES"
        SINGLE_SIZE "LSQ_SINGLE_SIZE"
    const double SAFE_CONDITION "LSQ_SAFE_CONDITION"
    const double SAFE_MAGNITUDE "LSQ_SAFE_MAGNITUDE"
    double probe_entry "lsq_probe"(Py_ssize_t i)

    ctypedef struct Lockstep:
        Py_ssize_t count, n, n_rhs
        const double* a
        const double* b
        Py_ssize_t a_step, b_step
        double* result
        double* scratch
        int32_t* doubtful
        int flags
        Py_ssize_t m
        double* q

    Size lockstep_size "lsq_lockstep_size"(Size m, Size n, Size n_rhs)

    ctypedef struct LockstepKernels:
        int lanes
        Size (*eliminate)(const Lockstep* job) noexcept nogil

    const LockstepKernels* lsq_lockstep(int isa)
    const LockstepKernels* lsq_lockstep_definite(int isa)
    const LockstepKernels* lsq_lockstep_triangular(int isa)
    const LockstepKernels* lsq_lockstep_cholesky(int isa)
    const LockstepKernels* lsq_lockstep_qr(int isa)
    const LockstepKernels* lsq_single(int isa)
    const LockstepKernels* lsq_single_cholesky(int isa)


cdef extern from "kernels/factorisations.h" nogil:
    ctypedef struct FactorisationKernels:
        void (*transpose)(
            const double*, Size, double*, Size, Size, Size, const double*
        ) noexcept nogil
        bint (*factor_symmetric)(double*, Size, Size, double*) noexcept nogil
        void (*reflect_panel)(double*, Size, Size, Size, double*, Size, double*) noexcept nogil

    const FactorisationKernels* lsq_factorisations(int isa)
