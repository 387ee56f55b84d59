"""Absorbed effects, dependent errors and instruments on Dask collections."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq

CHUNKS = (200, 3, 0, 1, 396)


def options_of(data, name):
    return {
        "absorb": {"absorb": data[["person", "firm"]]},
        "cluster": {"cov": "cluster", "clusters": data[["person", "year"]]},
        "hac": {"cov": "hac", "lags": 7},
        "nested": {"absorb": data[["firm", "person"]], "cov": "cluster", "clusters": data.person},
        "absorb hac": {"absorb": data.person, "cov": "hac"},
    }[name]


KINDS = pytest.mark.parametrize("name", ["absorb", "cluster", "hac", "nested", "absorb hac"])


def assert_same(fit, wanted):
    assert_allclose(fit.conf_int(), wanted.conf_int(), rtol=1e-8)
    for name in "nobs", "dof", "r2", "within_r2", "first_stage_f":
        if hasattr(wanted, name):
            assert_allclose(getattr(fit, name), getattr(wanted, name), rtol=1e-8, err_msg=name)


@KINDS
@pytest.mark.parametrize("instrumented", [False, True])
def test_frames_with_gaps_and_singletons(panel, name, instrumented):
    def fit(data):
        own = options_of(data, name) | {"weights": data.weight, "missing": "drop"}
        if instrumented:
            own |= {"endogenous": "v", "instruments": data[["z", "w"]]}
        return (lsq.fit_iv if instrumented else lsq.fit)(data[["u", "v"]], data.y, **own)

    panel.loc[0, "person"], panel.loc[::31, "z"], panel.loc[150:310, "y"] = 99, np.nan, np.nan
    panel["firm"] = panel.firm.map("f{}".format).mask(panel.index % 47 == 5)
    assert_same(fit(dd.from_pandas(panel, 4)), fit(panel))


@KINDS
def test_polynomials_in_blocks_shorter_than_the_lags(panel, name):
    x, own = panel.u.to_numpy(), options_of(panel, name)
    fit = lsq.polyfit(da.from_array(x, (CHUNKS,)), panel.y.to_numpy(), 2, **own)
    assert_same(fit, wanted := lsq.polyfit(x, panel.y, 2, **own))
    labels = {"absorb": own["absorb"]} if "absorb" in own else {}
    assert_allclose(fit(x, **labels), wanted(x, **labels), atol=1e-6)


@KINDS
def test_a_cube_of_series(panel, name):
    X, Y = panel[["u", "v"]].to_numpy(), panel[["y", "z", "w"]].to_numpy()
    own = options_of(panel, name)
    assert_same(lsq.fit(X, da.from_array(Y, (300, 2)), **own), lsq.fit(X, Y, **own))


@KINDS
def test_an_image(panel, name):
    z, own = panel.y.to_numpy().reshape(20, 30), options_of(panel, name)
    for key in {"absorb", "clusters"} & set(own):
        own[key] = list(np.atleast_2d(own[key].T).reshape(-1, 20, 30))
    if "hac" in name:
        with pytest.raises(ValueError, match="order of time"):
            lsq.polyfit2d(np.arange(30), np.arange(20), da.from_array(z, 12), 1, **own)
        return
    fits = [
        lsq.polyfit2d(np.arange(30), np.arange(20), image, 1, **own)
        for image in (da.from_array(z, 12), z)
    ]
    assert_same(*fits)


def test_misuse_is_named(panel):
    X, y = da.from_array(panel[["u", "v"]].to_numpy(), (200, 2)), panel.y.to_numpy()
    holed = panel.person.mask(panel.index == 309)
    for labels, words in (holed, "missing at row 309"), (panel.person[1:], "599"):
        for own in {"absorb": labels}, {"cov": "cluster", "clusters": labels}:
            with pytest.raises(ValueError, match=words):
                lsq.fit(X, y, **own)
