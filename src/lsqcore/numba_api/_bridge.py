"""The C API's functions, and arrays fit for them, in compiled code and in the interpreter alike."""

import ctypes
from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import (
    get_cython_function_address,
    intrinsic,
    lower_builtin,
    overload,
    register_jitable,
    type_callable,
    typeof_impl,
)

from lsqcore._types import Floats
from lsqcore.linalg._arguments import as_array

ROW_MAJOR, COLUMN_MAJOR = 101, 102
OK, SINGULAR, BAD_VALUE, OVERFLOW, BAD_ARGUMENT, SMALL_WORKSPACE, NOT_DEFINITE, UNSETTLED = range(8)
LOWER, UPPER, UNIT_DIAGONAL, TRANSPOSED = 1, 2, 4, 8
NULL = 0
STACK_BYTES = 16384

_C_TYPES = {
    "i": (ctypes.c_int, types.intc),
    "n": (ctypes.c_ssize_t, types.intp),
    "z": (ctypes.c_size_t, types.uintp),
    "p": (ctypes.c_void_p, types.voidptr),
}


class CFunction:
    """Compiled code links to it by name, not by address, so that `cache=True` works."""

    def __init__(self, name: str, result: str, arguments: str) -> None:
        address = get_cython_function_address("lsqcore.cython_api", name)
        for_ctypes, for_numba = zip(*map(_C_TYPES.get, result + arguments), strict=True)
        add_symbol(f"lsqcore_{name}", address)
        self.numba_type = types.ExternalFunction(f"lsqcore_{name}", for_numba[0](*for_numba[1:]))
        self._function = ctypes.CFUNCTYPE(*for_ctypes)(address)

    def __call__(self, *arguments: Any) -> int:
        return self._function(*arguments)


typeof_impl.register(CFunction)(lambda function, _: function.numba_type)

solve_work_bytes = CFunction("solve_work_bytes", "z", "nn")
solve = CFunction("solve", "i", "inn" + "pn" * 3 + "pz")
inv_work_bytes = CFunction("inv_work_bytes", "z", "n")
inv = CFunction("inv", "i", "in" + "pn" * 2 + "pz")
lstsq_work_bytes = CFunction("lstsq_work_bytes", "z", "nnn")
lstsq = CFunction("lstsq", "i", "innn" + "pn" * 3 + "ppz")
polyfit_work_bytes = CFunction("polyfit_work_bytes", "z", "nn")
polyfit = CFunction("polyfit", "i", "nn" + "p" * 5 + "pz")
polyval = CFunction("polyval", "i", "nnppp")
cholesky_work_bytes = CFunction("cholesky_work_bytes", "z", "n")
cholesky = CFunction("cholesky", "i", "in" + "pn" * 2 + "pz")
solve_definite_work_bytes = CFunction("solve_definite_work_bytes", "z", "nn")
solve_definite = CFunction("solve_definite", "i", "inn" + "pn" * 3 + "pz")
solve_triangular_work_bytes = CFunction("solve_triangular_work_bytes", "z", "nn")
solve_triangular = CFunction("solve_triangular", "i", "iinn" + "pn" * 3 + "pz")
weighted_lstsq_work_bytes = CFunction("weighted_lstsq_work_bytes", "z", "nn")
weighted_lstsq = CFunction("weighted_lstsq", "i", "innpn" + "p" * 5 + "pz")
nnls_work_bytes = CFunction("nnls_work_bytes", "z", "nn")
nnls = CFunction("nnls", "i", "innpn" + "p" * 3 + "pz")
polyfit2d_work_bytes = CFunction("polyfit2d_work_bytes", "z", "nn")
polyfit2d = CFunction("polyfit2d", "i", "nn" + "p" * 6 + "pz")


def run(function: Any, arguments: Any, work_bytes: Any, sizes: Any) -> int:
    """Call with a workspace. A small one is on the stack: allocating costs as much as solving."""
    status = function(*arguments, _stack_space(), STACK_BYTES)
    if status == SMALL_WORKSPACE:
        work = np.empty(work_bytes(*sizes), np.uint8)
        status = function(*arguments, work.ctypes, work.size)
    return status


register_jitable(forceinline=True)(run)


def _stack_space() -> Any:
    return ctypes.create_string_buffer(STACK_BYTES)


type_callable(_stack_space)(lambda context: lambda: types.voidptr)
lower_builtin(_stack_space)(
    lambda context, builder, *_: cgutils.alloca_once(builder, cgutils.int8_t, size=STACK_BYTES)
)


@intrinsic  # type: ignore[untyped-decorator]
def borrow(typing_context: Any, array: Any) -> Any:
    """The same array with no owner, which spares an atomic count at each use."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.meminfo, view.parent = view.meminfo.type(None), view.parent.type(None)
        return view._getvalue()

    return array(array), generate


def dense(array: Any) -> Floats:
    """Float64 in C or Fortran order, copied only if need be. Only for a public call's arguments,
    which its caller keeps alive.
    """
    values = as_array(array, "the data")
    if values.dtype.kind == "c":
        raise TypeError("lsqcore.numba_api takes real arrays, not complex ones")
    return np.asarray(values, np.float64, "F" if values.flags.f_contiguous else "C")


def _compile_dense(array: Any) -> Any:
    real = types.Boolean | types.Integer | types.Float
    if not isinstance(array, types.Array) or not isinstance(array.dtype, real):
        raise TypingError(f"lsqcore.numba_api takes real arrays, not {array}")
    if array.dtype == types.float64 and array.is_contig and array.aligned:
        return lambda array: borrow(array)
    return lambda array: array.astype(np.float64)


overload(dense, strict=False, jit_options={"forceinline": True})(_compile_dense)
