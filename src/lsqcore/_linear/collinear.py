"""The solution of least norm, where columns are collinear or outnumber the rows.

Rank is judged in the frame, where units and offsets play no part. Only the choice among the
solutions that fit equally well is made in the user's units.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from lsqcore._core.linear.evaluation import Framed
from lsqcore._core.linear.fitting import survey_table
from lsqcore._core.linear.solver import NOISE_ROUNDINGS
from lsqcore._core.linear.survey import Outcome
from lsqcore._core.linear.table import Table
from lsqcore._core.linear.tile import Terms
from lsqcore._results.statistics import exponent_of
from lsqcore._types import Array, Flags, Floats

_EPS = np.finfo(float).eps


def reduce_wide(table: Table, terms: Terms) -> tuple[int, dict[str, Any]]:
    """What the core reports for a deficient problem, with the rows themselves in place of R."""
    outcome, parts = survey_table(table, terms)
    if outcome != Outcome.SOLVED:
        return outcome, parts
    frame = (parts[name] for name in ("basis", "scales", "offsets", "stretches", "root_scale"))
    rows, m, p = Framed(terms, *frame).matrix(table), table.n_inputs, terms.n_terms
    norms = np.sqrt(np.einsum("ij,ij->j", rows[:, :p], rows[:, :p]))
    noise = NOISE_ROUNDINGS * _EPS * norms
    if p > m:
        noise[1:] += _EPS * np.abs(parts["offsets"][:m]) * norms[0] / 2
        # One reflection leaves the constant in the first row alone, as it is in R.
        mirror = rows[:, 0] / norms[0]
        mirror[0] += 1
        rows = blas.dger(-1 / mirror[0], mirror, mirror @ rows, a=rows, overwrite_a=True)
    parts |= {"root": rows[:, :p].T, "beta": rows[:, p:].T, "noise": noise}
    return outcome, parts | {"rss": np.zeros(table.n_targets)}


def least_norm(parts: dict[str, Any], intercept: bool) -> tuple[Floats, dict[str, Any]]:
    """The coefficients (targets, terms), and the results of a solved problem."""
    first, m = int(intercept), len(parts["stretches"])
    factor, projected, noise = parts["root"].T, parts["beta"].T, parts["noise"][first:]
    noise = np.where(noise > 0, noise, 1)
    # In units of each column's noise, anything smaller than 1 is rounding.
    q, r, order = _pivoted_qr(factor[first:, first:] / noise)
    inverse = _invert_independent(r, parts["nobs"] - first)
    rank = len(inverse)
    targets = q[:, :rank].T @ projected[first:]
    leftover = projected[first:] - q[:, :rank] @ targets
    rss = parts["rss"] + np.sum(leftover**2, axis=0) * (parts["nobs"] > rank + first)

    shares = inverse @ r[:rank, rank:]  # each dependent column, in terms of the independent ones
    shares_noise = np.linalg.norm(inverse, axis=1)[:, None] * np.hypot(
        1, np.linalg.norm(shares, axis=0)
    )
    shares[np.abs(shares) < np.minimum(shares_noise, 0.1 * np.abs(shares).max(0, initial=0))] = 0
    shares[:, np.linalg.norm(r[:rank, rank:], axis=0) < 1] = 0
    exponents = exponent_of(parts["scales"][:m])
    slopes_root = np.empty((m, rank))
    slopes_root[order] = _spread_over_dependents(shares, inverse, noise[order], exponents[order])
    undetermined = np.ones(m, bool)
    undetermined[order[:rank]] = shares.any(axis=1)

    beta, root = slopes_root @ targets, slopes_root
    coef = np.ldexp(beta, exponents[:, None] - exponent_of(parts["scales"][m:]))
    if intercept:
        pivot, means = factor[0, 0], factor[0, 1:] / factor[0, 0]
        shifts = parts["offsets"][:m] + parts["origins"] * parts["scales"][:m]
        constant = projected[0] / pivot - means @ beta + parts["offsets"][m:]
        coef = np.vstack([(constant - shifts @ beta) / parts["scales"][m:], coef])
        beta = np.vstack([constant, beta])
        root = np.zeros((m + 1, rank + 1))
        root[0, 0], root[0, 1:], root[1:, 1:] = 1 / pivot, -means @ slopes_root, slopes_root
        moves = _moves_intercept(((means + shifts) / noise)[order], shares, shares_noise, pivot)
        undetermined = np.append(moves, undetermined)
    tss = rss + np.sum(targets**2, axis=0)
    found = {"beta": beta.T, "root": root, "rss": rss, "tss": tss, "undetermined": undetermined}
    return coef.T, parts | found | {"rank": rank + first}


def _pivoted_qr(a: Floats) -> tuple[Floats, Floats, Array]:
    """SciPy's economic QR, without the wrappers that take most of its time on small matrices."""
    size, room = min(a.shape), 64 * (a.shape[1] + 2)
    if size == 0:
        return a[:, :0], a[:0], np.arange(a.shape[1])
    packed, order, tau, _, _ = lapack.dgeqp3(a, room)
    return lapack.dorgqr(packed[:, :size], tau, room)[0], np.triu(packed[:size]), order - 1


