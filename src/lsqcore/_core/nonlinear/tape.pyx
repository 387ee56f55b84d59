"""Records a NumPy function as a graph, by calling it with symbols in place of numbers."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport Py_EQ, Py_GE, Py_GT, Py_LE, Py_LT
from libc.math cimport fabs, floor
from libc.string cimport memcmp, memset

from lsqcore._core.nonlinear.instructions cimport (
    ADD, CHAIN, COS, DIVIDE, EQUAL, EXP, FADDEEVA, HYPOT, IMAG, LESS, LESS_EQUAL, LOG, MULTIPLY,
    PART, POWER, REAL, SELECT, SIN, SQRT, SUBTRACT, UFUNC1, UFUNC2,
)

import numpy as np

cnp.import_array()
cnp.import_ufunc()

# A longer trace is a loop over the points, which calls do as well.
cdef int MOST_NODES = 5000
cdef int LARGEST_UNROLLED_POWER = 16

cdef dict OPERATIONS = {
    np.add: ADD, np.subtract: SUBTRACT, np.multiply: MULTIPLY, np.divide: DIVIDE,
    np.power: POWER, np.float_power: POWER, np.less: LESS, np.less_equal: LESS_EQUAL,
    np.equal: EQUAL, np.sqrt: SQRT, np.exp: EXP, np.log: LOG, np.sin: SIN, np.cos: COS,
    np.hypot: HYPOT,
}
cdef tuple ARITHMETIC = (np.add, np.subtract, np.multiply, np.divide, np.power)  # by operation
cdef object where = np.where, absolute = np.absolute, REAL_SCALARS = (
    int, np.integer, np.floating, np.bool_
)


class Untraceable(Exception):
    """The model did something that a tape cannot record."""


@cython.final
cdef class Tape:
    """Nodes in the order of their making, without repeats.

    `rules.rewrite(function)` spells another NumPy function in terms of those known here, and
    `rules.partials(ufunc)` differentiates one that runs through its own inner loop.
    `rules.apply_complex(ufunc, operands)` gives a `rules.Complex`.
    """

    def __cinit__(self, int n_params, Py_ssize_t n_rows, rules):
        cdef Node parameter = leaf(PARAMETER)
        cdef double value
        self.n_params, self.n_rows, self.rules = n_params, n_rows, rules
        self.columns, self.ufuncs = [], []
        self.limit = MOST_NODES + n_params
        for value in (0.0, 1.0, -1.0):
            self.constant(value)
        parameter.smooth = True
        for _ in range(n_params):
            self.append(parameter)

    def __dealloc__(self):
        PyMem_Free(self.nodes)

    def parameters(self):
        return [self.symbol(FIRST_PARAMETER + j) for j in range(self.n_params)]

    def input(self, int index):
        """A symbol for an input of the table, which is then read tile by tile."""
        return self.symbol(self.column(index))

    def symbol_for(self, value):
        return self.symbol(self.node_of(value))

    def take(self, rows):
        """Makes these rows of what has been captured the tape's rows."""
        self.columns = [column[rows] for column in self.columns]
        self.n_rows = len(rows)

    cdef int column(self, source) except -1:
        cdef Node node = leaf(COLUMN)
        node.per_row, node.index = True, len(self.columns)
        self.columns.append(source)
        return self.append(node)

    cdef int refuse(self, str reason) except -1:
        # Remembered, because the model may catch the exception and take another way.
        self.refused = True
        raise Untraceable(reason)

    cdef int append(self, Node node) except -1:
        cdef Node* grown
        if self.size == self.limit:
            self.refuse("too many operations")
        if self.size == self.capacity:
            grown = <Node*>PyMem_Realloc(self.nodes, (2 * self.size + 64) * sizeof(Node))
            if grown == NULL:
                raise MemoryError
            self.nodes, self.capacity = grown, 2 * self.size + 64
        self.nodes[self.size] = node
        if self.size != ZERO:
            self.nodes[self.size].next_user = self.nodes[node.a].first_user
            self.nodes[node.a].first_user = self.size
        self.size += 1
        return self.size - 1

    cdef int constant(self, double value) except -1:
        cdef Node node = leaf(CONSTANT)
        cdef int i
        for i in range(self.size):
            if self.nodes[i].operation == CONSTANT and not memcmp(&self.nodes[i].value, &value, 8):
                return i
        node.value = value
        return self.append(node)

    cdef int apply(self, int operation, int a, int b=ZERO, int c=ZERO) except -1:
        cdef Node node = leaf(operation)
        cdef Node* other
        cdef int i
        if operation == MULTIPLY or operation == CHAIN:
            if a < b:
                a, b = b, a
            if b == ONE:
                return a
            if a == MINUS_ONE and b == MINUS_ONE:
                return ONE
        i = self.nodes[a].first_user
        while i and operation < UFUNC1:
            other = self.nodes + i
            if other.operation == operation and other.b == b and other.c == c:
                return i
            i = other.next_user
        node.a, node.b, node.c = a, b, c
        node.per_row = self.nodes[a].per_row or self.nodes[b].per_row or self.nodes[c].per_row
        if not LESS <= operation <= EQUAL:
            node.smooth = self.nodes[a].smooth or self.nodes[b].smooth or self.nodes[c].smooth
        return self.append(node)

    cdef int power(self, int base, int exponent) except -1:
        """Small whole powers become products."""
        cdef double value = self.nodes[exponent].value
        cdef int bits, product = ONE
        if self.nodes[exponent].operation != CONSTANT:
            return self.apply(POWER, base, exponent)
        if value == 0.5:
            return self.apply(SQRT, base)
        if value != floor(value) or fabs(value) > LARGEST_UNROLLED_POWER:
            return self.apply(POWER, base, exponent)
        if value < 0:
            base = self.apply(DIVIDE, ONE, base)
        bits = <int>fabs(value)
        while bits:
            if bits & 1:
                product = self.apply(MULTIPLY, product, base)
            bits >>= 1
            if bits:
                base = self.apply(MULTIPLY, base, base)
        return product

    cdef int node_of(self, value) except -1:
        if isinstance(value, Symbol) and (<Symbol>value).tape is self:
            return (<Symbol>value).node
        if isinstance(value, float) or isinstance(value, REAL_SCALARS):
            return self.constant(value)
        if not cnp.PyArray_Check(value) and hasattr(type(value), "to_numpy"):  # a series
            value = value.to_numpy()
        if not cnp.PyArray_CheckExact(value):
            return self.refuse("an operand that is neither a real number nor a plain array")
        if cnp.PyArray_NDIM(value) <= 1 and cnp.PyArray_SIZE(value) == 1:
            return self.node_of(value.item())
        return self.capture(value)

    cdef int capture(self, array) except -1:
        """A copy of an array with one value per row: the model may yet overwrite its own."""
        cdef int i, kind = cnp.PyArray_TYPE(array)
        if self.n_rows < 0:
            self.n_rows = cnp.PyArray_SIZE(array)
        if cnp.PyArray_NDIM(array) != 1 or cnp.PyArray_DIM(array, 0) != self.n_rows:
            self.refuse("an array that does not have one value per row")
        if kind > cnp.NPY_DOUBLE:
            self.refuse("an array that is not real")
        copy = cnp.PyArray_FROM_OTF(
            array, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_ENSURECOPY
        )
        for i in range(self.size):
            if self.nodes[i].operation == COLUMN and self.nodes[i].value and not memcmp(
                cnp.PyArray_DATA(self.columns[self.nodes[i].index]),
                cnp.PyArray_DATA(copy),
                self.n_rows * sizeof(double),
            ):
                return i
        i = self.column(copy)
        self.nodes[i].value = True  # marks a column as captured
        return i

    cdef int partial(self, int node, int operand) except -1:
        """The derivative of an inner-loop node in its first (0) or second (1) operand."""
        cdef Node made = self.nodes[node]
        arguments = [self.symbol(made.a)]
        if made.operation == UFUNC2:
            arguments.append(self.symbol(made.b))
        rule = self.rules.partials(self.ufuncs[made.index])[operand]
        self.is_differentiating = True  # the rule's own functions need no derivatives
        return self.node_of(rule(*arguments, self.symbol(node)))

    cdef Symbol symbol(self, int node):
        cdef Symbol symbol = Symbol.__new__(Symbol)
        symbol.tape, symbol.node = self, node
        self.n_symbols += 1
        return symbol


