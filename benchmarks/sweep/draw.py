"""The random choices behind one workload: its size, its data, and how the user holds that."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray

from benchmarks.harness import Call, Contest

MOST_ROWS, MOST_COLUMNS = 10**7, 2000
LAYOUTS = "C", "C", "Fortran", "strided"
FRAMES = "pandas", "Polars"
#: What few peers take as it is.
OTHER_CONTAINERS = "Arrow", "xarray", "lists", "masked"


class Sample(NamedTuple):
    """The arguments of a fit."""

    X: Any
    y: Any
    weights: np.ndarray | None = None
    has_gaps: bool = False

    @property
    def options(self) -> dict[str, Any]:
        return {"weights": self.weights, "missing": "drop" if self.has_gaps else "raise"}

    def cleaned(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """What a peer's user must do first, for the same digits and without the gaps."""
        X, y, weights = floats(self.X), floats(self.y), self.weights
        if not self.has_gaps:
            return X, y, weights
        kept = ~np.isnan(y)
        return X[kept], y[kept], None if weights is None else weights[kept]


def floats(held: Any) -> np.ndarray:
    return np.asarray(held.to_numpy() if hasattr(held, "to_numpy") else held, float)


def contest(ours: Call, peers: dict[str, Call], tolerance: float = 1e-6) -> Contest:
    return Contest(ours, peers, {tuple(peers): 1}, tolerance)


@dataclass
class Draw:
    rng: np.random.Generator
    #: The most values that the data may hold, where the peers' work for each is light.
    budget: float
    #: Multiplies the rows, and changes no other choice.
    growth: int = 1
    notes: list[str] = field(default_factory=list)
    #: What the call cannot avoid: the bytes that it reads, and its multiply-adds.
    traffic: int = 0
    products: float = 0

    def __post_init__(self) -> None:
        self.values = self.rng.spawn(1)[0]

    def choose(self, *options: Any, note: str = "{}") -> Any:
        """One of the options, noted unless it is None."""
        chosen = options[self.rng.integers(len(options))]
        if chosen is not None:
            self.notes.append(note.format(chosen))
        return chosen

    def sometimes(self, note: str, chance: float = 0.25) -> bool:
        if happens := self.rng.random() < chance:
            self.notes.append(note)
        return happens

    def between(self, low: float, high: float) -> int:
        """An integer, with each decade as likely as the next."""
        return int(np.exp(self.rng.uniform(np.log(low), np.log(max(low, high) + 1))))

    def shape(
        self, columns: int = MOST_COLUMNS, effort: float = 1, rows: int = 5, spare: float = 1.5
    ) -> tuple[int, int]:
        """At most `columns`, and at least `rows` and `spare` for each column.

        `effort` is how much more the peers work for each value than a least-squares solver does.
        """
        budget = max(self.budget / effort, 100 * rows)
        while True:
            n, p = self.between(rows, MOST_ROWS), self.between(1, columns)
            if n >= spare * (p + 2) and n * p * (1 + min(n, p) / 100) <= budget:
                self.notes.append(f"{n * self.growth:,} × {p:,}")
                return n * self.growth, p

    def normal(self, *shape: int) -> np.ndarray:
        return self.values.standard_normal(shape)

    def typed(self, array: np.ndarray) -> np.ndarray:
        dtype = self.choose(None, None, None, "float32", "int64")
        if dtype == "int64":
            return np.rint(1000 * array).astype(dtype)
        return array.astype(dtype, copy=False)

    def held(
        self, *arrays: np.ndarray, frames: bool = True, any_container: bool = False
    ) -> list[Any]:
        """The arrays, all in one drawn layout or kind of data frame."""
        self.traffic += sum(array.nbytes for array in arrays)
        form = self.choose(*LAYOUTS, *FRAMES * frames, *OTHER_CONTAINERS * any_container)
        return [hold(array, form) for array in arrays]

    def response(self, X: np.ndarray) -> np.ndarray:
        signal = X @ self.normal(X.shape[1])
        return signal + signal.std() * (2 + 0.2 * self.normal(len(X)))

    def sample(self, X: np.ndarray, y: np.ndarray) -> Sample:
        """The data as a user holds it, at times with weights or gaps."""
        weights = self.values.uniform(0.5, 2, len(y)) if self.sometimes("weights") else None
        if has_gaps := self.sometimes("gaps"):
            y = y.copy()
            y[self.values.integers(len(y), size=len(y) // 10)] = np.nan
        return Sample(*self.held(X, y), weights, has_gaps)


def hold(array: np.ndarray, form: str) -> Any:
    if form == "strided":
        return np.repeat(array, 2, axis=-1)[..., ::2]
    if form == "Arrow":
        return pa.array(array) if array.ndim == 1 else pa.table(hold(array, "Polars").to_arrow())
    if form in OTHER_CONTAINERS:
        return {"xarray": xarray.DataArray, "lists": np.ndarray.tolist}.get(form, np.ma.array)(
            array
        )
    if form not in FRAMES:
        return np.asarray(array, order=form[0])
    library = pd if form == "pandas" else pl
    if array.ndim == 1:
        return library.Series(array)
    return library.DataFrame({f"c{j}": column.copy() for j, column in enumerate(array.T)})
