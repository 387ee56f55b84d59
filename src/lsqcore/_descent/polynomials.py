"""Descent on a polynomial's well-conditioned terms, since plain powers of dates lose its digits."""

import dataclasses

import numpy as np

from lsqcore._core import lapack
from lsqcore._core.linear.table import Table
from lsqcore._core.linear.tile import Basis
from lsqcore._linear.centred import Centred, from_factor
from lsqcore._linear.factor import Factor
from lsqcore._linear.models import LinearModel
from lsqcore._linear.solving import factorise, noise_of, solve_factor
from lsqcore._results.solution import Solution

_MOST_CONDITION = 1e11


def determined_factor(table: Table, model: LinearModel) -> Factor | None:
    """The factor of a polynomial's terms, unless the points do not determine it."""
    p = model.terms.n_terms
    factor = factorise(table, model) if table.n_rows >= p else None
    if factor is None or factor.nobs < p:
        return None
    norms = np.linalg.norm(factor.r[:, :p], axis=0)
    norms = np.maximum(norms, norms[0] * (factor.basis == Basis.CHEBYSHEV))
    is_sound = norms.all() and lapack.cond(factor.r[:, :p] / norms) < _MOST_CONDITION
    return factor if is_sound else None


def as_columns(factor: Factor) -> Centred:
    """The problem whose columns are the terms in the factor's frame."""
    m = len(factor.r) - factor.has_constant
    plain = dataclasses.replace(
        factor,
        basis=Basis.COLUMNS,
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
