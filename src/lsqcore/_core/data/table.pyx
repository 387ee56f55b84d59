"""Reads the user's arrays in place, whatever their type and layout."""

cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport NAN
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport (
    LSQ_BOOL, LSQ_F16, LSQ_F32, LSQ_F64, LSQ_I8, LSQ_LONG_DOUBLE, LSQ_TICKS, LSQ_U8, active_kernels,
)

import numpy as np

cnp.import_array()

cdef enum:
    MOST_ROWS = 512  # in one run
    STAGED_COLUMNS = 64


cdef class Computed:
    cdef void fill(self, const Py_ssize_t* index, Py_ssize_t start, Py_ssize_t count, double* out,
                   Py_ssize_t ld) noexcept nogil:
        """Subclasses override this. NaN makes a fit stop and search for the cause."""
        cdef Py_ssize_t i, j
        for j in range(self.n_columns):
            for i in range(count):
                out[j * ld + i] = NAN


cdef class Table:
    """Inputs, targets and weights with the same rows.

    Each part is an array of (rows,), (rows, columns) or (lines, rows, columns), a Source that
    wraps one, or a Computed. The caller has checked types and lengths.
    """

    def __cinit__(self):
        self.data.blocks = self.few_blocks

    def __init__(self, inputs, targets=(), weights=None, Weighting weighting=UNWEIGHTED,
                 bint drop_nan=False):
        cdef Data* data = &self.data
        cdef Py_ssize_t i
        parts = (*inputs, *targets)
        if self.inputs is not None or not parts:
            raise ValueError("a table is made once, from at least one array")
        self.inputs, self.targets, self.weights = tuple(inputs), tuple(targets), weights
        data.blocks = <Block*>PyMem_Malloc(len(parts) * sizeof(Block))
        if data.blocks == NULL:
            raise MemoryError
        data.n_blocks, data.weighting, data.drop_nan = len(parts), weighting, drop_nan
        data.n_rows = -1
        for i, part in enumerate(parts):
            describe(data, part, &data.blocks[i])
            if i < len(inputs):
                data.n_inputs += data.blocks[i].columns
            else:
                data.n_targets += data.blocks[i].columns
        if weighting != UNWEIGHTED:
            describe(data, weights, &data.weights)

    def __dealloc__(self):
        if self.data.blocks != self.few_blocks:
            PyMem_Free(self.data.blocks)

    @property
    def n_rows(self):
        return self.data.n_rows

    @property
    def n_inputs(self):
        return self.data.n_inputs

    @property
    def n_targets(self):
        return self.data.n_targets

    @property
    def weighting(self):
        return self.data.weighting

    @property
    def drop_nan(self):
        return self.data.drop_nan

    def changed(self, inputs=None, targets=None, weights=None, weighting=None):
        """The same rows, schema and points, with the parts that are given in place of its own."""
        cdef Table other = Table(
            self.inputs if inputs is None else inputs,
            self.targets if targets is None else targets,
            self.weights if weights is None else weights,
            self.data.weighting if weighting is None else weighting,
            self.data.drop_nan,
        )
        other.schema, other.points = self.schema, self.points
        return other

    def read(self, Py_ssize_t start, Py_ssize_t stop):
        """These rows as float64, in columns [inputs | targets | weights], and which are masked.

        Origins are subtracted. Without weights, the last column is 1.
        """
        cdef const Data* data = &self.data
        cdef const LoadKernels* load = active_kernels().load
        cdef Py_ssize_t width = data.n_inputs + data.n_targets, n, i, j
        cdef ptrdiff_t[MOST_ROWS] offsets
        cdef double[STAGING] staging
        cdef Run run = Run(max(start, 0), 0, &offsets[0], &staging[0])
        start, stop = run.start, min(stop, data.n_rows)
        n = max(stop - start, 0)
        cdef cnp.npy_intp[2] shape = [n, width + 1]
        values = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, True)
        masked = cnp.PyArray_EMPTY(1, shape, cnp.NPY_BOOL, False)
        cdef cnp.npy_intp size = 2 * (width + 1)
        scaling = cnp.PyArray_ZEROS(1, &size, cnp.NPY_DOUBLE, False)
        cdef double* out = <double*>cnp.PyArray_DATA(values)
        cdef char* left_out = cnp.PyArray_BYTES(masked)
        cdef double* zeros = <double*>cnp.PyArray_DATA(scaling)
        cdef double* ones = zeros + width + 1
        cdef double[MOST_ROWS] keep
        with nogil:
            load.fill(1, width + 1, ones)
            while run.start < stop:
                run.count, j = run_length(data, run.start, stop, MOST_ROWS), 0
                for i in range(data.n_blocks):
                    if data.blocks[i].columns:
                        load_block(load, data, &data.blocks[i], &run, ones, zeros, out + j * n, n)
                    j += data.blocks[i].columns
                if data.weighting == UNWEIGHTED:
                    load.fill(1, run.count, out + width * n)
                else:
                    load_block(load, data, &data.weights, &run, ones, zeros, out + width * n, n)
                load.fill(1, run.count, keep)
                leave_out_masked(load, data, &run, keep)
                for i in range(run.count):
                    left_out[i] = keep[i] == 0
                run.start += run.count
                out += run.count
                left_out += run.count
        return values, masked


