"""Trials of the linear fits. Each function judges what it gets against its own reference."""

import pickle

import numpy as np
from scipy import optimize, sparse, stats
from stress.inputs import disguise, draw_problem, draw_rows, draw_values
from stress.reference import assert_coef, assert_fit, solve, with_constant
from stress.trial import assert_near

import lsqcore as lsq


def draw_linear(trial, fewest=1, **limits):
    p = trial.pick(1, 2, 3, trial.between(1, 9), trial.between(1, 40))
    problem = draw_problem(trial, draw_rows(trial, fewest * p), p, **limits)
    intercept = trial.chance(0.75)
    problem.options["intercept"] = intercept
    X, y, w = problem.rows
    return problem, intercept, solve(with_constant(X, intercept), y, w)


def units_of(problem, intercept):
    return np.r_[[1.0] * intercept, problem.x_unit]


def fit(trial):
    problem, intercept, expected = draw_linear(trial, trial.pick(0, 2))
    if not problem.used.any():
        return trial.refuses(lsq.fit, *problem.given, **problem.options)
    found = trial.call(lsq.fit, *problem.given, **problem.options)
    (X, y, w), warned = problem.rows, trial.warned
    assert expected.is_singular <= (lsq.RankWarning in warned) <= (not expected.is_clear)
    trial.call(lambda: (str(found.summary()), repr(found), found.cov, found.aic, found.r2_adj))
    if not expected.is_clear:
        return None
    assert_fit(found, expected, problem, units_of(problem, intercept))
    found = pickle.loads(pickle.dumps(found)) if trial.chance(0.2) else found
    terms, points = with_constant(X, intercept), disguise(trial, X * problem.x_unit)
    values, slack = terms @ expected.coef, expected.slack / np.sqrt(w)
    assert_near(trial.call(found, points) / problem.y_unit, values, slack, "predict")
    left = trial.call(found.residuals, points, disguise(trial, y * problem.y_unit))
    assert_near(left / problem.y_unit, y - values, slack, "residuals")
    total = w @ (y - intercept * np.average(y, weights=w)) ** 2
    if total > 1e-6 * (w @ y**2):
        r2, near = 1 - expected.rss / total, 1e-8 * expected.cond
        assert_near(found.r2, r2, near, "r2")
        score = trial.call(found.score, points, y * problem.y_unit, weights=w)
        assert_near(score, r2, near, "score")
    if found.dof and "sigma" not in problem.options:
        leverage = np.linalg.norm(np.linalg.qr(terms * np.sqrt(w)[:, None]).Q, axis=1) / np.sqrt(w)
        half = stats.t.isf(0.025, found.dof) * np.sqrt(expected.rss / found.dof) * leverage
        high = trial.call(found.interval, points)[1] / problem.y_unit
        assert_near(high, values + half, 20 * slack + 1e-9 * half, "interval")


def collinear(trial):
    p = trial.between(2, 12)

    def repeat(X):
        X = np.rint(8 * X)
        X[:, trial.between(1, p - 1)] = X[:, 0] * trial.pick(0, 1, -2)
        return X

    problem, intercept = draw_problem(trial, draw_rows(trial), p, 0, repeat), trial.chance(0.7)
    if problem.used.any():
        found = trial.call(lsq.fit, *problem.given, intercept=intercept, **problem.options)
        assert lsq.RankWarning in trial.warned
        X, y, _ = centred(problem, intercept)
        slopes = np.linalg.pinv(X, 1e-11) @ y if abs(X).max() > 1e-9 else np.zeros(p)
        assert_near(found.coef[intercept:], slopes, 1e-7 * (1 + abs(slopes).max()), "slopes")


def centred(problem, intercept):
    """The usable rows less their means, times the roots of their weights."""
    X, y, w = problem.rows
    if intercept:
        X, y = X - np.average(X, axis=0, weights=w), y - np.average(y, weights=w)
    return X * np.sqrt(w)[:, None], y * np.sqrt(w), w


