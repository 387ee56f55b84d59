"""The factor of few rows with very many targets, from the vector lanes that fit series."""

from typing import NamedTuple

import numpy as np

from lsqcore._core.batch.batch import SHARED, Batch
from lsqcore._core.batch.members import Members
from lsqcore._core.batch.series import fit_series
from lsqcore._core.batch.shared import SharedTerms
from lsqcore._core.data.table import Table
from lsqcore._core.linear.products import multiply
from lsqcore._core.linear.tile import TermKind
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel
from lsqcore._solve.factor import Factor
from lsqcore._types import Floats

_FEWEST_TARGETS, _MOST_TERMS = 256, 48


def repays_lanes(n_rows: int, n_terms: int, n_series: int) -> bool:
    """Whether series without gaps are enough to repay the orthogonal terms that the lanes need.

    The formula follows where the tiles stopped being quicker, from 300 to 30,000 rows.
    """
    fewest = (n_rows * (n_terms + 2)) ** 0.5 * (1 + n_rows * (n_terms + 4) / 80_000) - 10
    return 0 < n_terms <= min(_MOST_TERMS, n_rows) and n_series >= max(fewest, 6)


class Projections(NamedTuple):
    """Many targets, each as a combination `beta` of the terms, and the squares that this leaves."""

    #: The factor whose targets are its own terms.
    of_terms: Factor
    beta: Floats
    rss: Floats

    def factor(self) -> Factor:
        (k, p), own = self.beta.shape, self.of_terms
        columns = np.empty((p + k, p))
        columns[:p] = own.r[:, :p].T
        multiply(self.beta, columns[:p], columns[p:])
        scales = np.append(own.scales[:-p], np.full(k, own.scales[-1]))
        offsets = np.append(own.offsets[:-p], np.zeros(k))
        return own.changed(r=columns.T, rss=self.rss.copy(), scales=scales, offsets=offsets)


def project_in_lanes(table: Table, model: LinearModel) -> Projections | None:
    """None unless the targets are many, and all share one well-conditioned factor."""
    if (k := table.n_targets) < _FEWEST_TARGETS or len(table.targets) > 1:
        return None
    terms, p = model.terms, model.terms.n_terms
    if not (repays_lanes(table.n_rows, p, k) and terms.basis == TermKind.COLUMNS):
        return None
    if not ((shared := SharedTerms.of(table, terms)) and shared.factorise()):
        return None
    batch = Batch(k, table, terms, False)
    fit_series(Members.series(table), batch, shared)
    if (record := shared.record(batch.weighted)) is None or (batch.routes != SHARED).any():
        return None
    root = np.zeros((p, p))
    root[np.triu_indices(p)] = record[-p * (p + 1) // 2 :]
    r, fields = np.triu(lapack.inv(root)), batch.shared_scaling()
    fields["scales"] = np.append(fields["scales"], np.full(p, fields.pop("target_scale")))
    fields["offsets"] = np.append(fields["offsets"], np.zeros(p))
    if batch.weighted:
        fields["log_weight_sum"] = record[2]
    of_terms = Factor(
        r=np.vstack([r.T, r.T]).T,
        rss=np.zeros(p),
        has_constant=model.has_intercept,
        nobs=int(record[0]),
        weight_sum=record[int(batch.weighted)],
        **fields,
    )
    return Projections(of_terms, batch.sums[:, 2:], batch.sums[:, 0])
