"""The lasso and the elastic net, with scikit-learn's objective."""

from typing import NamedTuple

import numpy as np

from lsqcore._core.iterative.centring import net_penalties, write_costs
from lsqcore._core.iterative.lasso import solve_path
from lsqcore._penalties.results import Found
from lsqcore._penalties.ridge import solve_ridge
from lsqcore._solve.centred import Centred
from lsqcore._types import Floats

MOST_SWEEPS = 100_000
CANDIDATES = 100
_FARTHEST_START = 1e6


class Net(NamedTuple):
    l1_ratio: float = 1.0
    #: The duality gap to stop at, as a share of the objective.
    tol: float = 1e-6
    max_iter: int | None = None
    #: Whether the slopes are held at or above zero.
    positive: bool = False
    #: Whether alpha goes with the sum of the squares, as a ridge's does, and not with their mean.
    is_summed: bool = False
    #: The slopes to start from, as (targets, columns) in the user's units.
    start: Floats | None = None

    def divisor(self, problem: Centred) -> float:
        """What the objective divides the sum of squares by, in the scaling."""
        scaling = problem.scaling
        return scaling.root_scale**2 if self.is_summed else scaling.weight_sum


def solve_net(
    problem: Centred, alphas: Floats, net: Net, sharp: bool = True, start: Floats | None = None
) -> Found:
    """For alphas of (count, targets or 1), in any order. `start` has each target's first slopes.

    If `sharp`, the gap must be small beside the part of the objective that slopes can change.
    """
    shape = len(alphas), len(problem.targets)
    slopes, facts = np.zeros((*shape, len(problem.norms))), np.zeros((4, *shape))
    rss, sweeps, converged, gaps = facts
    converged[:] = True
    most_sweeps, histories = net.max_iter or MOST_SWEEPS, []
    kept = min(most_sweeps, 10 * MOST_SWEEPS) if len(alphas) == 1 else 0
    if start is None and net.start is not None and net.start.shape == slopes.shape[1:]:
        start = _in_scaling(problem, net.start.clip(0) if net.positive else net.start)
    # With no l1 penalty and no bounds, it is a ridge.
    is_rough = (alphas * net.l1_ratio > 0) | net.positive
    for k, target in enumerate(problem.targets):
        own, history = alphas[:, k % alphas.shape[1]], np.empty(0)
        order = (-own).argsort(kind="stable")[: np.count_nonzero(is_rough[:, k % alphas.shape[1]])]
        if len(order) and np.count_nonzero(target):
            l1, l2 = _penalties(problem, k, net)
            slopes[order, k], facts[:, order, k], history = solve_path(
                problem.matrix,
                target,
                problem.norms,
                problem.blur,
                l1,
                l2,
                own[order],
                net.tol,
                0.0 if sharp else problem.rest[k],
                most_sweeps,
                kept,
                net.positive,
                None if start is None else start[k],
            )
        histories.append(history)
    rss += problem.rest
    if np.count_nonzero(is_rough) < alphas.size:
        smooth, root_scale = np.flatnonzero(~is_rough.all(axis=1)), problem.scaling.root_scale
        weight_sum = net.divisor(problem) / root_scale / root_scale
        ridges = solve_ridge(problem, alphas[smooth] * weight_sum)
        slopes[smooth], rss[smooth] = ridges.slopes, ridges.rss
        converged[smooth] = ridges.details.get("converged", True)
    details = {"alpha": alphas, "n_iter": sweeps.astype(int), "converged": converged > 0}
    if kept:
        details["history"] = _costs(problem, histories, net)[None]
        details["duality_gap"] = gaps
        for k, scale in enumerate(problem.target_scales.tolist()):
            gaps[0, k] = gaps.item(0, k) / float(net.divisor(problem)) / scale / scale
    return Found(slopes, rss, details)


def _in_scaling(problem: Centred, start: Floats) -> Floats:
    """A slope that is far too large for this data would only add rounding, and starts at zero."""
    with np.errstate(all="ignore"):
        start = start * problem.target_scales[:, None] / problem.scales
        shares = np.abs(start) * problem.norms / np.sqrt(problem.tss)[:, None]
    return np.ascontiguousarray(np.where((shares > 0) & (shares < _FARTHEST_START), start, 0.0))


def _penalties(problem: Centred, k: int, net: Net) -> tuple[Floats, Floats]:
    """Each slope's two penalties in the scaling, at an alpha of 1."""
    return net_penalties(
        problem.scales, net.divisor(problem), problem.target_scales[k], net.l1_ratio
    )


def _costs(problem: Centred, histories: list[Floats], net: Net) -> Floats:
    """The user's objective. A series that stopped sooner ends in NaN."""
    costs = np.empty((len(histories), max(map(len, histories))))
    for k, history in enumerate(histories):
        sizes = problem.rest[k] / 2, net.divisor(problem), problem.target_scales[k]
        write_costs(history, *sizes, costs[k])
    return costs


def candidates(problem: Centred, net: Net) -> Floats:
    """(count, targets): from the least alpha that zeroes every slope to a thousandth of it."""
    if net.l1_ratio == 0:
        raise ValueError("alpha='cv' with l1_ratio=0 needs alphas=, or else use ridge")
    largest = np.ones(len(problem.targets))
    for k, target in enumerate(problem.targets):
        with np.errstate(all="ignore"):
            pulls = problem.matrix.correlate(target) / _penalties(problem, k, net)[0]
        largest[k] = (pulls if net.positive else np.abs(pulls)).max(initial=0) or 1
    if not np.isfinite(largest).all():
        raise ValueError("alpha would be too large for float64; change the units of the data")
    return np.outer(np.logspace(0, -3, CANDIDATES), largest)


def stifling_alphas(problem: Centred, net: Net) -> Floats:
    """For each target, the least alpha that is sure to stifle some column, by its unit alone."""
    least, used = np.empty(len(problem.targets)), problem.norms > 0
    for k, size in enumerate(np.sqrt(problem.tss)):
        l1, l2 = _penalties(problem, k, net)
        with np.errstate(all="ignore"):
            alphas = np.minimum(size * problem.norms / l1, problem.norms**2 / l2)
        least[k] = alphas.min(initial=np.inf, where=used)
    return least
