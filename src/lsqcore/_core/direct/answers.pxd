from lsqcore._core.elimination.strided cimport Strided, entry, from_entry, read


# As in lsqcore.h.
cdef enum Status:
    OK = 0
    SINGULAR = 1
    BAD_VALUE = 2
    OVERFLOW = 3
    SMALL_WORKSPACE = 5
    NOT_DEFINITE = 6
    UNSETTLED = 7

cdef enum:
    SLACK = 63  # what aligning a workspace can cost


cdef inline void copy_out(
    Strided answer, ptrdiff_t rows, ptrdiff_t columns, Strided x
) noexcept nogil:
    """x has contiguous rows or columns."""
    cdef ptrdiff_t i, j
    if rows * columns <= 16:
        for j in range(columns):
            for i in range(rows):
                (<double*>from_entry(x, i, j).data)[0] = entry(answer, i, j)
    elif x.column_step == sizeof(double):
        read(answer, rows, columns, <double*>x.data, x.row_step // 8)
    else:
        answer.row_step, answer.column_step = answer.column_step, answer.row_step
        read(answer, columns, rows, <double*>x.data, x.column_step // 8)