def _count_independent(r: Floats) -> int:
    return len(_invert_independent(r, len(r)))


def _invert_independent(r: Floats, most: int) -> Floats:
    """Inverts the leading columns of a pivoted R that stand clear of the noise in earlier ones."""
    rank = min(int(np.count_nonzero(np.abs(r.diagonal()) > 1)), most)
    inverse = lapack.dtrtri(r[:rank, :rank])[0] if rank else r[:0, :0]
    lost = np.flatnonzero(np.linalg.norm(inverse, axis=0) > 1)
    return inverse[: lost[0], : lost[0]] if len(lost) else inverse


def _spread_over_dependents(
    shares: Floats, basic: Floats, noise: Floats, exponents: Array
) -> Floats:
    """From solutions that use the independent columns alone to those of least norm.

    Solves [I | shares] @ (noise * beta) = basic for the least |beta * 2**exponents|. Each group
    of related columns is solved apart, so that rounding cannot leak between very different units.
    """
    rank, free = shares.shape
    beta = np.vstack([basic, np.zeros((free, rank))]) / noise[:, None]
    for group in _related_columns(shares != 0):
        rows, dependents = group[group < rank], group[group >= rank]
        units = np.ldexp(1.0, np.maximum(exponents[group].min() - exponents[group], -900))
        constraints = np.hstack([np.eye(len(rows)), shares[rows[:, None], dependents - rank]]).T
        constraints *= (noise[group] * units)[:, None]
        # Largest rows first and pivoted columns keep each row's own precision.
        by_size = np.argsort(-np.abs(constraints).max(axis=1), kind="stable")
        q, r, pivots = _pivoted_qr(constraints[by_size])
        solved = q @ blas.dtrsm(1, r, basic[rows[pivots]], trans_a=True)
        beta[group[by_size]] = solved * units[by_size, None]
    return beta


def _related_columns(linked: Flags) -> list[Array]:
    """Groups of two or more columns that some dependency joins."""
    groups, left = [], linked.any(axis=1)
    while left.any():
        rows, dependents = np.zeros(len(linked), bool), np.zeros(linked.shape[1], bool)
        reached = linked[left.argmax()]
        while reached.any():
            dependents |= reached
            added = linked[:, reached].any(axis=1) & ~rows
            rows |= added
            reached = linked[added].any(axis=0) & ~dependents
        groups.append(np.flatnonzero(np.concatenate([rows, dependents])))
        left &= ~rows
    return groups


def _moves_intercept(means: Floats, shares: Floats, shares_noise: Floats, root_n: float) -> bool:
    """Whether some dependency involves the constant, judged against its own rounding."""
    rank = len(shares)
    change = means[rank:] - means[:rank] @ shares
    blur = np.abs(means[:rank]) @ np.where(shares != 0, shares_noise, 0)
    return bool(np.any(np.abs(change) > blur + (1 + np.abs(shares).sum(axis=0)) / abs(root_n)))
