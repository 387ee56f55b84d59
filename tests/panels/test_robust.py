"""absorb= with a robust loss."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq


@pytest.mark.parametrize("cov", ["classic", "hc1", "hac"])
@pytest.mark.parametrize("noise", [None, "weights", "sigma"])
@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_it_is_the_fit_with_dummies(panel, loss, noise, cov):
    rng, labels = np.random.default_rng(0), panel[["firm", "year"]]
    y = 2 * panel.u - panel.v + panel.firm + rng.normal(size=600) + 30 * (rng.random(600) < 0.05)
    own = {"loss": loss, "cov": cov, "missing": "drop"} | ({noise: panel.weight} if noise else {})
    X = panel[["u", "v"]].mask(rng.random((600, 2)) < 0.01)
    fit = lsq.fit(X, y, absorb=labels, **own)
    full = lsq.fit(whole := X.join(labels.astype("category")), y, **own)
    assert_allclose(fit.coef, full.coef[1:3], rtol=1e-8)
    tolerance = 1e-5
    if loss == "tukey" and cov != "classic":  # only one factor takes part in negative curvature
        tolerance = 0.15 if noise == "sigma" else 0.01
    assert_allclose(fit.stderr, full.stderr[1:3], rtol=tolerance)
    for name in "nobs", "dof", "rss", "r2", "scale", "weights":
        assert_allclose(getattr(fit, name), getattr(full, name), 1e-7, 1e-7, err_msg=name)
    assert_allclose(fit(X, absorb=labels), full(whole), atol=1e-6)
    assert "Absorbed" in str(fit.summary())


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_short_histories_singletons_and_bounds(loss):
    rng, n = np.random.default_rng(0), 2000
    labels = pd.DataFrame({"person": rng.integers(0, n // 6, n), "firm": rng.integers(0, 30, n)})
    X = rng.normal(size=(n, 2)) + np.sin(labels.to_numpy())
    y = X @ [2, -1] + labels.person + rng.normal(size=n) + 1e4 * (rng.random(n) < 0.03)
    own = {"absorb": labels, "loss": loss, "cov": "cluster", "clusters": labels.person}
    fit = lsq.fit(X, y, **own)
    assert fit.nobs == lsq.fit(X, y, absorb=labels).nobs < n
    assert (abs(fit.coef - [2, -1]) < 3 * fit.stderr).all()
    assert (fit.stderr < 0.04).all()
    scores = fit.weights * fit.residuals(X, y, absorb=labels)
    assert_allclose([*scores @ X, *np.bincount(labels.firm, scores)], 0, atol=1e-4)
    assert lsq.fit(X, y, bounds=(0, None), **own).coef[1] == 0


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_exact_data_and_images(panel, loss):
    labels = panel[["firm", "year"]]
    y = 2 * panel.u + panel.firm - panel.year
    for bad in 0, 50:
        fit = lsq.fit(panel.u, y + bad * (panel.index % 40 == 0), absorb=labels, loss=loss)
        assert_allclose(fit.coef, 2, rtol=1e-9)
    z, (x, y) = panel.z.to_numpy().reshape(20, 30), np.meshgrid(np.arange(30), np.arange(20))
    wanted = lsq.polyfit2d(x.ravel(), y.ravel(), z.ravel(), 2, absorb=x.ravel() % 3, loss=loss)
    for image in z, np.asfortranarray(z):
        fit = lsq.polyfit2d(x[0], y[:, 0], image, 2, absorb=x % 3, loss=loss)
        assert_allclose(fit.weights.ravel(), wanted.weights, atol=1e-7)


def test_blocks_of_rows(panel):
    X, y = panel[["u", "v"]].to_numpy(), panel.y.to_numpy()
    own = {
        "absorb": panel.firm.to_numpy(),
        "loss": "tukey",
        "cov": "hc1",
        "sigma": panel.weight.values,
    }
    fit, wanted = (lsq.fit(rows, y, **own) for rows in (da.from_array(X, (300, 2)), X))
    for name in "coef", "stderr", "weights":
        assert_allclose(getattr(fit, name), getattr(wanted, name), 1e-6, 1e-7, err_msg=name)


@pytest.mark.parametrize("years", [4, 20])
def test_tukey_withstands_bad_rows_far_out_in_x(years):
    rng, (person, year) = np.random.default_rng(0), np.divmod(np.arange(400), years)
    ability = rng.normal(size=100)[person]
    X = rng.normal(size=(400, 2)) + ability[:, None]
    y = X @ [2, -1] + 3 * ability + year + rng.normal(size=400)
    X[::11, 0] += 30
    fit = lsq.fit(X, y, absorb=[person, year], loss="tukey")
    assert_allclose(fit.coef, [2, -1], atol=0.2)
    assert not fit.weights[::11].any()
