"""NumPy's rules for the arguments of `linalg`, and the errors that name what is wrong with them."""

from typing import NoReturn

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from lsqcore._core.data.lists import plain_numbers
from lsqcore._core.elimination.factoring import Verdict
from lsqcore._core.elimination.stack import LOWER, UNIT
from lsqcore._inputs.containers import bare, carries_meaning, is_data_array
from lsqcore._inputs.devices import on_host
from lsqcore._inputs.pairing import is_shuffled
from lsqcore._inputs.units import ANY
from lsqcore._types import Array

FLOAT64, FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)


class SingularMatrixError(LinAlgError):
    """A matrix is singular to working precision. `index` is its place in the stack, or `()`."""

    index: tuple[int, ...] = ()


class NotPositiveDefiniteError(LinAlgError):
    """A matrix is not positive definite. `index` is its place in the stack, or `()`."""

    index: tuple[int, ...] = ()


def as_array(value: ArrayLike, name: str) -> Array:
    """An aligned, native array of single or double precision. Masked entries become NaN."""
    if type(value) is not np.ndarray:
        value = bare(value, name, ANY) if (numbers := plain_numbers(value)) is None else numbers
    array = value if type(value) is np.ndarray else on_host(value, name)
    dtype = array.dtype
    if not (dtype is FLOAT64 or dtype is FLOAT32) or not array.flags.aligned:
        if dtype.kind not in "biu" and dtype.char not in "fdFD":
            raise TypeError(
                f"array type {dtype.name} is unsupported in linalg: convert {name} to float64"
            )
        native = FLOAT64 if dtype.kind in "biu" else dtype.char
        array = array.astype(native, copy=not array.flags.aligned)
    if type(value) is not np.ndarray and isinstance(value, np.ndarray) and np.ma.is_masked(value):
        array = np.where(np.ma.getmaskarray(value), np.nan, array)
    return array


def as_matrices(value: ArrayLike) -> Array:
    array = as_array(value, "a")
    if array.ndim < 2:
        raise LinAlgError(
            f"{array.ndim}-dimensional array given. a must be at least two-dimensional"
        )
    return array


def as_squares(value: ArrayLike) -> Array:
    array = as_matrices(value)
    shape = array.shape
    if shape[-1] != shape[-2]:
        raise LinAlgError(f"Last 2 dimensions of the array must be square, but a has shape {shape}")
    return array


def as_cutoff(value: ArrayLike, name: str, stack: tuple[int, ...] = ()) -> Array:
    """A relative tolerance for each member of the stack."""
    array = np.asarray(bare(value, name))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a real number, not {value!r}")
    if np.isnan(array).any():
        raise ValueError(f"{name} is NaN")
    try:
        return np.broadcast_to(array, stack).astype(FLOAT64)
    except ValueError:
        each = f" or one for each of the {stack} matrices" if stack else ""
        raise ValueError(f"{name} must be one number{each}, not {array.shape}") from None


def as_flag(value: object, name: str) -> bool:
    if not (value is None or isinstance(value, (int, np.bool_, np.integer))):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def require_one_matrix(a: Array, function: str) -> None:
    if a.ndim != 2:
        raise LinAlgError(f"{function} takes one matrix, but a has shape {a.shape}")


def require_same_rows(a: ArrayLike, b: ArrayLike) -> None:
    """NumPy pairs rows by position, even where their labels show that to be a mistake."""
    if type(a) is not np.ndarray and is_shuffled(a, b):
        raise ValueError("a and b have the same row labels in different orders: align them")


def stack_shape(a: Array, b: Array) -> tuple[int, ...]:
    """The stack that two arrays of matrices broadcast to."""
    of_a, of_b = a.shape[:-2], b.shape[:-2]
    if of_a == of_b or not of_b:
        return of_a
    try:
        return np.broadcast_shapes(of_a, of_b)
    except ValueError:
        raise ValueError(
            f"the stacks in a and b do not broadcast: their shapes are {a.shape} and {b.shape}"
        ) from None


def stack_of(x: Array, b: Array | None) -> tuple[int, ...]:
    """The stack of a solution x."""
    return x.shape[: -1 if b is not None and b.ndim == 1 else -2]


def in_triangle(a: Array, flags: int) -> Array:
    """With zeros for the entries that are not read."""
    skipped = 1 if flags & UNIT else 0
    return np.tril(a, -skipped) if flags & LOWER else np.triu(a, skipped)


def wrapped_like(original: ArrayLike, result: Array) -> Array:
    """The result in the class of an argument, such as `numpy.matrix`.

    An argument's unit, mask or labels would not be the result's, which is then a plain array.
    """
    wrap = None if type(original) is np.ndarray else getattr(original, "__array_wrap__", None)
    if wrap is None or is_data_array(original):
        return result
    is_bare = type(original) is np.ma.MaskedArray or not carries_meaning(original)
    return wrap(result) if is_bare else result


def subscript(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def require_finite(array: Array, name: str, member: tuple[int, ...] = ()) -> None:
    """Name the first bad entry of array[member], if there is one."""
    finite = np.isfinite(array[member])
    if not finite.all():
        index = (*member, *map(int, np.unravel_index(finite.argmin(), finite.shape)))
        value = "NaN or masked" if np.isnan(array[index]) else array[index]
        raise LinAlgError(f"{subscript(name, index)} is {value}, but every entry must be finite")


def own_member(array: Array, stack: tuple[int, ...], position: int) -> tuple[int, ...]:
    """The matrix of `array` that broadcasting puts at this flat position in the stack."""
    own = array.shape[:-2]
    index = np.unravel_index(position, stack)[len(stack) - len(own) :]
    return tuple(int(i) % size for i, size in zip(index, own, strict=True))


def raise_failure(
    failure: tuple[int, int], stack: tuple[int, ...], a: Array, b: Array | None = None
) -> NoReturn:
    """Turn the core's report, a flat position and a Verdict, into an exception."""
    position, verdict = failure
    member = own_member(a, stack, position)
    name = subscript("a", member)
    if verdict in (Verdict.SINGULAR, Verdict.NOT_DEFINITE):
        error = (
            SingularMatrixError(f"Singular matrix: {name} is singular to working precision")
            if verdict == Verdict.SINGULAR
            else NotPositiveDefiniteError(f"Matrix is not positive definite: {name}")
        )
        error.index = member
        raise error
    require_finite(a, "a", member)
    if b is not None:
        require_finite(b, "b", own_member(b, stack, position))
    raise LinAlgError("an argument changed while it was being read")
