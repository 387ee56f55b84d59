# The tape kernels. csrc/kernels/curves/tape.h has their contracts.

cdef extern from "kernels/curves/tape.h" nogil:
    enum:
        GROUP "LSQ_GROUP"
        ADD "LSQ_ADD"
        SUBTRACT "LSQ_SUBTRACT"
        MULTIPLY "LSQ_MULTIPLY"
        DIVIDE "LSQ_DIVIDE"
        POWER "LSQ_POWER"
        CHAIN "LSQ_CHAIN"
        LESS "LSQ_LESS"
        LESS_EQUAL "LSQ_LESS_EQUAL"
        EQUAL "LSQ_EQUAL"
        SELECT "LSQ_SELECT"
        SQRT "LSQ_SQRT"
        EXP "LSQ_EXP"
        LOG "LSQ_LOG"
        SIN "LSQ_SIN"
        COS "LSQ_COS"
        WOFZ_REAL "LSQ_WOFZ_REAL"
        WOFZ_IMAG "LSQ_WOFZ_IMAG"
        VOIGT "LSQ_VOIGT"
        UFUNC1 "LSQ_UFUNC1"
        UFUNC2 "LSQ_UFUNC2"

    ctypedef void* UfuncLoop "lsq_ufunc_loop"

    ctypedef struct Operand "lsq_operand":
        Py_ssize_t at
        Py_ssize_t rows

    ctypedef struct Instruction "lsq_instruction":
        int operation
        Py_ssize_t out
        Operand a, b, c
        UfuncLoop loop
        void* loop_data

    ctypedef struct TapeKernels "lsq_tape_kernels":
        void (*run)(
            const Instruction* code, Py_ssize_t length, double* memory, Py_ssize_t n_rows,
        ) noexcept nogil
        double (*weigh)(
            double* out, const double* column, Py_ssize_t rows, double factor,
            const double* weights, Py_ssize_t n_rows,
        ) noexcept nogil
        double (*weigh_difference)(
            double* out, const double* a, const double* b, double factor,
            const double* weights, Py_ssize_t n_rows,
        ) noexcept nogil

    const TapeKernels* kernels_for "lsq_tape"(int isa)
