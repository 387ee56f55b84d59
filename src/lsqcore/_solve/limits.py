"""The options `bounds` and `constraints`, as numbers aligned with `coef`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.lists import plain_numbers
from lsqcore._design.models import Columns, LinearModel, Products
from lsqcore._inputs import frames, pairing
from lsqcore._inputs.columns import read_array, to_floats
from lsqcore._inputs.units import in_ratio, is_quantity
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._types import Floats

_EPS = float(np.finfo(float).eps)
#: Takes a quantity, its coefficient's position and its name in errors, to a plain number.
Convert = Callable[[Any, int, str], Any]


class Limits(NamedTuple):
    low: Floats
    high: Floats
    #: Independent rows [C | d].
    equalities: Floats
    #: Coefficients that meet them all.
    start: Floats


def read_limits(bounds: Any, constraints: Any, model: LinearModel) -> Limits:
    """With equalities, `start` meets only the bounds."""
    names = model.names
    low, high = read_bounds(bounds, names, model.has_intercept, partial(_in_units_of, model))
    if constraints is None:
        equalities = np.empty((0, len(names) + 1))
    else:
        equalities = _independent(read_constraints(constraints, names, model.has_intercept))
    return Limits(low, high, equalities, np.minimum(np.maximum(low, 0), high))


def _in_units_of(model: LinearModel, quantity: Any, term: int, label: str) -> Any:
    """A quantity as a value of this term's coefficient."""
    schema = model.schema
    if isinstance(model, Products):
        below = [(schema.unit_of(j), n) for j, n in enumerate(model.powers[term]) if n]
    elif isinstance(model, Columns):
        owners = schema.owners[term - model.intercept :][: term >= model.intercept]
        below = [(schema.unit_of(schema.variables.index(owner)), 1) for owner in owners]
    else:
        return quantity
    return in_ratio(quantity, f"for {model.names[term]}, one of {label}", schema.target_unit, below)


def read_bounds(
    bounds: Any, names: Sequence[str], has_intercept: bool, convert: Convert | None = None
) -> Floats:
    """The rows low and high. None is no bound, and so is a name that is left out."""
    if isinstance(bounds, Mapping):
        pairs = {name: as_pair(pair, f"the bounds of {name}") for name, pair in bounds.items()}
        bounds = [{name: pair[side] for name, pair in pairs.items()} for side in (0, 1)]
    low, high = (None, None) if bounds is None else as_pair(bounds, "bounds")
    box = np.empty((2, len(names)))
    box[0] = _aligned(low, "the lower bounds", -np.inf, names, has_intercept, convert)
    box[1] = _aligned(high, "the upper bounds", np.inf, names, has_intercept, convert)
    for name, low, high in zip(names, *box.tolist(), strict=True):
        if not (low <= high and low < np.inf and high > -np.inf):
            raise ValueError(
                f"the bounds of {name} are crossed or leave it no value: "
                f"low is {low:g} and high is {high:g}"
            )
    return box


def as_pair(value: Any, label: str, parts: str = "(low, high)") -> tuple[Any, Any]:
    try:
        first, second = [] if isinstance(value, str | Mapping) else list(value)
    except (TypeError, ValueError):
        raise ValueError(f"{label} must be a pair {parts}") from None
    return first, second


def by_name(values: Any, names: Sequence[str]) -> Mapping[str, Any] | None:
    """What a dict or a labelled vector holds. Labels 0, 1, ... that name nothing are positions."""
    if hasattr(values, "dims") and hasattr(values, "to_series") and len(values.dims) == 1:
        values = values.to_series()
    if not (isinstance(values, Mapping) or frames.is_pandas(values, "Series")):
        return None
    named = {str(name): value for name, value in values.items()}
    is_default = list(named) == [str(i) for i in range(len(names))]
    if is_default and not isinstance(values, Mapping) and not named.keys() <= set(names):
        return None
    if len(named) < len(values):
        raise ValueError("a name is repeated among the bounds or constraints")
    return named


def _aligned(
    values: Any,
    label: str,
    absent: float,
    names: Sequence[str],
    has_intercept: bool,
    convert: Convert | None = None,
) -> Any:
    """One number, or one for each name."""
    if values is None or type(values) is float or (type(values) is int and abs(values) < 2**63):
        return absent if values is None else values
    if (numbers := plain_numbers(values)) is not None and numbers.shape == (len(names),):
        return numbers
    if (named := by_name(values, names)) is not None:
        if unknown := named.keys() - set(names):
            shown = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
            raise ValueError(f"{label} name {min(unknown)!r}, and the coefficients are {shown}")
        values = [named.get(name) for name in names]
    if convert and is_quantity(values):
        values = list(values) if np.ndim(values) else [values] * len(names)
    if isinstance(values, list | tuple):
        values = [absent if value is None else value for value in values]
        if convert and len(values) == len(names):
            values = [convert(v, j, label) if is_quantity(v) else v for j, v in enumerate(values)]
    source = read_array(values, label)
    numbers = to_floats(source)
    if numbers.shape not in ((), (len(names),)):
        raise ValueError(
            f"{label} must be one number, or one for each of the {len(names)} "
            f"coefficients{', intercept first' * has_intercept}, not shape {numbers.shape}"
        )
    return numbers if source.mask is None else np.where(source.mask, absent, numbers)


