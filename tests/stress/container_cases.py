"""The same data in any container, unit, column order and row order gives the same fit.

A container that knows better than its position may be refused instead, but never misread.
"""

import astropy.units as u
import dask.array as da
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import xarray as xr
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose

import lsqcore as lsq

QUANTITIES = {"astropy": u.Quantity, "pint": pint.Quantity}
FRAMES = "pandas", "polars", "table", "batch", "xarray"
#: For x and y, the names of a unit and of one a thousand times smaller.
UNITS = {"x": ("m", "mm"), "y": ("V", "mV")}


def plane(x, a, b, c):
    x = np.c_[x["c0"], x["c1"]] if isinstance(x, dict) else x
    return a + b * x[:, 0] + c * x[:, 1]


def accumulate(X, y, **options):
    return lsq.Accumulator().update(X, y, **options).fit()


CALLS = {
    "fit": lsq.fit,
    "huber": lambda X, y, **o: lsq.fit(X, y, loss="huber", **o),
    "sandwich": lambda X, y, **o: lsq.fit(X, y, cov="hc1", **o),
    "bounded": lambda X, y, **o: lsq.fit(X, y, bounds=(0, None), **o),
    "basis": lambda X, y, **o: lsq.fit(X, y, basis=lsq.basis.Polynomial(2), **o),
    "ridge": lambda X, y, **o: lsq.ridge(X, y, 0.5, **o),
    "lasso": lambda X, y, **o: lsq.lasso(X, y, 0.01, **o),
    "bayes": lsq.bayesian_ridge,
    "descent": lsq.gradient_descent,
    "groups": lambda X, y, **o: lsq.fit_groups(X, y, np.zeros(len(y), int), **o)[0],
    "rolling": lambda X, y, **o: lsq.fit_rolling(X, y, None, **o)[-1],
    "accumulator": accumulate,
}
TAKE_SERIES = "fit", "huber", "basis", "ridge", "lasso", "accumulator"
TAKE_DASK = "fit", "bounded", "basis", "ridge"


def held(trial, values, kind, rows, role="x", shuffle=False, smaller=False):
    """The values of these rows, whose NaN are gaps. Named columns may come in another order."""
    values = values[rows]
    if kind in QUANTITIES:
        values = values * (1000 if smaller else 1)
        if kind == "astropy" and np.isnan(values).any() and trial.chance(0.5):
            return Masked(np.nan_to_num(values, nan=1e9), np.isnan(values)) * u.Unit(
                UNITS[role][smaller]
            )
        return QUANTITIES[kind](values, UNITS[role][smaller])
    if kind not in FRAMES:
        hidden = np.ma.masked_array(np.nan_to_num(values, nan=1e9), np.isnan(values))
        lazy = da.from_array(values, 7)
        return {"array": values, "list": values.tolist(), "masked": hidden, "dask": lazy}[kind]
    if values.ndim == 1:
        column = pd.Series(values, rows)
        arrow = pa.array(column)
        cube = xr.DataArray(values, {"row": rows})
        kinds = column, pl.Series(arrow), pa.chunked_array([arrow]), arrow, cube
        return kinds[FRAMES.index(kind)]
    frame = pd.DataFrame(values, rows, [f"c{j}" for j in range(values.shape[1])])
    frame = frame.iloc[:, trial.rng.permutation(values.shape[1])] if shuffle else frame
    if kind == "xarray":
        cube = xr.DataArray(frame.to_numpy(), {"row": rows, role: list(frame.columns)})
        return cube.T if shuffle and trial.chance(0.5) else cube
    batch = pa.RecordBatch.from_pandas(frame, preserve_index=False)
    return (frame, pl.from_arrow(batch), pa.table(batch), batch)[FRAMES.index(kind)]


def draw(trial):
    name, n = trial.pick(*CALLS), trial.between(25, 60)
    X = trial.rng.normal(size=(n, 2))
    y = 1 + X @ [2, 3] + trial.rng.normal(size=n)
    if name in TAKE_SERIES and trial.chance(0.4):
        y = np.c_[y, 5 - y + trial.rng.normal(size=n), y**2]
    y[trial.rng.random(n) < trial.pick(0, 0.1)] = np.nan
    kinds = ["array", "list", "masked", *FRAMES, *QUANTITIES]
    return name, X, y, trial.pick(*kinds), trial.pick(*kinds, *["dask"] * (name in TAKE_DASK))


def like(trial, kind):
    """A container that knows what this one does."""
    return trial.pick(*FRAMES) if kind in FRAMES else "array" if kind == "dask" else kind


def in_any_container(trial):
    name, X, y, of_X, of_y = draw(trial)
    rows, sigma = trial.rng.permutation(len(y)), trial.rng.uniform(1, 2, len(y))
    plain, options = {"missing": "drop"}, {"missing": "drop"}
    if name != "bayes" and trial.chance(0.5):
        kind = of_y if of_y in QUANTITIES else trial.pick("array", *FRAMES)
        plain["sigma"], options["sigma"] = sigma, held(trial, sigma, kind, rows, "y", smaller=True)
    expected = trial.call(CALLS[name], X, y, **plain)
    data = held(trial, X, of_X, rows), held(trial, y, of_y, rows, "y")
    found = trial.call(CALLS[name], *data, **options)
    assert_allclose(found.coef, expected.coef, rtol=1e-5, atol=1e-6)
    rows = trial.rng.permutation(len(y))[:20]
    new = {"shuffle": True, "smaller": True}
    points = held(trial, X, like(trial, of_X), rows, **new)
    observed = held(trial, y, like(trial, of_y), rows, "y", **new)
    assert_allclose(trial.call(found, points), expected(X[rows]), rtol=1e-5, atol=1e-5)
    score = trial.call(found.score, points, observed, missing="drop")
    assert_allclose(score, expected.score(X[rows], y[rows], missing="drop"), rtol=1e-5, atol=1e-6)


def chunks_in_any_container(trial):
    _, X, y, of_X, of_y = draw(trial)
    of_y, total = like(trial, of_y), lsq.Accumulator()
    for i, rows in enumerate(np.array_split(trial.rng.permutation(len(y)), 4)):
        new = {"shuffle": i > 0, "smaller": i > 0}
        data = held(trial, X, of_X, rows, **new), held(trial, y, of_y, rows, "y", **new)
        trial.call(total.update, *data, missing="drop")
        of_X, of_y = like(trial, of_X), like(trial, of_y)
    assert_allclose(total.fit().coef, lsq.fit(X, y, missing="drop").coef, rtol=1e-9)


def rows_out_of_step(trial):
    name, X, y, _, _ = draw(trial)
    rows, others = trial.rng.permutation(len(y)), trial.rng.permutation(len(y))
    of_X, of_y = trial.pick("pandas", "xarray"), trial.pick("pandas", "xarray")
    data = held(trial, X, of_X, rows), held(trial, y, of_y, others, "y")
    trial.refuses(CALLS[name], *data, missing="drop")
    trial.refuses(trial.call(CALLS[name], X, y, missing="drop").residuals, *data)
    weights = held(trial, np.ones(len(y)), of_y, others)
    trial.refuses(CALLS[name], data[0], y[rows], weights=weights, missing="drop")


CASES = [in_any_container, chunks_in_any_container, rows_out_of_step]
