"""The triangle: all that a linear fit needs to know about any number of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lsqcore._core.batch.factors import PackedFactor, merged
from lsqcore._storage import stored
from lsqcore._types import Array, Floats


@stored("factor")
@dataclass(frozen=True, eq=False, repr=False)
class Factor:
    """[R | Q'Y] of the weighted [terms | targets], in the scaling of _core/linear/tile.pxd.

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


def root_with_constant(root: Floats, means: Floats, spread: float) -> Floats:
    """From the root of centred columns' slopes to that of all the terms.

    `spread` is the root of the constant alone, one over its column's norm.
    """
    whole = np.zeros((len(root) + 1, root.shape[1] + 1))
    whole[0, 0], whole[0, 1:], whole[1:, 1:] = spread, -means @ root, root
    return whole


def merge_factors(factors: list[Factor], powers: Array | None = None) -> Factor:
    """The factor of all their rows. Polynomials in scalings of their own need their `powers`."""
    if powers is not None:
        from lsqcore._solve.rescaling import with_one_range

        factors = with_one_range(factors, powers)
    return Factor(**merged([PackedFactor.of(factor) for factor in factors]).fields())
