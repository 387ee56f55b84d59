from lsqcore._core.batch.batch cimport Batch
from lsqcore._core.data.table cimport Data
from lsqcore._core.linear.tile cimport Terms


cdef int prepare_windows(const Data* data, Terms terms, Batch batch) except -1
