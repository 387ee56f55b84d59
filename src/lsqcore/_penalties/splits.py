"""Which rows each fold of a cross-validation trains on, and which it holds out."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from lsqcore._errors import TooFewRowsError
from lsqcore._solve.stopping import read_count
from lsqcore._types import Array, Data

_GOLDEN = (5**0.5 - 1) / 2
#: The runs after which the deal repeats.
_PATTERN = 997


class Splitter(Protocol):
    """As in scikit-learn."""

    def split(self, X: Any, y: Any, /) -> Iterable[tuple[Any, Any]]: ...


FoldsOption: TypeAlias = int | Splitter | Iterable[tuple[Any, Any]]


class Partition(NamedTuple):
    """Folds that hold out each usable row once, and train on all the others."""

    n_folds: int
    is_consecutive: bool = False

    def held_out(self, n_rows: int) -> Sequence[Array | slice]:
        """Each fold's places among the usable rows."""
        k = self.n_folds
        if n_rows < k:
            raise TooFewRowsError(f"{k} folds need at least {k} usable rows, not {n_rows}")
        if self.is_consecutive:
            edges = [i * (n_rows // k) + min(i, n_rows % k) for i in range(k + 1)]
            return list(map(slice, edges, edges[1:]))
        # Each run of k rows gives one to every fold, so sorted rows spread evenly. The runs turn
        # by an irrational step, so that no period in the rows lines up with the folds.
        n_runs = -(-n_rows // k)
        turns = (np.arange(min(n_runs, _PATTERN), dtype=float) * (k * _GOLDEN)).astype(np.intp)
        starts, repeats = np.arange(0, n_rows, k), -(-n_runs // _PATTERN)
        dealt = [starts + np.tile((turns + fold) % k, repeats)[:n_runs] for fold in range(k)]
        return [rows[: n_runs - (rows[-1] >= n_rows)] for rows in dealt]

    def held_out_from(self, start: int, count: int) -> list[Array]:
        """The same for the `count` usable rows from `start` on, as places among those."""
        skipped = start % (self.n_folds * _PATTERN)
        dealt: Any = self.held_out(skipped + count + self.n_folds)
        return [rows[(rows >= skipped) & (rows < skipped + count)] - skipped for rows in dealt]


class Splits(NamedTuple):
    """The user's own pairs of training and test rows."""

    pairs: list[tuple[Any, Any]]

    def among(self, usable: Array, n_rows: int) -> list[tuple[Array, Array]]:
        """The same, as places among the usable rows."""
        found = []
        for pair in self.pairs:
            train, test = (np.flatnonzero(chosen_rows(rows, n_rows)[usable]) for rows in pair)
            if not (len(train) and len(test)):
                raise TooFewRowsError("a fold has no usable rows to train on, or none to test on")
            found.append((train, test))
        return found


def read_folds(folds: Any, X: Data, y: Data) -> Partition | Splits:
    if isinstance(folds, Partition):
        return folds
    if not isinstance(folds, str | bytes):
        if hasattr(folds, "split"):
            folds = folds.split(X, y if np.ndim(y) == 1 else None)
        if np.iterable(folds):
            pairs: list[Any] = list(folds)
            if not pairs or any(not hasattr(pair, "__len__") or len(pair) != 2 for pair in pairs):
                raise ValueError("folds must give pairs of training and test rows")
            return Splits(pairs)
    if (count := read_count(folds, "folds")) < 2:
        raise ValueError("folds must be at least 2")
    return Partition(count)


def chosen_rows(rows: Any, n_rows: int) -> Array:
    rows, chosen = np.asarray(rows), np.zeros(n_rows, bool)
    if rows.dtype == bool and rows.shape == chosen.shape:
        return rows
    if rows.size:
        if rows.dtype.kind not in "iu" or rows.ndim != 1 or rows.min() < 0 or rows.max() >= n_rows:
            raise ValueError(f"a fold must list rows by their positions, from 0 to {n_rows - 1}")
        chosen[rows] = True
    if np.count_nonzero(chosen) < rows.size:
        raise ValueError("a fold lists a row twice")
    return chosen
