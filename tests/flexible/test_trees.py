"""Forests and boosting, against a naive tree and against scikit-learn."""

import contextlib
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.metrics import mean_squared_error, r2_score
from sklearn.tree import DecisionTreeRegressor

from lsqcore.estimators import GradientBoostingRegressor, RandomForestRegressor
from lsqcore.estimators.flexible._trees.ensemble import Ensemble


def one_tree(**options):
    return RandomForestRegressor(1, bootstrap=False, random_state=0, **options)


def naive_tree(X, y, w, depth, min_rows=1, l1=0.0, l2=0.0, gamma=0.0):
    """The fitted values of the greedy tree, by trying every split."""

    def shrunk(rows):
        total = w[rows] @ y[rows]
        return np.sign(total) * max(abs(total) - l1, 0)

    def score(rows):
        return shrunk(rows) ** 2 / (w[rows].sum() + l2)

    everything = np.ones(len(y), bool)
    best, best_gain = None, gamma
    for x in X.T if depth else ():
        for threshold in np.unique(x[~np.isnan(x)]):
            for left in x <= threshold, ~(x > threshold):
                if min(left.sum(), (~left).sum()) >= min_rows:
                    gain = score(left) + score(~left) - score(everything)
                    if gain > best_gain:
                        best, best_gain = left, gain
    fitted = np.full(len(y), shrunk(everything) / (w.sum() + l2))
    for side in () if best is None else (best, ~best):
        fitted[side] = naive_tree(X[side], y[side], w[side], depth - 1, min_rows, l1, l2, gamma)
    return fitted


