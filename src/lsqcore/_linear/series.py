"""An N-D `y`: series with the same inputs, each with its own gaps and weights."""

import dataclasses
from typing import Any, NamedTuple, NoReturn

import numpy as np

from lsqcore._core.linear.fitting import solve_table, survey_table, unpack
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.linear.table import Table, Weighting
from lsqcore._core.linear.tile import Basis
from lsqcore._core.many.batch import Batch
from lsqcore._core.many.members import Members
from lsqcore._core.many.series import fit_series, precise_terms
from lsqcore._inputs.rows import check_values, chunks, no_rows_error, usable_rows
from lsqcore._inputs.tables import Dataset, Transposed, one_series
from lsqcore._linear.members import LaneFrame, MemberModel, collect, new_batch, solve_pending
from lsqcore._linear.models import LinearModel
from lsqcore._linear.solving import as_solution, has_separate_gaps, noise_of, solve_shared
from lsqcore._results.model import Model
from lsqcore._results.solution import Solution
from lsqcore._types import Array, Floats

#: Fewer series do not repay the preparation of the lanes.
_FEWEST_FOR_LANES = 32
#: Rows times terms. Past this, one series is work enough for the single solver.
_LARGEST_FOR_LANES = 1 << 17
_MOST_TERMS_FOR_LANES = 48
#: As in the single solver, which refines past this.
_WORST_CONDITION = 100


class _Design(NamedTuple):
    """The terms at the rows that the inputs and any shared weights allow."""

    frame: LaneFrame
    used: Array
    #: High and low parts.
    terms: Floats
    weights: Floats


def solve_series(data: Dataset, model: LinearModel) -> tuple[Model, Solution]:
    """The fit of each series on its own usable rows, and the model that evaluates it."""
    evaluator, solution = _solve_as_read(data, model)
    if data.transposed is not None:
        coef = data.transposed.restore(solution.coef)
        solution = Solution.deferred(coef, _restored, solution, data.transposed)
    return evaluator, solution


def _restored(coef: Floats, solution: Solution, transposed: Transposed) -> Solution:
    fields: dict[str, Any] = {
        field.name: transposed.restore(value)
        for field in dataclasses.fields(solution)
        if np.ndim(value := getattr(solution, field.name)) > field.metadata["dims"]
    }
    return dataclasses.replace(solution, **fields)


def _solve_as_read(data: Dataset, model: LinearModel) -> tuple[Model, Solution]:
    table, p = data.table, model.terms.n_terms
    if table.n_rows == 0:
        raise no_rows_error(table)
    if table.n_targets == 0:
        raise ValueError("y has no series to fit")
    design = factor = None
    if (
        table.n_targets >= _FEWEST_FOR_LANES
        and 0 < p <= min(_MOST_TERMS_FOR_LANES, table.n_rows)
        and table.n_rows * p <= _LARGEST_FOR_LANES
    ):
        design = _read_design(table, model)
    if design is not None and data.noise is None:
        factor = _factorise(design)
    if data.noise is not None:
        table = Table(table.inputs, table.targets, *data.noise, table.drop_nan)
    elif factor is None and (solution := _solve_together(data, model)):
        return model, solution
    members = Members.series(table)
    batch = new_batch(members, model, centres=False)
    shared = None if design is None else _fit_in_lanes(members, model, batch, design, factor)
    if (bad := solve_pending(members, model, batch)) is not None:
        _explain(data, model, bad)
    frame = design.frame if design else LaneFrame.plain(table)._replace(basis=model.terms.basis)
    return MemberModel(model), collect(members, batch, frame, data.batch, data.axis, shared)


def _solve_together(data: Dataset, model: LinearModel) -> Solution | None:
    """With one factorisation, unless their gaps differ or may be why they are undetermined."""
    table = data.table
    if has_separate_gaps(table):
        return None
    target = table.targets[0]
    if target.mask is None and not table.drop_nan:
        return solve_shared(data, model)
    if usable_rows(Table([target.apply(lambda a: a[:, :1])], drop_nan=table.drop_nan)).all():
        return solve_shared(data, model)
    if not 0 < model.terms.n_terms <= table.n_rows:
        return None
    outcome, coef, packed = solve_table(table, model.terms, True)
    if outcome != Outcome.SOLVED:
        return None
    return as_solution(coef, unpack(packed), noise_of(table), data.batch, data.axis)


