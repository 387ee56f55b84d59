import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning

from lsqcore.estimators import MLPClassifier, MLPRegressor
from lsqcore.estimators.flexible._neural.network import ACTIVATIONS, Network, Trainer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@given(
    st.lists(st.integers(1, 35), min_size=2, max_size=5),
    st.sampled_from(ACTIVATIONS),
    st.sampled_from(["identity", "logistic", "softmax"]),
    st.sampled_from([1, 8, 23, 450]),
)
def test_gradients_match_finite_differences(kernel_set, sizes, activation, output, n_rows):
    random = np.random.default_rng(sum(sizes))
    network = Network(sizes, activation, output)
    for view in network.views(network.parameters):
        view[...] = random.normal(size=view.shape) / np.sqrt(len(view))
    X = random.normal(size=(n_rows, sizes[0]))
    y = np.eye(sizes[-1])[random.integers(sizes[-1], size=n_rows)]
    trainer = Trainer(network, X, y, random.uniform(0.5, 2, n_rows), 0.0, n_rows)
    rows = np.arange(n_rows)
    trainer.epoch(rows)
    gradients = network.views(trainer.gradient.copy())
    per_output = sizes[-1] if output == "identity" else 1
    for view, gradient in zip(network.views(network.parameters), gradients, strict=True):
        step, start = 1e-7 * random.normal(size=view.shape), view.copy()
        view[...] = start + step
        above = trainer.epoch(rows)
        view[...] = start - step
        below = trainer.epoch(rows)
        view[...] = start
        expected = (above - below) / 2 * per_output
        assert np.sum(gradient * step) == pytest.approx(expected, rel=1e-4, abs=1e-13)


def targets(y, kind):
    return {
        "value": y / 5,
        "values": np.column_stack([y / 5, np.sin(y)]),
        "binary": np.where(y > 14, "high", "low"),
        "classes": np.digitize(y, [10, 14, 18]),
        "labels": np.column_stack([y > 10, y > 18, y % 2 > 1]).astype(int),
    }[kind]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("value", {}),
        ("value", {"hidden_layer_sizes": ()}),
        ("values", {"hidden_layer_sizes": (64, 33, 8), "activation": "tanh", "alpha": 0.5}),
        ("value", {"solver": "sgd", "learning_rate": "invscaling", "batch_size": 32}),
        ("value", {"solver": "sgd", "nesterovs_momentum": False, "shuffle": False}),
        (
            "value",
            {
                "solver": "sgd",
                "momentum": 0,
                "learning_rate": "adaptive",
                "tol": 9,
                "n_iter_no_change": 1,
            },
        ),
        ("value", {"early_stopping": True, "tol": 9, "n_iter_no_change": 3}),
        ("binary", {"activation": "logistic", "early_stopping": True}),
        ("classes", {"hidden_layer_sizes": 13, "activation": "identity"}),
        ("labels", {"batch_size": 500}),
    ],
    ids=str,
)
def test_training_follows_scikit_learns(friedman, kernel_set, kind, options):
    X, y, X_new, _ = friedman(530)
    name, method = (
        ("MLPRegressor", "predict") if "value" in kind else ("MLPClassifier", "predict_proba")
    )
    w = np.linspace(0.5, 2, len(y))
    ours, theirs = (
        model(max_iter=8, random_state=1, **options).fit(X, targets(y, kind), w)
        for model in (globals()[name], getattr(neural_network, name))
    )
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-9)
    assert_allclose(getattr(ours, method)(X_new), getattr(theirs, method)(X_new), atol=1e-9)
    assert ours.validation_scores_ == pytest.approx(theirs.validation_scores_)
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)
    if name == "MLPClassifier":
        assert_array_equal(ours.predict(X_new), theirs.predict(X_new))


def test_lbfgs_follows_scikit_learns(friedman):
    X, y, _, _ = friedman(300)
    ours, theirs = (
        kind(hidden_layer_sizes=9, activation="tanh", solver="lbfgs", max_iter=12, random_state=0)
        for kind in (MLPRegressor, neural_network.MLPRegressor)
    )
    assert_allclose(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X), rtol=1e-6)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_plus_and_cross(solver):
    images = [[0, 1, 0, 1, 1, 1, 0, 1, 0], [1, 0, 1, 0, 1, 0, 1, 0, 1]]
    wanted = [[0.9, 0.1], [0.1, 0.9]]
    network = MLPRegressor(
        (4,),
        "logistic",
        solver=solver,
        learning_rate_init=0.05,
        max_iter=1000,
        n_iter_no_change=1000,
        random_state=0,
    )
    assert_allclose(network.fit(images, wanted).predict(images), wanted, atol=0.03)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_partial_fit_goes_on_where_it_stopped(friedman, solver):
    X, y, _, _ = friedman(300)
    y = targets(y, "classes")
    whole = MLPClassifier(solver=solver, max_iter=4, shuffle=False, random_state=0).fit(X, y)
    parts = MLPClassifier(solver=solver, shuffle=False, random_state=0)
    for _ in range(4):
        parts = pickle.loads(pickle.dumps(parts.partial_fit(X, y, classes=range(4))))
    assert_allclose(parts.loss_curve_, whole.loss_curve_, rtol=1e-12)
    with pytest.raises(ValueError, match="classes"):
        parts.partial_fit(X, y + 1)


def test_warm_start(friedman):
    X, y, _, _ = friedman(300)
    model = MLPRegressor(max_iter=3, warm_start=True, random_state=0).fit(X, y).fit(X, y)
    assert len(model.loss_curve_) == 6
    assert (np.diff(model.loss_curve_) < 0).all()
    with pytest.raises(ValueError, match="layers"):
        model.set_params(hidden_layer_sizes=3).fit(X, y)


def test_tanh_is_accurate_near_zero(kernel_set):
    network = Network([1, 1, 1], "tanh", "identity")
    for weights in network.views(network.parameters)[:2]:
        weights[...] = 1
    x = np.outer([-1, 1], np.logspace(-20, 3, 500)).reshape(-1, 1)
    assert_allclose(network.predict(x), np.tanh(x), rtol=1e-13)


def test_max_iter_warns(friedman):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        MLPRegressor(max_iter=2).fit(*friedman(100)[:2])


def test_divergence_is_an_error(friedman):
    with pytest.raises(ValueError, match="diverged"):
        MLPRegressor((), solver="sgd", learning_rate_init=1e6, random_state=0).fit(
            *friedman(100)[:2]
        )