def plain_table(X, y, weights, sigma, missing, int most_dims, int most_y_dims=1):
    """A table of ordinary, well-formed arrays, or None to ask for the general way.

    Only here to keep small calls quick.
    """
    cdef Table table
    cdef Py_ssize_t n = plain_length(X, most_dims)
    cdef bint drop_nan = missing != "raise"
    if n <= 0 or plain_length(y, most_y_dims) != n or (drop_nan and missing != "drop"):
        return None
    if weights is not None and sigma is not None:
        return None
    given = weights if sigma is None else sigma
    if given is not None and plain_length(given, 1) != n:
        return None
    table = Table.__new__(Table)
    table.inputs, table.targets, table.weights = (X,), (y,), given
    table.data.n_blocks, table.data.n_rows, table.data.drop_nan = 2, -1, drop_nan
    describe(&table.data, X, &table.few_blocks[0])
    describe(&table.data, y, &table.few_blocks[1])
    table.data.n_inputs = table.few_blocks[0].columns
    table.data.n_targets = table.few_blocks[1].columns
    if given is not None:
        table.data.weighting = WEIGHTS if sigma is None else SIGMAS
        describe(&table.data, given, &table.data.weights)
    return table


cdef Py_ssize_t plain_length(array, int most_dims) noexcept:
    if not cnp.PyArray_CheckExact(array) or not 1 <= cnp.PyArray_NDIM(array) <= most_dims:
        return -1
    if cnp.PyArray_TYPE(array) > cnp.NPY_DOUBLE:
        return -1
    return cnp.PyArray_DIM(array, 0)


cdef Strided strides_of(cnp.ndarray array) noexcept:
    cdef const char* start = cnp.PyArray_BYTES(array)
    cdef cnp.npy_intp* step = cnp.PyArray_STRIDES(array)
    if cnp.PyArray_NDIM(array) == 3:
        return Strided(start, step[0], step[1], step[2])
    return Strided(start, 0, step[0], step[1] if cnp.PyArray_NDIM(array) == 2 else 0)


cdef int type_code(cnp.ndarray array) except -1:
    cdef int number = cnp.PyArray_TYPE(array), size = cnp.PyArray_ITEMSIZE(array)
    cdef int log_size = (size >= 2) + (size >= 4) + (size >= 8)
    if cnp.PyTypeNum_ISFLOAT(number):
        return LSQ_F64 if size == 8 else (
            LSQ_F32 if size == 4 else LSQ_F16 if size == 2 else LSQ_LONG_DOUBLE
        )
    if cnp.PyTypeNum_ISINTEGER(number):
        return (LSQ_I8 if cnp.PyTypeNum_ISSIGNED(number) else LSQ_U8) + log_size
    if number == cnp.NPY_BOOL:
        return LSQ_BOOL
    if number == cnp.NPY_DATETIME or number == cnp.NPY_TIMEDELTA:
        return LSQ_TICKS
    raise TypeError(f"a table cannot hold {array.dtype}")


cdef int set_rows(Data* data, Py_ssize_t n_rows, Py_ssize_t line_length) except -1:
    if data.n_rows >= 0 and (n_rows != data.n_rows or line_length != data.line_length):
        raise ValueError("a table's arrays need the same rows")
    data.n_rows, data.line_length = n_rows, line_length
    return 0


