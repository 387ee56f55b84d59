"""The numbers that a solver leaves behind."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsqcore._storage import read_only, stored
from lsqcore._types import Floats, PerFit


def _field(dims: int, default: Any = dataclasses.MISSING) -> Any:
    """A field with `dims` axes of its own. Batch axes go in front, or are left out if shared."""
    # A factory leaves no class attribute behind, so that a deferred solution notices the lookup.
    factory = default if default is dataclasses.MISSING else lambda: default
    return dataclasses.field(default_factory=factory, metadata={"dims": dims})


@stored("solution")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution:
    """Sums are of the target times `target_scale`, with weights times `root_scale` squared.

    Both scales are powers of two, which keep squares in range without rounding.
    """

    #: In the user's units. Always has every batch axis.
    coef: Floats = _field(1)
    nobs: PerFit = _field(0)
    rank: PerFit = _field(0)
    rss: PerFit = _field(0)
    #: About the mean if the model has a constant, else about zero.
    tss: PerFit = _field(0)
    weight_sum: PerFit = _field(0)
    log_weight_sum: PerFit = _field(0, 0.0)
    target_scale: PerFit = _field(0, 1.0)
    root_scale: PerFit = _field(0, 1.0)
    status: PerFit = _field(0, 0)
    #: The coefficients in the model's own well-conditioned terms.
    beta: Floats = _field(1, None)
    #: root @ root.T is the covariance of `beta` at unit noise. None where it has no meaning.
    root: Floats = _field(2, None)
    #: Where `root` is a sandwich's, the one that it replaced.
    classic_root: Floats = _field(2, None)
    #: A robust fit's standard deviation at a scaled weight of 1, which `rss` would overstate.
    robust_noise: PerFit = _field(0, None)
    #: Which coefficients the data does not determine, or None for none.
    undetermined: Any = _field(1, None)
    #: The scaling of the inputs, as in _core/linear/tile.pxd.
    basis: PerFit = _field(0, 0)
    scales: Floats = _field(1, None)
    offsets: Floats = _field(1, None)
    stretches: Floats = _field(1, None)
    origins: Floats = _field(1, None)
    #: A Weighting value.
    weighting: int = _field(0, 0)
    #: The one weight or sigma of all the points, or None if they had their own.
    common_noise: float | None = _field(0, None)
    #: Where the samples go among the batch axes, in predictions.
    axis: int = _field(0, 0)

    def __post_init__(self) -> None:
        state = self.__dict__
        for name, value in state.items():
            if hasattr(value, "ndim"):
                state[name] = read_only(value)

    @classmethod
    def deferred(cls, coef: Floats, make: Callable[..., "Solution"], *arguments: Any) -> "Solution":
        """Has `coef` now, and calls make(coef, *arguments) when anything else is asked for."""
        self = cls.__new__(cls)
        state = self.__dict__
        state["coef"], state["_pending"] = coef, (make, arguments)
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dataclass_fields__ or "_pending" not in self.__dict__:
            raise AttributeError(name)
        make, arguments = self.__dict__["_pending"]
        self.__dict__.update(make(self.coef, *arguments).__dict__)
        return self.__dict__[name]

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch axes."""
        return tuple(self.coef.shape[:-1])

    def take(self, index: Any) -> "Solution":
        """The members at `index`."""
        index = index if isinstance(index, tuple) else (index,)
        members = {}
        for field in dataclasses.fields(self):
            value, dims = getattr(self, field.name), field.metadata["dims"]
            if np.ndim(value) > dims:
                members[field.name] = take_members(value, self.shape, dims, index)
        same_axes = members["coef"].ndim == self.coef.ndim
        return dataclasses.replace(self, **members, axis=self.axis if same_axes else 0)


def take_members(value: Any, batch: tuple[int, ...], dims: int, index: tuple[Any, ...]) -> Any:
    """value[index], where the index covers only the batch axes and `dims` more follow."""
    value = np.broadcast_to(value, batch + value.shape[value.ndim - dims :])
    rest = () if any(part is Ellipsis for part in index) else (Ellipsis,)
    return value[(*index, *rest, *[slice(None)] * dims)]
