"""Every cell of the table in docs/options.md, and every pair of its options.

All the calls fit one model, a + b x + c x², so the single `fit` of a member's rows judges them all.
"""

import re
from itertools import combinations
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq

PAGE = (Path(__file__).parents[2] / "docs/options.md").read_text("utf-8")
_HEAD, _, *_BODY = (
    [re.sub(r"`|^\[|\]\(.*\)$", "", cell.strip()) for cell in line.split("|")[1:-1]]
    for line in PAGE.splitlines()
    if line.startswith("|")
)
CELLS = {
    (row[0], call): cell for row in _BODY for call, cell in zip(_HEAD[1:], row[1:], strict=True)
}
REASONS = dict(re.findall(r"^(\d+)\. .*?\*\*(.*?)\*\*", PAGE, re.MULTILINE | re.DOTALL))

N, MEMBERS = 360, 9
LENGTH = N // MEMBERS
rng = np.random.default_rng(0)
x = rng.uniform(0, 2, N)
X = np.column_stack([x, x**2])
y = 1 + 2 * x + 0.3 * x**2 + (0.1 + 0.1 * x) * rng.normal(size=N) + 3 * (np.arange(N) % 13 == 0)

#: An array of N rows is cut along with the data. "y" stands in place of y.
OPTIONS = {
    "weights": {"weights": rng.uniform(0.5, 2, N)},
    "sigma": {"sigma": 0.1 + 0.1 * x},
    'missing="drop"': {"missing": "drop", "y": np.where(np.arange(N) % 11 == 3, np.nan, y)},
    'loss="huber"': {"loss": "huber"},
    'loss="tukey"': {"loss": "tukey"},
    'family="poisson"': {"family": "poisson"},
    'family="binomial"': {"family": "binomial", "y": 0.15 + y / 16},
    'family="gamma"': {"family": "gamma"},
    "offset": {"family": "poisson", "offset": np.cos(np.arange(N)) / 5},
    "bounds": {"bounds": ([-np.inf, 0, -np.inf], [np.inf, np.inf, 0.15])},
    "constraints": {"constraints": ([1, 1, 1], 3.3)},
    **{f'cov="{kind}"': {"cov": kind} for kind in ("hc0", "hc1", "hc2", "hc3")},
    'cov="cluster"': {"cov": "cluster", "clusters": np.arange(N) % 7},
    'cov="hac"': {"cov": "hac", "lags": 2},
    "absorb": {"absorb": np.arange(N) // 2 % 5},
    "sigma_x": {"sigma": 0.1 + 0.1 * x, "sigma_x": 0.02 + 0.01 * x},
    "noise_cov": {"noise_cov": 0.02 * np.eye(N) + 0.05 * np.exp(-abs(x - x[:, None]))},
}
EXCLUSIVE = [{"weights", "sigma"}, {"family", "loss"}, {"family", "sigma"}]
EXCLUSIVE += [
    {"noise_cov", name} for name in ("weights", "sigma", "loss", "family", "cov", "absorb")
]
#: Absorbed effects give no leverage, and leave no intercept to bound.
REFUSED = [{"absorb", 'cov="hc3"'}]
ON_SLOPES = {"bounds": ([0, -np.inf], [np.inf, 0.15]), "constraints": ([1, 1], 2.2)}


def by_rows(options, change):
    changed = {
        name: change(value) if isinstance(value, np.ndarray) and len(value) == N else value
        for name, value in options.items()
    }
    if "noise_cov" in options:
        rows = change(np.arange(N))
        changed["noise_cov"] = options["noise_cov"][rows[..., None], rows[..., None, :]]
    return changed


def design(options):
    """X and its basis. An error in x moves both of the columns, so they must be made from it."""
    return (x[:, None], lsq.basis.Polynomial(2)) if "sigma_x" in options else (X, None)


def single(rows, options):
    (X, basis), options = design(options), by_rows(options, lambda values: values[rows])
    return lsq.fit(X[rows], options.pop("y"), basis=basis, **options)


# Each call gives pairs of a member and the single fit of its rows.


def on_every_row(call):
    def pairs(options):
        rest = {name: value for name, value in options.items() if name != "y"}
        return [(call(options["y"], rest), single(slice(None), options))]

    return pairs


def series(options):
    targets = options["y"][:, None] + np.sin(np.outer(np.arange(N), np.arange(MEMBERS))) / 9
    rest = {name: value for name, value in options.items() if name != "y"}
    X, basis = design(options)
    fits = lsq.fit(X, targets.reshape(N, 3, -1), basis=basis, **rest)
    return [
        (fits[divmod(i, MEMBERS // 3)], single(slice(None), options | {"y": targets[:, i]}))
        for i in (0, 4, 8)
    ]


def stack(options):
    stacked = by_rows(options, lambda values: values.reshape(MEMBERS, LENGTH, *values.shape[1:]))
    X, basis = design(options)
    fits = lsq.fit_stack(X.reshape(MEMBERS, LENGTH, -1), stacked.pop("y"), basis=basis, **stacked)
    return [(fits[i], single(slice(i * LENGTH, (i + 1) * LENGTH), options)) for i in (0, 4, 8)]


def groups(options):
    labels, rest = np.arange(N) % MEMBERS, dict(options)
    X, basis = design(options)
    fits = lsq.fit_groups(X, rest.pop("y"), labels, basis=basis, **rest)
    return [(fits[i], single(labels == i, options)) for i in (0, 4, 8)]


def windows(options):
    rest = by_rows(options, lambda values: values[: LENGTH + 12])
    X, basis = design(options)
    fits = lsq.fit_rolling(X[: LENGTH + 12], rest.pop("y"), LENGTH, basis=basis, **rest)
    assert np.isnan(fits.coef[: LENGTH - 1]).all()
    return [(fits[i + LENGTH - 1], single(slice(i, i + LENGTH), options)) for i in (0, 5, 12)]


def accumulate(y, options):
    of_rows = {name: options.pop(name) for name in {"weights", "sigma", "missing"} & set(options)}
    total = lsq.Accumulator()
    for rows in slice(100), slice(100, None):
        total.update(X[rows], y[rows], **by_rows(of_rows, lambda values, rows=rows: values[rows]))
    return total.fit(**options)


def surface(y, options):
    if "sigma_x" in options:
        return lsq.polyfit2d(x, x**2, y, (2, 0), **options | {"sigma_x": (options["sigma_x"], 0)})
    return lsq.polyfit2d(x, x**2, y, 1, **options)


def quadratic(x, a, b, c):
    return a + b * x + c * x**2


#: A curve is itself a family's mean.
MEANS = {
    None: quadratic,
    "binomial": lambda x, a, b, c: 1 / (1 + np.exp(-quadratic(x, a, b, c))),
    **dict.fromkeys(("poisson", "gamma"), lambda x, a, b, c: np.exp(quadratic(x, a, b, c))),
}


def curve(y, options):
    return lsq.fit_curve(MEANS[options.get("family")], x, y, [1, 1, 0], **options)


CALLS = {
    "fit": on_every_row(lambda y, options: lsq.fit(x, y, basis=lsq.basis.Polynomial(2), **options)),
    "polyfit": on_every_row(lambda y, options: lsq.polyfit(x, y, 2, **options)),
    "polyfit2d": on_every_row(surface),
    "N-D y": series,
    "fit_stack": stack,
    "fit_groups": groups,
    "fit_rolling": windows,
    "fit_curve": on_every_row(curve),
    "Accumulator": on_every_row(accumulate),
    "Dask": on_every_row(lambda y, options: lsq.fit(da.from_array(X, (130, 2)), y, **options)),
}


def check(call, options):
    tolerance = (
        1e-6 if call == "fit_curve" or {"loss", "family", "sigma_x"} & set(options) else 1e-10
    )
    for member, alone in CALLS[call](options):
        assert (member.nobs, member.dof) == (alone.nobs, alone.dof)
        for name in "coef", "stderr", "cov", "rss", "r2":
            assert_allclose(getattr(member, name), getattr(alone, name), tolerance, tolerance / 100)
        assert_allclose(member.conf_int(), alone.conf_int(), tolerance, tolerance)
        if "loss" in options:
            assert_allclose(member.scale, alone.scale, tolerance)
            count = np.size(member.weights)  # a window keeps that of its last row
            assert_allclose(member.weights, alone.weights[-count:], atol=10 * tolerance)


@pytest.mark.parametrize(("option", "call"), CELLS)
def test_each_cell(option, call):
    options, cell = {"y": y} | OPTIONS[option], CELLS[option, call]
    if cell == "yes":
        check(call, options)
        return
    with pytest.raises(
        (ValueError, TypeError), match=REASONS[re.fullmatch(r"no \((\d+)\)", cell)[1]]
    ):
        CALLS[call](options)


def are_compatible(first, second):
    names = set(OPTIONS[first]), set(OPTIONS[second])
    if {first, second} in REFUSED:
        return False
    return not names[0] & names[1] and not any(pair <= names[0] | names[1] for pair in EXCLUSIVE)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        pair
        for pair in combinations(
            [name for name in OPTIONS if not re.search("hc[02]|binomial|poisson", name)], 2
        )
        if are_compatible(*pair)
    ],
)
def test_options_combine(first, second, call):
    options = {"y": y} | OPTIONS[first] | OPTIONS[second]
    options |= {name: ON_SLOPES[name] for name in ON_SLOPES if {name, "absorb"} <= set(options)}
    if CELLS[first, call] == CELLS[second, call] == "yes":
        check(call, options)
    else:
        with pytest.raises((ValueError, TypeError), match="|".join(REASONS.values())):
            CALLS[call](options)


@pytest.mark.parametrize("option", OPTIONS)
def test_each_option_changes_the_fit(option):
    """Or a call that ignored it would pass."""
    plain, fit = lsq.fit(X, y), single(slice(None), {"y": y} | OPTIONS[option])
    assert not np.allclose(fit.stderr[-2:], plain.stderr[-2:], rtol=1e-3)


def test_the_table_has_every_shared_option():
    in_table = {name for option, _ in CELLS for name in OPTIONS[option]} - {"y"}
    shared = lsq._methods.options.FitOptions.__annotations__
    assert in_table >= set(shared)
