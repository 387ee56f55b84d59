"""Fast, accurate least squares."""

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
