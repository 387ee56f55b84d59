"""Blocks of rows, and blocks of whole series."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from lsqcore._core.data.table import Table
from lsqcore._core.robust.losses import Loss
from lsqcore._inputs.sources import Source
from lsqcore._inputs.tables import (
    Options,
)
from lsqcore._layouts.layout import Layout, Solved, solve_whole
from lsqcore._layouts.lazy import robust
from lsqcore._layouts.lazy.blocks import (
    Block,
    as_array,
    grid_blocks,
    whole,
)
from lsqcore._layouts.lazy.effects import BlockRows
from lsqcore._layouts.lazy.families import fit_family
from lsqcore._layouts.lazy.labels import load_labels
from lsqcore._layouts.lazy.passes import over_blocks
from lsqcore._layouts.lazy.points import BlockTable
from lsqcore._layouts.lazy.readers import settled
from lsqcore._layouts.members import MemberModel
from lsqcore._layouts.reduced import Reduced, join
from lsqcore._layouts.series import Series
from lsqcore._methods.method import Method
from lsqcore._results.assembly import assemble
from lsqcore._results.solution import Solution
from lsqcore._solve.solvers import Solver
from lsqcore._types import Data, Floats


class ChunkedRows(Layout):
    """Blocks of rows. Making it takes the first pass, which reduces them to their triangle."""

    is_image = False

    def __init__(
        self,
        reader: Any,
        blocks: list[Block],
        options: Options,
        axis: int = 0,
        grid: tuple[int, ...] = (),
    ) -> None:
        """`grid` is the number of blocks along each axis of an image."""
        self.reader, self.blocks, self.options, self.grid = reader, blocks, options, grid
        reduced = (
            over_blocks(partial(_reduce_block, reader), join, blocks, options) if blocks else None
        )
        if reduced is None:
            raise ValueError("no usable rows: the data is empty, masked, missing or of zero weight")
        self.reduced: Reduced = dataclasses.replace(reduced, axis=axis)
        #: That of the fit. The blocks' own has any instruments too.
        self.model = reduced.model

    def solve(self, method: Method) -> Solved:
        if not method.needs_rows:
            return self.reduced.solve(method)
        reduced = self.reduced
        if self.is_image and method.covariance.name == "hac":
            raise ValueError(
                "cov='hac' needs rows in the order of time, which a grid does not have"
            )
        if prod(reduced.batch) > 1:
            raise ValueError(
                "each series needs passes of its own over these long inputs: fit them one by one"
            )
        if method.family and method.instruments is None:
            found = fit_family(self, method)
        elif method.projects_rows:
            found = method.fit_projected(BlockRows(self), self.model)
        elif method.loss == Loss.SQUARED:
            found = BlockRows(self).errors(
                method.covariance, self.model, self.solve_one(method.solver, reduced)
            )
        else:
            found = robust.Rounds(self, method).fit()
        if not reduced.batch:
            return self.model, found
        return MemberModel(self.model), assemble([(..., found)], reduced.batch, reduced.axis)

    def about_constant(self, found: Solution, method: Method) -> Solution:
        return self.reduced.about_constant(found, method)

    def solve_one(self, solver: Solver, reduced: Reduced) -> Solution:
        """For the triangle of these rows, which have one series, under any weights."""
        return solver.fit_factor(reduced.factor, self.reduced.model, reduced.noise, (), 0)

    def joined(self, parts: list[Floats]) -> Floats:
        """One array from each block's, laid out as the points are."""
        if parts[0].ndim == 1:
            return np.concatenate(parts)
        grid = np.empty(len(parts), object)
        for i, part in enumerate(parts):
            grid[i] = part
        return np.block(grid.reshape(self.grid).tolist())

    def each(
        self,
        function: Callable[..., Any],
        extras: Sequence[Any] | None = None,
        merge: Callable[..., Any] | None = None,
    ) -> Any:
        """A further pass: function(table, model) on each block, with its entry of `extras` if any.

        The tables suit the scaling of `reduced`. Gives the results in order, or their merger. A
        block without rows gives None.
        """
        leaf = partial(_visit, function, self.reader, self.reduced.factor.origins)
        return over_blocks(leaf, merge, self.blocks, self.options, extras)


def _visit(
    function: Callable[..., Any],
    reader: Any,
    origins: Floats,
    parts: dict[str, Data],
    options: Options,
    *extra: Any,
) -> Any:
    data, model = reader(parts, options, 0)
    own, inputs, start = data.table, [], 0
    if own.n_rows == 0:
        return None
    for part in own.inputs:  # each block counted its times from an origin of its own
        width = Table([part]).n_inputs
        is_moved = isinstance(part, Source) and width and part.origin != origins[start]
        inputs.append(part._replace(origin=float(origins[start])) if is_moved else part)
        start += width
    table = BlockTable(inputs, own.targets, own.weights, own.weighting, own.drop_nan)
    table.schema, table.points = own.schema, own.points
    table.clusters, table.offset = parts.get("clusters"), options.offset
    return function(table, model, *extra)


def _reduce_block(reader: Any, parts: dict[str, Data], options: Options) -> Reduced | None:
    return Reduced.of(*reader(parts, options, 0))


class ChunkedSeries(Layout):
    """Each worker takes whole series, which may then have gaps and weights of their own."""

    def __init__(
        self, reader: Any, arguments: dict[str, Data], options: Options, axis: int
    ) -> None:
        name, inputs = next(iter(arguments.items()))
        y = as_array(arguments["y"])
        if y.numblocks[0] > 1:
            y = y.rechunk({0: -1} | dict.fromkeys(range(1, y.ndim), "auto"))
        arrays = {"y": y}
        for label in arguments.keys() - {name, "y"}:
            noise = as_array(arguments[label])
            if noise.ndim not in (0, 1, y.ndim):
                raise ValueError(f"{label} has shape {noise.shape}, and y {y.shape}")
            arrays[label] = noise.reshape(-1, *[1] * (y.ndim - 1)) if noise.ndim == 1 else noise
        shared = {name: whole(inputs)}
        indexes, blocks = zip(*grid_blocks(arrays), strict=True)
        with_inputs = [block._replace(parts=block.parts | shared) for block in blocks]
        options = options._replace(per_series=True)
        self.reader = settled(reader, arguments, with_inputs, options)
        edges = [np.cumsum([0, *own]) for own in y.chunks]
        self.places = [
            tuple(slice(own[i], own[i + 1]) for own, i in zip(edges[1:], index[1:], strict=True))
            for index in indexes
        ]
        self.blocks, self.options, self.shape, self.axis = with_inputs, options, y.shape[1:], axis

    def solve(self, method: Method) -> Solved:
        method = method._replace(offset=None)  # each block has its own
        found = over_blocks(
            partial(_solve_block, self.reader, method, tuple(load_labels(self.options))),
            None,
            self.blocks,
            self.options,
        )
        parts = [(place, solution) for place, (_, solution) in zip(self.places, found, strict=True)]
        return MemberModel(found[0][0]), assemble(parts, self.shape, self.axis)


def _solve_block(
    reader: Any, method: Method, labels: Any, parts: dict[str, Data], options: Options
) -> Any:
    data, model = reader(parts, options._replace(labels=(*labels, *options.labels)), 0)
    return model, solve_whole(Series(data, model), method._replace(offset=options.offset))[1]
