"""compare"""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from lsqcore._errors import Status
from lsqcore._results.fit import Fit
from lsqcore._results.hypotheses import WaldTest
from lsqcore._results.reports import Report, Section, number
from lsqcore._storage import read_only
from lsqcore._types import Floats, PerFit

_STATISTICS = {
    "nobs": "observations",
    "rank": "terms",
    "r2": "R-squared",
    "rmse": "RMSE",
    "reduced_chi2": "reduced chi-square",
    "deviance": "deviance",
    "aic": "AIC",
    "bic": "BIC",
}
_MOST_TERMS = 50


class Comparison(Report):
    """The table that `compare` gives, with its numbers."""

    #: One for each fit, before any batch axes. NaN for a fit without a likelihood.
    aic: Floats
    bic: Floats
    #: By (smaller, larger), the positions of two nested fits: the test of the larger's extra terms.
    tests: dict[tuple[int, int], WaldTest]


def compare(*fits: Fit) -> Comparison:
    """A table of fits of the same data side by side, with the F test of each nested pair.

    Linear fits are nested if one has the other's terms and more. Curves are if they have one model,
    and one holds or shares more of its parameters. A test uses the larger fit's `cov`. With a
    family and classic errors, it is the test of the likelihood ratio. Further absorbed effects are
    tested only with classic errors.

    Args:
        *fits: Two or more.

    Returns:
        Text like a summary, with the attributes `aic`, `bic` and `tests`. For many fits these hold
        every member's, and the table shows medians. Sharing has one test for all the curves.

    Raises:
        TypeError: For anything but two or more fits.
        ValueError: If they are not of the same points.

    Examples:
        >>> x, y = [0, 1, 2, 3, 4], [0.1, 0.9, 4.2, 8.8, 16.1]
        >>> table = lsq.compare(lsq.polyfit(x, y, 1), lsq.polyfit(x, y, 2))
        >>> bool(table.tests[0, 1].pvalue < 0.01)
        True
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise TypeError("compare takes two or more fits, as separate arguments")
    fits, tests = tuple(getattr(fit, "parts", fit) for fit in fits), {}  # those of complex ones
    for i, j in combinations(range(len(fits)), 2):
        _check_same_data(fits[i], fits[j], f"fits {i} and {j}")
        for small, large in (i, j), (j, i):
            if (found := _test_if_nested(fits[small], fits[large])) is not None:
                tests[small, large] = found
    table = Comparison.of([_section(fits, tests)])
    unknown = np.full(fits[0].shape, np.nan)
    table.aic, table.bic = (
        read_only(np.array([getattr(fit, name, unknown) for fit in fits]))
        for name in ("aic", "bic")
    )
    table.tests = tests
    return table


def _total(fit: Fit) -> PerFit:
    return np.ldexp(np.sqrt(fit._solution.tss), fit._residual_exponent)


def _check_same_data(a: Fit, b: Fit, which: str) -> None:
    if a.shape != b.shape:
        raise ValueError(f"{which} have different members, {a.shape} and {b.shape}")
    both = (np.asarray(a.status) == 0) & (np.asarray(b.status) == 0)
    if np.any(both & (a.nobs != b.nobs)):
        raise ValueError(
            f"{which} used different numbers of rows, so their statistics do not compare"
        )
    is_alike = a._solution.weighting == b._solution.weighting
    differs = np.abs(_total(a) - _total(b)) > 1e-6 * _total(a)
    if is_alike and np.any(both & differs & (a._explains_mean == b._explains_mean)):
        raise ValueError(
            f"{which} are of different values or weights, so their statistics do not compare"
        )


def _test_if_nested(small: Fit, large: Fit) -> WaldTest | None:
    ours, theirs = small._solution, large._solution
    if ours.root is None or theirs.root is None or not hasattr(large, "tvalues"):
        return None
    if (
        ours.weighting != theirs.weighting
        or ours.details.family != theirs.details.family
        or (ours.details.has_offset is None) != (theirs.details.has_offset is None)
        or len({own.details.loss or "squared" for own in (ours, theirs)}) > 1
    ):
        return None
    if ours.details.shared or theirs.details.shared:
        return _test_of_sharing(small, large)
    if not np.any(small.rank < large.rank):
        return None
    has_likelihood = theirs.robust_noise is None or theirs.details.family is not None
    is_plain = has_likelihood and theirs.classic_root is None
    if _factors(small) != _factors(large):
        return _test_of_effects(small, large) if is_plain else None
    if all(fit._model.is_linear or fit._model.has_parts for fit in (small, large)):
        for extra in _extra_terms(small, large):
            if (found := _test_terms(small, large, extra, is_plain)) is not None:
                return found
        return None
    held = small._held, large._held
    is_same = not small._model.is_linear and small._model.is_same_function(large._model)
    if not is_same or np.any(held[1] & ~(held[0] & (small.coef == large.coef))):
        return None
    if is_plain:
        return _test_of_sums(small, large)
    freed = np.flatnonzero(held[0] & ~held[1]) if not small.shape else ()
    return large.test(np.eye(len(large.coef))[freed], small.coef[freed]) if len(freed) else None


def _factors(fit: Fit) -> tuple[str, ...]:
    return tuple(sorted(getattr(fit._model, "factor_names", ())))


def _test_of_effects(small: Fit, large: Fit) -> WaldTest | None:
    """Of a fit that absorbs more columns, together with any more terms that it has."""
    slopes = set(small.names[small._model.has_intercept :])
    is_within = set(_factors(small)) < set(_factors(large)) and slopes <= set(large.names)
    if not (is_within and hasattr(large, "loglik") and large._solution.held is None):
        return None
    cost = "deviance" if large._solution.details.family else "rss"
    is_worse = np.any(getattr(large, cost) > getattr(small, cost) * (1 + 1e-9))
    return None if is_worse else _test_of_sums(small, large)


def _test_of_sharing(small: Fit, large: Fit) -> WaldTest | None:
    """One test for all the curves together, of a fit that shares more of their parameters."""
    ours, theirs = (set(fit._solution.details.shared or ()) for fit in (small, large))
    if not (ours > theirs and small._model.is_same_function(large._model)):
        return None
    for fit in small, large:
        details, is_whole = fit._solution.details, np.all(fit.status == Status.OK)
        is_whole &= details.n_sharing in (None, np.size(fit.rss))
        if not is_whole or details.loss or details.family or details.cov:
            return None
    if np.any(large._held & ~(small._held & (small.coef == large.coef))):
        return None
    low, high = (
        int(np.sum(fit.dof))
        - int(np.sum(~fit._held[..., [*shared]].all(tuple(range(len(fit.shape))))))
        for fit, shared in ((large, theirs), (small, ours))
    )
    if (count := high - low) < 1:
        return None
    from scipy import special

    gain = np.maximum(np.sum(small.rss) - np.sum(large.rss), 0)
    if large._knows_sigma:
        return WaldTest(gain, special.chdtrc(count, gain), count)
    with np.errstate(all="ignore"):
        ratio = gain / count / np.sum(large.rss) * low
    return WaldTest(ratio, special.fdtrc(count, low, ratio), (count, low))


def _extra_terms(small: Fit, large: Fit) -> list[list[int]]:
    """The ways in which the larger could hold the smaller's terms. A lone column has no number."""
    renamed = [["x0" if name == "x" else name for name in small.names]]
    return [
        [j for j, name in enumerate(large.names) if name not in names]
        for names in map(set, [small.names, *renamed])
        if names <= set(large.names)
    ]


