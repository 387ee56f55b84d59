"""`fit_residuals`, and `optimize.least_squares` beside SciPy's."""

import inspect
import pickle

import numpy as np
import pytest
from curves.standard_problems import PROBLEMS
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.sparse.linalg import aslinearoperator

import lsqcore as lsq
from lsqcore.optimize import least_squares

X = np.linspace(0, 5, 30)
Y = 3 * np.exp(-0.7 * X) + 0.5 + ((7 * np.arange(30) % 11) - 5) / 100 + (np.arange(30) == 9)
TIGHT = dict.fromkeys(["ftol", "xtol", "gtol"], 1e-15)


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def misfit(p):
    return decay(X, *p) - Y


def slopes(p):
    return np.c_[np.exp(-p[1] * X), -p[0] * X * np.exp(-p[1] * X), X**0]


@pytest.mark.parametrize(
    ("function", "traced"),
    [
        (misfit, True),
        (lambda p: decay(X, p[0], *p[1:]) - Y, True),
        (lambda p: np.c_[X**0] @ p[2:] + p[0] * np.exp(-p[-2] * X) - Y, True),
        (lambda p: [decay(x, *p) - y for x, y in zip(X, Y, strict=True)], True),
        (lambda p: np.concatenate([decay(X[k::2], *p) - Y[k::2] for k in (0, 1)]), True),
        (lambda p: np.column_stack([decay(X[k::2], *p) - Y[k::2] for k in (0, 1)]), True),
        (lambda p: decay(X[::2], *p) - Y[::2] + 1j * (decay(X[1::2], *p) - Y[1::2]), True),
        (lambda p: misfit(p).reshape(2, 3, 5), False),
        (lambda p: misfit(p * 1), False),
    ],
)
def test_any_form_of_the_same_residuals(function, traced):
    fit, exact = lsq.fit_residuals(function, (1, 1, 0)), lsq.fit_curve(decay, X, Y)
    assert (fit.traced, fit.names) == (traced, ["p0", "p1", "p2"])
    for name in "coef", "stderr", "rss", "dof", "aic":
        assert_allclose(getattr(fit, name), getattr(exact, name), 1e-6)
    robust = lsq.fit_residuals(function, (1, 1, 0), loss="tukey")
    assert (np.abs(robust.weights.real * np.real(function(robust.coef))) < 0.1).all()


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "huber", "cov": "hc3"},
        {"bounds": {"a": (0, 2.5)}},
        {"fixed": {"c": 0.5}},
        {"cov": "cluster", "clusters": np.arange(30) % 6},
    ],
)
def test_keywords_and_options(options):
    fit = lsq.fit_residuals(lambda a, b, c: misfit((a, b, c)), dict(a=1, b=1, c=0), **options)
    exact = lsq.fit_curve(decay, X, Y, **options)
    assert_allclose(pickle.loads(pickle.dumps(fit)).conf_int(), exact.conf_int(), 1e-6)


def test_a_prior_a_jacobian_gaps_and_a_fixed_position():
    def with_prior(p):
        return np.append(misfit(p), 10 * (p[1] - 0.5))

    fit = lsq.fit_residuals(with_prior, (1, 1, 0))
    assert fit.traced
    assert_allclose(fit.coef, optimize.least_squares(with_prior, (1, 1, 0), **TIGHT).x, 1e-6)
    for jac in slopes, lambda p: sparse.csr_array(slopes(p)):
        fit = lsq.fit_residuals(misfit, (1, 1, 0), jac=jac, fixed={2: 0.5})
        assert_allclose(fit.coef, lsq.fit_curve(decay, X, Y, fixed={"c": 0.5}).coef, 1e-7)
    holes, exact = np.where(X < 4, 0, np.nan), lsq.fit_curve(decay, X[X < 4], Y[X < 4])
    for fit in (
        lsq.fit_residuals(lambda p: misfit(p) + holes, (1, 1, 0), missing="drop"),
        lsq.fit_residuals(lambda p: np.ma.masked_array(misfit(p), X >= 4), (1, 1, 0)),
    ):
        assert_allclose(fit.stderr, exact.stderr, 1e-5)


