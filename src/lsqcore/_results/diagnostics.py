"""Which points sway a fit, and whether its residuals follow each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lsqcore._results.effects import AbsorbedModel, LabelledPoints, with_labels
from lsqcore._results.links import resolvable_means, slope_of, variance_of
from lsqcore._results.predictions import Predictions
from lsqcore._results.sites import Sites
from lsqcore._storage import read_only
from lsqcore._types import Array, Data, Floats, Number, PerFit

#: A leverage nearer to 1 than this is 1: the point fixes its own fitted value.
_LEAST_SLACK = 1e-10


class Diagnostics(NamedTuple):
    """The first three are laid out like `y`, with NaN at the points that the fit left out."""

    #: How much of its own fitted value a point makes.
    leverage: Floats
    #: Each residual over its standard error, with the noise taken from the other points.
    studentized: Floats
    #: How far the fit moves without the point.
    cooks_distance: Floats
    #: Near 2 if neighbouring residuals are independent, and near 0 if they move together.
    durbin_watson: Number


class Influence(Predictions):
    def diagnostics(
        self,
        *data: Data,
        weights: Data = None,
        sigma: Data = None,
        absorb: Data = None,
        offset: Data = None,
    ) -> Diagnostics:
        """diagnostics(X, y) measures the sway of each of the points that were fitted.

        A curve's are those of its linear approximation. A family's residuals are Pearson's.

        Args:
            *data: The `X` and `y` that were fitted.
            weights: The fit's, if its points each had their own.
            sigma: The same.
            absorb: The labels of absorbed effects, unless they are columns of `X`.
            offset: A family's.

        Returns:
            `leverage`, `studentized` and `cooks_distance`, laid out like `y`, and `durbin_watson`.

        Raises:
            TypeError: Where the formulas do not hold, as for a robust or penalised fit.
            ValueError: If these are not the fit's own points.

        Examples:
            >>> x, y = [0, 1, 2, 9], [1, 4, 4, 20]
            >>> lsq.fit(x, y).diagnostics(x, y).leverage.round(2).tolist()
            [0.43, 0.33, 0.27, 0.97]
        """
        self._check_influence()
        observed, predicted = self._compare(data, self._predictor(offset, absorb=absorb))
        X, shape = with_labels(self._model, self._split(data)[0], absorb), np.shape(predicted)
        sites, residuals = self._sites(X), self._by_member(_filled(observed - predicted))
        if self._solution.classic_root is not None:
            sites = sites.with_root(self._solution.classic_root)
        options = self._new_noise(weights, sigma, "diagnostics()")
        is_even = options.weights is None and options.sigma is None
        roots = None if is_even else self._roots_of(options, data, shape)
        with np.errstate(all="ignore"):
            if self._solution.details.family:
                means = self._by_member(_filled(predicted))
                residuals, roots = self._linearised(residuals, means, roots)
            if isinstance(self._model, AbsorbedModel):
                norms = _norms_with_effects(self._model, sites, residuals, roots)
            else:
                norms = sites.leverage()
                norms = sites.arrange(np.broadcast_to(norms, (*self.shape, norms.shape[-1])))
                norms = self._by_member(_filled(norms))
            residuals, leverage = self._weigh(sites, residuals, norms, roots)
            total = leverage.sum(axis=-1)
            self._check_own_points(np.nansum(leverage, axis=-1) if np.isnan(total).any() else total)
            by_point = (leverage, *self._influence(sites, residuals, leverage))
            leverage, studentized, cooks = (
                self._like_y(a, self._points_shape(shape)) for a in by_point
            )
            return Diagnostics(leverage, studentized, cooks, read_only(_durbin_watson(residuals)))

    def _diagnose_rows(
        self,
        sites: Sites,
        owners: Array,
        data: Sequence[Data],
        weights: Data,
        sigma: Data,
        offset: Data = None,
    ) -> Diagnostics:
        """For rows that each belong to one member, or to -1 for none."""
        self._check_influence()
        self._check_offset(offset)
        observed, predicted = self._compare(data, lambda *_: self._predicted(sites, offset))
        options = self._new_noise(weights, sigma, "diagnostics()")
        roots = self._roots_of(options, data, (*self.shape, len(owners)))
        with np.errstate(all="ignore"):
            norms = sites.with_root(self._classic_root).leverage()
            residuals = _filled(observed - predicted)
            if self._solution.details.family:
                residuals, roots = self._linearised(residuals, _filled(predicted), roots)
            residuals, leverage = self._weigh(sites, residuals, norms, roots)
            used = np.flatnonzero(~np.isnan(residuals))
            used = used[np.argsort(owners[used], kind="stable")]
            members, count = owners[used], self.shape[0]
            self._check_own_points(np.bincount(members, leverage[used], count))
            steps = np.diff(residuals[used]) * (members[1:] == members[:-1])
            ratio = np.bincount(members[1:], steps**2, count) / np.bincount(
                members, residuals[used] ** 2, count
            )
            return Diagnostics(leverage, *self._influence(sites, residuals, leverage), ratio)

    def _check_influence(self) -> None:
        if reason := self._why_no_influence():
            raise TypeError(reason)

    def _why_no_influence(self) -> str | None:
        found, details = self._solution, self._solution.details
        if details.errors or details.first_stage_f is not None:
            kind = details.errors or "two stages"
            return f"diagnostics assume exact x and independent errors, unlike {kind}"
        if details.shared:
            return "through shared parameters a point sways every curve: fit its own curve alone"
        if found.robust_noise is not None and not details.family:
            return "a robust fit has set its outliers aside already: see its weights"
        if found.root is None:
            return "diagnostics need a covariance, which this kind of fit does not have"
        if not isinstance(self._model, AbsorbedModel):
            return None
        if len(self._model.factor_names) > 1:
            return (
                "leverages are known for one column of absorb: pass the others as categorical "
                "columns of X"
            )
        return "each member has its own effects, so ask one: fits[i]" if self.shape else None

    def _of_rows(self, sites: Sites, value: PerFit) -> Floats:
        return sites.by_row(np.asarray(value)[..., None])

    def _linearised(
        self, residuals: Floats, means: Floats, roots: Floats | None
    ) -> tuple[Floats, Floats]:
        """The residuals and the roots of the weights in a family's least-squares problem."""
        details = self._solution.details
        if details.link is None:
            y, weights = means + residuals, np.nan_to_num(1 if roots is None else roots**2)
            means = resolvable_means(str(details.family), y, weights * ~np.isnan(y), means)
        slopes = slope_of(details.link, means)
        own = slopes / np.sqrt(variance_of(str(details.family), means))
        return residuals / slopes, own if roots is None else own * roots

    def _weigh(
        self, sites: Sites, residuals: Floats, norms: Floats, roots: Floats | None
    ) -> tuple[Floats, Floats]:
        """The residuals over their noise, and the leverages."""
        scale = self._of_rows(sites, self._solution.root_scale)
        roots = scale if roots is None else np.where(roots > 0, roots * scale, np.nan)
        leverage = norms * roots
        leverage *= leverage
        if np.isnan(residuals.sum()):
            leverage[np.isnan(residuals)] = np.nan
        return residuals * (roots / self._of_rows(sites, self._unit_noise)), leverage

    def _influence(
        self, sites: Sites, residuals: Floats, leverage: Floats
    ) -> tuple[Floats, Floats]:
        """The studentized residuals, and Cook's distances."""
        slack = 1 - leverage
        slack[slack < _LEAST_SLACK] = np.nan
        squares = residuals * residuals
        squares /= slack
        cooks = squares * leverage
        cooks /= slack
        cooks /= self._of_rows(sites, self.rank)
        if not self._knows_noise:  # then the other points' share of the noise joins the slack
            dof = self._of_rows(sites, self.dof)
            slack *= np.maximum(np.subtract(dof, squares, squares), 0, out=squares)
            slack /= np.where(dof > 1, dof - 1, np.nan)
        return np.divide(residuals, np.sqrt(slack, slack), slack), cooks

    def _check_own_points(self, total: PerFit) -> None:
        """The leverages of a fit's own points add up to its rank."""
        if np.any(
            (np.asarray(self.status) == 0) & (np.abs(total - self.rank) > 1e-3 * (1 + self.rank))
        ):
            raise ValueError(
                "this needs the points that were fitted, all of them, with their weights"
            )