def _test_terms(small: Fit, large: Fit, extra: list[int], is_plain: bool) -> WaldTest | None:
    """Equal names are equal columns only if leaving the others out costs what it did."""
    found = large._solution
    if not extra:  # the smaller has constraints
        return (
            _test_of_sums(small, large)
            if is_plain
            and hasattr(large, "loglik")
            and found.held is None
            and _is_within(small, large)
            else None
        )
    if is_plain and found.details.family:
        is_worse = large.deviance > small.deviance * (1 + 1e-9)
        has_other_effects = bool(_factors(large)) and np.any(large.rank - small.rank > len(extra))
        return None if np.any(is_worse) or has_other_effects else _test_of_sums(small, large)
    rows = np.equal.outer(extra, np.arange(len(large.names))).astype(float)
    try:
        if found.robust_noise is None and found.details.first_stage_f is None:
            classic = replace(found, root=large._classic_root, test_dof=None)
            implied = type(large)._of(large._model, classic).test(rows).statistic
            by_sums = _test_of_sums(small, large)
            if np.any(np.abs(implied - by_sums.statistic) > 1e-5 * (1 + implied)):
                return None
        return large.test(rows)
    except ValueError:  # they are collinear or held
        return None


def _is_within(small: Fit, large: Fit) -> bool:
    if small.shape or (small._solution.held is None and small.rank == len(small.coef)):
        return False
    try:
        implied = large.test(np.eye(len(large.coef)), small.coef).statistic
    except ValueError:
        return False
    by_sums = _test_of_sums(small, large)
    scale = 1 if large._test_dof is None else len(large.coef) / (large.rank - small.rank)
    return bool(np.isclose(implied * scale, by_sums.statistic, rtol=1e-5, atol=1e-5))


