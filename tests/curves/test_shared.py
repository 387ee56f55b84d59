"""Global fits, each against the one long curve that it stands for."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore import Status, models

T = np.linspace(0, 4, 25)
COUNT = 4


def decay(t, height, rate, level):
    return height * np.exp(-rate * t) + level


def draw(seed=0, count=COUNT, noise=0.05):
    rng = np.random.default_rng(seed)
    y = decay(T[:, None], rng.uniform(1, 3, count), 0.8, rng.uniform(-1, 1, count))
    return y + rng.normal(0, noise, y.shape)


def as_one(y, t=T, **options):
    """The fit with parameters (rate, heights, levels), and each curve's positions among them."""
    which = np.tile(np.arange(COUNT), len(y))

    def joint(t, rate, *own):
        return sum((which == i) * decay(t, own[i], rate, own[COUNT + i]) for i in range(COUNT))

    options = {
        name: np.broadcast_to(value, y.shape).ravel() if isinstance(value, np.ndarray) else value
        for name, value in options.items()
    }
    t = np.broadcast_to(t.reshape(len(y), -1), y.shape).ravel()
    fit = lsq.fit_curve(joint, t, y.ravel(), [1] + [2] * COUNT + [0] * COUNT, **options)
    return fit, np.array([(1 + i, 0, 1 + COUNT + i) for i in range(COUNT)])


def assert_joint(fits, one, places, rtol=1e-6):
    assert_allclose(fits.coef, one.coef[places], rtol, rtol)
    assert_allclose(fits.cov, one.cov[places[..., None], places[:, None]], 10 * rtol, 1e-12)
    assert_allclose(fits.conf_int(), one.conf_int()[places], 10 * rtol, rtol)
    assert_allclose(fits.rss.sum(), one.rss, rtol)


NOISE = np.random.default_rng(1).uniform(0.5, 2, (len(T), COUNT))


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": NOISE * [1, 1e-3, 20, 5]},
        {"sigma": NOISE * 1e-30},
        {"missing": "drop"},
        *({"cov": kind, "weights": NOISE} for kind in ("hc0", "hc1", "hc2", "hc3")),
    ],
)
def test_the_errors_are_the_joint_fits(options, trace):
    y = np.where((NOISE > 1.8) & ("missing" in options), np.nan, draw())
    fits = lsq.fit_curve(decay, T, y, shared=["rate"], trace=trace, **options)
    assert_joint(fits, *as_one(y, **options))
    assert fits.traced == trace
    assert fits.converged.all()
    assert len(set(fits.coef[:, 1])) == 1


