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
        PART "LSQ_PART"
        SQRT "LSQ_SQRT"
        EXP "LSQ_EXP"
        LOG "LSQ_LOG"
        SIN "LSQ_SIN"
        COS "LSQ_COS"
        HYPOT "LSQ_HYPOT"
        FADDEEVA "LSQ_FADDEEVA"
        UFUNC1 "LSQ_UFUNC1"
        UFUNC2 "LSQ_UFUNC2"

    enum:
        REAL "LSQ_REAL"
        IMAG "LSQ_IMAG"
        REAL_SLOPE "LSQ_REAL_SLOPE"
        IMAG_SLOPE "LSQ_IMAG_SLOPE"
        SCALE_SLOPE "LSQ_SCALE_SLOPE"
        N_PARTS "LSQ_N_PARTS"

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
