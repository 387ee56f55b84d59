"""Descent on a polynomial's well-conditioned terms, since plain powers of dates lose its digits."""

import dataclasses

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import TermKind
from lsqcore._core.runtime import lapack
from lsqcore._design.models import LinearModel
from lsqcore._results.solution import Solution
from lsqcore._solve.centred import Centred, from_factor
from lsqcore._solve.factor import Factor
from lsqcore._solve.plain import factorise, noise_of, solve_factor

_MOST_CONDITION = 1e11


def determined_factor(table: Table, model: LinearModel) -> Factor | None:
    """The factor of a polynomial's terms, unless the points do not determine it."""
    p = model.terms.n_terms
    factor = factorise(table, model) if table.n_rows >= p else None
    if factor is None or factor.nobs < p:
        return None
    norms = np.linalg.norm(factor.r[:, :p], axis=0)
    norms = np.maximum(norms, norms[0] * (factor.basis == TermKind.CHEBYSHEV))
    is_sound = norms.all() and lapack.cond(factor.r[:, :p] / norms) < _MOST_CONDITION
    return factor if is_sound else None


def as_columns(factor: Factor) -> Centred:
    """The problem whose columns are the terms in the factor's scaling."""
    m = len(factor.r) - factor.has_constant
    plain = dataclasses.replace(
        factor,
        basis=TermKind.COLUMNS,
        scales=np.append(np.ones(m), factor.scales[-1]),
        offsets=np.append(np.zeros(m), factor.offsets[-1]),
        stretches=np.ones(m),
        origins=np.zeros(m),
    )
    return from_factor(plain)


def as_polynomial(found: Solution, factor: Factor, table: Table, model: LinearModel) -> Solution:
    """From a solution of that problem to the same fitted values in the user's powers."""
    beta, terms = found.beta.copy(), factor.r[:, :-1]
    beta[0] -= factor.offsets[-1]
    fitted = dataclasses.replace(factor, r=np.column_stack([terms, terms @ beta]))
    exact = solve_factor(fitted, model, noise_of(table))
    return dataclasses.replace(
        exact, rss=found.rss, tss=found.tss, root=found.root, rank=found.rank
    )
