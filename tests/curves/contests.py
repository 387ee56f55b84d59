"""Runs a solver on the standard and the random problems, and counts how it fares."""

import warnings
from collections import Counter
from functools import partial

import numpy as np
from curves import random_problems, standard_problems
from scipy import optimize

import lsqcore as lsq


def ours(model, x, y, start, bounds=(-np.inf, np.inf)):
    fit = lsq.fit_curve(model, x, y, start, bounds=bounds)
    return fit.coef, fit.converged


def scipy_curve_fit(model, x, y, start, bounds=(-np.inf, np.inf)):
    return optimize.curve_fit(model, x, y, start, bounds=bounds)[0], True


def by_residuals(least_squares, model, x, y, start):
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = least_squares(lambda p: model(x, *p) - y, start)
    if not found.success:
        raise RuntimeError(found.message)
    return found.x, not any(issubclass(w.category, optimize.OptimizeWarning) for w in caught)


our_least_squares = partial(by_residuals, lsq.optimize.least_squares)
scipy_least_squares = partial(by_residuals, optimize.least_squares)


def attempt(solver, *arguments):
    """(parameters, whether it claims a minimum), or (None, False) if it raises."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return solver(*arguments)
        except (RuntimeError, ValueError):
            return None, False


def stops_short(residuals, params):
    """Whether SciPy, at its strictest, goes on from here to a clearly lower sum."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        rss = np.sum(residuals(params) ** 2)
        tight = dict.fromkeys(["ftol", "xtol", "gtol"], 1e-15)
        return not 2 * optimize.least_squares(residuals, params, **tight).cost > 0.999 * rss - 1e-12


def standard_outcomes(solver):
    """By (name, factor): solved, raised, warned, short (silently) or at another minimum."""
    outcomes = {}
    for name, problem in standard_problems.PROBLEMS.items():
        zeros = np.zeros(len(problem.residuals(problem.start)))

        def model(_, *params, problem=problem):
            return problem.residuals(np.array(params))

        for factor, start in zip((1, 10, 100), problem.starts(), strict=True):
            params, converged = attempt(solver, model, zeros, zeros, start)
            if params is None or problem.is_solved(params):
                outcome = "raised" if params is None else "solved"
            elif converged:
                outcome = "short" if stops_short(problem.residuals, params) else "another"
            else:
                outcome = "warned"
            outcomes[name, factor] = outcome
    return outcomes


def race(problem):
    """Whether we, and SciPy, reach the least sum that either does from this start or the truth."""
    model, x, y, truth, start, bounds = problem
    found = [
        attempt(solver, model, x, y, first, bounds)[0]
        for first in (start, truth)
        for solver in (ours, scipy_curve_fit)
    ]
    sums = [np.inf if params is None else problem.rss(params) for params in found]
    return tuple(rss <= min(sums) * (1 + 1e-4) for rss in sums[:2])


def random_outcomes(seeds):
    """Counts by (family, we got it, SciPy got it)."""
    problems = map(random_problems.draw, seeds)
    return Counter((problem.model.__name__, *race(problem)) for problem in problems)


def built_in_misses(case, seeds):
    return [seed for seed in seeds if not race(random_problems.draw_built_in(case, seed))[0]]
