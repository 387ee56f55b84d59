"""Turns a model into a program, and tests that program against real calls.

Nothing is cached: a trace takes a few microseconds, and a closure may change between fits.
"""

import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lsqcore._core.nonlinear.model import TracedModel
from lsqcore._core.nonlinear.program import Program
from lsqcore._core.nonlinear.state import Snapshot
from lsqcore._core.nonlinear.tape import Symbol, Tape
from lsqcore._inputs.schema import Schema
from lsqcore._nonlinear import rules
from lsqcore._nonlinear.calling import Caller
from lsqcore._nonlinear.outputs import Residuals
from lsqcore._nonlinear.predictors import Curves, Packing, pack
from lsqcore._nonlinear.signatures import Function, positional
from lsqcore._types import Floats

#: Up to this many rows are handled whole. Beyond, the model is checked a piece at a time.
ROWS_AT_ONCE = 8192


class _Matrix:
    """Symbols that stand for a two-dimensional x, as far as picking predictors goes."""

    def __init__(self, symbols: list[Symbol], transposed: bool = False) -> None:
        self.symbols, self.transposed = symbols, transposed

    @property
    def T(self) -> "_Matrix":
        return _Matrix(self.symbols, not self.transposed)

    def __getitem__(self, index: Any) -> Symbol:
        index = index if isinstance(index, tuple) else (index, slice(None))
        which, rows = index[::-1] if self.transposed else index
        if not isinstance(which, int) or rows not in (slice(None), ...):
            raise TypeError("only whole predictors can be traced")
        return self.symbols[which]


def _on_every_row(tape: Tape, result: Any, caller: Caller) -> Any:
    """Spreads what was captured on the known points over all the rows of the table."""
    n = caller.n_rows // (1 if caller.outputs is None else caller.outputs.size)
    rows = np.arange(n) if caller.known is None else np.cumsum(caller.known[:n]) - 1
    if caller.outputs is not None:
        return caller.outputs.join(tape, result, rows)
    result = tape.symbol_for(result)
    tape.take(rows)
    return result


def _record(
    tape: Tape, function: Function, x: Any, p: int, caller: Caller | None
) -> TracedModel | None:
    try:
        result = function(x, *tape.parameters()[:p])
        if caller is not None and (caller.outputs is not None or caller.known is not None):
            result = _on_every_row(tape, result, caller)
        program = Program(tape, result)
    except Exception:  # a real call will raise it again, if it is not the symbols' doing
        return None
    return None if tape.refused else TracedModel(program)


def trace_on_data(caller: Caller, n_params: int) -> TracedModel | None:
    """With the real x, so that whatever depends on x alone is computed once, by any means.

    A model that stores a symbol gets back what it held before, and is called instead.
    """
    n_rows = -1 if isinstance(caller.outputs, Residuals) else caller.n_known
    tape, state = Tape(n_params, n_rows, rules), Snapshot(caller.function)
    traced = (
        _record(tape, caller.function, caller.x(), n_params, caller) if state.is_whole else None
    )
    return None if tape.n_symbols and state.restore() else traced


def trace_pointwise(
    function: Function, n_params: int, layout: Packing, schema: Schema, shifted: Sequence[int] = ()
) -> TracedModel | None:
    """With symbols for x too, so that the program holds no data and suits any rows.

    The `shifted` variables become its first inputs, and each has a further parameter added to it.
    """
    tape, state = Tape(n_params + len(shifted), sys.maxsize // 2, rules), Snapshot(function)
    symbols: list[Any] = [tape.input(j) for j in range(len(schema.variables))]
    if shifted:
        moved = list(map(operator.add, symbols, tape.parameters()[n_params:]))
        symbols = symbols[len(shifted) :]
        for j in shifted:
            symbols.insert(j, moved.pop(0))
    x = pack(_Matrix(symbols), layout, schema)
    traced = _record(tape, positional(function), x, n_params, None) if state.is_whole else None
    del x, symbols
    # No real call has come first, so a model that was cut short may be half set up.
    return None if (traced is None or tape.n_symbols) and state.restore() else traced


def agrees_on_data(traced: TracedModel, caller: Caller, params: Floats, values: Any = None) -> bool:
    """Whether a real call, which may be given as `values`, returns what the program does."""
    values = caller.values(params) if values is None else values
    if caller.known is not None:
        values = np.where(caller.known, values, traced.evaluate(params, None))
    return traced.agrees(params, None, values)


def agrees_pointwise(
    traced: TracedModel, function: Function, curves: Curves, points: Iterable[Floats], stop: int
) -> bool:
    """The same on the rows before `stop`, for each of several sets of parameters."""
    for start in range(0, stop, ROWS_AT_ONCE):
        columns, known = curves.inputs(start, min(start + ROWS_AT_ONCE, stop))
        columns = columns if known is None else columns[:, known]
        caller = Caller(function, columns, None, curves.layout, curves.schema)
        try:
            if columns.size and not all(
                traced.agrees(p, columns, caller.values(p)) for p in points
            ):
                return False
        except Exception:  # the model may need the whole of x
            return False
    return True
