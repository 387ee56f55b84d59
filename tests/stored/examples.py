"""An object of each stored type, and all that a user can read from it.

`python tests/stored/examples.py` pickles those that have no file yet. Files are never rewritten.
"""

import pickle
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import hankel1
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

import lsqcore as lsq
from lsqcore import basis, estimators, linalg

FOLDER = Path(__file__).parent / "pickles"
k = np.arange(24.0)
X = np.c_[np.sin(k), np.cos(3 * k) + k / 9]
x, y = X[:, 1], 1 + X @ [2, -1] + np.sin(k**2) / 4
FRAME = pd.DataFrame({"u": x, "kind": pd.Categorical(list("abc") * 8)})
LEVELS = pd.DataFrame({"u": np.resize(x, 9000), "kind": pd.Categorical(np.arange(9000) % 35)})
DAYS = np.datetime64("2020-01-01") + np.arange(24)
TIMES, DECAY = np.c_[k, 1.5 * k], lsq.models.exponential
STATISTICS = """coef names stderr cov pvalues nobs dof rank cond rss rmse r2 aic status alpha
    cv_errors history n_iter converged scale weights degree validation_error powers groups
    first_stage_f within_r2 n_clusters lags"""
BASES = (
    basis.Polynomial(2).on(0)
    + basis.Fourier(5, 1).on(1)
    + basis.Gaussian([0.0], 0.3).on(0)
    + basis.Custom(np.exp).on(1)
)
SMOOTH = basis.Chebyshev(2).on(0) + basis.Legendre(2).on(1)

#: How each is made, and the points that it is evaluated at.
EXAMPLES = {
    "fit": (lambda: lsq.fit(X, y, sigma=0.5), X),
    "frame": (lambda: lsq.fit(FRAME, y, weights=1 + k), FRAME),
    "levels": (lambda: lsq.fit(LEVELS, np.sin(LEVELS.index**2)), LEVELS[:9]),
    "absorbed": (lambda: lsq.fit(FRAME[["u"]], y, absorb=FRAME.kind), FRAME),
    "instrumented": (lambda: lsq.fit_iv(X, y, endogenous=1, instruments=k, cov="hac"), X),
    "clustered": (lambda: lsq.fit(X, y, cov="cluster", clusters=k % 5), X),
    "dates": (lambda: lsq.polyfit(DAYS, y, 2), DAYS),
    "degree": (lambda: lsq.polyfit(x, y, "auto", max_degree=3), x),
    "surface": (lambda: lsq.polyfit2d(*X.T, y, 2), *X.T),
    "bases": (lambda: lsq.fit(X, y, basis=BASES), X),
    "orthogonal": (lambda: lsq.fit(X, y, basis=SMOOTH), X),
    "products": (lambda: lsq.fit(X, y, basis=basis.Polynomial(2)), X),
    "spline": (lambda: lsq.fit(x, y, basis=basis.BSpline(3)), x),
    "robust": (lambda: lsq.fit(X, y, loss="huber", cov="hc3"), X),
    "bounded": (lambda: lsq.fit(X, y, bounds=(0, 9)), X),
    "ridge": (lambda: lsq.ridge(X, y, "cv"), X),
    "path": (lambda: lsq.lasso(X, y, [0.5, 0.1]), X),
    "bayes": (lambda: lsq.bayesian_ridge(X, y), X),
    "descent": (lambda: lsq.gradient_descent(X, y), X),
    "series": (lambda: lsq.polyfit(x, np.ma.masked_greater(np.c_[y, -y], 2), 1), x),
    "stack": (lambda: lsq.fit_stack(X.reshape(2, 12, 2), y.reshape(2, 12)), X),
    "groups": (lambda: lsq.fit_groups(X, y, list("ab") * 12), X),
    "rolling": (lambda: lsq.fit_rolling(x[:7], y[:7], 5), x),
    "panel": (lambda: lsq.fit_rolling(x[:9], y[:9], 6, times=k[:9] ** 1.1, center=True), x),
    "curve": (lambda: lsq.fit_curve(DECAY, k, np.exp(-k / 5) + y / 99), k),
    "own_points": (lambda: lsq.fit_curve(DECAY, TIMES, np.exp(-TIMES / 5) + X / 99), TIMES),
    "shared": (lambda: lsq.fit_curve(DECAY, k, np.exp(-TIMES / 5) + X / 99, shared=["rate"]), k),
    "complex_curve": (lambda: lsq.fit_curve(hankel1, x, hankel1(x, 3) + y / 99, [3.0]), x),
    "residuals": (lambda: lsq.fit_residuals(lambda b: y - X @ b, [0.0, 0.0]),),
    "counts": (lambda: lsq.fit(X, np.rint(y + 3) ** 2, family="poisson"), X),
    "errors_in_x": (lambda: lsq.polyfit(x, y, 1, sigma=0.2, sigma_x=0.1), x),
    "smooth": (lambda: lsq.smooth(x, y, loss="huber"), x),
    "smooths": (lambda: lsq.smooth(x, np.c_[y, -y], alpha=2), x),
    "accumulator": (lambda: lsq.Accumulator().update(X, y), X),
    "forgetting": (lambda: lsq.Accumulator(halflife=9).update(X, y), X),
    "lu": (lambda: linalg.lu(X[:2]), y[:2]),
    "complex": (lambda: lsq.polyfit(x, y + 1j * k, 2), x),
    "complex_rolling": (lambda: lsq.fit_rolling(x[:7] * 1j, y[:7], 5), x),
    "complex_lu": (lambda: linalg.lu(X[:2] + 1j), y[:2]),
}


def fitted(name):
    estimator = getattr(estimators, name)()
    small = {"n_estimators": 2, "max_depth": 2, "hidden_layer_sizes": (3,), "random_state": 0}
    estimator.set_params(**{key: small[key] for key in small.keys() & estimator.get_params()})
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator.fit(X, y > 0 if is_classifier(estimator) else y)


EXAMPLES |= {f"estimator_{name}": (partial(fitted, name), X) for name in estimators.__all__}


def read(thing, *points):
    if isinstance(thing, lsq.Accumulator):
        thing = thing.update(X[:5], -y[:5]).fit()
    if hasattr(thing, "solve"):
        return {"solve": thing.solve(*points)}
    names = STATISTICS.split() if isinstance(thing, lsq.Fit) else ["coef_", "n_features_in_"]
    found = {name: getattr(thing, name) for name in names if hasattr(thing, name)}
    if points and "stderr" in found and not hasattr(thing, "effects"):
        found["interval"] = thing.interval(*points)
    if points:
        found["values"] = (thing.predict if hasattr(thing, "predict") else thing.transform)(*points)
    return {name: np.asarray(value) for name, value in found.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, (make, *points) in EXAMPLES.items():
        if not (path := FOLDER / f"{name}.pickle").exists():
            stored = pickle.dumps(thing := make(), 4)
            path.write_bytes(pickle.dumps((stored, read(thing, *points)), 4))
