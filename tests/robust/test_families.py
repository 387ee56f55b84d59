"""family= and offset=."""

import copy
import pickle
from math import log

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from threadpoolctl import threadpool_limits

import lsqcore as lsq

PEERS = {
    "poisson": sm.families.Poisson(),
    "binomial": sm.families.Binomial(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
each_family = pytest.mark.parametrize("family", PEERS)


def draw(family, eta, rng):
    if family == "binomial":
        return (rng.random(eta.shape) < special.expit(eta)) * 1.0
    return rng.poisson(np.exp(eta)) if family == "poisson" else rng.gamma(3, np.exp(eta) / 3)


def sample(family, n, p, seed=0):
    rng = np.random.default_rng(seed)
    X, offset = rng.normal(size=(n, p)), rng.uniform(-0.5, 0.5, n)
    return X, draw(family, 0.3 + X @ rng.normal(size=p) / (2 * p**0.5) + offset, rng), offset


def glm(X, y, family, cov_type="nonrobust", **options):
    return sm.GLM(y, sm.add_constant(X), copy.copy(PEERS[family]), **options).fit(
        tol=1e-13, tol_criterion="params", cov_type=cov_type
    )


def test_tables_of_counts_give_their_ratios():
    fit = lsq.fit([0, 0, 1, 1], [2, 4, 5, 7], family="poisson", offset=np.log([1, 2, 1, 1]))
    assert_allclose(fit.coef, [log(2), log(3)], rtol=1e-14)
    assert_allclose(fit.stderr, np.sqrt([1 / 6, 1 / 6 + 1 / 12]), rtol=1e-7)
    fit = lsq.fit([0, 1], [1 / 4, 8 / 10], family="binomial", weights=[4, 10])
    assert_allclose(fit.coef, [log(1 / 3), log(12)], rtol=1e-14)
    assert_allclose(fit.stderr[1], (1 + 1 / 3 + 1 / 8 + 1 / 2) ** 0.5, rtol=1e-7)
    assert_allclose(fit.loglik, stats.binom.logpmf([1, 8], [4, 10], [0.25, 0.8]).sum(), 1e-13)
    assert fit.deviance < 1e-13


@each_family
@pytest.mark.parametrize(("n", "p"), [(61, 2), (40_000, 4)])
def test_matches_statsmodels(family, n, p, kernel_set):
    X, y, offset = sample(family, n, p)
    fit, peer = lsq.fit(X, y, family=family, offset=offset), glm(X, y, family, offset=offset)
    assert_allclose(fit.coef, peer.params, atol=1e-8)
    assert_allclose(fit.stderr, peer.bse, rtol=1e-6)
    ours = fit.deviance, fit.null_deviance, fit.loglik, fit.aic, fit.scale
    assert_allclose(ours, [peer.deviance, peer.null_deviance, peer.llf, peer.aic, peer.scale], 1e-8)
    assert_allclose(fit(X, offset=offset), peer.fittedvalues, rtol=1e-8)
    assert_allclose(fit.score(X, y, offset=offset), fit.r2, rtol=1e-10)
    if family != "gamma":  # whose dispersion is estimated, so that it has Student's t
        assert_allclose(fit.conf_int(), peer.conf_int(), atol=1e-6)
        band = peer.get_prediction(sm.add_constant(X)[:9], offset=offset[:9]).conf_int()
        assert_allclose(fit.interval(X[:9], offset=offset[:9]), band.T, rtol=1e-6)
        sandwich = lsq.fit(X, y, family=family, offset=offset, cov="hc0")
        assert_allclose(sandwich.stderr, glm(X, y, family, "HC0", offset=offset).bse, rtol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_weights(family):
    X, y, _ = sample(family, 200, 2)
    weights = np.random.default_rng(1).uniform(0.2, 30, 200)
    fit, peer = (
        lsq.fit(X, y, family=family, weights=weights),
        glm(X, y, family, var_weights=weights),
    )
    assert_allclose([fit.coef, fit.stderr], [peer.params, peer.bse], rtol=1e-6)
    assert_allclose([fit.deviance, fit.loglik], [peer.deviance, peer.llf], rtol=1e-8)


def test_bike_rentals(reference_data):
    bikes = pd.read_csv(reference_data / "bike_sharing_hour.csv")
    X = bikes[["temp", "hum", "hr", "mnth"]].astype({"hr": "category", "mnth": "category"})
    fit = lsq.fit(X, bikes.cnt, family="poisson")
    peer = glm(pd.get_dummies(X, drop_first=True, dtype=float), bikes.cnt, "poisson")
    assert_allclose([fit.coef, fit.stderr], [peer.params, peer.bse], rtol=1e-6)
    assert_allclose(fit.loglik, peer.llf, rtol=1e-11)


@each_family
@given(st.integers(0, 10**6), st.integers(30, 90), st.sampled_from([0.1, 1, 3]), st.booleans())
def test_the_score_vanishes_or_the_data_is_separated(family, seed, n, strength, intercept):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(3, (n, 2))
    y = draw(family, np.clip(strength * X.sum(axis=1), -20, 15), rng)
    A = np.c_[np.ones((n, int(intercept))), X]
    try:
        mean = lsq.fit(X, y, family=family, intercept=intercept)(X)
    except ValueError as error:
        from scipy.optimize import linprog

        signed = A * (2 * y - 1)[:, None]
        assert (family, "separated" in str(error)) == ("binomial", True)  # noqa: PT017
        assert linprog(-signed.sum(axis=0), -signed, np.zeros(n), bounds=(-1, 1)).fun < -1e-6
        return
    parts = (y / mean, np.ones(n)) if family == "gamma" else (y, mean)
    assert (np.abs(A.T @ (parts[0] - parts[1])) <= 1e-7 * np.abs(A.T) @ sum(parts)).all()


@each_family
def test_unusable_rows_play_no_part(family):
    X, y, offset = sample(family, 300, 2)
    expected = lsq.fit(X[4:], y[4:], family=family, offset=offset[4:], cov="hc1")
    y = y.astype(float)
    X[0, 0], y[1], offset[2], (y[3], offset[3]) = np.nan, np.nan, np.nan, (-5, -np.inf)
    options = {"offset": offset, "weights": np.arange(300) != 3, "missing": "drop", "cov": "hc1"}
    fit = lsq.fit(X, y, family=family, **options)
    for name in "coef", "stderr", "deviance", "null_deviance", "loglik", "nobs", "r2":
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-6)


@each_family
def test_many_fits_and_dask(family):
    rng = np.random.default_rng(1)
    x, offsets = rng.normal(size=120), rng.uniform(0, 1, (3, 120, 2))
    Y = np.asfortranarray(draw(family, x[:, None] / 2 + offsets - 0.5, rng))
    y, offset, labels = Y[1, :, 0], offsets[1, :, 0], np.arange(120) % 2
    single = lsq.polyfit(x, y, 1, family=family, offset=offset, cov="hc1")
    options = {"family": family, "cov": "hc1"}
    cube = lsq.polyfit(x, Y, 1, axis=1, offset=offsets, **options)
    assert_allclose(cube(x, offset=offsets)[1, :, 0], single(x, offset=offset), rtol=1e-8)
    groups = lsq.fit_groups(
        x.repeat(2), y.repeat(2), np.tile(labels, 2), offset=offset.repeat(2), **options
    )
    assert_allclose(groups(x, groups=labels, offset=offset), single(x, offset=offset), rtol=1e-8)
    with dask.config.set(scheduler="synchronous"):
        lazy = lsq.polyfit(x, da.from_array(y, 70), 1, offset=da.from_array(offset, 50), **options)
        chunks = da.from_array(Y, (2, -1, 2))
        lazy_cube = lsq.polyfit(x, chunks, 1, axis=1, offset=offsets, **options)
    for fit in cube[1, 0], groups[1], lazy, lazy_cube[1, 0]:
        for name in "coef", "stderr", "pvalues", "deviance", "null_deviance", "aic", "r2":
            assert_allclose(getattr(fit, name), getattr(single, name), 1e-5, err_msg=name)


@each_family
def test_absorbed_effects_equal_categories(family):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x": rng.normal(size=2000), "a": rng.integers(0, 20, 2000)})
    frame["b"] = rng.integers(0, 5, 2000)
    y = draw(family, (frame.x / 2 + frame.a / 20 - frame.b / 5).to_numpy(), rng)
    y[frame.a == 3] *= family == "gamma"  # a level that tells nothing of the slope
    kept = (frame.a != 3) | (family == "gamma")
    fit = lsq.fit(frame[["x"]], y, family=family, absorb=frame[["a", "b"]], cov="hc1")
    X = frame[kept].astype({"a": "category", "b": "category"})
    expected = lsq.fit(X, y[kept], family=family, cov="hc1")
    assert_allclose([fit.coef[0], fit.stderr[0]], [expected.coef[1], expected.stderr[1]], 1e-6)
    assert_allclose([fit.deviance, fit.aic], [expected.deviance, expected.aic], 1e-9)
    assert_allclose(fit(frame[kept]), expected(X), rtol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("n", [200, 50_000])
def test_separation_names_its_column(family, n):
    X, y, _ = sample(family, n, 2)
    frame = pd.DataFrame({"age": X[:, 0], "rare": np.arange(n) % 50 == 7, "size": X[:, 1]})
    y[frame.rare] = 0
    with pytest.raises(ValueError, match=r"separated: rare can fit y = 0 .* row 7"):
        lsq.fit(frame, y, family=family)
    assert lsq.fit(frame, y, family=family, bounds=(-5, 5)).coef[2] == -5


def test_complete_separation():
    x = np.arange(20.0)
    with pytest.raises(ValueError, match="separated: x can fit y = 0 or 1"):
        lsq.polyfit(x, x > 9, 1, family="binomial")
    with pytest.raises(ValueError, match="separated: intercept"):
        lsq.polyfit(x, 0 * x, 1, family="poisson")
    fits = lsq.polyfit(x, np.c_[x > 9, x % 3 == 0], 1, family="binomial")
    assert_array_equal(fits.status, [lsq.Status.RANK_DEFICIENT, 0])


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 0, -1, 2], {"family": "poisson"}, "y is -1 at row 2"),
        ([1, 0, 1, 2], {"family": "binomial"}, "y is 2 at row 3.*trials"),
        ([1, 0, 1, 2], {"family": "gamma"}, "y is 0 at row 1"),
        ([1, 0, np.nan, 2], {"family": "poisson"}, "y is missing .* row 2"),
        ([1, 0, 1, 2], {"family": "poisson", "weights": [1, -1, 1, 1]}, "weights is negative"),
        ([1, 0, 1, 2], {"family": "poisson", "weights": 0}, "no usable rows"),
        (
            [1, 0, 1, 2],
            {"family": "poisson", "offset": [0, -np.inf, 0, 0]},
            "offset is -inf at row 1",
        ),
        ([1, 0, 1, 2], {"family": "poisson", "offset": [0, 1]}, "offset has shape"),
        ([1, 0, 1, 2], {"family": "poisson", "sigma": 1}, "cannot go with sigma"),
        ([1, 0, 1, 2], {"family": "poisson", "loss": "huber"}, "cannot go with loss"),
        ([1, 0, 1, 2], {"family": "normal"}, "family must be"),
        ([1, 0, 1, 2], {"offset": 1}, "subtract it from y"),
        (
            pd.Series([1, 0, 1, 2]),
            {"family": "poisson", "offset": pd.Series(0, [3, 2, 1, 0])},
            "indexes",
        ),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(ValueError, match=message):
        lsq.fit([0, 1, 2, 3], y, **options)


def test_the_fit_as_a_result():
    X, y, offset = sample("poisson", 100_000, 3)
    with threadpool_limits(1):
        alone = lsq.fit(X, y, family="poisson", offset=offset)
    fit = pickle.loads(pickle.dumps(lsq.fit(X, y, family="poisson", offset=offset)))
    assert_array_equal([fit.coef, fit.stderr], [alone.coef, alone.stderr])
    assert_allclose(fit(np.zeros(3)), np.exp(fit.coef[0]))
    with pytest.raises(TypeError, match="needs offset="):
        fit.residuals(X, y)
    with pytest.raises(ValueError, match="confidence"):
        fit.interval(X[:2], kind="prediction")
    with pytest.warns(lsq.RankWarning) as caught:
        twice = lsq.fit(X[:, [0, 1, 2, 2]], y, family="poisson", offset=offset)
    assert len(caught) == 1
    assert_allclose(twice.coef, fit.coef[[0, 1, 2, 3, 3]] / [1, 1, 1, 2, 2], rtol=1e-8)


STATISTICS = ["coef", "stderr", "nobs", "dof", "deviance", "null_deviance", "pearson_chi2"]
STATISTICS += ["loglik", "scale", "r2", "rmse"]


def assert_same(fit, expected, rtol=1e-6):
    for name in STATISTICS:
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol, 1e-9, err_msg=name)


