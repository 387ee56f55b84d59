"""Statistics, each derived from the solution on first use."""

import functools
from dataclasses import dataclass
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np

from lsqcore._core.batch.errors import squared_norms
from lsqcore._core.data.table import Weighting
from lsqcore._core.runtime import lapack
from lsqcore._errors import Status
from lsqcore._results.block_root import BlockRoot
from lsqcore._results.quick_errors import quick_errors
from lsqcore._results.scaling import exponent_of
from lsqcore._results.solution import Solution, spread
from lsqcore._storage import read_only
from lsqcore._types import Array, Count, Flags, Floats, Number, PerFit

if TYPE_CHECKING:
    from lsqcore._results.model import Model

    statistic = functools.cached_property
else:

    class statistic(functools.cached_property):
        """A cached, read-only value. Where it is undefined it is NaN, without a warning."""

        def __init__(self, method):
            super().__init__(np.errstate(all="ignore")(method))

        def __get__(self, instance, owner=None):
            """Without Python 3.11's lock, which all fits would share."""
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, read_only(self.func(instance)))


_ABSENT = "has no valid meaning for this kind of fit"


def all_between(values: Floats, low: float, high: float) -> bool:
    if values.size < 32:  # where NumPy's reductions cost more than a loop
        return all(low < value < high for value in values.ravel().tolist())
    return bool(low < values.min() and values.max() < high)


def row_norms(matrix: Floats) -> Floats:
    """Norms along the last axis, whose squares may be out of range."""
    squares = squared_norms(matrix)
    if all_between(squares, 1e-280, 1e280):
        return np.sqrt(squares)
    norms, doubtful = np.array(np.sqrt(squares)), (squares <= 1e-280) | (squares >= 1e280)
    rows = matrix[doubtful]
    shift = np.frexp(np.max(np.abs(rows), axis=-1, initial=0))[1]
    norms[doubtful] = np.ldexp(np.linalg.norm(np.ldexp(rows, -shift[..., None]), axis=-1), shift)
    return norms[()]


def _condition_of_free_terms(root: Floats) -> Floats:
    """From the root of a fit in which bounds or constraints hold some directions."""
    factor = lapack.pinv(np.nan_to_num(root), rtol=1e-14)
    norms = np.linalg.norm(factor, axis=-2, keepdims=True) * np.expand_dims(root.any(axis=-1), -2)
    sizes = np.linalg.svdvals(factor / np.where(norms > 0, norms, np.inf))
    return sizes.max(axis=-1, initial=1) / sizes.min(axis=-1, initial=1, where=sizes > 1e-14)


def _has_all_errors(found: Solution) -> bool:
    """Whether it has a plain root, and an error for each coefficient of each fitted member."""
    return type(found.root) is np.ndarray and found.undetermined is None and found.held is None


