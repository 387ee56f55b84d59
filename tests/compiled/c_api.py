"""The C API through ctypes, which calls it without the GIL."""

import ctypes
import re
from pathlib import Path

import numpy as np

import lsqcore
from lsqcore import cython_api

HEADER = Path(lsqcore.get_include(), "lsqcore.h").read_text()
CONSTANTS = {name: int(value) for name, value in re.findall(r"LSQCORE_(\w+) = (\d+)", HEADER)}
TYPES = {"int": ctypes.c_int, "ptrdiff_t": ctypes.c_ssize_t, "size_t": ctypes.c_size_t}
GUARD = 0xFF  # as a double, NaN


def declared_functions():
    for result, name, arguments in re.findall(r"(\w+) \*?\(\*(\w+)\)\(([^)]*)\);", HEADER):
        types = [ctypes.c_void_p if "*" in a else TYPES[a.split()[0]] for a in arguments.split(",")]
        yield name, ctypes.CFUNCTYPE(TYPES.get(result, ctypes.c_char_p), *types)


class Table(ctypes.Structure):
    _fields_ = [("version", ctypes.c_int), ("oldest_version", ctypes.c_int), *declared_functions()]


get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
api = Table.from_address(get_pointer(cython_api._table, b"lsqcore.cython_api._table"))


def pointer(array):
    return None if array is None else array.ctypes.data


def with_workspace(name, sizes, *arguments):
    """The workspace is unaligned and full of NaN, and its surroundings must stay as they were."""
    size = getattr(api, f"{name}_work_bytes")(*sizes)
    memory = np.full(size + 130, GUARD, np.uint8)
    status = getattr(api, name)(*arguments, memory.ctypes.data + 65, size)
    assert (memory[:65] == GUARD).all()
    assert (memory[-65:] == GUARD).all()
    return status


def matrices(order, *arrays):
    """A pointer and a leading dimension for each."""
    axis = "CF".index(order)
    for a in arrays:
        yield from (pointer(a), max(a.strides[axis] // 8, a.shape[1 - axis]))


def layout(order):
    return CONSTANTS["ROW_MAJOR" if order == "C" else "COLUMN_MAJOR"]


def solve(a, b, x, order="C"):
    return with_workspace("solve", b.shape, layout(order), *b.shape, *matrices(order, a, b, x))


def inv(a, x, order="C"):
    return with_workspace("inv", [len(a)], layout(order), len(a), *matrices(order, a, x))


def lstsq(a, b, x, rss=None, order="C"):
    sizes = *a.shape, b.shape[1]
    return with_workspace(
        "lstsq", sizes, layout(order), *sizes, *matrices(order, a, b, x), pointer(rss)
    )


def polyfit(x, y, coef, weights=None, rss=None):
    sizes = len(x), len(coef) - 1
    return with_workspace("polyfit", sizes, *sizes, *map(pointer, (x, y, weights, coef, rss)))


def polyval(coef, x, y):
    return api.polyval(len(x), len(coef) - 1, *map(pointer, (coef, x, y)))