@each_family
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
def test_members_in_the_cache_equal_their_single_fits(family, intercept, is_weighted, kernel_set):
    rng = np.random.default_rng(3)
    X, offsets = rng.normal(size=(77, 2)), rng.uniform(0, 1, (77, 6))
    Y = draw(family, X[:, :1] / 2 + offsets - 0.5, rng).astype(float)
    Y[5, 1], offsets[6, 2], X[7, 0] = np.nan, np.nan, np.nan if is_weighted else 0
    by_row = {"offset": offsets} | {"weights": rng.integers(0, 9, Y.shape)} if is_weighted else {}
    options = {"family": family, "intercept": intercept, "missing": "drop"}
    series = lsq.fit(X, Y, **by_row, **options)
    flat = {name: values.ravel() for name, values in by_row.items()}
    groups = lsq.fit_groups(X.repeat(6, 0), Y.ravel(), np.arange(Y.size) % 6, **flat, **options)
    for j in range(4):
        own = {name: values[:, j] for name, values in by_row.items()}
        single = lsq.fit(X, Y[:, j], **own, **options)
        assert_same(series[j], single)
        assert_same(groups[j], single)


@each_family
def test_windows_and_half_lives(family):
    X, y, offset = sample(family, 90, 1)
    options = {"family": family, "offset": offset}
    fits = lsq.fit_rolling(X, np.c_[y, y], 60, center=True, **options)
    alone = lsq.fit(X[10:70], y[10:70], family=family, offset=offset[10:70])
    assert_same(fits[40, 1], alone)
    assert_allclose(fits.fitted(X, offset=offset)[40], alone(X[40:41], offset=offset[40])[0])
    last = lsq.fit_rolling(X, y, None, halflife=30, min_rows=88, **options)[-1]
    shares = 0.5 ** (np.arange(90)[::-1] / 30)
    peer = glm(X, y, family, offset=offset, freq_weights=shares)
    assert_allclose([last.coef, last.stderr], [peer.params, peer.bse], 1e-6)


