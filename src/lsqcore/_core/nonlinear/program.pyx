"""Differentiates a tape in reverse mode, and turns it into instructions over a tile of rows."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from lsqcore._core.nonlinear.instructions cimport (
    ADD, CHAIN, COS, DIVIDE, EQUAL, EXP, FADDEEVA, GROUP, HYPOT, IMAG_SLOPE, LOG, MULTIPLY, N_PARTS,
    PART, POWER, REAL, REAL_SLOPE, SCALE_SLOPE, SELECT, SIN, SQRT, SUBTRACT,
)
from lsqcore._core.nonlinear.tape cimport (
    COLUMN, CONSTANT, FIRST_PARAMETER, MINUS_ONE, ONE, PARAMETER, ZERO, Node, Tape,
)

cnp.import_array()

cdef Py_ssize_t MOST_TILE_ROWS = 256

# d(output) / d(node) = factor * column, as two nodes. A ZERO factor means none yet.
cdef struct Adjoint:
    int factor, column

cdef struct Placement:
    int last_use  # 0 for a node that nothing needs
    Py_ssize_t at
    Py_ssize_t spare  # entry k of the stack of offsets that are free again


cdef void* zeroed(size_t count, size_t size) except NULL:
    cdef void* memory = PyMem_Calloc(count, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef Adjoint times(Tape tape, Adjoint adjoint, int node) except *:
    if tape.nodes[node].per_row:
        return Adjoint(adjoint.factor, tape.apply(CHAIN, adjoint.column, node))
    return Adjoint(tape.apply(CHAIN, adjoint.factor, node), adjoint.column)


cdef int accumulate(Tape tape, Adjoint* total, Adjoint term) except -1:
    if total.factor == ZERO:
        total[0] = term
    elif total.column == term.column:
        total.factor = tape.apply(ADD, total.factor, term.factor)
    elif total.factor == term.factor:
        total.column = tape.apply(ADD, total.column, term.column)
    else:
        total[0] = Adjoint(ONE, tape.apply(
            ADD,
            tape.apply(CHAIN, total.factor, total.column),
            tape.apply(CHAIN, term.factor, term.column),
        ))
    return 0


cdef Adjoint pull_back(Tape tape, int y, int operand, Adjoint adjoint) except *:
    """adjoint * dy / d(operand), where operands a, b and c are 0, 1 and 2."""
    cdef int operation = tape.nodes[y].operation, a = tape.nodes[y].a, b = tape.nodes[y].b
    cdef int off, part
    cdef bint is_real
    if operation == ADD:
        return adjoint
    if operation == SUBTRACT:
        return times(tape, adjoint, MINUS_ONE if operand else ONE)
    if operation == MULTIPLY:
        return times(tape, adjoint, a if operand else b)
    if operation == DIVIDE:
        adjoint = times(tape, adjoint, tape.apply(DIVIDE, ONE, b))
        return times(tape, times(tape, adjoint, y), MINUS_ONE) if operand else adjoint
    if operation == POWER and operand:
        return times(tape, times(tape, adjoint, y), tape.apply(LOG, a))
    if operation == POWER:
        return times(tape, times(tape, times(tape, adjoint, y), tape.apply(DIVIDE, ONE, a)), b)
    if operation == SELECT:
        if operand == 0:
            return Adjoint(ZERO, ONE)
        off = tape.apply(EQUAL, a, ZERO)
        return times(tape, adjoint, off if operand == 2 else tape.apply(SUBTRACT, ONE, off))
    if operation == SQRT:
        return times(tape, adjoint, tape.apply(DIVIDE, tape.constant(0.5), y))
    if operation == EXP:
        return times(tape, adjoint, y)
    if operation == LOG:
        return times(tape, adjoint, tape.apply(DIVIDE, ONE, a))
    if operation == SIN:
        return times(tape, adjoint, tape.apply(COS, a))
    if operation == COS:
        return times(tape, times(tape, adjoint, tape.apply(SIN, a)), MINUS_ONE)
    if operation == HYPOT:
        return times(tape, times(tape, adjoint, tape.apply(DIVIDE, ONE, y)), b if operand else a)
    if operation == PART:  # in its whole's operands, by Cauchy and Riemann's equations
        is_real = tape.nodes[b].value == REAL
        if is_real and operand == 1:
            adjoint = times(tape, adjoint, MINUS_ONE)
        part = REAL_SLOPE if <int>is_real != operand else IMAG_SLOPE
        part = SCALE_SLOPE if operand == 2 else part
        return times(tape, adjoint, tape.apply(PART, a, tape.constant(part)))
    return times(tape, adjoint, tape.partial(y, operand))


cdef int differentiate(Tape tape, int output, Adjoint* adjoints) except -1:
    cdef int[3] operands
    cdef int y, k, whole
    cdef Adjoint term
    adjoints[output] = Adjoint(ONE, ONE)
    for y in range(output, 0, -1):
        if adjoints[y].factor == ZERO or tape.nodes[y].operation < 0 or not tape.nodes[y].smooth:
            continue
        whole = tape.nodes[y].a if tape.nodes[y].operation == PART else y
        operands[:] = [tape.nodes[whole].a, tape.nodes[whole].b, tape.nodes[whole].c]
        if tape.nodes[y].operation == MULTIPLY and operands[0] == operands[1]:
            term = times(tape, times(tape, adjoints[y], operands[0]), tape.constant(2))
            accumulate(tape, adjoints + operands[0], term)
            continue
        for k in range(3):
            if tape.nodes[operands[k]].smooth:
                term = pull_back(tape, y, k, adjoints[y])
                if term.factor != ZERO:
                    accumulate(tape, adjoints + operands[k], term)
    return 0


cdef int find_linear(Tape tape, int output, Derivative* derivatives) except -1:
    """Adds each parameter in turn to the linear ones, if the output's degree in them stays 1."""
    cdef char* degrees = <char*>zeroed(tape.size, 1)  # 2 stands for anything but 0 and 1
    cdef const Node* node
    cdef int j, y, a, b, c
    for j in range(tape.n_params):
        degrees[FIRST_PARAMETER + j] = 1
        for y in range(FIRST_PARAMETER + tape.n_params, output + 1):
            node = tape.nodes + y
            a, b, c = degrees[node.a], degrees[node.b], degrees[node.c]
            if node.operation == ADD or node.operation == SUBTRACT:
                degrees[y] = max(a, b)
            elif node.operation == MULTIPLY or node.operation == DIVIDE and not b:
                degrees[y] = min(a + b, 2)
            elif node.operation == SELECT and not a:
                degrees[y] = max(b, c)
            else:
                degrees[y] = 2 if a or b or c else 0
        derivatives[j].is_linear = degrees[FIRST_PARAMETER + j] = degrees[output] < 2
    PyMem_Free(degrees)
    return 0


