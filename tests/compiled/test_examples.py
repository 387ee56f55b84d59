"""The Cython and C examples, compiled against the lsqcore that is being tested."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from compiled.c_api import HEADER
from numpy.testing import assert_allclose

import lsqcore

pytest.importorskip("Cython")
pytest.importorskip("setuptools")

EXAMPLES = Path(__file__).parents[2] / "examples" / "compiled"
BUILD_ONE = (
    "from setuptools import Extension, setup; "
    "setup(py_modules=[], ext_modules=[Extension('circles', [{source!r}], [{include!r}])])"
)


def build(folder, *script):
    strict = "-O0 -g0" if script == ("setup.py",) else "-O0 -g0 -Wall -Wextra -Werror"
    flags = {} if os.name == "nt" else {"CFLAGS": strict, "CXXFLAGS": strict}
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))}
    command = [sys.executable, *script, "--quiet", "build_ext", "--inplace"]
    subprocess.run(command, cwd=folder, env=os.environ | flags | path, check=True)


def load(folder, name):
    spec = importlib.machinery.PathFinder.find_spec(name, [str(folder)])
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for name in "setup.py", "smoothing.pyx", "circles.c":
        shutil.copy(EXAMPLES / name, folder)
    build(folder, "setup.py")
    return folder


def check_circles(circles):
    angles = np.linspace(0, 2, 50)
    points = np.column_stack([1e6 + 5 * np.cos(angles), -3 + 5 * np.sin(angles)])
    assert_allclose(circles.fit(points), [1e6, -3, 5], rtol=0, atol=1e-8)
    with pytest.raises(ValueError, match="does not determine"):
        circles.fit(np.arange(10.0).reshape(5, 2))


def test_cython(built):
    smoothing = load(built, "smoothing")
    x = np.sort(np.random.default_rng(0).uniform(0, 10, 60))
    y = np.sin(x)
    expected = [lsqcore.polyfit(x[i - 4 : i + 5], y[i - 4 : i + 5], 2)(x[i]) for i in range(4, 56)]
    assert_allclose(smoothing.smooth(x, y, 9, 2)[4:-4], expected, rtol=0, atol=1e-13)
    y[30] = np.nan
    with pytest.raises(ValueError, match="around point 26, the data holds NaN"):
        smoothing.smooth(x, y, 9, 2)


def test_c(built):
    check_circles(load(built, "circles"))


def test_cpp(tmp_path):
    shutil.copy(EXAMPLES / "circles.c", tmp_path / "circles.cpp")
    build(tmp_path, "-c", BUILD_ONE.format(source="circles.cpp", include=lsqcore.get_include()))
    check_circles(load(tmp_path, "circles"))


@pytest.mark.parametrize(("version", "advice"), [(0, "rebuild it"), (99, "upgrade lsqcore")])
def test_a_header_of_another_version_is_refused_at_import(tmp_path, version, advice):
    line = "#define LSQCORE_API_VERSION {}\n"
    ours = line.format(lsqcore.cython_api.API_VERSION)
    (tmp_path / "lsqcore.h").write_text(HEADER.replace(ours, line.format(version)))
    shutil.copy(EXAMPLES / "circles.c", tmp_path)
    build(tmp_path, "-c", BUILD_ONE.format(source="circles.c", include="."))
    with pytest.raises(ImportError, match=f"built for version {version} .*: {advice}"):
        load(tmp_path, "circles")