def _read_design(table: Table, model: LinearModel) -> _Design | None:
    inputs = Table(table.inputs, (), table.weights, table.weighting, table.drop_nan)
    outcome, found = survey_table(inputs, model.terms)
    if outcome != Outcome.SOLVED or found["root_scale"] != 1:
        return None
    pieces = [(values[:, -1], usable) for _, values, usable in chunks(inputs)]
    given, usable = map(np.concatenate, zip(*pieces, strict=True))
    weights = given[usable] ** -2 if table.weighting == Weighting.SIGMAS else given[usable]
    terms = np.compress(usable, precise_terms(inputs, model.terms, found), axis=1)
    frame = LaneFrame(*(found[name] for name in LaneFrame._fields[:5]))
    # The lanes apply the scales as plain factors, whose products must stay in range.
    degree = 1 if model.terms.powers is None else model.terms.powers.sum(axis=1).max()
    if degree * np.abs(np.log2(frame.scales)).max(initial=0) > 400 or not weights.all():
        return None
    return _Design(frame, np.flatnonzero(usable), terms, weights)


def _least_norm(design: _Design) -> float:
    return 0.25 if design.frame.basis == Basis.CHEBYSHEV else 0.0


def _shifts(design: _Design) -> Floats:
    """What the frame took off each term."""
    shifts = np.zeros(design.terms.shape[-1])
    if design.frame.basis == Basis.COLUMNS:
        shifts[len(shifts) - len(design.frame.offsets) :] = design.frame.offsets
    return shifts


def _factorise(design: _Design) -> tuple[Floats, Floats] | None:
    """Q and the inverse of R, or None if the single solver would refine or drop a term."""
    q, r = np.linalg.qr(design.terms[0] * np.sqrt(design.weights)[:, None])
    if len(r) < r.shape[1] or not np.diagonal(r).all():
        return None
    signs, size = np.sign(np.diagonal(r)), np.sqrt(design.weights.sum())
    norms = np.maximum(np.linalg.norm(r, axis=0), _least_norm(design) * size)
    norms = np.maximum(norms, 1e-12 * np.abs(_shifts(design)) * size)
    with np.errstate(all="ignore"):
        root = np.triu(np.linalg.inv(r)) * signs
        condition = np.linalg.norm(norms[:, None] * root)
    return (np.ascontiguousarray(q * signs), root) if condition <= _WORST_CONDITION else None


def _fit_in_lanes(
    members: Members,
    model: LinearModel,
    batch: Batch,
    design: _Design,
    factor: tuple[Floats, Floats] | None,
) -> Floats | None:
    """Returns the record that the series without gaps share."""
    batch.set_frame(design.frame.to_user(model), _shifts(design), _least_norm(design))
    if factor is None:
        fit_series(members, batch, design.used, design.terms)
        return None
    (q, root), weights = factor, design.weights
    norms = weights @ design.terms[0] ** 2
    shared = weights, np.sqrt(weights), q, root, norms, weights.sum(), (norms @ root**2).sum()
    fit_series(members, batch, design.used, design.terms, shared)
    sums = [weights.sum(), np.log(weights).sum()] if batch.weighted else []
    return np.concatenate([[len(weights), *sums], *(row[j:] for j, row in enumerate(root))])


def _explain(data: Dataset, model: LinearModel, series: int) -> NoReturn:
    shape, axes = data.transposed or (data.batch, range(len(data.batch)))
    where = [int(np.unravel_index(series, shape)[i]) for i in axes]
    name = f"column {series} of y" if len(where) == 1 and not data.axis else f"series {where} of y"
    check_values(one_series(data, series), dataclasses.replace(model.schema, target_argument=name))
    raise ValueError("the data holds a value that is not finite, or changed during the fit")
