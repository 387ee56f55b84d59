"""Trials of the shared options in any combination, on every layout.

The reference is the single `fit` of a member's rows as plain arrays, which in turn must meet
its own conditions, and not depend on units or on how its effects are written.
"""

import dask.array
import numpy as np
from stress.inputs import disguise, draw_rows, in_any_layout
from stress.studies import Study, as_labels, draw_study, draw_targets, in_other_units
from stress.trial import assert_near
from stress.uses import use

import lsqcore as lsq


def fit_alone(trial, study, call=lsq.fit):
    """The fit, or None unless the rows plainly determine one."""
    fit = trial.attempt(call, study.X, study.y, **study.options)
    if isinstance(fit, Exception) or trial.warned:
        return None
    assert np.isfinite(fit.coef).all(), study
    return fit if fit.cond < 1e4 and fit.dof > 2 + 2 * fit.rank else None


def assert_same(found, expected, study, units=1):
    assert not isinstance(found, Exception), (found, study)
    assert not found.status, (found.status, study)
    assert found.nobs == expected.nobs, study
    errors = np.nan_to_num(expected.stderr)
    slack = 1e-6 * (1 + abs(expected.coef).max()) + 1e-4 * errors
    assert_near(found.coef / units, expected.coef, slack, f"coef of {study}")
    if expected.rmse > 1e-6 and not on_a_corner(expected, study):
        slack = 1e-6 + 1e-3 * errors.max()
        assert_near(found.stderr / units, expected.stderr, slack, f"stderr of {study}")


def on_a_corner(fit, study):
    """Where constraints meet bounds, several sets of them hold the same point."""
    return {"bounds", "constraints"} <= study.options.keys() and np.isnan(fit.stderr).any()


def needed_to_predict(options):
    return {name: options[name] for name in options.keys() & {"absorb", "offset"}}


def use_with(trial, fit, X, y, options, **more):
    if not isinstance(fit, Exception):
        use(trial, fit, (X,), y, **needed_to_predict(options), **more)


def assert_members(trial, fits, study_of):
    """A refusal of the whole call is judged by the trials of bad input."""
    if isinstance(fits, Exception):
        return
    assert (np.isfinite(fits.coef).any(axis=-1) == (fits.status == 0)).all()
    for member in trial.rng.integers(fits.shape[0], size=3):
        study = study_of(member)
        if expected := fit_alone(trial, study):
            assert_same(trial.call(fits.__getitem__, member), expected, study)


def one_fit(trial):
    study = draw_study(trial, draw_rows(trial))
    X, y, options = study.given(trial)
    found = trial.attempt(lsq.fit, X, y, **options)
    use_with(trial, found, X, y, options)
    if expected := fit_alone(trial, study):
        assert_same(found, expected, study)
        low, high = options.get("bounds", (-np.inf, np.inf))
        assert ((low <= found.coef) & (found.coef <= high)).all(), study
        if "constraints" in options:
            C, d = options["constraints"]
            assert_near(C @ found.coef, d, 1e-9 * (1 + abs(found.coef).max()), "constraints")
        other, units = in_other_units(trial, study[~np.isnan(study.y)])
        found = trial.attempt(lsq.fit, other.X, other.y, **other.options)
        assert_same(found, expected, study, units)


