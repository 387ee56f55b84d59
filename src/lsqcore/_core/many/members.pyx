"""Members are views of one table: nothing is copied."""

from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from lsqcore._core.kernels cimport active_kernels, aligned
from lsqcore._core.linear.table cimport (
    STAGING, UNWEIGHTED, Computed, Strided, leave_out_masked, load_block,
)
from lsqcore._core.many.batch cimport lane_kernels
from lsqcore._core.runtime cimport take, take_bytes

import numpy as np

cdef enum:
    RUN_ROWS = 256


cdef class Members:
    """Use one of the static methods to make these."""

    @property
    def count(self):
        return self.layout.count

    @property
    def most_rows(self):
        return self.layout.most_rows

    @staticmethod
    def series(Table table not None):
        """One for each column of the table's single block of targets."""
        if len(table.targets) != 1 or table.data.weights.columns not in (0, 1, table.n_targets):
            raise ValueError("series need one block of targets, and weights that suit it")
        return make(table, SERIES, table.data.n_targets, table.data.n_rows, None, None)

    @staticmethod
    def equal(Table table not None, Py_ssize_t count):
        """`count` runs of equally many rows."""
        return make(table, EQUAL, count, table.data.n_rows // max(count, 1), None, None)

    @staticmethod
    def bounded(Table table not None, index, bounds):
        """Member i has the rows index[bounds[i]:bounds[i + 1]], which the caller has checked."""
        return make(table, BOUNDED, len(bounds) - 1, np.diff(bounds).max(initial=0), index, bounds)

    @staticmethod
    def windows(Table table not None, Py_ssize_t length):
        """One for each row: the `length` rows that end there."""
        return make(table, WINDOWS, table.data.n_rows, min(length, table.data.n_rows), None, None)

    def indexed(self):
        """The same members, in a form that view_member takes."""
        index, bounds = self.arrays
        if index is None and self.layout.kind != SERIES:
            if any([isinstance(part, Computed) for part in self.table.inputs]):
                index = np.arange(self.layout.data.n_rows)  # these have no address to offset
        return make(self.table, self.layout.kind, self.count, self.most_rows, index, bounds)


cdef Members make(Table table, Kind kind, Py_ssize_t count, Py_ssize_t most_rows,
                  const Py_ssize_t[::1] index, const Py_ssize_t[::1] bounds):
    cdef Members members = Members.__new__(Members)
    if table.data.line_length != table.data.n_rows or (kind != SERIES and table.n_targets > 1):
        raise ValueError("members need a table of plain rows and one target")
    members.table, members.layout = table, Layout(kind, table.data, count, most_rows, NULL)
    members.arrays = None if index is None else index, None if bounds is None else bounds
    if index is not None and index.shape[0]:
        members.layout.data.index = &index[0]
    if bounds is not None:
        members.layout.bounds = &bounds[0]
    return members


cdef inline void move(Strided* at, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    if at.start != NULL:
        at.start += rows * at.row + columns * at.column


cdef inline void move_block(Block* block, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    move(&block.values, rows, columns)
    move(&block.mask, rows, columns)


cdef void view_member(const Layout* layout, Py_ssize_t member, Data* data,
                      Block* blocks) noexcept nogil:
    """Describe one member as a table of its own. `blocks` has room for the table's."""
    cdef Range rows = rows_of(layout, member)
    cdef Py_ssize_t i
    data[0] = layout.data
    memcpy(blocks, data.blocks, data.n_blocks * sizeof(Block))
    data.blocks, data.n_rows = blocks, rows.stop - rows.start
    if layout.kind == SERIES:
        data.n_targets = blocks[data.n_blocks - 1].columns = 1
        move_block(&blocks[data.n_blocks - 1], 0, member)
        if data.weights.columns > 1:
            data.weights.columns = 1
            move_block(&data.weights, 0, member)
    elif data.index != NULL:
        data.index += rows.start
    else:
        data.line_length = data.n_rows
        for i in range(data.n_blocks):
            move_block(&blocks[i], rows.start, 0)
        move_block(&data.weights, rows.start, 0)


cdef double* take_lanes(const Data* data, Py_ssize_t rows, Arena* arena) noexcept nogil:
    """Room for load_lanes to put this many rows."""
    return take(arena, lane_kernels().lanes * (data.n_inputs + 3) * aligned(rows))


cdef void plan_loader(const Data* data, Py_ssize_t rows, const double* scales, Arena* arena,
                      Loader* loader) noexcept nogil:
    """The arena must start zeroed."""
    loader.load, loader.kernels, loader.scales = active_kernels().load, lane_kernels(), scales
    loader.zeros, loader.by_member = take(arena, data.n_inputs + 2), take_lanes(data, rows, arena)
    loader.run.offsets = <ptrdiff_t*>take_bytes(arena, RUN_ROWS * sizeof(ptrdiff_t))
    loader.run.staging = take(arena, STAGING)


cdef LaneRows load_lanes(Loader* loader, const Data* data, const Range* ranges,
                         double* out) noexcept nogil:
    """Put a range of rows in each lane. Rows that the table does not have are left out."""
    cdef int lane, lanes = loader.kernels.lanes
    cdef Py_ssize_t i, j, stop, count = 0, m = data.n_inputs, ld, stride
    cdef bint weighted = data.weighting != UNWEIGHTED, has_gaps = data.has_masks
    cdef Run* run = &loader.run
    cdef double* top
    cdef double* keep
    for lane in range(lanes):
        count = max(count, ranges[lane].stop - ranges[lane].start)
    for lane in range(lanes):
        has_gaps |= ranges[lane].start < 0
        has_gaps |= min(ranges[lane].stop, data.n_rows) - ranges[lane].start < count
    ld = aligned(count)
    stride = (m + 1 + weighted + has_gaps) * ld
    for lane in range(lanes):
        run.start, stop = max(ranges[lane].start, 0), min(ranges[lane].stop, data.n_rows)
        if has_gaps:
            memset(loader.by_member + (lane + 1) * stride - ld, 0, ld * sizeof(double))
        while run.start < stop:
            run.count, j = min(<Py_ssize_t>RUN_ROWS, stop - run.start), 0
            top = loader.by_member + lane * stride + (run.start - ranges[lane].start)
            for i in range(data.n_blocks):
                load_block(loader.load, data, &data.blocks[i], run, loader.scales + j,
                           loader.zeros, top + j * ld, ld)
                j += data.blocks[i].columns
            if weighted:
                load_block(loader.load, data, &data.weights, run, loader.scales + j, loader.zeros,
                           top + j * ld, ld)
            if has_gaps:
                keep = top + stride - ld
                for i in range(run.count):
                    keep[i] = 1
                leave_out_masked(loader.load, data, run, keep)
            run.start += run.count
    loader.kernels.interleave(loader.by_member, stride, stride, out)
    ld *= lanes
    cdef LaneRows rows = LaneRows(out, NULL, NULL, out + m * ld, NULL, NULL, count, lanes, ld)
    if weighted:
        rows.weights = rows.y + ld
    if has_gaps:
        rows.keep = out + stride * lanes - ld
    return rows
