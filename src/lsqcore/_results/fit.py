"""The result of every fitting function."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from lsqcore._inputs.matching import positions
from lsqcore._results.calculus import Calculus
from lsqcore._results.exports import Exports
from lsqcore._results.model import Model
from lsqcore._results.pictures import Plots
from lsqcore._results.solution import Solution
from lsqcore._storage import stored
from lsqcore._types import Array

if TYPE_CHECKING:
    from lsqcore._results.reports import Report

#: A notebook shows a fit unasked, so it gets no more than a screenful or two.
_MOST_TERMS_SHOWN = 100


@stored("fit")
@dataclass(frozen=True, eq=False, repr=False)
class Fit(Exports, Calculus, Plots):
    """A fitted model: immutable, callable, and free of any reference to the data.

    Methods that take `X` take `x, y` for a surface. With many fits, the batch axes come first
    in every statistic, predictions are laid out like the fitted `y`, and `fits[i]` is one member.

    Examples:
        >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
        >>> line.coef.round(9).tolist(), line(10).round(9).item()
        ([1.0, 2.0], 21.0)
    """

    @classmethod
    def _of(cls, model: Model, solution: Solution) -> Self:
        """The constructor, at a third of the cost."""
        self = cls.__new__(cls)
        state = self.__dict__
        state["_model"], state["_solution"] = model, solution
        return self

    def summary(self, level: float = 0.95) -> "Report":
        """The coefficients, the statistics and how the fit was made, as text.

        It renders in notebooks, and has `to_markdown()`, `to_latex()` and `to_html()`.

        Args:
            level: The confidence of the coefficients' intervals.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> print(line.summary())
            Linear fit of y
            ...
            intercept 1 0.1183 8.452 0.0137 0.4909 1.5091
            ...
        """
        from lsqcore._results.summary import summarise

        return summarise(self, level)

    def _repr_html_(self) -> str:
        from lsqcore._results.summary import summarise

        return summarise(self, 0.95, _MOST_TERMS_SHOWN).to_html()

    def member(self, label: Any) -> Self:
        """The fit of one group, or of one named series of `y`.

        Args:
            label: For series on several labelled axes, a tuple with a label for each.

        Raises:
            KeyError: If no member has this label.
            TypeError: If the members have no labels.

        Examples:
            >>> fits = lsq.fit_groups([0, 1, 0, 1], [1, 3, 5, 4], ["Oslo", "Oslo", "Rome", "Rome"])
            >>> fits.member("Oslo").coef.round(9).tolist()
            [1.0, 2.0]
        """
        axes = [labels for _, labels in self._labels()]
        count = sum(labels is not None for labels in axes)
        if not count:
            raise TypeError("this fit has no labelled members: index many fits by position")
        if count > 1 and not (isinstance(label, tuple) and len(label) == count):
            raise KeyError(f"the members have {count} labels each, not {label!r}")
        given, index = iter(label if count > 1 else [label]), list[int | slice]()
        for labels in axes:
            index.append(slice(None) if labels is None else _position(next(given), labels))
        return self[tuple(index)]

    def __getitem__(self, index: Any) -> Self:
        if not self.shape:
            raise TypeError("one fit has no members to index; its coefficients are in .coef")
        model, found = self._model, self._solution.take(index).settled()
        if model.schema.series_labels:
            axes = self._solution.axis, found.axis
            model = model.with_schema(model.schema.of_members(index, self.shape, *axes))
        return self._of(model, found)

    def __iter__(self) -> NoReturn:
        raise TypeError("a Fit is not a sequence: use .coef (constant first), or call the fit")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError("a Fit is not an array: use .coef (constant first), or call the fit")

    def __repr__(self) -> str:
        if self.shape:
            return f"<{self._title}: {' x '.join(map(str, self.shape))} members>"
        coef = np.array2string(self.coef, precision=6, threshold=8, max_line_width=1000)
        return f"<{self._title}: coef={coef}, nobs={self.nobs}, r2={self.r2:.6g}>"


def _position(label: Any, labels: Array) -> int:
    wanted = np.empty(1, object)
    wanted[0] = (
        np.datetime64(label) if isinstance(label, str) and labels.dtype.kind == "M" else label
    )
    if (place := int(positions(wanted, labels, "label")[0])) < 0:
        raise KeyError(f"no member has the label {label!r}")
    return place


def _refuse_change(self: Fit, name: str, value: Any = None) -> NoReturn:
    raise dataclasses.FrozenInstanceError(f"a Fit is immutable, so {name} cannot change")


# A frozen dataclass guards only its fields in a subclass, which would leave the statistics open.
Fit.__setattr__ = Fit.__delattr__ = _refuse_change  # type: ignore[method-assign, assignment]
