"""What a fit's summary says."""

from typing import TYPE_CHECKING

import numpy as np

from lsqcore._core.data.table import Weighting
from lsqcore._errors import Status
from lsqcore._inputs import units
from lsqcore._results.reports import Report, Section, number
from lsqcore._types import Array

if TYPE_CHECKING:
    from lsqcore._results.fit import Fit

_MOST_MEMBERS = 6
#: A categorical column with more terms than this shows only its first few.
_MOST_LEVELS, _FIRST_LEVELS = 100, 10
#: Past this many terms, statistics that decompose the covariance would take seconds.
_MOST_TERMS = 1000
_STRONG_CORRELATION, _MOST_CORRELATIONS = 0.9, 10
_STATISTICS = {
    "nobs": "observations",
    "dof": "degrees of freedom",
    "r2": "R-squared",
    "r2_adj": "adjusted R-squared",
    "fvalue": "F statistic",
    "f_pvalue": "p of F",
    "chi2": "chi-square",
    "reduced_chi2": "reduced chi-square",
    "deviance": "deviance",
    "null_deviance": "null deviance",
    "pearson_chi2": "Pearson chi-square",
    "loglik": "log-likelihood",
    "rmse": "RMSE",
    "residual_std": "residual std",
    "aic": "AIC",
    "bic": "BIC",
    "cond": "condition number",
    "alpha": "alpha",
    "scale": "robust scale",
    "n_iter": "iterations",
    "converged": "converged",
}
_DECOMPOSING, _ROUGH = ("fvalue", "f_pvalue", "cond"), ("f_pvalue", "cond")


def summarise(fit: "Fit", level: float, most_terms: int | None = None) -> Report:
    title = f"{fit._title} of {fit._model.schema.target}"
    shown = _shown_terms(fit, most_terms)
    if not fit.shape:
        return Report.of([_one_fit(fit, title, level, shown)])
    if not 0 < np.prod(fit.shape) <= _MOST_MEMBERS:
        return Report.of([_overview(fit, title, shown)])
    axes = [labels for _, labels in fit._labels()]

    def name(index: tuple[int, ...]) -> str:
        return ", ".join(
            str(i if own is None else own[i]) for own, i in zip(axes, index, strict=True)
        )

    members = np.ndindex(fit.shape)
    return Report.of([_one_fit(fit[i], f"{title} [{name(i)}]", level, shown) for i in members])


def _shown_terms(fit: "Fit", most: int | None) -> list[int | str]:
    """The terms to list, and in place of those left out, what they are."""
    model, hidden = fit._model, dict[int, str]()
    for name, levels in model.schema.levels.items():
        if len(levels) > _MOST_LEVELS:
            own = [
                j
                for j, term in enumerate(model.names)
                if term.startswith(f"{name}[") and term.endswith("]")
            ][_FIRST_LEVELS:]
            hidden |= dict.fromkeys(own, "") | dict.fromkeys(
                own[:1], f"({len(own):,} more of {name})"
            )
    shown = [hidden.get(j, j) for j in range(model.n_listed)]
    shown = [term for term in shown if term != ""]
    if most is not None and len(shown) > most:
        return [*shown[:most], f"({len(shown) - most:,} more in summary())"]
    return shown


def _rows(
    names: list[str], shown: list[int | str], columns: dict[str, tuple[Array, int]]
) -> list[list[str]]:
    rows = [
        [j, *[""] * len(columns)]
        if isinstance(j, str)
        else [names[j], *(number(values[j], digits) for values, digits in columns.values())]
        for j in shown
    ]
    return [["", *columns], *rows] if rows else []


def _one_fit(fit: "Fit", title: str, level: float, shown: list[int | str]) -> Section:
    columns, found = {"coef": (fit.coef, 7)}, fit._solution
    if shown and hasattr(fit, "stderr"):
        low, high = fit.conf_int(level).T
        with np.errstate(all="ignore"):  # enough digits to tell an interval's ends apart
            digits = 2 + np.log10(np.abs(fit.coef) / (high - low))
        digits = int(np.ceil(digits[digits < 12].max(initial=5)))
        columns["coef"] = fit.coef, max(digits, 7)
        columns["std err"] = fit.stderr, 4
        if hasattr(fit, "tvalues"):
            columns["z" if fit._test_dof is None else "t"] = fit.tvalues, 4
            columns["p"] = fit.pvalues, 3
        columns |= {
            f"{50 - 50 * level:.8g}%": (low, digits),
            f"{50 + 50 * level:.8g}%": (high, digits),
        }
    rows = _rows(fit.names, shown, columns)
    held = fit._held
    for row, j in zip(rows[1:], shown, strict=True):
        for mark, flags in ("undetermined", found.undetermined), ("held", held):
            if flags is not None and not isinstance(j, str) and flags[j] and len(row) > 2:
                row[2:] = [mark, *[""] * (len(row) - 3)]
    statistics = [
        (label, number(getattr(fit, name), 3 if name in _ROUGH else 6))
        for name, label in _statistics_of(fit).items()
        if (name not in _DECOMPOSING or len(fit.coef) <= _MOST_TERMS)
        and not np.isnan(getattr(fit, name, np.nan))
    ]
    notes = _method(fit)
    if held.any():
        notes.append(
            "A held coefficient is fixed, on a bound or set by constraints, and has no error."
        )
    if fit.status != Status.OK:
        notes.append(f"Not fitted: {Status(int(fit.status)).name}.")
    elif shown and not fit._model.is_linear and hasattr(fit, "corr"):
        notes += _correlations(fit)
    return Section(title, rows, statistics, notes)


