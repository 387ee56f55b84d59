# Matrices as callers hold them: float32 or float64, with any strides. All arithmetic is float64.

from cython cimport floating


cdef struct Strided:
    char* data  # aligned for its type
    Py_ssize_t row_step, column_step  # in bytes
    bint single


cdef inline Strided row_major(const double* data, Py_ssize_t ld) noexcept nogil:
    return Strided(<char*>data, ld * <Py_ssize_t>sizeof(double), sizeof(double), False)


cdef inline Strided transposed(Strided a) noexcept nogil:
    return Strided(a.data, a.column_step, a.row_step, a.single)


cdef inline Strided from_entry(Strided a, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """a[row:, column:]"""
    a.data += row * a.row_step + column * a.column_step
    return a


cdef inline double entry(Strided a, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef char* at = a.data + row * a.row_step + column * a.column_step
    return (<float*>at)[0] if a.single else (<double*>at)[0]


cdef inline void _read(
    const floating* first, Strided a, Py_ssize_t rows, Py_ssize_t columns, double* to, Py_ssize_t ld
) noexcept nogil:
    cdef Py_ssize_t i, j, band, left
    cdef const floating* row
    if a.column_step == sizeof(floating):
        for i in range(rows):
            row = <const floating*>(<const char*>first + i * a.row_step)
            for j in range(columns):
                to[i * ld + j] = row[j]
        return
    for band in range((columns + 7) // 8):  # bands use each cache line of a transposed matrix once
        left = 8 * band
        for i in range(rows):
            for j in range(left, min(left + 8, columns)):
                row = <const floating*>(<const char*>first + i * a.row_step + j * a.column_step)
                to[i * ld + j] = row[0]


cdef inline void read(
    Strided a, Py_ssize_t rows, Py_ssize_t columns, double* to, Py_ssize_t ld
) noexcept nogil:
    """to[:rows, :columns] = a"""
    if a.single:
        _read(<const float*>a.data, a, rows, columns, to, ld)
    else:
        _read(<const double*>a.data, a, rows, columns, to, ld)


cdef inline void _write(
    floating* first, Py_ssize_t row_step, Py_ssize_t rows, Py_ssize_t columns,
    const double* values, Py_ssize_t ld,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef floating* row
    for i in range(rows):
        row = <floating*>(<char*>first + i * row_step)
        for j in range(columns):
            row[j] = <floating>values[i * ld + j]


cdef inline void write(
    Strided a, Py_ssize_t rows, Py_ssize_t columns, const double* values, Py_ssize_t ld
) noexcept nogil:
    """a[:rows, :columns] = values, where each row of a is contiguous."""
    if a.single:
        _write(<float*>a.data, a.row_step, rows, columns, values, ld)
    else:
        _write(<double*>a.data, a.row_step, rows, columns, values, ld)
