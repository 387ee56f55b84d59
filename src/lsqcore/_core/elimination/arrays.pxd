# The matrices in a NumPy array. Its C API spares the microsecond that a memoryview would cost.

cimport numpy as cnp

from lsqcore._core.elimination.strided cimport Strided


cdef enum:
    MOST_AXES = 64

cdef struct Matrices:
    Strided first
    bint packed  # each member is contiguous and row-major
    bint evenly_spaced  # by `step` bytes
    Py_ssize_t step
    int ndim  # of the stack, after merging the axes that run on from each other
    Py_ssize_t[MOST_AXES] shape
    Py_ssize_t[MOST_AXES] strides


cdef inline void members_of(
    Matrices* m, cnp.ndarray array, int core_ndim, const cnp.npy_intp* shape, int ndim
) noexcept:
    """Broadcast the matrices (or vectors) in `array` to a stack of this shape. None has no data.

    A complex matrix has contiguous rows, and counts as a real one of twice the width.
    """
    cdef int axis, own
    cdef Py_ssize_t stride
    m.first, m.ndim, m.step, m.evenly_spaced = Strided(NULL, 0, 0, False), 0, 0, True
    if array is None:
        return
    cdef int own_ndim = cnp.PyArray_NDIM(array) - core_ndim
    cdef const cnp.npy_intp* sizes = cnp.PyArray_DIMS(array)
    cdef const cnp.npy_intp* strides = cnp.PyArray_STRIDES(array)
    cdef Py_ssize_t item = cnp.PyArray_ITEMSIZE(array)
    cdef Py_ssize_t columns = sizes[own_ndim + 1] if core_ndim == 2 else 1
    m.first = Strided(
        cnp.PyArray_BYTES(array),
        strides[own_ndim] if sizes[own_ndim] > 1 else columns * item,
        strides[own_ndim + 1] if columns > 1 else item,
        item == sizeof(float),
    )
    if cnp.PyArray_ISCOMPLEX(array):
        m.first.column_step, m.first.single = item // 2, item == 2 * sizeof(float)
    m.packed = m.first.column_step == item and m.first.row_step == columns * item
    for axis in range(ndim):
        if shape[axis] == 1:
            continue
        own = axis - (ndim - own_ndim)
        stride = strides[own] if own >= 0 and sizes[own] != 1 else 0
        if m.ndim and m.step == stride * shape[axis]:
            m.shape[m.ndim - 1] *= shape[axis]
        else:
            m.shape[m.ndim] = shape[axis]
            m.ndim += 1
        m.step = m.strides[m.ndim - 1] = stride
    m.evenly_spaced = m.ndim <= 1


cdef inline Strided member(const Matrices* m, Py_ssize_t index) noexcept nogil:
    cdef Strided found = m.first
    cdef int axis
    for axis in range(m.ndim - 1, 0, -1):
        found.data += index % m.shape[axis] * m.strides[axis]
        index //= m.shape[axis]
    if m.ndim:
        found.data += index * m.strides[0]
    return found


cdef inline cnp.ndarray new_bytes(size_t size):
    """Scratch memory from NumPy, whose allocator asks for huge pages and is seen by tracemalloc."""
    cdef cnp.npy_intp length = size
    return cnp.PyArray_EMPTY(1, &length, cnp.NPY_UINT8, False)
