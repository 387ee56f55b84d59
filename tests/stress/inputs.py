"""Generated data: plain float64 values for the reference, and the same as users hold them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl

DTYPES = "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g", "O"


def draw_rows(trial, fewest=1):
    """Mostly few, and often next to the size of a vector, a tile or a block."""
    if trial.chance(0.01):
        return trial.between(5_000, 40_000)
    edge = 2 ** trial.between(3, 10) + trial.between(-1, 1)
    return max(fewest, trial.pick(trial.between(1, 12), trial.between(8, 80), edge))


def draw_values(trial, shape):
    """Numbers of ordinary size, of a kind that narrower types may hold."""
    rng, kind = trial.rng, trial.pick("normal", "normal", "single", "whole", "count", "tailed")
    if kind in ("whole", "count"):
        return rng.integers(0 if kind == "count" else -100, 100, shape).astype(float)
    values = rng.standard_t(2, shape) if kind == "tailed" else rng.normal(size=shape)
    return values.astype("f4").astype(float) if kind == "single" else values


def draw_unit(trial, reach, shape=()):
    """Powers of two up to 2**reach either way, which rescale a problem without rounding."""
    reach = trial.pick(0, 0, min(reach, 20), reach)
    return np.ldexp(1.0, trial.rng.integers(-reach, reach + 1, shape))


def in_any_layout(trial, array):
    layout = trial.pick("C", "C", "F", "gaps", "reversed", "swapped", "unaligned", "read-only")
    if array.ndim == 0 or layout == "C":
        return array.copy()
    if layout == "F":
        return np.array(array, order="F")
    if layout == "gaps":
        view = np.zeros([2 * n for n in array.shape], array.dtype)
        view = view[(slice(1, None, 2),) * array.ndim]
    elif layout == "reversed":
        view = np.flip(np.zeros_like(array))
    elif layout == "swapped" and array.dtype.char not in "Og":
        view = np.zeros(array.shape, array.dtype.newbyteorder())
    elif layout == "unaligned" and array.dtype != object:
        view = np.zeros(array.shape, [("pad", "u1"), ("value", array.dtype)])["value"]
    else:
        view = np.zeros_like(array)
    view[...] = array
    view.flags.writeable = layout != "read-only"
    return view


def in_any_dtype(trial, values, dtypes=DTYPES):
    for _ in range(trial.pick(0, 4)):
        cast = values.astype(trial.pick(*dtypes))
        if np.array_equal(cast.astype(float), values, equal_nan=True):
            return cast
    return values


def disguise(trial, values, mask=None, frames=True):
    """The same numbers in some container, dtype and layout."""
    array = in_any_dtype(trial, values)
    if mask is not None and mask.any():
        return np.ma.masked_array(in_any_layout(trial, array), in_any_layout(trial, mask))
    if values.size and trial.chance(0.1):
        return array.tolist()
    if frames and values.size and array.dtype.char not in "Oge" and trial.chance(0.1):
        if values.ndim == 1:
            return trial.pick(pd.Series, pl.Series)(array)
        if values.ndim == 2:
            columns = {f"c{j}": column for j, column in enumerate(array.T)}
            return trial.pick(pd.DataFrame, pl.DataFrame)(columns)
    return in_any_layout(trial, array)


@dataclass
class Problem:
    """`X`, `y` and `weights` are of ordinary size. The library gets them times their units."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    used: np.ndarray
    x_unit: np.ndarray
    y_unit: float
    #: The weights' roots, or the inverse sigmas, were multiplied by this.
    root_unit: float
    given: tuple
    options: dict

    @property
    def rows(self):
        return self.X[self.used], self.y[self.used], self.weights[self.used]

    def coef_of(self, fit, intercept):
        return fit.coef / self.y_unit * np.r_[[1.0] * intercept, self.x_unit]


def draw_problem(trial, n, p, reach=990, shape_X=None, shape_y=None):
    """Rows with weights and gaps. `reach` bounds the exponents of the data and coefficients."""
    rng = trial.rng
    X = draw_values(trial, (n, p))
    X = shape_X(X) if shape_X else X
    y = draw_values(trial, n) * trial.pick(1, 1, 2.0**-20) + X @ rng.integers(-2, 3, p)
    y = shape_y(X) if shape_y else y
    x_unit, y_unit = draw_unit(trial, reach // 2, p), float(draw_unit(trial, reach // 2))
    if trial.chance(0.15):
        y_unit = float(draw_unit(trial, reach))
        x_unit = np.full(p, y_unit)
    weights, used, options, root_unit = np.ones(n), np.ones(n, bool), {}, 1.0
    values = {"X": X * x_unit, "y": y * y_unit}
    if noise := trial.pick(None, None, "weights", "sigma"):
        spread = trial.pick(rng.integers(1, 9, n) * 1.0, np.exp(rng.normal(size=n)), weights)
        root_unit = float(draw_unit(trial, reach // 2)) if noise == "weights" else 1 / y_unit
        weights = spread if noise == "weights" else spread**-2
        values[noise] = spread * root_unit**2 if noise == "weights" else spread * y_unit
    masks = {name: np.zeros(array.shape, bool) for name, array in values.items()}
    for _ in range(trial.pick(0, 0, 1, 3)):
        name, way = trial.pick(*values), trial.pick("mask", "nan", "zero")
        rows = np.flatnonzero((rng.random(n) < trial.pick(0.05, 0.3)) & used)
        if trial.chance(0.2):
            rows = np.flatnonzero(used[: n // 2])
        if way == "zero" and (noise != "weights" or name == noise):
            continue
        where = (rows, rng.integers(p, size=len(rows))) if name == "X" else rows
        hidden = trial.pick(np.nan, np.inf, -1e308, 0.0)
        values[name][where], used[rows] = np.nan if way == "nan" else hidden, False
        if way == "mask":
            masks[name][where] = True
        elif way == "nan":
            options["missing"] = "drop"
        else:
            values["weights"][rows] = 0
    if p == 1 and trial.chance(0.7):
        values["X"], masks["X"] = values["X"][:, 0], masks["X"][:, 0]
    given = {name: disguise(trial, values[name], masks[name]) for name in values}
    pair = given.pop("X"), given.pop("y")
    return Problem(X, y, weights, used, x_unit, y_unit, root_unit, pair, options | given)


def spoil(trial, arguments):
    """The arguments, with one made into something that every fitting function must refuse."""
    name = trial.pick(*arguments)
    values = np.array(arguments[name], float)
    ways = ["nan", "inf", "short", "empty", "text", "ragged", "object", "record"]
    way = trial.pick(*ways, *["negative"] * 3 * (name in ("weights", "sigma")))
    if way in ("nan", "inf", "negative"):
        bad = {"nan": np.nan, "inf": trial.pick(np.inf, -np.inf), "negative": -1}[way]
        values.flat[trial.rng.integers(values.size)] = bad
        return arguments | {name: disguise(trial, values)}
    spoilt = {
        "short": lambda: values[:-1],
        "empty": lambda: values[:0],
        "text": lambda: values.astype(trial.pick(str, bytes)),
        "ragged": lambda: [*values.tolist()[1:], [[1.0], [1.0, 2.0]]],
        "object": lambda: trial.pick(object(), {1.0, 2.0}, print, iter(values), "data"),
        "record": lambda: np.zeros(values.shape, "f8,f8"),
    }
    return arguments | {name: spoilt[way]()}
