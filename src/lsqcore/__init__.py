"""Fast, accurate least squares."""

import importlib
from typing import TYPE_CHECKING, Any

from lsqcore._config import __version__, show_config
from lsqcore._errors import ConvergenceError, ConvergenceWarning, RankWarning, Status
from lsqcore._linear.functions import fit, polyfit, polyfit2d
from lsqcore._linear.polynomials import PolynomialFit, SurfaceFit
from lsqcore._results.fit import Fit

__all__ = [
    "ConvergenceError",
    "ConvergenceWarning",
    "Fit",
    "PolynomialFit",
    "RankWarning",
    "Status",
    "SurfaceFit",
    "__version__",
    "fit",
    "polyfit",
    "polyfit2d",
    "show_config",
]

#: The module of each name that loads on first use, which keeps `import lsqcore` quick.
_LAZY: dict[str, str] = {}
_SUBMODULES = ("basis", "estimators", "linalg", "models", "optimize")


def _load(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"lsqcore.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'lsqcore' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_LAZY[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES])


if not TYPE_CHECKING:
    __getattr__ = _load
