"""A fit in one variable as a function to differentiate, integrate and search.

Points are float64 in the fit's units, counted from `origin`. Each result comes with the norm that
the fit's unit noise turns into its standard error.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import chebyshev, legendre, polynomial

from lsqcore._core.linear.tile import TermKind
from lsqcore._inputs.units import in_fit_units
from lsqcore._results.links import mean_of, slope_of
from lsqcore._results.solution import Solution
from lsqcore._results.statistics import row_norms
from lsqcore._types import Floats

if TYPE_CHECKING:
    from lsqcore._results.model import Model

Estimate = tuple[Floats, Floats]
#: From points to rows of [the value, its slope along each column of the root].
Sampler = Callable[[Floats], Floats]

#: The points of a difference, in steps. At an edge of the model's domain they lie on one side.
_CENTRAL, _FORWARD, _BACKWARD = range(-3, 4), range(7), range(-6, 1)
_STEPS = 26
_PANELS, _NODES, _MOST_PANELS, _MOST_HALVINGS = 256, 7, 20_000, 40
#: The most numbers that one call of a sampler gives.
_CHUNK = 1 << 22
_gauss_rule = cache(legendre.leggauss)


class Univariate(ABC):
    origin = 0.0
    #: The steps of `grid`.
    resolution = 4096
    #: Whether an integral may reach to infinity.
    has_tails = False

    @abstractmethod
    def span(self) -> Floats | None:
        """(batch..., 2): the range that was fitted, if known. A straight line's is infinite."""

    def grid(self, span: Floats) -> Floats:
        """Where a search for a value starts."""
        shares = np.linspace(0, 1, self.resolution + 1)
        return span[..., :1] + np.ptp(span, axis=-1, keepdims=True) * shares

    @abstractmethod
    def values(self, x: Floats) -> Floats:
        """`x` is (points,), or has the batch axes first."""

    @abstractmethod
    def derivative(self, x: Floats, order: int) -> Estimate:
        """At points as for `values`. Order 0 is the value itself."""

    @abstractmethod
    def integral(self, a: Floats, b: Floats) -> Estimate: ...


