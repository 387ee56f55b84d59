"""Trials of bad data and bad options, on every entry point."""

import inspect

import numpy as np
from stress.inputs import draw_rows, spoil
from stress.trial import assert_near

import lsqcore as lsq
from lsqcore import linalg

JUNK = [None, "", "abc", b"1", -1, 0, 1, 2.5, -0.5, np.nan, np.inf, 1e300, 1e-300, 2**70, True, 1j]
JUNK += [[], [1, 2], [[1]], (None, None), ("a", "b"), {}, np.ones(3), np.array(2), object(), print]
#: Other libraries read these, and word their errors.
NOT_OURS = {"axis", "seed", "progress"}
SWITCHES = "center trace upper lower unit_diagonal intercept standardize interaction_only hermitian"
CHOICES = "family loss cov missing method kind singular mode assume_a trans"
METHODS = "test derive derivative integral inverse member summary to_frame to_dict"


def draw_junk(trial, name, *more):
    """No array for a switch or a choice, where NumPy's own complaint is the usual one."""
    junk = trial.pick(*JUNK, *more)
    is_simple = name in SWITCHES.split() + CHOICES.split()
    return {name: 7 if is_simple and isinstance(junk, np.ndarray | list | dict) else junk}


def draw_option(trial, n):
    labels = np.arange(n) % 4
    return trial.pick(
        {"absorb": labels},
        {"absorb": np.c_[labels, np.arange(n) // 3 % 3], "cov": "cluster", "clusters": labels},
        {"cov": "hac", "lags": 2},
        {"family": trial.pick("poisson", "gamma"), "offset": labels / 9},
        {"constraints": ({"x0": 1, "x1": 1}, 1), "bounds": {"x0": (0, None)}},
        {"sigma": 1, "sigma_x": 0.05},
        {"noise_cov": np.eye(min(n, 300)) + 0.1} if n <= 300 else {},
    )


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
        (lsq.fit_rolling, matrix, {"window": 9, "times": x * 9, "groups": np.arange(n) % 2}),
        (lsq.fit_rolling, matrix, {"window": None, "halflife": 9}),
        (lsq.fit_iv, matrix, {"endogenous": 0, "instruments": X[:, 0] + x}),
        (lsq.smooth, curve, trial.pick({}, {"alpha": 1}, {"loss": "tukey"}, {"asymmetry": 0.02})),
        *[(lsq.fit, {"X": X, "y": np.exp(y)}, draw_option(trial, n))] * 4,
        (lsq.fit_groups, {"X": X, "y": np.exp(y)}, draw_option(trial, n) | {"groups": x > 9}),
    )


def bad_data(trial):
    function, data, options = draw_call(trial, n := draw_rows(trial, 24))
    if trial.chance(0.5) and not {"sigma", "family", "noise_cov"} & options.keys():
        data[trial.pick("weights", "sigma")] = np.ones(n)
    for name in sorted(options.keys() & {"offset", "instruments", "times", "noise_cov"}):
        data[name] = options.pop(name)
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
    name = trial.pick(*METHODS.split())
    good = {"C": found.names[-1], "x": 0.5, "a": 0, "b": 1, "y": 0.5, "label": 0}
    parameters = inspect.signature(method := getattr(lsq.Fit, name)).parameters
    arguments = {key: value for key, value in good.items() if key in parameters}
    arguments[trial.pick(*[*parameters][1:])] = junk
    if name != "derive" or not callable(junk):
        uses += [lambda: method(found, **arguments)] * 8
    uses.append(lambda: lsq.compare(found, junk))
    for name in sorted(options.keys() & {"absorb", "offset", "groups"}):
        if function is not lsq.fit_rolling:
            uses += [lambda name=name: found(*X, **{name: junk})] * 4
    trial.ask(trial.pick(*uses))


def bad_parts(trial):
    """Junk within the options that have parts."""
    rng, junk = trial.rng, trial.pick(*JUNK)
    X, y, labels = rng.normal(size=(24, 2)), rng.normal(size=24), [*range(4)] * 6
    pair = trial.pick((junk, 1), ([0, 1, 1], junk), ([0, junk, 1], 1), ({"x0": junk}, 1))
    options = trial.pick(
        {"constraints": pair},
        {"bounds": trial.pick(pair, {"x0": junk}, {"x0": (junk, None)})},
        {"absorb": trial.pick([*labels[1:], junk], [labels, junk], {"a": junk})},
        {"cov": "cluster", "clusters": trial.pick([*labels[1:], junk], [labels, junk])},
        {"sigma": 1, "sigma_x": trial.pick([0.1, junk], {"x0": junk}, [junk] * 24)},
        {"noise_cov": trial.pick([[junk] * 24] * 24, [junk] * 24)},
    )
    found = trial.attempt(lsq.fit, X, y, **options)
    assert isinstance(found, Exception) or np.isfinite(found.coef).all(), options


def bad_streams(trial):
    """A chunk that is refused changes nothing."""
    X, y = trial.rng.normal(size=(24, 2)), trial.rng.normal(size=24)
    options = trial.pick({}, {"halflife": 9}, draw_junk(trial, trial.pick("halflife", "basis")))
    total = trial.attempt(lsq.Accumulator, **options)
    if isinstance(total, Exception) or isinstance(trial.attempt(total.update, X, y), Exception):
        return
    if isinstance(before := trial.attempt(total.fit), Exception):
        return
    trial.refuses(total.update, **spoil(trial, {"X": X, "y": y, "weights": np.ones(24)}))
    trial.refuses(total.merge, trial.pick(*JUNK))
    trial.attempt(total.fit, **draw_junk(trial, trial.pick("alpha", "bounds", "constraints")))
    assert_near(trial.call(total.fit).coef, before.coef, 1e-12, "coef")


def bad_residuals(trial):
    function = trial.pick(lsq.fit_residuals, lsq.optimize.least_squares)
    first, second, *others = inspect.signature(function).parameters
    good = {first: lambda b: np.arange(5) * b[0] + b[1] - [1, 3, 2, 5, 4], second: [0, 0]}
    name = trial.pick(first, second, *sorted({*others} - {"options", "args", "kwargs", "verbose"}))
    junk = draw_junk(trial, name)[name]
    if name == second:  # the function itself would refuse a start of the wrong length
        junk = [0, junk]
    elif callable(junk) or (name in (first, "jac") and trial.chance(0.7)):
        junk = lambda *_, result=junk: result  # noqa: E731
    found = trial.attempt(function, **good | {name: junk})
    if not isinstance(found, Exception):
        assert np.isfinite(found.coef if function is lsq.fit_residuals else found.x).all(), name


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
    name = trial.pick(name, trial.pick("cholesky", "qr", "matrix_rank", "solve_triangular", "nnls"))
    function = getattr(lsq.optimize if name == "nnls" else linalg, name)
    good = {"a": np.eye(3), "A": np.eye(3), "b": np.ones(3)}
    parameters = inspect.signature(function).parameters
    shaped = np.ones([trial.between(0, 3) for _ in range(trial.between(0, 4))])
    arguments = {key: value for key, value in good.items() if key in parameters}
    arguments |= draw_junk(trial, trial.pick(*parameters), *[shaped] * 20)
    trial.attempt(function, arguments.pop(next(iter(parameters))), **arguments)


def wild_values(trial):
    """Entries of any size side by side: a clear error, or a fit that is no worse than none."""
    function, data, options = draw_call(trial, trial.between(12, 40))
    values = data[trial.pick(*data)]
    chosen = trial.rng.random(values.shape) < trial.pick(0.05, 0.5, 1)
    values[chosen] *= 10 ** trial.rng.uniform(-300, 300, trial.pick((), chosen.sum()))
    found = trial.attempt(function, **data, **options)
    if not isinstance(found, Exception):
        assert np.isfinite(found.coef).all() or np.any(found.status)
        if (
            not found.shape
            and not {"loss", "bounds", "family", "instruments", "asymmetry"} & options.keys()
        ):
            assert not found.r2 < -1e-6


CASES = [bad_data, bad_options, bad_use, bad_bases, bad_matrices, wild_values]
CASES += [bad_parts, bad_streams, bad_residuals]
