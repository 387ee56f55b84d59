"""absorb="""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._core.runtime import machine
from lsqcore.basis import BSpline, Polynomial

FACTORS = [["person"], ["firm", "person"], ["person", "year", "firm"]]


def with_dummies(panel, factors, columns=("u", "v"), **options):
    dummies = pd.get_dummies(panel[factors].astype("category"), drop_first=True, dtype=float)
    return lsq.fit(pd.concat([panel[list(columns)], dummies], axis=1), panel.y, **options), dummies


@pytest.mark.parametrize("cov", ["classic", "hc1", "hac"])
@pytest.mark.parametrize("noise", [None, "weights", "sigma"])
@pytest.mark.parametrize("factors", FACTORS, ids=str)
def test_it_is_the_fit_with_dummies(panel, factors, noise, cov, kernel_set):
    own = {"cov": cov} | ({noise: 1e-30 * panel.weight} if noise else {})
    fit = lsq.fit(panel[["u", "v"]], panel.y, absorb=panel[factors], **own)
    full, dummies = with_dummies(panel, factors, **own)
    assert fit.names == ["u", "v"]
    assert_allclose(fit.coef, full.coef[1:3], rtol=1e-12)
    assert_allclose(fit.conf_int(), full.conf_int()[1:3], rtol=1e-8)
    assert_allclose(fit.stderr, full.stderr[1:3], rtol=1e-8)
    for name in "nobs", "dof", "rank", "rss", "r2", "r2_adj", "aic":
        assert_allclose(getattr(fit, name), getattr(full, name), rtol=1e-12, err_msg=name)
    assert_allclose(fit.within_r2, 1 - fit.rss / with_dummies(panel, factors, (), **own)[0].rss)
    fitted = full(pd.concat([panel[["u", "v"]], dummies], axis=1))
    assert_allclose(fit(panel), fitted, atol=1e-7)
    effects = sum(panel[name].map(fit.effects[name]) for name in factors)
    assert_allclose(panel[["u", "v"]] @ fit.coef + effects, fitted, atol=1e-7)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("clusters", [None, "person", "firm", "town", "person+year"])
@pytest.mark.parametrize("factors", FACTORS, ids=str)
def test_singletons_and_nesting_follow_pyfixest(panel, factors, clusters):
    fixest = pytest.importorskip("pyfixest")
    panel["town"] = panel.person // 3
    # A chain of rows, each of which is alone once the one before it has gone.
    panel.loc[:3, "person"], panel.loc[:3, "firm"] = [90, 91, 91, 92], [70, 70, 71, 71]
    panel.loc[4, "person"], panel["town"] = 92, panel.person // 3
    peer = fixest.feols(
        f"y ~ u + v | {' + '.join(factors)}",
        panel,
        {"CRV1": clusters} if clusters else "iid",
        weights="weight",
        ssc=fixest.ssc(G_df="conventional"),
    )
    own = {"cov": "cluster", "clusters": panel[clusters.split("+")]} if clusters else {}
    fit = lsq.fit(panel[["u", "v"]], panel.y, absorb=panel[factors], weights=panel.weight, **own)
    assert fit.nobs == peer._N < 600
    assert_allclose(fit.conf_int(), peer.confint(), rtol=1e-6)
    assert_allclose(fit.stderr, peer.se(), rtol=1e-6)
    assert_allclose([fit.r2, fit.within_r2], [peer._r2, peer._r2_within], rtol=1e-7)
    assert abs(fit.residuals(panel, panel.y)[0]) < 1e-6


