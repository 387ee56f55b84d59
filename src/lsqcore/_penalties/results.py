"""What every penalty shares: its alphas going in, and its Fit coming out."""

from typing import Any, NamedTuple

import numpy as np

from lsqcore._design.models import LinearModel
from lsqcore._errors import RankWarning, warn
from lsqcore._penalties.powers import TrueRank
from lsqcore._results.fit import Fit
from lsqcore._solve.centred import Centred
from lsqcore._types import Array, Floats


class Context(NamedTuple):
    """What a Fit must know beyond the numbers of its problem."""

    model: LinearModel
    #: As from `noise_of`.
    noise: tuple[int, float | None] = (0, None)
    #: The shape of the series in y, and where y has its samples.
    batch: tuple[int, ...] = ()
    axis: int = 0
    true_rank: TrueRank | None = None

    def fields(self, path: tuple[int, ...] = ()) -> dict[str, Any]:
        axis = self.axis + len(path)
        return {"weighting": self.noise[0], "common_noise": self.noise[1], "axis": axis}


class Found(NamedTuple):
    """A solver's results. Arrays start with (alphas, targets)."""

    slopes: Floats
    rss: Floats
    details: dict[str, Array]


def read_alphas(alpha: Any, name: str = "alpha") -> Floats:
    """A number, as a 0-d array, or a sequence of them."""
    alphas = np.asarray(alpha)
    if alphas.dtype.kind not in "fiu" or alphas.ndim > 1 or np.ma.is_masked(alpha):
        options = "a number, a sequence of numbers or 'cv'" if name == "alpha" else "numbers"
        error = ValueError if isinstance(alpha, str) else TypeError
        raise error(f"{name} must be {options}, not {alpha!r}")
    alphas = alphas.astype(float)
    if alphas.size == 0:
        raise ValueError(f"{name} is empty")
    for value in alphas.flat:
        if not 0 <= value < np.inf:
            raise ValueError(f"{name} must be zero or positive, and finite, not {value}")
    return alphas


def as_fit(problem: Centred, found: Found, context: Context, path: tuple[int, ...] = ()) -> Fit:
    shape = path + context.batch
    solution = problem.solution(found.slopes, found.rss, shape, **context.fields(path))
    details = {
        name: _laid_out(value, found.rss.shape, shape) for name, value in found.details.items()
    }
    return Fit._of(context.model, solution.adding(**details))


def _laid_out(value: Array, members: tuple[int, ...], shape: tuple[int, ...]) -> Any:
    if not shape:
        return value[0, 0].copy() if value.ndim > 2 else value.item()
    return np.broadcast_to(value, members + value.shape[2:]).reshape(shape + value.shape[2:]).copy()


def warn_if_undetermined(rank: int, n_columns: int) -> None:
    if rank < n_columns:
        warn(
            f"the columns are collinear (rank {rank} of {n_columns}), so with alpha=0 the data "
            "does not determine every coefficient; this is the solution of least norm",
            RankWarning,
        )
