"""One pass over the blocks, on the workers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from lsqcore._inputs.tables import (
    Options,
)
from lsqcore._layouts.lazy.blocks import (
    Block,
    Task,
    UnevenBlocksError,
    compute,
    dimensions,
    take_rows,
)
from lsqcore._layouts.lazy.labels import labels_in
from lsqcore._types import Data


def over_blocks(
    leaf: Callable[..., Any],
    merge: Any,
    blocks: list[Block],
    options: Options,
    extras: Sequence[Any] | None = None,
) -> Any:
    """merge(*(leaf(block) for block in blocks)), or without `merge` each block's result.

    `leaf` takes a block's arguments and options, and then its own entry of `extras`.
    """
    rules = Options(missing=options.missing, per_series=options.per_series)
    tasks: list[Task] = []
    for i, block in enumerate(blocks):
        work = partial(_call, leaf, rules, () if extras is None else (extras[i],))
        call = partial(_run, work, block.place, block.cuts, tuple(block.parts))
        tasks.append((call, [*block.parts.values()]))
    return compute(tasks, merge)


def _run(
    work: Any, place: str, cuts: dict[str, slice], names: tuple[str, ...], *values: Data
) -> Any:
    parts = dict(zip(names, values, strict=True))
    parts |= {name: take_rows(parts[name], rows) for name, rows in cuts.items()}
    lengths = {part.shape[0] for part in parts.values() if dimensions(part)}
    if place.startswith("partition") and len(lengths) > 1:
        raise UnevenBlocksError(f"the arguments differ in length in {place}")
    try:
        return work(parts)
    except ValueError as error:
        raise ValueError(f"in {place}: {error}") from None


def _call(
    leaf: Callable[..., Any], options: Options, extra: tuple[Any, ...], parts: dict[str, Data]
) -> Any:
    own = options._replace(
        weights=parts.get("weights"), sigma=parts.get("sigma"), labels=labels_in(parts)
    )
    return leaf(parts, own, *extra)