cdef int describe(Data* data, part, Block* block) except -1:
    cdef bint is_array = cnp.PyArray_Check(part)
    memset(block, 0, sizeof(Block))
    if not is_array and isinstance(part, Computed):
        block.computed, block.columns = <void*>part, (<Computed>part).n_columns
        block.values.row = -1  # nothing to prefetch, and not constant along a line
        return set_rows(data, (<Computed>part).n_rows, (<Computed>part).n_rows)
    cdef cnp.ndarray array = part if is_array else part.values
    cdef int dims = cnp.PyArray_NDIM(array)
    cdef Py_ssize_t length
    if not 1 <= dims <= 3:
        raise ValueError("a table's arrays have one to three dimensions")
    length = cnp.PyArray_DIM(array, 1 if dims == 3 else 0)
    set_rows(data, length * (cnp.PyArray_DIM(array, 0) if dims == 3 else 1), length)
    block.values, block.level = strides_of(array), -1
    block.columns = cnp.PyArray_DIM(array, dims - 1) if dims > 1 else 1
    block.format = Format(type_code(array), cnp.PyArray_ITEMSIZE(array),
                          cnp.PyArray_ISBYTESWAPPED(array), 0, 1, 1)
    if is_array:
        return 0
    if part.mask is not None:
        if part.mask.shape != part.values.shape or part.mask.dtype != np.bool_:
            raise ValueError("a mask is boolean, with the shape of its values")
        block.mask, data.has_masks = strides_of(part.mask), True
    block.level, block.origin = part.level, part.origin
    block.rest = block.origin
    if block.format.type == LSQ_TICKS:
        scale = part.time_scale()
        block.format.seconds, block.format.ticks, block.format.origin, block.rest = scale
    return 0


cdef Block double_block(const double* values, Py_ssize_t columns, Py_ssize_t row_step,
                        Py_ssize_t column_step) noexcept nogil:
    """A block of plain doubles. Steps count values, not bytes."""
    cdef Block block
    memset(&block, 0, sizeof(Block))
    block.values = Strided(<const char*>values, 0, 8 * row_step, 8 * column_step)
    block.format, block.columns, block.level = Format(LSQ_F64, 8, False, 0, 1, 1), columns, -1
    return block


cdef inline Py_ssize_t row_offset(const Data* data, const Strided* at,
                                  Py_ssize_t row) noexcept nogil:
    if row < data.line_length:
        return row * at.row
    return row // data.line_length * at.line + row % data.line_length * at.row


cdef inline const char* locate(const Data* data, const Strided* at, const Run* run) noexcept nogil:
    """The address of the run's first row, or with an index, the one that run.offsets add to."""
    cdef Py_ssize_t i
    if data.index == NULL:
        return at.start + row_offset(data, at, run.start)
    for i in range(run.count):
        run.offsets[i] = row_offset(data, at, data.index[run.start + i])
    return at.start


cdef inline bint is_packed(const Data* data, const Block* block) noexcept nogil:
    return is_plain_doubles(data, block) and 8 in (block.values.row, block.values.column)


cdef inline bint fetches_itself(const Data* data, const Block* block) noexcept nogil:
    return data.fetch_on_load and is_packed(data, block) and block.values.row == 8 * (
        block.columns if block.values.column == 8 else 1
    )


cdef bint add_product(const LoadKernels* load, const Data* data, const Run* run,
                      const double* scales, const double* offsets, const double* coef,
                      double* out) noexcept nogil:
    """out += (data * scales - offsets) @ coef. False, and no change, if the data needs a tile."""
    cdef const Block* block
    cdef Py_ssize_t i, j = 0
    for i in range(data.n_blocks):
        if not is_packed(data, &data.blocks[i]):
            return False
    for i in range(data.n_blocks):
        block = &data.blocks[i]
        load.add_product(
            <const double*>locate(data, &block.values, run), block.values.row // 8,
            block.values.column // 8, run.count, block.columns, scales + j, offsets + j, coef + j,
            out,
        )
        j += block.columns
    return True


cdef void load_block(const LoadKernels* load, const Data* data, const Block* block, const Run* run,
                     const double* scales, const double* offsets, double* out,
                     Py_ssize_t ld) noexcept nogil:
    # out[:count] = block[run] * scales - offsets
    cdef const Strided* at = &block.values
    cdef const char* source = locate(data, at, run) if block.computed == NULL else NULL
    cdef const ptrdiff_t* gather = NULL if data.index == NULL else run.offsets
    cdef Py_ssize_t i, j, count = run.count, columns = block.columns
    cdef bint direct = is_direct(data, block), doubles = is_plain_doubles(data, block)
    cdef double* column
    cdef double value
    if block.computed != NULL:
        (<Computed>block.computed).fill(data.index, run.start, count, out, ld)
        for j in range(columns):
            load.pack_column(out + j * ld, count, scales[j], offsets[j], out + j * ld)
    elif doubles and at.row == 8 and fetches_itself(data, block):
        for j in range(columns):
            load.pack_rows(<const double*>(source + j * at.column), 1, count, 1, scales + j,
                           offsets + j, out + j * ld, ld, count)
    elif doubles and at.row == 8:
        for j in range(columns):
            load.pack_column(<const double*>(source + j * at.column), count, scales[j], offsets[j],
                             out + j * ld)
    elif doubles and at.column == 8 and columns > 1:
        load.pack_rows(<const double*>source, at.row // 8, count, columns, scales, offsets, out, ld,
                       count if fetches_itself(data, block) else 0)
    elif direct and at.row == 0:
        for j in range(columns):
            load.convert(&block.format, source + j * at.column, 0, NULL, 1, &value)
            load.fill(value * scales[j] - offsets[j], count, out + j * ld)
    elif direct and at.column == block.format.size and (
        columns >= 8 or at.row == columns * at.column
    ):
        load_staged(load, block, source, run, scales, offsets, out, ld)
    else:
        for j in range(columns):
            column = out + j * ld
            load.convert(&block.format, source + j * at.column, at.row, gather, count, column)
            if block.level >= 0:
                for i in range(count):
                    column[i] = NAN if column[i] < 0 else column[i] == block.level + j
            if block.rest != 0:
                load.pack_column(column, count, 1, block.rest, column)
            load.pack_column(column, count, scales[j], offsets[j], column)