def _statistics_of(fit: "Fit") -> dict[str, str]:
    is_family = fit._solution.details.family is not None
    labels = _STATISTICS | ({"scale": "dispersion"} if is_family else {})
    hidden = ("r2_adj", "residual_std") if is_family else ("loglik",)
    return {name: label for name, label in labels.items() if name not in hidden}


def _method(fit: "Fit") -> list[str]:
    """How it was fitted, wherever that is not plain least squares on all the rows."""
    found, schema, details = fit._solution, fit._model.schema, fit._solution.details
    notes = []
    if details.loss not in (None, "squared"):
        notes.append(f"Loss: {details.loss}.")
    if details.family is not None:
        link = f"{details.link} link" if details.link else "with the curve as its mean"
        offset = "" if details.has_offset is None else ", with an offset"
        notes.append(f"Family: {details.family}, {link}{offset}.")
    if _is_overdispersed(fit):
        notes.append(
            f"y varies {number(fit.pearson_chi2 / fit.dof, 3)} times as much as the family allows, "
            "so these errors are too small: use cov='hc1'."
        )
    if details.cov not in (None, "classic"):
        sizes = {"lags": details.lags, "clusters": details.n_clusters}
        extra = [
            f"{' and '.join(map(number, np.ravel(n)))} {name}"
            for name, n in sizes.items()
            if n is not None and not fit.shape
        ]
        notes.append(f"Errors: {', '.join([details.cov, *extra])}.")
    if found.effective_nobs is not None:
        notes.append("Rows fade with age, and each counts as the share of its weight that is left.")
    if found.weighting == Weighting.WEIGHTS:
        kind = "weights, which count as repeats" if fit._knows_noise else "relative weights"
        notes.append(f"The rows have {kind}.")
    elif fit._knows_sigma:
        given = "sigma and sigma_x" if details.errors == "sigma_x" else details.errors or "sigma"
        is_known = (
            found.root is not None and found.classic_root is None and found.robust_noise is None
        )
        notes.append(
            f"Errors come from the given {given}, and are not rescaled."
            if is_known
            else f"The rows are weighted by the given {given}."
        )
    if details.n_rows is not None and (count := int(np.sum(details.n_rows - fit.nobs))) > 0:
        among = "in all" if fit.shape else f"of {int(details.n_rows):,}"
        causes = "missing, masked or of zero weight"
        if found.effects is not None:
            causes = "missing, masked, of zero weight or fitted exactly by their effects"
        notes.append(f"Rows left out as {causes}: {count:,} {among}.")
    if details.first_stage_f is not None:
        strengths = "" if fit.shape else ", ".join(number(f, 4) for f in details.first_stage_f)
        notes.append("Two-stage least squares." + f" First-stage F: {strengths}." * bool(strengths))
    if details.shared:
        notes.append(
            f"Shared by all the curves: {', '.join(fit.names[j] for j in details.shared)}."
        )
    if not np.any(fit._explains_mean) and np.any(found.tss > 0):
        notes.append("The terms hold no constant: R-squared measures variation from zero.")
    for name, unit in zip(schema.variables, schema.units, strict=False):
        if unit in units.TIMES and unit != units.ANY:
            since = "" if unit == units.DURATION else " since 1970"
            notes.append(f"{name} counts in seconds{since}, so slopes are per second.")
        elif units.is_physical(unit):
            notes.append(f"{name} is in {units.symbol(unit)}.")
    if symbol := units.symbol(schema.target_unit):
        notes.append(f"{schema.target} is in {symbol}.")
    return notes + fit._model.notes(found)


def _is_overdispersed(fit: "Fit") -> bool:
    """By a fifth at least, and by four of the chi-square's standard deviations."""
    details = fit._solution.details
    if fit.shape or details.family not in ("poisson", "binomial") or details.cov != "classic":
        return False
    if details.family == "binomial" and fit._solution.weighting == Weighting.UNWEIGHTED:
        return False  # a yes or no cannot be
    return bool(fit.dof > 0 and fit.pearson_chi2 / fit.dof > 1 + max(0.2, 4 * (2 / fit.dof) ** 0.5))


def _correlations(fit: "Fit") -> list[str]:
    corr, names = np.triu(np.nan_to_num(fit.corr), 1), fit.names
    pairs = sorted(
        np.argwhere(np.abs(corr) > _STRONG_CORRELATION).tolist(), key=lambda at: -abs(corr[*at])
    )
    notes = [
        f"{names[i]} and {names[j]} are strongly correlated: {corr[i, j]:.4f}." for i, j in pairs
    ]
    if len(notes) > _MOST_CORRELATIONS:
        notes[_MOST_CORRELATIONS:] = [
            f"So are {len(notes) - _MOST_CORRELATIONS:,} more pairs: see corr."
        ]
    return notes


def _overview(fit: "Fit", title: str, shown: list[int | str]) -> Section:
    fitted = np.ma.masked_invalid(fit.coef[fit.status == Status.OK][:, : fit._model.n_listed])
    points = {"min": 0, "25%": 25, "median": 50, "75%": 75, "max": 100} if fitted.size else {}
    known = (column.compressed() for column in fitted.T)
    levels = np.transpose(
        [np.percentile(own if own.size else np.nan, [*points.values()]) for own in known]
    )
    columns = {name: (values, 6) for name, values in zip(points, levels, strict=False)}
    codes, counts = np.unique(fit.status, return_counts=True)
    statistics = [(Status(c).name, number(n)) for c, n in zip(codes, counts, strict=True)]
    title = f"{title}: {' x '.join(map(str, fit.shape))} members"
    notes = [*_method(fit), "Index it to see one member."]
    return Section(title, _rows(fit.names, shown, columns), statistics, notes)
