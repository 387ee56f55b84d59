"""Series, stacks, groups and windows."""

import numpy as np
import polars as pl
import polars_ds
import xarray

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep.draw import Draw, contest


def series(draw: Draw) -> Contest:
    has_gaps = draw.sometimes("gaps")
    count, n = draw.shape(300, effort=30 if has_gaps else 1, spare=0)
    t, degree = np.linspace(0, 10, n + 10), draw.choose(1, 2, 3, note="10 more points, degree {}")
    cube = draw.normal(len(t), count)
    if has_gaps:
        cube[5:][draw.values.random(cube[5:].shape) < 0.1] = np.nan
    (cube,) = draw.held(cube, frames=False)
    array = xarray.DataArray(cube, {"t": t}, ("t", "series"))
    if has_gaps:
        peers = {"xarray": lambda: array.polyfit("t", degree).polyfit_coefficients.values[::-1].T}
    else:
        peers = {"np.polyfit": lambda: np.polyfit(t, cube, degree)[::-1].T}
    missing = "drop" if has_gaps else "raise"
    return contest(lambda: lsq.polyfit(t, cube, degree, missing=missing).coef, peers)


def fit_stack(draw: Draw) -> Contest:
    rows, p = draw.shape(30, rows=100, spare=10)
    n = draw.between(2 * p + 2, min(1000, rows // draw.growth // 2))
    draw.notes.append(f"members of {n}")
    X = draw.normal(rows // n, n, p)
    X, y = draw.held(X, X.sum(axis=-1) + draw.normal(rows // n, n), frames=False)
    peers = {"normal equations": lambda: np.linalg.solve(X.mT @ X, X.mT @ y[..., None])[..., 0]}
    return contest(lambda: lsq.fit_stack(X, y, intercept=False).coef, peers)


def table(draw: Draw) -> tuple[pl.DataFrame, list[str], int]:
    """A frame, as the peer needs one; its inputs' names; and a number of rows for each fit."""
    n, p = draw.shape(12, effort=10, rows=100, spare=10)
    X, names = draw.normal(n, p), [f"c{j}" for j in range(p)]
    draw.traffic, size = 8 * n * (p + 1), draw.between(3 * p + 5, n // draw.growth // 2)
    draw.notes.append(f"fits of {size:,}")
    return pl.DataFrame(X, names).with_columns(y=draw.response(X)), names, size


def fit_groups(draw: Draw) -> Contest:
    frame, names, size = table(draw)
    labels = np.arange(len(frame)) * (len(frame) // size) // len(frame)
    if draw.sometimes("shuffled", 0.5):
        draw.values.shuffle(labels)
    frame = frame.with_columns(g=labels)

    def peer() -> np.ndarray:
        fits = polars_ds.lin_reg(*names, target="y", add_bias=True).alias("coef")
        coef = frame.group_by("g").agg(fits).sort("g")["coef"]
        return coef.list.to_array(len(names) + 1).to_numpy()[:, :-1]

    return contest(
        lambda: lsq.fit_groups(frame[names], frame["y"], frame["g"]).coef[:, 1:],
        {"polars-ds": peer},
    )


def fit_rolling(draw: Draw) -> Contest:
    frame, names, window = table(draw)

    def peer() -> np.ndarray:
        fits = polars_ds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True)
        coef = frame.select(fits.alias("fit"))["fit"].struct.field("coeffs")[window - 1 :]
        return coef.list.to_array(len(names) + 1).to_numpy()[:, :-1]

    return contest(
        lambda: lsq.fit_rolling(frame[names], frame["y"], window).coef[window - 1 :, 1:],
        {"polars-ds": peer},
        1e-4,
    )


def panel(draw: Draw) -> Contest:
    """Rolling slopes in groups. The peer takes them from Polars' moving moments."""
    n = draw.shape(1, effort=20, rows=400)[0]
    x, count = draw.normal(n), draw.between(1, n // draw.growth // 200)
    window, kind = draw.between(20, 100), draw.choose("rows", "center", "times", "halflife")
    draw.notes.append(f"{count:,} groups, window {window}")
    rows = np.arange(n)
    frame = pl.DataFrame({"x": x, "y": x + draw.normal(n), "g": rows % count, "t": rows // count})
    options = {"center": {"center": True}, "times": {"times": frame["t"]}}.get(kind, {})
    if kind == "halflife":
        options, window = {"halflife": window}, None

    def mean(column: pl.Expr) -> pl.Expr:
        if kind == "halflife":
            return column.ewm_mean(half_life=options["halflife"])
        if kind == "times":
            return column.rolling_mean_by("t", f"{window}i")
        return column.rolling_mean(window, center=kind == "center")

    u, v = pl.col("x"), pl.col("y")
    slope = (mean(u * v) - mean(u) * mean(v)) / (mean(u * u) - mean(u) ** 2)
    shown = slice(100 * count, n - 50 * count)

    def ours() -> np.ndarray:
        fits = lsq.fit_rolling(frame["x"], frame["y"], window, groups=frame["g"], **options)
        return fits.coef[shown, 1]

    return contest(ours, {"polars": lambda: frame.select(slope.over("g")).to_numpy()[shown, 0]})


DRAWS = [panel, series, fit_stack, fit_groups, fit_rolling]