cdef inline Node leaf(int operation) noexcept:
    cdef Node node
    memset(&node, 0, sizeof(node))
    node.operation = operation
    return node


cdef bint is_complex(Tape tape, value) except -1:
    if type(value) is Symbol or type(value) is float or type(value) is int:
        return False
    if cnp.PyArray_Check(value):
        return cnp.PyArray_ISCOMPLEX(value)
    return isinstance(value, complex) or isinstance(value, tape.rules.Complex)


cdef object combine(Tape tape, int operation, first, second):
    if operation <= POWER and (is_complex(tape, first) or is_complex(tape, second)):
        return tape.rules.apply_complex(ARITHMETIC[operation], (first, second))
    cdef int a = tape.node_of(first), b = tape.node_of(second)
    return tape.symbol(tape.power(a, b) if operation == POWER else tape.apply(operation, a, b))


cdef Symbol call_inner_loop(Tape tape, cnp.ufunc ufunc, tuple inputs):
    cdef int i, node, n_inputs = len(inputs)
    signature = "d" * n_inputs + "->d"
    if not (tape.is_differentiating or tape.rules.partials(ufunc)):
        tape.refuse("a ufunc with no known derivative")
    if signature not in (<object>ufunc).types:
        tape.refuse("a ufunc with no loop for doubles")
    i = (<object>ufunc).types.index(signature)
    if ufunc.functions == NULL or ufunc.functions[i] == NULL:
        tape.refuse("a ufunc with no inner loop")
    node = tape.apply(
        UFUNC1 if n_inputs == 1 else UFUNC2,
        tape.node_of(inputs[0]),
        ZERO if n_inputs == 1 else tape.node_of(inputs[1]),
    )
    tape.nodes[node].index = len(tape.ufuncs)
    tape.nodes[node].loop = <UfuncLoop>ufunc.functions[i]
    tape.nodes[node].loop_data = ufunc.data[i] if ufunc.data != NULL else NULL
    tape.ufuncs.append(ufunc)
    return tape.symbol(node)