def test_a_bad_value_of_one_member_is_named_by_the_users_row():
    x, y = np.arange(12.0), np.ones(12)
    y[9] = -2
    with pytest.raises(ValueError, match="y is -2 at row 9,"):
        lsq.fit_groups(x, y, np.arange(12) % 2, family="poisson")
    with pytest.raises(ValueError, match="y is -2 at row 9 of column 1 of y"):
        lsq.fit(x, np.c_[x, y], family="poisson")


def test_terms_that_span_a_constant_have_its_statistics():
    X, y, _ = sample("poisson", 200, 1)
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(np.arange(200) % 12)})
    fit, spanning = (lsq.fit(frame, y, family="poisson", intercept=own) for own in (True, False))
    ones = np.c_[np.ones(400), X.repeat(2)]
    groups = lsq.fit_groups(
        ones, y.repeat(2), np.arange(400) % 2, family="poisson", intercept=False
    )
    for name in STATISTICS[2:]:
        assert_allclose(getattr(spanning, name), getattr(fit, name), 1e-7, err_msg=name)
    assert_same(groups[0], lsq.fit(X, y, family="poisson"))


@each_family
def test_absorbing_on_dask(family):
    X, y, offset = sample(family, 400, 2)
    labels = np.arange(400) % 9
    options = {"family": family, "offset": offset, "absorb": labels, "clusters": labels}
    fit = lsq.fit(X, y, cov="cluster", **options)
    with dask.config.set(scheduler="synchronous"):
        assert_same(lsq.fit(da.from_array(X, (150, 2)), y, cov="cluster", **options), fit)
    assert f"{family.title()} regression of y" in fit.summary()
    assert "link, with an offset" in fit.summary()


