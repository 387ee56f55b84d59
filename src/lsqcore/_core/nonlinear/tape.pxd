from lsqcore._core.nonlinear.instructions cimport UfuncLoop


cdef enum:
    # Leaves, beside the operations of instructions.pxd.
    CONSTANT = -1
    PARAMETER = -2
    COLUMN = -3
    # The first nodes of every tape. Parameter j is node FIRST_PARAMETER + j.
    ZERO = 0
    ONE = 1
    MINUS_ONE = 2
    FIRST_PARAMETER = 3

cdef struct Node:
    int operation
    int a, b, c  # operands, ZERO where unused
    int index  # into Tape.columns or Tape.ufuncs
    double value
    UfuncLoop loop
    void* loop_data
    bint per_row  # depends on a column
    bint smooth  # has a derivative in some parameter
    int first_user, next_user  # lists the nodes whose `a` is this one, to find repeats

cdef class Tape:
    cdef Node* nodes
    cdef int size, capacity, limit, n_params
    cdef readonly Py_ssize_t n_rows  # -1 until the first array sets it
    cdef readonly Py_ssize_t n_symbols  # that are still alive
    cdef list columns, ufuncs
    cdef object rules
    cdef bint is_differentiating
    cdef readonly bint refused

    cdef int refuse(self, str reason) except -1
    cdef int append(self, Node node) except -1
    cdef int constant(self, double value) except -1
    cdef int apply(self, int operation, int a, int b=*, int c=*) except -1
    cdef int power(self, int base, int exponent) except -1
    cdef int node_of(self, value) except -1
    cdef int column(self, source) except -1
    cdef int capture(self, array) except -1
    cdef int partial(self, int node, int operand) except -1
    cdef Symbol symbol(self, int node)

cdef class Symbol:
    cdef Tape tape
    cdef int node
