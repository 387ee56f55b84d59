"""How rows were shifted, scaled and weighted on their way to the core."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lsqcore._types import Array, Floats, PerFit


def shared(default: Any, **metadata: int) -> Any:
    """A field that all the members of many fits have in common."""
    # A factory leaves no class attribute behind, so that a deferred solution notices the lookup.
    factory = default if default is dataclasses.MISSING else lambda: default
    return dataclasses.field(default_factory=factory, metadata=metadata)


def per_member(dims: int, default: Any = dataclasses.MISSING) -> Any:
    """A field with `dims` axes of its own. Batch axes go in front, or are left out if shared."""
    return shared(default, dims=dims)


def exponent_of(power_of_two: Any) -> Any:
    return np.frexp(power_of_two)[1] - 1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scaling:
    """The core sees (value - origin) * scale - offset, with weights times `root_scale` squared.

    Scales are powers of two, which keep squares in range without rounding.
    """

    #: A TermKind: what the core makes of the scaled inputs.
    basis: PerFit = per_member(0, 0)
    #: For the inputs. A Factor's go on with those of its targets.
    scales: Floats = per_member(1, None)
    offsets: Floats = per_member(1, None)
    #: What takes each scaled input to [-1, 1], for Chebyshev terms.
    stretches: Floats = per_member(1, None)
    #: The whole second that each column of times counts from, or zero.
    origins: Floats = per_member(1, None)
    root_scale: PerFit = per_member(0, 1.0)
    #: The usable rows, and the sums of their scaled weights and of the logarithms of those.
    nobs: PerFit = per_member(0)
    weight_sum: PerFit = per_member(0)
    log_weight_sum: PerFit = per_member(0, 0.0)

    def changed(self, **fields: Any) -> Self:
        """As `dataclasses.replace`, which takes longer than a small fit."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, **fields)
        return other

    @property
    def n_inputs(self) -> int:
        return int(self.origins.shape[-1])

    @property
    def shifts(self) -> Floats:
        """All that is taken off each input once it is scaled."""
        m = self.n_inputs
        return self.offsets[..., :m] + self.origins * self.scales[..., :m]

    def term_exponents(self, has_constant: bool, powers: Array | None) -> Array:
        """The power of two that scales each of the user's terms."""
        exponents = exponent_of(self.scales[..., : self.n_inputs])
        if powers is not None:
            return exponents @ powers.T
        constant = np.zeros((*exponents.shape[:-1], int(has_constant)), exponents.dtype)
        return np.concatenate([constant, exponents], axis=-1)


SCALING_FIELDS = tuple(field.name for field in dataclasses.fields(Scaling))