def test_data_that_statsmodels_ships():
    visits = sm.datasets.randhie.load_pandas()
    X, y, ids = visits.exog[:5000], visits.endog[:5000], np.arange(5000) // 5
    model = sm.GLM(y, sm.add_constant(X), PEERS["poisson"])
    for ours, theirs in [
        ({}, {}),
        ({"cov": "cluster", "clusters": ids}, {"cov_type": "cluster", "cov_kwds": {"groups": ids}}),
        (
            {"cov": "hac", "lags": 4},
            {"cov_type": "HAC", "cov_kwds": {"maxlags": 4, "use_correction": True}},
        ),
    ]:
        fit, peer = lsq.fit(X, y, family="poisson", **ours), model.fit(tol=1e-12, **theirs)
        assert_allclose([fit.coef, fit.stderr], [peer.params, peer.bse], 1e-6)
    assert_allclose(fit.pearson_chi2, peer.pearson_chi2, 1e-7)

    schools = sm.datasets.star98.load_pandas()
    trials = schools.endog.sum(axis=1)
    fit = lsq.fit(schools.exog, schools.endog.NABOVE / trials, family="binomial", weights=trials)
    peer = glm(schools.exog, schools.endog, "binomial")
    assert_allclose([fit.coef, fit.stderr], [peer.params, peer.bse], 1e-6)
    assert_allclose([fit.loglik, fit.deviance], [peer.llf, peer.deviance], 1e-10)

    votes = sm.datasets.scotland.load_pandas()
    fit, peer = (
        lsq.fit(votes.exog, votes.endog, family="gamma"),
        glm(votes.exog, votes.endog, "gamma"),
    )
    assert_allclose([fit.coef, fit.stderr], [peer.params, peer.bse], 1e-6)


