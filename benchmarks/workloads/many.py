"""Series, stacks, groups and windows."""

from functools import partial

import numpy as np

import lsqcore as lsq
from benchmarks.harness import Contest, Workload


def pixels(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng, t = np.random.default_rng(0), np.linspace(0, 10, 100)
    return t, rng.standard_normal((100, count)) + (0.1 * t * t)[:, None]


def series_with_gaps(count: int) -> Contest:
    import xarray

    t, cube = pixels(count)
    cube[np.random.default_rng(1).random(cube.shape) < 0.1] = np.nan
    array = xarray.DataArray(cube, {"t": t}, ("t", "pixel"))
    return Contest(
        lambda: lsq.polyfit(t, cube, 2, missing="drop").coef,
        {"xarray.polyfit": lambda: array.polyfit("t", 2).polyfit_coefficients.values[::-1].T},
        {("xarray.polyfit",): 50},
    )


def series(count: int) -> Contest:
    t, cube = pixels(count)
    return Contest(
        lambda: lsq.polyfit(t, cube, 2).coef,
        {"np.polyfit": lambda: np.polyfit(t, cube, 2)[::-1].T},
        {("np.polyfit",): 5},
    )


def stack(count: int, n: int, p: int) -> Contest:
    from scipy import linalg

    rng = np.random.default_rng(0)
    X = rng.standard_normal((count, n, p))
    y = X.sum(axis=-1) + rng.standard_normal((count, n))
    return Contest(
        lambda: lsq.fit_stack(X, y, intercept=False).coef,
        {
            "scipy.linalg.lstsq": lambda: linalg.lstsq(
                X, y[..., None], check_finite=False, lapack_driver="gelsy"
            )[0][..., 0],
            "normal equations": lambda: np.linalg.solve(X.mT @ X, X.mT @ y[..., None])[..., 0],
        },
        {("scipy.linalg.lstsq",): 15, ("normal equations",): 3},
    )


def table(n: int) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 3))
    y = X.sum(axis=1) + rng.standard_normal(n)
    return X, y, dict(zip("abcy", [*X.T, y], strict=True))


def groups(n: int, count: int) -> Contest:
    import polars as pl
    import polars_ds
    import polars_ols

    X, y, columns = table(n)
    labels = np.random.default_rng(1).integers(count, size=n)
    frame = pl.DataFrame(columns | {"g": labels})

    def with_polars_ds() -> np.ndarray:
        fits = polars_ds.lin_reg(*"abc", target="y", add_bias=True).alias("coef")
        coef = frame.group_by("g").agg(fits).sort("g")["coef"]
        return np.roll(coef.list.to_array(4).to_numpy(), 1, axis=1)

    def with_polars_ols() -> np.ndarray:
        fits = polars_ols.compute_least_squares(
            "y", *"abc", add_intercept=True, mode="coefficients"
        ).alias("coef")
        coef = frame.group_by("g").agg(fits).sort("g")["coef"]
        return np.roll(coef.struct.unnest().to_numpy(), 1, axis=1)

    return Contest(
        lambda: lsq.fit_groups(X, y, labels).coef,
        {"polars-ds": with_polars_ds, "polars-ols": with_polars_ols},
        {("polars-ds", "polars-ols"): 5},
    )


def rolling(n: int, window: int) -> Contest:
    import polars as pl
    import polars_ds

    X, y, columns = table(n)
    frame = pl.DataFrame(columns)

    def with_polars_ds() -> np.ndarray:
        fits = polars_ds.rolling_lin_reg(*"abc", target="y", window_size=window, add_bias=True)
        coef = frame.select(fits.alias("fit"))["fit"].struct.field("coeffs")[window - 1 :]
        return coef.list.to_array(4).to_numpy()[:, 0]

    return Contest(
        lambda: lsq.fit_rolling(X, y, window).coef[window - 1 :, 1],
        {"polars-ds": with_polars_ds},
        {("polars-ds",): 5},
    )


def rolling_betas(n_groups: int, length: int, by_date: bool) -> Contest:
    import polars as pl
    import polars_ds

    rng, rows, window = np.random.default_rng(0), np.arange(n_groups * length), 250
    x = rng.standard_normal(len(rows))
    labels, age = (rows % n_groups, rows // n_groups) if by_date else np.divmod(rows, length)
    frame = pl.DataFrame({"x": x, "y": x + rng.standard_normal(len(rows)), "g": labels})
    shown = np.flatnonzero(age >= window - 1)[::101]

    def with_polars_ds() -> np.ndarray:
        fits = polars_ds.rolling_lin_reg("x", target="y", window_size=window, add_bias=True)
        coef = frame.select(fits.over("g").alias("fit"))["fit"].struct.field("coeffs")
        return coef.gather(shown).list.first().to_numpy()

    return Contest(
        lambda: lsq.fit_rolling(frame["x"], frame["y"], window, groups=frame["g"]).coef[shown, 1],
        {"polars-ds": with_polars_ds},
        {("polars-ds",): 5},
    )


def rolling_beside_statsmodels(n: int, window: int) -> Contest:
    from statsmodels.regression.rolling import RollingOLS

    X, y, _ = table(n)
    design = np.c_[np.ones(n), X]
    return Contest(
        lambda: lsq.fit_rolling(X, y, window).coef,
        {"RollingOLS": lambda: RollingOLS(y, design, window).fit(params_only=True).params},
        {("RollingOLS",): 50},
    )


WORKLOADS = [
    Workload("many: quadratics, 100 × 10⁴ with 10% gaps", partial(series_with_gaps, 10**4)),
    Workload("many: quadratics, 100 × 10⁵ with 10% gaps", partial(series_with_gaps, 10**5)),
    Workload("many: quadratics, 100 × 10⁴", partial(series, 10**4)),
    Workload("many: quadratics, 100 × 10⁶", partial(series, 10**6)),
    Workload("many: stack of 10⁵, 50 × 5", partial(stack, 10**5, 50, 5)),
    Workload("many: 10⁶ × 3 in 10⁴ groups", partial(groups, 10**6, 10**4)),
    Workload("many: rolling 10⁶ × 3, window 100", partial(rolling, 10**6, 100)),
    Workload("many: rolling 10⁶ × 3, window 10⁴", partial(rolling, 10**6, 10**4)),
    Workload(
        "many: rolling betas, 3,000 groups of 2,500", partial(rolling_betas, 3000, 2500, True)
    ),
    Workload("many: rolling 10⁵ × 3, window 100", partial(rolling_beside_statsmodels, 10**5, 100)),
]
