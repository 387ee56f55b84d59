cimport cython
cimport numpy as cnp

from lsqcore._core.data.table cimport Data
from lsqcore._core.linear.solver cimport Results, Solver
from lsqcore._core.linear.survey cimport Outcome
from lsqcore._core.linear.tile cimport TermKind, Terms
from lsqcore._core.runtime.kernels cimport Tally
from lsqcore._core.runtime.machine cimport Watch


# Starts the one array that holds a fit's results. Making an array of each would slow small fits.
cdef struct Header:
    Py_ssize_t m, p, k
    TermKind basis
    Tally tally
    double root_scale


@cython.final
cdef class Call:
    cdef Solver solver
    cdef Watch watch
    cdef void* scratch
    cdef cnp.ndarray coef, packed

    cdef tuple finish(self, Outcome outcome)


cdef Call prepare(const Data* data, Terms terms, bint keep_target_axis)
cdef Results results_in(cnp.ndarray packed) noexcept
cdef dict describe(TermKind basis, const Tally* tally, double root_scale)