def test_it_has_no_model():
    fit = lsq.fit_residuals(misfit, (1, 1, 0))
    assert "p2" in fit.summary()
    assert np.isnan(fit.r2)
    with pytest.raises(TypeError, match="no model"):
        fit.predict(X)


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (lambda p: [], {}, ValueError, "no residuals"),
        (lambda p: "text", {}, TypeError, "must return real numbers"),
        (lambda p: misfit(p) * np.nan, {}, ValueError, "nan at row 0"),
        (lambda p: misfit(p)[: 20 + int(p[0] > 1)], {}, ValueError, "20 residuals at the start"),
        (misfit, {"jac": lambda p: slopes(p).T}, ValueError, "last axis of length 3"),
        (misfit, {"fixed": {3: 1}}, ValueError, "fixed names 'p3'"),
        (misfit, {"sigma": 1}, TypeError, "unexpected keyword"),
        (misfit, {"start": None}, ValueError, "first guess"),
        (misfit, {"start": {"a b": 1}}, ValueError, "identifiers"),
    ],
)
def test_refusals(function, options, error, message):
    with pytest.raises(error, match=message):
        lsq.fit_residuals(function, **{"start": (1, 1, 0), **options})


def test_intervals_of_a_circle_cover_the_truth():
    rng, angles, inside = np.random.default_rng(0), np.linspace(0, 4, 25), []
    for _ in range(400):
        x, y = (
            [[1], [2]]
            + 3 * np.array([np.cos(angles), np.sin(angles)])
            + rng.normal(0, 0.03, (2, 25))
        )
        fit = lsq.fit_residuals(lambda p, x=x, y=y: np.hypot(x - p[0], y - p[1]) - p[2], (0, 0, 1))
        inside += [(fit.conf_int().T - [1, 2, 3]).prod(axis=0) < 0]
    assert 0.92 < np.mean(inside) < 0.98


