"""Trials of the Numba API, and through it of the C functions."""

import numpy as np
from scipy import optimize
from stress.inputs import draw_rows, draw_unit, draw_values, in_any_dtype, in_any_layout
from stress.reference import assert_coef, solve
from stress.trial import assert_near

from lsqcore import numba_api


def disguise(trial, values):
    return in_any_layout(trial, in_any_dtype(trial, values, ("i2", "i8", "f4")))


def compiled_calls(trial):
    p, unit = trial.between(1, 20), draw_unit(trial, 980)
    n = draw_rows(trial, p)
    A, y, w = draw_values(trial, (n, p)), draw_values(trial, n), trial.rng.uniform(1, 3, n)
    given, sides = disguise(trial, A * unit), disguise(trial, y * unit)
    if (expected := solve(A, y, np.ones(n))).is_clear:
        assert_coef(trial.call(numba_api.lstsq, given, sides), expected)
        assert_coef(trial.call(numba_api.weighted_lstsq, given, sides)[0], expected)
    if (expected := solve(A[:p], y[:p], np.ones(p))).is_clear:
        assert_coef(trial.call(numba_api.solve, given[:p], sides[:p]), expected)
        assert_coef(trial.call(numba_api.inv, given[:p]) * unit @ y[:p], expected, looser=100)
    terms, x = A[:, :1] ** np.arange(p % 5 + 1), disguise(trial, A[:, 0])
    if (expected := solve(terms, y, w)).is_clear:
        assert_coef(trial.call(numba_api.polyfit, x, disguise(trial, y), p % 5, w), expected)
        values, coef = trial.call(numba_api.polyval, x, expected.coef), expected.coef
        assert_near(values, terms @ coef, 1e-14 * abs(terms) @ abs(coef), "polyval")
    y[trial.between(0, n - 1)] = trial.pick(np.nan, np.inf)
    trial.refuses(numba_api.lstsq, given, y)


def compiled_factors(trial):
    p, unit = trial.between(1, 40), draw_unit(trial, 400)
    A, y = trial.rng.normal(size=(2 * p + 9, p)), draw_values(trial, 2 * p + 9)
    gram, sides = A.T @ A, disguise(trial, A.T @ y * unit**2)
    expected, given = solve(A, y, np.ones(len(y))), disguise(trial, gram * unit**2)
    assert_coef(trial.call(numba_api.solve_definite, given, sides), expected, looser=100)
    lower = trial.call(numba_api.cholesky, given)
    half = trial.call(numba_api.solve_triangular, disguise(trial, lower), sides, 0, True)
    assert_coef(trial.call(numba_api.solve_triangular, lower, half, 1, True), expected, looser=100)
    found = trial.call(numba_api.nnls, disguise(trial, A), disguise(trial, y))
    assert_near(found, optimize.nnls(A, y)[0], 1e-9 * abs(y).max(), "nnls")
    u, v = A[:, 0], trial.rng.normal(size=len(y))
    expected = solve(np.c_[u**0, u, v, u**2, u * v, v**2], y, np.ones(len(y)))
    assert_coef(trial.call(numba_api.polyfit2d, disguise(trial, u), v, y, 2), expected)
    trial.refuses(numba_api.cholesky, -given)


CASES = [compiled_calls, compiled_factors]