def offsets(trial):
    """Whole numbers far from zero, also as times, have the slopes of those near it."""
    n, p = draw_rows(trial, 12), trial.between(1, 3)
    X, y = trial.rng.integers(-999, 999, (n, p)), np.rint(8 * draw_values(trial, n))
    far = X + trial.rng.integers(2 ** trial.between(1, 32), size=p)
    if trial.chance(0.3):
        far = far.astype(trial.pick("M8[s]", "m8[s]"))
        far = far.astype(far.dtype.str.replace("[s]", trial.pick("[s]", "[ms]", "[ns]")))
    expected = solve(with_constant(X, True), y, np.ones(n))
    found = trial.call(lsq.fit, far, y + 2.0 ** trial.between(0, 40))
    slack = expected.slack * expected.spread[1:]
    assert_near(found.coef[1:], expected.coef[1:], slack, "slopes")
    assert_near(np.sqrt(found.rss), np.sqrt(expected.rss), expected.slack, "rss")


def polyfit(trial):
    degree = trial.between(0, 7)
    powers = np.arange(degree + 1)
    if trial.chance(0.3):
        powers = np.union1d(powers[trial.rng.random(degree + 1) < 0.5], [degree])
    problem = draw_problem(trial, draw_rows(trial), 1, 900 // (degree + 1))
    deg = degree if len(powers) > degree else powers.tolist()
    X, y, w = problem.rows
    expected = solve(X**powers, y, w)
    if len(np.unique(X)) < len(powers):
        trial.refuses(lsq.polyfit, *problem.given, deg, **problem.options)
    elif expected.is_clear:
        found = trial.call(lsq.polyfit, *problem.given, deg, **problem.options)
        assert_fit(found, expected, problem, problem.x_unit**powers)
        values = trial.call(found, disguise(trial, X[:, 0] * problem.x_unit)) / problem.y_unit
        assert_near(values, X**powers @ expected.coef, expected.slack / np.sqrt(w), "predict")


def degree_choice(trial):
    problem = draw_problem(trial, trial.between(20, 60), 1, 100)
    X, y, w = problem.rows
    if not solve(X ** np.arange(6), y, w).is_clear:
        return
    found = trial.call(lsq.polyfit, *problem.given, "auto", max_degree=3, **problem.options)
    for degree in range(4):
        Q, b = np.linalg.qr(X ** np.arange(degree + 1) * np.sqrt(w)[:, None]).Q, y * np.sqrt(w)
        room = 1 - np.sum(Q**2, axis=1)
        error = np.linalg.norm((b - Q @ (Q.T @ b)) / room) / np.sqrt(w.sum())
        if room.min() > 1e-5:
            slack = 1e-6 * error + 1e-11 * abs(y).max() / room.min()
            assert_near(found.validation_error[degree] / problem.y_unit, error, slack, "error")


def polyfit2d(trial):
    shape = trial.pick(3, 7, 31, 33, 70), trial.pick(4, 9, 32, 65)
    deg = trial.pick(trial.between(0, 4), (trial.between(0, 3), trial.between(0, 3)))
    down, across = (draw_values(trial, n) for n in shape)
    z, w = draw_values(trial, shape), np.ones(shape)
    mask, options = trial.rng.random(shape) < trial.pick(0, 0, 0.2, 0.9), {}
    if trial.chance(0.3):
        w = trial.rng.integers(0, 5, shape) * 1.0
        options["weights"] = disguise(trial, w, frames=False)
    x, y = np.meshgrid(across, down)
    axes = trial.pick((across, down), (x, y), (across[None], down[:, None]))
    given = [disguise(trial, axis, frames=False) for axis in axes]
    given.append(disguise(trial, np.where(mask, np.nan, z), mask, frames=False))
    dx, dy = np.broadcast_to(deg, 2)
    pairs = [(i, j) for i in range(dx + 1) for j in range(dy + 1)]
    pairs = [pair for pair in pairs if isinstance(deg, tuple) or sum(pair) <= deg]
    used = ~mask & (w > 0)
    terms = np.stack([x[used] ** i * y[used] ** j for i, j in pairs], axis=1)
    expected = solve(terms, z[used], w[used])
    if len(terms) < len(pairs):
        trial.refuses(lsq.polyfit2d, *given, deg, **options)
    elif expected.is_clear:
        found = trial.call(lsq.polyfit2d, *given, deg, **options)
        assert_coef([found.coef_matrix[pair] for pair in pairs], expected)
        values = trial.call(found, across[None], down[:, None])[used]
        assert_near(values, terms @ expected.coef, expected.slack, "predict")


def bases(trial):
    from scipy.interpolate import BSpline

    problem = draw_problem(trial, draw_rows(trial, 30), 1, 0, np.arcsinh)
    (X, y, w), k, basis = problem.rows, trial.between(1, 4), lsq.basis
    if len(np.unique(X)) < 8:
        return
    x, orders = X[:, 0], np.arange(1, k + 1)
    mapped, centers = (2 * x - x.min() - x.max()) / np.ptp(x), np.linspace(-1, 4, k)
    knots = x.min() + np.ptp(x) / 2 * np.arange(-k, k + 3)
    chosen, columns = trial.pick(
        (basis.Polynomial(k), X**orders),
        (basis.Chebyshev(k), np.polynomial.chebyshev.chebvander(mapped, k)[:, 1:]),
        (basis.Legendre(k), np.polynomial.legendre.legvander(mapped, k)[:, 1:]),
        (basis.Fourier(2 * np.pi, k), np.c_[np.sin(X * orders), np.cos(X * orders)]),
        (basis.Gaussian(centers, 1.0), np.exp(-((X - centers) ** 2) / 2)),
        (basis.BSpline(3, k), BSpline.design_matrix(x, knots, k, True).toarray()[:, 1:]),
        (basis.Custom(np.tanh) + basis.Polynomial(1), np.c_[np.tanh(x), x]),
    )
    terms = with_constant(columns, True)
    expected = solve(terms, y, w)
    if expected.is_clear:
        found = trial.call(lsq.fit, *problem.given, basis=chosen, **problem.options)
        slack = expected.slack / np.sqrt(w)
        assert_near(trial.call(found, x), terms @ expected.coef, slack, "predict")
        own = with_constant(trial.call(found.basis.transform, x), True)
        assert_near(own @ found.coef, terms @ expected.coef, 100 * slack, "transform")


def robust(trial):
    """The result is a fixed point: the fit with the weights that its own residuals give."""
    problem, intercept, plain = draw_linear(trial, 30)
    if not plain.is_clear or plain.nobs < 8 * len(plain.coef):
        return
    loss, (X, y, w) = trial.pick("huber", "tukey"), problem.rows
    found = trial.call(lsq.fit, *problem.given, loss=loss, **problem.options)
    terms, coef = with_constant(X, intercept), problem.coef_of(found, intercept)
    sizes = abs(y - terms @ coef) * np.sqrt(w)
    scale = np.median(sizes) / stats.norm.ppf(0.75)
    if scale > 1e3 * plain.slack:
        u = sizes / scale
        kept = np.minimum(1, 1.345 / u) if loss == "huber" else (1 - (u / 4.685) ** 2).clip(0) ** 2
        assert_near(found.weights[problem.used], kept, 5e-3, "weights")
        expected = solve(terms, y, w * kept)
        assert_near(coef, expected.coef, (1e-4 * scale + plain.slack) * expected.spread, "coef")


def sandwich(trial):
    problem, intercept, expected = draw_linear(trial, 6)
    (X, y, w), cov = problem.rows, trial.pick("hc1", "hc3")
    if not expected.is_clear or expected.nobs < len(expected.coef) + 2:
        return
    A = with_constant(X, intercept) * np.sqrt(w)[:, None]
    inverse, left = np.linalg.pinv(A), y * np.sqrt(w) - A @ expected.coef
    room = 1 - np.einsum("ij,ji->i", A, inverse)
    if room.min() > 1e-3:
        left /= room if cov == "hc3" else np.sqrt(1 - A.shape[1] / len(A))
        found = trial.call(lsq.fit, *problem.given, cov=cov, **problem.options)
        stderr = found.stderr / problem.y_unit * units_of(problem, intercept)
        slack = 1e3 * expected.slack * expected.spread
        assert_near(stderr, np.linalg.norm(inverse * left, axis=1), slack, "stderr")


def bounds(trial):
    problem, intercept, free = draw_linear(trial, 3)
    if not free.is_clear:
        return
    (X, y, w), p = problem.rows, len(free.coef)
    low = trial.rng.choice([-np.inf, -1, 0], p)
    high, units = trial.rng.choice([np.inf, 1, 0.5], p), units_of(problem, intercept)
    limits = low * problem.y_unit / units, high * problem.y_unit / units
    found = trial.call(lsq.fit, *problem.given, bounds=limits, **problem.options)
    A, b = with_constant(X, intercept) * np.sqrt(w)[:, None], y * np.sqrt(w)
    coef = problem.coef_of(found, intercept)
    best = optimize.lsq_linear(A, b, (low, high), "bvls").x
    assert (low <= coef).all()
    assert (coef <= high).all()
    assert np.linalg.norm(A @ coef - b) <= np.linalg.norm(A @ best - b) * (1 + 1e-9) + free.slack


def draw_penalised(trial):
    """A problem in one unit for all columns, so that alpha has a unit too."""
    n, p = draw_rows(trial, 2), trial.pick(1, 3, trial.between(1, 30))
    problem, intercept = draw_problem(trial, n, p, 0), trial.chance(0.75)
    problem.options["intercept"] = intercept
    X, y = problem.given
    if type(X) is np.ndarray and X.dtype == float and X.ndim == 2 and trial.chance(0.4):
        problem.given = trial.pick(sparse.csr_array, sparse.csc_matrix, sparse.coo_array)(X), y
    return problem, intercept


def penalties(trial):
    """The gradient balances the penalty, which proves a minimum."""
    problem, intercept = draw_penalised(trial)
    if problem.used.sum() < 2:
        return
    (X, y, w), alpha = centred(problem, intercept), 10 ** trial.rng.uniform(-2, 2)
    name, share = trial.pick(("ridge", 0), ("lasso", 1), ("elastic_net", 0.5))
    choice = trial.pick(alpha, alpha, [3 * alpha, alpha], "cv" if len(y) > 20 else alpha)
    options = problem.options | ({"folds": trial.between(2, 7)} if share and choice == "cv" else {})
    if name == "elastic_net":
        options["l1_ratio"] = share = trial.pick(0.1, 0.5, 1)
    found = trial.call(getattr(lsq, name), *problem.given, choice, **options)
    found = found[-1] if found.shape else found
    slopes, alpha = found.coef[intercept:], found.alpha * (w.sum() if share else 1)
    left = y - X @ slopes
    pull = X.T @ left - alpha * (1 - share) * slopes
    excess = np.where(slopes, pull - alpha * share * np.sign(slopes), abs(pull) - alpha * share)
    size = np.linalg.norm(X, axis=0) + np.sqrt(alpha * (1 - share))
    slack = (3e-3 if share else 1e-8) * size * np.linalg.norm(y) + 1e-10
    assert_near(np.where(slopes, excess, excess.clip(0)), 0 * slopes, slack, "gradient")
    residuals = trial.call(found.residuals, *problem.rows[:2]) * np.sqrt(w)
    assert_near(residuals, left, 1e-9 * (1 + np.linalg.norm(problem.y)), "residuals")


def bayesian_ridge(trial):
    problem, intercept = draw_penalised(trial)
    if problem.used.sum() > 3:
        found = trial.call(lsq.bayesian_ridge, *problem.given, **problem.options)
        X, y, _ = centred(problem, intercept)
        sizes = np.sqrt(getattr(found, "penalty_factors", 1))
        U, s, Vt = np.linalg.svd(X / sizes, full_matrices=False)
        slopes = Vt.T @ (np.where(s > 1e-12 * s[0], s / (s**2 + found.alpha), 0) * (U.T @ y))
        slopes /= sizes
        assert_near(found.coef[intercept:], slopes, 1e-7 * (1 + abs(slopes).max()), "slopes")


def gradient_descent(trial):
    problem, intercept, expected = draw_linear(trial, 4)
    if expected.cond < 100:
        method = trial.pick("nesterov", "plain", "sgd", "adam")
        options = problem.options | {"method": method, "seed": 0}
        if method in ("sgd", "adam"):
            options |= trial.pick({}, {}, {"batch_size": trial.pick(16, 100, 10**6)})
        elif trial.chance(0.2):  # a rate of the user's may diverge
            trial.attempt(lsq.gradient_descent, *problem.given, learning_rate=0.1, **options)
        found = trial.call(lsq.gradient_descent, *problem.given, **options)
        assert_coef(problem.coef_of(found, intercept), expected, looser=1e6)


CASES = [fit, collinear, offsets, polyfit, degree_choice, polyfit2d, bases, robust, sandwich]
CASES += [bounds, penalties, bayesian_ridge, gradient_descent]
