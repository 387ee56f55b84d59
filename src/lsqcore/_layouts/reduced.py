"""Any number of rows, reduced to their triangle and what a Fit needs to know of them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from lsqcore._core.data.table import Weighting
from lsqcore._design.models import Columns, LinearModel
from lsqcore._design.problems import unpenalised
from lsqcore._errors import muted
from lsqcore._inputs.tables import Dataset
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._results.fit import Fit
from lsqcore._solve.factor import Factor, merge_factors
from lsqcore._solve.plain import check_shared_rows, factorise, noise_of, solve_factor
from lsqcore._solve.rescaling import in_plain_powers
from lsqcore._storage import stored

F = TypeVar("F", bound=Fit)
#: As from `noise_of`.
Noise = tuple[int, float | None]


@stored("reduced rows")
@dataclass(frozen=True, eq=False, repr=False)
class Reduced:
    model: LinearModel
    factor: Factor
    noise: Noise
    #: The shape of the series in y.
    batch: tuple[int, ...]

    @classmethod
    def of(cls, data: Dataset, model: LinearModel) -> Self | None:
        """None if no row is usable."""
        table, p = data.table, model.terms.n_terms
        if p == 0 or table.n_targets == 0:
            raise ValueError("there is nothing to fit: no terms, or no series in y")
        if p > LARGEST_TRIANGLE:
            raise ValueError(f"{p:,} coefficients are past the limit of {LARGEST_TRIANGLE:,}")
        check_shared_rows(table)
        factor = factorise(table, model)
        return None if factor is None else cls(model, factor, noise_of(table), data.batch)

    @classmethod
    def behind(cls, fit: Fit) -> Self | None:
        """The rows of a plain least-squares fit, or None if it has lost their triangle."""
        model, found = fit._model, fit._solution
        if not isinstance(model, Columns) or found.undetermined is not None or found.root.ndim > 2:
            return None
        p = len(found.root)
        r, beta = np.triu(np.linalg.inv(found.root)), found.beta.reshape(-1, p).copy()
        levels = beta[:, 0] * model.intercept  # as offsets, they leave small numbers in r
        beta[:, 0] -= levels
        same = [
            "nobs",
            "weight_sum",
            "log_weight_sum",
            "root_scale",
            "basis",
            "stretches",
            "origins",
        ]
        factor = Factor(
            r=np.hstack([r, r @ beta.T]),
            rss=np.ravel(found.rss),
            has_constant=model.intercept,
            scales=np.append(found.scales, found.target_scale),
            offsets=np.append(found.offsets, levels),
            **{name: getattr(found, name) for name in same},
        )
        return cls(model, factor, (found.weighting, found.common_noise), fit.shape)

    def within(self, model: LinearModel) -> Self:
        """The same rows for a model that leaves out some first categories or B-splines."""
        ours, factor = self.model, self.factor
        if model.names == ours.names:
            return dataclasses.replace(self, model=model)
        names = (getattr(m, "core_inputs", m.schema.inputs) for m in (model, ours))
        inputs, terms = _places(*names), _places(model.names, ours.names)
        return dataclasses.replace(self, model=model, factor=_of_terms(factor, terms, inputs))

    def fit(self, kind: type[F], axis: int = 0) -> F:
        if self.model.schema.penalised:
            return self.within(unpenalised(self.model)).fit(kind, axis)
        try:
            solution = solve_factor(self.factor, self.model, self.noise, self.batch, axis)
        except ValueError:
            if not self._is_collinear_as_columns():
                raise
            return self._as_columns().fit(kind, axis)
        return kind._of(self.model, solution)

    def penalised(self, alpha: Any, net: Any = None, axis: int = 0) -> Fit:
        """A ridge, or with `net` a lasso or elastic net."""
        from lsqcore._penalties.factors import penalise_factor
        from lsqcore._penalties.results import Layout

        rows = self._as_columns()
        layout = Layout(rows.model, rows.noise, rows.batch, axis)
        return penalise_factor(rows.factor, layout, alpha, net)

    def _as_columns(self) -> Self:
        if (powers := self.model.terms.powers) is None:
            return self
        model: Any = self.model
        return dataclasses.replace(
            self,
            model=dataclasses.replace(model, as_columns=True),
            factor=in_plain_powers(self.factor, powers),
        )

    def _is_collinear_as_columns(self) -> bool:
        """Whether a polynomial basis of several inputs is collinear, as a flag's powers are."""
        powers = self.model.terms.powers
        if powers is None or powers.shape[1] == 1 or not hasattr(self.model, "basis"):
            return False
        rank = np.linalg.matrix_rank(self.factor.r[:, : len(powers)], rtol=1e-11)
        with muted():  # a lower rank would mean that plain powers lose digits that matter here
            return bool(len(powers) > rank <= np.max(self._as_columns().fit(Fit).rank))


def _of_terms(factor: Factor, terms: list[int], inputs: list[int]) -> Factor:
    """The factor of only these terms, which use only these inputs."""
    p, targets = len(terms), np.arange(-len(factor.rss), 0)
    r = np.asarray(np.linalg.qr(factor.r[:, [*terms, *targets]], "r"))
    r[:p] *= np.where(r.diagonal()[:p] < 0, -1, 1)[:, None]
    return dataclasses.replace(
        factor,
        r=r[:p],
        rss=factor.rss + np.square(r[p:, p:]).sum(axis=0),
        scales=factor.scales[[*inputs, *targets]],
        offsets=factor.offsets[[*inputs, *targets]],
        stretches=factor.stretches[inputs],
        origins=factor.origins[inputs],
    )


def _places(some: Sequence[str], every: Sequence[str]) -> list[int]:
    """Where these names are among those, which hold them in the same order."""
    rest = enumerate(every)
    return [next(i for i, name in rest if name == wanted) for wanted in some]


def join(*parts: Reduced | None) -> Reduced | None:
    """All their rows together. The parts must have the same terms."""
    given = [part for part in parts if part is not None]
    if len(given) < 2:
        return given[0] if given else None
    first, noises = given[0], {part.noise for part in given}
    if other := {part.batch for part in given} - {first.batch}:
        raise ValueError(
            f"y has series of shape {first.batch} in some rows, {other.pop()} in others"
        )
    kinds = {weighting for weighting, _ in noises}
    if Weighting.SIGMAS in kinds and len(kinds) > 1:
        raise ValueError("some rows have sigma and others do not; give it for all, or for none")
    factor = merge_factors([part.factor for part in given], first.model.terms.powers)
    noise = first.noise if len(noises) == 1 else (max(kinds), None)
    return Reduced(first.model, factor, noise, first.batch)
