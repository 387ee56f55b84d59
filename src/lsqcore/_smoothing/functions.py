"""smooth"""

import operator
from typing import Any, Literal, Unpack

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.robust.losses import Loss as LossKind
from lsqcore._core.robust.losses import loss_named
from lsqcore._errors import ConvergenceError, Status
from lsqcore._inputs.columns import read_array
from lsqcore._inputs.lazy import is_lazy
from lsqcore._inputs.pairing import Axis
from lsqcore._inputs.tables import Dataset, curve_data
from lsqcore._methods.options import ROW_OPTIONS, RowOptions, read_options, takes
from lsqcore._results.details import Details
from lsqcore._results.solution import Solution
from lsqcore._smoothing.baselines import find_baseline
from lsqcore._smoothing.fitting import Choice, Smoothed, choose_alphas, factors_of, fit_given
from lsqcore._smoothing.knots import Knots
from lsqcore._smoothing.results import SmoothFit, SmoothModel
from lsqcore._smoothing.reweighting import LEAST_WEIGHT, Reweighted
from lsqcore._smoothing.robust import robust_noise, smooth_robustly
from lsqcore._smoothing.samples import Samples, read_samples
from lsqcore._solve.plain import noise_of
from lsqcore._solve.stopping import read_count, read_number
from lsqcore._types import Data, Floats, Loss

_MOST_KNOTS = 10_000_000
_MOST_ASYMMETRY = 0.2


@takes(RowOptions)
def smooth(
    x: Data,
    y: Data,
    *,
    alpha: float | Literal["cv"] = "cv",
    order: int = 2,
    knots: Data = None,
    asymmetry: float | None = None,
    loss: Loss = "squared",
    axis: Axis = 0,
    **options: Unpack[RowOptions],
) -> SmoothFit:
    """The cubic spline f that minimises sum(weights * residuals²) + alpha * integral(f''(x)²).

    Args:
        x: Numbers or dates, in any order, with repeats and gaps.
        y: One value for each. More dimensions hold several series, with samples along `axis`.
        alpha: A positive number; or "cv", which chooses one for each series by generalised
            cross-validation.
        order: The derivative that is penalised: 1, 2 or 3.
        knots: How many, or where. By default there are enough that they do not shape the curve.
        asymmetry: Fits the baseline under peaks. It is the share of pure noise that may pass for a
            peak, such as 0.02. For dips, pass 1 less that.
        loss: "huber" limits the pull of outliers, and "tukey" ignores them.
        axis: The axis of `y` that holds the samples, or for an xarray its name.

    Returns:
        The fit, with `alpha`, `knots`, and as `rank` its effective number of terms.

    Raises:
        ValueError: For a value that is not finite, or no more distinct x than `order`.
        ConvergenceError: If the weights of a loss or a baseline do not settle.

    Examples:
        >>> lsq.smooth([0, 1, 2, 3], [1, 3, 5, 7])(1.5).round(6).item()
        4.0
    """
    for name in options.keys() - ROW_OPTIONS:
        raise TypeError(f"smooth() got an unexpected keyword argument {name!r}")
    rows, kind = read_options("smooth", options)[0], loss_named(loss)
    given = None if isinstance(alpha, str) and alpha == "cv" else _read_alpha(alpha)
    if (order := read_count(order, "order")) > 3:
        raise ValueError(f"order must be 1, 2 or 3, since the pieces are cubic, not {order}")
    if asymmetry is not None:
        asymmetry = _read_asymmetry(asymmetry, kind)
    if is_lazy(x, y, rows.weights, rows.sigma):
        raise TypeError(
            "smooth needs its data in memory: compute it first, or map smooth over blocks of series"
        )
    data = curve_data(x, y, rows, axis, True).in_order()
    is_plain = given is not None and asymmetry is None and kind == LossKind.SQUARED
    for trusts_y in (is_plain, False):
        samples = read_samples(data, order, trusts_y)
        ladder = Knots(samples, order, _read_knots(knots, data.table, samples))
        alphas = None if given is None else _scaled(given, samples, ladder)
        samples, fit, reweighted, choice = _solve(samples, ladder, alphas, kind, asymmetry)
        if not trusts_y or (fit.sums[:, 1].min() > 1e-250 and fit.sums.max() < 1e250):
            break
    found = _as_solution(data, samples, fit, reweighted, choice, kind, order)
    if given is not None:
        found = found.adding(alpha=np.broadcast_to(given, data.batch))
    model = SmoothModel(data.table.schema, np.asarray(fit.smoother.spline.breaks), order, asymmetry)
    result = SmoothFit._of(model, found)
    if reweighted is not None and not data.batch and not reweighted.converged.all():
        raise ConvergenceError("the weights did not settle", result)
    return result


