"""A fit as a table, for terminals and notebooks."""

import html
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lsqcore._errors import Status

if TYPE_CHECKING:
    from lsqcore._results.fit import Fit

_MOST_MEMBERS = 6
_MOST_TERMS = 200
_STATISTICS = {
    "nobs": "observations",
    "dof": "degrees of freedom",
    "r2": "R²",
    "r2_adj": "adjusted R²",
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


class _Section(NamedTuple):
    title: str
    #: Starts with the headings.
    terms: list[list[str]]
    statistics: list[tuple[str, str]]
    notes: list[str]


class Summary(str):
    """Text that shows without quotes, and as an HTML table in a notebook."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def summarise(fit: "Fit") -> Summary:
    title = f"{fit._model.title} of {fit._model.schema.target}"
    if not fit.shape:
        sections = [_one_fit(fit, title)]
    elif np.prod(fit.shape) <= _MOST_MEMBERS:
        sections = [_one_fit(fit[i], f"{title} {list(i)}") for i in np.ndindex(fit.shape)]
    else:
        sections = [_overview(fit, title)]
    summary = Summary("\n\n".join(map(_as_text, sections)))
    summary.html = "".join(map(_as_html, sections))
    return summary


def _number(value: float, digits: int = 6) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else f"{value:.{digits}g}"


def _rows(names: list[str], columns: dict[str, tuple[np.ndarray, int]]) -> list[list[str]]:
    rows = [["", *columns]]
    for j, name in enumerate(names[:_MOST_TERMS]):
        rows.append([name, *(_number(values[j], digits) for values, digits in columns.values())])
    if len(names) > _MOST_TERMS:
        rows.append([f"({len(names) - _MOST_TERMS:,} more)", *[""] * len(columns)])
    return rows


def _one_fit(fit: "Fit", title: str) -> _Section:
    columns, notes = {"coef": (fit.coef, 7)}, []
    if hasattr(fit, "stderr"):
        low, high = fit.conf_int().T
        columns["std err"] = fit.stderr, 4
        if hasattr(fit, "tvalues"):
            columns["z" if fit._knows_sigma else "t"] = fit.tvalues, 4
            columns["p"] = fit.pvalues, 3
        columns |= {"2.5%": (low, 5), "97.5%": (high, 5)}
    statistics = [
        (label, _number(getattr(fit, name), 3 if name == "cond" else 6))
        for name, label in _STATISTICS.items()
        if hasattr(fit, name)
    ]
    if fit._knows_sigma:
        statistics.append(("chi-square", _number(float(fit.rss))))
        notes.append("Errors come from the given sigma, and are not rescaled.")
    if fit.status != Status.OK:
        notes.append(f"Not fitted: {Status(int(fit.status)).name}.")
    elif np.any(fit._solution.undetermined) or np.any(fit._solution.held):
        notes.append("An error of nan marks a coefficient that is undetermined or on a bound.")
    return _Section(title, _rows(fit.names, columns), statistics, notes)


def _overview(fit: "Fit", title: str) -> _Section:
    fitted = fit.coef[fit.status == Status.OK]
    points = {"min": 0, "25%": 25, "median": 50, "75%": 75, "max": 100} if len(fitted) else {}
    columns = {name: (np.percentile(fitted, q, axis=0), 6) for name, q in points.items()}
    codes, counts = np.unique(fit.status, return_counts=True)
    statistics = [(Status(c).name, _number(int(n))) for c, n in zip(codes, counts, strict=True)]
    title = f"{title}: {' × '.join(map(str, fit.shape))} members"
    return _Section(title, _rows(fit.names, columns), statistics, ["Index it to see one member."])


def _align(rows: list[list[str]], left: set[int]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if j in left else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def _in_pairs(statistics: list[tuple[str, str]]) -> list[list[str]]:
    cells = [*statistics, ("", "")]
    return [[*cells[i], "", *cells[i + 1]] for i in range(0, len(statistics), 2)]


def _as_text(section: _Section) -> str:
    terms, statistics = _align(section.terms, {0}), _align(_in_pairs(section.statistics), {0, 3})
    rule = "-" * max(map(len, terms + statistics))
    return "\n".join([section.title, rule, *terms, rule, *statistics, *section.notes])


def _as_html(section: _Section) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    terms = "".join(row(cells, "td") for cells in section.terms[1:])
    statistics = "".join(row(cells, "td") for cells in _in_pairs(section.statistics))
    notes = "".join(f"<p>{html.escape(note)}</p>" for note in section.notes)
    # These classes stop notebooks from typesetting a name with dollar signs as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><caption>{html.escape(section.title)}</caption>"
        f"<thead>{row(section.terms[0], 'th')}</thead><tbody>{terms}</tbody></table>"
        f"<table>{statistics}</table>{notes}</div>"
    )
