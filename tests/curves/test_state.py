"""A model that keeps state fits as if it were only ever called, and keeps no symbol."""

import gc
from collections import deque
from functools import lru_cache, partial
from types import SimpleNamespace

import numpy as np
import pytest

import lsqcore as lsq
from lsqcore._core.nonlinear.tape import Symbol
from lsqcore._nonlinear.tracing import ROWS_AT_ONCE


class Memo:
    rate = None

    def __call__(self, x, a, rate):
        if self.rate is None or rate != self.rate:
            self.rate = rate
            self.shape = np.exp(-rate * x)
        return a * self.shape


class Buffer:
    def __init__(self, n):
        self.total = np.zeros(n)

    def model(self, x, a, rate):
        self.total[:] = 0
        self.total += a * np.exp(-rate * x)
        return self.total


class CacheOfX:
    __slots__ = "is_ready", "times"

    def __call__(self, x, a, rate):
        if not hasattr(self, "is_ready"):
            self.is_ready = True
            self.times = -x
        return a * np.exp(rate * self.times)


class CutShort(CacheOfX):
    def __call__(self, x, a, rate):
        if not hasattr(self, "is_ready"):
            self.is_ready = True
            self.times = x[0] - x
        return a * np.exp(rate * self.times)


def on_its_class():
    class Model:
        def __call__(self, x, a, rate):
            type(self).last = a
            return a * np.exp(-rate * x)

    return Model()


def logged(log, x, a, rate):
    log.rows.append(np.array([a, rate]))
    return a * np.exp(-rate * x)


def enclosed():
    last = None

    def model(x, a, rate):
        nonlocal last
        last = a * np.exp(-rate * x)
        return last

    return model


def remember(value):
    global LAST
    LAST = value
    return value


def keyed():
    rate_of = lru_cache(lambda rate: -rate)
    return lambda x, a, rate: a * np.exp(rate_of(rate) * x)


@pytest.mark.parametrize("n", [50, ROWS_AT_ONCE + 1])
@pytest.mark.parametrize(
    "make",
    [
        lambda n: Memo(),
        lambda n: Buffer(n).model,
        lambda n: CacheOfX(),
        lambda n: CutShort(),
        lambda n: on_its_class(),
        lambda n: partial(logged, SimpleNamespace(rows=deque())),
        lambda n: enclosed(),
        lambda n: lambda x, a, rate: remember(a) * np.exp(-rate * x),
        lambda n: keyed(),
    ],
)
def test_models_with_state(make, n):
    x, model = np.linspace(0, 4, n), make(n)
    y = 3 * np.exp(-0.7 * x)
    np.testing.assert_allclose(lsq.fit_curve(model, x, y, (1, 1)).coef, [3, 0.7], rtol=1e-9)
    np.testing.assert_allclose(model(x, 3, 0.7), y)


def test_the_users_objects_are_the_same_ones_and_hold_only_numbers():
    x, buffer, log = np.linspace(0, 4, 50), Buffer(50), SimpleNamespace(rows=[])
    total = buffer.total
    for model in buffer.model, partial(logged, log):
        fit = lsq.fit_curve(model, x, 3 * np.exp(-0.7 * x) + np.sin(9 * x) / 50, (1, 1))
        fit.interval(x)
        assert not fit.traced
    assert buffer.total is total
    assert np.array(log.rows).dtype == float
    gc.collect()
    assert not any(type(item) is Symbol for item in gc.get_objects())


def test_state_that_holds_no_symbol_is_left_alone():
    calls = []

    def model(x, a):
        calls.append(len(x))
        return a * x

    assert lsq.fit_curve(model, [1, 2, 3], [2, 4, 7]).traced
    assert calls == [3] * 3
