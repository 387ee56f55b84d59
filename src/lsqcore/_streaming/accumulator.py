"""Accumulator"""

import threading
from dataclasses import dataclass, field
from math import isfinite
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lsqcore._inputs import frames
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.tables import Options, chunk_data, declared_schema
from lsqcore._linear.problems import model_of
from lsqcore._results.fit import Fit
from lsqcore._storage import stored
from lsqcore._streaming.reduced import Reduced, join
from lsqcore._types import Data, Floats, Missing

if TYPE_CHECKING:
    from lsqcore._linear.bases.base import Basis

#: Small chunks wait until they fill this many rows, since a merge costs more than a few rows do.
_WAITING_ROWS = 256
#: The type codes of X and y that may wait.
_NUMBERS = {a + b for a in "dfil" for b in "dfil"}


@stored("accumulator")
@dataclass(kw_only=True, eq=False, repr=False)
class Accumulator:
    """A linear fit of rows that arrive in chunks, in memory that does not grow with their number.

    `intercept` and `basis` are as for `fit`. The first chunk settles the columns, their
    categories, and the range of a basis that was given none. Several threads may update one
    accumulator, and it pickles without any of the rows.
    """

    intercept: bool = True
    basis: "Basis | None" = None
    _reduced: Reduced | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        #: [X | y] of plain rows that have been checked, but are not in the triangle yet.
        self._waiting: Floats | None = None
        self._n_waiting = 0

    @property
    def nobs(self) -> int:
        """The number of usable rows so far."""
        with self._lock:
            return self._n_waiting + (self._reduced.factor.nobs if self._reduced else 0)

    def update(
        self,
        X: Data,
        y: Data,
        *,
        weights: Data = None,
        sigma: Data = None,
        missing: Missing = "raise",
    ) -> Self:
        """Add rows. If `y` is one number, `X` is one row. An error leaves everything as it was."""
        if isinstance(y, int | float | np.generic):
            X, y = _as_row(X), np.array([y])
        is_plain = weights is None and sigma is None and missing in ("raise", "drop")
        if not (is_plain and self._let_wait(X, y)):
            added = self._reduce(X, y, Options(weights, sigma, missing))
            with self._lock:
                self._add(added)
        return self

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of another accumulator, which stays as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        if bool(self.intercept) != bool(other.intercept):
            raise ValueError("cannot merge: only one of the accumulators has an intercept")
        added = other._all_rows()
        with self._lock:
            settled = getattr(added.model, "basis", None) if added else other.basis
            if not (self._reduced and added) and self.basis not in (other.basis, settled):
                raise ValueError(f"cannot merge: the bases are {self.basis} and {other.basis}")
            self._add(added)
        return self

    def fit(self, alpha: Any = None) -> Fit:
        """The fit of the rows so far; with `alpha`, as for `ridge`. More rows may follow."""
        reduced = self._all_rows()
        if reduced is None:
            raise ValueError("no usable rows: call update first")
        return reduced.fit(Fit) if alpha is None else reduced.penalised(alpha)

    def __reduce_ex__(self, protocol: Any) -> Any:
        rows = self._all_rows()
        return Accumulator(intercept=self.intercept, basis=self.basis, _reduced=rows).__reduce__()

    def __repr__(self) -> str:
        return f"<Accumulator: {self.nobs:,} rows>"

    def _reduce(self, X: Data, y: Data, options: Options) -> Reduced | None:
        if (known := self._reduced) is None:
            schema, basis = declared_schema(X), self.basis
        else:
            schema, basis = known.model.schema, getattr(known.model, "basis", None)
        data = chunk_data(X, y, options, schema, centred=self.intercept)
        return Reduced.of(*model_of(data, self.intercept, basis))

    def _add(self, added: Reduced | None) -> None:
        if self._reduced and added:
            _check_same_terms(self._reduced, added)
        self._reduced = join(self._reduced, added)

    def _let_wait(self, X: Data, y: Data) -> bool:
        """Set a few ordinary rows aside, if the general way would surely accept them."""
        known = self._reduced
        if not (type(X) is type(y) is np.ndarray and y.ndim == 1 and len(y) <= _WAITING_ROWS // 2):
            return False
        if not known or self.basis is not None or known.batch or known.model.schema.levels:
            return False
        n, m = len(y), len(known.factor.stretches)
        shapes = (n, m), (n,) if m == 1 else None
        if known.noise[0] or X.shape not in shapes or X.dtype.char + y.dtype.char not in _NUMBERS:
            return False
        with self._lock:
            if self._waiting is None:
                self._waiting = np.empty((_WAITING_ROWS, m + 1))
            if self._n_waiting + n > _WAITING_ROWS:
                self._add_waiting()
            rows = self._waiting[self._n_waiting : self._n_waiting + n]
            rows[:, :m], rows[:, m] = X.reshape(n, m), y
            if not isfinite(np.vdot(rows, rows)):
                return False
            self._n_waiting += n
        return True

    def _add_waiting(self) -> None:
        if self._waiting is not None and self._n_waiting:
            rows = self._waiting[: self._n_waiting]
            added = self._reduce(rows[:, :-1], rows[:, -1], Options())
            self._reduced, self._n_waiting = join(self._reduced, added), 0

    def _all_rows(self) -> Reduced | None:
        with self._lock:
            self._add_waiting()
            return self._reduced


def _as_row(X: Data) -> Data:
    if type(X) is not np.ndarray:
        frame = frames.as_frame_or_series(X, "X")
        if frames.is_pandas(frame, "Series"):
            return frame.to_frame().T
        if frame is not None and not frames.is_series(frame):
            return X
        X = np.asanyarray(X)
    return X.reshape(1, -1) if X.ndim < 2 else X


def _check_same_terms(ours: Reduced, theirs: Reduced) -> None:
    a, b = ours.model.schema, theirs.model.schema
    if _column_names(a, b) != _column_names(b, a):
        raise ValueError(f"cannot merge: the columns are {a.variables} and {b.variables}")
    if a.levels != b.levels:
        raise ValueError(
            f"cannot merge: the categories are {a.levels} and {b.levels}. Declare the same ones "
            "for every chunk"
        )
    one, other = (getattr(rows.model, "basis", None) for rows in (ours, theirs))
    if one != other:
        raise ValueError(
            f"cannot merge: the bases are {one} and {other}. A basis without a domain takes it "
            "from the first chunk, so give every accumulator the same domain"
        )


def _column_names(schema: Schema, other: Schema) -> Any:
    """Names count only if both came from data frames."""
    return schema.variables if schema.by_name and other.by_name else len(schema.variables)
