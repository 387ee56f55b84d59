from lsqcore._core.nonlinear.instructions cimport Instruction, Operand


# The derivative in one parameter is factor * column. Scalar factors wait until the very end.
cdef struct Derivative:
    Operand column
    Py_ssize_t factor
    bint is_linear  # the model is linear in all the parameters so marked, taken together

cdef struct Constant:
    Py_ssize_t at
    double value

# A column that each tile starts with: `values` if it was captured, else an input of the table.
cdef struct Feed:
    Py_ssize_t at, input
    const double* values

# Offsets count doubles in a block of `memory_size`. Parameter j is the scalar at j * GROUP.
cdef class Program:
    cdef list captured
    cdef Py_ssize_t n_params, n_rows
    cdef Py_ssize_t tile_rows, memory_size, n_constants, n_feeds
    cdef Py_ssize_t value_at
    cdef Constant* constants
    cdef Feed* feeds
    cdef Derivative* derivatives
    # Once per set of parameters; then per tile, the value; then per tile, the derivatives.
    cdef Instruction* code
    cdef Py_ssize_t n_scalar_steps, n_value_steps, n_derivative_steps
    cdef double row_cost  # rough nanoseconds
