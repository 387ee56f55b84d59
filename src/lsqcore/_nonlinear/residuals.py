"""A function of the parameters alone, as a curve whose data is zero."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from lsqcore._core.data.table import Table, Weighting
from lsqcore._inputs.schema import CURVE_SCHEMA, Schema
from lsqcore._nonlinear.calling import as_numbers
from lsqcore._nonlinear.outputs import Residuals
from lsqcore._nonlinear.predictors import Curves
from lsqcore._nonlinear.signatures import Function
from lsqcore._results.model import Model
from lsqcore._results.scaling import exponent_of
from lsqcore._results.solution import Solution
from lsqcore._storage import stored
from lsqcore._types import Array, Floats


class _Vector:
    """Symbols for a vector of parameters: they can be picked, or multiplied by a matrix."""

    __array_ufunc__ = None

    def __init__(self, symbols: tuple[Any, ...]) -> None:
        self.symbols, self.size, self.shape = symbols, len(symbols), (len(symbols),)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        return _Vector(self.symbols[index]) if type(index) is slice else self.symbols[index]

    def __iter__(self) -> Any:
        return iter(self.symbols)

    def __rmatmul__(self, matrix: Any) -> Any:
        if type(matrix) is not np.ndarray or matrix.ndim > 2:
            raise TypeError("only a plain matrix can be traced")
        terms = [symbol * column for symbol, column in zip(self.symbols, matrix.T, strict=True)]
        return sum(terms[1:], terms[0])

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a comparison of the whole vector cannot be traced")


def of_vector(function: Function) -> Function:
    """As a curve's model, with the parameters p0, p1 and so on."""

    def model(_: Any, *p: Any) -> Any:
        return function(np.array(p) if type(p[0]) is np.float64 else _Vector(p))

    return model


def of_keywords(function: Function, names: Sequence[str]) -> Function:
    def model(_: Any, *params: Any) -> Any:
        return function(**dict(zip(names, params, strict=True)))

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    try:
        listed = [inspect.Parameter(name, kind) for name in ("_".join(names) + "_", *names)]
    except (TypeError, ValueError):
        raise ValueError(f"start's names must be Python identifiers, not {list(names)}") from None
    model.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
    return model


class Posed(NamedTuple):
    curves: Curves
    #: The residuals at the start, in the function's own shape.
    first: Array

    def shaped(self, rows: Floats) -> Array:
        """From one number for each of the table's rows to the residuals' shape."""
        outputs, shape = self.curves.outputs, self.first.shape
        assert outputs is not None
        rows = rows.reshape(2, -1).T @ [1, 1j] if outputs.is_complex else rows
        return rows.reshape(shape) if outputs.is_first else rows.reshape(shape[::-1]).T


def pose(result: Any, drops_nan: bool = False) -> Posed:
    """From what the function returned at the start. Masked residuals are left out."""
    first = as_numbers(result, "the function", may_be_complex=True)
    if not first.size:
        raise ValueError("the function returned no residuals")
    # The columns of a tall result are what a trace sees as its pieces.
    is_tall = first.ndim == 2 and first.shape[0] > first.shape[1]
    outputs = Residuals(first.dtype.kind == "c", None, not is_tall)
    n = first.size * (1 + outputs.is_complex)
    zeros = target = np.zeros(n)
    if drops_nan or np.ma.is_masked(result):
        gaps = np.isnan(first) if drops_nan else np.ma.getmaskarray(result)
        gaps = outputs.as_rows(gaps * (1 + 1j if outputs.is_complex else 1), n).ravel()
        target = np.where(gaps, np.nan, 0)
    table = Table([zeros], [target], None, Weighting.UNWEIGHTED, target is not zeros)
    return Posed(Curves(table, CURVE_SCHEMA, outputs=outputs), first)


@stored("residual model")
@dataclass(frozen=True, eq=False)
class ResidualModel(Model):
    """It keeps only the names, since the function holds the user's data."""

    parameter_names: tuple[str, ...]
    schema: Schema = CURVE_SCHEMA

    @property
    def title(self) -> str:
        return "Fit of residuals"

    @property
    def names(self) -> tuple[str, ...]:
        return self.parameter_names

    @property
    def has_intercept(self) -> bool:
        return False

    def read(self, *_: Any) -> NoReturn:
        raise TypeError("a fit of residuals has no model to evaluate; its parameters are in .coef")

    values = leverage = univariate = read  # type: ignore[assignment]

    def user_root(self, solution: Solution) -> tuple[Floats, Array]:
        return solution.root, exponent_of(solution.scales)
