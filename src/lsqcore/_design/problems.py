"""The data and the model of any call that takes a matrix X."""

from typing import TYPE_CHECKING

from lsqcore._core.data.table import Table, plain_table
from lsqcore._design.models import Columns, LinearModel, array_model
from lsqcore._inputs.tables import Dataset, Options, matrix_data
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._types import Data

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis


def matrix_problem(
    X: Data,
    y: Data,
    options: Options,
    intercept: bool,
    basis: "Basis | None" = None,
    axis: int = 0,
    *,
    as_columns: bool = False,
) -> tuple[Dataset, LinearModel]:
    """With a basis, `model.basis` is that basis with its ranges settled, for use on other rows.

    The core works a polynomial basis in Chebyshev terms. With `as_columns` the table's inputs
    are always the user's terms themselves, which is what a penalty or a gradient step needs.
    """
    data = matrix_data(X, y, options, axis, centred=intercept)
    return model_of(data, intercept, basis, as_columns)


def plain_problem(
    X: Data, y: Data, options: Options, intercept: bool
) -> tuple[Table, LinearModel] | None:
    """A quicker matrix_problem for ordinary arrays and one series. None for anything else."""
    table = plain_table(X, y, *options[:3], 2)
    if table is None or table.n_inputs > LARGEST_TRIANGLE:
        return None
    model = array_model(table.n_inputs, bool(intercept))
    table.schema = model.schema
    return table, model


def model_of(
    data: Dataset, intercept: bool, basis: "Basis | None", as_columns: bool = False
) -> tuple[Dataset, LinearModel]:
    """The same, for data that has been read."""
    if basis is None:
        return data, Columns(data.table.schema, bool(intercept))
    from lsqcore._design.bases.model import with_basis

    return with_basis(data, basis, bool(intercept), as_columns)
