"""Bayesian ridge: the alpha and the noise that make the data most probable."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from scipy import optimize

from lsqcore._core.linear.table import Weighting
from lsqcore._linear.centred import EPS, Centred, TooFewRowsError
from lsqcore._linear.singular import Spectrum, spectrum_of
from lsqcore._penalties.results import Layout
from lsqcore._results.fit import Fit
from lsqcore._storage import stored
from lsqcore._types import Floats


@stored("bayesian fit")
@dataclass(frozen=True, eq=False, repr=False)
class BayesianFit(Fit):
    """Errors and intervals are the posterior's. `rank` is the effective number of terms."""

    @property
    def tvalues(self) -> NoReturn:
        raise AttributeError

    @property
    def pvalues(self) -> NoReturn:
        raise AttributeError

    @property
    def cond(self) -> NoReturn:
        raise AttributeError

    @property
    def _mean_square(self) -> Floats:
        """As the evidence gives it, which stays exact where rss and dof both vanish."""
        return np.asarray(self._details["_variance"])


class _Evidence:
    """-2 log evidence as a function of the log penalty, with the noise known or at its best."""

    def __init__(self, spectrum: Spectrum, k: int, noise: float | None, count: float) -> None:
        problem, projected = spectrum.problem, spectrum.projected[k]
        self.squares, self.explained, self.noise = spectrum.singular**2, projected**2, noise
        self.n = count - problem.frame.has_constant
        self.rest = 0.0
        if problem.frame.nobs - problem.frame.has_constant > spectrum.rank:
            outside = problem.targets[k] - spectrum.left @ projected
            self.rest = problem.rest[k] + np.square(outside).sum()
        self.rest += EPS**2 * problem.tss[k] + 1e-300

    def _ratios(self, logs: Floats) -> Floats:
        return self.squares / np.exp(np.asarray(logs))[..., None]

    def misfit(self, logs: Floats) -> Floats:
        return self.rest + (self.explained / (1 + self._ratios(logs))).sum(axis=-1)

    def variance(self, logs: Floats) -> Floats:
        return self.misfit(logs) / self.n if self.noise is None else np.array(self.noise**2)

    def n_effective(self, logs: Floats) -> Floats:
        return (1 / (1 + 1 / self._ratios(logs))).sum(axis=-1)

    def value(self, logs: Floats) -> Floats:
        variance, volume = self.variance(logs), np.log1p(self._ratios(logs)).sum(axis=-1)
        return volume + self.n * np.log(variance) + self.misfit(logs) / variance

    def slope(self, logs: Floats) -> Floats:
        ratios = self._ratios(logs)
        prior = (self.explained / (1 + ratios) / (1 + 1 / ratios)).sum(axis=-1)
        return prior / self.variance(logs) - self.n_effective(logs)

    def best(self) -> Floats:
        """A grid finds the deepest valley, since there can be several."""
        if not self.squares.size:
            return np.zeros(())
        # With no rows to spare, the evidence levels off as the penalty and the noise vanish.
        low = np.log(self.squares.min()) - (80 if self.n > len(self.squares) else 18)
        grid = np.arange(np.log(self.squares.max()) + 18, max(low, -690), -0.5)
        at = int(np.argmin(self.value(grid)))
        low, high = grid[min(at + 1, len(grid) - 1)], grid[max(at - 1, 0)]
        if not self.slope(low) < 0 < self.slope(high):
            return grid[at]
        return np.array(optimize.brentq(self.slope, low, high, xtol=1e-13))


def solve_bayes(problem: Centred, layout: Layout, weights_count: bool = False) -> Fit:
    """For one target. If `weights_count`, a row of weight 2 is evidence of two observations."""
    frame, scale = problem.frame, problem.target_scales[0]
    is_known = layout.noise[0] == Weighting.SIGMAS
    if frame.nobs <= frame.has_constant and not is_known:
        raise TooFewRowsError("one usable row is too few to estimate the noise")
    count = frame.weight_sum / frame.root_scale / frame.root_scale if weights_count else frame.nobs
    if count <= frame.has_constant and not is_known:
        raise ValueError(f"the weights count observations, and {count:g} in all are too few")
    noise = float(frame.root_scale) * float(scale) if is_known else None
    if noise is not None and not 1e-150 < noise < 1e150:
        raise ValueError("sigma and y differ in size by a factor of over 1e150: check their units")
    spectrum = spectrum_of(problem, needs_right=True)
    evidence = _Evidence(spectrum, 0, noise, count)
    with np.errstate(over="ignore", divide="ignore"):
        log = evidence.best()
        rank = float(evidence.n_effective(log)) + frame.has_constant
    penalty = np.exp(log)
    slopes = spectrum.slopes(penalty.reshape(1, 1))
    root = _posterior_root(spectrum, float(penalty))
    rss = problem.squared_errors(slopes)
    solution = problem.solution(slopes, rss, (), root=root, rank=rank, **layout.fields())
    details = {"alpha": spectrum.to_user(penalty), "_variance": evidence.variance(log)}
    return BayesianFit(layout.model, solution, {name: float(v) for name, v in details.items()})


def _posterior_root(spectrum: Spectrum, penalty: float) -> Floats:
    problem, right = spectrum.problem, spectrum.right
    assert right is not None
    spreads = 1 / np.sqrt(spectrum.singular**2 + penalty)
    if right.shape[1] < len(right):  # in the other directions the prior stands alone
        others = np.linalg.qr(right, mode="complete")[0][:, right.shape[1] :]
        root = np.hstack([right * spreads, others / np.sqrt(penalty)])
    else:
        root = right * spreads
    return problem.with_level(np.ldexp(root, spectrum.exponents[:, None]))
