"""Every public name says what it takes and gives, with an example that runs."""

import doctest
import inspect
import re

import numpy as np
import pytest

import lsqcore
from lsqcore import basis, estimators, linalg, models, numba_api, optimize

MODULES = [lsqcore, basis, estimators, linalg, models, numba_api, optimize]


def is_ours(thing):
    return callable(thing) and getattr(thing, "__module__", "").startswith("lsqcore")


def public_names():
    """Functions and classes, and the methods that scikit-learn's conventions do not define."""
    found = {}
    for module in MODULES:
        for name in module.__all__:
            thing = getattr(module, name)
            if not is_ours(thing):
                continue
            found.setdefault(thing, f"{module.__name__}.{name}")
            if inspect.isclass(thing) and module is not estimators:
                for method, function in inspect.getmembers(thing, inspect.isfunction):
                    if is_ours(function) and not method.startswith("_"):
                        found.setdefault(function, f"{module.__name__}.{name}.{method}")
    return {name: thing for thing, name in found.items()}


PUBLIC = public_names()


def is_exception(thing):
    return inspect.isclass(thing) and issubclass(thing, BaseException)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_names_every_argument(name):
    thing = PUBLIC[name]
    assert thing.__doc__
    if is_exception(thing) or (inspect.isclass(thing) and issubclass(thing, (int, lsqcore.Fit))):
        return
    text = thing.__doc__
    if other := re.search(r"the arguments of `(\w+)`", text):
        text += PUBLIC[f"{name.rpartition('.')[0]}.{other[1]}"].__doc__
    words = {*re.findall(r"\w+", text), "self"}
    assert [p for p in inspect.signature(thing).parameters if p[0] != "_" and p not in words] == []


@pytest.mark.parametrize("name", [name for name in PUBLIC if not is_exception(PUBLIC[name])])
def test_the_example_runs(name):
    """An example may use `np`, `lsq`, and the public names of its own module."""
    module = max(
        (m for m in MODULES if name.startswith(f"{m.__name__}.")), key=lambda m: m.__name__
    )
    names = {"np": np, "lsq": lsqcore} | {key: getattr(module, key) for key in module.__all__}
    text = inspect.getdoc(PUBLIC[name]) or ""
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    assert example.examples, "there is no example"
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert not runner.run(example, out=report.append).failed, "".join(report)
