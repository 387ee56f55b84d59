from libc.stdint cimport uint64_t

from lsqcore._core.nonlinear.driver cimport Driver, Ending
from lsqcore._core.nonlinear.pattern cimport Pattern
from lsqcore._core.nonlinear.projection cimport Projector


cdef class Explorer:
    cdef Driver driver
    cdef Projector projector
    cdef void* block
    cdef size_t size  # of a set of parameters, in bytes
    cdef Py_ssize_t n_nonlinear  # -1 until they have been told apart
    cdef Pattern pattern
    cdef uint64_t state  # of the random numbers
    cdef int round
    cdef double* start
    cdef double* best
    cdef double* candidate
    cdef double* changed
    cdef double best_norm

    cdef const double* choose_start(self, const double* starts, Py_ssize_t count) noexcept nogil
    cdef void tell_apart(self) noexcept nogil
    cdef bint has_doubts(self, Ending ending, bint is_guess) noexcept nogil
    cdef bint finds_better(self, Ending ending) noexcept nogil
    cdef bint stayed_near(self) noexcept nogil
    cdef int count_rounds(self, Ending ending) noexcept nogil
    cdef void come_home(self) noexcept nogil
    cdef void try_twin(self, Py_ssize_t j, double value, Py_ssize_t negated) noexcept nogil
    cdef void draw_candidate(self) noexcept nogil
    cdef Py_ssize_t draw_parameter(self) noexcept nogil
    cdef double draw_value(self, Py_ssize_t j) noexcept nogil
    cdef double uniform(self, double low, double high) noexcept nogil
