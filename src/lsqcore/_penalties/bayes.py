"""Bayesian ridge: the alpha and the noise that make the data most probable."""

from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

import numpy as np

from lsqcore._core.data.table import Weighting
from lsqcore._core.iterative.evidence import best_penalty
from lsqcore._core.runtime import lapack
from lsqcore._errors import TooFewRowsError
from lsqcore._penalties.powers import check_powers
from lsqcore._penalties.results import Context
from lsqcore._results.fit import Fit
from lsqcore._solve.centred import EPS, Centred
from lsqcore._solve.singular import Spectrum, spectrum_of
from lsqcore._storage import stored
from lsqcore._types import Floats

#: Columns whose spreads differ by more than this factor are taken to be in different units.
_MIXED_UNITS = 30
#: In -2 log evidence: odds of 20 to 1.
_STRONG_EVIDENCE = 6
#: Of the largest squared singular value: above it, a wide root by subtraction keeps 11 digits.
_LEAST_PENALTY = 1e-10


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
        return np.asarray(self._solution.details.variance)


class Precisions(NamedTuple):
    """The shape and the rate of gamma priors on the precisions of the noise and of the slopes."""

    noise: tuple[float, float] = (0.0, 0.0)
    slopes: tuple[float, float] = (0.0, 0.0)


FLAT = Precisions()


class _Prior(NamedTuple):
    """The most probable prior of one width for the columns of a spectrum."""

    spectrum: Spectrum
    penalty: float
    variance: float
    n_effective: float
    #: -2 log evidence
    cost: float

    @classmethod
    def of(cls, problem: Centred, count: float, variance: float, priors: Precisions) -> "_Prior":
        spectrum = spectrum_of(problem)
        projected, order = spectrum.projected[0], np.argsort(-spectrum.singular)
        rest = _unexplained(spectrum, projected)
        noise, slopes = priors
        if priors != FLAT:  # the rates go into the scaling
            unit = float(problem.target_scales[0] * problem.scaling.root_scale) ** 2
            noise = noise[0], noise[1] * unit
            slopes = slopes[0], spectrum.to_user(np.array(slopes[1] * unit)).item()
        singular = spectrum.singular[order]
        found = best_penalty(singular, projected[order], rest, count, variance, noise, slopes)
        return cls(spectrum, *found)


def _unexplained(spectrum: Spectrum, projected: Floats) -> float:
    """The squares that no slopes reach, and at least the rounding of all."""
    problem, rest = spectrum.problem, 0.0
    if problem.scaling.nobs - problem.scaling.has_constant > spectrum.rank:
        outside = problem.targets[0] - spectrum.left @ projected
        rest = problem.rest[0] + outside @ outside
    return float(rest + EPS**2 * problem.tss[0] + 1e-300)


def solve_bayes(
    problem: Centred, context: Context, weights_count: bool = False, priors: Precisions = FLAT
) -> Fit:
    """For one target. If `weights_count`, a row of weight 2 is evidence of two observations."""
    scaling, scale = problem.scaling, problem.target_scales[0]
    is_known = context.noise[0] == Weighting.SIGMAS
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
    known = count - scaling.has_constant, 0 if noise is None else noise**2, priors
    prior, stretches = _Prior.of(problem, *known), np.ones(len(problem.norms))
    factors = stretches
    if not any(priors.slopes) and _has_mixed_units(problem, context):
        spreads = np.where(problem.norms > 0, problem.norms / scaling.weight_sum**0.5, 1)
        even = _Prior.of(_standardised(problem, spreads), *known)
        if even.cost < prior.cost + _STRONG_EVIDENCE:
            prior, stretches = even, 1 / spreads
            with np.errstate(over="ignore"):
                factors = np.square(spreads / problem.scales)
    spectrum, penalties = prior.spectrum, np.array([[prior.penalty]])
    check_powers(problem, context.true_rank, np.sqrt(spectrum.to_user(penalties) * factors))
    slopes = spectrum.slopes(penalties) * stretches
    root = _posterior_root(spectrum, prior.penalty, np.ldexp(stretches, spectrum.exponents))
    rank, rss = prior.n_effective + scaling.has_constant, problem.squared_errors(slopes)
    solution = problem.solution(
        slopes, rss, (), root=problem.with_level(root), rank=rank, **context.fields()
    )
    alpha = spectrum.to_user(penalties).item()
    solution = solution.adding(alpha=alpha, penalty_factors=factors, variance=prior.variance)
    return BayesianFit._of(context.model, solution)


def _has_mixed_units(problem: Centred, context: Context) -> bool:
    """The functions of one local basis share a unit, however little data some of them touch."""
    basis, used = getattr(context.model, "basis", None), problem.norms > 0
    if not used.any() or (basis is not None and len(basis.parts) == 1 and not basis._has_powers):
        return False
    sizes = np.log2(problem.norms[used]) - np.log2(problem.scales[used])
    return bool(np.ptp(sizes) > np.log2(_MIXED_UNITS))


def _standardised(problem: Centred, spreads: Floats) -> Centred:
    scales = np.append(np.ones(len(spreads)), problem.target_scales)
    scaling = replace(problem.scaling, scales=scales)
    scaled = {name: getattr(problem, name) / spreads for name in ("values", "norms", "dropped")}
    return replace(problem, scaling=scaling, **scaled)


def _posterior_root(spectrum: Spectrum, penalty: float, units: Floats) -> Floats:
    """With each row times its unit. Outside the data's directions, the prior stands alone."""
    right, singular, width = spectrum.right, spectrum.singular, penalty**-0.5
    if right is None:
        right = np.ldexp(spectrum.problem.values, spectrum.exponents).T @ (spectrum.left / singular)
    spreads, scaled = 1 / np.sqrt(singular**2 + penalty), right * units[:, None]
    if right.shape[1] == len(right):
        return scaled * spreads
    if penalty > _LEAST_PENALTY * singular.max(initial=0) ** 2:
        root = (scaled * (spreads - width)) @ right.T
        root.flat[:: len(root) + 1] += width * units
        return root
    others = lapack.qr(right, mode="complete")[0][:, right.shape[1] :]
    return np.hstack([scaled * spreads, others * (width * units[:, None])])
