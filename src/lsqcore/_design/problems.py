"""The data and the model of any call that takes a matrix X."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from lsqcore._core.data.table import Table, plain_table
from lsqcore._design.coding import coded_for, recoded
from lsqcore._design.models import Columns, LinearModel, array_model
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.tables import Dataset, Options, matrix_data, plain_series_data
from lsqcore._limits import LARGEST_TRIANGLE, check_columns
from lsqcore._types import Data

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis


def matrix_problem(
    X: Data,
    y: Data,
    options: Options,
    intercept: bool,
    basis: "Basis | None" = None,
    axis: Axis = 0,
    *,
    as_columns: bool = False,
    penalised: bool = False,
    by_codes: bool = False,
) -> tuple[Dataset, LinearModel]:
    """With a basis, `model.basis` is that basis with its ranges settled, for use on other rows.

    The core works a polynomial basis in Chebyshev terms. With `as_columns` the table's inputs
    are always the user's terms themselves, which is what a penalty or a gradient step needs.
    A solver that works `by_codes` takes categories past the limit of a triangle.
    """
    intercept = intercept or options.absorbs  # effects replace it, whether or not it is asked for
    if basis is None and axis == 0 and (plain := _plain_problem(X, y, options, intercept)):
        return plain
    data = matrix_data(X, y, options, axis, centred=intercept)
    if basis is None and not by_codes and data.table.schema.levels:
        check_columns(data.table.n_rows, data.table.n_inputs)
    return model_of(data, intercept, basis, as_columns, penalised)


def _plain_problem(
    X: Data, y: Data, options: Options, intercept: bool
) -> tuple[Dataset, LinearModel] | None:
    """Ordinary arrays need none of the input rules. None for anything else."""
    table = None if options.labels else plain_table(X, y, *options[:3], 2, 2)
    if table is None or table.n_inputs > LARGEST_TRIANGLE:
        return None
    model = array_model(table.n_inputs, bool(intercept))
    table.schema = model.schema
    return Dataset(table) if y.ndim == 1 else plain_series_data(table), model


def read_rows(
    X: Data, y: Data, options: Options, intercept: bool, basis: "Basis | None"
) -> tuple[Table, LinearModel]:
    """For one table whose rows are dealt out to members."""
    data, model = matrix_problem(X, y, options, intercept, basis)
    if data.table.n_targets != 1 or data.noise is not None:
        raise ValueError(f"y must have one value for each row, not {data.table.n_targets}")
    return data.table, model


def model_of(
    data: Dataset,
    intercept: bool,
    basis: "Basis | None",
    as_columns: bool = False,
    penalised: bool = False,
) -> tuple[Dataset, LinearModel]:
    """The same, for data that has been read."""
    schema, basis = coding_of(data.table.schema, intercept, basis, penalised)
    return model_as_coded(recoded(data, schema), intercept, basis, as_columns)


def coding_of(
    schema: Schema, intercept: bool, basis: "Basis | None", penalised: bool
) -> tuple[Schema, "Basis | None"]:
    """The schema and the basis, with the first columns of categories and splines kept or not."""
    constant = None if intercept else next(iter(schema.levels), None)
    if basis is not None:
        from lsqcore._design.bases.parts import choose_constant

        basis, constant = choose_constant(basis, schema, bool(intercept))
    return coded_for(schema, constant, penalised), basis


def model_as_coded(
    data: Dataset, intercept: bool, basis: "Basis | None", as_columns: bool = False
) -> tuple[Dataset, LinearModel]:
    if basis is None:
        return data, Columns(data.table.schema, bool(intercept))
    from lsqcore._design.bases.model import with_basis

    return with_basis(data, basis, bool(intercept), as_columns)


def unpenalised(model: Any) -> LinearModel:
    """The model that a plain fit has, where a penalty has this one."""
    schema = coding_of(model.schema, model.intercept, getattr(model, "basis", None), False)[0]
    return cast(LinearModel, replace(model, schema=schema))