def _solve(
    samples: Samples, knots: Knots, alphas: Floats | None, loss: LossKind, asymmetry: float | None
) -> tuple[Samples, Smoothed, Reweighted | None, Choice | None]:
    if asymmetry is not None:
        found = find_baseline(samples, knots, alphas, asymmetry)
        return samples, found.fit, found, None
    if loss != LossKind.SQUARED:
        samples, found, choice = smooth_robustly(samples, knots, alphas, loss)
        return samples, found.fit, found, choice
    if alphas is not None:
        return samples, fit_given(samples, knots, alphas), None, None
    choice = choose_alphas(samples, knots)
    return samples, fit_given(samples, knots, choice.alphas), None, choice


def _read_alpha(alpha: Any) -> float:
    if isinstance(alpha, str):
        raise ValueError(f"alpha must be a positive number or 'cv', not {alpha!r}")
    return read_number(alpha, "alpha", False)


def _read_asymmetry(asymmetry: Any, loss: LossKind) -> float:
    share = read_number(asymmetry, "asymmetry", False)
    if not 1e-15 < min(share, 1 - share) <= _MOST_ASYMMETRY:
        raise ValueError(
            f"asymmetry must lie above 0 and up to 0.2 for peaks, or from 0.8 to below 1 "
            f"for dips, not {share}"
        )
    if loss != LossKind.SQUARED:
        raise ValueError("asymmetry is itself a loss: pass it, or loss")
    return share


def _read_knots(knots: Data, table: Table, samples: Samples) -> int | Floats | None:
    if knots is None:
        return None
    if np.ndim(knots) == 0:
        if not 2 <= read_count(knots, "a number of knots") <= _MOST_KNOTS:
            raise ValueError(
                f"a number of knots must lie between 2 and {_MOST_KNOTS:,}, not {knots}"
            )
        return operator.index(knots)
    source = read_array(knots, "knots", table.schema.unit_of(0))._replace(
        origin=table.inputs[0].origin
    )
    if source.values.ndim != 1:
        raise ValueError("knots must be a number of knots, or a list of positions")
    values, is_masked = Table([source]).read(0, len(source.values))
    if is_masked.any() or not np.isfinite(values).all():
        raise ValueError("knots must be finite")
    return values[:, 0] * samples.x_scale


def _alpha_exponent(samples: Samples, order: int) -> int:
    """From the user's alpha to that of the scaled samples, as a power of two."""
    return round((2 * order - 1) * np.log2(samples.x_scale) + 2 * np.log2(samples.root_scale))


def _scaled(alpha: float, samples: Samples, knots: Knots) -> Floats:
    with np.errstate(over="ignore"):
        return knots.in_range(np.ldexp(alpha, _alpha_exponent(samples, knots.order)))


