"""Seeded everyday problems, in any units, from rough starts or none."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import exp

from lsqcore import models


def decay(x, height, rate, level):
    return height * exp(-rate * x) + level


def two_decays(x, fast, fast_time, slow, slow_time):
    return fast * exp(-x / fast_time) + slow * exp(-x / slow_time)


def two_peaks(x, a, a_center, a_width, b, b_center, b_width, level):
    first, second = (x - a_center) / a_width, (x - b_center) / b_width
    return a * exp(-0.5 * first**2) + b * exp(-0.5 * second**2) + level


def dose_response(x, top, half, slope, bottom):
    return bottom + (top - bottom) / (1 + (x / half) ** slope)


def sigmoid(x, height, center, rate, level):
    return height / (1 + exp(-rate * (x - center))) + level


def damped_sine(x, height, rate, frequency, phase, level):
    return height * exp(-rate * x) * np.sin(frequency * x + phase) + level


#: Each parameter's kind, and its range for x in (0, 1) and a signal of about 1.
FAMILIES = {
    decay: [("y", 0.5, 2), ("1/x", 0.7, 15), ("level", 0, 0)],
    two_decays: [("y", 0.5, 2), ("x", 0.02, 0.1), ("y", 0.5, 2), ("x", 0.25, 1.5)],
    two_peaks: [
        *(("y", 0.5, 2), ("place", 0.25, 0.45), ("x", 0.03, 0.12)),
        *(("y", 0.5, 2), ("place", 0.5, 0.75), ("x", 0.03, 0.12), ("level", 0, 0)),
    ],
    dose_response: [("top", 0.5, 2), ("x", 0.003, 0.2), ("1", 0.6, 3), ("level", 0, 0)],
    sigmoid: [("y", 0.5, 2), ("place", 0.2, 0.8), ("1/x", 6, 50), ("level", 0, 0)],
    damped_sine: [
        *(("y", 0.5, 2), ("1/x", 0.5, 5), ("1/x", 10, 60), ("1", 0.1, 6), ("level", 0, 0))
    ],
}


class Problem(NamedTuple):
    model: Callable
    x: np.ndarray
    y: np.ndarray
    truth: np.ndarray
    start: np.ndarray | None
    bounds: tuple

    def rss(self, params):
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.sum((self.model(self.x, *params) - self.y) ** 2), nan=np.inf)


def log_uniform(rng, low, high):
    return exp(rng.uniform(np.log(low), np.log(high)))


def draw(seed):
    """A quarter have no start. The rest are off by up to 2, 3 or 10 times. A third have bounds."""
    rng = np.random.default_rng(seed)
    model = list(FAMILIES)[seed % len(FAMILIES)]
    kinds, low, high = map(np.array, zip(*FAMILIES[model], strict=True))
    n, span, size = int(log_uniform(rng, 40, 400)), *log_uniform(rng, [1e-3, 1e-4], [1e3, 1e4])
    x = np.sort(rng.random(n)) if rng.random() < 0.3 else np.linspace(0, 1, n)
    x = span * (10 ** (3.5 * (x - 1)) if model is dose_response else x)
    origin = span * rng.choice([0, 0, -0.5, 10]) * ("place" in kinds)
    level = rng.choice([0.1, -1, 3, 30])
    is_level, is_place = kinds == "level", kinds == "place"
    truth = np.where(is_level, level, log_uniform(rng, low + is_level, high + is_level))
    truth += level * (kinds == "top")
    units = np.array(
        [{"x": span, "place": span, "1/x": 1 / span, "1": 1}.get(k, size) for k in kinds]
    )
    error = rng.uniform(-1, 1, len(kinds)) * np.log(rng.choice([2, 3, 10]))
    start = np.where(is_place, truth + 0.15 * error, truth * exp(error))
    truth, start = (values * units + origin * is_place for values in (truth, start))
    y = model(x + origin, *truth) + size * rng.normal(0, log_uniform(rng, 1e-3, 0.1), n)
    bounds = -np.inf, np.inf
    if rng.random() < 1 / 3:
        is_free = is_level | (kinds == "top")
        least = np.where(is_free, -np.inf, np.where(is_place, origin - 0.2 * span, 0))
        bounds = least, np.where(is_place, origin + 1.2 * span, np.inf)
    return Problem(model, x + origin, y, truth, None if rng.random() < 0.25 else start, bounds)


BUILT_IN_CASES = ["broad", "edge", "gapped", "bounded"]


def draw_built_in(case, seed):
    """A built-in curve with no start: a broad or cut-off peak, or a sine on awkward samples."""
    rng = np.random.default_rng(seed)
    n, span, size = int(log_uniform(rng, 60, 300)), *log_uniform(rng, [1e-3, 1e-4], [1e3, 1e4])
    x, bounds = np.linspace(0, 1, n), (-np.inf, np.inf)
    height, level = size * rng.choice([-1, 1]), size * rng.choice([0, 1, -30])
    model = [models.gaussian, models.lorentzian][seed % 2]
    if case == "broad":
        shape = span * rng.uniform(0.05, 0.95), span * rng.uniform(0.25, 0.6)
    elif case == "edge":
        center = rng.choice([0, 1]) + rng.uniform(-0.04, 0.04)
        shape = span * center, span * rng.uniform(0.05, 0.3)
    else:
        model, cycles = models.sine, log_uniform(rng, 3, n / 4)
        shape, height = (cycles / span, rng.uniform(0.1, 6.2)), size
        if case == "bounded":
            bounds = [0, 0, 0, -np.inf], [np.inf, np.inf, 2 * np.pi, np.inf]
        elif seed % 2:
            x[n // 2 :] += rng.uniform(2, 30)
        else:
            x = np.sort(rng.uniform(0, rng.uniform(1, 8), n))
    truth = np.array([height, *shape, level])
    y = model(span * x, *truth) + size * rng.normal(0, rng.choice([1e-6, 0.003, 0.03]), n)
    return Problem(model, span * x, y, truth, None, bounds)
