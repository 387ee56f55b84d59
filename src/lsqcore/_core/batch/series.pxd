from lsqcore._core.data.table cimport Block


cdef Block turned(Block block, Py_ssize_t n_samples) noexcept nogil