@pytest.mark.parametrize("options", [{}, {"sigma": NOISE / 20}, {"weights": NOISE * 1e40}])
@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_a_robust_loss_has_one_scale(loss, options):
    y = draw() + 3 * (NOISE > 1.9)
    fits = lsq.fit_curve(decay, T, y, shared="rate", loss=loss, **options)
    one, places = as_one(y, loss=loss, **options)
    assert_joint(fits, one, places, 1e-5)
    assert_allclose(fits.scale, one.scale, 1e-5)
    assert_allclose(fits.weights.ravel(), one.weights, atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_joint_steps_end_where_the_general_search_does(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    y = draw(seed, 400 if seed < 4 else 40, 0.1 * (seed % 4 > 0))
    y[rng.random(y.shape) < 0.1] = np.nan
    options = {
        "start": np.exp(rng.normal(0, 0.7, 3)),
        "shared": [["rate"], ["height", "rate"], ["rate", "level"]][seed % 3],
        "weights": rng.uniform(0.5, 2, y.shape),
        "bounds": (-9, [20, 9, 9]) if seed % 2 else None,
        "fixed": {"level": 0.1} if seed % 5 == 0 else None,
    }
    quick = lsq.fit_curve(decay, T, y, missing="drop", **options)
    monkeypatch.setattr("lsqcore._nonlinear.shared._head_start", lambda *_: None)
    general = lsq.fit_curve(decay, T, y, missing="drop", **options)
    assert_allclose([quick.coef, quick.stderr], [general.coef, general.stderr], 1e-6, 1e-7)


def test_shared_values_far_from_their_start():
    x, heights = np.linspace(400, 700, 120), np.array([[1, 2], [2, 1], [3, 0.5], [0.4, 2]])

    def bands(x, a, a_center, b, b_center, width):
        return models.gaussian(x, a, a_center, width) + models.gaussian(x, b, b_center, width)

    y = bands(x[:, None], heights[:, 0], 480, heights[:, 1], 610, 20)
    fits = lsq.fit_curve(bands, x, y, shared=["a_center", "b_center", "width"])
    assert_allclose(np.sort(fits.coef[0, [1, 3]]), [480, 610])
    assert_allclose(fits(x), y, atol=1e-9)


ROWS = np.arange(len(T))


@pytest.mark.parametrize("noise", [{}, {"sigma": NOISE / 20}, {"weights": NOISE * 1e40}])
@pytest.mark.parametrize("loss", ["squared", "huber", "tukey"])
@pytest.mark.parametrize("cov", ["hc1", "hc3", "cluster", "two ways", "hac"])
def test_every_sandwich_is_the_joint_fits(cov, loss, noise):
    y, options = draw() + 3 * (NOISE > 1.9), {"cov": cov, "loss": loss, **noise}
    ours = theirs = {}
    if cov == "hac":  # without lags, each time is a cluster across the curves
        ours, theirs = {"lags": 0}, {"cov": "cluster", "clusters": ROWS[:, None]}
    elif cov != "hc1" and cov != "hc3":
        ways = [ROWS // 2, ROWS // 4][: 1 + (cov == "two ways")]
        ours = {"cov": "cluster", "clusters": ways}
        theirs = ours | {"clusters": [way.repeat(COUNT) for way in ways]}
    fits = lsq.fit_curve(decay, T, y, shared="rate", **options | ours)
    one, places = as_one(y, **options | theirs)
    if cov == "hac":
        assert_allclose(fits.stderr, one.stderr[places] * np.sqrt(24 / 25 * 100 / 99), 1e-4)
    else:
        assert_joint(fits, one, places, 1e-5)


def test_lags_of_a_single_shared_curve():
    y = draw(count=1)
    fits = lsq.fit_curve(decay, T, y, shared="rate", cov="hac")
    assert_allclose(fits.cov[0], lsq.fit_curve(decay, T, y[:, 0], cov="hac").cov, 1e-6)


def test_bounds_on_shared_and_on_own_parameters():
    y = draw()
    fits = lsq.fit_curve(decay, T, y, shared=["rate"], bounds={"rate": (1, 2), "height": (0, 2)})
    low, high = [1] + [0] * COUNT + [-np.inf] * COUNT, [2] * (1 + COUNT) + [np.inf] * COUNT
    assert_joint(fits, *as_one(y, bounds=(low, high)))
    assert np.isnan(fits.stderr[:, 1]).all()


@pytest.mark.parametrize("trace", [True, False])
def test_each_curve_on_its_own_x(trace):
    t = T[:, None] * [1, 0.5, 2, 1.2]
    y = decay(t, np.arange(1, 5), 0.8, 1) + draw() - draw(noise=0)
    assert_joint(lsq.fit_curve(decay, t, y, shared=["rate"], trace=trace), *as_one(y, t))


def test_a_curve_that_fails_leaves_the_others_alone():
    y = draw()
    more = np.column_stack([y, np.full(len(T), np.nan), np.where(T > 0, np.nan, 1)])
    fits = lsq.fit_curve(decay, T, more.reshape(-1, 2, 3), shared=["rate"], missing="drop")
    assert fits.status.ravel().tolist() == [0] * COUNT + [Status.TOO_FEW_ROWS] * 2
    good = lsq.fit_curve(decay, T, y, shared=["rate"])
    assert_allclose(fits.stderr.reshape(-1, 3)[:COUNT], good.stderr, 1e-6)
    assert_allclose(pickle.loads(pickle.dumps(fits))[0, 1].interval(T), good[1].interval(T), 1e-6)


def test_built_in_curves_start_themselves():
    x, centers = np.linspace(0, 10, 80), np.linspace(2, 8, 30)
    y = models.gaussian(x[:, None], 2, centers, 0.4, 1)
    fits = lsq.fit_curve(models.gaussian, x, y, shared=["sigma", "offset", "amplitude"])
    assert_allclose(fits.coef, [(2, center, 0.4, 1) for center in centers])


def test_all_shared_is_one_fit_of_every_point():
    y = draw()
    fits = lsq.fit_curve(decay, T, y, shared=["height", "rate", "level"])
    assert_allclose(fits.stderr[2], lsq.fit_curve(decay, T.repeat(COUNT), y.ravel()).stderr, 1e-6)


def test_a_shared_factor_that_each_curve_can_undo():
    with pytest.warns(lsq.RankWarning, match="determine gain, slope$"):
        fits = lsq.fit_curve(
            lambda t, gain, slope, level: gain * slope * t + level, T, draw(), shared=["gain"]
        )
    assert np.isnan(fits.stderr).tolist() == [[True, True, False]] * COUNT


def test_intervals_cover_the_truth():
    bands = np.array(
        [lsq.fit_curve(decay, T, draw(s, 6), shared=["rate"]).conf_int()[0, 1] for s in range(400)]
    )
    assert 0.92 < np.mean((bands[:, 0] < 0.8) & (bands[:, 1] > 0.8)) < 0.98


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"shared": ["speed"]}, ValueError, "shared names 'speed'"),
        ({"shared": 1}, TypeError, "shared must be"),
        ({"shared": np.array(1.0)}, TypeError, "shared must be"),
        ({"shared": ["rate"], "fixed": {"rate": [1, 2, 3, 4]}}, ValueError, "suits them all"),
        ({"shared": ["rate"], "y": draw() * [1, np.inf, 1, 1]}, ValueError, r"curve \[1\]"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        lsq.fit_curve(decay, **{"x": T, "y": draw(), **options})
