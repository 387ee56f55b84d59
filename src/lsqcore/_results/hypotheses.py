"""Tests of the coefficients, and what else follows from their covariance."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.linear.tile import TermKind
from lsqcore._core.runtime import lapack
from lsqcore._inputs.numbers import read_finite
from lsqcore._results.predictions import Predictions
from lsqcore._results.statistics import row_norms, statistic
from lsqcore._storage import read_only
from lsqcore._types import Data, Floats, Number, PerFit

#: Of the largest singular value, among combinations whose errors are scaled to 1.
_LEAST_SPREAD = 1e-12


class WaldTest(NamedTuple):
    """An F statistic with its two degrees of freedom, or given `sigma`, chi-square with one."""

    statistic: Number
    pvalue: Number
    dof: Any


class Hypotheses(Predictions):
    @statistic
    def corr(self) -> Floats:
        """The correlation matrix of `coef`."""
        errors, rows = self._errors
        known = np.where(np.isnan(errors) | self._held, np.nan, 1)
        return np.clip(known[..., :, None] * (rows @ rows.mT) * known[..., None, :], -1, 1)

    @statistic
    def loglik(self) -> Number:
        """The log-likelihood, as in statsmodels."""
        return self._deviance / -2

    @statistic
    def chi2(self) -> Number:
        """The sum of (residual / sigma)², for a fit with known errors."""
        if not self._knows_sigma:
            raise AttributeError("chi2 needs known errors: fit with sigma=")
        return self.rss

    @statistic
    def reduced_chi2(self) -> Number:
        """chi2 / dof, which is near 1 if the model and the errors are right."""
        return np.where(self.dof > 0, np.divide(self.chi2, self.dof), np.nan)

    @statistic
    def vif(self) -> Floats:
        """How many times each coefficient's variance is raised by its likeness to the others.

        NaN for the intercept and held coefficients, and infinite for undetermined ones.
        """
        found, first = self._solution, int(self._model.has_intercept)
        rows = self._user_rows(self._classic_root)[..., first:, :]
        norms = row_norms(rows)[..., None]
        inverse = lapack.pinv(np.nan_to_num(rows / norms, posinf=0, neginf=0), rtol=1e-15)
        factors = np.full(self.coef.shape, np.nan)
        factors[..., first:] = np.where(norms[..., 0] > 0, np.square(inverse).sum(axis=-2), np.nan)
        if found.undetermined is not None:
            is_loose = found.undetermined & (np.asarray(self.rank)[..., None] < factors.shape[-1])
            factors[..., first:] = np.where(is_loose, np.inf, factors)[..., first:]
        return np.where(np.isnan(self.coef), np.nan, factors)

    @property
    def fvalue(self) -> Number:
        """The F statistic of the hypothesis that a constant fits as well, by the fit's `cov`."""
        return read_only(self._overall[0])

    @property
    def f_pvalue(self) -> Number:
        """The p-value of `fvalue`."""
        return read_only(self._overall[1])

    @statistic
    def _overall(self) -> Any:
        found, root = self._solution, self._root
        if not self._model.is_linear:
            raise AttributeError("only a linear model has an F test: use test() or compare()")
        first = self._model.has_intercept + root.shape[-2] - self.coef.shape[-1]
        beta = found.beta / np.asarray(found.target_scale)[..., None]
        beta, root = beta[..., first:], root[..., first:, :]
        if (
            found.constant is not None
        ):  # the largest term of the constant takes the intercept's place
            sizes = np.nan_to_num(np.abs(found.constant))
            is_pivot = np.arange(sizes.shape[-1]) == sizes.argmax(axis=-1)[..., None]
            shares = np.nan_to_num(found.constant / (found.constant * is_pivot).sum(-1)[..., None])
            beta = beta - shares * (beta * is_pivot).sum(axis=-1)[..., None]
            root = root - shares[..., None] * (is_pivot[..., None, :] @ root)
        most = self.rank - self._explains_mean
        squares, count = self._wald(root, beta, most)
        squares = np.where(count > 0, squares, np.nan)
        return np.array(np.broadcast_arrays(squares / count, self._tail(squares, count)))

    def test(self, C: Data, d: Data = 0) -> WaldTest:
        """The Wald test of `C @ coef == d`, by the fit's own covariance.

        Args:
            C: A row or a matrix, aligned with `coef`. A row may be a dict by name. A name stands
                for that coefficient, or for all the terms of that column. A list may mix these.
            d: One number, or one for each row.

        Returns:
            (statistic, pvalue, dof). Among many fits, a member that cannot be tested gets NaN.

        Raises:
            ValueError: For an unknown name, rows that repeat each other, or a hypothesis that the
                data does not determine or that the fit's constraints already settle.

        Examples:
            >>> line = lsq.fit([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1])
            >>> round(line.test({"x": 1}, 1.8).pvalue, 3)  # could the slope be 1.8?
            0.087
        """
        if self._solution.root is None:
            raise TypeError("a test needs a covariance, which this kind of fit does not have")
        rows = self._read_rows(C)
        wanted = read_finite(d, "d")
        if wanted.shape not in ((), (len(rows),)):
            raise ValueError(f"d must be one number, or one for each of the {len(rows)} rows of C")
        sizes = np.abs(rows).max(axis=0)
        if np.linalg.matrix_rank(rows / np.where(sizes > 0, sizes, 1)) < len(rows):
            raise ValueError("some rows of C are zero, or follow from the others")
        with np.errstate(all="ignore"):
            spreads, misses = self._hypothesis(rows, np.broadcast_to(wanted, len(rows)))
            squares, count = self._wald(spreads, misses, len(rows))
            is_blind = self._is_blind_to(rows)
            if not self.shape and (is_blind or count < len(rows)):
                raise ValueError(
                    "the data does not determine C @ coef"
                    if is_blind
                    else "C @ coef has no error in some direction: a bound or a constraint holds "
                    "it, or there are too few clusters for so many rows"
                )
            squares = np.where(is_blind | (count < len(rows)), np.nan, squares)
            pvalue = read_only(self._tail(squares, len(rows)))
        if self._test_dof is None:
            return WaldTest(read_only(squares), pvalue, len(rows))
        return WaldTest(read_only(squares / len(rows)), pvalue, (len(rows), self._test_dof))

    def profile(
        self,
        x: Data,
        y: Data,
        level: float = 0.95,
        *,
        weights: Data = None,
        sigma: Data = None,
        sigma_x: Data = None,
        noise_cov: Data = None,
    ) -> Floats:
        """Profile-likelihood intervals of a curve's parameters.

        Each end is where holding the parameter, and refitting the others, makes the fit
        significantly worse. Unlike `conf_int`, this does not take the model to be nearly linear.

        Args:
            x: The points that were fitted.
            y: Their values.
            level: The confidence of the intervals.
            weights: The fit's, if its points each had their own.
            sigma: The same.
            sigma_x: The fit's, if it had them.
            noise_cov: The same.

        Returns:
            A row (low, high) for each parameter, or NaN for a fixed one. An end that the data does
            not limit is the parameter's bound, or infinite. A global fit gives them for its shared
            parameters, and NaN for the others.

        Raises:
            TypeError: For anything but a curve with classic errors and no robust loss.
            ValueError: If these are not the fit's own points, or the search meets a better fit.
                Among many fits, such a member gets NaN.

        Examples:
            >>> days, demand = np.array([1, 2, 3, 5, 7, 10]), [109, 149, 149, 191, 213, 224]
            >>> fit = lsq.fit_curve(lambda t, a, k: a - a * np.exp(-k * t), days, demand, [200, 1])
            >>> fit.coef[1].round(2).item(), fit.profile(days, demand)[1].round(2).tolist()
            (0.55, [0.3, 1.07])
        """
        found, details = self._solution, self._solution.details
        profiler = self._model.profiler(found)
        if details.loss in ("huber", "tukey") or found.classic_root is not None:
            has = "a robust loss" if found.classic_root is None else f"cov={details.cov!r}"
            raise TypeError(
                f"profile trusts the likelihood, which a fit with {has} does not: use conf_int"
            )
        if details.shared and details.n_sharing != np.prod(self.shape):
            raise TypeError("shared parameters depend on all the curves: profile the whole fit")
        given = {"sigma_x": sigma_x, "noise_cov": noise_cov}
        for name, value in given.items():
            if (value is None) == (name == details.errors):
                raise ValueError(f"profile needs {name}= if, and only if, the fit had it")
        if noise_cov is None:
            weights, sigma = self._new_noise(weights, sigma, "profile()")[:2]
        with np.errstate(all="ignore"):
            return profiler(self, x, y, {"weights": weights, "sigma": sigma, **given}, level)

    def _read_rows(self, C: Data) -> Floats:
        names = self._model.names
        if isinstance(C, str):
            places = self._model.terms_of(C) or [j for j, name in enumerate(names) if name == C]
            if not places:
                raise ValueError(f"the fit has no coefficient or column {C!r}")
            return np.equal.outer(places, np.arange(len(names))).astype(float)
        if hasattr(C, "keys"):  # a dict, a pandas Series, or a frame with a column for each name
            given: Mapping[Any, Any] = C
            if unknown := [name for name in given.keys() if name not in names]:  # noqa: SIM118
                raise ValueError(f"the fit has no coefficient {unknown[0]!r}")
            columns = (read_finite(given[name], "C") if name in given else 0.0 for name in names)
            return np.atleast_2d(np.stack(np.broadcast_arrays(*columns), axis=-1))
        if isinstance(C, list | tuple) and any(
            isinstance(row, str) or hasattr(row, "keys") for row in C
        ):
            return np.concatenate([self._read_rows(row) for row in C])
        rows = np.atleast_2d(read_finite(C, "C"))
        if rows.shape[1:] != (len(names),) or not len(rows):
            raise ValueError(
                f"C needs a column for each of the {len(names)} coefficients, not {rows.shape}"
            )
        return rows

    def _hypothesis(self, rows: Floats, wanted: Floats) -> tuple[Floats, Floats]:
        """The root of the covariance of rows @ coef at unit noise, and how far those miss."""
        found, p = self._solution, self._root.shape[-2]
        if not (self._model.is_linear and np.any(found.basis != TermKind.COLUMNS)):
            return rows @ self._user_rows(self._root), self.coef @ rows.T - wanted
        # Far from zero the plain powers are all but one column. Their span in the fit's own
        # terms is not, and Householder's method keeps it if the large rows come first.
        in_terms = (
            rows @ self._user_rows(np.broadcast_to(np.eye(p), (*found.root.shape[:-2], p, p)))
        ).mT
        in_terms = np.where(np.isfinite(in_terms), in_terms, 0)
        sizes = np.abs(in_terms / row_norms(in_terms.mT)[..., None, :]).reshape(-1, p, len(rows))
        order = np.argsort(-np.nan_to_num(sizes).max(axis=(0, 2)), kind="stable")
        q, r = lapack.qr(in_terms[..., order, :])
        beta = found.beta / np.asarray(found.target_scale)[..., None]
        misses = (beta[..., None, order] @ q)[..., 0, :]
        if wanted.any():
            r = np.where(
                np.abs(np.linalg.diagonal(r)).min(axis=-1)[..., None, None] > 0,
                r,
                np.eye(len(rows)),
            )
            misses = misses - lapack.solve(r.mT, wanted)
        return q.mT @ self._root[..., order, :], misses

    def _is_blind_to(self, rows: Floats) -> PerFit:
        found = self._solution
        if found.blind is not None:
            loose, known = (
                row_norms(rows @ self._user_rows(root)) for root in (found.blind, found.root)
            )
            return (loose > known).any(axis=-1)
        if found.undetermined is None:
            return False
        return (found.undetermined & rows.any(axis=0)).any(axis=-1)

    def _wald(self, spreads: Floats, misses: Floats, most: PerFit) -> tuple[Floats, PerFit]:
        """The squared length of `misses` in standard errors, and the directions that have any."""
        if not spreads.shape[-1] or not spreads.shape[-2]:
            return np.full(self.shape, np.nan), np.zeros(self.shape, int)
        norms = row_norms(spreads)
        norms = np.where(norms > 0, norms, 1)
        left, sizes, _ = lapack.svd(np.nan_to_num(spreads / norms[..., None]), False)
        kept = (sizes > _LEAST_SPREAD) & (np.arange(sizes.shape[-1]) < np.asarray(most)[..., None])
        misses = misses / norms
        along = (misses[..., None, :] @ left)[..., 0, :] * kept
        outside = row_norms(misses - (left @ along[..., None])[..., 0])
        length = row_norms(np.where(kept, along / sizes, 0)) / self._unit_noise
        return np.where(outside <= 1e-6 * row_norms(misses), length**2, np.nan), kept.sum(axis=-1)

    def _tail(self, squares: Floats, count: PerFit) -> Floats:
        from scipy import special

        if self._test_dof is None:
            return special.chdtrc(count, squares)
        return special.fdtrc(count, self._test_dof, squares / count)
