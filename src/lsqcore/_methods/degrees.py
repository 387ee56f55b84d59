"""Chooses a polynomial's degree by its exact leave-one-out error.

Terms go by degree, so the leading blocks of one triangle are the fits of all the lower degrees.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.batch.errors import squared_norms
from lsqcore._core.data.table import Table
from lsqcore._core.robust.losses import Loss
from lsqcore._core.robust.residuals import Passes
from lsqcore._core.robust.reweighting import Stop
from lsqcore._design.models import Products
from lsqcore._inputs.rows import no_rows_error
from lsqcore._methods.method import Method
from lsqcore._methods.robust import Reweighting, with_weights
from lsqcore._solve.factor import Factor, inverse_of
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
    """The inverse of the leading block that is safe to invert, above zeros; and its conditions."""
    norms = np.sqrt(squared_norms(r.T))
    # A Chebyshev term that is small at every point has rounding errors that are not.
    norms = np.maximum(norms, 1e-4 * norms[0])
    size = [*(np.abs(r.diagonal()) > norms / _MOST_CONDITION).tolist(), False].index(False)
    root = np.zeros((len(r), size))
    root[:size] = inverse_of(r[:size, :size])
    return root, np.maximum.accumulate(np.sqrt(squared_norms(root[:size].T * norms[:size])))


def _compare(table: Table, model: Products, factor: Factor) -> Selection:
    p, m = len(model.powers), table.n_inputs
    root, conditions = _conditions(factor.r[:, :p])
    totals = [*map(sum, model.powers), -1]
    most = min(np.count_nonzero(conditions < _MOST_CONDITION), factor.nobs - 1)
    last = np.array([j for j in range(most) if totals[j] != totals[j + 1]])  # of each degree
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
    root = np.ascontiguousarray(root[:, :size])
    left_out = passes.left_out_squares(root, projected[:size], factor.offsets[m], blur)
    unexplained = factor.rss[0] + np.concatenate([[0], projected[::-1] ** 2]).cumsum()[::-1]
    train, validation = np.sqrt(
        np.array([unexplained[last + 1], left_out[last]]) / factor.weight_sum
    )
    validation[np.isnan(validation)] = np.inf
    spread = np.sqrt(unexplained[0] / factor.weight_sum)
    rounding = _EPS * (2 * abs(factor.offsets[m]) + 256 * spread)
    best = (validation <= validation.min() * (1 + 1e-9) + rounding).argmax()
    unit, degrees = factor.scales[m], np.array(totals)[last]
    return Selection(int(degrees[best]), degrees, train / unit, validation / unit)
