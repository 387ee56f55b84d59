"""The penalised fits that only scikit-learn's conventions ask for. X holds the terms themselves."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lsqcore._design.models import LinearModel
from lsqcore._inputs.tables import Dataset, Options
from lsqcore._layouts.one_by_one import column_problem, fit_series
from lsqcore._penalties.bayes import Precisions, solve_bayes
from lsqcore._penalties.factors import finish, penalise
from lsqcore._penalties.folds import choose_among, folds_of
from lsqcore._penalties.functions import (
    context_of,
    held_out_problem,
    net_problem,
    posterior_problem,
)
from lsqcore._penalties.net import Net, candidates
from lsqcore._penalties.ridge import held_out_errors
from lsqcore._penalties.splits import Partition, Splits
from lsqcore._results.fit import Fit
from lsqcore._types import Data, Floats


def _read(X: Data, y: Data, intercept: bool, weights: Data) -> tuple[Dataset, LinearModel]:
    return column_problem(X, y, Options(weights), intercept, None, 0)


def fit_net(X: Data, y: Data, alphas: Floats, net: Net, intercept: bool, weights: Data) -> Fit:
    """As `elastic_net` with given alphas."""

    def solve(data: Dataset, model: LinearModel) -> Fit:
        problem = net_problem(data.table, model, alphas, net)
        return penalise(problem, context_of(data, model, None), alphas, net)

    return fit_series(solve, *_read(X, y, intercept, weights))


def choose_nets(
    X: Data,
    y: Data,
    nets: Sequence[Net],
    folds: Partition | Splits,
    alphas: Floats | None,
    are_shares: bool,
    intercept: bool,
    weights: Data,
) -> list[Fit]:
    """As `elastic_net` with "cv" for each net, on one series whose folds are read only once.

    If `are_shares`, the alphas are shares of the least one that zeroes every slope.
    """
    data, model = _read(X, y, intercept, weights)
    problem, fold = folds_of(data.table, model, folds)

    def choose(net: Net, data: Dataset, model: LinearModel) -> Fit:
        own = alphas * candidates(problem, net)[0, 0] if are_shares else alphas
        found = choose_among(problem, fold, net, folds, own)
        return finish(problem, found, context_of(data, model, None), net)

    return [fit_series(partial(choose, net), data, model) for net in nets]


def leave_one_out(
    X: Data, y: Data, alphas: Floats | None, intercept: bool, weights: Data
) -> tuple[Floats, Floats]:
    """As `held_out_errors`, for a ridge."""
    if y.ndim == 2 and np.ma.is_masked(y):  # each series has its own rows
        alphas, first = leave_one_out(X, y[:, 0], alphas, intercept, weights)
        others = (leave_one_out(X, own, alphas, intercept, weights)[1] for own in y.T[1:])
        return alphas, np.hstack([first, *others])
    data, model = _read(X, y, intercept, weights)
    table = data.in_order().table
    return held_out_errors(held_out_problem(table, model), table, model, alphas)


def fit_posterior(X: Data, y: Data, priors: Precisions, intercept: bool, weights: Data) -> Fit:
    """As `bayesian_ridge` for one series, with weights that count observations."""
    data, model = _read(X, y, intercept, weights)
    problem = posterior_problem(data.table, model)
    return solve_bayes(problem, context_of(data, model, None), True, priors)