cdef void find_last_uses(const Node* nodes, int size, Placement* places) noexcept:
    cdef int y, operand
    for y in range(size - 1, 0, -1):
        if places[y].last_use:
            for operand in (nodes[y].a, nodes[y].b, nodes[y].c):
                places[operand].last_use = max(places[operand].last_use, y)


cdef inline int width_of(const Node* node) noexcept:
    return N_PARTS if node.operation == FADDEEVA else 1


cdef inline Operand operand_at(const Node* nodes, const Placement* places, int y) noexcept:
    return Operand(places[y].at, -1 if nodes[y].per_row else 0)


cdef Instruction instruction_for(const Node* nodes, const Placement* places, int y) noexcept:
    return Instruction(
        nodes[y].operation,
        places[y].at,
        operand_at(nodes, places, nodes[y].a),
        operand_at(nodes, places, nodes[y].b),
        operand_at(nodes, places, nodes[y].c),
        nodes[y].loop,
        nodes[y].loop_data,
    )


cdef void place_scalars(Program program, const Node* nodes, int size, Placement* places) noexcept:
    cdef int y
    program.memory_size = program.n_params * GROUP
    for y in range(size):
        if nodes[y].operation == PARAMETER:
            places[y].at = (y - FIRST_PARAMETER) * GROUP
        elif places[y].last_use and not nodes[y].per_row:
            places[y].at = program.memory_size
            program.memory_size += GROUP * width_of(nodes + y)
            if nodes[y].operation == CONSTANT:
                program.constants[program.n_constants] = Constant(places[y].at, nodes[y].value)
                program.n_constants += 1
            else:
                program.code[program.n_scalar_steps] = instruction_for(nodes, places, y)
                program.n_scalar_steps += 1