def test_what_follows_a_fit():
    grades = sm.datasets.spector.load_pandas()
    X, y = grades.exog, grades.endog
    fit, peer = lsq.fit(X, y, family="binomial"), glm(X, y, "binomial")
    ours, theirs = fit.diagnostics(X, y), peer.get_influence()
    expected = theirs.hat_matrix_diag, theirs.resid_studentized, theirs.cooks_distance[0]
    assert_allclose(ours[:3], expected, 1e-5)
    small = lsq.fit(X[["GPA"]], y, family="binomial")
    gain = glm(X[["GPA"]], y, "binomial").deviance - peer.deviance
    assert_allclose(lsq.compare(small, fit).tests[0, 1], [gain, stats.chi2.sf(gain, 2), 2])
    a, b = small.coef
    assert_allclose(small.inverse(0.5), small.derive(lambda p: -p["intercept"] / p["GPA"]), 1e-6)
    assert_allclose(small.derivative(-a / b)[0], b / 4, 1e-7)
    area = small.derive(
        lambda p: np.diff(np.logaddexp(0, p["intercept"] + p["GPA"] * np.r_[2, 4]))[0] / p["GPA"]
    )
    assert_allclose(small.integral(2, 4), area, 1e-6)
    with pytest.raises(ValueError, match=r"never takes the value 1\.5"):
        small.inverse(1.5)


