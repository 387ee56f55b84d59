"""What a fit computes once it is made, beside statsmodels or a few lines of NumPy."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import xarray
from scipy import optimize, special
from statsmodels.stats.outliers_influence import OLSInfluence

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep import expert
from benchmarks.sweep.draw import Draw, contest
from benchmarks.workloads import results


def correlations(cov: np.ndarray) -> np.ndarray:
    return cov / np.sqrt(np.outer(cov.diagonal(), cov.diagonal()))


def slopes_of(result) -> np.ndarray:
    return result.model.exog[:, 1:]


def scaled_condition(X: np.ndarray) -> float:
    return np.linalg.cond((X - X.mean(axis=0)) / X.std(axis=0))


#: Each name, and how to get the same from statsmodels' result.
STATISTICS = {
    "bic": lambda r: r.bic,
    "cond": lambda r: scaled_condition(slopes_of(r)),
    "corr": lambda r: correlations(r.cov_params()),
    "cov": lambda r: r.cov_params(),
    "f_pvalue": lambda r: r.f_pvalue,
    "fvalue": lambda r: r.fvalue,
    "loglik": lambda r: r.llf,
    "r2_adj": lambda r: r.rsquared_adj,
    "residual_std": lambda r: r.scale**0.5,
    "rmse": lambda r: (r.ssr / r.nobs) ** 0.5,
    "rss": lambda r: r.ssr,
    "tvalues": lambda r: r.tvalues,
}

#: Ours takes the fit and its data.
METHODS = {
    "conf_int": (lambda fit, *_: fit.conf_int(), lambda r: r.conf_int()),
    "vif": (
        lambda fit, *_: fit.vif[1:],
        lambda r: np.linalg.inv(np.atleast_2d(np.corrcoef(slopes_of(r).T))).diagonal(),
    ),
    "test": (
        lambda fit, *_: fit.test(np.eye(len(fit.coef))[1])[0],
        lambda r: r.f_test(np.eye(len(r.params))[1]).fvalue,
    ),
    "compare": (
        lambda fit, X, y: lsq.compare(lsq.fit(X[:, :0], y), fit).tests[0, 1][0],
        lambda r: r.compare_f_test(sm.OLS(r.model.endog, r.model.exog[:, :1]).fit())[0],
    ),
    "diagnostics": (
        lambda fit, X, y: fit.diagnostics(X, y).cooks_distance,
        lambda r: OLSInfluence(r).cooks_distance[0],
    ),
    "summary": (lambda fit, *_: bool(str(fit.summary())), lambda r: bool(str(r.summary()))),
    "to_frame": (
        lambda fit, *_: fit.to_frame()["coef"],
        lambda r: pd.DataFrame(np.c_[r.params, r.bse, r.tvalues, r.pvalues, r.conf_int()])[0],
    ),
    "to_dict": (
        lambda fit, *_: fit.to_dict()["coef"],
        lambda r: np.c_[r.params, r.bse, r.tvalues, r.pvalues, r.conf_int()].T.tolist()[0],
    ),
}


def of_one_fit(draw: Draw) -> Contest:
    X, name = draw.normal(*draw.shape(200, effort=5, rows=20)), draw.choose(*STATISTICS, *METHODS)
    y = draw.normal(len(X)) + X[:, 0] / len(X) ** 0.5
    ours, theirs = METHODS.get(name) or (lambda fit, *_: getattr(fit, name), STATISTICS[name])
    peers = {"statsmodels": lambda: theirs(sm.OLS(y, np.c_[np.ones(len(X)), X]).fit()) * 1}
    return contest(lambda: ours(lsq.fit(X, y), X, y) * 1, peers)


def of_a_family(draw: Draw) -> Contest:
    X = draw.normal(*draw.shape(50, effort=30, rows=100, spare=20))
    y = draw.values.poisson(np.exp(1 + X[:, 0] / 3))
    name = draw.choose("deviance", "null_deviance", "pearson_chi2")

    def peer() -> float:
        return getattr(sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(), name)

    return contest(lambda: getattr(lsq.fit(X, y, family="poisson"), name), {"statsmodels": peer})


def of_a_curve(draw: Draw) -> Contest:
    n, _ = draw.shape(1, effort=30, rows=30)
    x, at = np.linspace(0, 2, 50), draw.values.uniform(0.2, 1.8, n)
    fit = lsq.polyfit(x, x + x**3 + 0.01 * draw.normal(50), 3, sigma=0.01)
    curve, cov, powers = np.polynomial.Polynomial(fit.coef), fit.cov, np.arange(4)

    def errors(gradients: np.ndarray) -> np.ndarray:
        return np.sqrt(np.vecdot(gradients @ cov, gradients))

    def invert() -> np.ndarray:
        found = optimize.newton(lambda x: curve(x) - at, np.ones(n), curve.deriv())
        return errors(np.vander(found, 4, True)) / curve.deriv()(found)

    ours, peer = {
        "derivative": (
            lambda: fit.derivative(at)[1],
            lambda: errors(np.c_[np.zeros(n), np.vander(at, 3, True)] * powers),
        ),
        "integral": (
            lambda: fit.integral(0, at)[1],
            lambda: errors(np.vander(at, 5, True)[:, 1:] / (powers + 1)),
        ),
        "inverse": (lambda: fit.inverse(at, sigma=1e-12)[1], invert),
    }[draw.choose("derivative", "integral", "inverse")]
    return contest(ours, {"NumPy": peer}, 1e-4)


def of_a_cube(draw: Draw) -> Contest:
    count, n = draw.shape(100, effort=3, spare=0)
    t, Y = np.arange(n + 5.0), draw.normal(n + 5, count)
    A, cube = np.vander(t, 2, True), xarray.DataArray(Y, {"t": t}, ("t", "pixel"))
    work = draw.choose("derive", "to_xarray", "reduced_chi2", "chi2")

    def chi2() -> np.ndarray:
        residuals = expert.residuals(A, Y.T, expert.weighted(A, Y.T))
        return np.vecdot(residuals, residuals) / (n + 3 if work == "reduced_chi2" else 1)

    def dataset() -> np.ndarray:
        """With the variables that ours has."""
        coef, rows, dof = expert.weighted(A, Y.T), n + 5, n + 3
        residuals = expert.residuals(A, Y.T, coef)
        rss = np.vecdot(residuals, residuals)
        errors = np.sqrt(np.outer(rss / dof, np.linalg.inv(A.T @ A).diagonal()))
        half, ratios = special.stdtrit(dof, 0.975) * errors, coef / errors
        by_term = {"coef": coef, "stderr": errors, "low": coef - half, "high": coef + half}
        by_term |= {"tvalue": ratios, "pvalue": 2 * special.stdtr(dof, -abs(ratios))}
        left, deviance = rss / rows / Y.var(axis=0), rows * np.log(2 * np.pi * np.e * rss / rows)
        counts = {"status": 0, "nobs": rows, "rank": 2, "dof": dof}
        each = {name: np.full(count, value) for name, value in counts.items()}
        each |= {"rss": rss, "rmse": np.sqrt(rss / rows), "residual_std": np.sqrt(rss / dof)}
        each |= {"r2": 1 - left, "r2_adj": 1 - left * (rows - 1) / dof, "loglik": -deviance / 2}
        each |= {"aic": deviance + 4, "bic": deviance + 2 * np.log(rows)}
        found = {name: (("pixel", "term"), values) for name, values in by_term.items()}
        found |= {name: (("pixel",), values) for name, values in each.items()}
        return xarray.Dataset(found, {"term": ["intercept", "x"]}).stderr

    if work == "derive":
        peers = {"NumPy": lambda: expert.classic_errors(A, Y.T)[:, 1] * 10}
        return contest(lambda: lsq.polyfit(t, Y, 1).derive(lambda x: 10 * x)[1], peers, 1e-5)
    if work == "to_xarray":
        return contest(lambda: lsq.polyfit(t, cube, 1).to_xarray().stderr, {"NumPy": dataset})
    return contest(lambda: getattr(lsq.polyfit(t, Y, 1, sigma=1.0), work), {"NumPy": chi2})


def of_a_profile(draw: Draw) -> Contest:
    return results.profile(draw.shape(1, effort=3000, rows=30)[0], 1)


DRAWS = [of_one_fit, of_one_fit, of_a_family, of_a_profile, of_a_curve, of_a_cube]
