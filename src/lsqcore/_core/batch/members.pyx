"""Members are views of one table: nothing is copied."""

from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport active_kernels, aligned
from lsqcore._core.data.table cimport (
    STAGING, UNWEIGHTED, Computed, Strided, has_lines, is_plain_doubles, leave_out_masked,
    load_block, run_length,
)
from lsqcore._core.batch.batch cimport MOST_LANES, lane_kernels
from lsqcore._core.runtime.machine cimport take, take_bytes

import numpy as np

cdef enum:
    RUN_ROWS = 256
    SKIPPED = 2  # how many values of a row may be read in vain, besides one for each in use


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
        """`count` runs of equally many rows. If the table has lines, those are the runs."""
        return make(table, EQUAL, count, table.data.n_rows // max(count, 1), None, None)

    @staticmethod
    def bounded(Table table not None, index, bounds):
        """Member i has the rows index[bounds[i]:bounds[i + 1]], as the caller has checked."""
        cdef Members members = make(table, BOUNDED, len(bounds) - 1, 0, index, bounds)
        cdef Layout* layout = &members.layout
        cdef Py_ssize_t i
        for i in range(layout.count):
            layout.most_rows = max(layout.most_rows, layout.bounds[i + 1] - layout.bounds[i])
        return members

    @staticmethod
    def windows(Table table not None, Py_ssize_t length):
        """One for each row: the `length` rows that end there."""
        return make(table, WINDOWS, table.data.n_rows, min(length, table.data.n_rows), None, None)

    @staticmethod
    def spans(Table table not None, index, spans, Py_ssize_t longest):
        """Member i has the rows index[spans[i, 0]:spans[i, 1]], as the caller has checked."""
        return make(table, SPANS, len(spans), longest, index, spans.reshape(-1))

    def over(self, Table table not None):
        """The same members of another table with the same rows and targets."""
        if (table.n_rows, table.n_targets) != (self.table.n_rows, self.table.n_targets):
            raise ValueError("the table does not suit the members")
        return make(table, self.layout.kind, self.count, self.most_rows, self.arrays[0],
                    self.arrays[1])

    def spans_of(self, const Py_ssize_t[::1] chosen not None):
        """(index, spans) for these members, as `spans` takes them. Not for series."""
        cdef Py_ssize_t i
        cdef Range rows
        spans = np.empty((chosen.shape[0], 2), np.intp)
        cdef Py_ssize_t[:, ::1] out = spans
        for i in range(chosen.shape[0]):
            rows = rows_of(&self.layout, chosen[i])
            out[i, 0], out[i, 1] = rows.start, rows.stop
        return self.arrays[0], spans

    def indexed(self):
        """The same members, in a form that view_member takes."""
        index, bounds = self.arrays
        if index is None and self.layout.kind != SERIES:
            if any([isinstance(part, Computed) for part in self.table.inputs]):
                index = np.arange(self.layout.data.n_rows)  # these have no address to offset
        return make(self.table, self.layout.kind, self.count, self.most_rows, index, bounds)


cdef Members make(Table table, Kind kind, Py_ssize_t count, Py_ssize_t most_rows, index, bounds):
    cdef Members members = Members.__new__(Members)
    cdef bint by_lines = kind == EQUAL and table.data.line_length == most_rows
    if (has_lines(&table.data) and not by_lines) or (kind != SERIES and table.n_targets > 1):
        raise ValueError("members need a table of plain rows and one target")
    members.table, members.layout = table, Layout(kind, table.data, count, most_rows, NULL)
    members.arrays = index, bounds
    if index is not None:
        members.layout.data.index = first_of(index)
    if bounds is not None:
        members.layout.bounds = first_of(bounds)
    return members


cdef const Py_ssize_t* first_of(const Py_ssize_t[::1] values) except? NULL:
    return &values[0] if values.shape[0] else NULL


cdef inline void move(Strided* at, Py_ssize_t lines, Py_ssize_t rows,
                      Py_ssize_t columns) noexcept nogil:
    if at.start != NULL:
        at.start += lines * at.line + rows * at.row + columns * at.column


cdef inline void move_block(Block* block, Py_ssize_t lines, Py_ssize_t rows,
                            Py_ssize_t columns) noexcept nogil:
    move(&block.values, lines, rows, columns)
    move(&block.mask, lines, rows, columns)


cdef void view_member(const Layout* layout, Py_ssize_t member, Data* data,
                      Block* blocks) noexcept nogil:
    """Describe one member as a table of its own. `blocks` has room for the table's."""
    cdef Range rows = rows_of(layout, member)
    cdef Py_ssize_t i, line = 0, row
    data[0] = layout.data
    memcpy(blocks, data.blocks, data.n_blocks * sizeof(Block))
    data.blocks, data.n_rows = blocks, rows.stop - rows.start
    if layout.kind == SERIES:
        data.n_targets = blocks[data.n_blocks - 1].columns = 1
        move_block(&blocks[data.n_blocks - 1], 0, 0, member)
        if data.weights.columns > 1:
            data.weights.columns = 1
            move_block(&data.weights, 0, 0, member)
    elif data.index != NULL:
        data.index += rows.start
    else:
        line, row = (member, <Py_ssize_t>0) if has_lines(&layout.data) else (line, rows.start)
        data.line_length = data.n_rows
        for i in range(data.n_blocks):
            move_block(&blocks[i], line, row, 0)
        move_block(&data.weights, line, row, 0)


cdef double* take_lanes(const Data* data, Py_ssize_t rows, Arena* arena) noexcept nogil:
    """Room for load_lanes to put this many rows."""
    return take(arena, lane_kernels().lanes * (data.n_inputs + 3) * rows)


cdef void plan_loader(const Data* data, Py_ssize_t rows, const double* scales, Arena* arena,
                      Loader* loader) noexcept nogil:
    cdef Py_ssize_t width = data.n_inputs + 2
    loader.load, loader.kernels, loader.scales = active_kernels().load, lane_kernels(), scales
    loader.ld = aligned(loader.kernels.lanes * rows + 8) | 8
    loader.zeros = take(arena, width)
    loader.places = <ptrdiff_t*>take_bytes(arena, (2 * width + SKIPPED) * sizeof(ptrdiff_t))
    loader.run.offsets = <ptrdiff_t*>take_bytes(arena, RUN_ROWS * sizeof(ptrdiff_t))
    loader.run.staging, loader.columns = take(arena, STAGING), take(arena, width * loader.ld)
    if loader.zeros != NULL:
        memset(loader.zeros, 0, width * sizeof(double))


cdef bint load_in_place(Loader* loader, const Block* block, const Range* ranges, Py_ssize_t count,
                        double* out, Py_ssize_t step) noexcept nogil:
    """`count` rows for each lane. False if the values lie too far apart."""
    cdef const Strided* at = &block.values
    cdef Py_ssize_t j, pitch = at.row // 8, gap = at.column // 8, together = 1
    cdef int lane, lanes = loader.kernels.lanes
    cdef const double* firsts[MOST_LANES]
    if gap > 0 and 0 < (block.columns - 1) * gap < pitch:
        together = block.columns
    if not 0 < pitch <= 2 * together + SKIPPED:
        return False
    for j in range(pitch):
        loader.places[j] = -1
    for j in range(together):
        loader.places[j * gap] = j
    for j in range(block.columns // together):
        for lane in range(lanes):
            firsts[lane] = <const double*>at.start + ranges[lane].start * pitch + j * gap
        loader.kernels.interleave(firsts, (count - 1) * pitch + (together - 1) * gap + 1, pitch,
                                  loader.places, out + j * lanes, step)
    return True


cdef void load_lines(const Block* block, const Range* ranges, Py_ssize_t count, int lanes,
                     double* out, Py_ssize_t step) noexcept nogil:
    """A line of `count` rows for each lane. In Fortran order, the lanes lie side by side."""
    cdef const Strided* at = &block.values
    cdef Py_ssize_t[MOST_LANES] lines
    cdef Py_ssize_t i, j
    cdef const char* row
    cdef int lane
    for lane in range(lanes):
        lines[lane] = ranges[lane].start // count * at.line
    for j in range(block.columns):
        for i in range(count):
            row = at.start + i * at.row + j * at.column
            for lane in range(lanes):
                out[i * step + j * lanes + lane] = (<const double*>(row + lines[lane]))[0]


cdef void load_by_columns(Loader* loader, const Data* data, const Block* block,
                          const double* scales, const Range* ranges, Py_ssize_t count, double* out,
                          Py_ssize_t step) noexcept nogil:
    """Any block, or for NULL the masks. Lanes whose rows follow one another share their runs."""
    cdef int lane = 0, lanes = loader.kernels.lanes
    cdef Py_ssize_t j, start, stop, ld = loader.ld
    cdef const double* firsts[MOST_LANES]
    cdef Run* run = &loader.run
    cdef double* top = loader.columns
    cdef double* place
    while lane < lanes:
        start = stop = ranges[lane].start
        while lane < lanes and ranges[lane].start == stop:
            firsts[lane], stop = top + (stop - start), ranges[lane].stop
            lane += 1
        run.start = max(start, 0)
        while run.start < min(stop, data.n_rows):
            run.count = run_length(data, run.start, min(stop, data.n_rows), RUN_ROWS)
            place = top + (run.start - start)
            if block != NULL:
                load_block(loader.load, data, block, run, scales, loader.zeros, place, ld)
            else:
                loader.load.fill(1, run.count, place)
                leave_out_masked(loader.load, data, run, place)
            run.start += run.count
        top += stop - start
    for j in range(1 if block == NULL else block.columns):
        loader.kernels.interleave(firsts, count, 1, NULL, out + j * lanes, step)
        for lane in range(lanes):
            firsts[lane] += ld


cdef LaneRows load_lanes(Loader* loader, const Data* data, const Range* ranges,
                         double* out) noexcept nogil:
    """Put a range of rows in each lane. Rows that the table does not have are left out."""
    cdef int lane, lanes = loader.kernels.lanes
    cdef Py_ssize_t i, column, j = 0, count = 0, m = data.n_inputs, step
    cdef bint weighted = data.weighting != UNWEIGHTED, ragged = False, inside = data.index == NULL
    cdef bint in_place
    cdef const Block* block
    for lane in range(lanes):
        count = max(count, ranges[lane].stop - ranges[lane].start)
    for lane in range(lanes):
        if ranges[lane].start < 0 or ranges[lane].start + count > data.n_rows:
            ragged, inside = True, False
        ragged |= ranges[lane].stop - ranges[lane].start < count
    step = (m + 1 + weighted + (ragged or data.has_masks)) * lanes
    cdef LaneRows rows = LaneRows(out, NULL, NULL, out + m * lanes, NULL, NULL, count, step)
    for i in range(data.n_blocks + weighted if count else 0):
        block = &data.blocks[i] if i < data.n_blocks else <Block*>&data.weights
        in_place = inside and is_plain_doubles(data, block)
        for column in range(j, j + block.columns):
            in_place &= loader.scales[column] == 1
        if in_place and has_lines(data):
            load_lines(block, ranges, count, lanes, out + j * lanes, step)
        elif not (in_place and load_in_place(loader, block, ranges, count, out + j * lanes, step)):
            load_by_columns(loader, data, block, loader.scales + j, ranges, count, out + j * lanes,
                            step)
        j += block.columns
    if weighted:
        rows.weights = rows.y + lanes
    if ragged or data.has_masks:
        rows.keep = out + step - lanes
        find_kept(loader, data, ranges, count, out + step - lanes, step)
    return rows


cdef void find_kept(Loader* loader, const Data* data, const Range* ranges, Py_ssize_t count,
                    double* keep, Py_ssize_t step) noexcept nogil:
    cdef int lane, lanes = loader.kernels.lanes
    cdef Py_ssize_t i
    if data.has_masks:
        load_by_columns(loader, data, NULL, NULL, ranges, count, keep, step)
    else:
        for i in range(count):
            for lane in range(lanes):
                keep[i * step + lane] = 1
    for lane in range(lanes):
        for i in range(min(count, -ranges[lane].start)):
            keep[i * step + lane] = 0
        for i in range(max(0, min(ranges[lane].stop, data.n_rows) - ranges[lane].start), count):
            keep[i * step + lane] = 0
