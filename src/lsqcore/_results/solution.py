"""The numbers that a solver leaves behind."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from lsqcore._core.data.frozen import all_read_only, read_only
from lsqcore._results.details import BY_ROW, NO_DETAILS, Details
from lsqcore._results.scaling import SCALING_FIELDS, Scaling, per_member, shared
from lsqcore._storage import stored
from lsqcore._types import Array, Floats, PerFit


@stored("solution")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Scaling):
    """Sums are of the target times `target_scale`, a power of two, with the scaled weights."""

    #: In the user's units. Always has every batch axis.
    coef: Floats = per_member(1)
    rank: PerFit = per_member(0)
    rss: PerFit = per_member(0)
    #: About the mean if the model has a constant, else about zero.
    tss: PerFit = per_member(0)
    target_scale: PerFit = per_member(0, 1.0)
    status: PerFit = per_member(0, 0)
    #: The coefficients in the model's own well-conditioned terms.
    beta: Floats = per_member(1, None)
    #: root @ root.T is the covariance of `beta` at unit noise. None where it has no meaning.
    root: Floats = per_member(2, None)
    #: Where `root` is a sandwich's, the one that it replaced.
    classic_root: Floats = per_member(2, None)
    #: A robust fit's standard deviation at a scaled weight of 1, which `rss` would overstate.
    robust_noise: PerFit = per_member(0, None)
    #: Which coefficients the data does not determine, or None for none.
    undetermined: Any = per_member(1, None)
    #: Directions of `beta` that the data leaves open, as columns: a point's terms times these
    #: outweigh its terms times `root` just if its value is undetermined. None for none.
    blind: Floats = per_member(2, None)
    #: Without an intercept, the `beta` whose values are all 1. None or NaN where there is none.
    constant: Floats = per_member(1, None)
    #: Which coefficients a bound or a constraint holds, or None for none.
    held: Any = per_member(1, None)
    #: The degrees of freedom of tests and intervals, where they are not those of the residuals.
    test_dof: PerFit = per_member(0, None)
    #: For each input, whether a member lacks the category that it indicates: see sites.py.
    lacking: Any = per_member(1, None)
    #: Absorbed `Effects`: one object, or an array of them.
    effects: Any = per_member(0, None)
    #: How many rows the statistics count, where rows have faded with age and so are not `nobs`.
    effective_nobs: PerFit = per_member(0, None)
    #: A Weighting value.
    weighting: int = shared(0)
    #: The one weight or sigma of all the points, or None if they had their own.
    common_noise: float | None = shared(None)
    #: Where the samples go among the batch axes, in predictions.
    axis: int = shared(0)
    details: Details = NO_DETAILS

    if not TYPE_CHECKING:

        def __init__(self, **fields):
            """As the dataclass's own, which would take longer than a small fit."""
            self.__dict__.update(_DEFAULTS, **all_read_only(fields))
            if self.__dict__.keys() != _FIELDS:
                raise TypeError(f"unknown or missing fields: {self.__dict__.keys() ^ _FIELDS}")

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Solution":
        """From the core's fields, which are read-only already."""
        self = cls.__new__(cls)
        state = self.__dict__
        state.update(_DEFAULTS)
        state.update(fields)
        return self

    @classmethod
    def within(cls, scaling: Scaling, coef: Floats, **fields: Any) -> "Solution":
        """In a scaling that goes on with its targets'. The members cycle through those."""
        shape, m = coef.shape[:-1], scaling.n_inputs
        own = {name: getattr(scaling, name) for name in SCALING_FIELDS}
        own["scales"], own["offsets"] = scaling.scales[:m], scaling.offsets[:m]
        scales = scaling.scales[m:]
        repeats = coef.size // max(coef.shape[-1] * len(scales), 1)
        fields["target_scale"] = scales if repeats == 1 else np.tile(scales, repeats)
        for name in "target_scale", "rss", "tss":
            fields[name] = fields[name].reshape(shape)
        fields["beta"] = fields["beta"].reshape(coef.shape)
        return cls(coef=coef, **own, **fields)

    @classmethod
    def deferred(cls, coef: Floats, make: Callable[..., "Solution"], *arguments: Any) -> "Solution":
        """Has `coef` now, and calls make(coef, *arguments) when another number is asked for."""
        self = cls.__new__(cls)
        state = self.__dict__
        state["coef"], state["_pending"] = coef, (make, arguments)
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            state = self.__dict__
            if name not in _FIELDS or "_pending" not in state:
                raise AttributeError(name)
            make, arguments = state["_pending"]
            kept = {"axis": state["axis"]} if "axis" in state else {}
            state.update(make(self.coef, *arguments).__dict__, details=self.details, **kept)
            return getattr(self, name)

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch axes."""
        return self.coef.shape[:-1]

    def deferring(self, names: tuple[str, ...], make: Callable[[], tuple[Any, ...]]) -> "Solution":
        """The same settled solution, with these fields made only when one is asked for."""
        other = Solution.deferred(
            self.coef, lambda _: self.changed(**dict(zip(names, make(), strict=True)))
        )
        other.__dict__.update(self.__dict__)
        for name in names:
            del other.__dict__[name]
        return other

    def deferring_root(
        self, make_root: Callable[[], Floats], find_blind: Callable[[Floats], Floats] | None = None
    ) -> "Solution":
        """The same for the root, and for `blind` from it."""
        if find_blind is None:
            return self.deferring(("root",), lambda: (make_root(),))
        return self.deferring(("root", "blind"), lambda: (root := make_root(), find_blind(root)))

    def changed(self, **fields: Any) -> "Solution":
        """With these fields in place of its own, and settled."""
        own = self.__dict__
        if "_pending" in own and not own.keys() >= _FIELDS:
            for name in _FIELDS.difference(own, fields):
                if name not in own:
                    getattr(self, name)
        other = Solution.__new__(Solution)
        state = other.__dict__
        state.update(own)
        state.update(all_read_only(fields))
        state.pop("_pending", None)
        state.pop("_errors", None)
        if not _FIELDS.issuperset(fields):
            raise TypeError(f"unknown fields: {fields.keys() - _FIELDS}")
        return other

    def settled(self) -> "Solution":
        """With every number at hand, and no hold on what they were deferred to."""
        return self.changed(coef=self.coef)

    def described(self, details: Details) -> "Solution":
        """With these details in place of its own. It stays deferred if it was."""
        other = Solution.__new__(Solution)
        other.__dict__.update(self.__dict__, details=details)
        return other

    def adding(self, **details: Any) -> "Solution":
        """The same, with these details beside its own."""
        return self.described(self.details.adding(details))

    def rearranged(self, move: Callable[[Array, int], Array], axis: int) -> "Solution":
        """With move(array, how many axes of its own) done to all that differs among members."""
        batch = self.shape

        def moved(value: Array, dims: int) -> Array:
            return move(spread(value, batch + value.shape[value.ndim - dims :]), dims)

        def the_rest(coef: Floats) -> "Solution":
            fields: dict[str, Any] = {
                name: moved(value, dims)
                for name, dims in MEMBER_DIMS.items()
                if getattr(value := getattr(self, name), "ndim", 0) > dims and name != "coef"
            }
            return self.changed(**fields, coef=coef, axis=axis)

        details = {
            name: moved(value, value.ndim - len(batch))
            for name, value in vars(self.details).items()
            if isinstance(value, np.ndarray) and name not in BY_ROW
        }
        result = Solution.deferred(read_only(moved(self.coef, 1)), the_rest).described(self.details)
        return result.adding(**details) if details else result

    def reshaped(self, shape: tuple[int, ...], axis: int) -> "Solution":
        """With the members in another shape."""
        if shape == self.shape:
            other = self.described(self.details)
            other.__dict__["axis"] = axis
            return other
        return self.rearranged(lambda a, dims: a.reshape(shape + a.shape[a.ndim - dims :]), axis)

    def take(self, index: Any) -> "Solution":
        """The members at `index`, which covers only the batch axes."""
        index = index if isinstance(index, tuple) else (index,)
        index += () if any(part is Ellipsis for part in index) else (Ellipsis,)
        keeps_axes = self.coef[(*index, slice(None))].ndim == self.coef.ndim
        return self.rearranged(
            lambda a, dims: a[(*index, *[slice(None)] * dims)], self.axis if keeps_axes else 0
        )


def spread(value: Any, shape: tuple[int, ...]) -> Array:
    """As np.broadcast_to, which takes microseconds even where it has nothing to do."""
    if type(value) is np.ndarray and shape and value.shape == shape:
        return cast(Array, read_only(value))
    return np.broadcast_to(value, shape)


_FIELDS = frozenset(field.name for field in dataclasses.fields(Solution))
_DEFAULTS = {"details": NO_DETAILS} | {
    field.name: field.default_factory()
    for field in dataclasses.fields(Solution)
    if field.default_factory is not dataclasses.MISSING
}
#: The fields that can differ among members, and how many axes each has of its own.
MEMBER_DIMS: dict[str, int] = {
    field.name: field.metadata["dims"] for field in dataclasses.fields(Solution) if field.metadata
}
