"""fit_iv"""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore.basis import Polynomial

COVS = ["classic", "hc0", "hc1", "hc2", "hc3", "cluster", "hac"]


def errors_of(panel, cov):
    return {"cov": cov} | {"cluster": {"clusters": panel.person}, "hac": {"lags": 3}}.get(cov, {})


def two_stages(panel, columns=("u", "v"), instruments=("z", "w"), **options):
    options = {"endogenous": "v", "instruments": panel[list(instruments)]} | options
    return lsq.fit_iv(panel[list(columns)], panel.y, **options)


def by_definition(panel, X, Z, **options):
    """The plain fit on the first stage's values whose residuals are those of X itself."""
    weights = {name: options[name] for name in {"weights", "sigma"} & set(options)}
    intercept = {name: options[name] for name in {"intercept", "absorb"} & set(options)}
    labels = {"absorb": options["absorb"]} if "absorb" in options else {}
    stages = [lsq.fit(Z, X[name], **weights, **intercept)(Z, **labels) for name in X]
    predicted = np.column_stack(stages)
    slopes = lsq.fit(predicted, panel.y, **options).coef[-X.shape[1] :]
    return lsq.fit(predicted, panel.y - (X - predicted) @ slopes, **options)


@pytest.mark.parametrize("cov", COVS)
@pytest.mark.parametrize("noise", [None, "weights", "sigma"])
@pytest.mark.parametrize("intercept", [True, False])
def test_it_is_the_two_stages(panel, intercept, noise, cov):
    own = (
        errors_of(panel, cov) | {"intercept": intercept} | ({noise: panel.weight} if noise else {})
    )
    fit = two_stages(panel, **own)
    wanted = by_definition(panel, panel[["u", "v"]], panel[["u", "z", "w"]], **own)
    assert fit.names == ["intercept", "u", "v"][1 - intercept :]
    for name in "coef", "cov", "rss", "dof", "pvalues":
        assert_allclose(getattr(fit, name), getattr(wanted, name), rtol=1e-9, err_msg=name)
    if noise == "sigma":  # those are not the errors of v
        own["weights"] = own.pop("sigma") ** -2
    first = lsq.fit(panel[["u", "z", "w"]], panel.v, **own)
    assert_allclose(fit.first_stage_f, first.test(np.eye(len(first.coef))[-2:]).statistic, 1e-9)


@pytest.mark.parametrize("cov", ["classic", "hc1", "cluster", "hac"])
@pytest.mark.parametrize("factors", [["person"], ["year", "person", "firm"]], ids=str)
def test_with_absorbed_effects(panel, factors, cov):
    own = errors_of(panel, cov) | {"absorb": panel[factors], "weights": panel.weight}
    fit = pickle.loads(pickle.dumps(two_stages(panel, **own)))
    wanted = by_definition(panel, panel[["u", "v"]], panel[["u", "z", "w"]], **own)
    assert_allclose(fit.conf_int(), wanted.conf_int(), rtol=1e-7)
    assert_allclose(np.square(fit.residuals(panel, panel.y)) @ panel.weight, fit.rss)
    first = lsq.fit(panel[["u", "z", "w"]], panel.v, **own)
    assert_allclose(fit.first_stage_f, first.test(np.eye(3)[1:]).statistic, 1e-8)


def test_several_endogenous_columns_and_their_terms(panel):
    panel = panel.assign(zz=panel.z**2, zw=panel.z * panel.w, ww=panel.w**2, vv=panel.v**2)
    Z = panel[["z", "w", "zz", "zw", "ww"]]
    wanted = by_definition(panel, panel[["v", "vv"]], Z, cov="hc1")
    for fit in (
        two_stages(panel, ["v", "vv"], Z, endogenous=["vv", 0], cov="hc1"),
        two_stages(panel, ["v"], Z, basis=Polynomial(2), cov="hc1"),
    ):
        assert_allclose(fit.conf_int(), wanted.conf_int(), rtol=1e-9)
        firsts = [lsq.fit(Z, panel[name], cov="hc1").fvalue for name in ("v", "vv")]
        assert_allclose(fit.first_stage_f, firsts, rtol=1e-9)
        assert_allclose(fit.r2, fit.score(panel, panel.y))


@pytest.mark.parametrize("strength", [1, 1e-4])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_digits_against_exact_arithmetic(offset, strength):
    z, noise, other = np.random.default_rng(0).normal(size=(3, 200))
    noise = lsq.fit(z, noise).residuals(z, noise)
    x = strength * z + noise + offset
    y, z = 2 * x + noise + other, z + offset
    ex, ey, ez = (np.array(list(map(Fraction, values))) for values in (x, y, z))
    slope = (ez - ez.mean()) @ ey / ((ez - ez.mean()) @ ex)
    fit = lsq.fit_iv(x, y, endogenous=0, instruments=z)
    assert_allclose(fit.coef[1], float(slope), rtol=1e-14 / strength)


