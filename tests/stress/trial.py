"""One seeded trial: its random choices, and its calls into the library."""

import traceback
import warnings
from pathlib import Path

import numpy as np
from scipy.optimize import OptimizeWarning
from sklearn.exceptions import ConvergenceWarning

import lsqcore as lsq

PACKAGE = Path(lsq.__file__).parent
NUMPY_DEFAULTS = {"all": "warn", "under": "ignore"}


class Trial:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.n_calls = 0
        self.warned = set()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def call(self, function, /, *args, **kwargs):
        """The result of a call that leaves its arrays alone, and warns only in our categories."""
        self.n_calls += 1
        arrays = [a for a in (*args, *kwargs.values()) if isinstance(a, np.ndarray)]
        before = [np.asarray(a).tobytes() for a in arrays]
        try:
            with warnings.catch_warnings(record=True) as caught, np.errstate(**NUMPY_DEFAULTS):
                warnings.simplefilter("error")
                warnings.simplefilter("always", lsq.RankWarning)
                warnings.simplefilter("always", lsq.ConvergenceWarning)
                warnings.simplefilter("always", ConvergenceWarning)
                warnings.simplefilter("always", OptimizeWarning)
                warnings.filterwarnings("always", ".* no out-of-bag prediction")
                return function(*args, **kwargs)
        finally:
            self.warned = {warning.category for warning in caught}
            assert before == [np.asarray(a).tobytes() for a in arrays], "an input was written to"

    def attempt(self, function, /, *args, **kwargs):
        """The result, or an error that the library raised on purpose."""
        try:
            return self.call(function, *args, **kwargs)
        except (ValueError, TypeError, lsq.ConvergenceError) as error:
            if not is_deliberate(error):
                raise
            return error

    def ask(self, question):
        """The same, for what only some fits have."""
        try:
            return self.attempt(question)
        except (AttributeError, KeyError) as error:
            if not is_deliberate(error):
                raise
            return error

    def refuses(self, function, /, *args, **kwargs):
        outcome = self.attempt(function, *args, **kwargs)
        assert isinstance(outcome, ValueError | TypeError), f"accepted, and gave {outcome!r}"
        return outcome


def is_deliberate(error):
    """Whether one of our `raise` statements made it, so that it speaks of the user's call."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    if last.filename.endswith((".pyx", ".pxd")):
        return "lsqcore" in last.filename and "uffer" not in str(error)
    return PACKAGE in Path(last.filename).parents and last.line.startswith("raise")


def assert_near(found, expected, tolerance, what):
    """Within an absolute tolerance, with NaN in the same places."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape, f"{what}: shape {found.shape}, not {expected.shape}"
    agree = (abs(found - expected) <= tolerance) | (found == expected)
    agree |= np.isnan(found) & np.isnan(expected)
    assert agree.all(), f"{what}: {found[~agree][:4]}, not {expected[~agree][:4]}"
