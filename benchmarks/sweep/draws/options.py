"""A draw for each cell of the table in docs/options.md, beside an expert's NumPy."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.polynomial import polyval
from scipy import optimize, sparse, special

import lsqcore as lsq
from benchmarks.harness import Contest
from benchmarks.sweep import expert
from benchmarks.sweep.draw import Draw, contest, floats

Array = np.ndarray


def as_it_is(values: Array) -> Array:
    return values


@dataclass
class Layout:
    """One call's data. Values by row have the shape `rows`, and `y` may have one more axis."""

    call: Callable[..., lsq.Fit]
    y: Array
    rows: tuple[int, ...]
    #: Each row's place within its member.
    places: Array
    #: What the expert does to get (..., n, p) terms, and (..., n) values from those by row.
    terms: Callable[[], Array]
    deal: Callable[[Array], Array] = as_it_is
    #: The members that the expert fits.
    members: slice = field(default_factory=lambda: slice(None))


@dataclass
class Option:
    """`solve` takes the terms, the targets, and the dealt values of the arrays among `given`."""

    given: dict[str, Any]
    solve: Callable[..., Array]
    statistic: str = "coef"
    tolerance: float = 1e-6


def with_constant(X: Array) -> Array:
    return np.concatenate([np.ones((*X.shape[:-1], 1)), X], axis=-1)


def noisy(draw: Draw, A: Array, *series: int) -> Array:
    """Of the coefficients 1, 1, -1, 1, -1 and so on."""
    signal = A @ np.r_[1, np.resize([1, -1], A.shape[-1] - 1)]
    return signal.reshape(signal.shape + (1,) * len(series)) + 0.1 * draw.normal(
        *signal.shape, *series
    )


def one_fit(draw: Draw, call: Callable[..., lsq.Fit], terms: Callable[[], Array]) -> Layout:
    n = len(A := terms())
    return Layout(call, noisy(draw, A), (n,), np.arange(n), terms)


def matrix(draw: Draw, columns: int = 100, rows: int = 60) -> Array:
    return draw.normal(*draw.shape(columns, effort=10, rows=rows, spare=20))


def fit(draw: Draw) -> Layout:
    (X,) = draw.held(matrix(draw), any_container=True)
    return one_fit(draw, partial(lsq.fit, X), lambda: with_constant(floats(X)))


def polyfit(draw: Draw) -> Layout:
    n, degree = matrix(draw, 4).shape
    (x,) = draw.held(draw.values.uniform(-1, 1, n), any_container=True)
    terms = partial(np.vander, N=degree + 1, increasing=True)
    return one_fit(draw, partial(lsq.polyfit, x, deg=degree), lambda: terms(floats(x)))


def polyfit2d(draw: Draw) -> Layout:
    x, y = draw.values.uniform(-1, 1, (2, len(matrix(draw, 1, rows=150))))
    return one_fit(
        draw,
        partial(lsq.polyfit2d, x, y, deg=2),
        lambda: np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y]),
    )


