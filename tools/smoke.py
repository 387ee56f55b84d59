"""Checks an installed lsqcore, with nothing but its runtime dependencies.

Arguments are facts to insist on: `kernels=baseline`, `gil=no`.
"""

import importlib
import importlib.machinery
import importlib.util
import pickle
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._core.runtime import machine

PACKAGE = Path(lsq.__file__).parent


def check_files() -> None:
    assert PACKAGE.parent.name != "src", f"{PACKAGE} is a checkout, not an installation"
    for name in "py.typed", "cython_api.pxd", "include/lsqcore.h", "_core/runtime/machine.pyi":
        assert (PACKAGE / name).is_file(), f"{name} is missing"
    assert not [*PACKAGE.rglob("*.c"), *PACKAGE.rglob("*.pyx")], "sources were installed"
    suffix = importlib.machinery.EXTENSION_SUFFIXES[0]
    modules = [
        ".".join(path.relative_to(PACKAGE.parent).parts).removesuffix(suffix)
        for path in PACKAGE.rglob(f"*{suffix}")
    ]
    assert "lsqcore.cython_api" in modules
    for name in modules:
        if ".estimators." not in name or importlib.util.find_spec("sklearn"):
            importlib.import_module(name)


def check_answers() -> None:
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(20_000, 7)), np.arange(1.0, 9)
    x, y = X[:, 0], coef[0] + X @ coef[1:]
    spoilt = np.where(np.arange(len(y)) % 50, y + 1e-6 * rng.normal(size=len(y)), 1e3)
    for fit in (
        lsq.fit(X, y),
        lsq.fit(X, spoilt, loss="tukey"),
        lsq.ridge(X, y, 1e-6),
        lsq.lasso(X, y, 1e-9),
        lsq.gradient_descent(X, y),
        lsq.fit_stack(X.reshape(-1, 50, 7), y.reshape(-1, 50))[3],
    ):
        assert_allclose(pickle.loads(pickle.dumps(fit)).coef, coef, rtol=1e-6)
    cubic = lsq.polyfit(x, 1 + 2 * x + 3 * x**2 + 4 * x**3, 3)
    assert_allclose(cubic.coef, coef[:4], rtol=1e-13)
    assert "x^3" in str(cubic.summary())
    for shape in (1000, 3, 3), (100, 9, 9), (150, 150):
        a = rng.normal(size=shape) + 30 * np.eye(shape[-1])
        assert_allclose(lsq.linalg.inv(a), np.linalg.inv(a), rtol=0, atol=1e-15)


def facts() -> dict[str, str]:
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    return {"gil": "yes" if has_gil else "no", "kernels": machine.supported_kernel_sets()[-1]}


def main() -> None:
    lsq.show_config()
    check_files()
    for name in machine.supported_kernel_sets():
        machine.use_kernel_set(name)
        check_answers()
    wanted, found = dict(argument.split("=") for argument in sys.argv[1:]), facts()
    assert wanted.items() <= found.items(), f"wanted {wanted}, but found {found}"
    print("passed:", found)


if __name__ == "__main__":
    main()
