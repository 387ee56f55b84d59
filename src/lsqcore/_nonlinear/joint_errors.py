"""The sandwiches of a global fit, in time and memory linear in the number of curves.

Arrays are (curves, rows, p), in terms whose columns `which` are common to all the curves. A
cluster, or a row's place in time, is common to them too.
"""

from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.runtime import lapack
from lsqcore._errors import TooFewRowsError
from lsqcore._inference.covariances import White
from lsqcore._inputs.factors import pairs_of
from lsqcore._types import Array, Flags, Floats

LEAST_SLACK = 1e-7


class Rows(NamedTuple):
    terms: Floats
    which: Array
    #: (curves, rows): the weighted residuals, and which of them count.
    residuals: Floats
    usable: Flags
    #: A robust loss's weights and second derivatives, or None where the terms are orthonormal.
    weights: Floats | None = None
    curvatures: Floats | None = None


class Sandwich(NamedTuple):
    #: (curves, p, p), in the terms.
    root: Floats
    #: The curves that rest on a row of leverage 1.
    is_unknown: Any
    test_dof: int | None


def _totalled(grams: Floats, which: Array) -> Floats:
    block: Any = slice(None), *np.ix_(which, which)
    grams[block] = grams[block].sum(axis=0)
    return grams


def _decoupled(rows: Rows, factors: Floats | None) -> tuple[Floats, Floats]:
    """Terms whose own and shared columns are orthogonal under these factors; and a matrix that
    takes their scores to a change in the parameters of the old terms.
    """
    terms, which, eye = rows.terms, rows.which, np.eye(rows.terms.shape[-1])
    if factors is None:
        return terms, eye
    is_own = ~np.isin(np.arange(len(eye)), which)
    grams = terms.mT @ (terms * factors[..., None])
    own = lapack.pinv(grams * np.outer(is_own, is_own), hermitian=True)
    mix = eye - own @ grams * ~is_own
    shared = _totalled(mix.mT @ grams @ mix, which)[0] * np.outer(~is_own, ~is_own)
    return terms @ mix, mix @ (own + lapack.pinv(shared, hermitian=True))


def _slack(rows: Rows) -> Floats:
    """1 less each row's leverage."""
    terms, outer = _decoupled(rows, rows.weights)
    leverage = np.vecdot(rows.terms @ outer, terms)
    return 1 - leverage * (1 if rows.weights is None else rows.weights)


def _by_clusters(scores: Floats, used: Flags, ways: Any) -> tuple[Floats, int]:
    """The filling, and the tests' degrees of freedom. `scores` has only the `used` rows."""
    from scipy import sparse

    if len(ways) > 2:
        raise ValueError(f"clusters takes one or two columns of labels, not {len(ways)}")
    (k, n, p), fillings, counts = scores.shape, [], []
    for way in ways if len(ways) == 1 else [*ways, pairs_of(*ways)]:
        present, codes = np.unique(way.codes[used], return_inverse=True)
        if (count := len(present)) < 2:
            raise TooFewRowsError("clusters puts all the usable rows in one cluster")
        members = sparse.csr_array((np.ones(n), (codes, np.arange(n))))
        sums = (members @ scores.swapaxes(0, 1).reshape(n, -1)).reshape(count, k, p).swapaxes(0, 1)
        fillings.append(sums.mT @ sums * (count / (count - 1)))
        counts.append(count)
    filling = fillings[0] if len(ways) == 1 else fillings[0] + fillings[1] - fillings[2]
    return filling, min(counts) - 1


def _by_lags(scores: Floats, lags: int | None) -> Floats:
    n = scores.shape[1]
    lags = min(int(4 * (n / 100) ** (2 / 9)), n - 1) if lags is None else lags
    if lags >= n:
        raise TooFewRowsError(f"lags is {lags:,}, and must be less than the {n:,} usable rows")
    totals = np.pad(scores, ((0, 0), (lags + 1, lags), (0, 0))).cumsum(axis=1)
    sums = totals[:, lags + 1 :] - totals[:, : -lags - 1]
    return sums.mT @ sums / (lags + 1)


def joint_sandwich(rows: Rows, covariance: Any) -> Sandwich:
    (terms, outer), which, nobs = _decoupled(rows, rows.curvatures), rows.which, rows.usable.sum()
    is_free: Any = rows.terms.any(axis=1)
    dof = nobs - np.delete(is_free, which, 1).sum() - is_free[:, which].any(axis=0).sum()
    scores = terms * (rows.residuals * (1 if rows.weights is None else rows.weights))[..., None]
    is_unknown, test_dof = np.zeros(len(scores), bool), None
    if isinstance(covariance, White):
        if covariance.leverage_power:
            slack = _slack(rows)[..., None]
            is_unknown |= (slack <= LEAST_SLACK).any(axis=(1, 2))
            scores *= np.where(slack > LEAST_SLACK, slack ** (-covariance.leverage_power / 2), 0)
        filling = _totalled(scores.mT @ scores, which)
        filling *= nobs / dof if covariance.corrects_dof else 1
    else:
        scores[..., which] = scores[..., which].sum(axis=0)
        used: Any = rows.usable.any(axis=0)
        scores = scores[:, used]
        if covariance.name == "cluster":
            filling, test_dof = _by_clusters(scores, used, covariance.labels.factors)
            filling *= (nobs - 1) / dof
        else:
            if hasattr(covariance, "points"):  # a point's several values share its place in time
                present, places = np.unique(covariance.points[used], return_inverse=True)
                sums = np.zeros((len(scores), len(present), scores.shape[-1]))
                np.add.at(sums.swapaxes(0, 1), places, scores.swapaxes(0, 1))
                scores, covariance = sums, covariance.windows
            filling = _by_lags(scores, covariance.lags) * (nobs / dof)
    if dof <= 0:
        return Sandwich(np.full(filling.shape, np.nan), is_unknown, test_dof)
    sizes, axes = lapack.eigh(filling)
    root = outer @ (axes * np.sqrt(np.maximum(sizes, 0))[:, None])
    return Sandwich(root, is_unknown, test_dof)
