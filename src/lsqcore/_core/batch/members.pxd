# Which part of a table each member is, and how several are loaded side by side.

from libc.stddef cimport ptrdiff_t

from lsqcore._core.runtime.kernels cimport LoadKernels
from lsqcore._core.data.table cimport Block, Data, Run, Table
from lsqcore._core.batch.batch cimport LaneKernels, LaneRows
from lsqcore._core.runtime.machine cimport Arena


cdef enum Kind:
    SERIES  # a column of the targets, and of the weights if they have several
    EQUAL  # `most_rows` rows each
    BOUNDED  # rows bounds[i]..bounds[i + 1]
    WINDOWS  # the `most_rows` rows that end at row i
    SPANS  # rows bounds[2 * i]..bounds[2 * i + 1]

cdef struct Layout:
    Kind kind
    Data data  # rows count through its index, if it has one
    Py_ssize_t count, most_rows
    const Py_ssize_t* bounds

cdef struct Range:
    Py_ssize_t start, stop

cdef struct Loader:
    const LoadKernels* load
    const LaneKernels* kernels
    const double* scales  # the inputs, the target, then 1 for the weights
    double* zeros
    double* columns  # a block on its way to the lanes
    Py_ssize_t ld
    ptrdiff_t* places
    Run run


cdef class Members:
    cdef Layout layout
    cdef readonly Table table
    cdef object arrays


cdef void view_member(const Layout* layout, Py_ssize_t member, Data* data,
                      Block* blocks) noexcept nogil
cdef void plan_loader(const Data* data, Py_ssize_t rows, const double* scales, Arena* arena,
                      Loader* loader) noexcept nogil
cdef double* take_lanes(const Data* data, Py_ssize_t rows, Arena* arena) noexcept nogil
cdef LaneRows load_lanes(Loader* loader, const Data* data, const Range* ranges,
                         double* out) noexcept nogil


cdef inline Range rows_of(const Layout* layout, Py_ssize_t member) noexcept nogil:
    if layout.kind == EQUAL:
        return Range(member * layout.most_rows, (member + 1) * layout.most_rows)
    if layout.kind == BOUNDED:
        return Range(layout.bounds[member], layout.bounds[member + 1])
    if layout.kind == WINDOWS:
        return Range(max(0, member + 1 - layout.most_rows), member + 1)
    if layout.kind == SPANS:
        return Range(layout.bounds[2 * member], layout.bounds[2 * member + 1])
    return Range(0, layout.most_rows)
