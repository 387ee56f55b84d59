cimport cython
cimport numpy as cnp

from lsqcore._core.data.table cimport Data
from lsqcore._core.linear.solver cimport Solver
from lsqcore._core.linear.survey cimport Outcome
from lsqcore._core.linear.tile cimport Terms
from lsqcore._core.runtime.machine cimport Watch


@cython.final
cdef class Call:
    cdef Solver solver
    cdef Watch watch
    cdef void* scratch
    cdef cnp.ndarray coef, packed

    cdef tuple finish(self, Outcome outcome)


cdef Call prepare(const Data* data, Terms terms, bint keep_target_axis)
