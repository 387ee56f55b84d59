"""The triangle: all that a linear fit needs to know about any number of rows."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsqcore._core.linear.tile import Basis
from lsqcore._storage import stored
from lsqcore._types import Array, Floats


@stored("factor")
@dataclass(frozen=True, eq=False, repr=False)
class Factor:
    """[R | Q'Y] of the weighted [terms | targets], in the frame of _core/linear/tile.pxd.

    With a constant, row 0 holds the means and r[1:, 1:] is the factor of the centred problem.
    """

    r: Floats
    #: For each target, the squares that no term can explain.
    rss: Floats
    has_constant: bool
    nobs: int
    weight_sum: float
    log_weight_sum: float
    root_scale: float
    basis: int
    #: For the inputs, then the targets.
    scales: Floats
    offsets: Floats
    #: For the inputs.
    stretches: Floats
    origins: Floats

    @classmethod
    def of(cls, parts: dict[str, Any], has_constant: bool) -> "Factor":
        """From the core's unpacked results."""
        shared = {name: parts[name] for name in cls.__dataclass_fields__ if name in parts}
        for name in "rss", "scales", "offsets", "stretches", "origins":
            shared[name] = shared[name].copy()
        r = np.concatenate([parts["root"], parts["beta"]]).T
        return cls(r=r, has_constant=has_constant, **shared)

    def merge(self, other: "Factor") -> "Factor":
        """The factor of the rows of both, which must have the same terms."""
        return merge_factors([self, other])


def merge_factors(factors: list[Factor], powers: Array | None = None) -> Factor:
    """The factor of all their rows. Polynomials in frames of their own need their `powers`."""
    if powers is not None:
        from lsqcore._linear.reframing import with_one_range

        factors = with_one_range(factors, powers)
    factors = in_one_frame(factors)
    p = len(factors[0].r)
    stacked = np.concatenate([factor.r for factor in factors])
    r = np.asarray(np.linalg.qr(stacked, mode="r"))
    return dataclasses.replace(
        factors[0],
        r=r[:p] * np.where(np.diagonal(r)[:p, None] < 0, -1.0, 1.0),
        rss=sum(factor.rss for factor in factors) + np.sum(r[p:, p:] ** 2, axis=0),
        nobs=sum(factor.nobs for factor in factors),
        weight_sum=sum(factor.weight_sum for factor in factors),
        log_weight_sum=sum(factor.log_weight_sum for factor in factors),
    )


def in_one_frame(factors: list[Factor]) -> list[Factor]:
    """The same factors in a frame that suits all their rows together."""
    first = factors[0]
    m, p = len(first.stretches), len(first.r)
    # Columns of r that are an input or a target, and their entries in the frame.
    fixed = 0 if first.basis == Basis.COLUMNS else m
    free = slice(p - m + fixed, None)
    root_scale = min(factor.root_scale for factor in factors)
    scales = np.min([_scales_in_use(f, free, fixed) for f in factors], axis=0)
    scales = np.where(np.isinf(scales), 1, scales)
    origins = np.append(first.origins, np.zeros(len(first.rss)))[fixed:]
    moved = []
    for factor in factors:
        weight = root_scale / factor.root_scale
        with np.errstate(over="ignore"):  # only a column of zeros is scaled up
            ratio = np.minimum(scales / factor.scales[fixed:], 1)
        r = factor.r * weight
        r[:, free] *= ratio
        own = np.append(factor.origins, np.zeros(len(first.rss)))[fixed:]
        moved.append((factor, r, weight, ratio, factor.offsets[fixed:] * ratio, own - origins))
    offsets = moved[0][4]
    if first.has_constant:  # recentre on the overall mean
        sums = sum(
            r[0, 0] * (r[0, free] + r[0, 0] * ((own - offsets) + later * scales))
            for _, r, _, _, own, later in moved
        )
        offsets = offsets + sums / sum(r[0, 0] ** 2 for _, r, *_ in moved)
    framed = []
    for factor, r, weight, ratio, own, later in moved:
        r[0, free] += r[0, 0] * ((own - offsets) + later * scales)
        shift = 2 * factor.nobs * (np.log(root_scale) - np.log(factor.root_scale))
        framed.append(
            dataclasses.replace(
                factor,
                r=r,
                rss=factor.rss * (weight * ratio[m - fixed :]) ** 2,
                weight_sum=factor.weight_sum * weight**2,
                log_weight_sum=float(factor.log_weight_sum + shift),
                root_scale=root_scale,
                scales=np.append(first.scales[:fixed], scales),
                offsets=np.append(first.offsets[:fixed], offsets),
                origins=first.origins,
            )
        )
    return framed


def _scales_in_use(factor: Factor, free: slice, fixed: int) -> Floats:
    """Infinite for a column of zeros, whose scale was arbitrary."""
    in_use = factor.r[:, free].any(axis=0) | (factor.offsets[fixed:] != 0)
    in_use[-len(factor.rss) :] |= factor.rss != 0
    return np.where(in_use, factor.scales[fixed:], np.inf)
