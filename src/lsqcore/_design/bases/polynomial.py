"""The basis of all products of the columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from lsqcore._core.data import expansions
from lsqcore._core.linear.tile import HIGHEST_DEGREE
from lsqcore._design.bases.base import (
    Family,
    whole,
)
from lsqcore._design.bases.inputs import Input, Rows
from lsqcore._storage import stored

_UNCOUNTABLE = 10**15


@stored("polynomial basis")
@dataclass(frozen=True, repr=False)
class Polynomial(Family):
    """All products of up to `degree` columns, in scikit-learn's order: a, b, a², ab, b², ...

    Args:
        degree: From 1 to 100.
        interaction_only: Whether no column appears twice in a product. A categorical never does.
        columns: The columns of `X` that it applies to, as `on` sets them. By default all.

    Examples:
        >>> Polynomial(2).transform([[2, 3]]).tolist()
        [[2.0, 3.0, 4.0, 6.0, 9.0]]
    """

    degree: int
    interaction_only: bool = False

    takes_indicators = True

    def __post_init__(self) -> None:
        degree = whole(self.degree, "degree", 1, HIGHEST_DEGREE)
        self._set(degree=degree, interaction_only=bool(self.interaction_only))

    @property
    def _power(self) -> int:
        return self.degree

    def _count(self, inputs: Sequence[Input]) -> int:
        by_degree = [1] + [0] * self.degree
        for owner, size in Counter(_owners([x for x in inputs if not x.is_constant])).items():
            repeats = isinstance(owner, int) and not self.interaction_only
            for k in range(1, self.degree + 1) if repeats else range(self.degree, 0, -1):
                by_degree[k] += size * by_degree[k - 1]
            if sum(by_degree) > _UNCOUNTABLE:
                break
        return sum(by_degree) - 1 + sum(x.is_constant for x in inputs)

    def _products(self, inputs: Sequence[Input]) -> tuple[tuple[int, ...], ...]:
        """For each term, the inputs that it multiplies."""
        return _list_products(tuple(inputs), self.degree, self.interaction_only)

    def _names(self, inputs: Sequence[Input]) -> list[str]:
        def name(term: tuple[int, ...]) -> str:
            powers = ((inputs[i].name, len(list(repeats))) for i, repeats in groupby(term))
            return " ".join(x if power == 1 else f"{x}^{power}" for x, power in powers)

        return list(map(name, self._products(inputs)))

    def _expand(self, inputs: Sequence[Input], rows: Rows) -> list[Any]:
        products = self._products(inputs)
        reach = np.where(np.isfinite(rows.ranges), np.abs(rows.ranges), 0).max(axis=1)
        exponents = np.log2(np.where(reach > 0, reach, 1)).tolist()
        for j, term in enumerate(products[len(inputs) :], len(inputs)):
            if sum(exponents[i] for i in term) >= 1024:
                name = self._names(inputs)[j]
                raise ValueError(f"{name} is too large for float64; change the units of the data")
        position = {term: j for j, term in enumerate(products)}
        steps = [(position[term[:-1]], term[-1]) for term in products[len(inputs) :]]
        return [expansions.Monomials(rows.sources, steps)]


def _owners(inputs: Sequence[Input]) -> list[str | int]:
    return [i if column.category is None else column.category for i, column in enumerate(inputs)]


@lru_cache(maxsize=8)
def _list_products(
    inputs: tuple[Input, ...], degree: int, interaction_only: bool
) -> tuple[tuple[int, ...], ...]:
    owners = _owners(inputs)
    past = {owner: i + 1 for i, owner in enumerate(owners)}
    follows = [
        i if isinstance(owner, int) and not interaction_only else past[owner]
        for i, owner in enumerate(owners)
    ]
    terms: list[tuple[int, ...]] = [(i,) for i in range(len(inputs))]
    level = [term for term in terms if not inputs[term[0]].is_constant]
    for _ in range(degree - 1):
        level = [
            (*term, i)
            for term in level
            for i in range(follows[term[-1]], len(inputs))
            if not inputs[i].is_constant
        ]
        terms += level
    return tuple(terms)
