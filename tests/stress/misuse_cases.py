"""Trials of bad data and bad options, on every entry point."""

import inspect

import numpy as np
from stress.inputs import draw_rows, spoil

import lsqcore as lsq
from lsqcore import linalg

JUNK = [None, "", "abc", b"1", -1, 0, 1, 2.5, -0.5, np.nan, np.inf, 1e300, 1e-300, 2**70, True, 1j]
JUNK += [[], [1, 2], [[1]], (None, None), ("a", "b"), {}, np.ones(3), np.array(2), object(), print]
#: Other libraries read these, and word their errors.
NOT_OURS = {"axis", "seed", "progress"}
SWITCHES = "intercept standardize interaction_only hermitian"
CHOICES = "loss cov missing method kind singular"


def draw_junk(trial, name, *more):
    """No array for a switch or a choice, where NumPy's own complaint is the usual one."""
    junk = trial.pick(*JUNK, *more)
    is_simple = name in SWITCHES.split() + CHOICES.split()
    return {name: 7 if is_simple and isinstance(junk, np.ndarray | list | dict) else junk}


def draw_call(trial, n):
    """A function, its data by name, and its other arguments."""
    rng = trial.rng
    X, x, y = rng.normal(size=(n, trial.between(2, 5))), rng.normal(size=n), rng.normal(size=n)
    matrix, curve = {"X": X, "y": y}, {"x": x, "y": y}
    robust = trial.pick({"loss": "huber"}, {"cov": "hc3"})
    basis = trial.pick(lsq.basis.Polynomial(1), lsq.basis.Chebyshev(1), lsq.basis.Fourier(9, 1))
    return trial.pick(
        (lsq.fit, matrix, {}),
        (lsq.fit, matrix, trial.pick(robust, {"bounds": (0, 1)}, {"basis": basis})),
        (lsq.fit, {"X": X, "y": rng.normal(size=(n, 9))}, {}),
        (lsq.polyfit, curve, {"deg": trial.pick(2, [0, 2], "auto")} | trial.pick({}, robust)),
        (lsq.polyfit2d, curve | {"z": X[:, 0]}, {"deg": 1}),
        (lsq.ridge, matrix, {"alpha": trial.pick(1, "cv")}),
        (lsq.lasso, matrix, {"alpha": trial.pick(0.1, "cv")}),
        (lsq.elastic_net, matrix, {"alpha": 0.1}),
        (lsq.bayesian_ridge, matrix, {}),
        (lsq.gradient_descent, matrix, {"method": trial.pick("nesterov", "adam"), "seed": 0}),
        (lsq.fit_stack, matrix, {}),
        (lsq.fit_groups, matrix, {"groups": np.arange(n) % 2}),
        (lsq.fit_rolling, matrix, {"window": 9}),
    )


def bad_data(trial):
    function, data, options = draw_call(trial, n := draw_rows(trial, 24))
    if trial.chance(0.5):
        data[trial.pick("weights", "sigma")] = np.ones(n)
    trial.refuses(function, **spoil(trial, data), **options)


def bad_options(trial):
    """Any value for any argument is refused, or gives a fit that works."""
    function, data, options = draw_call(trial, 24)
    name = trial.pick(*sorted(inspect.signature(function).parameters.keys() - NOT_OURS))
    found = trial.attempt(function, **data | options | draw_junk(trial, name))
    if not isinstance(found, Exception):
        assert np.isfinite(found.coef).all() or np.any(found.status), name
        trial.call(lambda: str(found.summary()))


def bad_use(trial):
    """The same, for the methods of a fit."""
    function, data, options = draw_call(trial, 24)
    found, (*X, y) = trial.call(function, **data, **options), data.values()
    junk = trial.pick(*JUNK)
    uses = [
        lambda: found(*X[:-1], junk),
        lambda: found.residuals(*X, junk),
        lambda: found.score(*X, y, **draw_junk(trial, trial.pick("weights", "sigma", "missing"))),
    ]
    if hasattr(found, "stderr"):
        uses.append(lambda: found.conf_int(junk))
        uses.append(lambda: found.interval(*X, **draw_junk(trial, trial.pick("kind", "level"))))
        uses.append(lambda: found.interval(*X, kind="prediction", weights=junk))
    trial.attempt(trial.pick(*uses))


def bad_bases(trial):
    basis, x = lsq.basis, np.linspace(0, 3, 24)
    family, arguments = trial.pick(
        (basis.Polynomial, {"degree": 2, "interaction_only": False}),
        (trial.pick(basis.Chebyshev, basis.Legendre), {"degree": 2, "domain": None}),
        (basis.Fourier, {"period": 5, "order": 2}),
        (basis.Gaussian, {"centers": [0, 2], "width": 1}),
        (basis.BSpline, {"knots": 3, "degree": 2, "domain": None}),
    )
    arguments |= draw_junk(trial, trial.pick(*arguments))
    found = trial.attempt(lambda: lsq.fit(x, np.sin(x), basis=family(**arguments)))
    assert isinstance(found, Exception) or np.isfinite(found(x)).all(), arguments


def bad_matrices(trial):
    name = trial.pick("solve", "inv", "det", "slogdet", "lstsq", "pinv", "lu", "rref")
    function, good = getattr(linalg, name), {"a": np.eye(3), "b": np.ones(3)}
    parameters = inspect.signature(function).parameters
    shaped = np.ones([trial.between(0, 3) for _ in range(trial.between(0, 4))])
    arguments = {key: value for key, value in good.items() if key in parameters}
    arguments |= draw_junk(trial, trial.pick(*parameters), *[shaped] * 20)
    trial.attempt(function, **arguments)


def wild_values(trial):
    """Entries of any size side by side: a clear error, or a fit that is no worse than none."""
    function, data, options = draw_call(trial, trial.between(12, 40))
    values = data[trial.pick(*data)]
    chosen = trial.rng.random(values.shape) < trial.pick(0.05, 0.5, 1)
    values[chosen] *= 10 ** trial.rng.uniform(-300, 300, trial.pick((), chosen.sum()))
    found = trial.attempt(function, **data, **options)
    if not isinstance(found, Exception):
        assert np.isfinite(found.coef).all() or np.any(found.status)
        if not found.shape and not {"loss", "bounds"} & options.keys():
            assert not found.r2 < -1e-6


CASES = [bad_data, bad_options, bad_use, bad_bases, bad_matrices, wild_values]
