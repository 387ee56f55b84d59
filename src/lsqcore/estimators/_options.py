"""The values that an estimator's options may take."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

Seed: TypeAlias = int | np.random.RandomState | None


@dataclass(frozen=True)
class Allowed:
    """The values that an option may take. `a | b` allows either's."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def integer(least: int) -> Allowed:
    return Allowed(
        f"an integer from {least} to 2**31 - 1", lambda v: is_integer(v) and least <= v < 2**31
    )


def number(interval: str) -> Allowed:
    """A real number in an interval such as "(0, 1]"."""
    low, high = map(float, interval[1:-1].split(","))
    ends = [
        end for end, closed in ((low, interval[0] == "["), (high, interval[-1] == "]")) if closed
    ]
    return Allowed(
        f"a number in {interval}",
        lambda v: isinstance(v, Real) and (low < float(v) < high or v in ends),
    )


def one_of(*choices: str | None) -> Allowed:
    return Allowed(
        " or ".join(map(repr, choices)), lambda v: isinstance(v, str | None) and v in choices
    )


NONE = one_of(None)
BOOLEAN = Allowed("True or False", lambda v: isinstance(v, Integral | np.bool_) and v in (0, 1))
VERBOSE = BOOLEAN | integer(0)
POSITIVE = number("(0, inf)")
NON_NEGATIVE = number("[0, inf)")
JOBS = NONE | Allowed("a non-zero integer", lambda v: is_integer(v) and v != 0)
