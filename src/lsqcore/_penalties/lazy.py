"""Penalties on Dask collections. alpha="cv" takes further passes on the workers."""

from itertools import pairwise
from typing import Any

import numpy as np

from lsqcore._core.batch.factors import PackedFactor
from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._errors import TooFewRowsError
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.tables import Options
from lsqcore._layouts.lazy.calls import penalised_rows
from lsqcore._layouts.lazy.layouts import ChunkedRows
from lsqcore._penalties.factors import about_constant, finish, penalise_rows
from lsqcore._penalties.folds import choose_among, factors_of, folds_of_factors, leave_each_out
from lsqcore._penalties.net import Net
from lsqcore._penalties.results import Context
from lsqcore._penalties.ridge import choose_ridge
from lsqcore._penalties.splits import Partition, Splits, chosen_rows
from lsqcore._results.fit import Fit
from lsqcore._solve.centred import find_usable, from_factor
from lsqcore._solve.factor import Factor, merge_factors, polynomial_rank
from lsqcore._types import Array, Data, Floats


def penalise_lazily(
    data: tuple[Data, Data, Options, bool, Any, Axis],
    given: Floats | None,
    candidates: Floats | None,
    net: Net | None = None,
    folds: Partition | Splits | None = None,
) -> Fit:
    """A ridge, or with `net` and `folds` an elastic net. `data` is as for penalised_rows."""
    rows = penalised_rows(*data, as_columns=given is None)
    reduced = rows.reduced
    if given is not None:
        return penalise_rows(reduced, given, net)
    if net is None or folds is None:
        problem = from_factor(reduced.factor)
        found = choose_ridge(problem, lambda visit: rows.each(visit, merge=_add), candidates)
    else:
        parts = _fold_factors(rows, folds)
        if isinstance(folds, Partition):
            problem, fold = folds_of_factors(*leave_each_out(parts), parts)
        else:
            whole = PackedFactor.of(reduced.factor)
            problem, fold = folds_of_factors(whole, parts[::2], parts[1::2])
        found = choose_among(problem, fold, net, folds, candidates)

    def rank() -> int:
        in_terms = penalised_rows(*data, as_columns=False).reduced
        return 0 if in_terms.model.terms.powers is None else polynomial_rank(in_terms.factor)

    true_rank = rank if getattr(data[4], "_has_powers", False) else None
    context = Context(reduced.model, reduced.noise, reduced.batch, reduced.axis, true_rank)
    return about_constant(finish(problem, found, context, net), reduced)


def _add(*parts: Any) -> Any:
    return sum(parts)


def _fold_factors(rows: ChunkedRows, folds: Partition | Splits) -> list[PackedFactor]:
    """Of each fold's test rows, or of each side of each split. One pass counts the rows first."""
    edges = np.cumsum([(0, 0), *rows.each(_count)], axis=0)
    if isinstance(folds, Partition):
        extras: list[Any] = [(folds, start) for start in edges[:-1, 1].tolist()]
    else:
        sides = np.array([chosen_rows(side, edges[-1, 0]) for pair in folds.pairs for side in pair])
        extras = [sides[:, start:stop] for start, stop in pairwise(edges[:, 0])]
    parts = rows.each(_factor_pieces, extras, _merge_pieces)
    if any(part is None for part in parts):
        raise TooFewRowsError("a fold has no usable rows to train on, or none to test on")
    return list(map(PackedFactor.of, parts))


def _count(table: Table, model: LinearModel) -> tuple[int, int]:
    return table.n_rows, int(np.count_nonzero(find_usable(table)))


def _factor_pieces(table: Table, model: LinearModel, extra: Any) -> list[Factor | None]:
    usable = np.flatnonzero(find_usable(table))
    if isinstance(extra, tuple):
        pieces = [usable[held] for held in extra[0].held_out_from(extra[1], len(usable))]
    else:
        pieces = [usable[side[usable]] for side in extra]
    return [_factor(table, model, piece) for piece in pieces]


def _factor(table: Table, model: LinearModel, rows: Array) -> Factor | None:
    return Factor(**factors_of(table, model, [rows])[0].fields()) if len(rows) else None


def _merge_pieces(*blocks: list[Factor | None]) -> list[Factor | None]:
    given = [[part for part in parts if part is not None] for parts in zip(*blocks, strict=True)]
    return [merge_factors(parts) if parts else None for parts in given]