def _log_sums(weights: Floats) -> Floats:
    """Of those above zero, a few rows at a time, which keeps them in the cache."""
    step = max(2**15 // weights.shape[1], 1)
    parts = (weights[i : i + step] for i in range(0, len(weights), step))
    return np.concatenate([np.log(part + (part == 0)).sum(axis=1) for part in parts])


def _as_solution(
    data: Dataset,
    samples: Samples,
    fit: Smoothed,
    reweighted: Reweighted | None,
    choice: Choice | None,
    loss: LossKind,
    order: int,
) -> Solution:
    table, scales, weights = data.table, samples.target_scales, samples.weights
    status = np.where(samples.is_fitted, Status.OK, Status.TOO_FEW_ROWS)
    if reweighted is not None and data.batch:
        status = np.where(reweighted.converged | ~samples.is_fitted, status, Status.NOT_CONVERGED)

    has_failures, batch = status.any(), data.batch

    def laid_out(values: Any, missing: Any = np.nan, may_share: bool = False) -> Any:
        if has_failures:
            values = np.where(np.expand_dims(status, tuple(range(1, values.ndim))), missing, values)
        if len(values) < len(scales):
            return values[0] if may_share else np.broadcast_to(values[0], batch + values.shape[1:])
        return values.reshape(batch + values.shape[1:])

    with np.errstate(over="ignore"):
        exponent = -_alpha_exponent(samples, order)
        details = {"alpha": laid_out(np.ldexp(fit.alphas, exponent)), "n_rows": table.n_rows}
        details["scaled_alpha"] = laid_out(fit.alphas)
        if choice is not None:
            details["cv_alphas"] = laid_out(np.ldexp(choice.candidates, exponent))
            details["cv_errors"] = laid_out(choice.errors / scales[:, None] / scales[:, None])
    (rss, tss), noise = fit.sums.T, None
    if reweighted is not None:
        is_robust = loss != LossKind.SQUARED
        with np.errstate(over="ignore"):
            residuals = samples.weighed(fit.smoother.residuals(samples.y, fit.coef))
            means = np.vecdot(samples.y, weights) / samples.totals
            spread = samples.weighed(samples.y - means[:, None])
            rss, tss = np.vecdot(residuals, residuals), np.vecdot(spread, spread)
        noise = laid_out(
            (robust_noise(samples, reweighted, loss) if is_robust else reweighted.scale) / scales
        )
        by_row = np.zeros((len(scales), table.n_rows))
        by_row[:, samples.rows] = (
            reweighted.weights * (reweighted.weights > 2 * LEAST_WEIGHT) * (weights > 0)
        )
        details["weights"], details["loss"] = laid_out(by_row, 0), loss.name.lower()
        details["scale"] = laid_out(reweighted.scale / scales / samples.root_scale)
        details["n_iter"], details["converged"] = (
            laid_out(reweighted.n_iter, 0),
            laid_out(reweighted.converged, False),
        )
    logs = np.zeros(1) if table.weights is None and data.noise is None else _log_sums(weights)
    weighting, common_noise = noise_of(table) if data.noise is None else (int(data.noise[1]), None)
    root: Any = None if fit.factors is None else laid_out(fit.factors, may_share=True)
    found = Solution(
        coef=laid_out(fit.coef / scales[:, None] if (scales != 1).any() else fit.coef),
        root=root,
        rank=laid_out(fit.edf),
        rss=laid_out(rss),
        tss=laid_out(tss),
        nobs=laid_out(samples.nobs, 0),
        weight_sum=laid_out(samples.totals),
        log_weight_sum=laid_out(logs),
        robust_noise=noise,
        status=status.reshape(batch),
        target_scale=scales.reshape(batch),
        root_scale=samples.root_scale,
        scales=np.array([samples.x_scale]),
        origins=np.array([table.inputs[0].origin]),
        weighting=weighting,
        common_noise=common_noise,
        axis=data.axis,
        details=Details(**details),
    )
    if fit.factors is not None:
        return found
    problem = fit.smoother, fit.weights, fit.alphas
    return found.deferring_root(lambda: laid_out(factors_of(*problem)))
