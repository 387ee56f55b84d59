"""The triangle: all that a linear fit needs to know about any number of rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lsqcore._core.batch.factors import PackedFactor, merged
from lsqcore._core.linear.fitting import unpack
from lsqcore._results.scaling import SCALING_FIELDS, Scaling
from lsqcore._storage import stored
from lsqcore._types import Array, Floats

_ARRAYS = "scales", "offsets", "stretches", "origins", "rss"


@stored("factor")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Factor(Scaling):
    """[R | Q'Y] of the scaled and weighted [terms | targets].

    With a constant, row 0 holds the means and r[1:, 1:] is the factor of the centred problem.
    """

    r: Floats
    #: For each target, the squares that no term can explain.
    rss: Floats
    has_constant: bool
    #: For each term, the norm of its column's rounding errors, if the rows were found collinear.
    rounding: Any = None
    #: For each input, the relative rounding of its type if narrower than float64, or else 0.
    precision: Floats | None = None

    @classmethod
    def of(cls, packed: Floats, has_constant: bool, is_collinear: bool = False) -> "Factor":
        """From the core's results, which it keeps no hold on."""
        fields = unpack(packed)
        own = {name: fields[name] for name in SCALING_FIELDS}
        own |= {name: fields[name].copy() for name in _ARRAYS}
        r = np.concatenate([fields["root"], fields["beta"]]).T
        rounding = fields["noise"] if is_collinear else None
        return cls(r=r, has_constant=has_constant, rounding=rounding, **own)

    def of_terms(self, terms: list[int], inputs: list[int]) -> "Factor":
        """The factor of only these terms, which use only these inputs."""
        p, targets = len(terms), np.arange(-len(self.rss), 0)
        r = np.asarray(np.linalg.qr(self.r[:, [*terms, *targets]], "r"))
        r[:p] *= np.where(r.diagonal()[:p] < 0, -1, 1)[:, None]
        return replace(
            self,
            r=r[:p],
            rss=self.rss + np.square(r[p:, p:]).sum(axis=0),
            scales=self.scales[[*inputs, *targets]],
            offsets=self.offsets[[*inputs, *targets]],
            stretches=self.stretches[inputs],
            origins=self.origins[inputs],
            precision=None if self.precision is None else self.precision[inputs],
        )


def polynomial_rank(factor: Factor) -> int:
    """The rank of a polynomial's terms, which the core has made well-conditioned."""
    return int(np.linalg.matrix_rank(factor.r[:, : len(factor.r)], rtol=1e-11))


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
