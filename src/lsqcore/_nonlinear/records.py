"""What the core reports of each curve. `Record` in _core/nonlinear/fitting.pyx has the layout."""

from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.runtime import lapack
from lsqcore._types import Array, Floats


class Record(NamedTuple):
    """Numbers for one curve, or arrays over many. Weights are times `root_scale` squared."""

    ending: Any
    n_steps: Any
    nobs: Any
    weight_sum: Any
    log_weight_sum: Any
    root_scale: Any
    #: The length of the residuals, and of the target less its mean.
    norm: Any
    spread: Any
    #: NaN unless the loss is robust.
    robust_scale: Any
    robust_std: Any
    rank_tolerance: Any
    #: Of the first input, on the usable rows.
    lowest: Any
    highest: Any
    params: Floats
    #: The scales, the root, R and Q'r, still packed.
    rest: Floats

    def factors(self) -> tuple[Floats, Floats, Floats]:
        """Powers of two; the inverse of R; and R, of the Jacobian times those powers."""
        *batch, p = self.params.shape
        matrices = self.rest[..., p:-p].reshape(*batch, 2, p, p)
        return self.rest[..., :p], matrices[..., 0, :, :], matrices[..., 1, :, :].mT

    @property
    def explained(self) -> Floats:
        """Q'r"""
        return self.rest[..., -self.params.shape[-1] :]

    def reordered(self, order: Array, signs: Array) -> "Record":
        """Each curve's parameters, times `signs`, in this order. R is then no triangle."""
        (scales, root, factor), rows = self.factors(), order[..., None]
        root, factor = root * signs[..., None], factor * signs[..., None, :]
        parts = [
            np.take_along_axis(part, rows, -2) for part in (scales[..., None], root, factor.mT)
        ]
        rest = np.concatenate(
            [part.reshape(*order.shape[:-1], -1) for part in (*parts, self.explained)], axis=-1
        )
        return self._replace(params=np.take_along_axis(self.params * signs, order, -1), rest=rest)


N_NUMBERS = Record._fields.index("params")


def read_records(rows: Floats, p: int, batch: tuple[int, ...]) -> Record:
    rows = rows.reshape(*batch, -1)
    numbers = [rows[..., j] for j in range(N_NUMBERS)] if batch else rows[:N_NUMBERS].tolist()
    return Record._make(
        (*numbers, rows[..., N_NUMBERS : N_NUMBERS + p], rows[..., N_NUMBERS + p :])
    )


def off_bounds(params: Floats, bounds: Floats) -> Array:
    return ~((params <= bounds[..., 0, :]) | (params >= bounds[..., 1, :]))


def deficient_root(record: Record, free: Array) -> dict[str, Any]:
    """The pseudo-inverse of R, and in `beta`, the directions in which the fit does not change."""
    factor, tolerance, p = record.factors()[2], record.rank_tolerance, len(free)
    _, sizes, directions = lapack.svd(factor[:, free])
    rank = int(np.sum(sizes > 2 * tolerance))
    root, loose = np.zeros((2, p, p))
    root[free, :rank] = directions[:rank].T / sizes[:rank]
    loose[free, : len(sizes) - rank] = directions[rank:].T
    blur = min(0.01, tolerance / sizes[rank - 1]) if rank else 0
    undetermined = np.linalg.norm(loose, axis=1) > blur
    return {"root": root, "rank": rank, "undetermined": undetermined, "beta": loose.ravel()}
