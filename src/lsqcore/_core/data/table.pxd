# The user's arrays, described where they lie.

from libc.stddef cimport ptrdiff_t

from lsqcore._core.runtime.kernels cimport LSQ_F64, Ahead, Format, LoadKernels, Span


cpdef enum Weighting:
    UNWEIGHTED
    WEIGHTS
    SIGMAS

# Strides are in bytes. Rows come in lines, so that an image needs no copy.
cdef struct Strided:
    const char* start  # NULL if absent
    Py_ssize_t line, row, column

cdef struct Block:
    Strided values, mask
    Format format
    void* computed  # NULL, or the Computed that stands in for `values`
    Py_ssize_t columns
    int level  # -1, or the category code that this column is the indicator of
    double origin  # what is subtracted from every value, in all
    double rest  # the part of `origin` that `format` does not subtract

cdef struct Data:
    Block* blocks  # the inputs, then the targets
    Py_ssize_t n_blocks, n_inputs, n_targets, n_rows, line_length
    const Py_ssize_t* index  # which n_rows rows to use; NULL for all
    Block weights
    Weighting weighting
    bint drop_nan, has_masks
    bint fetch_on_load  # for rows with too little other work to spread their fetching over

# Rows of one line, or any rows of an index, with scratch for reading them.
cdef struct Run:
    Py_ssize_t start, count
    ptrdiff_t* offsets  # room for `count`
    double* staging  # room for STAGING

cdef enum:
    STAGING = 2048


# Columns that are made on demand, tile by tile, instead of being stored.
cdef class Computed:
    cdef readonly Py_ssize_t n_rows, n_columns
    # Writes rows start..start + count, or those that `index` lists there. Any thread may call it.
    cdef void fill(self, const Py_ssize_t* index, Py_ssize_t start, Py_ssize_t count, double* out,
                   Py_ssize_t ld) noexcept nogil


cdef class Table:
    cdef Data data
    cdef Block[2] few_blocks
    cdef readonly object inputs, weights
    cdef public object targets
    cdef public object schema  # what the columns are
    cdef public object points  # None, or the (shape, transposed) that the rows were flattened from


cdef Block double_block(const double* values, Py_ssize_t columns, Py_ssize_t row_step,
                        Py_ssize_t column_step) noexcept nogil
cdef void load_block(const LoadKernels* load, const Data* data, const Block* block, const Run* run,
                     const double* scales, const double* offsets, double* out,
                     Py_ssize_t ld) noexcept nogil
cdef bint add_product(const LoadKernels* load, const Data* data, const Run* run,
                      const double* scales, const double* offsets, const double* coef,
                      double* out) noexcept nogil
cdef void leave_out_masked(const LoadKernels* load, const Data* data, const Run* run,
                           double* keep) noexcept nogil
cdef Ahead look_ahead(const Data* data, Py_ssize_t start, Py_ssize_t count,
                      Span* spans) noexcept nogil


cdef inline bint has_lines(const Data* data) noexcept nogil:
    return data.index == NULL and data.line_length < data.n_rows


cdef inline Py_ssize_t run_length(const Data* data, Py_ssize_t start, Py_ssize_t stop,
                                  Py_ssize_t most) noexcept nogil:
    """How many rows from `start` can be read at once."""
    if has_lines(data):
        most = min(most, data.line_length - start % data.line_length)
    return min(most, stop - start)


cdef inline bint may_leave_out(const Data* data) noexcept nogil:
    return data.weighting != UNWEIGHTED or data.has_masks or data.drop_nan


cdef inline bint is_direct(const Data* data, const Block* block) noexcept nogil:
    return data.index == NULL and block.computed == NULL and block.level < 0 and block.rest == 0


cdef inline bint is_plain_doubles(const Data* data, const Block* block) noexcept nogil:
    cdef const Strided* at = &block.values
    return (
        is_direct(data, block) and block.format.type == LSQ_F64 and not block.format.swapped
        and (<size_t>at.start | at.line | at.row | at.column) % 8 == 0
    )