def connected(kind, rng, n=30_000):
    person = np.arange(n) // 3
    firms = {
        "ring": np.arange(n) % 4001,
        "chain": (np.arange(n) + 1) // 3,
        "tree": np.where(np.arange(n) % 3, person + 1, (rng.random(n) * (person + 1)).astype(int)),
        "bridge": rng.integers(0, 300, n) + 300 * (np.arange(n) > n // 2),
        "pieces": rng.integers(0, 3, n) + 3 * (person // 20),
    }
    return person, firms[kind]


@pytest.mark.parametrize("third", [False, True])
@pytest.mark.parametrize("kind", ["ring", "chain", "tree", "bridge", "pieces"])
def test_poorly_connected_levels_keep_ten_digits(kind, third):
    """Two copies of each row with opposite noise make the answer exact."""
    rng = np.random.default_rng(0)
    factors = [*connected(kind, rng), rng.integers(0, 40, 30_000)][: 2 + third]
    factors, weights = (
        [np.tile(codes, 2) for codes in factors],
        np.tile(4.0 ** rng.normal(size=30_000), 2),
    )
    within = np.vstack([half := rng.normal(size=(30_000, 3)), -half])
    effects = sum(rng.normal(size=(codes.max() + 1, 3)).cumsum(axis=0)[codes] for codes in factors)
    data = within + effects
    fit = lsq.fit(data[:, :2], data[:, :2] @ [3, -2] + data[:, 2], absorb=factors, weights=weights)
    exact = lsq.fit(within[:, :2], within[:, 2], weights=weights, intercept=False)
    assert_allclose(fit.coef, np.add(exact.coef, [3, -2]), rtol=1e-11)
    assert_allclose(fit.rss, exact.rss, rtol=1e-11)


@pytest.mark.parametrize("kind", ["ring", "chain", "tree", "bridge"])
def test_extreme_weights_give_ten_digits_or_an_error(kind):
    rng = np.random.default_rng(0)
    factors = [np.tile(codes, 2) for codes in connected(kind, rng)]
    weights = np.tile(np.exp(8 * rng.normal(size=30_000)), 2)
    within = np.vstack([half := rng.normal(size=(30_000, 2)), -half])
    data = within + sum(10 * rng.normal(size=(own.max() + 1, 2))[own] for own in factors)
    try:
        fit = lsq.fit(data[:, 0], data @ [3, 1], absorb=factors, weights=weights)
    except ValueError as error:
        if "ten digits" not in str(error):
            raise
    else:
        exact = lsq.fit(within[:, 0], within @ [3, 1], weights=weights, intercept=False)
        assert_allclose(fit.coef, exact.coef, rtol=1e-10)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("count", [2, 3])
def test_people_with_the_same_history(count, weighted):
    rng, people = np.random.default_rng(0), 3000
    moves = (rng.random((people, 4)) < 0.1).cumsum(axis=1)
    firm = (rng.integers(0, 60, (people, 1)) + moves).ravel()
    person, year = np.divmod(np.arange(4 * people), 4)
    X = rng.normal(size=(4 * people, 2)) + firm[:, None]
    y, weights = (
        X.sum(axis=1) + firm**2 + rng.normal(size=len(X)),
        1.0 + weighted * (year == person % 2),
    )
    others = [firm, year][: count - 1]
    fit = lsq.fit(X, y, absorb=[person, *others], weights=weights if weighted else None)
    dummies = [np.eye(codes.max() + 1)[codes, 1:] for codes in others]
    wanted = lsq.fit(np.hstack([X, *dummies]), y, absorb=person, weights=weights)
    assert_allclose([*fit.coef, fit.rss], [*wanted.coef[:2], wanted.rss], rtol=1e-11)


@pytest.mark.parametrize("factors", FACTORS, ids=str)
def test_a_column_that_the_effects_explain(panel, factors):
    wanted = lsq.fit(panel[["u", "v"]], panel.y, absorb=panel[factors])
    explained = np.sqrt(panel[factors] + 2.0).sum(axis=1)
    for extra, names in (explained, "e"), (explained - 3 * panel.u, "u, e"), (7.0, "e"):
        X = panel[["u", "v"]].assign(e=extra)
        with pytest.warns(lsq.RankWarning, match=f"determine {names};") as caught:
            fit = lsq.fit(X, panel.y, absorb=panel[factors])
        assert (len(caught), fit.rank) == (1, wanted.rank)
        assert np.isnan(fit.stderr).tolist() == [names != "e", False, True]
        assert_allclose(
            [fit.coef[1], fit.stderr[1]], [wanted.coef[1], wanted.stderr[1]], rtol=1e-10
        )
        assert_allclose(fit(X, absorb=panel[factors]), wanted(panel), atol=1e-7)


def test_a_column_that_they_nearly_explain_keeps_its_slope(panel):
    factors = panel[["person", "firm"]]
    wanted = lsq.fit(panel[["u", "v"]], panel.y, absorb=factors)
    X = panel[["u", "v"]].assign(v=panel.v + 1e5 * (panel.person + panel.firm))
    assert_allclose(lsq.fit(X, panel.y, absorb=factors).coef, wanted.coef, rtol=1e-9)


@pytest.mark.parametrize("basis", [Polynomial(3), BSpline(4)], ids=str)
def test_bases_gaps_and_offsets(panel, basis):
    panel.loc[::40, "y"], panel["u"] = np.nan, panel.u + 2000
    own = {"absorb": panel[["person", "firm"]], "missing": "drop", "cov": "hc1"}
    X = panel[["u", "v"]].join(own["absorb"].astype("category"))
    fit = lsq.fit(X[["u", "v"]], panel.y, basis=basis, intercept=False, **own)
    joined = basis.on("u", "v") + Polynomial(1).on("person", "firm")
    full, k = lsq.fit(X, panel.y, basis=joined, missing="drop", cov="hc1"), len(fit.coef)
    assert fit.names == full.names[1 : k + 1]
    assert_allclose(fit.coef, full.coef[1 : k + 1], rtol=1e-9)
    assert_allclose(fit.stderr, full.stderr[1 : k + 1], rtol=1e-7)
    assert_allclose(fit(panel), full(X), atol=1e-6)


def test_polynomials_dates_categories_and_extreme_units(panel):
    person, wanted = (
        panel.person,
        lsq.fit(panel.u, panel.y, absorb=panel.person, basis=Polynomial(2)),
    )
    assert_allclose(lsq.polyfit(panel.u, panel.y, 2, absorb=person).coef, wanted.coef, rtol=1e-12)
    fit = lsq.polyfit(panel.u, panel.y, [1, 2], absorb=person)
    assert_allclose([*fit.coef, fit.r2, fit.dof], [*wanted.coef, wanted.r2, wanted.dof], rtol=1e-10)
    assert_allclose(fit(panel.u, absorb=person), wanted(panel.u, absorb=person), atol=1e-9)
    plain = lsq.fit(panel.year, panel.y, absorb=person)
    days = np.datetime64("2020-01-01") + panel.year.to_numpy()
    fit = lsq.fit(days, panel.y, absorb=person)
    assert_allclose(fit(days, absorb=person), plain(panel.year, absorb=person), rtol=1e-13)
    fit = lsq.fit(panel.year * 1e-150, panel.y * 1e150, absorb=person)
    assert_allclose(fit.conf_int(), plain.conf_int() * 1e300, rtol=1e-13)
    fit = lsq.fit(panel[["u"]].assign(year=panel.year.astype("category")), panel.y, absorb=person)
    assert_allclose(fit.coef[0], lsq.fit(panel.u, panel.y, absorb=panel[["person", "year"]]).coef)


def test_bounds_and_constraints_are_on_the_slopes(panel):
    X, own = panel[["u", "v"]], {"absorb": panel[["person", "firm"]]}
    fit = lsq.fit(X, panel.y, bounds=(None, [1, np.inf]), **own)
    assert_allclose(fit.coef, [1, *lsq.fit(panel.v, panel.y - panel.u, **own).coef], rtol=1e-12)
    fit = lsq.fit(X, panel.y, constraints=({"u": 1, "v": 1}, 0), **own)
    wanted = lsq.fit(panel.u - panel.v, panel.y, **own)
    assert_allclose([fit.coef[0], fit.stderr[0], fit.r2], [*wanted.coef, *wanted.stderr, wanted.r2])
    assert_allclose(fit(panel), wanted(panel.u - panel.v, **own), atol=1e-7)


def test_predictions_say_what_is_not_known():
    x = np.arange(8.0) ** 2
    labels = pd.DataFrame({"a": list("ppqqrrss"), "b": [0, 1, 0, 1, 2, 3, 2, 3]})
    fit = pickle.loads(pickle.dumps(lsq.fit(x, 2 * x + labels.b, absorb=labels)))
    new = pd.DataFrame({"b": [1, 3, 3, None], "a": list("psps")})
    assert_allclose(fit(np.ones(4), absorb=new), [3, 5, np.nan, np.nan])
    assert dict(fit.effects["b"]) == pytest.approx({0: 0, 1: 1, 2: 0, 3: 1})
    assert fit.score(x, 2 * x + labels.b, absorb=labels) == pytest.approx(1)
    masked = [["p", "p"], np.ma.masked_array([0, 1], [0, 1])]
    assert fit(np.ones(2), absorb=masked).mask.tolist() == [False, True]
    with pytest.raises(ValueError, match="'a' of absorb has the label 'new' at row 1"):
        fit(np.ones(2), absorb=[["p", "new"], [0, 1]])
    with pytest.raises(TypeError, match="needs the labels of 'a'"):
        fit(x)
    with pytest.raises(ValueError, match="no intervals"):
        fit.interval(pd.DataFrame({"x": x}).join(labels))
    with pytest.raises(TypeError, match="no absorbed effects"):
        lsq.fit(x, x)(x, absorb=labels)


def test_misuse_is_named(panel):
    X, holed = panel[["u", "v"]], panel.person.mask(panel.index == 9)
    for options, words in (
        ({"absorb": np.arange(600)}, "every row is alone"),
        ({"absorb": holed}, "'person' of absorb is missing at row 9"),
        ({"absorb": panel.person, "cov": "hc3"}, "leverage"),
        ({"absorb": panel[[]]}, "no columns"),
    ):
        with pytest.raises(ValueError, match=words):
            lsq.fit(X, panel.y, **options)
    with pytest.raises(ValueError, match="column 'u' of X is infinite"):
        lsq.fit(X.assign(u=np.inf), panel.y, absorb=panel.person)
    assert lsq.fit(X, panel.y, absorb=holed, missing="drop").nobs == 599


def test_memory_and_threads():
    from threadpoolctl import threadpool_limits

    rng, n = np.random.default_rng(0), 400_000
    X, labels = rng.normal(size=(n, 3)), [np.arange(n) // 20, np.arange(n) % 907]
    y = X.sum(axis=1) + rng.normal(size=n)
    with threadpool_limits(1):
        assert machine.max_threads() == 1
        alone = lsq.fit(X, y, absorb=labels, cov="cluster", clusters=labels[0])
    tracemalloc.start()
    fit = lsq.fit(X, y, absorb=labels, cov="cluster", clusters=labels[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 4 * n + X.nbytes + y.nbytes
    assert np.array_equal(fit.conf_int(), alone.conf_int())


def test_members_have_their_own_labels(panel):
    X, own = panel[["u", "v"]], {"absorb": panel[["person", "firm"]]}
    panel["half"] = np.where(panel.index < 3, 2, panel.year % 2)
    fits = pickle.loads(pickle.dumps(lsq.fit_groups(X, panel.y, panel.half, **own)))
    assert fits.status.tolist() == [0, 0, lsq.Status.TOO_FEW_ROWS]
    for half, rows in panel[3:].groupby("half"):
        alone = lsq.fit(rows[["u", "v"]], rows.y, absorb=rows[["person", "firm"]])
        assert (fits.nobs[half], fits[half].effects) == (alone.nobs, alone.effects)
        assert_allclose(fits.within_r2[half], alone.within_r2)
        assert_allclose(fits(panel, groups=panel.half)[rows.index], alone(rows))
        assert_allclose(fits(rows)[half], alone(rows))
    with pytest.warns(lsq.RankWarning, match="determine e$"):
        lsq.fit(X.assign(e=panel.firm), panel[["y", "z"]], **own)
    labels = np.arange(300) % 7
    fits = lsq.fit_stack(
        stack := X.to_numpy().reshape(2, 300, 2), stack.sum(axis=2) + labels, absorb=labels
    )
    assert_allclose(fits(stack, absorb=labels), stack.sum(axis=2) + labels)


def test_each_row_has_the_effects_of_its_own_window(panel):
    rows = panel[:60]
    X, y, year = rows[["u", "v"]], rows.y, rows.year
    fits = lsq.fit_rolling(X, y, 40, absorb=year)
    last = lsq.fit(X[20:], y[20:], absorb=year[20:]).residuals(rows, y)[-1]
    for residuals in fits.residuals(X, y, absorb=year), fits.residuals(rows, y):
        assert np.isnan(residuals[:39]).all()
        assert_allclose(residuals[-1], last)