cdef int add_feed(Program program, Py_ssize_t at, column) except -1:
    if isinstance(column, int):
        program.feeds[program.n_feeds] = Feed(at, column, NULL)
    else:
        program.feeds[program.n_feeds] = Feed(at, 0, <double*>cnp.PyArray_DATA(column))
        program.captured.append(column)
    program.n_feeds += 1
    return 0


cdef int place_columns(Program program, Tape tape, int output, Placement* places) except -1:
    """Gives each step a tile-long column, reusing those whose contents are no longer needed."""
    cdef const Node* nodes = tape.nodes
    cdef Instruction* code = program.code + program.n_scalar_steps
    cdef int y, operand, n_spare = 0
    for y in range(tape.size):
        if places[y].last_use and nodes[y].operation == COLUMN:
            places[y].at = program.memory_size
            program.memory_size += program.tile_rows
            add_feed(program, places[y].at, tape.columns[nodes[y].index])
    for y in range(tape.size):
        if not places[y].last_use or not nodes[y].per_row or nodes[y].operation == COLUMN:
            continue
        if n_spare and width_of(nodes + y) == 1:
            n_spare -= 1
            places[y].at = places[n_spare].spare
        else:
            places[y].at = program.memory_size
            program.memory_size += program.tile_rows * width_of(nodes + y)
        code[0] = instruction_for(nodes, places, y)
        code += 1
        program.n_value_steps += y <= output
        program.n_derivative_steps += y > output
        program.row_cost += (
            8 if nodes[y].operation >= FADDEEVA
            else 1.5 if nodes[y].operation >= SQRT or nodes[y].operation == POWER
            else 0.15
        )
        for operand in (nodes[y].a, nodes[y].b, nodes[y].c):
            if places[operand].last_use == y and nodes[operand].per_row:
                if nodes[operand].operation != COLUMN:
                    places[n_spare].spare = places[operand].at
                    n_spare += 1
                    places[operand].last_use = tape.size  # so that y * y frees it once
    return 0


@cython.final
cdef class Program:
    """Computes `result`, which a model returned from the tape's symbols, and its derivatives."""

    def __cinit__(self, Tape tape not None, result):
        cdef int output = tape.node_of(result), j
        cdef Adjoint* adjoints = NULL
        cdef Placement* places = NULL
        cdef Adjoint adjoint
        tape.limit *= 32
        self.n_params, self.n_rows, self.captured = tape.n_params, tape.n_rows, []
        self.tile_rows = min(MOST_TILE_ROWS, (tape.n_rows + GROUP - 1) // GROUP * GROUP)
        if not tape.nodes[output].per_row:
            output = tape.apply(ADD, output, ZERO)
            tape.nodes[output].per_row = True
        try:
            adjoints = <Adjoint*>zeroed(tape.size, sizeof(Adjoint))
            differentiate(tape, output, adjoints)
            places = <Placement*>zeroed(tape.size, sizeof(Placement))
            self.code = <Instruction*>zeroed(tape.size, sizeof(Instruction))
            self.constants = <Constant*>zeroed(tape.size, sizeof(Constant))
            self.feeds = <Feed*>zeroed(len(tape.columns) + 1, sizeof(Feed))
            self.derivatives = <Derivative*>zeroed(self.n_params, sizeof(Derivative))

            places[ZERO].last_use = places[output].last_use = tape.size
            for j in range(self.n_params):
                adjoint = adjoints[FIRST_PARAMETER + j]
                places[adjoint.factor].last_use = places[adjoint.column].last_use = tape.size
            find_last_uses(tape.nodes, tape.size, places)
            place_scalars(self, tape.nodes, tape.size, places)
            place_columns(self, tape, output, places)
            self.value_at = places[output].at
            for j in range(self.n_params):
                adjoint = adjoints[FIRST_PARAMETER + j]
                self.derivatives[j] = Derivative(
                    operand_at(tape.nodes, places, adjoint.column), places[adjoint.factor].at, 0
                )
            find_linear(tape, output, self.derivatives)
        finally:
            PyMem_Free(adjoints)
            PyMem_Free(places)

    def __dealloc__(self):
        PyMem_Free(self.code)
        PyMem_Free(self.constants)
        PyMem_Free(self.feeds)
        PyMem_Free(self.derivatives)
