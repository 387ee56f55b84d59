"""One solution of many members, from the solutions of some of them at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lsqcore._results.details import BY_ROW, Details
from lsqcore._results.scaling import SCALING_FIELDS
from lsqcore._results.solution import MEMBER_DIMS, Solution
from lsqcore._types import Array

#: An index into the batch axes, and the solution of the members there.
Part = tuple[Any, Solution]

#: What stands for None in a member, when others have a value for each coefficient.
_BLANKS = {"undetermined": False, "held": False, "constant": np.nan}
#: These give the statistics their shape, so each member keeps its own even if all are equal.
_OWN = "coef", "beta", "rss", "tss"
_OF_INPUTS = "basis", "scales", "offsets", "stretches"
_UNITS = {*SCALING_FIELDS, "target_scale"} - {"nobs", "weight_sum", "log_weight_sum"}


def assemble(parts: Sequence[Part], shape: tuple[int, ...], axis: int, **known: Any) -> Solution:
    """Later parts override earlier ones, and fields that are `known` override both.

    Members that no part has get NaN. What all the others have in common stays shared.
    """
    places, solutions = [place for place, _ in parts], [found for _, found in parts]
    covered = np.zeros(shape, bool)
    for place in places:
        covered[place] = True
    is_whole, fields = covered.all(), dict(known)
    for name, dims in MEMBER_DIMS.items():
        if name in known:
            continue
        values = [getattr(found, name) for found in solutions]
        if name in _BLANKS and any(value is not None for value in values):
            none = np.full(solutions[0].coef.shape[-1], _BLANKS[name])
            values = [none if value is None else value for value in values]
        if name == "classic_root" and any(value is not None for value in values):
            # A perfect fit gets no sandwich, which must not hide that the others have one.
            values = [
                own.root if own.classic_root is None else own.classic_root for own in solutions
            ]
        if any(value is None for value in values):
            fields[name] = None
        elif (is_whole or name in _UNITS) and name not in _OWN and _are_alike(values, dims):
            fields[name] = values[0]
        else:
            fields[name] = _joined(values, places, shape, dims, 0)
            if not is_whole:
                fields[name][~covered] = _for_missing(name, fields[name], covered)
    if any(np.ndim(fields[name]) > MEMBER_DIMS[name] for name in _OF_INPUTS):
        for name in {"scales", "root"} - {name for name in fields if fields[name] is None}:
            fields[name] = _spread(fields[name], shape, MEMBER_DIMS[name])
    noises = {found.common_noise for found in solutions}
    return Solution(
        **fields,
        weighting=solutions[0].weighting,
        common_noise=noises.pop() if len(noises) == 1 else None,
        axis=axis,
        details=_details(solutions, places, shape),
    )


def _details(solutions: list[Solution], places: list[Any], shape: tuple[int, ...]) -> Details:
    details: dict[str, Any] = {}
    for name in vars(solutions[0].details):
        values = [getattr(found.details, name) for found in solutions]
        if any(value is None for value in values) or name in BY_ROW:
            continue
        if isinstance(values[0], str):
            details[name] = values[0]
            continue
        dims = max(
            np.ndim(v) - len(found.shape) for v, found in zip(values, solutions, strict=True)
        )
        details[name] = _joined(values, places, shape, max(dims, 0), np.nan)
    return Details(**details)


def _are_alike(values: list[Any], dims: int) -> bool:
    return all(np.ndim(value) <= dims and np.array_equal(value, values[0]) for value in values)


def _spread(value: Array, shape: tuple[int, ...], dims: int) -> Array:
    return np.broadcast_to(value, shape + value.shape[value.ndim - dims :])


def _joined(
    values: list[Any], places: list[Any], shape: tuple[int, ...], dims: int, padding: float
) -> Array:
    """Values may be of unequal length along their own axes, as roots of a lower rank are."""
    arrays = [np.asarray(value) for value in values]
    owns = [array.shape[array.ndim - dims :] for array in arrays]
    dtype = np.result_type(*{array.dtype for array in arrays})
    longest = tuple(map(max, zip(*set(owns), strict=True)))
    joined = np.full(shape + longest, padding if dtype.kind == "f" else 0, dtype)
    for array, own, place in zip(arrays, owns, places, strict=True):
        if own != longest:
            ends = [(0, 0)] * (array.ndim - dims) + [
                (0, a - b) for a, b in zip(longest, own, strict=True)
            ]
            array = np.pad(array, ends, constant_values=padding)
        joined[(*place, *[slice(None)] * dims) if isinstance(place, tuple) else place] = array
    return joined


def _for_missing(name: str, joined: Array, covered: Array) -> Any:
    """A scaling must stay valid for the core, even where there is nothing to evaluate."""
    if name in _UNITS and not covered.any():
        return int(name.endswith(("scale", "scales", "stretches")))
    if name in _UNITS:
        return joined[np.unravel_index(np.argmax(covered), covered.shape)]
    return np.nan if joined.dtype.kind == "f" else 0
