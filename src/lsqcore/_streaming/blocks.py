"""Arguments with any chunking, as matching blocks that only the workers ever hold."""

from collections.abc import Iterator
from itertools import pairwise
from math import isnan
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from lsqcore._inputs import frames
from lsqcore._inputs.lazy import is_lazy
from lsqcore._types import Data


class Block(NamedTuple):
    """The arguments for one task."""

    #: Where it starts, for errors.
    place: str
    #: By name, each a delayed value or a scalar.
    parts: dict[str, Any]
    #: By name, the rows to take from a part that has more.
    cuts: dict[str, slice]


class UnevenBlocksError(ValueError):
    """Blocks of unknown length turned out not to match."""


def unwrap(value: Data, label: str) -> Data:
    """A Dask array, frame or series, or else something in memory that can be sliced."""
    if is_lazy(value):
        value = value.data if hasattr(value, "dims") and hasattr(value, "variable") else value
        if not (isinstance(value, da.Array) or hasattr(value, "map_partitions")):
            raise TypeError(f"{label} must be a Dask array, data frame or series")
        return value
    if hasattr(value, "tocsr"):
        return value.tocsr()
    return value if frames.as_frame_or_series(value, label) is not None else np.asanyarray(value)


def dimensions(value: Data) -> int:
    return value.ndim if hasattr(value, "ndim") else len(value.shape)


def take_rows(value: Data, rows: slice) -> Data:
    return value.iloc[rows] if frames.is_pandas(value, "DataFrame", "Series") else value[rows]


def hold(value: Data) -> Any:
    """A value in memory as one node of the graph, which Dask neither searches nor hashes."""
    return dask.delayed(value, traverse=False, pure=False)


def row_blocks(arguments: dict[str, Data], measure: bool) -> list[Block]:
    """Blocks of whole rows. Unless asked to `measure`, trusts equally many blocks to match."""
    scalars = {name: value for name, value in arguments.items() if dimensions(value) == 0}
    rest = {name: value for name, value in arguments.items() if name not in scalars}
    split = {name: _split(value) for name, value in rest.items() if is_lazy(value)}
    unknown = [name for name, (_, lengths) in split.items() if any(map(isnan, lengths))]
    counts = {len(pieces) for pieces, _ in split.values()}
    if len(unknown) == len(rest) and len(counts) == 1 and not measure:
        return [
            Block(f"partition {i}", scalars | {name: split[name][0][i] for name in rest}, {})
            for i in range(counts.pop())
        ]
    found = dask.compute(*([dask.delayed(len)(p) for p in split[name][0]] for name in unknown))
    lengths = {name: [value.shape[0]] for name, value in rest.items() if name not in split}
    lengths |= {name: own for name, (_, own) in split.items()}
    lengths |= dict(zip(unknown, found, strict=True))
    edges = {name: np.cumsum([0, *lengths[name]]) for name in rest}
    (first, own), *others = edges.items()
    for name, theirs in others:
        if theirs[-1] != own[-1]:
            raise ValueError(f"{first} has {own[-1]} rows, but {name} has {theirs[-1]}")
    blocks = []
    for start, stop in pairwise(np.unique(np.concatenate(list(edges.values()))).tolist()):
        block = Block(f"the chunk that starts at row {start}", dict(scalars), {})
        for name, value in rest.items():
            if name not in split:
                block.parts[name] = hold(take_rows(value, slice(start, stop)))
                continue
            i = int(np.searchsorted(edges[name], start, "right")) - 1
            block.parts[name] = split[name][0][i]
            block.cuts[name] = slice(start - int(edges[name][i]), stop - int(edges[name][i]))
        blocks.append(block)
    return blocks


def _split(value: Data) -> tuple[list[Any], list[float]]:
    """The delayed blocks of whole rows, and their lengths: NaN where unknown."""
    if not isinstance(value, da.Array):
        return value.to_delayed(), [float("nan")] * value.npartitions
    if any(count > 1 for count in value.numblocks[1:]):
        rows = {} if isnan(value.shape[0]) else {0: "auto"}
        value = value.rechunk(rows | dict.fromkeys(range(1, value.ndim), -1))
    # Unoptimised, so that arguments that derive from one another still share their tasks.
    return list(value.to_delayed(optimize_graph=False).ravel()), list(value.chunks[0])


def as_array(value: Data) -> Any:
    """A Dask array of known shape."""
    if not is_lazy(value):
        return da.from_array(np.asanyarray(value), chunks=-1, asarray=False, name=False)
    array = value if isinstance(value, da.Array) else value.to_dask_array(lengths=True)
    return array.copy().compute_chunk_sizes() if any(map(isnan, array.shape)) else array


def grid_blocks(arguments: dict[str, Any]) -> Iterator[tuple[tuple[int, ...], Block]]:
    """Blocks of Dask arrays that broadcast together, each with its index in the grid of blocks.

    Along each axis, the chunks are those of the first argument that spans it.
    """
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arguments.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arguments.items())
        raise ValueError(f"these shapes do not broadcast together: {shapes}") from None
    arrays = {
        name: array[(None,) * (len(shape) - array.ndim)] if array.ndim else array
        for name, array in arguments.items()
    }
    chunks = [
        next(a.chunks[axis] for a in arrays.values() if a.ndim and a.shape[axis] == size)
        for axis, size in enumerate(shape)
    ]
    counts, pieces = [len(own) for own in chunks], {}
    for name, array in arrays.items():
        wanted = [
            own if size != 1 else (1,) for own, size in zip(chunks, array.shape, strict=False)
        ]
        delayed = array.rechunk(tuple(wanted)).to_delayed(optimize_graph=False)
        pieces[name] = np.broadcast_to(delayed, counts)
    edges = [np.cumsum([0, *own]).tolist() for own in chunks]
    for index in np.ndindex(*counts):
        start = [own[i] for own, i in zip(edges, index, strict=True)]
        parts = {name: grid[index] for name, grid in pieces.items()}
        yield index, Block(f"the chunk that starts at {start}", parts, {})