def _test_of_sums(small: Fit, large: Fit) -> WaldTest:
    count = large.rank - small.rank
    with np.errstate(all="ignore"):
        if large._solution.details.family:
            squares = np.maximum(small.deviance - large.deviance, 0) / large.scale
        else:
            gain = np.maximum(small.rss - large.rss, 0)
            squares = gain if large._knows_sigma else gain / large.rss * large.dof
        pvalue = read_only(large._tail(squares, count))
        if large._knows_noise:
            return WaldTest(read_only(squares), pvalue, count)
        return WaldTest(read_only(squares / count), pvalue, (count, large.dof))


def _typical(value: Any, digits: int = 6) -> str:
    if np.ndim(value):
        known = value[~np.isnan(value)]
        value = np.median(known) if known.size else np.nan
    return number(value, digits)


def _section(fits: tuple[Fit, ...], tests: dict[tuple[int, int], WaldTest]) -> Section:
    rows = [["", *(f"[{i}]" for i in range(len(fits)))]]
    listed = [fit if len(fit.names) <= _MOST_TERMS else None for fit in fits]
    for name in dict.fromkeys(name for fit in listed if fit is not None for name in fit.names):
        places = [
            fit.names.index(name) if fit is not None and name in fit.names else None
            for fit in listed
        ]
        cells = [
            ("", "") if j is None else _estimate(fit, j)
            for fit, j in zip(fits, places, strict=True)
        ]
        rows += [[name, *(cell[0] for cell in cells)], ["", *(cell[1] for cell in cells)]]
    for name, label in _STATISTICS.items():
        rows.append(
            [label, *(_typical(getattr(fit, name)) if hasattr(fit, name) else "" for fit in fits)]
        )
    notes = [
        f"[{i}] {_describe(fit)}" + ("" if own is not None else ", with too many terms to list")
        for i, (fit, own) in enumerate(zip(fits, listed, strict=True))
    ]
    for (small, large), (statistic, pvalue, dof) in tests.items():
        name = (
            f"F({_typical(dof[0])}, {_typical(dof[1])})"
            if isinstance(dof, tuple)
            else f"chi-square({_typical(dof)})"
        )
        notes.append(
            f"[{large}] against [{small}]: {name} = {_typical(statistic, 4)}, "
            f"p = {_typical(pvalue, 3)}"
        )
    notes.append("Standard errors are in brackets.")
    title = f"Fits of {fits[0]._model.schema.target}" + ", by their median members" * bool(
        fits[0].shape
    )
    return Section(title, rows[:1] + [row for row in rows[1:] if any(row[1:])], [], notes)


def _describe(fit: Fit) -> str:
    """With what most often sets the columns of such a table apart."""
    details, parts = fit._solution.details, [fit._title]
    parts += ["by two stages"] * (details.first_stage_f is not None)
    parts += [f"absorbing {' and '.join(_factors(fit))}"] * bool(_factors(fit))
    parts += [f"with {details.cov} errors"] * (details.cov not in (None, "classic"))
    return ", ".join(parts)


def _estimate(fit: Fit, j: int) -> tuple[str, str]:
    error = f"({_typical(fit.stderr[..., j][()], 3)})" if hasattr(fit, "stderr") else ""
    return _typical(fit.coef[..., j][()]), error