def test_signature():
    def described(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    assert described(least_squares) == described(optimize.least_squares)


@pytest.mark.parametrize(
    "route",
    [
        {},
        {"jac": slopes},
        {"jac_sparsity": np.ones((30, 3))},
        {"jac": lambda p: sparse.csr_matrix(slopes(p))},
        {"jac": lambda p: aslinearoperator(slopes(p))},
        {"callback": lambda x: None},
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bounds": (0, [2.5, 9, 9])},
        *({"loss": loss, "f_scale": 0.1} for loss in ("soft_l1", "huber", "cauchy", "arctan")),
        {"loss": lambda z: np.array([np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2])},
    ],
)
def test_the_same_results(options, route):
    ours = least_squares(misfit, (2, 1, 0.4), **options, **route, **TIGHT)
    theirs = optimize.least_squares(misfit, (2, 1, 0.4), slopes, **options, **TIGHT)
    assert (ours.keys(), ours.success) == (theirs.keys(), True)
    for name in "x", "cost", "fun", "active_mask", "grad", "optimality":
        assert_allclose(ours[name], theirs[name], atol=3e-5, err_msg=name)
    assert_allclose(ours.jac @ np.eye(3), theirs.jac, atol=1e-3)


@pytest.mark.parametrize("name", ["rosenbrock", "bard", "osborne_1", "wood", "brown_badly_scaled"])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_standard_problems(name, is_sparse):
    problem = PROBLEMS[name]
    shape = len(problem.residuals(problem.start)), len(problem.start)
    pattern = np.ones(shape) if is_sparse else None
    assert problem.is_solved(
        least_squares(problem.residuals, problem.start, jac_sparsity=pattern).x
    )


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize("n", [50, 5000])
def test_a_long_chain_in_any_unit(n, unit):
    """A discrete boundary-value problem, whose condition number grows as n squared."""
    truth = np.sin(np.linspace(0, 3, n))

    def bend(u):
        return np.diff(np.pad(u, 1), 2) * n**2 - np.exp(u)

    pattern = sparse.diags_array([1.0, 1, 1], offsets=[-1, 0, 1], shape=(n, n))
    found = least_squares(
        lambda u: unit * (bend(u) - bend(truth)), np.zeros(n), jac_sparsity=pattern
    )
    assert found.success
    assert_allclose(found.x, truth, atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_sparse_linear_problems_of_any_pattern(seed):
    """Blocks of columns that can be eliminated, beside few or many that tie them together."""
    rng = np.random.default_rng(seed)
    width, n_hubs = [1, 3, 20][seed % 3], [0, 2, 30, 400][seed % 4]
    blocks = sparse.block_diag(list(rng.normal(size=(25, width + 30, width))))
    hubs = sparse.csr_array(rng.random((blocks.shape[0], n_hubs)) < 0.03, dtype=float)
    matrix = sparse.hstack([hubs, blocks, np.zeros((blocks.shape[0], 1))], "csr")
    b = rng.normal(size=matrix.shape[0])
    found = least_squares(lambda p: matrix @ p - b, np.zeros(matrix.shape[1]), lambda p: matrix)
    assert_allclose(found.x, lsq.linalg.lstsq(matrix.toarray(), b)[0], atol=1e-4)


def test_a_traced_function_is_called_only_at_the_start_and_the_end():
    points, buffer = [], np.empty(30)

    def noted(p):
        if type(p) is not np.ndarray:
            return misfit(p)
        points.append(p.copy())
        buffer[:] = misfit(p)
        return buffer

    found = least_squares(noted, (1, 1, 0))
    assert_allclose(points, [(1, 1, 0), found.x])
    buffer[:] = 0
    assert_allclose(found.fun, misfit(found.x))


def test_a_callback_can_stop_it_and_a_limit_is_no_success():
    def stop(intermediate_result):
        assert intermediate_result.cost == pytest.approx(np.sum(intermediate_result.fun**2) / 2)
        raise StopIteration

    assert least_squares(misfit, (1, 1, 0), callback=stop).status == -2
    for route in {}, {"jac_sparsity": np.ones((30, 3))}:
        found = least_squares(misfit, (1, 1, 0), max_nfev=2, **route)
        assert (found.status, found.success, found.nfev) == (0, False, 2)


@pytest.mark.parametrize(
    "changes",
    [
        {"x0": [[1, 1, 0]]},
        {"x0": [1j, 1, 0]},
        {"x0": [1, -1e3, 0]},
        {"bounds": (1, 1)},
        {"bounds": (2, 3)},
        {"bounds": ([0], [9, 9, 9])},
        {"method": "lm", "loss": "huber"},
        {"jac": lambda p: slopes(p).T},
        {"jac_sparsity": np.ones((3, 3))},
        {"x_scale": -1},
        {"ftol": None, "xtol": None, "gtol": None},
        {"fun": lambda p: np.ones((2, 2))},
    ],
)
def test_the_same_refusals(changes):
    for function in optimize.least_squares, least_squares:
        with pytest.raises(ValueError), np.errstate(all="ignore"):  # noqa: PT011
            function(**{"fun": misfit, "x0": [1, 1, 0], **changes})


@pytest.mark.parametrize(
    "name", ["fun", "callback", "bounds", "method", "max_nfev", "gtol", "verbose", "jac_sparsity"]
)
@pytest.mark.parametrize("junk", ["abc", np.ones(3)], ids=["text", "array"])
def test_a_refusal_names_its_argument(name, junk):
    with pytest.raises((ValueError, TypeError), match=name):
        least_squares(**{"fun": misfit, "x0": [1, 1, 0], name: junk})