def read_constraints(constraints: Any, names: Sequence[str], has_intercept: bool) -> Floats:
    """[C | d]"""
    matrix, values = as_pair(constraints, "constraints", "(C, d), for C @ coef == d")
    if not isinstance(values, int | float) and np.ndim(values):
        pairing.check_indexes([("C", matrix), ("d", values)])
    rows = _rows_of(matrix, names)
    equalities = np.empty((len(rows), len(names) + 1))
    for i, row in enumerate(rows):
        equalities[i, :-1] = _aligned(row, "a constraint's factors", 0, names, has_intercept)
    wanted = read_array(values, "d")
    if wanted.values.shape not in ((), (len(rows),)):
        raise ValueError(f"C has {len(rows)} rows, and d has shape {wanted.values.shape}")
    equalities[:, -1] = to_floats(wanted)
    is_masked = wanted.mask is not None and wanted.mask.any()
    if is_masked or np.count_nonzero(np.isfinite(equalities)) < equalities.size:
        raise ValueError("constraints must be finite, with no missing values")
    return equalities


def _rows_of(matrix: Any, names: Sequence[str]) -> Sequence[Any]:
    if (numbers := plain_numbers(matrix)) is not None:
        return matrix if numbers.ndim > 1 else [matrix]
    if getattr(matrix, "ndim", 0) > 1 and (count := matrix.shape[0]) > LARGEST_TRIANGLE:
        raise ValueError(f"{count:,} constraints are past the limit of {LARGEST_TRIANGLE:,}")
    if hasattr(matrix, "tocsr"):
        matrix = matrix.toarray()
    if frames.is_pandas(matrix, "DataFrame"):
        return [row for _, row in matrix.iterrows()]
    if by_name(matrix, names) is not None:
        return [matrix]
    frame = frames.as_frame_or_series(matrix, "C")
    if frame is not None and not frames.is_series(frame):
        return list(frame.iter_rows(named=True))
    if isinstance(matrix, list | tuple):
        is_rows = all(isinstance(row, Mapping) or np.ndim(row) for row in matrix)
        return matrix if is_rows else [matrix]
    return list(matrix) if np.ndim(matrix) > 1 else [matrix]


def balanced(equalities: Floats) -> tuple[Floats, Floats]:
    """The rows rescaled, and a power of two for each column of C that brings it to about 1.

    Both come from the geometric means of the entries, so that no unit plays a part.
    """
    fractions, exponents = np.frexp(equalities[:, :-1])
    used, columns = fractions != 0, np.zeros(fractions.shape[1])
    for _ in range(1 if len(equalities) == 1 else 20):
        rows = np.sum(exponents - columns, axis=1, where=used) / used.sum(axis=1).clip(1)
        columns = np.sum(exponents - rows[:, None], axis=0, where=used) / used.sum(axis=0).clip(1)
    units = np.ldexp(1.0, -columns.round().astype(int))
    largest = np.abs(equalities[:, :-1] * units).max(axis=1, keepdims=True, initial=0)
    return np.ldexp(equalities, -np.frexp(largest)[1]), units


def _independent(equalities: Floats) -> Floats:
    """The rows that the others follow from. Those must agree with them."""
    if len(equalities) == 1 and np.count_nonzero(equalities[0, :-1]):
        return equalities
    from scipy import linalg

    rows, units = balanced(equalities)
    matrix, values = rows[:, :-1] * units, rows[:, -1]
    r, order = linalg.qr(matrix.T, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(r.diagonal()) > 64 * _EPS * max(matrix.shape))
    kept, rest = order[:rank], order[rank:]
    shares = linalg.solve_triangular(r[:rank, :rank], r[:rank, rank:]).T
    blur = 1e-10 * (np.abs(values[rest]) + np.abs(shares) @ np.abs(values[kept]))
    blur += 1e-14 * np.abs(values[kept]).max(initial=0) * shares.any(axis=1)
    for row in rest[np.abs(shares @ values[kept] - values[rest]) > blur][:1]:
        raise ValueError(f"the constraints are inconsistent: no coefficients meet row {row} too")
    return equalities[np.sort(kept)]
