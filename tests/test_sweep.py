"""The speed sweep draws every public call, option and result, so none can be slow unseen."""

import ast
import importlib
import inspect
from pathlib import Path

import numpy as np
import pytest

import lsqcore as lsq

ROOT = Path(__file__).parents[1]
MODULES = "lsqcore", "lsqcore.linalg", "lsqcore.optimize", "lsqcore.basis", "lsqcore.estimators"
#: These hand back what a fit has already stored, describe the build, or only draw.
NO_WORK = """
    get_include show_config Basis Status LU plot plot_degrees plot_history plot_residuals
    converged cv_errors cv_fold_errors degree degrees dof effects history member n_clusters n_iter
    names nobs penalty_factors powers rank scale status traced train_error within_r2
"""


def words_of_the_draws():
    """Every attribute, keyword and string in their source."""
    words = set()
    paths = (ROOT / "benchmarks/sweep/draws").glob("*.py")
    for path in [*paths, ROOT / "benchmarks/workloads/flexible.py"]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Attribute):
                words.add(node.attr)
            elif isinstance(node, ast.keyword):
                words.add(node.arg)
            elif isinstance(node, ast.Constant):
                words.add(node.value)
    return words


def options_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [option.name for option in parameters if option.kind is option.KEYWORD_ONLY]


def public_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            if not getattr(value, "__module__", "").startswith("lsqcore"):
                continue
            if not inspect.isclass(value):
                yield from [name, *options_of(value)]
            elif issubclass(value, lsq.Fit):
                yield from (member for member in dir(value) if not member.startswith("_"))
            elif not issubclass(value, BaseException | tuple):
                yield name
    yield from (member for member in dir(lsq.Accumulator) if not member.startswith("_"))


def test_every_public_name_has_a_draw():
    names, excused = set(public_names()), set(NO_WORK.split())
    missing = sorted(names - words_of_the_draws() - excused)
    assert not missing, f"add draws to benchmarks/sweep/draws for: {' '.join(missing)}"
    assert sorted(excused - names) == []


@pytest.fixture
def options(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module("benchmarks.sweep.draws.options")


def test_every_cell_of_the_table_of_options_has_a_draw(options):
    rows, calls = map(set, zip(*options.cells(), strict=True))
    assert (rows, calls) == (set(options.OPTIONS), set(options.CALLS))


def test_the_draws_agree_with_their_peers(options):
    """On each option of one call, and each call with one option."""
    from benchmarks.harness import compare_answers
    from benchmarks.sweep.draw import Draw

    for option, call in options.cells():
        if call == "fit" or option == "weights":
            compare_answers(options.maker(option, call)(Draw(np.random.default_rng(0), 1e4)))
