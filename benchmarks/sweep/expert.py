"""What an expert would write in a few lines of NumPy, for one fit or a batch of them.

`A` is (..., n, p), or (n, p) if the members share it. Anything given by row is (..., n).
"""

from typing import Any

import numpy as np
import odrpack
from scipy import linalg, optimize

Array = np.ndarray


def gram(A: Array, w: Array | None = None) -> Array:
    if w is None:
        return A.mT @ A
    if w.ndim < A.ndim:
        return (A * w[..., None]).mT @ A
    n, p = A.shape
    return (w @ (A[:, :, None] * A[:, None, :]).reshape(n, -1)).reshape(*w.shape[:-1], p, p)


def times(v: Array, M: Array) -> Array:
    return v @ M if M.ndim == 2 else (v[..., None, :] @ M)[..., 0, :]


def solve(G: Array, b: Array) -> Array:
    return np.linalg.solve(G, b.T).T if G.ndim == 2 else np.linalg.solve(G, b[..., None])[..., 0]


def weighted(A: Array, y: Array, w: Array | None = None) -> Array:
    return solve(gram(A, w), times(y if w is None else w * y, A))


def residuals(A: Array, y: Array, coef: Array) -> Array:
    return y - times(coef, A.mT)


def diagonal(M: Array) -> Array:
    return np.diagonal(M, axis1=-2, axis2=-1)


def classic_errors(A: Array, y: Array, w: Array | None = None) -> Array:
    inverse, w = np.linalg.inv(gram(A, w)), 1 if w is None else w
    r = residuals(A, y, times(times(w * y, A), inverse))
    return np.sqrt(diagonal(inverse) * np.vecdot(r, w * r)[..., None] / np.subtract(*A.shape[-2:]))


def reweighted(A: Array, y: Array, loss: str) -> Array:
    coef = weighted(A, y)
    for _ in range(100):
        sizes = np.abs(residuals(A, y, coef))
        sizes /= np.median(sizes, axis=-1, keepdims=True) / 0.6745
        if loss == "huber":
            w = 1.345 / np.maximum(sizes, 1.345)
        else:
            w = np.maximum(1 - (sizes / 4.685) ** 2, 0) ** 2
        before, coef = coef, weighted(A, y, w)
        if np.abs(coef - before).max() <= 1e-7 * np.abs(coef).max():
            break
    return coef


def scoring(family: str, A: Array, y: Array, offset: Any = 0) -> Array:
    mean = (y + y.mean(axis=-1, keepdims=True)) / 2
    eta, coef = np.log(mean / (1 - mean) if family == "binomial" else mean), 0
    for _ in range(100):
        slope = mean * (1 - mean) if family == "binomial" else mean
        target = eta - offset + (y - mean) / slope
        before, coef = coef, weighted(A, target, None if family == "gamma" else slope)
        if np.abs(coef - before).max() <= 1e-7 * np.abs(coef).max():
            break
        eta = times(coef, A.mT) + offset
        mean = 1 / (1 + np.exp(-eta)) if family == "binomial" else np.exp(eta)
    return coef


def non_negative(A: Array, y: Array) -> Array:
    lower = np.linalg.cholesky(gram(A))
    sides = solve(lower, times(y, A))
    factors = np.broadcast_to(lower.mT, sides.shape + sides.shape[-1:])
    found = [optimize.nnls(factors[i], sides[i])[0] for i in np.ndindex(sides.shape[:-1])]
    return np.reshape(found, sides.shape)


def summing_to(total: float, A: Array, y: Array) -> Array:
    inverse = np.linalg.inv(gram(A))
    coef, move = times(times(y, A), inverse), inverse.sum(axis=-1)
    return coef + move * ((total - coef.sum(axis=-1)) / move.sum(axis=-1))[..., None]


def sum_by(labels: Array, values: Array) -> Array:
    """From (..., n, p) to (..., labels, p)."""
    count, (*batch, n, p) = labels.max() + 1, values.shape
    keys = (labels + count * np.arange(np.prod(batch, dtype=int)).reshape(*batch, 1)).ravel()
    sums = [np.bincount(keys, values[..., j].ravel(), keys.size // n * count) for j in range(p)]
    return np.stack(sums, axis=-1).reshape(*batch, count, p)


def sandwich(A: Array, y: Array, cov: str, clusters: Any = None, lags: int = 0) -> Array:
    (n, p), inverse = A.shape[-2:], np.linalg.inv(gram(A))
    r = residuals(A, y, times(times(y, A), inverse))
    if cov in ("hc2", "hc3"):
        r /= (1 - np.vecdot(A @ inverse, A)) ** (0.5 if cov == "hc2" else 1)
    if cov == "cluster":
        sums = sum_by(clusters, A * r[..., None])
        meat = gram(sums) * sums.shape[-2] / (sums.shape[-2] - 1) * (n - 1) / (n - p)
    else:
        meat = gram(A, r * r)
        scores = A * r[..., None] if lags else A
        for lag in range(1, lags + 1):
            cross = scores[..., lag:, :].mT @ scores[..., :-lag, :]
            meat += (1 - lag / (lags + 1)) * (cross + cross.mT)
        meat *= n / (n - p) if cov in ("hc1", "hac") else 1
    return np.sqrt(diagonal(inverse @ meat @ inverse))


def absorbed(A: Array, y: Array, labels: Array) -> Array:
    """The slopes. The first column of `A` is the constant."""

    def within(values: Array) -> Array:
        own = np.broadcast_to(labels, values.shape[:-1])
        means = sum_by(own, values) / sum_by(own, np.ones((*own.shape, 1)))
        return values - np.take_along_axis(means, own[..., None], axis=-2)

    return weighted(within(A[..., 1:]), within(y[..., None])[..., 0])


def total_least_squares(ratio: float, A: Array, y: Array) -> Array:
    """The first column of `A` is the constant, and the others have errors of y's over `ratio`."""
    X = np.broadcast_to(A[..., 1:], (*y.shape, A.shape[-1] - 1))
    points = np.concatenate([X * ratio, y[..., None]], axis=-1)
    centre = points.mean(axis=-2, keepdims=True)
    normal = np.linalg.eigh(gram(points - centre))[1][..., 0]
    normal = normal / normal[..., -1:]
    return np.concatenate([np.vecdot(centre, normal[..., None, :]), -normal[..., :-1] * ratio], -1)


def orthogonal(model: Any, x: Array, y: Array, start: Array, sigma: float, sigma_x: float) -> Array:
    return odrpack.odr_fit(model, x, y, start, weight_x=sigma_x**-2, weight_y=sigma**-2).beta


def whitened(correlation: float, values: Array) -> Array:
    """Along the last axis, for noise that is correlated between neighbours."""
    n = values.shape[-1]
    lower = linalg.cholesky_banded(np.repeat([[1], [correlation]], n, axis=1), lower=True)
    return linalg.solve_banded((1, 0), lower, values.reshape(-1, n).T).T.reshape(values.shape)
