"""Descent on a polynomial's well-conditioned terms, since plain powers of dates lose its digits."""

import dataclasses

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.linear.tile import TermKind
from lsqcore._design.models import LinearModel
from lsqcore._results.solution import Solution
from lsqcore._solve.centred import Centred, from_factor
from lsqcore._solve.factor import Factor, polynomial_rank
from lsqcore._solve.plain import factorise, noise_of, solve_factor


def determined_factor(table: Table, model: LinearModel) -> Factor | None:
    """The factor of a polynomial's terms, unless the points do not determine it."""
    p = model.terms.n_terms
    factor = factorise(table, model) if table.n_rows >= p else None
    return factor if factor and factor.nobs >= p and polynomial_rank(factor) == p else None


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
