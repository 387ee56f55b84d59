"""Lists of plain numbers, which NumPy takes ten times as long to read."""

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow

import numpy as np

cnp.import_array()

cdef enum Holding:
    OTHER = -1
    WHOLE_NUMBERS = 0
    FLOATS = 1

cdef object FLOAT64 = np.float64


cdef int read_row(row, Py_ssize_t length, double* out) except -2:
    """What it holds. Only OTHER leaves `out` unfinished."""
    cdef Py_ssize_t i = 0
    cdef long long whole
    cdef int overflow = 0, holding = WHOLE_NUMBERS
    if type(row) is not list and type(row) is not tuple:
        return OTHER
    for item in row:
        if i == length:
            return OTHER
        if type(item) is float or type(item) is FLOAT64:
            out[i], holding = PyFloat_AS_DOUBLE(item), FLOATS
        elif type(item) is int:
            whole = PyLong_AsLongLongAndOverflow(item, &overflow)
            if overflow or not -(1LL << 53) < whole < 1LL << 53:
                return OTHER
            out[i] = whole
        else:
            return OTHER
        i += 1
    return holding if i == length else OTHER


def plain_numbers(items):
    """np.asarray of floats and modest integers in a list, or in equal rows of one; or else None."""
    cdef cnp.npy_intp[2] shape
    cdef Py_ssize_t i = 0
    cdef int holding = WHOLE_NUMBERS
    if (type(items) is not list and type(items) is not tuple) or not items:
        return None
    first = items[0]
    cdef bint has_rows = type(first) is list or type(first) is tuple
    shape[0], shape[1] = len(items), len(first) if has_rows else 1
    for row in items if has_rows else ():  # before a long first row can ask for all the memory
        if type(row) is not type(first) or not 0 < len(row) == shape[1]:
            return None
    found = cnp.PyArray_EMPTY(1 + has_rows, shape, cnp.NPY_DOUBLE, 0)
    cdef double* out = <double*>cnp.PyArray_DATA(found)
    if has_rows:
        for row in items:
            holding |= read_row(row, shape[1], out + i * shape[1]) if i < shape[0] else OTHER
            if holding == OTHER:
                return None
            i += 1
        holding = holding if i == shape[0] else OTHER
    else:
        holding = read_row(items, shape[0], out)
    return None if holding == OTHER else found if holding == FLOATS else found.astype(np.int64)