@each_family
def test_the_degree_is_chosen(family):
    x = np.linspace(-2, 2, 2000)
    y = draw(family, 1 - x**2 + x / 2, np.random.default_rng(0))
    assert lsq.polyfit(x, y, "auto", family=family).degree in (2, 3)


@pytest.mark.filterwarnings("ignore")
def test_data_that_pyfixest_ships():
    pyfixest = pytest.importorskip("pyfixest")
    data = pyfixest.get_data(model="Fepois").dropna()
    peer = pyfixest.fepois("Y ~ X1 + X2 | f1 + f2", data, {"CRV1": "f1"}, iwls_tol=1e-12)
    options = {"absorb": data[["f1", "f2"]], "cov": "cluster", "clusters": data.f1}
    fit = lsq.fit(data[["X1", "X2"]], data.Y, family="poisson", **options)
    assert_allclose([fit.coef, fit.stderr], [peer.coef(), peer.se()], 1e-5)
    assert_allclose(fit.deviance, peer.deviance, 1e-7)


@pytest.mark.parametrize(("family", "end"), [("poisson", 0), ("binomial", 0), ("binomial", 1)])
@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("n", [30, 40_000])
def test_a_y_that_is_all_at_one_end_has_no_fit(family, end, has_offset, n):
    X, y, offset = sample(family, n, 2)
    options = {"family": family, "offset": offset if has_offset else None}
    with pytest.raises(ValueError, match="separated"):
        lsq.fit(X, np.full(n, end), **options)
    fits = lsq.fit(X, np.c_[y, np.full(n, end)], **options)
    assert_array_equal(fits.status, [0, lsq.Status.RANK_DEFICIENT])


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@given(st.integers(0, 10**6), st.integers(8, 40), st.booleans())
def test_members_fail_just_if_they_are_separated(family, seed, n, has_offset):
    from scipy.optimize import linprog

    rng = np.random.default_rng(seed)
    X, offset = np.c_[rng.normal(size=n), np.arange(n) < 3], rng.normal(size=n) * has_offset
    Y = draw(family, 2 * X[:, :1] - 1 + np.zeros(3), rng)
    fits = lsq.fit(X, Y, family=family, offset=offset)
    A = np.c_[np.ones(n), X]
    for y, status in zip(Y.T, fits.status, strict=True):
        at_end = (y == 0) | (family == "binomial")
        outwards = (A * np.where(y == 0, -1, 1)[:, None])[at_end]
        still = {"A_eq": A[~at_end], "b_eq": np.zeros(np.sum(~at_end))}
        best = linprog(
            -outwards.sum(0), -outwards, np.zeros(len(outwards)), **still, bounds=(-1, 1)
        )
        assert status == (lsq.Status.RANK_DEFICIENT if best.fun < -1e-7 else 0)


@pytest.mark.parametrize("seed", [3, 90])
def test_gamma_with_small_absorbed_levels_settles(seed):
    rng = np.random.default_rng(seed)
    X, y, levels = rng.normal(size=(24, 3)), rng.exponential(size=24), np.arange(24) % 5
    found = lsq.fit(X, y, family="gamma", absorb=levels)
    expected = lsq.fit(np.c_[X, levels[:, None] == np.arange(1, 5)], y, family="gamma")
    assert_allclose(found.coef, expected.coef[1:4], atol=1e-6)
    assert_allclose(found.stderr, expected.stderr[1:4], rtol=1e-6)
