"""Polynomial factors in another scaling, so that pieces that chose their own can merge.

Each new term is a combination of the old ones, so the new R is the old R times a matrix. Towards
a wider range that matrix has entries of at most 2 for each input, and no digits are lost.
"""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from lsqcore._core.linear.tile import TermKind
from lsqcore._results.scaling import exponent_of
from lsqcore._types import Array, Flags, Floats

if TYPE_CHECKING:
    from lsqcore._solve.factor import Factor


def with_one_range(factors: list["Factor"], powers: Array, fades: bool = False) -> list["Factor"]:
    """The same factors, with their inputs in one scaling that covers them all.

    If rows fade, it covers only where their weight still lies.
    """
    m, first = powers.shape[1], factors[0]
    scales, offsets = np.array([(f.scales[:m], f.offsets[:m]) for f in factors]).swapaxes(0, 1)
    varies = np.array([_varies(factor, powers) for factor in factors])
    if first.basis == TermKind.POWERS:
        common = np.where(varies, scales, np.inf).min(axis=0)
        common = np.where(np.isinf(common), 1, common)
        return [_rescaled(factor, common, powers) for factor in factors]
    later = np.array([factor.origins - first.origins for factor in factors])
    stretches = np.array([factor.stretches for factor in factors])
    centres, reaches = offsets / scales + later, varies / stretches / scales
    if fades:
        centre, reach = _weighted_range(factors, centres, reaches, powers)
        stays = reach == 0
    else:
        low, high = (centres - reaches).min(axis=0), (centres + reaches).max(axis=0)
        centre, reach = low / 2 + high / 2, high / 2 - low / 2
        # Most merges leave the first range as it is, and so add no rounding to its factor.
        stays = reach <= reaches[0] * (1 + 1e-9)
    scale = np.where(stays, scales[0], scale_for(reach))
    offset = np.where(stays, offsets[0], centre * scale)
    stretch = np.where(stays, stretches[0], 1 / np.where(stays, 1, reach * scale))
    slopes = np.where(varies, stretch / stretches * _ratio(scale, scales, varies), 0)
    levels = stretch * ((offsets / scales * scale - offset) + later * scale)
    return [
        dataclasses.replace(
            _combined(factor, _shares(slope, level, powers, TermKind.CHEBYSHEV)),
            scales=np.append(scale, factor.scales[m:]),
            offsets=np.append(offset, factor.offsets[m:]),
            stretches=stretch,
            origins=first.origins,
        )
        for factor, slope, level in zip(factors, slopes, levels, strict=True)
    ]


def _weighted_range(
    factors: list["Factor"], centres: Floats, reaches: Floats, powers: Array
) -> tuple[Floats, Floats]:
    """The inputs' weighted means, and the reach from there at which no power outgrows the constant.

    The other arguments are the factors' own ranges.
    """
    p, is_own = len(powers), (powers > 0) & (powers == powers.sum(axis=1, keepdims=True))
    r = np.array([factor.r[:, :p] / factor.root_scale for factor in factors])
    r /= np.abs(r[:, 0, 0]).max()
    roots, firsts = r[:, 0, :1], r[:, 0, (is_own & (powers == 1)).argmax(axis=0)]
    heaviest = centres[np.abs(roots).argmax()]
    moments = roots * (roots * (centres - heaviest) + reaches * firsts)
    centre = heaviest + moments.sum(axis=0) / np.square(roots).sum()
    whole = (np.abs(centres - centre) + reaches).max(axis=0)
    unit = np.where(whole > 0, whole, 1)
    plain = [
        own @ _shares(slopes, levels, powers, TermKind.POWERS)
        for own, slopes, levels in zip(r, reaches / unit, (centres - centre) / unit, strict=True)
    ]
    sizes = np.abs(plain).max(axis=(0, 1))[:, None] ** (1 / np.maximum(powers, 1))
    reach = whole * sizes.max(axis=0, where=is_own, initial=0)
    least = np.maximum(np.spacing(np.abs(centre)), 1e-300)
    return centre, np.where(whole > 0, np.maximum(reach, least), 0)


def in_plain_powers(factor: "Factor", powers: Array) -> "Factor":
    """The factor whose inputs are the user's terms themselves, as a penalty needs them."""
    m = powers.shape[1]
    scale = factor.scales[:m]
    if factor.basis == TermKind.CHEBYSHEV:
        centres = factor.offsets[:m] / scale + factor.origins
        reaches = _varies(factor, powers) / factor.stretches / scale
        scale = scale_for(np.abs(centres) + reaches)
        factor = _combined(
            factor, _shares(reaches * scale, centres * scale, powers, TermKind.POWERS)
        )
    exponents = powers[int(factor.has_constant) :] @ exponent_of(scale)
    if np.abs(exponents).max(initial=0) > 1000:
        raise ValueError("a power of X is out of float64's range; change the units of the data")
    zeros = np.zeros(len(exponents))
    return dataclasses.replace(
        factor,
        basis=int(TermKind.COLUMNS),
        scales=np.append(np.ldexp(1.0, exponents), factor.scales[m:]),
        offsets=np.append(zeros, factor.offsets[m:]),
        stretches=zeros + 1,
        origins=zeros,
        precision=None,
    )


def scale_for(size: Floats) -> Floats:
    """The power of two that brings each size near 1."""
    return np.ldexp(1.0, -np.frexp(size)[1].clip(-1021, 1021))


def _ratio(new: Floats, old: Floats, wanted: Flags) -> Floats:
    return np.divide(new, old, out=np.ones_like(old), where=wanted)


def _varies(factor: "Factor", powers: Array) -> Flags:
    """Which inputs ever leave the scaling's zero. The others got an arbitrary scale."""
    filled = factor.r[:, : len(powers)].any(axis=0)
    if factor.basis == TermKind.CHEBYSHEV:
        filled = filled & (powers.sum(axis=1) == 1)
    return powers[filled].sum(axis=0) > 0


def _rescaled(factor: "Factor", scale: Floats, powers: Array) -> "Factor":
    m = len(scale)
    shifts = np.minimum(exponent_of(scale) - exponent_of(factor.scales[:m]), 0)
    r = factor.r.copy()
    r[:, : len(r)] = np.ldexp(r[:, : len(r)], powers @ shifts)
    return dataclasses.replace(factor, r=r, scales=np.append(scale, factor.scales[m:]))


def _shares(slopes: Floats, levels: Floats, powers: Array, basis: TermKind) -> Floats | None:
    """[i, j] is the share of Chebyshev term i of u in term j of slopes * u + levels.

    None stands for the identity.
    """
    if basis == TermKind.CHEBYSHEV and (slopes == 1).all() and not levels.any():
        return None
    shares = np.ones((len(powers), len(powers)))
    for slope, level, own in zip(slopes, levels, powers.T, strict=True):
        size = own.max() + 2
        times_u = (np.eye(size, k=1) + np.eye(size, k=-1)) / 2
        times_u[1, 0] = 1
        step, ladder = slope * times_u + level * np.eye(size), np.eye(size)
        for k in range(1, size - 1):
            ladder[k] = step @ ladder[k - 1]
            if basis == TermKind.CHEBYSHEV and k > 1:
                ladder[k] = 2 * ladder[k] - ladder[k - 2]
        shares *= ladder.T[np.ix_(own, own)]
    return shares


def _combined(factor: "Factor", shares: Floats | None) -> "Factor":
    """Each term comes after the lower ones that it is made of, so R stays triangular."""
    if shares is None:
        return factor
    p = len(shares)
    return dataclasses.replace(factor, r=np.hstack([factor.r[:, :p] @ shares, factor.r[:, p:]]))
