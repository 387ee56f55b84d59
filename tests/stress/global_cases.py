"""Trials of the rest of the nonlinear calls: options, shared parameters and any residuals."""

import numpy as np
from scipy import optimize, sparse
from stress.curve_cases import untraceable
from stress.inputs import disguise, draw_rows, in_any_layout
from stress.option_cases import assert_same, fit_alone
from stress.studies import Study, degenerate, draw_study, draw_targets
from stress.trial import assert_near
from stress.uses import use

import lsqcore as lsq
from lsqcore import models


def line(x, a, b):
    return a + b * x


def growth(x, a, b):
    return np.exp(a + b * x)


def share(x, a, b):
    return 1 / (1 + np.exp(-a - b * x))


#: The curves that are a linear fit's mean, by family.
MEANS = {None: line, "poisson": growth, "gamma": growth, "binomial": share}


def draw_line(trial, n):
    """A study that a curve can repeat, and that curve."""
    while {"absorb", "intercept"} & (study := draw_study(trial, n, 1)).options.keys():
        pass
    study, model = study.without("offset", "constraints"), MEANS[study.options.get("family")]
    return study, trial.pick(model, model, untraceable(model))


def as_curve(trial, study):
    _, y, options = study.given(trial)
    if "sigma_x" in options:
        options["sigma_x"] = options["sigma_x"][:, 0]
    return disguise(trial, study.X[:, 0]), y, options


def assert_same_curve(found, expected, study):
    """A robust curve has its own starts, and may find another minimum. Equal bounds fix a
    parameter, whose error is then zero. With a constant x, many lines fit as well.
    """
    is_fixed = np.equal(*study.options.get("bounds", (0, 1))).any()
    if expected and "loss" not in study.options and not is_fixed and np.ptp(study.X):
        assert_same(found, expected, study)


def curve_with_options(trial):
    study, model = draw_line(trial, draw_rows(trial))
    x, y, options = as_curve(trial, study)
    found = trial.attempt(lsq.fit_curve, model, x, y, [0, 0], **options)
    assert_same_curve(found, fit_alone(trial, study), study)
    if not isinstance(found, Exception):
        use(trial, found, (x,), y)


def curves_with_options(trial):
    (study, model), count = draw_line(trial, min(draw_rows(trial), 200)), trial.pick(0, 2, 9)
    others = draw_targets(trial, np.repeat(study.X / 2, count, axis=1), study.options.get("family"))
    Y, study = np.c_[study.y, others], study.having(missing="drop")
    Y[trial.rng.random(Y.shape) < trial.pick(0, 0.1)] = np.nan
    x, _, options = as_curve(trial, study)
    if model in MEANS.values():
        options |= trial.pick({}, {"shared": trial.pick(["a"], "b", ["a", "b"], [])})
        options |= trial.pick({}, {}, {}, {"fixed": {"a": 0.0}})
    fits = trial.attempt(lsq.fit_curve, model, x, y := disguise(trial, Y), [0, 0], **options)
    if isinstance(fits, Exception):
        return
    if not {"shared", "fixed"} & options.keys():
        alone = Study(study.X, Y[:, (member := trial.between(0, count))], study.options)
        assert_same_curve(fits[member], fit_alone(trial, alone), alone)
    use(trial, fits, (x,), y)


def shared_slope(trial):
    """Lines with one slope are a fit with an absorbed effect for each."""
    n, count = trial.between(4, 70), trial.pick(1, 2, 9, 70)
    x, w = trial.rng.normal(size=n), trial.rng.uniform(1, 3, (n, count))
    family = trial.pick(None, "gamma")
    Y = draw_targets(trial, x[:, None] / 2 + trial.rng.normal(size=count), family)
    Y[3:][trial.rng.random((n - 3, count)) < trial.pick(0, 0.3)] = np.nan
    options, labels = {"missing": "drop", "family": family}, np.tile(np.arange(count), n)
    found = trial.call(
        lsq.fit_curve, MEANS[family], x, disguise(trial, Y), shared=["b"], weights=w, **options
    )
    expected = lsq.fit(x.repeat(count), Y.ravel(), absorb=labels, weights=w.ravel(), **options)
    assert_near(found.coef[:, 1], expected.coef.repeat(count), 1e-4 * expected.stderr, "slope")
    assert_near(found.stderr[0, 1:], expected.stderr, 1e-4 * expected.stderr, "stderr")


