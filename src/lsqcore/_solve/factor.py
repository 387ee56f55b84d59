"""The triangle: all that a linear fit needs to know about any number of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lsqcore._core.batch.factors import PackedFactor, merged
from lsqcore._core.elimination import stack
from lsqcore._core.linear.fitting import factor_fields
from lsqcore._core.runtime import lapack
from lsqcore._results.scaling import Scaling
from lsqcore._storage import stored
from lsqcore._types import Array, Floats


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
        own = cls.__new__(cls)
        vars(own).update(factor_fields(packed, is_collinear), has_constant=has_constant)
        return own

    def of_terms(self, terms: list[int], inputs: list[int]) -> "Factor":
        """The factor of only these terms, which use only these inputs."""
        p, targets = len(terms), range(-len(self.rss), 0)
        r = triangle_by_reflections(self.r.take([*terms, *targets], axis=1))
        r[:p] *= np.copysign(1, r.diagonal()[:p, None])
        own, columns = np.array(inputs, np.intp), np.array([*inputs, *targets])
        return self.changed(
            r=r[:p],
            rss=self.rss + np.square(r[p:, p:]).sum(axis=0),
            scales=self.scales[columns],
            offsets=self.offsets[columns],
            stretches=self.stretches[own],
            origins=self.origins[own],
            precision=None if self.precision is None else self.precision[own],
        )


def triangle_by_reflections(matrix: Floats, q: Floats | None = None) -> Floats:
    """R of a matrix that is not empty. The new array `q` gets the other factor."""
    r = np.empty((min(matrix.shape), matrix.shape[1]))
    if stack.qr(matrix, q, r):
        raise ValueError("the data holds a value that is not finite, or changed during the fit")
    return r


def inverse_of(matrix: Floats) -> Floats:
    """As NumPy's `inv`, whose checks take ten times as long as a small matrix does."""
    found = stack.quick_inverse(matrix)
    return np.asarray(lapack.inv(matrix), float) if found is None else found


def polynomial_rank(factor: Factor) -> int:
    """The rank of a polynomial's terms, which the core has made well-conditioned."""
    r = factor.r[:, : len(factor.r)]
    root = stack.quick_inverse(r)
    if root is not None and float(np.vdot(r, r)) * float(np.vdot(root, root)) < 1e20:
        return len(r)
    return int(np.linalg.matrix_rank(r, rtol=1e-11))


def root_with_constant(root: Floats, means: Floats, spread: float) -> Floats:
    """From the root of centred columns' slopes to that of all the terms.

    `spread` is the root of the constant alone, one over its column's norm.
    """
    whole = np.zeros((len(root) + 1, root.shape[1] + 1))
    whole[0, 0], whole[0, 1:], whole[1:, 1:] = spread, -means @ root, root
    return whole


def merge_factors(
    factors: list[Factor], powers: Array | None = None, fades: bool = False
) -> Factor:
    """The factor of all their rows. Polynomials in scalings of their own need their `powers`."""
    if powers is not None:
        from lsqcore._solve.rescaling import with_one_range

        factors = with_one_range(factors, powers, fades)
    return Factor(**merged([PackedFactor.of(factor) for factor in factors]).fields())
