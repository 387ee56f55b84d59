"""Trials of the Numba API, and through it of the C functions."""

import numpy as np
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


CASES = [compiled_calls]
