"""Two-stage least squares on rows, with any solver, covariance and absorbed effects."""

from collections.abc import Sequence
from functools import partial

from lsqcore._core.data.table import Table
from lsqcore._design.models import Columns, LinearModel, array_model
from lsqcore._errors import muted
from lsqcore._inference.covariances import CLASSIC, Covariance
from lsqcore._inputs.factors import Labelled
from lsqcore._inputs.instruments import Instruments
from lsqcore._limits import check_columns
from lsqcore._methods.absorbed import warn_of_absorbed_rank
from lsqcore._results.solution import Solution
from lsqcore._solve.effects.absorption import Absorption
from lsqcore._solve.effects.rows import Rows, without_target
from lsqcore._solve.solvers import Solver
from lsqcore._solve.two_stage import TwoStage
from lsqcore._types import Flags


def with_instruments(
    table: Table, model: LinearModel, instruments: Instruments
) -> tuple[Table, Columns]:
    """The table and the model of the terms and the instruments together."""
    parts = (*table.inputs, *instruments.sources)
    wide = Table(parts, table.targets, table.weights, table.weighting, table.drop_nan)
    check_columns(wide.n_inputs, wide.n_inputs)
    names = [
        *(
            model.schema.describe_input(j) if isinstance(model, Columns) else "X"
            for j in range(table.n_inputs)
        ),
        *["instruments"] * (wide.n_inputs - table.n_inputs),
    ]
    schema = array_model(1, True).schema.changed(variables=tuple(names), arguments=tuple(names))
    wide.schema = schema
    return wide, Columns(schema, model.has_intercept)


def fit_instrumented(
    rows: Rows,
    model: LinearModel,
    endogenous: Flags,
    factors: Sequence[Labelled],
    solver: Solver,
    covariance: Covariance,
) -> Solution:
    """`rows` have the terms of `model`, and then the instruments."""
    problem = Absorption(rows, factors) if factors else None

    def errors(found: Solution, has_target: bool) -> Solution:
        if problem is not None:
            return problem.errors(covariance, found, has_target)
        return rows.errors(
            covariance, rows.model, found, None if has_target else partial(without_target, None)
        )

    arguments = solver, rows.noise, None if covariance == CLASSIC else errors
    if problem is None:
        return TwoStage(rows.factor(), model, endogenous, 0).solve(*arguments)
    stages = TwoStage(problem.factor, model, endogenous, problem.rank)
    with muted():
        found = stages.solve(*arguments)
    warn_of_absorbed_rank(model, found)
    finished = problem.finish(found.changed(beta=stages.padded(found.beta)))
    return finished.changed(beta=found.beta)