@dataclass(frozen=True, eq=False, repr=False)
class Statistics:
    _model: "Model"
    _solution: Solution

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Only words the error, for an attribute that has declined or does not exist."""
            if hasattr(type(self), name):
                try:  # Python has dropped the error that gave the reason
                    return getattr(type(self), name).__get__(self)
                except AttributeError as error:
                    reason = str(error).rpartition(_ABSENT)[2].removeprefix(": ")
                raise AttributeError(f"{name} {_ABSENT}" + f": {reason}" * bool(reason))
            raise AttributeError(f"this fit has no attribute {name!r}")

    @property
    def coef(self) -> Floats:
        """Every coefficient in the user's units, constant first."""
        return self._solution.coef

    @property
    def names(self) -> list[str]:
        """The name of each coefficient."""
        return list(self._model.names)

    @property
    def basis(self) -> Any:
        """The fit's basis, with the range and knots that it used; None if it had none."""
        return getattr(self._model, "basis", None)

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch axes of many fits; empty for one."""
        return self._solution.shape

    def _per_fit(self, value: Any) -> PerFit:
        return spread(value, shape) if (shape := self.shape) else value

    @statistic
    def status(self) -> Status | Array:
        """A `Status`, or an array of their values."""
        return self._per_fit(self._solution.status) if self.shape else Status(self._solution.status)

    @statistic
    def intercept(self) -> Number:
        """The constant term, or 0 without one."""
        return self.coef[..., 0] if self._model.has_intercept else np.zeros(self.shape)

    @statistic
    def nobs(self) -> Count:
        """The number of rows that were used."""
        return self._per_fit(self._solution.nobs)

    @statistic
    def rank(self) -> Count:
        """The number of independent terms."""
        if self._solution.rank is None:
            raise AttributeError
        return self._per_fit(self._solution.rank)

    @statistic
    def dof(self) -> Count:
        """The residual degrees of freedom, nobs - rank. A faded row counts as its share."""
        return self._counted_rows - self.rank

    @property
    def _counted_rows(self) -> PerFit:
        rows = self._solution.effective_nobs
        return self.nobs if rows is None else self._per_fit(rows)

    @property
    def _residual_exponent(self) -> PerFit:
        """From the solution's weighted residuals to the user's, as a power of two."""
        return -exponent_of(self._solution.target_scale) - exponent_of(self._solution.root_scale)

    @statistic
    def rss(self) -> Number:
        """The weighted sum of squared residuals: chi-square, given `sigma`."""
        return np.ldexp(self._solution.rss, 2 * self._residual_exponent)

    @statistic
    def rmse(self) -> Number:
        """The root of the weighted mean squared residual."""
        found = self._solution
        return np.sqrt(np.divide(found.rss, found.weight_sum)) / found.target_scale

    @property
    def _mean_square(self) -> PerFit:
        found = self._solution
        if found.rank is None:
            raise AttributeError
        dof = (found.nobs if found.effective_nobs is None else found.effective_nobs) - found.rank
        if not isinstance(dof, np.ndarray):
            return self._per_fit(found.rss / dof if dof > 0 else nan)
        return self._per_fit(found.rss / np.where(dof > 0, dof, nan))

    @statistic
    def residual_std(self) -> Number:
        """sqrt(rss / dof)"""
        return np.ldexp(np.sqrt(self._mean_square), self._residual_exponent)

    @statistic
    def r2(self) -> Number:
        """The share of the variation explained: about the mean if the terms span a constant."""
        found = self._solution
        return np.where(found.tss > 0, 1 - np.divide(found.rss, found.tss), np.nan)

    @statistic
    def r2_adj(self) -> Number:
        """R², adjusted for the number of terms."""
        penalty = np.divide(self._counted_rows - self._explains_mean, self.dof)
        return np.where(self.dof > 0, 1 - (1 - self.r2) * penalty, np.nan)

    @property
    def _explains_mean(self) -> PerFit:
        if self._model.explains_mean or (constant := self._solution.constant) is None:
            return self._model.explains_mean
        return read_only(~np.isnan(constant[..., 0]))

    @property
    def _knows_sigma(self) -> bool:
        return self._solution.weighting == Weighting.SIGMAS

    @property
    def _knows_noise(self) -> bool:
        """From `sigma`, or from a family whose mean sets it."""
        return self._knows_sigma or self._solution.details.family in ("poisson", "binomial")

    @property
    def _root(self) -> Floats:
        if self._solution.root is None:
            raise AttributeError("it has no covariance")
        return self._solution.root

    @property
    def _classic_root(self) -> Floats:
        return self._root if (classic := self._solution.classic_root) is None else classic

    def _user_rows(self, root: Floats) -> Floats:
        """What is to `coef` as this root is to `beta`."""
        matrix, exponents = self._model.user_root(self._solution.changed(root=root))
        return np.ldexp(matrix, exponents[..., None])

    @statistic
    def _deviance(self) -> PerFit:
        """-2 log-likelihood, for normal errors or a family."""
        found, n = self._solution, self._counted_rows
        if found.details.first_stage_f is not None:
            raise AttributeError("two stages maximise no likelihood")
        if found.details.shared:
            raise AttributeError(
                "curves with shared parameters have none of their own: use compare"
            )
        if found.details.loglik is not None:
            return -2 * found.details.loglik
        if found.robust_noise is not None:
            raise AttributeError("a robust fit has no likelihood")
        shared = n * np.log(2 * np.pi) - found.log_weight_sum
        if self._knows_sigma:
            return shared + 2 * n * np.log(found.root_scale) + self.rss
        return shared + n * (np.log(np.divide(found.rss, n)) - 2 * np.log(found.target_scale) + 1)

    @statistic
    def aic(self) -> Number:
        """Akaike's information criterion, as in statsmodels."""
        return self._deviance + 2 * self.rank

    @statistic
    def bic(self) -> Number:
        """The Bayesian information criterion, as in statsmodels."""
        return self._deviance + np.log(self._counted_rows) * self.rank

    @statistic
    def cond(self) -> Number:
        """The condition number of the terms as solved: centred, and scaled to equal norms."""
        first = int(self._model.has_intercept and self._root.shape[-1] > 1)
        found, root = self._solution, self._classic_root
        if isinstance(root, BlockRoot):  # the categories were eliminated
            root, first = root.slopes if root.slopes.size else np.eye(1), 0
        whole, root = root[..., first:, :], root[..., first:, first:]
        cond = np.full(root.shape[:-2], np.inf)
        if root.shape[-1] == root.shape[-2]:
            known = np.isfinite(root).all(axis=(-2, -1)) & (np.linalg.slogdet(root)[0] != 0)
            factor = lapack.inv(root[known])
            cond[known] = lapack.cond(factor / np.linalg.norm(factor, axis=-2, keepdims=True))
        if np.any(is_short := self.rank < self.coef.shape[-1]):
            is_loose = False if found.undetermined is None else found.undetermined.any(axis=-1)
            free = np.inf if np.all(is_loose) else _condition_of_free_terms(whole)
            cond = np.where(is_short, np.where(is_loose, np.inf, free), cond)
        return self._per_fit(np.where(np.isnan(self.coef[..., 0]), np.nan, cond))

    @statistic
    def _unit_noise(self) -> PerFit:
        """The standard deviation of a point whose scaled weight is 1, in the user's units."""
        found = self._solution
        if found.robust_noise is not None:
            return self._per_fit(found.robust_noise)
        if self._knows_sigma:
            return self._per_fit(found.root_scale)
        return np.sqrt(self._mean_square) / found.target_scale

    @functools.cached_property
    def _errors(self) -> tuple[Floats, Floats]:
        """The standard errors, and unit rows whose products are the correlations."""
        self._root  # noqa: B018
        with np.errstate(all="ignore"):
            matrix, exponents = self._model.user_root(self._solution)
            norms = row_norms(matrix)
            directions = matrix / np.where(norms > 0, norms, 1)[..., None]
            return self._errors_from(norms, exponents), directions

    def _errors_from(self, norms: Floats, exponents: Array) -> Floats:
        """From the norms of the rows of the model's `user_root`."""
        noise, noise_exponent = np.frexp(np.asarray(self._unit_noise)[..., None])
        unknown = np.isnan(self.coef)
        for flags in self._solution.undetermined, self._solution.held:
            unknown = unknown if flags is None else unknown | flags
        return np.where(unknown, np.nan, np.ldexp(norms * noise, exponents + noise_exponent))

    @functools.cached_property
    def stderr(self) -> Floats:
        """The standard error of each coefficient; NaN where the data does not determine it."""
        found = self._solution
        if (errors := quick_errors(found)) is None and _has_all_errors(found):
            errors = self._model.errors(found, self._unit_noise)
        return self._errors_of_root if errors is None else errors

    @statistic
    def _errors_of_root(self) -> Floats:
        if isinstance(root := self._root, BlockRoot):
            exponents = self._solution.term_exponents(root.has_intercept, None)
            return self._errors_from(root.row_norms(self._solution.shifts), exponents)
        matrix, exponents = self._model.user_root(self._solution)
        return self._errors_from(row_norms(matrix), exponents)

    @statistic
    def cov(self) -> Floats:
        """The covariance matrix of `coef`."""
        errors, rows = self._errors
        return errors[..., :, None] * (rows @ rows.mT) * errors[..., None, :]

    @statistic
    def tvalues(self) -> Floats:
        """coef / stderr"""
        ratios = self.coef / self.stderr
        return ratios if self._model.is_linear else np.where(self._held, np.nan, ratios)

    @property
    def _held(self) -> Flags:
        """Which coefficients are fixed, on a bound, or set by constraints."""
        found = self._solution
        held = np.broadcast_to(False if found.held is None else found.held, self.coef.shape)
        if self._model.is_linear or found.root is None:
            return held
        is_still = ~np.asarray(found.root.any(axis=-1))
        return held | (is_still if found.undetermined is None else is_still & ~found.undetermined)

    @property
    def _test_dof(self) -> PerFit:
        """That of Student's t for tests and intervals, or None for the normal distribution."""
        if (own := self._solution.test_dof) is not None:
            return self._per_fit(own)
        return None if self._knows_noise else self.dof

    @statistic
    def pvalues(self) -> Floats:
        """Two-sided, from Student's t, or from the normal distribution if the noise is known."""
        from scipy import special

        tail = -np.abs(self.tvalues)
        if (dof := self._test_dof) is None:
            return 2 * special.ndtr(tail)
        return 2 * special.stdtr(np.asarray(dof)[..., None], tail)

    def _quantile(self, level: float) -> Floats:
        """The half-width of an interval in standard errors, with a last axis of length 1."""
        from scipy import special

        if np.ndim(level) or np.asarray(level).dtype.kind not in "iuf" or not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level!r}")
        tail, dof = (1 - level) / 2, self._test_dof
        lower = special.ndtri(tail) if dof is None else special.stdtrit(dof, tail)
        return -np.asarray(lower)[..., None]

    def conf_int(self, level: float = 0.95) -> Floats:
        """Confidence intervals of the coefficients, from their standard errors.

        Args:
            level: The confidence, between 0 and 1.

        Returns:
            A row (low, high) for each coefficient.

        Examples:
            >>> lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1]).conf_int().round(2).tolist()
            [[0.49, 1.51], [1.73, 2.27]]
        """
        half = self.stderr * self._quantile(level)
        return np.stack([self.coef - half, self.coef + half], axis=-1)
