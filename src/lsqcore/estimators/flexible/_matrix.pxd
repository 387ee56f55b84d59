# A float32 or float64 matrix read in place, whatever its strides.

cimport numpy as cnp


cdef struct Matrix:
    const char* data
    Py_ssize_t n_rows, n_columns, row_stride, column_stride
    bint single


cdef inline int view_matrix(cnp.ndarray array, Matrix* matrix) except -1:
    cdef int kind = cnp.PyArray_TYPE(array)
    if cnp.PyArray_NDIM(array) != 2 or kind not in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
        raise TypeError("X must be a 2-D array of float32 or float64")
    if not cnp.PyArray_ISBEHAVED_RO(array):
        raise TypeError("X must be aligned and in native byte order")
    matrix[0] = Matrix(
        <const char*>cnp.PyArray_DATA(array),
        cnp.PyArray_DIM(array, 0), cnp.PyArray_DIM(array, 1),
        cnp.PyArray_STRIDE(array, 0), cnp.PyArray_STRIDE(array, 1),
        kind == cnp.NPY_FLOAT,
    )
    return 0


cdef inline double entry(const Matrix* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef const char* at = matrix.data + row * matrix.row_stride + column * matrix.column_stride
    return (<const float*>at)[0] if matrix.single else (<const double*>at)[0]


cdef inline void copy_row(
    const Matrix* matrix, Py_ssize_t row, double* out, Py_ssize_t step
) noexcept nogil:
    cdef Matrix X = matrix[0]
    cdef Py_ssize_t j
    for j in range(X.n_columns):
        out[j * step] = entry(&X, row, j)