def effects_as_columns(trial):
    study = draw_study(trial, n := trial.between(30, 300), is_ordinary=True)
    study = study.without("loss", "bounds", "constraints", "cov", "lags", "clusters", "intercept")
    study = study.without("noise_cov", "sigma_x", "absorb")
    codes = trial.rng.integers(trial.pick(2, 5, n // 12), size=(n, trial.between(1, 3)))
    dummies = [column[:, None] == np.unique(column)[1:] for column in codes.T]
    if expected := fit_alone(trial, Study(np.hstack([study.X, *dummies]), study.y, study.options)):
        X, y, options = study.having(absorb=codes).given(trial)
        found = trial.call(lsq.fit, X, y, **options)
        assert_near(found.coef, expected.coef[1 : 1 + len(found.coef)], 1e-6, f"coef of {study}")


def of_series(trial):
    study, count = draw_study(trial, min(draw_rows(trial), 600)), trial.pick(1, 2, 9, 17)
    mean = np.repeat(study.X[:, :1] / 2, count, axis=1)
    Y = np.c_[study.y, draw_targets(trial, mean, study.options.get("family"))]
    Y[trial.rng.random(Y.shape) < trial.pick(0, 0.1)] = np.nan
    study = study.having(missing="drop")
    X, _, options = study.given(trial)
    fits = trial.attempt(lsq.fit, X, y := disguise(trial, Y), **options)
    assert_members(trial, fits, lambda i: Study(study.X, Y[:, i], study.options))
    use_with(trial, fits, X, y, options)


def of_a_stack(trial):
    count, n = trial.pick(1, 3, 9, 17), trial.between(1, 70)
    study, rows = draw_study(trial, count * n), np.arange(count * n).reshape(count, n)
    X, y, options = study[rows].given(trial)
    fits = trial.attempt(lsq.fit_stack, X, y, **options)
    assert_members(trial, fits, lambda i: study[rows[i]])
    use_with(trial, fits, X, y, options)


def of_groups(trial):
    study = draw_study(trial, n := draw_rows(trial))
    codes = trial.rng.integers(trial.pick(1, 3, 17), size=n)
    (X, y, options), groups = study.given(trial), as_labels(trial, codes[:, None])
    fits = trial.attempt(lsq.fit_groups, X, y, groups, **options)
    assert_members(trial, fits, lambda i: study[codes == np.unique(codes)[i]])
    use_with(trial, fits, X, y, options, groups=groups)


def of_windows(trial):
    study = draw_study(trial, n := trial.pick(*[trial.between(1, 50)] * 29, 300))
    window, panel = trial.pick(None, trial.between(1, n + 2), n // 2 + 1), {"min_rows": 1}
    codes, times = np.zeros(n, int), None
    if trial.chance(0.4):
        codes = trial.rng.integers(trial.pick(2, 9), size=n)
        panel["groups"] = as_labels(trial, codes[:, None])
    if trial.chance(0.4):
        times = trial.rng.integers(n, size=n)
        times = np.sort(times) if study.options.get("cov") == "hac" else times
        panel["times"] = disguise(trial, times * 1.0)
    panel["center"] = bool(window) and trial.chance(0.2)

    def study_of(i):
        own = codes == codes[i]
        place = np.cumsum(own) if times is None else times
        age = place[i] - place
        if panel["center"]:
            age = age + ((window - 1) // 2 if times is None else window / 2)
        return study[own & (age >= 0) & (age < (window or np.inf))]

    X, y, options = study.given(trial)
    if trial.chance(0.2):
        panel["halflife"] = trial.pick(1e-3, 1, 20, 1e9)
    fits = trial.attempt(lsq.fit_rolling, X, y, window, **panel, **options)
    if "halflife" not in panel:
        assert_members(trial, fits, study_of)
    use_with(trial, fits, X, y, options)
    if not isinstance(fits, Exception):
        trial.attempt(fits.fitted, X)


def of_polynomials(trial):
    """The powers as a polynomial, a surface, a basis and a curve, against those as columns."""
    study = draw_study(trial, draw_rows(trial), 2).without("sigma_x")
    x = study.X[:, 0]
    study.X[:, 1] = x**2
    _, y, options = study.given(trial)
    given, basis = disguise(trial, x), lsq.basis.Polynomial(2)
    call, points, more = trial.pick(
        (lsq.polyfit, (given,), {"deg": 2}),
        (lsq.polyfit2d, (given, x**2), {"deg": 1}),
        (lsq.fit, (given,), {"basis": basis}),
    )
    found = trial.attempt(call, *points, y, **more, **options)
    if expected := fit_alone(trial, study):
        assert_same(found, expected, study)
    if not isinstance(found, Exception):
        use(trial, found, points, y, **needed_to_predict(options))


def on_dask(trial):
    study = draw_study(trial, n := trial.between(1, 200)).without("sigma_x", "noise_cov")
    study = study.without("loss") if "absorb" in study.options else study
    X = dask.array.from_array(study.X, trial.between(n // 3 + 1, n), name=False)
    with dask.config.set(scheduler="synchronous"):
        found = trial.attempt(lsq.fit, X, study.y, **study.options)
    if expected := fit_alone(trial, study):
        assert_same(found, expected, study)
    use_with(trial, found, study.X, study.y, study.options)


def instrumented(trial):
    """Its slopes are those of y on the first stage's values."""
    study = draw_study(trial, n := draw_rows(trial))
    study = study.without("loss", "family", "offset", "sigma_x", "noise_cov")
    Z = study.X[:, :1] * trial.pick(1, 1, 1, 0) + trial.rng.normal(size=(n, trial.between(1, 3)))
    X, y, options = study.having(instruments=Z).given(trial)
    if trial.chance(0.2):
        groups = np.arange(n) % 3
        found = trial.attempt(lsq.fit_iv, X, y, endogenous=0, groups=groups, **options)
        return use_with(trial, found, X, y, options, groups=groups)
    found = trial.attempt(lsq.fit_iv, X, y, endogenous=0, **options)
    use_with(trial, found, X, y, options)
    rest = study[~np.isnan(study.y)].without("bounds", "constraints", "cov", "lags", "clusters")
    W = np.c_[Z, study.X[:, 1:]][~np.isnan(study.y)]
    if first := fit_alone(trial, Study(W, rest.X[:, 0], rest.options)):
        labels = {"absorb": rest.options["absorb"]} if "absorb" in options else {}
        if labels and "weights" in options:  # a level of no weight has no effect to predict with
            return
        rest.X[:, 0] = trial.call(first, W, **labels)
        limits = {name: options[name] for name in options.keys() & {"bounds", "constraints"}}
        if (second := fit_alone(trial, rest.having(**limits))) and not isinstance(found, Exception):
            assert_near(found.coef, second.coef, 1e-7 * (1 + abs(second.coef).max()), f"{study}")


def complex_data(trial):
    n, p, count = min(draw_rows(trial), 300), trial.between(1, 5), trial.pick((), (), (3,))
    X, y = (trial.rng.normal(size=(*shape, 2)) @ [1, 1j] for shape in ((n, p), (n, *count)))
    X, y = trial.pick((X, y), (X.real, y), (X, y.real), (X.astype("c8"), y))
    w, gaps = trial.rng.integers(1, 5, n) * 1.0, trial.rng.random(n) < trial.pick(0, 0.2)
    y[gaps], options = np.nan, {"weights": w, "missing": "drop"}
    options |= trial.pick({}, {"cov": "hc3"}, {"cov": "cluster", "clusters": np.arange(n) % 3})
    call, member = trial.pick(
        (lsq.fit, ()),
        (lambda X, y, **o: lsq.fit_groups(X, y, np.zeros(n), **o), 0),
        (lambda X, y, **o: lsq.fit_rolling(X, y, None, **o), -1),
    )
    given = [trial.pick(in_any_layout(trial, part), part.tolist()) for part in (X, y)]
    options |= {"loss": "huber"} if n < 99 and trial.chance(0.2) else {}
    found = trial.attempt(call, *given, **options)
    if isinstance(found, Exception):
        assert n < 40 or (count and member != ()), found
        return
    A = (np.c_[np.ones(n), X] * np.sqrt(w)[:, None])[~gaps]
    if len(A) > 3 * p + 3 and not hasattr(found, "scale"):
        expected = np.linalg.lstsq(A, (y.T * np.sqrt(w)).T[~gaps])[0]
        assert_near(found.coef[member], expected.T, 1e-9, "coef")
    use(trial, found, given[:1], given[1])


CASES = [one_fit, effects_as_columns, of_series, of_a_stack, of_groups, of_windows, of_polynomials]
CASES += [on_dask, instrumented, complex_data]
