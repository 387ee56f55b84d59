"""What a family observes: `y` within its range, the weights and the offsets, as plain arrays."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.robust.families import Family
from lsqcore._core.robust.losses import Loss
from lsqcore._errors import TooFewRowsError
from lsqcore._inputs.columns import to_floats
from lsqcore._inputs.factors import MASKED, Labelled
from lsqcore._inputs.offsets import Offset
from lsqcore._inputs.rows import RowError, check_values, no_rows_error, usable_rows
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.sources import Source, extremes
from lsqcore._results.links import linear_of
from lsqcore._types import Flags, Floats

_RANGES = {
    Loss.POISSON: "counts or rates, which are not negative",
    Loss.BINOMIAL: "shares from 0 to 1, with the numbers of trials as weights",
    Loss.GAMMA: "positive values",
}


def link_name(loss: Loss) -> str:
    return "logit" if loss == Loss.BINOMIAL else "log"


def link_of(loss: Loss, mean: Any) -> Any:
    return linear_of(link_name(loss), mean)


def _in_range(loss: Loss, y: Any) -> Any:
    above = y > 0 if loss == Loss.GAMMA else y >= 0
    return above & (y <= 1 if loss == Loss.BINOMIAL else y < np.inf)


def check_range(loss: Loss, y: Floats, table: Table, name: str) -> None:
    """Raise for the first finite `y` that the family cannot give."""
    if (bad := ~_in_range(loss, y) & np.isfinite(y)).any():
        row, takes = int(bad.argmax()), f"family={loss.name.lower()!r} takes {_RANGES[loss]}"
        raise RowError.of(f"{name} is {y[row]:g} at {{}}, and {takes}", table, row)


def _as_vector(part: Any) -> Floats:
    values = to_floats(part) if isinstance(part, Source) else part
    return np.ascontiguousarray(values, np.float64).reshape(-1)


def read_outcomes(table: Table, schema: Schema, loss: Loss, offset: Offset | None) -> Family:
    """For a table of one target. Unusable rows weigh 0."""
    if not table.n_rows:
        raise no_rows_error(table)
    y, weights = _as_vector(table.targets[0]), None
    has_masks = any(getattr(part, "mask", None) is not None for part in table.inputs)
    checked = table.inputs if has_masks or table.drop_nan else ()
    usable = usable_rows(table.changed(checked))
    offsets = None if offset is None else _usable_offsets(table, offset.rows, usable)
    is_whole = np.count_nonzero(usable) == len(usable)
    if table.weights is not None:
        weights = _as_vector(table.weights)
    if not is_whole:
        y, weights = (
            np.where(usable, y, 1.0),
            np.where(usable, 1.0 if weights is None else weights, 0),
        )
    is_sound = weights is None or all(0 <= end < np.inf for end in extremes(weights))
    if not (is_sound and all(_in_range(loss, end) for end in extremes(y))):
        check_range(loss, y, table, schema.target_argument)
        check_values(table, schema)
    return Family(loss, y, weights, offsets)


def _usable_offsets(table: Table, offset: Source, usable: Flags) -> Floats:
    """Takes the rows that have none out of `usable`."""
    offsets = _as_vector(offset)
    if offset.mask is not None:
        usable &= ~offset.mask
    if np.count_nonzero(finite := np.isfinite(offsets)) == len(offsets):
        return offsets
    if table.drop_nan:
        usable &= ~np.isnan(offsets)
    if (bad := usable & ~finite).any():
        row = int(bad.argmax())
        hint = "missing='drop'" if np.isnan(offsets[row]) else "a weight of 0"
        message = f"offset is {offsets[row]} at {{}}: {hint} leaves such a row out"
        raise RowError.of(message, table, row)
    return np.where(finite, offsets, 0)


def without_certain_levels(family: Family, factors: Sequence[Labelled]) -> Family:
    """Leave out each level whose y is all 0, or all 1 for shares.

    Its effect is infinite, which fits its rows exactly and leaves them no say in the slopes.
    """
    y, weights = family.y, family.weights
    signs = [] if family.loss == Loss.GAMMA else [y > 0] + [y < 1] * (family.loss == Loss.BINOMIAL)
    used = given = np.ones(len(y), bool) if weights is None else weights > 0
    while True:
        before = used
        for factor, sign in product(factors, signs):
            seen = np.zeros(len(factor.labels) - MASKED, bool)
            seen[factor.codes[sign & used]] = True
            if not seen[:MASKED].all():
                used = used & seen[factor.codes]
        if len(signs) < 2 or np.array_equal(used, before):
            break
    if not used.any():
        raise TooFewRowsError("the absorbed effects fit every row exactly, so none is left")
    if np.array_equal(used, given):
        return family
    return Family(
        family.loss, y, np.where(used, 1.0 if weights is None else weights, 0), family.offsets
    )
