"""Accumulator"""

import math
import threading
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from lsqcore._core.batch.factors import PackedFactor
from lsqcore._core.batch.streams import Stream
from lsqcore._core.data.table import Table, plain_table
from lsqcore._design.models import LinearModel, array_model
from lsqcore._design.problems import model_as_coded, model_of
from lsqcore._inputs import frames
from lsqcore._inputs.containers import bare, is_data_array
from lsqcore._inputs.rows import usable_rows
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.tables import Options, chunk_data, declared_schema
from lsqcore._inputs.times import read_length
from lsqcore._inputs.units import TIMES, is_quantity
from lsqcore._layouts.layout import run
from lsqcore._layouts.reduced import Reduced, join, reduce_faded
from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._methods.fading import Age, shares_at, with_faded_rows
from lsqcore._methods.options import ROW_OPTIONS, SolverOptions, read_options, takes
from lsqcore._results.fit import Fit
from lsqcore._results.solution import Solution
from lsqcore._solve.constant import is_settled
from lsqcore._solve.factor import Factor
from lsqcore._solve.plain import Noise, noise_of, solve_factor
from lsqcore._storage import stored
from lsqcore._types import Data, Floats, Missing

if TYPE_CHECKING:
    from lsqcore._design.bases.base import Basis


@stored("accumulator")
@dataclass(kw_only=True, eq=False, repr=False)
class Accumulator:
    """A linear fit of rows that arrive in chunks, in memory that does not grow with their number.

    The first chunk settles the columns, their categories, and the range of a basis that was given
    none. Several threads may update one accumulator, and it pickles without any of the rows.

    Args:
        intercept: Whether to fit a constant term.
        basis: Functions from `lsqcore.basis`, to fit in place of the columns of `X`.
        halflife: Halves a row's weight for each so many rows that come after it.

    Examples:
        >>> total = Accumulator()
        >>> for chunk in np.arange(12.0).reshape(3, 4):
        ...     _ = total.update(chunk, 1 + 2 * chunk)
        >>> total.fit().coef.round(9).tolist()
        [1.0, 2.0]
    """

    intercept: bool = True
    basis: "Basis | None" = None
    halflife: float | None = None
    _reduced: Reduced | None = field(default=None, repr=False)
    #: With a halflife, the fields of an Age: of all the rows but those that `_recent` has added.
    _age: tuple[int, float] = field(default=(0, 0.0), repr=False)

    def __post_init__(self) -> None:
        if self.halflife is not None:
            length = read_length(self.halflife, "halflife", None)
            self.halflife = length if length < math.inf else None
        self._lock = threading.Lock()
        #: While rows come as plain arrays, this holds them all in place of `_reduced`.
        self._recent: tuple[Stream, LinearModel, Noise] | None = None
        #: Their `Reduced.ones`, which was settled before they came.
        self._ones: Factor | None = None

    @property
    def nobs(self) -> int:
        """The number of usable rows so far."""
        with self._lock:
            if self._recent:
                return self._recent[0].nobs
            return self._reduced.factor.nobs if self._reduced else 0

    def update(
        self,
        X: Data,
        y: Data,
        *,
        weights: Data = None,
        sigma: Data = None,
        missing: Missing = "raise",
    ) -> Self:
        """Add rows.

        Args:
            X: As for `lsqcore.fit`. If `y` is one number, it is one row.
            y: One value for each row, or a column for each of several series.
            weights: Relative weights, which multiply the squared residuals.
            sigma: Known standard deviations, instead of weights. Give them for every chunk or none.
            missing: Whether NaN, NaT and null "raise" an error or "drop" their row.

        Returns:
            This accumulator.

        Raises:
            ValueError: For bad data, or columns unlike the first chunk's. Nothing is then added.

        Examples:
            >>> Accumulator().update([0, 1, 2], [1, 3, 5]).update(3, 7)
            <Accumulator: 4 rows>
        """
        if weights is None and sigma is None and missing == "raise":
            with self._lock:
                if (recent := self._recent) and not recent[2][0] and recent[0].add_row(X, y):
                    return self
        if type(y) is not np.ndarray and isinstance(y, int | float | np.generic):
            X, y = _as_row(X), np.array([y])
        elif type(y) is not np.ndarray and is_quantity(y) and not np.ndim(y):
            X, y = _as_row(X), [y]
        table = plain_table(X, y, weights, sigma, missing, 2) if self.basis is None else None
        if table is None or not self._add_plain(table):
            added, age = self._reduce(X, y, Options(weights, sigma, missing))
            with self._lock:
                self._add(added, age)
        return self

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of another accumulator, as the later ones.

        Args:
            other: It has the same settings, columns and units, and stays as it is.

        Returns:
            This accumulator.

        Raises:
            ValueError: If the two differ. The message says how.

        Examples:
            >>> first, second = Accumulator().update([0, 1], [1, 3]), Accumulator().update(2, 5)
            >>> first.merge(second).nobs
            3
        """
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        if bool(self.intercept) != bool(other.intercept):
            raise ValueError("cannot merge: only one of the accumulators has an intercept")
        if self.halflife != other.halflife:
            raise ValueError(f"cannot merge the halflives {self.halflife} and {other.halflife}")
        with other._lock:
            added, age = other._all_rows(), other._whole_age()
        with self._lock:
            settled = getattr(added.model, "basis", None) if added else other.basis
            if not (self._reduced and added) and self.basis not in (other.basis, settled):
                raise ValueError(f"cannot merge: the bases are {self.basis} and {other.basis}")
            self._add(added, age)
        return self

    @takes(SolverOptions)
    def fit(self, alpha: Any = None, **options: Unpack[SolverOptions]) -> Fit:
        """The fit of the rows so far. More rows may follow.

        Args:
            alpha: As for `ridge`: a number, or a sequence for a path.

        Returns:
            The `Fit` that all the rows together would give.

        Raises:
            ValueError: If no usable row has come yet.

        Examples:
            >>> Accumulator().update([0, 1, 2], [1, 3, 5]).fit()(10).round(9).item()
            21.0
        """
        with self._lock:
            if alpha is None and not options and (found := self._fit_plain()) is not None:
                return found
            reduced, age = self._all_rows(), self._whole_age()
        for name in options.keys() & ROW_OPTIONS:
            raise TypeError(f"{name} describes rows, so pass it to update")
        method = read_options("fit", options)[1]
        if method.needs_rows:
            raise ValueError(
                "loss, family and cov need each row's residual, and an Accumulator keeps no rows"
            )
        if reduced is None:
            raise ValueError("no usable rows: call update first")
        if alpha is None:
            found = run(reduced, method, Fit)
        elif method.is_plain:
            from lsqcore._penalties.factors import penalise_rows

            found = penalise_rows(reduced, alpha)
        else:
            raise ValueError("a ridge takes no bounds or constraints: pass those, or alpha")
        if self.halflife is None:
            return found
        counted = with_faded_rows(found._solution, age.faded_rows, reduced.noise)
        return found._of(found._model, counted)

    def __reduce_ex__(self, protocol: Any) -> Any:
        with self._lock:
            rows, age = self._all_rows(), self._whole_age()
        return replace(self, _reduced=rows, _age=(age.n_rows, age.faded_rows)).__reduce__()

    def __repr__(self) -> str:
        return f"<Accumulator: {self.nobs:,} rows>"

    def _reduce(self, X: Data, y: Data, options: Options) -> tuple[Reduced | None, Age]:
        with self._lock:
            known = self._reduced.model if self._reduced else None
            known = self._recent[1] if self._recent else known
        schema = declared_schema(X) if known is None else known.schema
        data = chunk_data(X, y, options, schema, centred=self.intercept)
        if known is None:  # `fit` may yet ask for a penalty
            data, model = model_of(data, self.intercept, self.basis, penalised=True)
        else:
            if self.basis is not None:
                from lsqcore._design.bases.ranges import check_first_range

                check_first_range(data, self.basis, known)
            data, model = model_as_coded(data, self.intercept, getattr(known, "basis", None))
        if self.halflife is None:
            return Reduced.of(data, model), Age()
        ages = np.arange(data.table.n_rows)[::-1] / self.halflife
        age = Age(len(ages), float(shares_at(ages) @ usable_rows(data.table)))
        return reduce_faded(data, model, ages), age

    def _add_plain(self, table: Table) -> bool:
        """False, and no change, for whatever the general way must settle or refuse."""
        with self._lock:
            noise = noise_of(table)
            recent = self._recent or self._new_stream(table.n_inputs, noise)
            if (
                not recent
                or recent[2] != noise
                or len(recent[1].schema.variables) != table.n_inputs
            ):
                return False
            if recent[0].let_wait(table) or (self.halflife and recent[0].add_fading(table)):
                self._recent, self._reduced = recent, None
                return True
            if self.halflife is not None:
                return False
            before = self._recent, self._reduced
        if (factor := PackedFactor.of_rows(table, recent[1].terms)) is None:
            return False
        with self._lock:
            if self._recent is before[0] and self._reduced is before[1]:
                recent[0].add(factor)
                self._recent, self._reduced = recent, None
            else:  # another thread came between
                self._add(
                    Reduced(recent[1], Factor(**factor.fields()), noise, (), ones=self._ones), Age()
                )
        return True

    # The methods below need the lock.

    def _new_stream(self, width: int, noise: Noise) -> tuple[Stream, LinearModel, Noise] | None:
        halflife = self.halflife or math.inf
        if (known := self._reduced) is not None:
            schema = known.model.schema
            is_plain = not (known.batch or schema.levels or schema.has_times)
            is_plain = is_plain and schema.target_unit not in TIMES
            is_plain = is_plain and (known.ones is None or is_settled(known.ones))
            if not is_plain:
                return None
            self._ones = known.ones
            stream = Stream(known.model.terms, PackedFactor.of(known.factor), halflife)
            return stream, known.model, known.noise
        if not (self.intercept and 0 < width < LARGEST_TRIANGLE):  # its terms may span a constant
            return None
        model = array_model(width, bool(self.intercept))
        return Stream(model.terms, None, halflife), model, noise

    def _fit_plain(self) -> Fit | None:
        """If all the rows are in the stream, the statistics can wait."""
        if not self._recent or self._ones or (solved := self._recent[0].solved()) is None:
            return None
        stream, model, noise = self._recent
        age = self.halflife and (self._age, stream.n_added, self.halflife)
        return Fit._of(model, Solution.deferred(solved[1], _settle, solved[0], model, noise, age))

    def _whole_age(self) -> Age:
        if self.halflife is None or not self._recent:
            return Age(*self._age)
        return _age_after(self._age, self._recent[0].n_added, self.halflife)

    def _add(self, added: Reduced | None, age: Age) -> None:
        """`age` is that of the added rows."""
        rows, whole = self._all_rows(), self._whole_age()
        if self.halflife is not None:
            whole = whole.then(age, self.halflife)
            if rows:
                share = shares_at(age.n_rows / self.halflife)
                factor = Factor(**PackedFactor.of(rows.factor).faded(share).fields())
                rows = replace(rows, factor=factor)
        if rows and added:
            _check_same_terms(rows, added)
            if rows.model.terms.n_terms != added.model.terms.n_terms:  # one is from format 1
                fewer = min(rows.model, added.model, key=lambda model: model.terms.n_terms)
                rows, added = rows.within(fewer), added.within(fewer)
        self._reduced = join(rows, added, fades=self.halflife is not None)
        self._recent, self._age = None, whole

    def _all_rows(self) -> Reduced | None:
        if not self._recent or not (factor := self._recent[0].factor()):
            return self._reduced
        return Reduced(
            self._recent[1], Factor(**factor.fields()), self._recent[2], (), ones=self._ones
        )


def _age_after(earlier: tuple[int, float], n_added: int, halflife: float) -> Age:
    return Age(*earlier).then(Age.of_usable(n_added, halflife), halflife)


def _settle(
    coef: Floats, factor: PackedFactor, model: LinearModel, noise: Noise, age: Any
) -> Solution:
    """`age` holds the arguments of `_age_after`, if rows fade."""
    found = replace(solve_factor(Factor(**factor.fields()), model, noise), coef=coef)
    return with_faded_rows(found, _age_after(*age).faded_rows, noise) if age else found


def _as_row(X: Data) -> Data:
    if type(X) is not np.ndarray:
        frame = frames.as_frame_or_series(X, "X")
        if frames.is_pandas(frame, "Series"):
            return frame.to_frame().T
        if frame is not None and not frames.is_series(frame):
            return X
        if is_quantity(X) or is_data_array(X):
            return X if X.ndim > 1 else X.reshape(1, -1) if is_quantity(X) else X.expand_dims("row")
        X = np.asanyarray(bare(X, "X"))
    return X.reshape(1, -1) if X.ndim < 2 else X


def _check_same_terms(ours: Reduced, theirs: Reduced) -> None:
    a, b = ours.model.schema, theirs.model.schema
    if _column_names(a, b) != _column_names(b, a):
        raise ValueError(f"cannot merge: the columns are {a.variables} and {b.variables}")
    if a is not b:
        a.check_same_meaning(b)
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
