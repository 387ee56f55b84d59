"""Generalised least squares: any solver, on the triangle of the whitened rows."""

from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from lsqcore._core.data.table import Table
from lsqcore._core.linear.evaluation import ScaledTerms
from lsqcore._core.linear.fitting import survey_table
from lsqcore._design.models import LinearModel, array_model
from lsqcore._design.whitening import Whitening, whitening_of
from lsqcore._inference.covariances import CLASSIC
from lsqcore._inputs.errors import NoiseMatrix
from lsqcore._inputs.rows import no_rows_error, usable_rows
from lsqcore._inputs.tables import Options
from lsqcore._methods.measurement import Measurement
from lsqcore._results.scaling import Scaling
from lsqcore._results.solution import Solution
from lsqcore._solve.factor import Factor
from lsqcore._solve.plain import factorise, noise_of, raise_for
from lsqcore._types import Data, Flags

if TYPE_CHECKING:
    from lsqcore._methods.method import Method

_ADVICE = {
    "loss": "Find the outliers with sigma, the root of its diagonal, and then mask them",
    "absorb": "Pass the labels as categorical columns of X",
}


@dataclass(frozen=True, eq=False)
class Correlated(Measurement):
    errors: NoiseMatrix
    #: By the rows that they are for. Members often have the same, or all but a few have.
    _kept: dict[bytes, Whitening] = field(default_factory=dict)

    has_factor = True

    def whitening(self, usable: Flags) -> Whitening:
        """For these rows, once they are divided by their sigmas."""
        matrix, places = self.errors.matrix, self.errors.places[usable]
        if (found := self._kept.get(key := places.tobytes())) is None:
            block, rows = np.divmod(places, matrix.shape[-1])
            matrix = matrix if matrix.ndim == 2 else matrix[block[0]]
            if len(self._kept) > 1:
                del self._kept[min(self._kept, key=len)]
            found = whitening_of(matrix, rows, self.errors.roots[places], self.name)
            self._kept[key] = found
        return found

    def for_two_parts(self) -> Self:
        """Each part has the matrix, and is independent of the other."""
        own, matrix = copy(self.errors), self.errors.matrix
        if sparse.issparse(matrix):
            own.matrix = sparse.kron(matrix, sparse.eye_array(2, dtype=matrix.dtype), "csr")
        else:
            own.matrix = np.kron(matrix, np.eye(2, dtype=matrix.dtype))
        own.places, own.roots = (2 * own.places[:, None] + [0, 1]).ravel(), own.roots.repeat(2)
        return type(self)(own)

    def factor(self, table: Table, model: LinearModel) -> Factor:
        if (p := model.terms.n_terms) == 0:
            raise ValueError("there is nothing to fit: X has no columns and intercept is False")
        if table.n_rows == 0:
            raise no_rows_error(table)
        outcome, fields = survey_table(table, model.terms)
        raise_for(outcome, table, model)
        at = Scaling(**fields)
        terms = ScaledTerms(
            model.terms, at.basis, at.scales, at.offsets, at.stretches, at.root_scale
        )
        rows, usable = terms.matrix(table), np.ones(table.n_rows, bool)
        if at.nobs < table.n_rows:
            rows = rows[usable := usable_rows(table)]
        whitening = self.whitening(usable)
        rows = whitening.whiten(rows)
        whitened = Table([rows[:, :p]], [rows[:, p:]])
        own = factorise(whitened, array_model(p, False))
        assert own is not None
        fields["log_weight_sum"] -= whitening.log_determinant
        r, rss = own.r / own.scales, own.rss / own.scales[p:] ** 2 * (len(rows) > p)
        return Factor(**fields, r=r, rss=rss, has_constant=model.has_intercept)

    def fit(self, rest: "Method", table: Table, model: LinearModel) -> Solution:
        return rest.solver.fit_factor(self.factor(table, model), model, noise_of(table), (), 0)


def read_noise_cov(given: Data, sigma_x: Data, rows: Options, rest: "Method") -> Correlated:
    if rows.weights is not None or rows.sigma is not None:
        raise ValueError("noise_cov holds each point's variance, so pass no weights or sigma")
    others = {
        "loss": rest.is_robust,
        "family": rest.family is not None,
        "cov": rest.covariance != CLASSIC,
        "absorb": rest.absorbed is not None,
        "sigma_x": sigma_x is not None,
    }
    for name in filter(others.get, others):
        raise ValueError(
            f"noise_cov cannot go with {name}, which takes each row on its own: whitening mixes "
            f"the rows, in a way that their order decides. {_ADVICE.get(name, '')}".rstrip()
        )
    return Correlated(NoiseMatrix(given))
