"""A linear call on complex data: the same layout and method, on the data's real form."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel, array_model
from lsqcore._inference.points import for_points
from lsqcore._inputs.containers import is_instance
from lsqcore._inputs.parts import interleaved, is_complex, parts_of
from lsqcore._inputs.points import Points
from lsqcore._inputs.rows import check_values, no_rows_error, usable_rows
from lsqcore._inputs.sources import Source
from lsqcore._inputs.sparse import is_sparse
from lsqcore._inputs.tables import Dataset, Options
from lsqcore._layouts.complex_fit import ComplexFit, ComplexRollingFits
from lsqcore._layouts.complex_terms import ComplexTerms, PartsModel, real_rows
from lsqcore._layouts.layout import Layout, Solved, run
from lsqcore._layouts.rolling import RollingFits
from lsqcore._methods.method import Method
from lsqcore._results.fit import Fit
from lsqcore._solve.limits import read_constraints
from lsqcore._solve.solvers import Constrained, Solver, check_dense_size
from lsqcore._types import Data, Floats, PerFit

#: From a call's data and its options for the rows to its problem.
Read = Callable[..., tuple[Dataset, LinearModel]]
#: From a problem, and how many rows it has for each of the user's, to the call's layout.
LayOut = Callable[[Dataset, LinearModel, int], Layout]


def fit_complex(
    read: Read,
    lay_out: LayOut,
    arguments: Sequence[Data],
    rows: Options,
    method: Method,
    kind: type[Fit],
) -> ComplexFit:
    _check_options(method)
    *parts, weights, sigma = map(parts_of, (*arguments, rows.weights, rows.sigma))
    (data, base), (other, _) = (
        read(*(pair[j] for pair in parts), rows.with_noise(weights[j], sigma[j])) for j in range(2)
    )
    if (n := data.table.n_rows) == 0:
        raise no_rows_error(data.table)
    check_dense_size(data.table)
    if method.covariance.name == "hac" and data.table.points and len(data.table.points[0]) > 1:
        raise ValueError("cov='hac' needs rows in the order of time, which a grid does not have")
    imag = other.table if any(map(is_complex, arguments[:-1])) else None
    terms = ComplexTerms.of(base, data.table, imag)
    form = real_rows(terms.of_tables(data.table, imag)).reshape(2 * n, -1)
    real = _real_form(data, other, form, is_complex(arguments[-1]))
    method = method._replace(
        solver=_for_parts(method.solver, terms),
        covariance=for_points(method.covariance, np.arange(n).repeat(2)),
        measurement=method.measurement and method.measurement.for_two_parts(),
    )
    own = ComplexRollingFits if kind is RollingFits else ComplexFit
    try:
        return run(_RealForm(lay_out, real, terms, data.table.points), method, own)
    except ValueError:
        for table in data.table, other.table:  # these have the user's own rows and names
            check_values(table, base.schema)
        raise


class _RealForm(Layout):
    """Any layout of the real rows, whose solution it puts in the user's terms."""

    def __init__(self, lay_out: LayOut, data: Dataset, terms: ComplexTerms, points: Any) -> None:
        self.lay_out, self.data, self.terms, self.points = lay_out, data, terms, points
        data.table.schema = (model := terms.real_model()).schema
        self.real = lay_out(data, model, 2)

    def rows_given(self) -> PerFit:
        return self.real.rows_given()

    def solve(self, method: Method) -> Solved:
        real, found = self.real.solve(method)
        model, tss = PartsModel(self.terms, real), found.tss
        if model.explains_mean:
            mean = self._constant().solve(Method(measurement=method.measurement))[1]
            ratio = (found.target_scale / mean.target_scale) * (found.root_scale / mean.root_scale)
            tss = mean.rss * ratio**2
        if self.points and (flat := found.details.weights) is not None:  # an image's
            shape, transposed = self.points
            pair = Points((), shape, bool(transposed)).arrange(flat.reshape(-1, 2).T, len(shape))
            found = found.adding(weights=np.moveaxis(pair, 0, -1).reshape(*shape[:-1], -1))
        return model, found.changed(coef=model.in_user_terms(found.coef), tss=tss)

    def _constant(self) -> Layout:
        """The two parts of the intercept alone, on the same rows."""
        old, model = self.data.table, array_model(2, False)
        constant = old.inputs[0].apply(lambda a: a[:, :2])
        if old.drop_nan:
            hidden = ~usable_rows(Table(old.inputs, drop_nan=True))
            constant = Source(constant.values, hidden[:, None].repeat(2, axis=1))
        table = Table([constant], old.targets, old.weights, old.weighting, old.drop_nan)
        table.schema = model.schema
        return self.lay_out(self.data._replace(table=table), model, 2)


def _check_options(method: Method) -> None:
    if isinstance(method.solver, Constrained) and method.solver.bounds is not None:
        raise ValueError("complex data does not go with bounds: complex numbers have no order")
    if method.family is not None:
        raise ValueError("complex data does not go with family, whose outcomes are real")
    if method.absorbed is not None:
        raise ValueError("complex data does not go with absorb: pass the labels as categories in X")


def _for_parts(solver: Solver, terms: ComplexTerms) -> Solver:
    """Each complex equality is two real ones, in the terms that are solved for."""
    if not isinstance(solver, Constrained):
        return solver
    real, imag = (
        read_constraints(
            _part_of(solver.constraints, take), terms.base.names, terms.base.has_intercept
        )
        for take in (np.real, np.imag)
    )
    rows = real_rows(real + 1j * imag).reshape(2 * len(real), -1)
    factors, wanted = rows[:, :-2], rows[:, -2]
    if (change := terms.to_user) is not None:
        factors = np.ldexp(factors, change[1]) @ change[0]
    return Constrained(None, (factors, wanted))


def _part_of(value: Any, take: Callable[[Any], Any]) -> Any:
    """In the same containers."""
    if isinstance(value, Mapping):
        return {name: _part_of(own, take) for name, own in value.items()}
    if isinstance(value, list | tuple):
        return [_part_of(own, take) for own in value]
    if is_instance(value, "pandas", "DataFrame") or is_instance(value, "pandas", "Series"):
        return value.map(take)
    if value is None or isinstance(value, str):
        return value
    return take(value.toarray() if is_sparse(value) else value)


def _real_form(data: Dataset, other: Dataset, form: Floats, has_imag: bool) -> Dataset:
    first, second, n = data.table, other.table, data.table.n_rows
    target, imag = first.targets[0], second.targets[0]
    if not has_imag:
        imag = np.zeros(np.shape(getattr(imag, "values", imag)))
    inputs = Source(form)
    if any(getattr(part, "mask", None) is not None for part in first.inputs):
        hidden = Table(first.inputs).read(0, n)[1]
        inputs = Source(form, np.broadcast_to(hidden.repeat(2)[:, None], form.shape))
    weights = None if first.weights is None else interleaved(first.weights, second.weights, n)
    table = Table(
        [inputs], [interleaved(target, imag, n)], weights, first.weighting, first.drop_nan
    )
    if data.noise is None or other.noise is None:
        return data._replace(table=table)
    return data._replace(
        table=table, noise=(interleaved(data.noise[0], other.noise[0], n), data.noise[1])
    )