def _steps_over(span: Floats, count: int) -> Floats:
    """Even ones. But data that spans decades has its detail near 0, so more steps go there."""
    shares, size = np.linspace(0, 1, count + 1), np.ptp(span, axis=-1, keepdims=True)
    if (nearest := np.fmin.reduce(np.ravel(np.abs(span[..., :1]) / size))) < 0.01:
        shares = np.union1d(shares, np.geomspace(max(nearest / 10, 1e-9), 0.1, count // 8))
    return np.minimum(span[..., :1] + size * shares, span[..., 1:])


def norms_unless_blind(spreads: Floats, blind: Floats | None) -> Floats:
    norms = row_norms(spreads)
    return norms if blind is None else np.where(row_norms(blind) > norms, np.inf, norms)


class Polynomial(Univariate):
    """Exact, in the fit's own well-conditioned terms."""

    def __init__(self, powers: list[int], solution: Solution) -> None:
        self.powers, self.found, self.origin = powers, solution, float(solution.origins.flat[0])
        self.degree = max(powers)
        self.resolution = 64 * self.degree
        self.is_chebyshev = np.asarray(solution.basis == TermKind.CHEBYSHEV)[..., None]
        stretch = np.where(self.is_chebyshev, solution.stretches, 1)
        self.scale, self.offset, self.stretch = solution.scales, solution.offsets, stretch

    def span(self) -> Floats:
        if self.degree == 1:
            return np.array([-np.inf, np.inf])
        return (self.offset + np.array([-1, 1]) / self.found.stretches) / self.scale

    def _terms(self, x: Floats, order: int = 0) -> Floats:
        u = (x * self.scale - self.offset) * self.stretch
        if order > self.degree:
            return np.zeros((*u.shape, len(self.powers))) * u[..., None]
        terms = chebyshev.chebvander(u, self.degree - order)
        if order:
            terms = terms @ chebyshev.chebder(np.eye(self.degree + 1), order)
        if not self.is_chebyshev.all():
            series, eye = np.polynomial.polynomial, np.eye(self.degree + 1)
            plain = series.polyvander(u, self.degree - order) @ series.polyder(eye, order)
            terms = np.where(self.is_chebyshev[..., None], terms, plain)
        terms = terms[..., self.powers]
        if order:
            terms *= np.power(self.scale * self.stretch, order)[..., None]
        return np.asarray(terms, float)

    def _values(self, terms: Floats) -> Floats:
        found = self.found
        return (terms @ found.beta[..., None])[..., 0] / np.asarray(found.target_scale)[..., None]

    def _estimate(self, terms: Floats) -> Estimate:
        found, values = self.found, self._values(terms)
        if found.root is None:
            return values, values * np.nan
        blind = None if found.blind is None else terms @ found.blind
        return values, norms_unless_blind(terms @ found.root, blind)

    def values(self, x: Floats) -> Floats:
        return self._values(self._terms(x))

    def derivative(self, x: Floats, order: int) -> Estimate:
        return self._estimate(self._terms(x, order))

    def integral(self, a: Floats, b: Floats) -> Estimate:
        half = b / 2 - a / 2
        rule = zip(*_gauss_rule(self.degree // 2 + 1), strict=True)
        total = sum(share * self._terms(a + half * (1 + node)) for node, share in rule)
        return self._estimate(total * half[:, None])


class Sampled(Univariate):
    """From the model's values alone, member by member."""

    def __init__(self, model: "Model", solution: Solution, span: Floats | None) -> None:
        self.model, self.found, self._span = model, solution, span
        #: The spans of the members that have rows.
        self._known = np.empty((0, 2)) if span is None else span[~np.isnan(span).any(axis=-1)]

    def span(self) -> Floats | None:
        return self._span

    def grid(self, span: Floats) -> Floats:
        return _steps_over(span, self.resolution)

    def values(self, x: Floats) -> Floats:
        if x.ndim == 1:
            return self._values(self.found, x)
        members = np.ndindex(self.found.shape)
        return np.reshape([self._values(self.found.take(i), x[i]) for i in members], x.shape)

    def _values(self, found: Solution, x: Floats) -> Floats:
        if found.shape:
            members = np.ndindex(found.shape)
            return np.reshape([self._values(found.take(i), x) for i in members], (*found.shape, -1))
        return self._rows(found, x, False)[:, 0]

    def derivative(self, x: Floats, order: int) -> Estimate:
        if order > 4:
            raise ValueError("only a polynomial has derivatives past the fourth")
        x = np.broadcast_to(x, (*self.found.shape, x.shape[-1]))
        size = float(np.ptp(self._known, axis=-1).max(initial=0))
        return self._each(x.shape[-1], lambda i, sample: _differentiate(sample, x[i], order, size))

    def integral(self, a: Floats, b: Floats) -> Estimate:
        span = np.percentile(self._known, [0, 100]).tolist() if self._known.size else None
        return self._each(len(a), lambda _, sample: _integrate(sample, a, b, span))

    def _each(self, count: int, compute: Callable[[tuple[int, ...], Sampler], Floats]) -> Estimate:
        values, norms = np.full((2, *self.found.shape, count), np.nan)
        for i in np.ndindex(self.found.shape):
            found = self.found.take(i) if i else self.found
            if np.isnan(found.coef).all():
                continue
            width = 0 if found.root is None else found.root.shape[-1]
            if found.blind is not None:
                found = replace(found, root=np.hstack([found.root, found.blind]))
            rows = compute(i, partial(self._sample, found))
            values[i] = rows[:, 0]
            if found.root is not None:
                norms[i] = norms_unless_blind(rows[:, 1 : 1 + width], rows[:, 1 + width :])
        return values, norms

    def _sample(self, found: Solution, x: Floats) -> Floats:
        rows = self._rows(found, x.ravel(), found.root is not None)
        return rows.reshape(*x.shape, rows.shape[1])

    def _rows(self, found: Solution, x: Floats, with_spreads: bool) -> Floats:
        points = self.model.read([in_fit_units(x)])
        rows = self.model.values(found, points)[:, None]
        return np.hstack([rows, self.model.spreads(found, points)]) if with_spreads else rows


class Linked(Sampled):
    """The derivatives and integrals of a family's mean, whose linear predictor is `linear`."""

    def __init__(self, model: "Model", solution: Solution, linear: Univariate) -> None:
        span = linear.span()
        is_known = span is not None and not np.isinf(span).any()
        super().__init__(model, solution, span if is_known else None)
        self.origin = linear.origin

    def _sample(self, found: Solution, x: Floats) -> Floats:
        rows = super()._sample(found, x + self.origin)
        rows[..., 0] = mean_of(found.details.link, rows[..., 0])
        rows[..., 1:] *= slope_of(found.details.link, rows[..., :1])
        return rows


def _in_chunks(compute: Callable[[slice], Floats], count: int, cost: int) -> Floats:
    step = max(_CHUNK // cost, 1)
    return np.concatenate([compute(slice(i, i + step)) for i in range(0, max(count, 1), step)])


def _differentiate(sample: Sampler, x: Floats, order: int, size: float) -> Floats:
    if not order:
        return sample(x)
    width = sample(x[:1]).shape[1]
    size = size or float(np.nanmax(np.abs(x), initial=0)) or 1.0

    def compute(at: slice) -> Floats:
        found, doubts = _best_difference(sample, x[at], order, size, _CENTRAL)
        for nodes in _FORWARD, _BACKWARD:
            if len(edge := np.flatnonzero((doubts > 1e-6) & ~np.isnan(x[at]))):
                other, own = _best_difference(sample, x[at][edge], order, size, nodes)
                is_better = (own < 1e-3 * doubts[edge]) | np.isnan(found[edge, 0])
                found[edge[is_better]], doubts[edge[is_better]] = other[is_better], own[is_better]
        return found

    return _in_chunks(compute, len(x), 7 * width)


@cache
def _stencil(order: int, nodes: range) -> Floats:
    """The derivative at 0 of the polynomial that is 1 at each node, and 0 at the others."""
    products = {j: polynomial.polyfromroots([k for k in nodes if k != j]) for j in nodes}
    shares = [own[order] / polynomial.polyval(j, own) for j, own in products.items()]
    return math.factorial(order) * np.array(shares)


def _best_difference(
    sample: Sampler, x: Floats, order: int, size: float, nodes: range
) -> tuple[Floats, Floats]:
    """Steps grow from where rounding rules, until the curvature does.

    Starting from long steps would pass over a narrow peak, and agree on its background. It also
    gives the relative doubt of each result whose steps the model's domain cut short, and else 0.
    """
    steps = np.spacing(np.abs(x)) * 64 + math.ldexp(1, math.frexp(size)[1] - 46)
    steps = np.ldexp(1.0, np.frexp(steps)[1])
    best, active = sample(x) * np.nan, np.flatnonzero(np.isfinite(x))
    last, least = best.copy(), np.full(len(x), np.inf)
    is_cut = np.zeros(len(x), bool)
    for _ in range(_STEPS):
        if not len(active):
            break
        h = steps[active, None]
        rows = sample(x[active, None] + h * nodes)
        found = _stencil(order, nodes) @ (rows - rows[:, nodes.index(0), None]) / h**order
        doubt = np.abs(found - last[active]) + 1e-15 * np.abs(rows).max(axis=1) / h**order
        # The value is judged by itself, or beside its error where it is next to nothing.
        spread = row_norms(found[:, 1:])
        error = np.fmax(
            doubt[:, 0] / (np.abs(found[:, 0]) + 1e-3 * spread), row_norms(doubt[:, 1:]) / spread
        )
        is_better = (error < least[active]) | np.isnan(best[active, 0])
        best[active[is_better]] = found[is_better]
        least[active], last[active] = np.fmin(least[active], error), found
        is_over = (least[active] < 1e-3) & (error > 30 * least[active]) | (least[active] < 1e-13)
        is_cut[active] = ~np.isfinite(found[:, 0])
        active, steps = active[~is_over & ~is_cut[active]], steps * 4
    return best, np.where(is_cut, least, 0)


def _integrate(sample: Sampler, a: Floats, b: Floats, span: list[float] | None) -> Floats:
    """Gauss's rule on panels between all the limits, each halved until that changes nothing."""
    known = ~np.isnan(a + b)
    edges = np.union1d(a[known], b[known])
    width = sample(edges[:1]).shape[1]
    totals = np.where(known[:, None], np.zeros(width), np.nan)
    if len(edges) < 2:
        return totals
    for low, high in [edges[[0, -1]]] + ([np.clip(span, edges[0], edges[-1])] if span else []):
        edges = np.union1d(edges, _steps_over(np.array([low, high]), _PANELS))
    nodes, shares = _gauss_rule(_NODES)

    def gauss(low: Floats, high: Floats) -> Floats:
        def compute(at: slice) -> Floats:
            half = (high[at] - low[at])[:, None] / 2
            return shares @ sample(low[at, None] + half * (1 + nodes)) * half

        return _in_chunks(compute, len(low), _NODES * width)

    low, high, owners = edges[:-1], edges[1:], np.arange(len(edges) - 1)
    whole = gauss(low, high)
    sums = whole.copy()
    for _ in range(_MOST_HALVINGS):
        middle = low / 2 + high / 2
        low, high, owners = np.append(low, middle), np.append(middle, high), np.tile(owners, 2)
        halves = gauss(low, high)
        gain = halves.reshape(2, -1, width).sum(axis=0) - whole
        np.add.at(sums, owners[: len(gain)], gain)
        is_open = np.tile(np.abs(gain[:, 0]) > 1e-14 * np.nansum(np.abs(sums[:, 0])), 2)
        if not 0 < np.count_nonzero(is_open) <= _MOST_PANELS:
            break
        low, high, owners, whole = low[is_open], high[is_open], owners[is_open], halves[is_open]
    else:  # at a pole, the sum grows for ever
        is_wild = np.tile(np.abs(gain[:, 0]) > 1e-4 * np.nansum(np.abs(sums[:, 0])), 2)
        sums[owners[is_wild[is_open]]] = np.nan
    first, last = (np.searchsorted(edges, ends[known]) for ends in (a, b))
    places = np.column_stack([np.minimum(first, last), np.maximum(first, last)]).ravel()
    between = np.add.reduceat(np.vstack([sums, np.zeros(width)]), places)[::2]
    totals[known] = np.where((first == last)[:, None], 0, between * np.sign(last - first)[:, None])
    return totals
