"""Fast, accurate least squares."""

import importlib
from typing import TYPE_CHECKING, Any

from lsqcore._api.linear import fit, polyfit, polyfit2d
from lsqcore._config import __version__, get_include, show_config
from lsqcore._design.polynomials import PolynomialFit, SurfaceFit
from lsqcore._errors import ConvergenceError, ConvergenceWarning, RankWarning, Status
from lsqcore._results.fit import Fit

if TYPE_CHECKING:
    from lsqcore._api.accumulator import Accumulator
    from lsqcore._descent.functions import gradient_descent
    from lsqcore._layouts.groups import GroupFits, fit_groups
    from lsqcore._layouts.stacks import fit_stack
    from lsqcore._layouts.windows import fit_rolling
    from lsqcore._nonlinear.functions import fit_curve
    from lsqcore._penalties.functions import bayesian_ridge, elastic_net, lasso, ridge

__all__ = [
    "Accumulator",
    "ConvergenceError",
    "ConvergenceWarning",
    "Fit",
    "GroupFits",
    "PolynomialFit",
    "RankWarning",
    "Status",
    "SurfaceFit",
    "__version__",
    "bayesian_ridge",
    "elastic_net",
    "fit",
    "fit_curve",
    "fit_groups",
    "fit_rolling",
    "fit_stack",
    "get_include",
    "gradient_descent",
    "lasso",
    "polyfit",
    "polyfit2d",
    "ridge",
    "show_config",
]

#: The module of each name that loads on first use, which keeps `import lsqcore` quick.
_LAZY: dict[str, str] = {
    "bayesian_ridge": "lsqcore._penalties.functions",
    "elastic_net": "lsqcore._penalties.functions",
    "fit_curve": "lsqcore._nonlinear.functions",
    "gradient_descent": "lsqcore._descent.functions",
    "lasso": "lsqcore._penalties.functions",
    "ridge": "lsqcore._penalties.functions",
    "Accumulator": "lsqcore._api.accumulator",
    "GroupFits": "lsqcore._layouts.groups",
    "fit_groups": "lsqcore._layouts.groups",
    "fit_rolling": "lsqcore._layouts.windows",
    "fit_stack": "lsqcore._layouts.stacks",
}
_SUBMODULES = ("basis", "cython_api", "estimators", "linalg", "models", "numba_api", "optimize")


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