def test_data_as_users_hold_it(panel):
    wanted = two_stages(panel, cov="hc1")
    X, Z = panel[["u", "v"]].to_numpy(), panel[["z", "w"]].to_numpy()
    repeated = np.c_[Z, Z.sum(axis=1), X[:, 0], np.ones(600)]
    for own in Z.tolist(), pl.DataFrame(Z), np.asfortranarray(Z) * [1e150, 1e-150], repeated:
        fit = lsq.fit_iv(X, panel.y.to_numpy(), endogenous=-1, instruments=own, cov="hc1")
        assert_allclose(fit.conf_int(), wanted.conf_int(), rtol=1e-10)
        assert_allclose(fit.first_stage_f, wanted.first_stage_f, rtol=1e-10)
    firm, year = panel.firm.astype("category"), panel.year.astype("category")
    for intercept in True, False:
        dummies = pd.get_dummies(firm, drop_first=intercept)
        fits = [
            lsq.fit_iv(X, panel.y, endogenous=1, instruments=own, intercept=intercept)
            for own in (firm, dummies)
        ]
        assert_allclose(*(fit.conf_int() for fit in fits), rtol=1e-10)
    fit = two_stages(panel.assign(year=year), ["v", "year"])
    assert_allclose(fit.conf_int()[1], two_stages(panel, ["v"], absorb=year).conf_int()[0])
    days = np.datetime64("2020-01-01") + panel.firm.to_numpy()
    assert_allclose(
        two_stages(panel, instruments=["firm"]).coef,
        two_stages(panel.assign(firm=days), instruments=["firm"]).coef,
    )


@pytest.mark.parametrize("column", ["y", "v", "z"])
@pytest.mark.parametrize("cov", ["classic", "cluster", "hac"])
def test_gaps(panel, column, cov):
    holed = panel.assign(**{column: panel[column].mask(gone := panel.index % 9 == 4)})
    fit = two_stages(holed, missing="drop", **errors_of(panel, cov))
    wanted = two_stages(panel[~gone], **errors_of(panel[~gone], cov))
    assert_allclose(fit.conf_int(), wanted.conf_int(), rtol=1e-10)
    assert_allclose(fit.first_stage_f, wanted.first_stage_f, rtol=1e-10)
    with pytest.raises(ValueError, match=f"{column}.* row 4"):
        two_stages(holed)


def test_limits_groups_and_series(panel):
    fit = two_stages(panel, bounds={"u": (None, 1)})
    wanted = two_stages(panel.assign(y=panel.y - panel.u), ["v"], ["u", "z", "w"])
    assert_allclose([*fit.coef, fit.rss], [wanted.coef[0], 1, wanted.coef[1], wanted.rss])
    fits = pickle.loads(pickle.dumps(two_stages(panel, groups=panel.year, cov="hc1")))
    for year, rows in panel.groupby("year"):
        alone = two_stages(rows, cov="hc1")
        assert_allclose(fits[year].conf_int(), alone.conf_int(), rtol=1e-10)
        assert_allclose(fits.first_stage_f[year], alone.first_stage_f, rtol=1e-10)
    own = {"endogenous": "v", "instruments": panel[["z", "w"]]}
    fits = lsq.fit_iv(panel[["u", "v"]], panel[["y", "weight"]], **own)
    assert_allclose(fits[0].conf_int(), two_stages(panel).conf_int(), rtol=1e-10)


def test_collinear_columns_are_warned_of_once(panel):
    wanted = two_stages(panel)
    with pytest.warns(lsq.RankWarning) as caught:
        fit = two_stages(panel.assign(e=2 * panel.u), ["u", "e", "v"])
    assert len(caught) == 1
    assert_allclose(fit.conf_int()[-1], wanted.conf_int()[-1], rtol=1e-9)


ROWS = np.arange(600)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"endogenous": ["u", "v"], "instruments": ROWS}, "too few instruments"),
        ({"instruments": np.ones(600)}, "too few instruments"),
        ({"instruments": np.empty((600, 0))}, "instruments"),
        ({"instruments": ROWS % 5, "absorb": ROWS % 5}, "too few instruments"),
        ({"instruments": ROWS[1:]}, "instruments has 599"),
        ({"instruments": pd.Series(ROWS)[::-1]}, "indexes of X and instruments"),
        ({"instruments": np.where(ROWS == 7, np.inf, ROWS)}, "instruments is inf.* row 7"),
        ({"instruments": "z"}, "instruments"),
        ({"instruments": None}, "instruments"),
        ({"endogenous": "q"}, "no column 'q'"),
        ({"endogenous": 2}, "no column 2"),
        ({"endogenous": []}, "names no column"),
        ({"endogenous": [True, False]}, "names or positions"),
        ({"loss": "huber"}, "squared loss"),
        ({"family": "poisson"}, "family"),
        ({"sigma": 1, "sigma_x": 0.1}, "sigma_x"),
        ({"noise_cov": np.eye(600)}, "noise_cov"),
    ],
)
def test_misuse_is_named(panel, options, words):
    options = {"endogenous": "v", "instruments": panel[["z", "w"]]} | options
    with pytest.raises((ValueError, TypeError), match=words):
        lsq.fit_iv(panel[["u", "v"]], panel.y, **options)


def test_instruments_that_tell_nothing():
    with pytest.raises(ValueError, match="uncorrelated"):
        lsq.fit_iv([1, 2, 2, 1], [1, 4, 4, 11], endogenous=0, instruments=[0, 0, 1, 1])
