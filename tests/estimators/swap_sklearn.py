"""A pytest plugin that puts lsqcore's estimators in place of scikit-learn's, in its own tests."""

import inspect
import re

from sklearn import linear_model

from lsqcore import estimators

NAMES = [name for name in estimators.__all__ if hasattr(linear_model, name)]

for name in NAMES:
    setattr(linear_model, name, getattr(estimators, name))


def pytest_collection_modifyitems(items):
    """Keeps the tests that name one of them. Some modules import them by a private path."""
    for module in {item.module for item in items}:
        vars(module).update({own: getattr(estimators, own) for own in vars(module).keys() & NAMES})
    named = re.compile(rf"\b({'|'.join(NAMES)})\b")
    items[:] = [item for item in items if named.search(inspect.getsource(item.function))]