cdef object overwrite(Symbol target, result):
    """As in NumPy, `+=` changes an array under all its names, and rebinds a scalar."""
    if not target.tape.nodes[target.node].per_row or not isinstance(result, Symbol):
        return result
    target.node = (<Symbol>result).node
    return target


@cython.final
@cython.no_gc_clear
cdef class Symbol:
    """Stands for a float64 scalar or for a column."""

    __pandas_priority__ = 5000  # so that `series * symbol` comes here, not to each element

    def __dealloc__(self):
        if self.tape is not None:
            self.tape.n_symbols -= 1

    def __array_ufunc__(self, ufunc, str method, *inputs, out=None, **options):
        cdef Tape tape = self.tape
        if method != "__call__" or options:
            tape.refuse("a ufunc method or option")
        operation = OPERATIONS.get(ufunc)
        if operation is not None and len(inputs) == 1:
            result = tape.symbol(tape.apply(operation, tape.node_of(inputs[0])))
        elif operation is not None:
            result = combine(tape, operation, inputs[0], inputs[1])
        elif (rewrite := tape.rules.rewrite(ufunc)) is not None:
            result = rewrite(*[tape.symbol(tape.node_of(value)) for value in inputs])
        else:
            result = call_inner_loop(tape, ufunc, inputs)
        # A real array cannot take the result, but `array += symbol` rebinds its name to it.
        return overwrite(out[0], result) if out and isinstance(out[0], Symbol) else result

    def __array_function__(self, function, types, arguments, options):
        cdef Tape tape = self.tape
        cdef int a, b, c
        if function is where and len(arguments) == 3:
            a, b, c = [tape.node_of(value) for value in arguments]
            return tape.symbol(tape.apply(SELECT, a, b, c))
        rewrite = tape.rules.rewrite(function)
        if rewrite is None:
            tape.refuse("a function of whole arrays")
        try:
            return rewrite(*arguments, **options)
        except TypeError:
            tape.refuse("an option of a function")

    def filled(self, value):
        """A new symbol that holds `value`."""
        return self.tape.symbol(self.tape.node_of(value))

    def faddeeva(self, x, y, scale=1.0):
        """The real and imaginary parts of scale * wofz(scale * (x + iy)).

        Only the real part has a derivative in the scale.
        """
        cdef Tape tape = self.tape
        cdef int whole = tape.apply(FADDEEVA, tape.node_of(x), tape.node_of(y), tape.node_of(scale))
        return [tape.symbol(tape.apply(PART, whole, tape.constant(k))) for k in (REAL, IMAG)]

    @property
    def is_column(self):
        return self.tape.nodes[self.node].per_row

    @property
    def real(self):
        return self

    @property
    def imag(self):
        return 0.0

    def ravel(self):
        return self

    def copy(self):
        return self.filled(self)

    def __add__(self, other):
        return combine(self.tape, ADD, self, other)

    def __radd__(self, other):
        return combine(self.tape, ADD, other, self)

    def __iadd__(self, other):
        return overwrite(self, self + other)

    def __sub__(self, other):
        return combine(self.tape, SUBTRACT, self, other)

    def __rsub__(self, other):
        return combine(self.tape, SUBTRACT, other, self)

    def __isub__(self, other):
        return overwrite(self, self - other)

    def __mul__(self, other):
        return combine(self.tape, MULTIPLY, self, other)

    def __rmul__(self, other):
        return combine(self.tape, MULTIPLY, other, self)

    def __imul__(self, other):
        return overwrite(self, self * other)

    def __truediv__(self, other):
        return combine(self.tape, DIVIDE, self, other)

    def __rtruediv__(self, other):
        return combine(self.tape, DIVIDE, other, self)

    def __itruediv__(self, other):
        return overwrite(self, self / other)

    def __pow__(self, other, modulus):
        return combine(self.tape, POWER, self, other)

    def __rpow__(self, other, modulus):
        return combine(self.tape, POWER, other, self)

    def __ipow__(self, other):
        return overwrite(self, self ** other)

    def __mod__(self, other):
        return np.remainder(self, other)

    def __rmod__(self, other):
        return np.remainder(other, self)

    def __neg__(self):
        return self.tape.symbol(self.tape.apply(MULTIPLY, self.node, MINUS_ONE))

    def __pos__(self):
        return self.copy()

    def __abs__(self):
        return absolute(self)

    def __and__(self, other):
        return np.logical_and(self, other)

    def __or__(self, other):
        return np.logical_or(self, other)

    def __invert__(self):
        return self == 0

    def __richcmp__(self, other, int relation):
        if relation == Py_LT or relation == Py_LE:
            return combine(self.tape, LESS if relation == Py_LT else LESS_EQUAL, self, other)
        if relation == Py_GT or relation == Py_GE:
            return combine(self.tape, LESS if relation == Py_GT else LESS_EQUAL, other, self)
        equal = combine(self.tape, EQUAL, self, other)
        return equal if relation == Py_EQ else ~equal

    def __bool__(self):
        return self.tape.refuse("a branch on a value")

    def __float__(self):
        return <double>self.tape.refuse("a conversion to float")

    def __hash__(self):
        return self.tape.refuse("a value as a key")

    def __getattr__(self, str name):
        if name.startswith("_"):  # NumPy's probes for protocols
            raise AttributeError(name)
        self.tape.refuse("an attribute of an array")
