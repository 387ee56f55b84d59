"""The data and the model of any call that takes a matrix X."""

from lsqcore._inputs.tables import Dataset, Options, matrix_data
from lsqcore._linear.models import Columns, LinearModel
from lsqcore._types import Data


def matrix_problem(
    X: Data, y: Data, options: Options, intercept: bool, basis: None = None, axis: int = 0
) -> tuple[Dataset, LinearModel]:
    data = matrix_data(X, y, options, axis, centred=intercept)
    return data, Columns(data.table.schema, bool(intercept))
