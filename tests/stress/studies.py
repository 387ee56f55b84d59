"""Generated fits with any combination of the shared options, on ordinary and degenerate data."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse
from stress.inputs import disguise, draw_unit, in_any_layout

#: The options that have a value for each row.
BY_ROW = "weights", "sigma", "sigma_x", "offset", "clusters", "absorb", "instruments"
LABELS = "clusters", "absorb"


@dataclass
class Study:
    """Plain arrays, whose gaps are NaN in y."""

    X: np.ndarray
    y: np.ndarray
    options: dict

    def __getitem__(self, rows):
        """The study of these rows. A matrix of them gives a stack."""
        rows = np.arange(len(self.y))[rows]
        options = {k: v[rows] if k in BY_ROW else v for k, v in self.options.items()}
        if "noise_cov" in options:
            options["noise_cov"] = options["noise_cov"][rows[..., None], rows[..., None, :]]
        return Study(self.X[rows], self.y[rows], options)

    def __repr__(self):
        shown = (f"{k}={v!r}" if np.isscalar(v) else k for k, v in self.options.items())
        return f"Study({self.X.shape}, {', '.join(shown)})"

    def having(self, **options):
        return replace(self, options=self.options | options)

    def without(self, *names):
        return replace(self, options={k: v for k, v in self.options.items() if k not in names})

    def given(self, trial):
        """X, y and the options, as users hold them."""
        options = dict(self.options)
        for name in sorted(options.keys() & BY_ROW):
            options[name] = (as_labels if name in LABELS else as_numbers)(trial, options[name])
        if "sigma_x" in options:  # a list would mean one for each column
            options["sigma_x"] = in_any_layout(trial, self.options["sigma_x"])
        if np.ndim(options.get("noise_cov")) == 2:
            form = trial.pick(sparse.csr_array, sparse.coo_matrix, sparse.dia_array, None, None)
            matrix = options["noise_cov"]
            is_sparse = form and len(matrix) < 50
            options["noise_cov"] = form(matrix) if is_sparse else in_any_layout(trial, matrix)
        mask = np.isnan(self.y) if trial.chance(0.3) else None
        return disguise(trial, self.X), disguise(trial, self.y, mask, self.y.ndim == 1), options


def as_numbers(trial, values):
    return disguise(trial, values, frames=values.ndim == 1)


def as_labels(trial, codes):
    """Labels in the order of their codes. The last axis of `codes` holds their columns."""

    def column(codes):
        text = np.char.zfill(codes.astype(str), 6)
        kinds = [codes, codes * 10**14 - 7, codes / 4, text, codes.astype("M8[D]")]
        labels = in_any_layout(trial, trial.pick(*kinds, text.astype(object), codes.astype("u2")))
        if codes.ndim > 1 or trial.chance(0.5):
            return labels
        holder = trial.pick(pd.Series, pd.Categorical, pl.Series, pa.array, list)
        return holder(trial.pick(codes, text).tolist())

    columns = [column(codes[..., j]) for j in range(codes.shape[-1])]
    if len(columns) == 1 and trial.chance(0.7) and codes.ndim == 2:
        return columns[0]
    return {f"label{j}": labels for j, labels in enumerate(columns)}


def draw_codes(trial, n, columns):
    def column():
        count = trial.pick(1, 2, 3, 5, 5, 9, n // 4 + 1, n // 4 + 1, n)
        codes = trial.rng.integers(count, size=n)
        return trial.pick(codes, np.sort(codes), np.arange(n) % count)

    return np.stack([column() for _ in range(columns)], axis=1)


def draw_targets(trial, mean, family):
    rng = trial.rng
    if family == "poisson":
        return rng.poisson(np.exp(mean + trial.pick(-2, 1, 1, 8))) * 1.0
    if family == "binomial":
        count = trial.pick(1, 10)
        return rng.binomial(count, 1 / (1 + np.exp(-mean))) / count
    if family == "gamma":
        return rng.gamma(trial.pick(1, 20), np.exp(mean))
    return mean + 0.2 * rng.standard_t(trial.pick(2, 30), mean.shape)


def draw_noise(trial, n, p):
    """The options that say how y, and perhaps X, scatter."""
    rng, way = trial.rng, trial.pick("plain", "plain", "loss", "family", "sigma_x", "noise_cov")
    options = {}
    if way == "noise_cov" and n < 300:
        lag = abs(np.arange(n) - np.arange(n)[:, None])
        shared = trial.pick(0.6**lag, (lag < 2) / 3, lag % 5 == 0, 0 * lag)
        return {"noise_cov": 0.04 * (np.eye(n) + shared)}
    if way == "sigma_x":
        options["sigma_x"] = rng.uniform(0.01, 0.1, (n, p)) * (rng.random(p) < 0.8)
    if way == "sigma_x" or (way != "family" and trial.chance(0.2)):
        options["sigma"] = rng.uniform(0.1, 0.4, n)
    elif trial.chance(0.3):
        options["weights"] = rng.integers(trial.pick(0, 1), 6, n) * 1.0
    if way == "family":
        options["family"] = trial.pick("poisson", "binomial", "gamma")
        options |= {"offset": rng.normal(size=n) / 4} if trial.chance(0.3) else {}
    elif way == "loss" or (way == "sigma_x" and trial.chance(0.2)):
        options["loss"] = trial.pick("huber", "tukey")
    if trial.chance(0.3):
        options["absorb"] = draw_codes(trial, n, trial.pick(1, 1, 2, 3))
    if trial.chance(0.5):
        leveraged = () if "absorb" in options else ("hc2", "hc3")
        options["cov"] = cov = trial.pick("hc0", "hc1", "cluster", "cluster", "hac", *leveraged)
        if cov == "cluster":
            options["clusters"] = draw_codes(trial, n, trial.pick(1, 1, 2))
        elif cov == "hac" and trial.chance(0.7):
            options["lags"] = trial.pick(0, 1, 3, n, 10**6)
    return options


def draw_limits(trial, count):
    options = {}
    if trial.chance(0.2):
        low, high = (trial.rng.choice(ends, count) for ends in ([-np.inf, -1, 0], [np.inf, 1, 0]))
        options["bounds"] = low, high
    if trial.chance(0.2):
        C = trial.rng.integers(-1, 3, (trial.pick(1, 1, 2, count), count)) * 1.0
        inside = np.clip(trial.rng.normal(size=count).round(1), *options.get("bounds", (-9, 9)))
        options["constraints"] = C, C @ inside
    return options


def degenerate(trial, X, y):
    """Makes the data a special case, in place."""
    way, rng = trial.between(0, 7), trial.rng
    if way == 0:
        X[:, -1] = trial.pick(0, 1, 0.3, X[:, 0])
    elif way == 1:
        y[:] = trial.pick(0, 1, y[0])
    elif way == 2:
        y[:] = X[:, 0] > 0
    elif way == 3:
        y[rng.random(len(y)) < 0.7] = y[0]
    elif way == 4:
        X[:] = X.round()
    elif way == 5:
        X[:], y[:] = X[np.arange(len(y)) % 2 % len(y)], y[np.arange(len(y)) % 2 % len(y)]
    elif way == 6:
        y[:] = (X[:, 0] - X[:, 0].min()) / 16
    else:
        y[:] = np.where(rng.random(len(y)) < trial.pick(0.9, 1), np.nan, y)


def draw_study(trial, n, p=None, is_ordinary=False):
    p = p or trial.pick(1, 2, 3, trial.between(1, 10))
    X, options = trial.rng.normal(size=(n, p)), draw_noise(trial, n, p)
    y = draw_targets(trial, X @ trial.rng.uniform(-0.7, 0.7, p) / p**0.5, options.get("family"))
    if not is_ordinary and trial.chance(0.25):
        degenerate(trial, X, y)
    y[trial.rng.random(n) < trial.pick(0, 0, 0.1)] = np.nan
    options |= {"missing": "drop"} if np.isnan(y).any() else {}
    intercept = "absorb" not in options and trial.chance(0.85)
    options |= {} if intercept or "absorb" in options else {"intercept": False}
    return Study(X, y, options | draw_limits(trial, p + intercept))


def in_other_units(trial, study, reach=100):
    """The same study, and the units of its coefficients."""
    options, p = dict(study.options), study.X.shape[1]
    of_x = draw_unit(trial, reach, p)
    of_y = 1.0 if "family" in options else draw_unit(trial, reach)
    has_intercept = options.get("intercept", "absorb" not in options)
    units = of_y / np.r_[[1.0] * has_intercept, of_x]
    for name, unit in ("sigma", of_y), ("noise_cov", of_y**2), ("sigma_x", of_x):
        if name in options:
            options[name] = options[name] * unit
    if "bounds" in options:
        options["bounds"] = tuple(np.multiply(options["bounds"], units))
    if "constraints" in options:
        options["constraints"] = options["constraints"][0] / units, options["constraints"][1]
    return Study(study.X * of_x, study.y * of_y, options), units
