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
from astropy.nddata import CCDData
from astropy.table import MaskedColumn
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose

import lsqcore as lsq

QUANTITIES = {"astropy": u.Quantity, "pint": pint.Quantity}
FRAMES = "pandas", "polars", "table", "batch", "xarray"
#: For x and y, the names of a unit and of one a thousand times smaller.
UNITS = {"x": ("m", "mm"), "y": ("V", "mV")}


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
    "groups": lambda X, y, **o: lsq.fit_groups(X, y, np.zeros(np.shape(y)[0], int), **o)[0],
    "rolling": lambda X, y, **o: lsq.fit_rolling(X, y, None, **o)[-1],
    "accumulator": accumulate,
    "tukey": lambda X, y, **o: lsq.fit(X, y, loss="tukey", **o),
    "constrained": lambda X, y, **o: lsq.fit(X, y, constraints=([0, 1, 1], 4), **o),
    "net": lambda X, y, **o: lsq.elastic_net(X, y, 0.01, **o),
    "held out": lambda X, y, **o: lsq.ridge(X, y, "cv", alphas=[0.1, 10], **o),
}
#: Those whose fit does not depend on the columns' units.
UNPENALISED = "fit", "huber", "tukey", "sandwich", "basis", "groups", "rolling", "accumulator"
#: For each option that has a value for every row: a draw of those, and what it needs besides.
BY_ROW = {
    "absorb": (lambda rng, n: rng.permutation(n) % 4, {}),
    "clusters": (lambda rng, n: rng.permutation(n) % 7, {"cov": "cluster"}),
    "offset": (lambda rng, n: rng.normal(size=n) / 4, {"family": "gamma"}),
    "sigma_x": (lambda rng, n: rng.uniform(0.05, 0.1, n), {"sigma": 1.0}),
    "instruments": (lambda rng, n: rng.normal(size=n), {"endogenous": 0}),
    "times": (lambda rng, n: rng.permutation(n), {"window": None}),
}
TAKE_SERIES = "fit", "huber", "basis", "ridge", "lasso", "accumulator"
TAKE_DASK = "fit", "bounded", "basis", "ridge"


def held(trial, values, kind, rows, role="x", shuffle=False, smaller=False):
    """The values of these rows, whose NaN are gaps. Named columns may come in another order."""
    values = values[rows]
    if kind in QUANTITIES:
        values = values * (1000 if smaller else 1)
        unit, gaps = UNITS[role][smaller], np.isnan(values)
        if kind == "astropy" and gaps.any() and trial.chance(0.7):
            filled = np.nan_to_num(values, nan=1e9)
            return trial.pick(
                Masked(filled, gaps) * u.Unit(unit),
                MaskedColumn(filled, mask=gaps, unit=unit),
                CCDData(filled, mask=gaps, unit=unit),
            )
        return QUANTITIES[kind](values, unit)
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


def in_any_unit_and_column_order(trial):
    _, X, y, _, _ = draw(trial)
    name, rows = trial.pick(*UNPENALISED), np.arange(len(y))
    y = y if y.ndim == 1 or name in TAKE_SERIES else y[:, 0]
    expected = trial.call(CALLS[name], X, y, missing="drop")
    factors, unit = 10 ** trial.rng.uniform(-9, 9, 2), 10 ** trial.rng.uniform(-9, 9)
    scaled = held(trial, X * factors, trial.pick(*FRAMES[:-1]), rows, shuffle=True)
    found = trial.call(CALLS[name], scaled, y * unit, missing="drop")
    points = held(trial, X * factors, trial.pick(*FRAMES), rows, shuffle=True)
    band = np.divide(trial.call(found.interval, points), unit)
    assert_allclose(band, expected.interval(X), rtol=1e-5, atol=1e-5)


def options_in_any_container(trial):
    name, n = trial.pick(*BY_ROW), trial.between(25, 60)
    call = {"instruments": lsq.fit_iv, "times": lsq.fit_rolling}.get(name, lsq.fit)
    values, more = BY_ROW[name][0](trial.rng, n).astype(float), BY_ROW[name][1]
    x = trial.rng.normal(size=n) + values * (name == "instruments")
    y = np.exp(x / 3 + trial.rng.normal(size=n) / 4)
    expected = trial.call(call, x, y, **{name: values}, **more)
    rows, kinds = trial.rng.permutation(n), ("array", "list", "masked", *FRAMES)
    data = [held(trial, part, trial.pick(*kinds), rows) for part in (x, y, values)]
    found = trial.call(call, *data[:2], **{name: data[2]}, **more)
    expected = expected[rows] if name == "times" else expected
    assert_allclose(found.coef, expected.coef, rtol=1e-6, atol=1e-8)
    assert_allclose(found.stderr, expected.stderr, rtol=1e-6)
    labelled = held(trial, x, trial.pick("pandas", "xarray"), rows)
    shuffled = held(trial, values, trial.pick("pandas", "xarray"), rows[::-1])
    trial.refuses(call, labelled, y[rows], **{name: shuffled}, **more)


def functions_of_x_in_any_container(trial):
    call = trial.pick(
        lambda x, y, **o: lsq.polyfit(x, y, 3, **o),
        lambda x, y, **o: lsq.smooth(x, y, alpha=0.1, **o),
        lambda x, y, **o: lsq.fit_curve(lambda x, a, b: a * np.exp(b * x), x, y, (1, 1), **o),
    )
    n, kinds = trial.between(25, 60), ("array", "list", "masked", *FRAMES, *QUANTITIES)
    x, rows = trial.rng.uniform(0, 2, n), trial.rng.permutation(n)
    y, sigma = np.exp(x) + trial.rng.normal(size=n) / 9, trial.rng.uniform(1, 2, n)
    y[trial.rng.random(n) < trial.pick(0, 0.1)] = np.nan
    expected = trial.call(call, x, y, sigma=sigma, missing="drop")
    of_x, of_y = trial.pick(*kinds), trial.pick(*kinds)
    data = held(trial, x, of_x, rows), held(trial, y, of_y, rows, "y")
    noise = held(trial, sigma, like(trial, of_y), rows, "y", smaller=True)
    found = trial.call(call, *data, sigma=noise, missing="drop")
    points = held(trial, x, like(trial, of_x), rows, smaller=True)
    assert_allclose(trial.call(found.interval, points), expected.interval(x[rows]), 1e-6, 1e-6)


CASES = [in_any_container, chunks_in_any_container, rows_out_of_step]
CASES += [in_any_unit_and_column_order, options_in_any_container, functions_of_x_in_any_container]
