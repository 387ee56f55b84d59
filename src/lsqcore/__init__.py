"""Fast, accurate least squares."""

import importlib
from typing import TYPE_CHECKING, Any

from lsqcore._api.linear import fit, polyfit, polyfit2d
from lsqcore._config import __version__, get_include, show_config
from lsqcore._design.polynomials import PolynomialFit, SurfaceFit
from lsqcore._errors import ConvergenceError, ConvergenceWarning, RankWarning, Status
from lsqcore._results.fit import Fit

if TYPE_CHECKING:
    from lsqcore import basis as basis
    from lsqcore import cython_api as cython_api
    from lsqcore import estimators as estimators
    from lsqcore import linalg as linalg
    from lsqcore import models as models
    from lsqcore import numba_api as numba_api
    from lsqcore import optimize as optimize
    from lsqcore._api.accumulator import Accumulator
    from lsqcore._api.instrumental import fit_iv
    from lsqcore._api.many import fit_groups, fit_rolling, fit_stack
    from lsqcore._descent.functions import gradient_descent
    from lsqcore._layouts.groups import GroupFits
    from lsqcore._nonlinear.functions import fit_curve, fit_residuals
    from lsqcore._penalties.functions import bayesian_ridge, elastic_net, lasso, ridge
    from lsqcore._results.comparison import compare
    from lsqcore._smoothing.functions import smooth
    from lsqcore._smoothing.results import SmoothFit

__all__ = [
    "Accumulator",
    "ConvergenceError",
    "ConvergenceWarning",
    "Fit",
    "GroupFits",
    "PolynomialFit",
    "RankWarning",
    "SmoothFit",
    "Status",
    "SurfaceFit",
    "__version__",
    "bayesian_ridge",
    "compare",
    "elastic_net",
    "fit",
    "fit_curve",
    "fit_groups",
    "fit_iv",
    "fit_residuals",
    "fit_rolling",
    "fit_stack",
    "get_include",
    "gradient_descent",
    "lasso",
    "polyfit",
    "polyfit2d",
    "ridge",
    "show_config",
    "smooth",
]

#: The module of each name that loads on first use, which keeps `import lsqcore` quick.
_LAZY: dict[str, str] = {
    "bayesian_ridge": "lsqcore._penalties.functions",
    "compare": "lsqcore._results.comparison",
    "elastic_net": "lsqcore._penalties.functions",
    "fit_curve": "lsqcore._nonlinear.functions",
    "fit_residuals": "lsqcore._nonlinear.functions",
    "gradient_descent": "lsqcore._descent.functions",
    "lasso": "lsqcore._penalties.functions",
    "ridge": "lsqcore._penalties.functions",
    "smooth": "lsqcore._smoothing.functions",
    "SmoothFit": "lsqcore._smoothing.results",
    "Accumulator": "lsqcore._api.accumulator",
    "GroupFits": "lsqcore._layouts.groups",
    "fit_groups": "lsqcore._api.many",
    "fit_iv": "lsqcore._api.instrumental",
    "fit_rolling": "lsqcore._api.many",
    "fit_stack": "lsqcore._api.many",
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