def members(draw: Draw, longest: int = 3000) -> tuple[int, int, int]:
    """How many, and the rows and columns of each."""
    rows, p = draw.shape(8, effort=20, rows=400, spare=50)
    n = draw.between(20 * p + 20, min(longest, rows // draw.growth // 2))
    draw.notes.append(f"members of {n}")
    return max(rows // n, 2), n, p


def series(draw: Draw) -> Layout:
    count, n, p = members(draw)
    X = draw.normal(n, p)
    Y = noisy(draw, with_constant(X), count)
    return Layout(
        partial(lsq.fit, X), Y, (n,), np.arange(n), lambda: with_constant(X), np.transpose
    )


def fit_stack(draw: Draw) -> Layout:
    X = draw.normal(*members(draw))
    y, places = noisy(draw, with_constant(X)), np.broadcast_to(np.arange(X.shape[1]), X.shape[:2])
    return Layout(partial(lsq.fit_stack, X), y, y.shape, places, lambda: with_constant(X))


def fit_groups(draw: Draw) -> Layout:
    """Of equal sizes and in order, which lets the expert reshape them."""
    count, n, p = members(draw)
    X, (labels, places) = draw.normal(count * n, p), np.divmod(np.arange(count * n), n)
    return Layout(
        partial(lsq.fit_groups, X, groups=labels),
        noisy(draw, with_constant(X)),
        labels.shape,
        places,
        lambda: with_constant(X).reshape(count, n, -1),
        lambda values: values.reshape(count, n),
    )


def fit_rolling(draw: Draw) -> Layout:
    count, n, p = members(draw, 300)
    X, deal = draw.normal(count + n, p), partial(sliding_window_view, window_shape=n, axis=0)
    y, call = noisy(draw, with_constant(X)), partial(lsq.fit_rolling, X, window=n)
    places = np.arange(len(y))
    return Layout(
        call, y, y.shape, places, lambda: deal(with_constant(X)).mT, deal, slice(n - 1, None)
    )


def accumulator(draw: Draw) -> Layout:
    X = matrix(draw)

    def call(y: Array, **options: Any) -> lsq.Fit:
        by_row = {name: options.pop(name) for name in {"weights", "sigma"} & set(options)}
        total, missing = lsq.Accumulator(), options.pop("missing", "raise")
        for rows in slice(len(y) // 2), slice(len(y) // 2, None):
            own = {name: values[rows] for name, values in by_row.items()}
            total.update(X[rows], y[rows], missing=missing, **own)
        return total.fit(**options)

    return one_fit(draw, call, lambda: with_constant(X))


def dask(draw: Draw) -> Layout:
    """The expert gathers the rows, which is free here and impossible where Dask is needed."""
    X = matrix(draw, rows=max(60, int(draw.budget / 1000)))
    X = da.from_array(X, (-(-len(X) // 4), -1))
    return one_fit(draw, partial(lsq.fit, X), lambda: with_constant(X.compute()))


def by_weights(draw: Draw, layout: Layout) -> Option:
    given = {"weights": draw.values.uniform(0.5, 2, layout.rows)}
    if draw.sometimes("stderr", 0.5):
        return Option(given, expert.classic_errors, "stderr")
    return Option(given, expert.weighted)


def by_sigma(draw: Draw, layout: Layout) -> Option:
    given = {"sigma": draw.values.uniform(0.5, 2, layout.rows)}
    return Option(given, lambda A, y, sigma: expert.weighted(A, y, sigma**-2))


def with_gaps(draw: Draw, layout: Layout) -> Option:
    layout.y[draw.values.random(layout.y.shape) < 0.1] = np.nan

    def solve(A: Array, y: Array) -> Array:
        kept = y == y
        return expert.solve(expert.gram(A, 1.0 * kept), expert.times(np.where(kept, y, 0), A))

    return Option({"missing": "drop"}, solve)


def robust(loss: str, draw: Draw, layout: Layout) -> Option:
    layout.y += (draw.values.random(layout.y.shape) < 0.05) * draw.normal(*layout.y.shape)
    return Option({"loss": loss}, partial(expert.reweighted, loss=loss), tolerance=0.1)


def family(name: str, has_offset: bool, draw: Draw, layout: Layout) -> Option:
    """A third of a unit of signal, whatever the number of columns."""
    given: dict[str, Any] = {"family": name}
    mean, rng = np.exp(1 + (layout.y - 1) / layout.y.std() / 3), draw.values
    if has_offset:
        given["offset"] = rng.uniform(-0.3, 0.3, layout.rows)
    if name == "binomial":
        layout.y[...] = rng.binomial(10, mean / (3 + mean)) / 10
    else:
        layout.y[...] = rng.poisson(mean) if name == "poisson" else rng.gamma(4, mean / 4)
    return Option(given, partial(expert.scoring, name), tolerance=1e-5)


def sandwich(cov: str, draw: Draw, layout: Layout) -> Option:
    given: dict[str, Any] = {"cov": cov}
    if cov == "cluster":
        given["clusters"] = layout.places % levels(draw, layout)
    if cov == "hac":
        given["lags"] = draw.choose(1, 4, 12, note="{} lags")

    def solve(A: Array, y: Array, *clusters: Array) -> Array:
        return expert.sandwich(A, y, cov, *clusters, lags=given.get("lags", 0))

    return Option(given, solve, "stderr", 1e-4)


def levels(draw: Draw, layout: Layout) -> int:
    count = draw.between(2, layout.deal(layout.places).shape[-1] // 5)
    draw.notes.append(f"{count:,} labels")
    return count


def errors_in_x(draw: Draw, layout: Layout) -> Option:
    """A plane with equal errors has a closed form. For the rest, the expert calls odrpack."""
    given, call = {"sigma": 0.1, "sigma_x": 0.02}, layout.call.func  # type: ignore[attr-defined]
    if call not in (lsq.polyfit, lsq.polyfit2d):
        return Option(given, partial(expert.total_least_squares, 0.1 / 0.02))

    def surface(at: Array, b: Array) -> Array:
        x, y = at
        return b[0] + x * (b[1] + b[3] * x + b[4] * y) + y * (b[2] + b[5] * y)

    def solve(A: Array, y: Array) -> Array:
        model, x = (polyval, A[:, 1]) if call is lsq.polyfit else (surface, A[:, 1:3].T)
        return expert.orthogonal(model, x, y, expert.weighted(A, y), **given)

    return Option(given, solve, tolerance=1e-3)


def correlated(draw: Draw, layout: Layout) -> Option:
    n = layout.rows[-1]
    matrix = sparse.diags_array([0.4, 1.0, 0.4], offsets=[-1, 0, 1], shape=(n, n), format="csr")

    def solve(A: Array, y: Array) -> Array:
        return expert.weighted(expert.whitened(0.4, A.mT).mT, expert.whitened(0.4, y))

    return Option({"noise_cov": matrix}, solve)


OPTIONS: dict[str, Callable[[Draw, Layout], Option]] = {
    "weights": by_weights,
    "sigma": by_sigma,
    'missing="drop"': with_gaps,
    **{f'loss="{loss}"': partial(robust, loss) for loss in ("huber", "tukey")},
    **{f'family="{f}"': partial(family, f, False) for f in ("poisson", "binomial", "gamma")},
    "offset": partial(family, "poisson", True),
    "bounds": lambda *_: Option({"bounds": (0, np.inf)}, expert.non_negative),
    "constraints": lambda _, layout: Option(
        {"constraints": ([1] * layout.terms().shape[-1], 1)}, partial(expert.summing_to, 1)
    ),
    **{
        f'cov="{cov}"': partial(sandwich, cov)
        for cov in ("hc0", "hc1", "hc2", "hc3", "cluster", "hac")
    },
    "sigma_x": errors_in_x,
    "noise_cov": correlated,
    "absorb": lambda draw, layout: Option(
        {"absorb": layout.places % levels(draw, layout)}, expert.absorbed
    ),
}


def linear(make_layout: Callable[[Draw], Layout], name: str, draw: Draw) -> Contest:
    layout = make_layout(draw)
    option = OPTIONS[name](draw, layout)
    by_row = [value for value in option.given.values() if isinstance(value, np.ndarray)]
    return contest(
        lambda: getattr(layout.call(layout.y, **option.given), option.statistic)[layout.members],
        {"NumPy": lambda: option.solve(layout.terms(), *map(layout.deal, (layout.y, *by_row)))},
        option.tolerance,
    )


def decay(x: Array, a: float, b: float, c: float) -> Array:
    return a * np.exp(-b * x) + c


def fit_curve(name: str, draw: Draw) -> Contest:
    """SciPy finds the curve. The expert then takes any errors from its Jacobian."""
    x, start = np.linspace(0, 4, len(matrix(draw, 1, rows=100))), [2.0, 1.0, 2.0]
    y = decay(x, 3, 1.5, 1) + 0.1 * draw.normal(len(x))
    layout = Layout(
        partial(lsq.fit_curve, decay, x, start=start), y, y.shape, np.arange(len(y)), list
    )
    option = OPTIONS[name](draw, layout)
    given, by_row = option.given, [v for v in option.given.values() if isinstance(v, np.ndarray)]

    if "family" in given:  # the mean must be one that the family can have
        start = [0.4, 1.0, 0.3] if given["family"] == "binomial" else start
        layout.call = partial(layout.call, start=start)

    def deviance_residuals(b: Array) -> Array:
        mean = decay(x, *b)
        if given["family"] == "gamma":
            return np.sign(y - mean) * np.sqrt(abs(y / mean - 1 - np.log(y / mean)))
        rest = special.kl_div(1 - y, 1 - mean) if given["family"] == "binomial" else 0
        return np.sign(y - mean) * np.sqrt(abs(special.kl_div(y, mean) + rest))

    def peer() -> Array:
        if "family" in given:
            return optimize.leastsq(deviance_residuals, start, ftol=1e-12)[0]
        if "sigma_x" in given:
            return expert.orthogonal(lambda x, b: decay(x, *b), x, y, np.array(start), **given)
        if "noise_cov" in given:
            return optimize.leastsq(lambda b: expert.whitened(0.4, y - decay(x, *b)), start)[0]
        settings: dict[str, Any] = {"nan_policy": "omit"} if "missing" in given else {}
        if "loss" in given:
            settings = {"method": "trf", "loss": "huber", "f_scale": 0.14}
        sigma = given["weights"] ** -0.5 if "weights" in given else given.get("sigma")
        bounds = given.get("bounds", (-np.inf, np.inf))
        coef, cov = optimize.curve_fit(decay, x, y, start, sigma, bounds=bounds, **settings)
        if "cov" not in given:
            return coef if option.statistic == "coef" else np.sqrt(cov.diagonal())
        fall = np.exp(-coef[1] * x)
        jacobian = np.column_stack([fall, -coef[0] * x * fall, np.ones(len(x))])
        return option.solve(jacobian, y - decay(x, *coef), *by_row)

    def ours() -> Array:
        return getattr(layout.call(y, **given), option.statistic)

    return contest(ours, {"curve_fit": peer}, max(option.tolerance, 1e-3))


LAYOUTS = {"N-D y": series, "Accumulator": accumulator, "Dask": dask}
LAYOUTS |= {f.__name__: f for f in (fit, polyfit, polyfit2d, fit_stack, fit_groups, fit_rolling)}
CALLS = {call: partial(linear, make) for call, make in LAYOUTS.items()} | {"fit_curve": fit_curve}


def cells() -> list[tuple[str, str]]:
    """Each option with each call that the manual says takes it."""
    page = (Path(__file__).parents[3] / "docs/options.md").read_text("utf-8")
    head, _, *rows = (
        [re.sub(r"`|^\[|\]\(.*\)$", "", cell.strip()) for cell in line.split("|")[1:-1]]
        for line in page.splitlines()
        if line.startswith("|")
    )
    return [
        (row[0], call)
        for row in rows
        for call, cell in zip(head, row, strict=True)
        if cell == "yes"
    ]


def maker(option: str, call: str) -> Callable[[Draw], Contest]:
    def make(draw: Draw) -> Contest:
        return CALLS[call](option, draw)

    make.__name__ = f"{call} with {option}"
    return make


DRAWS = [maker(*cell) for cell in cells()]
