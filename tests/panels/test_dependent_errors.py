"""cov="cluster" and cov="hac"."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import lsqcore as lsq
from lsqcore.basis import Polynomial


def by_definition(panel, kernel, weights=None):
    """The sandwich in which rows i and j count for kernel[i, j], without corrections."""
    roots = np.sqrt(np.ones(len(panel)) if weights is None else weights.to_numpy())
    terms = np.c_[np.ones(len(panel)), panel[["u", "v"]]] * roots[:, None]
    influence, y = np.linalg.pinv(terms), panel.y.to_numpy() * roots
    influence *= y - terms @ influence @ y
    return influence @ kernel @ influence.T


def clustered(panel, *names, weights=None):
    labels = panel.groupby(list(names)).ngroup().to_numpy()
    count, n = labels.max() + 1, len(panel)
    correction = count / (count - 1) * (n - 1) / (n - 3)
    return by_definition(panel, labels[:, None] == labels, weights) * correction


def test_petersens_published_values(reference_data):
    data = pd.read_csv(reference_data / "published" / "PetersenCL.csv")
    fit = lsq.fit(data.x, data.y, cov="cluster", clusters=data.firm)
    assert_allclose(fit.stderr, [0.06701270, 0.05059573], rtol=2e-7)
    fit = lsq.fit(data.x, data.y, cov="cluster", clusters=data[["firm", "year"]])
    assert_allclose(fit.stderr**2, [4.233313e-3, 2.868462e-3], rtol=2e-7)
    assert fit.n_clusters.tolist() == [500, 10]


@pytest.mark.parametrize("weighted", [False, True])
def test_clusters_in_one_way_and_two(panel, weighted, kernel_set):
    own = {"weights": panel.weight if weighted else None}
    fit = lsq.fit(panel[["u", "v"]], panel.y, cov="cluster", clusters=panel.person, **own)
    assert_allclose(fit.cov, clustered(panel, "person", **own), rtol=1e-10)
    assert_allclose(fit.pvalues, 2 * stats.t.sf(abs(fit.tvalues), 49), rtol=1e-10)
    ways = ["person", "firm"]
    fit = lsq.fit(panel[["u", "v"]], panel.y, cov="cluster", clusters=panel[ways], **own)
    each = sum(clustered(panel, way, **own) for way in ways)
    assert_allclose(fit.cov, each - clustered(panel, *ways, **own), rtol=1e-10)
    assert_allclose(np.diff(fit.conf_int())[:, 0], 2 * stats.t.isf(0.025, 20) * fit.stderr)


@pytest.mark.parametrize("lags", [None, 0, 1, 40, 599])
def test_newey_west(panel, lags, kernel_set):
    fit = lsq.fit(panel[["u", "v"]], panel.y, cov="hac", lags=lags, weights=panel.weight)
    assert fit.lags == (5 if lags is None else lags)
    apart = abs(np.subtract.outer(np.arange(600), np.arange(600)))
    kernel = (1 - apart / (fit.lags + 1)).clip(0)
    assert_allclose(fit.cov, by_definition(panel, kernel, panel.weight) * 600 / 597, rtol=1e-10)


@pytest.mark.parametrize("lags", [3, 1500])
def test_statsmodels_agrees_on_its_own_data_and_on_long_series(lags):
    data = pd.concat([sm.datasets.macrodata.load_pandas().data] * 20)
    X = data[["realgdp", "tbilrate", "unemp", "infl", "pop"]]
    options = {"maxlags": lags, "use_correction": True}
    peer = sm.OLS(data.realinv, sm.add_constant(X)).fit(cov_type="HAC", cov_kwds=options)
    assert_allclose(lsq.fit(X, data.realinv, cov="hac", lags=lags).stderr, peer.bse, rtol=1e-7)


def test_labels_of_any_kind(panel):
    X, y, person = panel[["u", "v"]].to_numpy(), panel.y.to_numpy(), panel.person.to_numpy()
    wanted = np.sqrt(clustered(panel, "person").diagonal())
    text = [f"p{code}" for code in person]
    days = np.datetime64("2020-01-01") + person
    kinds = text, pl.Series(text), pd.Categorical(text), days, person * 10**12, person / 7, [person]
    for labels in *kinds, {"id": person}, person[:, None], (person - 25).astype(np.int8):
        assert_allclose(lsq.fit(X, y, cov="cluster", clusters=labels).stderr, wanted, rtol=1e-10)


@pytest.mark.parametrize("cov", ["cluster", "hac"])
def test_rows_that_are_left_out_play_no_part(panel, cov):
    def errors(data, **options):
        own = {"clusters": data[["person", "firm"]]} if cov == "cluster" else {}
        return lsq.fit(data[["u", "v"]], data.y, cov=cov, **own, **options).conf_int()

    gone = (panel.firm == 3) | (panel.index % 50 == 0)
    wanted = errors(panel[~gone])
    assert_allclose(errors(panel, weights=1.0 * ~gone), wanted, rtol=1e-10)
    for name in ["u", "y", "firm"][: 2 + (cov == "cluster")]:
        holed = panel.assign(**{name: panel[name].mask(gone)})
        assert_allclose(errors(holed, missing="drop"), wanted, rtol=1e-10)


def test_one_row_in_each_cluster_and_no_lags_are_whites_errors(panel):
    X, rows = panel[["u", "v"]], np.arange(600)
    for own in (
        {},
        {"loss": "huber", "weights": panel.weight},
        {"basis": Polynomial(3)},
        {"sigma": 2},
    ):
        white = lsq.fit(X, panel.y, cov="hc1", **own).stderr
        assert_allclose(
            lsq.fit(X, panel.y, cov="cluster", clusters=rows, **own).stderr, white, 1e-9
        )
        assert_allclose(lsq.fit(X, panel.y, cov="hac", lags=0, **own).stderr, white, 1e-9)


def test_fewer_clusters_than_coefficients(panel):
    panel["half"] = panel.person // 25
    fit = lsq.fit(panel[["u", "v"]], panel.y, cov="cluster", clusters=panel.half)
    assert_allclose(fit.cov, clustered(panel, "half"), rtol=1e-9)


def test_clusters_on_a_grid():
    z = np.random.default_rng(0).normal(size=(40, 50))
    x, y = np.meshgrid(np.arange(50.0), np.arange(40.0))
    wanted = lsq.polyfit2d(x.ravel(), y.ravel(), z.ravel(), 1, cov="cluster", clusters=y.ravel())
    for image in z, np.asfortranarray(z):
        fit = lsq.polyfit2d(x[0], y[:, 0], image, 1, cov="cluster", clusters=y[:, :1])
        assert_allclose(fit.stderr, wanted.stderr, rtol=1e-11)
    with pytest.raises(ValueError, match="order of time"):
        lsq.polyfit2d(x, y, z, 1, cov="hac")


ROWS = np.arange(600)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cov": "cluster"}, "needs clusters="),
        ({"clusters": ROWS}, "only to cov='cluster'"),
        ({"cov": "cluster", "clusters": ROWS, "lags": 2}, "only to cov='hac'"),
        ({"cov": "cluster", "clusters": ROWS * 0}, "in one cluster"),
        ({"cov": "cluster", "clusters": ROWS % 2, "weights": ROWS % 2}, "in one cluster"),
        ({"cov": "cluster", "clusters": np.where(ROWS == 7, np.nan, ROWS)}, "missing at row 7"),
        ({"cov": "cluster", "clusters": ROWS[1:]}, "clusters must have one label for each"),
        ({"cov": "cluster", "clusters": [ROWS] * 3}, "one or two columns"),
        ({"cov": "cluster", "clusters": pd.Series(ROWS)[::-1]}, "indexes of X and clusters"),
        ({"cov": "cluster", "clusters": "person"}, "not a name"),
        ({"cov": "cluster", "clusters": ROWS * 1j}, "clusters must hold"),
        ({"cov": "hac", "lags": -1}, "zero or more"),
        ({"cov": "hac", "lags": 1.5}, "whole number"),
        ({"cov": "hac", "lags": 10**12}, "less than the 600"),
    ],
)
def test_misuse_is_named(panel, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        lsq.fit(panel[["u", "v"]], panel.y, **options)