@st.composite
def problems(draw):
    """Few distinct values, so that bins lose nothing."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = draw(st.integers(2, 300)), draw(st.sampled_from([1, 2, 5, 9]))
    X = random.integers(draw(st.integers(1, 12)), size=(n, p)).astype(float)
    y = X[:, 0] / 4 + random.normal(size=n)
    X[random.random((n, p)) < draw(st.sampled_from([0, 0.2]))] = np.nan
    return X, y, random.uniform(0.1, 3, n) if draw(st.booleans()) else None


@given(problems(), st.integers(1, 4), st.sampled_from([1, 2, 25]))
def test_a_tree_is_the_greedy_tree(kernel_set, problem, depth, min_rows):
    X, y, w = problem
    fitted = one_tree(max_depth=depth, min_samples_leaf=min_rows).fit(X, y, w).predict(X)
    expected = naive_tree(X, y, np.ones(len(y)) if w is None else w, depth, min_rows)
    assert_allclose(fitted, expected, atol=1e-11)


@given(
    problems(), st.sampled_from([0, 1.5]), st.sampled_from([0.5, 20]), st.sampled_from([0.01, 2])
)
def test_penalties_are_xgboosts(kernel_set, problem, l1, l2, gamma):
    X, y, w = problem
    model = GradientBoostingRegressor(
        n_estimators=1, learning_rate=0.5, reg_alpha=l1, reg_lambda=l2, gamma=gamma
    )
    mean = np.average(y, weights=w)
    tree = naive_tree(X, y - mean, np.ones(len(y)) if w is None else w, 3, 1, l1, l2, gamma)
    assert_allclose(model.fit(X, y, w).predict(X), mean + tree / 2, atol=1e-11)


@pytest.mark.parametrize(
    "options",
    [
        {"max_leaf_nodes": 150},
        {"max_leaf_nodes": 9, "max_depth": 4},
        {"min_impurity_decrease": 0.01},
        {"min_weight_fraction_leaf": 0.02},
        {"min_samples_split": 0.1},
        {"min_samples_leaf": 0.01},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_features", [6, 70, 300])
def test_limits_mean_what_they_do_in_scikit_learn(friedman, options, n_features):
    X, y, _, _ = friedman(1500, n_features)
    X, w = np.rint(20 * X), np.random.default_rng(0).uniform(0.5, 2, len(y))
    expected = DecisionTreeRegressor(**options).fit(X, y, w).predict(X)
    assert_allclose(one_tree(**options).fit(X, y, w).predict(X), expected, atol=1e-9)


@pytest.mark.parametrize(
    "options", [{"max_depth": 5}, {"max_depth": None, "max_leaf_nodes": 12}], ids=str
)
def test_boosting_is_scikit_learns_on_discrete_data(friedman, options):
    X, y, _, _ = friedman(40_000, 5)
    X = np.rint(20 * X)
    ours = GradientBoostingRegressor(n_estimators=5, **options).fit(X, y)
    theirs = ensemble.GradientBoostingRegressor(n_estimators=5, **options).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-11)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-11)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RandomForestRegressor", {"n_estimators": 50}),
        (
            "RandomForestRegressor",
            {"n_estimators": 100, "max_features": "sqrt", "max_samples": 0.5},
        ),
        ("GradientBoostingRegressor", {"loss": "huber"}),
        ("GradientBoostingRegressor", {"loss": "absolute_error", "subsample": 0.5}),
    ],
)
def test_held_out_error_is_scikit_learns(friedman, name, options):
    X, y, X_new, y_new = friedman(1500, noise=2)
    ours = globals()[name](random_state=0, **options).fit(X, y)
    theirs = getattr(ensemble, name)(random_state=0, **options).fit(X, y)
    errors = [mean_squared_error(y_new, model.predict(X_new)) for model in (ours, theirs)]
    assert errors[0] < 1.04 * errors[1]
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.03)


@pytest.mark.parametrize("weighted", [False, True])
def test_quantile_loss_covers_its_share(friedman, weighted):
    X, y, _, _ = friedman(2000)
    w = np.linspace(1, 5, len(y)) if weighted else None
    model = GradientBoostingRegressor(loss="quantile", alpha=0.8).fit(X, y, w)
    assert np.average(y <= model.predict(X), weights=w) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(
    "x",
    [
        np.linspace(0, 1, 50_000),
        1.8e9 + np.arange(50_000),
        np.exp(np.linspace(-300, 300, 50_000)),
        np.linspace(-1, 1, 50_000) * 1.7e308,
        1 + np.arange(50_000) * 2.0**-52,
    ],
    ids=["plain", "timestamps", "wide", "huge", "adjacent"],
)
def test_bins_do_not_limit_the_detail(x):
    y = np.sin(np.arange(len(x)) / 100)
    assert_array_equal(one_tree().fit(x[:, None], y).predict(x[:, None]), y)


def test_a_long_tail_keeps_its_detail():
    X = np.random.default_rng(0).lognormal(sigma=1.5, size=(20_000, 2))
    y = X.sum(axis=1)
    assert GradientBoostingRegressor().fit(X, y).score(X, y) > 0.999


def test_splits_of_no_gain_open_up_xor():
    X = np.tile([[0.0, 0], [0, 1], [1, 0], [1, 1]], (50, 1))
    y = np.tile([0.0, 1, 1, 0], 50)
    assert_array_equal(one_tree().fit(X, y).predict(X), y)


def test_an_outlier_does_not_blur_the_other_rows(friedman):
    X, y, _, _ = friedman(2000)
    X = np.rint(20 * X)
    expected = one_tree(max_depth=4).fit(X[1:], y[1:]).predict(X[1:])
    X[0, 0], y[0] = -1, 1e30
    assert_allclose(one_tree(max_depth=5).fit(X, y).predict(X[1:]), expected, rtol=1e-12)


@pytest.mark.parametrize("kind", [RandomForestRegressor, GradientBoostingRegressor])
@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_units_of_targets_and_weights_do_not_matter(friedman, kind, unit):
    X, y, _, _ = friedman(500)
    model, w = kind(n_estimators=5, random_state=0), np.linspace(1, 2, len(y))
    expected = model.fit(X, y, w).predict(X)
    assert_array_equal(model.fit(X, y * unit, w * unit).predict(X) / unit, expected)


@pytest.mark.parametrize("n_rows", [20, 2000])
def test_missing_values(n_rows):
    x = np.linspace(0, 1, n_rows)[:, None]
    step = 1.0 * (x[:, 0] > 0.2)
    assert one_tree().fit(x, step).predict([[np.nan]]) == 1  # unseen: the heavier side
    x[::4] = np.nan
    model = one_tree(max_depth=1).fit(x, 1.0 * np.isnan(x[:, 0]))
    assert_array_equal(model.predict([[np.nan], [-1e300], [1e300]]), [1, 0, 0])


def test_equal_columns_share_their_importance(friedman):
    X, y, _, _ = friedman(300)
    model = RandomForestRegressor(200, random_state=0).fit(X[:, [3, 3, 3]], y)
    assert_allclose(model.feature_importances_, 1 / 3, atol=0.08)


def test_constant_columns_do_not_stop_the_search(friedman):
    X, y, _, _ = friedman(300)
    X = np.hstack([np.zeros((300, 50)), X[:, :1]])
    assert_array_equal(one_tree(max_features=1).fit(X, y).predict(X), y)


def test_out_of_bag_score_estimates_the_held_out_score(friedman):
    X, y, X_new, y_new = friedman(3000)
    model = RandomForestRegressor(oob_score=True, random_state=0).fit(X, y)
    assert model.oob_score_ == r2_score(y, model.oob_prediction_)
    assert model.oob_score_ == pytest.approx(model.score(X_new, y_new), abs=0.02)


def test_rows_that_every_tree_drew_have_no_out_of_bag_prediction(friedman):
    X, y, _, _ = friedman(3000)
    with pytest.warns(UserWarning, match="drawn by every tree"):
        model = RandomForestRegressor(1, oob_score=mean_squared_error, random_state=0).fit(X, y)
    drawn = np.isnan(model.oob_prediction_)
    assert drawn.mean() == pytest.approx(1 - np.exp(-1), abs=0.03)
    assert_array_equal(model.predict(X) == y, drawn)
    assert model.oob_score_ == mean_squared_error(y[~drawn], model.predict(X[~drawn]))


def test_rows_are_drawn_in_proportion_to_their_weight():
    w = np.array([5, 0, 1, 0.2, 9, 1, 3, 0.5])
    for row in range(len(w)):
        model = RandomForestRegressor(10, max_samples=10_000, random_state=0)
        share = model.fit(np.zeros((len(w), 1)), np.arange(len(w)) == row, w).predict([[0]])
        assert share == pytest.approx(w[row] / w.sum(), abs=0.005)


@pytest.mark.parametrize("options", [{}, {"subsample": 0.5, "max_leaf_nodes": 20}], ids=str)
def test_early_stopping_scores_the_held_out_rows(friedman, options):
    X, y, _, _ = friedman(2000, noise=4)
    X[::7, 0] = np.nan
    model = GradientBoostingRegressor(
        n_estimators=1000, max_depth=7, n_iter_no_change=3, random_state=0, **options
    ).fit(X, y)
    held = np.random.RandomState(0).permutation(len(y)) < 200
    stages = list(model.staged_predict(X[held]))
    assert 5 < len(stages) == model.n_estimators_ < 200
    assert_allclose(model.validation_score_, [mean_squared_error(y[held], s) for s in stages])
    assert_array_equal(stages[-1], model.predict(X[held]))


def test_column_and_weight_limits_of_boosting(friedman):
    X, y, _, _ = friedman(2000)
    model = GradientBoostingRegressor(n_estimators=1, max_depth=8, colsample_bytree=0.25)
    assert np.count_nonzero(model.set_params(random_state=0).fit(X, y).feature_importances_) == 2
    model.set_params(min_child_weight=1000).fit(X, y, np.full(len(y), 10))
    assert 100 <= np.unique(model.predict(X), return_counts=True)[1].min() < 200


def test_divergence_is_an_error(friedman):
    with pytest.raises(ValueError, match="diverged"):
        GradientBoostingRegressor(learning_rate=50).fit(*friedman(100)[:2])


def test_stored_trees_keep_their_meaning():
    arrays = {
        "sizes": [3, 1],
        "value": [0.5, 10, 20, 1],
        "feature": [1, -1, -1, -1],
        "left": [1, 1, 2, 0],
        "missing_right": [1, 0, 0, 0],
    }
    X = np.array([[9, 0.5], [0, 0.6], [0, np.nan]])
    assert_array_equal(Ensemble.from_arrays(2, arrays).predict(X, 1), [11, 21, 21])


@given(
    st.sampled_from(["sizes", "feature", "left"]), st.integers(0, 99), st.integers(-3, 2**31 - 1)
)
def test_damaged_trees_are_refused_or_stay_within_their_leaves(name, position, value):
    X = np.random.default_rng(0).random((30, 3))
    model = RandomForestRegressor(2, random_state=0).fit(X, X[:, 0])
    state = pickle.loads(pickle.dumps(model.__getstate__()))
    array = state["attributes"]["_trees_"][name]
    array[position % len(array)] = np.array(value).astype(array.dtype)
    with contextlib.suppress(ValueError):
        model.__setstate__(state)
    assert ((model.predict(X) >= 0) & (model.predict(X) <= 1)).all()
