"""SciPy's robust losses, rho(z) of a squared residual z. Their scale is fixed, unlike ours."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lsqcore._errors import warn
from lsqcore._solve.stopping import read_number
from lsqcore._types import Floats

#: rho and its first two derivatives.
_RHOS: dict[str, Callable[[Floats], Any]] = {
    "soft_l1": lambda z: (2 * (np.sqrt(1 + z) - 1), (1 + z) ** -0.5, -0.5 * (1 + z) ** -1.5),
    "huber": lambda z: np.where(
        z <= 1, (z, z**0, 0 * z), (2 * np.sqrt(z) - 1, z**-0.5, -0.5 * z**-1.5)
    ),
    "cauchy": lambda z: (np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2),
    "arctan": lambda z: (np.arctan(z), 1 / (1 + z**2), -2 * z / (1 + z**2) ** 2),
}
#: rho(z) / z, in a form that can be traced and is smooth at 0.
_SHARES: dict[str, Callable[[Any], Any]] = {
    "soft_l1": lambda z: 2 / (1 + np.sqrt(1 + z)),
    "huber": lambda z: np.where(z <= 1, 1, (2 * np.sqrt(z) - 1) / z),
    "cauchy": lambda z: np.where(z < 1e-5, 1 - z / 2 + z * z / 3, np.log1p(z) / z),
    "arctan": lambda z: np.where(z < 1e-4, 1 - z * z / 3, np.arctan(z) / z),
}


class RobustLoss(NamedTuple):
    loss: Any
    scale: float

    def rho(self, residuals: Floats) -> Floats:
        """(3, residuals): the cost of each, and its first two derivatives in z."""
        z = (residuals / self.scale) ** 2
        found = np.asarray(_RHOS[self.loss](z) if isinstance(self.loss, str) else self.loss(z))
        if found.shape != (3, len(z)):
            raise ValueError(f"loss must return shape {(3, len(z))}, not {found.shape}")
        return found * [[self.scale**2], [1], [1]]

    def curvatures(self, residuals: Floats) -> Floats:
        """What SciPy weighs the squares of the Jacobian's rows by."""
        _, slope, bend = self.rho(residuals)
        return np.maximum(slope + 2 * bend * (residuals / self.scale) ** 2, np.finfo(float).eps)

    def shrinkage(self, residuals: Any) -> Any:
        """What each residual is multiplied by, for its square to be its cost."""
        if isinstance(self.loss, str):
            return np.sqrt(_SHARES[self.loss]((residuals / self.scale) ** 2))
        cost, slope, _ = self.rho(residuals)
        is_small = np.abs(residuals) < 1e-4 * self.scale  # where the cost may have lost its digits
        return np.sqrt(
            np.where(is_small, (slope + self.rho(0 * residuals)[1]) / 2, cost / residuals**2)
        )


def read_loss(loss: Any, scale: float) -> RobustLoss | None:
    if not callable(loss) and not (isinstance(loss, str) and loss in ("linear", *_RHOS)):
        raise ValueError(f"loss must be a function, 'linear', or one of {', '.join(_RHOS)}")
    is_plain = isinstance(loss, str) and loss == "linear"
    scale = read_number(scale, "f_scale", may_be_zero=is_plain)
    if not (is_plain or 1e-150 < scale < 1e150):  # costs are in its square
        raise ValueError(f"f_scale must be between 1e-150 and 1e150, not {scale}")
    return None if is_plain else RobustLoss(loss, scale)


def warn_as_scipy(message: str) -> None:
    from scipy.optimize import OptimizeWarning

    warn(message, OptimizeWarning)