cdef void load_staged(const LoadKernels* load, const Block* block, const char* source,
                      const Run* run, const double* scales, const double* offsets, double* out,
                      Py_ssize_t ld) noexcept nogil:
    """Rows of another type: converted along the row, where they are contiguous, then packed."""
    cdef Py_ssize_t size = block.format.size, step = block.values.row
    cdef Py_ssize_t left = 0, top, width, height, i
    cdef const char* corner
    while left < block.columns:
        width = block.columns - left
        width = width if width <= 2 * STAGED_COLUMNS else STAGED_COLUMNS
        top = 0
        while top < run.count:
            height = min(run.count - top, STAGING // width // 8 * 8)
            corner = source + top * step + left * size
            if step == width * size:
                load.convert(&block.format, corner, size, NULL, height * width, run.staging)
            else:
                for i in range(height):
                    load.convert(&block.format, corner + i * step, size, NULL, width,
                                 run.staging + i * width)
            if width == 1:
                load.pack_column(run.staging, height, scales[left], offsets[left], out + top)
            else:
                load.pack_rows(run.staging, width, height, width, scales + left, offsets + left,
                               out + left * ld + top, ld, 0)
            top += height
        left += width


cdef inline const Block* block_or_weights(const Data* data, Py_ssize_t i) noexcept nogil:
    if i < data.n_blocks:
        return &data.blocks[i]
    return &data.weights


cdef void leave_out_masked_rows(const char* mask, Py_ssize_t count, Py_ssize_t columns,
                                double* keep) noexcept nogil:
    """For a mask that lies row after row, where most words have nothing set."""
    cdef Py_ssize_t at = 0, size = count * columns
    cdef uint64_t word
    while at < size:
        if at + 8 <= size:
            memcpy(&word, mask + at, 8)
            if word == 0:
                at += 8
                continue
        while at < size and not mask[at]:
            at += 1
        if at < size:
            keep[at // columns] = 0
            at = (at // columns + 1) * columns


cdef void leave_out_masked(const LoadKernels* load, const Data* data, const Run* run,
                           double* keep) noexcept nogil:
    cdef const Block* block
    cdef const char* mask
    cdef Py_ssize_t i, j
    for i in range(data.n_blocks + (data.weighting != UNWEIGHTED)):
        block = block_or_weights(data, i)
        if block.mask.start == NULL:
            continue
        mask = locate(data, &block.mask, run)
        if data.index == NULL and block.mask.column == 1 and block.mask.row == block.columns > 2:
            leave_out_masked_rows(mask, run.count, block.columns, keep)
            continue
        for j in range(block.columns):
            load.leave_out_masked(mask + j * block.mask.column, block.mask.row,
                                  NULL if data.index == NULL else run.offsets, run.count, keep)


cdef Ahead look_ahead(const Data* data, Py_ssize_t start, Py_ssize_t count,
                      Span* spans) noexcept nogil:
    """The contiguous memory behind these rows. `spans` has room for every column and one more."""
    cdef Ahead ahead = Ahead(spans, 0, 0)
    cdef const Block* block
    cdef const char* source
    cdef Py_ssize_t i, j, size, pieces
    if data.index != NULL or count <= 0:
        return ahead
    for i in range(data.n_blocks + (data.weighting != UNWEIGHTED)):
        block = block_or_weights(data, i)
        size = block.format.size
        if block.values.row <= 0 or block.values.row > 2 * size * block.columns + 64:
            continue
        if fetches_itself(data, block):
            continue
        source = block.values.start + row_offset(data, &block.values, start)
        pieces = block.columns if block.values.column > block.values.row else 1
        for j in range(min(pieces, block.columns)):
            spans[ahead.n_spans] = Span(source + j * block.values.column, count * block.values.row)
            ahead.n_spans += 1
            ahead.bytes += count * block.values.row
    return ahead
