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


def test_extensions_built_against_version_1_keep_working(tmp_path):
    """The compilers find that release's header and declarations first."""
    old = Path(__file__).with_name("version_1")
    for name in "smoothing.pyx", "circles.c":
        shutil.copy(EXAMPLES / name, tmp_path)
    (tmp_path / "old" / "lsqcore").mkdir(parents=True)
    (tmp_path / "old" / "lsqcore" / "__init__.pxd").touch()
    marked = (old / "cython_api.pxd").read_text() + "cdef enum:\n    IS_OLD\n"
    (tmp_path / "old" / "lsqcore" / "cython_api.pxd").write_text(marked)
    with open(tmp_path / "smoothing.pyx", "a") as source:
        source.write("is_old = lsq.IS_OLD\n")
    (tmp_path / "setup.py").write_text(
        "from Cython.Build import cythonize; from setuptools import Extension, setup\n"
        "smoothing = cythonize('smoothing.pyx', include_path=['old'])\n"
        f"circles = Extension('circles', ['circles.c'], [{str(old)!r}])\n"
        "setup(py_modules=[], ext_modules=[*smoothing, circles])"
    )
    build(tmp_path, "setup.py")
    check_circles(load(tmp_path, "circles"))
    x = np.arange(20.0)
    assert_allclose(load(tmp_path, "smoothing").smooth(x, x**2, 5, 2), x**2, atol=1e-12)
