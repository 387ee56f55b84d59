"""When an iterative fit stops: its settings, and what happens if it falls short."""

import math
import numbers
import operator
from typing import Any, TypeVar

from lsqcore._errors import ConvergenceError, ConvergenceWarning, warn

F = TypeVar("F")


def read_count(value: Any, name: str) -> int:
    if (
        isinstance(value, bool)
        or not hasattr(value, "__index__")
        or getattr(value, "shape", ()) != ()
    ):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return min(operator.index(value), 2**62)


def read_number(value: Any, name: str, may_be_zero: bool = True) -> float:
    if type(value) is not float and (
        isinstance(value, bool) or not isinstance(value, numbers.Real)
    ):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not 0 <= number < math.inf or not (number or may_be_zero):
        kind = "zero or positive" if may_be_zero else "positive"
        raise ValueError(f"{name} must be {kind}, and finite, not {value}")
    return number


def conclude(fit: F, converged: bool, max_iter: int | None, tol: float, problem: str) -> F:
    """The fit, unless it fell short under the default `max_iter`."""
    if not converged and max_iter is None:
        raise ConvergenceError(f"{problem}; the last iterate is in this error's .fit", fit)
    if not converged and tol > 0:
        warn(f"{problem}; raise max_iter, or leave it unset", ConvergenceWarning)
    return fit
