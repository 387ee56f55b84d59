"""Draws the picture of each task page into docs/images. `make figures` runs it."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.model_selection import validation_curve
from statsmodels.datasets import co2

import lsqcore as lsq
from lsqcore import basis, estimators

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "docs" / "images"
SIZES = {2: (9, 3.2), 3: (11, 2.6)}


def noisy_wave(rng, n):
    x = np.sort(rng.uniform(0, 6, n))
    return x, np.sin(x) + rng.normal(0, 0.25, n)


def bases(rng, left, right):
    x, y = noisy_wave(rng, 40)
    lsq.fit(x, y, basis=basis.BSpline(3)).plot(x, y, ax=left)
    lsq.polyfit(x, y, "auto", max_degree=12).plot_degrees(ax=right)


def results(rng, left, right):
    t = np.linspace(0, 5, 20)
    y = 3 * np.exp(-0.8 * t) + rng.normal(0, 0.15, 20)
    lsq.fit_curve(lsq.models.exponential, t, y, sigma=0.15).plot(t, y, sigma=0.15, ax=left)
    wards = pd.DataFrame({"ward": pd.Categorical(rng.choice(["east", "north", "west"], 90))})
    price = (300 + 40.0 * wards.ward.cat.codes + rng.normal(0, 30, 90)).rename("price")
    lsq.fit(wards, price).plot(wards, price, ax=right)


def smoothing(rng, left, right):
    record = co2.load_pandas().data.co2["1990":].rename("CO2, ppm").rename_axis("date")
    lsq.smooth(record.index, record, missing="drop").plot(record.index, record, ax=left)
    x = np.linspace(200, 1800, 2000)
    peaks = np.exp(-(((x[:, None] - [520, 1001, 1040, 1450]) / 12) ** 2)) @ [9, 4, 3, 6]
    y = 20 * np.exp(-x / 900) + peaks + rng.normal(0, 0.1, 2000)
    lsq.smooth(x, y, asymmetry=0.02).plot(x, y, ax=right)


def robust(rng, left, right):
    x = np.linspace(0, 10, 60)
    y = 1 + 2 * x + rng.normal(size=60) - 25 * (rng.random(60) < x / 40)
    left.plot(x, y, ".", color="grey")
    for loss in "squared", "huber", "tukey":
        fit = lsq.fit(x, y, loss=loss)
        left.plot(x, fit(x), label=loss)
    left.set(xlabel="x", ylabel="y")
    left.legend()
    right.plot(x, fit.weights, ".", color="C2")
    right.set(xlabel="x", ylabel="final weight under Tukey's loss")


def penalties(rng, left, right):
    X = rng.normal(size=(60, 10))
    y = X[:, :3] @ [3, -2, 1] + rng.normal(size=60)
    for ax, fit, alphas in (left, lsq.ridge, (0.1, 1e4)), (right, lsq.lasso, (0.003, 5)):
        path = fit(X, y, np.geomspace(*alphas, 60))
        ax.semilogx(path.alpha, path.coef[:, 1:])
        ax.axvline(fit(X, y, "cv").alpha, color="black", linestyle=":", label='"cv"')
        ax.set(title=fit.__name__, xlabel="alpha", ylabel="slope")
        ax.legend()


def gradient_descent(rng, left, right):
    X = rng.normal(size=(500, 1)) + 0.2 * rng.normal(size=(500, 4))
    y = X @ [4, -3, 2, -1] + 0.1 * rng.normal(size=500)
    for ax, method in (left, "plain"), (right, "nesterov"):
        lsq.gradient_descent(X, y, method=method, max_iter=400, tol=0).plot_history(ax=ax)
        ax.set_title(method)


def curves(rng, left, right):
    x = np.linspace(0, 10, 60)
    shapes = (lsq.models.gaussian, np.exp(-((x - 4) ** 2))), (lsq.models.sine, np.sin(2 * x) / 2)
    for ax, (model, signal) in zip((left, right), shapes, strict=True):
        y = signal + rng.normal(0, 0.1, 60)
        lsq.fit_curve(model, x, y).plot(x, y, ax=ax)


def many_fits(rng, left, right):
    years, across = np.arange(30.0), np.linspace(-3, 3, 80)
    cube = np.multiply.outer(years, np.outer(np.cos(across), np.sin(across)))
    cube += rng.normal(0, 3, cube.shape)
    cube[rng.random(cube.shape) < 0.2] = np.nan
    slopes = lsq.polyfit(years, cube, 1, missing="drop").coef[..., 1]
    plt.colorbar(left.imshow(slopes, cmap="RdBu_r"), ax=left)
    left.set_title("each pixel's trend, with 20% gaps")
    x, truth = rng.normal(size=600), np.repeat([1, 2, 0.5], 200)
    right.plot(truth, color="black", linestyle=":", label="true")
    right.plot(lsq.fit_rolling(x, truth * x + rng.normal(0, 0.5, 600), 40).coef[:, 1], label="fit")
    right.set(title="a rolling slope, window 40", xlabel="row")
    right.legend()


def large_data(rng, left, right):
    stream, fits = lsq.Accumulator(), []
    for size in np.geomspace(10, 1e6, 40).astype(int):
        x = rng.normal(size=size)
        fits.append(stream.update(x, 1 + 2 * x + rng.normal(size=size)).fit())
    rows = [fit.nobs for fit in fits]
    for j, ax in enumerate((left, right)):
        ax.semilogx(rows, [fit.coef[j] for fit in fits])
        ax.fill_between(rows, *np.transpose([fit.conf_int()[j] for fit in fits]), alpha=0.25)
        ax.set(title=f"{fits[0].names[j]}, with its 95% interval", xlabel="rows streamed")


def linalg(rng, left, right):
    k, powers = np.arange(50.0), np.arange(13)
    for name, lstsq in ("NumPy", np.linalg.lstsq), ("lsqcore", lsq.linalg.lstsq):
        shifted = [np.c_[np.ones(50), k + 10.0**power] for power in powers]
        left.plot(powers, [lstsq(a, 3 + k / 2)[0][1] for a in shifted], "o-", label=name)
        scaled = [np.c_[k * 10.0 ** (2 * power), k % 2] for power in powers]
        right.plot(2 * powers, [lstsq(a, k + 5 * (k % 2))[0][1] for a in scaled], "o-")
    left.set(title="lstsq: a slope of 0.5", xlabel="log10 of the column's offset")
    right.set(title="lstsq: a slope of 5", xlabel="log10 of another column's unit")
    left.legend()


def linear_estimators(rng, left, right):
    x, y = noisy_wave(rng, 60)
    order, degrees = rng.permutation(60), np.arange(1, 12)
    model, X, y = estimators.PolynomialRegression(), x[order, None], y[order]
    scores = validation_curve(model, X, y, param_name="degree", param_range=degrees)
    for name, score in zip(("training", "held out"), scores, strict=True):
        left.plot(degrees, score.mean(axis=1), "o-", label=name)
    left.set(title="scikit-learn's validation_curve", xlabel="degree", ylabel="R²")
    left.legend()
    model.set_params(degree=3).fit(X, y).result_.plot(X[:, 0], y, ax=right)


def flexible_models(rng, left, right):
    x, y = noisy_wave(rng, 300)
    y, grid = y + (x > 3.5), np.linspace(0, 6, 400)[:, None]
    trees = (
        estimators.RandomForestRegressor(min_samples_leaf=10, random_state=0),
        estimators.GradientBoostingRegressor(random_state=0),
    )
    network = estimators.MLPRegressor((32, 32), learning_rate_init=0.01, random_state=0)
    for ax, models in (left, trees), (right, (estimators.SVR(), network.set_params(max_iter=900))):
        ax.plot(x, y, ".", color="lightgrey")
        for model in models:
            ax.plot(grid, model.fit(x[:, None], y).predict(grid), label=type(model).__name__)
        ax.set(xlabel="x", ylabel="y")
        ax.legend()


def compiled_code(rng, left, right):
    flow = runpy.run_path(str(ROOT / "examples" / "compiled" / "optical_flow.py"))["flow"]
    before = ndimage.gaussian_filter(rng.normal(size=(80, 110)), 2)
    after = ndimage.rotate(before, 0.8, reshape=False, mode="nearest")
    motion = flow(np.stack(np.gradient(before), axis=-1), after - before, 4)[6::6, 6::6]
    left.imshow(before, cmap="gray")
    left.set_title("an image, about to turn by 0.8°")
    right.quiver(motion[..., 1], motion[..., 0], angles="xy")
    right.set(title="its motion, by lstsq inside Numba", xticks=[], yticks=[])
    right.invert_yaxis()


def overview(rng, left, middle, right):
    x, y = noisy_wave(rng, 12)[0], rng.normal(0, 0.5, 12)
    lsq.fit(x, 1 + x + y, sigma=0.5).plot(x, 1 + x + y, sigma=0.5, ax=left)
    x, model = np.linspace(0, 10, 200), lsq.models.peaks(lsq.models.gaussian, 3)
    y = model(x, 6, 3, 0.3, 4, 3.9, 0.4, 3, 7, 0.6, 2) + rng.normal(0, 0.2, 200)
    lsq.fit_curve(model, x, y).plot(x, y, ax=middle)
    years, across = np.arange(30.0), np.linspace(-3, 3, 100)
    cube = np.multiply.outer(years, np.outer(np.cos(across[:70]), np.sin(across)))
    cube += rng.standard_t(1.5, cube.shape)
    slopes = lsq.polyfit(years, cube, 1, loss="tukey").coef[..., 1]
    right.imshow(slopes, cmap="BrBG", aspect="auto")
    middle.get_legend().remove()
    left.set_title("fit(x, y, sigma=dy)")
    middle.set_title("fit_curve(peaks(gaussian, 3), x, y)")
    right.set(title='polyfit(t, cube, 1, loss="tukey")', xticks=[], yticks=[])


PAGES = [bases, robust, penalties, gradient_descent, curves, many_fits, large_data, linalg]
PAGES += [linear_estimators, flexible_models, compiled_code, results, smoothing, overview]

if __name__ == "__main__":
    for draw in PAGES:
        panels = draw.__code__.co_argcount - 1
        figure, axes = plt.subplots(1, panels, figsize=SIZES[panels], layout="constrained")
        draw(np.random.default_rng(0), *axes)
        figure.savefig(FOLDER / f"{draw.__name__.replace('_', '-')}.png", dpi=85)
