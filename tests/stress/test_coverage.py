"""The campaign names every public call, option, choice and container, so a new one needs a draw."""

import ast
import inspect
import re
import typing
from pathlib import Path

import pytest

import lsqcore as lsq
from lsqcore import _types

#: These take no data, or are made by other calls.
NOT_DRAWN = {"get_include", "show_config", "Basis", "LU"}


def names_in(path):
    """Attributes, keywords, imported modules, and the words of strings other than docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        match node:
            case ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
                yield name
            case ast.alias(name=name) | ast.ImportFrom(module=name):
                yield from name.split(".")
            case ast.Constant(value=str(text)) if node not in docstrings:
                yield from text.split()


@pytest.fixture(scope="module")
def drawn():
    files = [path for path in Path(__file__).parent.glob("*.py") if "test_" not in path.name]
    return {name for path in files if path.name != "jobs.py" for name in names_in(path)}


def is_call(value):
    if isinstance(value, type) and issubclass(value, Exception | int | tuple):
        return False
    return callable(value) and value.__module__.startswith("lsqcore")


def public_calls():
    owners = [lsq.Fit, lsq.PolynomialFit, lsq.SurfaceFit, lsq.GroupFits, lsq.SmoothFit]
    for owner in [*owners, lsq.Accumulator]:
        for name, method in inspect.getmembers(owner, inspect.isfunction):
            if not name.startswith("_"):
                yield name, method
    for module in lsq, lsq.linalg, lsq.optimize, lsq.basis:
        for name in sorted({*module.__all__} - NOT_DRAWN):
            if is_call(call := getattr(module, name)) and call not in owners:
                yield name, call


def test_every_call_is_drawn(drawn):
    assert not {name for name, _ in public_calls()} - drawn


def test_every_option_is_drawn(drawn):
    missing = {
        f"{name}({option.name})"
        for name, call in public_calls()
        for option in inspect.signature(call).parameters.values()
        if option.default is not option.empty and option.name not in drawn
        if not option.name.startswith("_")
    }
    assert not missing


def test_every_choice_is_drawn(drawn):
    kinds = [kind for kind in vars(_types).values() if typing.get_origin(kind) is typing.Literal]
    assert kinds
    assert not {choice for kind in kinds for choice in typing.get_args(kind)} - drawn


def test_every_container_is_drawn(drawn):
    """Those in the manual's table, by their classes and their libraries."""
    page = Path(__file__).parents[2] / "docs" / "data.md"
    if not page.exists():
        pytest.skip("needs the manual")
    table = page.read_text("utf-8").split("| Container |")[1].split("\n\n")[0]
    cells = " ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE))
    classes = set(re.findall(r"`([A-Z]\w+)`", cells))
    assert classes
    assert (
        not {*classes, "astropy", "pint", "pandas", "polars", "pyarrow", "dask", "sparse"} - drawn
    )
