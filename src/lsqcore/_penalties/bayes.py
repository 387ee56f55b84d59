"""Bayesian ridge: the alpha and the noise that make the data most probable."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from lsqcore._core.data.table import Weighting
from lsqcore._core.iterative.evidence import best_penalty
from lsqcore._core.runtime import lapack
from lsqcore._penalties.results import Layout
from lsqcore._results.fit import Fit
from lsqcore._solve.centred import EPS, Centred, TooFewRowsError
from lsqcore._solve.singular import Spectrum, spectrum_of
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


def _unexplained(spectrum: Spectrum, projected: Floats) -> float:
    """The squares that no slopes reach, and at least the rounding of all."""
    problem, rest = spectrum.problem, 0.0
    if problem.scaling.nobs - problem.scaling.has_constant > spectrum.rank:
        outside = problem.targets[0] - spectrum.left @ projected
        rest = problem.rest[0] + outside @ outside
    return float(rest + EPS**2 * problem.tss[0] + 1e-300)


def solve_bayes(problem: Centred, layout: Layout, weights_count: bool = False) -> Fit:
    """For one target. If `weights_count`, a row of weight 2 is evidence of two observations."""
    scaling, scale = problem.scaling, problem.target_scales[0]
    is_known = layout.noise[0] == Weighting.SIGMAS
    if scaling.nobs <= scaling.has_constant and not is_known:
        raise TooFewRowsError("one usable row is too few to estimate the noise")
    count = (
        scaling.weight_sum / scaling.root_scale / scaling.root_scale
        if weights_count
        else scaling.nobs
    )
    if count <= scaling.has_constant and not is_known:
        raise ValueError(f"the weights count observations, and {count:g} in all are too few")
    noise = float(scaling.root_scale) * float(scale) if is_known else None
    if noise is not None and not 1e-150 < noise < 1e150:
        raise ValueError("sigma and y differ in size by a factor of over 1e150: check their units")
    spectrum = spectrum_of(problem, needs_right=True)
    projected = spectrum.projected[0]
    penalty, variance, n_effective = best_penalty(
        np.ascontiguousarray(spectrum.singular),
        projected,
        _unexplained(spectrum, projected),
        count - scaling.has_constant,
        0 if noise is None else noise**2,
    )
    penalties, rank = np.array([[penalty]]), n_effective + scaling.has_constant
    slopes, root = spectrum.slopes(penalties), _posterior_root(spectrum, penalty)
    rss = problem.squared_errors(slopes)
    solution = problem.solution(slopes, rss, (), root=root, rank=rank, **layout.fields())
    details = {"alpha": spectrum.to_user(penalties).item(), "_variance": variance}
    return BayesianFit(layout.model, solution, details)


def _posterior_root(spectrum: Spectrum, penalty: float) -> Floats:
    problem, right = spectrum.problem, spectrum.right
    assert right is not None
    spreads = 1 / np.sqrt(spectrum.singular**2 + penalty)
    if right.shape[1] < len(right):  # in the other directions the prior stands alone
        others = lapack.qr(right, mode="complete")[0][:, right.shape[1] :]
        root = np.hstack([right * spreads, others / np.sqrt(penalty)])
    else:
        root = right * spreads
    return problem.with_level(np.ldexp(root, spectrum.exponents[:, None]))