def several_values(trial):
    """Complex values, or a pair for each point, are as many more rows."""
    n = trial.between(5, 200)
    x, sigma = trial.rng.normal(size=n), trial.pick(None, 0.1)
    pair = np.array([1 + 2 * x, 2 - x]) + trial.rng.normal(0, 0.1, (2, n))
    model, y = trial.pick(
        (lambda x, a, b: (a + 1j * b) + (b - 1j * a) * x, pair[0] + 1j * pair[1]),
        (lambda x, a, b: np.array([a + b * x, b - a * x]), pair),
        (lambda x, a, b: np.stack([a + b * x, b - a * x], axis=1), pair.T),
    )
    y, options = in_any_layout(trial, y), {"sigma": sigma, "cov": trial.pick("classic", "hc1")}
    found = trial.call(lsq.fit_curve, model, x, y, [0, 0], trace=trial.chance(0.5), **options)
    terms = np.r_[np.c_[np.ones(n), x], np.c_[-x, np.ones(n)]]
    study = Study(terms, pair.ravel(), options | {"intercept": False})
    assert_same(found, lsq.fit(study.X, study.y, **study.options), study)
    use(trial, found, (x,), y)


def any_residuals(trial):
    study = draw_study(trial, draw_rows(trial))
    X, y, p = study.X, study.y, study.X.shape[1]
    options = {k: v for k, v in study.options.items() if k in ("loss", "missing", "bounds")}
    options |= {"cov": trial.pick("classic", "hc0", "hc3")}
    if "bounds" in options:
        options["bounds"] = tuple(ends[-p:] for ends in options["bounds"])
    function, start = trial.pick(
        (lambda b: X @ b - y, np.zeros(p)),
        (lambda b: in_any_layout(trial, (X @ np.array(b, float) - y)[None]), [0] * p),
        (lambda **b: sum(map(np.multiply, X.T, b.values())) - y, {f"b{j}": 0 for j in range(p)}),
    )
    jac = trial.pick(None, None, lambda *_, **__: in_any_layout(trial, X))
    found = trial.attempt(lsq.fit_residuals, function, start, jac=jac, **options)
    study = Study(X, y, options | {"intercept": False})
    assert_same_curve(found, fit_alone(trial, study), study)
    if not isinstance(found, Exception):
        use(trial, found)


def least_squares(trial):
    """Dense, sparse or by products, it ends no higher than SciPy's."""
    p = trial.pick(1, 3, trial.between(1, 40))
    n = trial.pick(p, 3 * p, trial.between(1, 3 * p))
    A = trial.rng.normal(size=(n, p)) * (trial.rng.random((n, p)) < trial.pick(0.1, 0.4, 1))
    b, start = trial.rng.normal(size=n), np.zeros(p)
    form = trial.pick(sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_array)
    common = {"loss": trial.pick("linear", "linear", "soft_l1", "huber")}
    common |= trial.pick({}, {"bounds": (-0.5, np.inf)}, {"bounds": (0, 0.2)})
    own = trial.pick(
        {"jac": trial.pick("2-point", "3-point", "cs", lambda _: A)},
        {"jac": lambda _: form(A)},
        {"jac": lambda _: sparse.linalg.aslinearoperator(A)},
        {"jac_sparsity": trial.pick(form(A != 0), A != 0)},
        {"callback": lambda x: None, "diff_step": trial.pick(None, 1e-6, np.full(p, 1e-7))},
    )
    own |= trial.pick({}, {"gtol": 1e-12, "max_nfev": 10**6}, {"x_scale": 2, "workers": map})
    own |= trial.pick({}, {"tr_solver": "lsmr", "tr_options": {}})
    found = trial.call(lsq.optimize.least_squares, lambda x: A @ x - b, start, **common, **own)
    best = optimize.least_squares(lambda x: A @ x - b, start + 0.1, lambda _: A, **common)
    assert found.cost <= best.cost * (1 + 1e-4) + 1e-8, (found.cost, best.cost, common, own)
    assert_near(found.fun, A @ found.x - b, 1e-9 * (1 + abs(found.x).max()), "fun")


def built_in_curves(trial):
    """Their starts read any data, however little it looks like them."""
    shapes = models.gaussian, models.lorentzian, models.voigt, models.pseudo_voigt
    several = models.peaks(trial.pick(*shapes), trial.between(1, 3), trial.pick(None, 0, 2))
    others = [getattr(models, name) for name in models.__all__ if name != "peaks"]
    model, n = trial.pick(several, trial.pick(*others)), trial.pick(trial.between(1, 12), 60)
    X = trial.rng.uniform(0, 4, (n, 2 if "2d" in model.__name__ else 1))
    y = np.exp(-4 * np.sum((X - 2) ** 2, axis=1)) + trial.rng.normal(0, 0.02, n)
    if trial.chance(0.6):
        degenerate(trial, X, y)
    x = tuple(X.T) if X.shape[1] == 2 else X[:, 0]
    y = trial.pick(y, y, np.c_[y, -y])
    found = trial.attempt(lsq.fit_curve, model, x, y, missing="drop", max_iter=50)
    if not isinstance(found, Exception):
        assert np.isfinite(found.coef).all() or found.status.any()
        use(trial, found, (x,), y)


CASES = [curve_with_options, curves_with_options, shared_slope, several_values, any_residuals]
CASES += [least_squares, built_in_curves]
