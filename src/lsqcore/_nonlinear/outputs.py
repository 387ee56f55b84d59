"""Models that give more than one real number for each point.

Their rows are stacked: all the points for the first value, then for the next, and the imaginary
parts after all the real ones. The core then sees an ordinary curve.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lsqcore._core.nonlinear.tape import Symbol, Tape
from lsqcore._nonlinear.complex_symbols import as_complex
from lsqcore._storage import stored
from lsqcore._types import Array

#: A program works out every piece on every row, so more than this are better called.
_MOST_COLUMNS, _MOST_PIECES = 16, 200


@stored("outputs")
@dataclass(frozen=True)
class Outputs:
    is_complex: bool = False
    #: How many values the model gives for each point, or None if it has no axis for them.
    count: int | None = None
    #: Whether that axis is the first of the model's result, as it is not in (points, count).
    is_first: bool = True
    #: Where `y` has that axis: 0 for first, -1 for last, or 1 for just after the samples.
    place: int = -1

    @property
    def size(self) -> int:
        return (1 + self.is_complex) * (self.count or 1)

    def as_rows(self, values: Array, n: int, extra: tuple[int, ...] = ()) -> Array:
        """What the model, or with `extra` axes its Jacobian, returned: as (size, n, *extra)."""
        shape = (n,) if self.count is None else (self.count, n)[:: 1 if self.is_first else -1]
        if values.shape != shape + extra and (extra or values.size > 1):
            raise ValueError(
                f"{'jac' if extra else 'the model'} must return shape {shape + extra}, "
                f"but returned {values.shape}"
            )
        values = np.broadcast_to(values, shape + extra)
        values = values if self.is_first else values.swapaxes(0, 1)
        if self.is_complex:
            values = np.stack([values.real, values.imag])
        return values.reshape(self.size, n, *extra)

    def join(self, tape: Tape, result: Any, rows: Array) -> Any:
        """The same for a trace, whose captured arrays are then these `rows` for each piece."""
        pieces = [result] if self.count is None else list(result)
        if self.is_complex:
            pairs = list(map(as_complex, pieces))
            pieces = [z.real for z in pairs] + [z.imag for z in pairs]
        if len(pieces) != self.size:
            raise TypeError("the trace has the wrong number of pieces")
        return joined(tape, list(map(tape.symbol_for, pieces)), [rows] * len(pieces))


def joined(tape: Tape, pieces: list[Symbol], rows: list[Array]) -> Any:
    """One symbol for the pieces end to end, each on its rows of what the tape has captured."""
    if len(pieces) > _MOST_PIECES or sum(len(some) > 1 for some in rows) > _MOST_COLUMNS:
        raise TypeError("too many pieces to trace")
    tape.take(np.concatenate(rows))
    which: Any = tape.symbol_for(np.repeat(np.arange(len(pieces)), list(map(len, rows))))
    result: Any = pieces[0]
    for j in range(1, len(pieces)):
        result = np.where(which == j, pieces[j], result)  # type: ignore[call-overload]
    return result


class Residuals(Outputs):
    """A function of the parameters alone, whose result is flattened. It has no points."""

    def as_rows(self, values: Array, n: int, extra: tuple[int, ...] = ()) -> Array:
        if values.size * (1 + self.is_complex) != n * int(np.prod(extra)):
            raise ValueError(
                f"{'jac' if extra else 'the function'} returned shape {values.shape}, but there "
                f"were {n // (1 + self.is_complex)} residuals at the start"
            )
        if extra and values.ndim > 1 and values.shape[-1:] != extra:
            raise ValueError(f"jac must have a last axis of length {extra[0]}, not {values.shape}")
        if not self.is_first:
            values = values.swapaxes(0, 1)
        if self.is_complex:
            values = np.stack([values.real, values.imag])
        return values.reshape(1, n, *extra)

    @property
    def size(self) -> int:
        return 1

    def join(self, tape: Tape, result: Any, rows: Array) -> Any:
        pieces = list(result) if isinstance(result, list | tuple | np.ndarray) else [result]
        if self.is_complex:
            pairs = list(map(as_complex, pieces[: _MOST_PIECES + 1]))
            pieces = [z.real for z in pairs] + [z.imag for z in pairs]
        symbols = list(map(tape.symbol_for, pieces[: _MOST_PIECES + 1]))
        if len(symbols) == 1 and tape.n_rows == len(rows):
            return symbols[0]
        lengths = [tape.n_rows if symbol.is_column else 1 for symbol in symbols]
        if sum(lengths) != len(rows):
            raise TypeError("the trace has the wrong number of residuals")
        return joined(tape, symbols, [rows[:length] for length in lengths])
