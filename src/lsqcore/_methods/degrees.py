"""Chooses a polynomial's degree by its exact leave-one-out error.

Terms go by degree, so the leading blocks of one triangle are the fits of all the lower degrees.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.residuals import Passes
from lsqcore._core.robust.reweighting import Stop
from lsqcore._design.models import Products
from lsqcore._inputs.rows import no_rows_error
from lsqcore._methods.method import Method
from lsqcore._methods.robust import Reweighting, with_weights
from lsqcore._solve.factor import Factor
from lsqcore._solve.plain import factorise
from lsqcore._solve.solvers import LEAST_SQUARES
from lsqcore._types import Array, Floats

_EPS = np.finfo(float).eps
#: Past this condition number, the points no longer tell a degree from the ones below it.
_MOST_CONDITION = 1e10
#: The highest degree to try, then one for when the best is at the top; by the number of inputs.
_CEILINGS = {1: (20, 60), 2: (10, 20)}
_MOST_ROBUST_ROUNDS = 5


class Selection(NamedTuple):
    degree: int
    degrees: Array
    train_error: Floats
    validation_error: Floats

    def details(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields[1:]}


def select_degree(
    table: Table, model_of: Callable[[int], Products], most: int | None, method: Method
) -> Selection:
    """The lowest degree whose leave-one-out error is the least, to rounding."""
    if method.family:
        return _select_for_family(table, model_of, most, method)
    chosen, loss = _select(table, model_of, most), method.loss
    if loss == Loss.SQUARED:
        return chosen
    # Outliers would drown the differences between degrees. A fit with some room to spare tells
    # them from what a low degree merely fails to follow.
    roomiest, tried = int(chosen.degrees[-1]), set[int]()
    while chosen.degree not in tried and len(tried) < _MOST_ROBUST_ROUNDS:
        tried.add(chosen.degree)
        spare = range(chosen.degree + 1, min(chosen.degree + 4, roomiest) + 1)
        fitting = [d for d in spare if 4 * len(model_of(d).powers) <= table.n_rows]
        robust = Reweighting(table, model_of(max([chosen.degree, *fitting])), loss, LEAST_SQUARES)
        chosen = _select(with_weights(table, robust.inlier_weights()), model_of, most)
    return chosen


def _select_for_family(
    table: Table, model_of: Callable[[int], Products], most: int | None, method: Method
) -> Selection:
    """By the least-squares problem that the chosen degree's own fit ends with."""
    from lsqcore._methods.families import Swept
    from lsqcore._methods.outcomes import read_outcomes

    family = read_outcomes(table, table.schema, method.loss, method.offset)
    degree, tried = 1, dict[int, Selection]()
    while degree not in tried and len(tried) < _MOST_ROBUST_ROUNDS:
        fit = Swept(table, model_of(degree), family, LEAST_SQUARES)
        if fit.settle() != Stop.SETTLED and tried:  # it separates the data, so the last one stays
            degree, chosen = tried.popitem()
            return chosen._replace(degree=degree)
        tried[degree] = chosen = _select(fit.working, model_of, most)
        degree = chosen.degree
    return chosen


def _select(table: Table, model_of: Callable[[int], Products], most: int | None) -> Selection:
    for ceiling in _CEILINGS[table.n_inputs] if most is None else (most,):
        while ceiling > 1 and len(model_of(ceiling).powers) >= table.n_rows:
            ceiling -= 1
        model = model_of(ceiling)
        if (factor := factorise(table, model)) is None:
            raise no_rows_error(table)
        chosen = _compare(table, model, factor)
        if chosen.degree < ceiling - 1 or chosen.degrees[-1] < ceiling:
            break
    return chosen


def _conditions(r: Floats) -> tuple[Floats, Floats]:
    """The inverse of the leading block that is safe to invert, and each block's condition."""
    norms = np.linalg.norm(r, axis=0)
    # A Chebyshev term that is small at every point has rounding errors that are not.
    norms = np.maximum(norms, 1e-4 * norms[0])
    clear = np.abs(np.diagonal(r)) > norms / _MOST_CONDITION
    size = int(np.argmin(np.append(clear, False)))
    root = np.triu(np.linalg.inv(r[:size, :size]))
    return root, np.maximum.accumulate(np.linalg.norm(root * norms[:size, None], axis=0))


def _compare(table: Table, model: Products, factor: Factor) -> Selection:
    p, m = len(model.powers), table.n_inputs
    root, conditions = _conditions(factor.r[:, :p])
    totals = np.sum(model.powers, axis=1)
    last = np.flatnonzero(np.diff(totals, append=-1))  # each degree's last term
    last = last[last < min(int(np.sum(conditions < _MOST_CONDITION)), factor.nobs - 1)]
    if not len(last):
        raise ValueError("deg='auto' needs more distinct points, so that one can be left out")
    size, projected = last[-1] + 1, np.ascontiguousarray(factor.r[:, p])
    blur = np.zeros(size)
    blur[last] = 64 * _EPS * conditions[last]
    scaling = (
        factor.basis,
        factor.scales[:m],
        factor.offsets[:m],
        factor.stretches,
        factor.scales[m],
    )
    passes = Passes(table, model.terms, *scaling, factor.root_scale)
    root = np.pad(root[:size, :size], [(0, p - size), (0, 0)])
    left_out = passes.left_out_squares(root, projected[:size], factor.offsets[m], blur)
    unexplained = factor.rss[0] + np.append(np.cumsum(projected[::-1] ** 2)[::-1], 0)
    train, validation = np.sqrt(
        np.array([unexplained[last + 1], left_out[last]]) / factor.weight_sum
    )
    validation[np.isnan(validation)] = np.inf
    spread = np.sqrt(unexplained[0] / factor.weight_sum)
    rounding = _EPS * (2 * abs(factor.offsets[m]) + 256 * spread)
    best = np.argmax(validation <= validation.min() * (1 + 1e-9) + rounding)
    unit = factor.scales[m]
    return Selection(int(totals[last[best]]), totals[last], train / unit, validation / unit)
