"""What the core reports of each curve. `Record` in _core/nonlinear/fitting.pyx has the layout."""

from typing import Any, NamedTuple

import numpy as np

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
    params: Floats
    #: The scales, the root and R, still packed.
    rest: Floats

    def factors(self) -> tuple[Floats, Floats, Floats]:
        """Powers of two; the inverse of R; and R, of the Jacobian times those powers."""
        *batch, p = self.params.shape
        matrices = self.rest[..., p:].reshape(*batch, 2, p, p)
        return self.rest[..., :p], matrices[..., 0, :, :], matrices[..., 1, :, :].mT

    def reordered(self, order: Array, signs: Array) -> "Record":
        """Each curve's parameters, times `signs`, in this order. R is then no triangle."""
        (scales, root, factor), rows = self.factors(), order[..., None]
        root, factor = root * signs[..., None], factor * signs[..., None, :]
        parts = [
            np.take_along_axis(part, rows, -2) for part in (scales[..., None], root, factor.mT)
        ]
        rest = np.concatenate([part.reshape(*order.shape[:-1], -1) for part in parts], axis=-1)
        return self._replace(params=np.take_along_axis(self.params * signs, order, -1), rest=rest)


N_NUMBERS = Record._fields.index("params")


def read_records(rows: Floats, p: int, batch: tuple[int, ...]) -> Record:
    rows = rows.reshape(*batch, -1)
    numbers = [rows[..., j] for j in range(N_NUMBERS)] if batch else rows[:N_NUMBERS].tolist()
    return Record._make(
        (*numbers, rows[..., N_NUMBERS : N_NUMBERS + p], rows[..., N_NUMBERS + p :])
    )
