"""Against linearmodels, pyfixest and statsmodels, on the data sets that they ship."""

import importlib

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import lsqcore as lsq

pytestmark = pytest.mark.filterwarnings("ignore")


def shipped(name):
    pytest.importorskip("linearmodels")
    return importlib.import_module(f"linearmodels.datasets.{name}").load()


@pytest.mark.parametrize("cov", ["classic", "hc1", "cluster", "hac"])
@pytest.mark.parametrize(
    ("name", "y", "exogenous", "endogenous", "instruments", "clusters"),
    [
        ("mroz", "lwage", "exper expersq", "educ", "motheduc fatheduc", "age"),
        ("card", "lwage", "black smsa south", "educ exper expersq", "nearc4 nearc2 age IQ", "KWW"),
    ],
)
def test_two_stages_beside_linearmodels(name, y, exogenous, endogenous, instruments, clusters, cov):
    exogenous, endogenous, instruments = map(str.split, (exogenous, endogenous, instruments))
    data = shipped(name)[[y, *exogenous, *endogenous, *instruments, clusters]].dropna()
    from linearmodels.iv import IV2SLS

    ours, theirs = {
        "classic": ({}, {"cov_type": "unadjusted"}),
        "hc1": ({}, {"cov_type": "robust"}),
        "cluster": (
            {"clusters": data[clusters]},
            {"cov_type": "clustered", "clusters": data[clusters].astype(int)},
        ),
        "hac": ({"lags": 4}, {"cov_type": "kernel", "bandwidth": 4}),
    }[cov]
    columns = sm.add_constant(data[exogenous]), data[endogenous], data[instruments]
    peer = IV2SLS(data[y], *columns).fit(debiased=True, **theirs)
    ours |= {"endogenous": endogenous, "instruments": data[instruments], "cov": cov}
    fit = lsq.fit_iv(data[exogenous + endogenous], data[y], **ours)
    assert_allclose(fit.coef, peer.params, rtol=1e-7)
    assert_allclose(fit.stderr, peer.std_errors, rtol=1e-7)
    assert_allclose([fit.r2, fit.rss], [peer.rsquared, peer.resid_ss], rtol=1e-7)


def test_wages_beside_linearmodels():
    data = shipped("wage_panel")
    from linearmodels.panel import PanelOLS

    X, indexed = ["expersq", "union", "married"], data.set_index(["nr", "year"])
    peer = PanelOLS(indexed.lwage, indexed[X], entity_effects=True, time_effects=True).fit()
    fit = lsq.fit(data[X], data.lwage, absorb=data[["nr", "year"]])
    assert_allclose(fit.conf_int(), peer.conf_int(), rtol=1e-9)
    assert_allclose([fit.within_r2, fit.dof], [peer.rsquared, peer.df_resid], rtol=1e-9)
    assert_allclose(fit.residuals(data, data.lwage), peer.resids, atol=1e-9)
    with pytest.warns(lsq.RankWarning, match="determine educ, exper;"):
        lsq.fit(data[[*X, "educ", "exper"]], data.lwage, absorb=data[["nr", "year"]])


@pytest.mark.parametrize("vcov", ["iid", "hetero", "f1", "group_id", "f1+f2"])
@pytest.mark.parametrize("instrumented", [False, True])
def test_pyfixests_defaults_on_its_data_with_gaps(instrumented, vcov):
    """But for each way's own G in two-way errors, which Petersen's values have."""
    fixest = pytest.importorskip("pyfixest")
    data = fixest.get_data(N=200)
    ours = {"iid": {}, "hetero": {"cov": "hc1"}}.get(vcov)
    if ours is None:
        ours, vcov = {"cov": "cluster", "clusters": data[vcov.split("+")]}, {"CRV1": vcov}
    ours |= {"absorb": data[["f1", "f2", "f3"]], "missing": "drop", "weights": data.weights}
    if instrumented:
        formula, call = "Y ~ X2 | f1 + f2 + f3 | X1 ~ Z1 + Z2", lsq.fit_iv
        ours |= {"endogenous": "X1", "instruments": data[["Z1", "Z2"]]}
    else:
        formula, call = "Y ~ X1 + X2 | f1 + f2 + f3", lsq.fit
    peer = fixest.feols(formula, data, vcov, weights="weights", ssc=fixest.ssc(G_df="conventional"))
    fit = call(data[["X1", "X2"]], data.Y, **ours)
    assert fit.nobs == peer._N
    assert_allclose(fit.conf_int(), peer.confint().loc[fit.names], rtol=1e-5)


@pytest.mark.parametrize("cov", ["hc0", "hc2", "one way", "two ways"])
def test_grunfelds_investments_beside_statsmodels(cov):
    data = sm.datasets.grunfeld.load_pandas().data
    X, labels = data[["value", "capital"]], data[["firm", "year"][: 1 + (cov == "two ways")]]
    model = sm.OLS(data.invest, sm.add_constant(X))
    if "way" in cov:
        codes = labels.apply(lambda column: column.factorize()[0]).to_numpy().squeeze()
        peer = model.fit(cov_type="cluster", cov_kwds={"groups": codes}, use_t=True)
        fit = lsq.fit(X, data.invest, cov="cluster", clusters=labels)
    else:
        peer, fit = model.fit(cov_type=cov, use_t=True), lsq.fit(X, data.invest, cov=cov)
    assert_allclose(fit.conf_int(), np.asarray(peer.conf_int()), rtol=1e-9)