def _norms_with_effects(
    model: AbsorbedModel, sites: Sites, residuals: Floats, roots: Floats | None
) -> Floats:
    """A row sways its own effect by its share of the weight, and the slopes from its mean."""
    points, found = sites.points, sites.solution
    assert isinstance(points, LabelledPoints)
    weights = np.nan_to_num(0 * residuals + (1 if roots is None else roots * found.root_scale) ** 2)
    codes, spreads = points.factors[0].codes.clip(0), model.inner.spreads(found, points.inner)
    totals = np.bincount(codes, weights)[codes]
    squares = 1 / totals
    for column in np.nan_to_num(spreads).T:
        squares += (column - np.bincount(codes, weights * column)[codes] / totals) ** 2
    return np.sqrt(squares)


def _filled(values: Floats) -> Floats:
    return np.ma.filled(values, np.nan) if hasattr(values, "mask") else values


def _durbin_watson(residuals: Floats) -> Floats:
    """Over the points that were used, in their order."""
    is_gap = np.isnan(residuals)
    if is_gap.any():
        order = np.argsort(is_gap, axis=-1, kind="stable")
        residuals = np.take_along_axis(residuals, order, axis=-1)
        steps, residuals = np.nan_to_num(np.diff(residuals)), np.nan_to_num(residuals)
    else:
        steps = np.diff(residuals)
    return np.einsum("...i,...i", steps, steps) / np.einsum("...i,...i", residuals, residuals)
