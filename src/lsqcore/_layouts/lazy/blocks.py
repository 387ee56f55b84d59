"""Arguments with any chunking, as matching blocks that only the workers ever hold."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from math import isnan
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from lsqcore._inputs import frames
from lsqcore._inputs.containers import bare
from lsqcore._inputs.lazy import is_lazy
from lsqcore._inputs.units import is_quantity
from lsqcore._types import Data

#: How many results one task merges.
_FAN_IN = 16


@dataclass(frozen=True, eq=False)
class Part:
    """One value in the graph of a Dask collection. Far cheaper to make than a Delayed."""

    key: Any
    collection: Any


class Block(NamedTuple):
    """The arguments for one task."""

    #: Where it starts, for errors.
    place: str
    parts: dict[str, Part]
    #: By name, the rows to take from a part that has more.
    cuts: dict[str, slice]


#: A function and its arguments.
Task = tuple[Callable[..., Any], list[Part]]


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
    if (frame := frames.as_frame_or_series(value, label)) is not None:
        return value if hasattr(value, "shape") else frame
    return value if is_quantity(value) else in_memory(value, label)


def in_memory(value: Data, label: str = "an argument") -> Data:
    """A NumPy array, which keeps its unit if it is astropy's."""
    is_array = isinstance(value, np.ndarray) and is_quantity(value)
    return value if is_array else np.asanyarray(bare(value, label))


def dimensions(value: Data) -> int:
    return value.ndim if hasattr(value, "ndim") else len(value.shape)


def take_rows(value: Data, rows: slice) -> Data:
    return value.iloc[rows] if frames.is_pandas(value, "DataFrame", "Series") else value[rows]


def whole(value: Data) -> Part:
    """A value in memory becomes one node of the graph, which Dask neither searches nor hashes."""
    if isinstance(value, da.Array):
        return _parts(as_array(value).rechunk(-1))[0]
    if is_lazy(value):
        return _parts(value.repartition(npartitions=1) if dimensions(value) else value)[0]
    node = dask.delayed(value, traverse=False, pure=False)
    return Part(node.key, node)


def _parts(value: Data) -> list[Part]:
    """In C order. An array's are unoptimised, so that related arguments still share their tasks."""
    if isinstance(value, da.Array):
        return [
            Part((value.name, *index), value) for index in product(*map(range, value.numblocks))
        ]
    return [Part(node.key, node) for node in value.to_delayed()]


def compute(tasks: list[Task], merge: Callable[..., Any] | None = None) -> Any:
    """Each task's result, or their merger, in an order that no scheduler changes."""
    name = f"lsqcore-{uuid4().hex}"
    graph = {
        (name, 0, i): (call, *(part.key for part in parts)) for i, (call, parts) in enumerate(tasks)
    }
    level, depth = list(graph), 0
    while merge is not None and len(level) > 1:
        depth += 1
        starts = range(0, len(level), _FAN_IN)
        merges = {(name, depth, i): (merge, *level[i : i + _FAN_IN]) for i in starts}
        graph, level = graph | merges, list(merges)
    owners = {id(part.collection): part.collection for _, parts in tasks for part in parts}
    layers = HighLevelGraph.from_collections(name, graph, list(owners.values()))
    found = dask.compute(*(Delayed(key, layers, layer=name) for key in level))
    return found if merge is None else found[0]


def row_blocks(arguments: dict[str, Data], measure: bool) -> list[Block]:
    """Blocks of whole rows. Unless asked to `measure`, trusts equally many blocks to match."""
    scalars = {name: whole(value) for name, value in arguments.items() if dimensions(value) == 0}
    rest = {name: value for name, value in arguments.items() if name not in scalars}
    split = {name: _split(value) for name, value in rest.items() if is_lazy(value)}
    unknown = [name for name, (_, lengths) in split.items() if any(map(isnan, lengths))]
    counts = {len(pieces) for pieces, _ in split.values()}
    if len(unknown) == len(rest) and len(counts) == 1 and not measure:
        return [
            Block(f"partition {i}", scalars | {name: split[name][0][i] for name in rest}, {})
            for i in range(counts.pop())
        ]
    found = iter(
        compute([(len, [part]) for name in unknown for part in split[name][0]]) if unknown else ()
    )
    lengths = {name: [value.shape[0]] for name, value in rest.items() if name not in split}
    lengths |= {name: own for name, (_, own) in split.items()}
    lengths |= {name: [next(found) for _ in split[name][0]] for name in unknown}
    edges = {name: np.cumsum([0, *lengths[name]]).tolist() for name in rest}
    (first, own), *others = edges.items()
    for name, theirs in others:
        if theirs[-1] != own[-1]:
            raise ValueError(f"{first} has {own[-1]} rows, but {name} has {theirs[-1]}")
    blocks = []
    for start, stop in pairwise(sorted(set().union(*edges.values()))):
        block = Block(f"the chunk that starts at row {start}", dict(scalars), {})
        for name, value in rest.items():
            if name not in split:
                block.parts[name] = whole(take_rows(value, slice(start, stop)))
                continue
            i = bisect_right(edges[name], start) - 1
            block.parts[name] = split[name][0][i]
            block.cuts[name] = slice(start - edges[name][i], stop - edges[name][i])
        blocks.append(block)
    return blocks


def _split(value: Data) -> tuple[list[Part], list[float]]:
    """The blocks of whole rows, and their lengths: NaN where unknown."""
    if not isinstance(value, da.Array):
        return _parts(value), [float("nan")] * value.npartitions
    if any(count > 1 for count in value.numblocks[1:]):
        rows = {} if isnan(value.shape[0]) else {0: "auto"}
        value = value.rechunk(rows | dict.fromkeys(range(1, value.ndim), -1))
    return _parts(value), list(value.chunks[0])


def as_array(value: Data) -> Any:
    """A Dask array of known shape."""
    if not is_lazy(value):
        return da.from_array(in_memory(value), chunks=-1, asarray=False, name=False)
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
        array = array.rechunk(tuple(wanted))
        pieces[name] = np.broadcast_to(np.reshape(np.array(_parts(array)), array.numblocks), counts)
    edges = [np.cumsum([0, *own]).tolist() for own in chunks]
    for index in np.ndindex(*counts):
        start = [own[i] for own, i in zip(edges, index, strict=True)]
        parts: dict[str, Any] = {name: grid[index] for name, grid in pieces.items()}
        yield index, Block(f"the chunk that starts at {start}", parts, {})
