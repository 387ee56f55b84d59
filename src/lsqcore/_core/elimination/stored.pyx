"""Factors that outlive one call, held in plain NumPy arrays."""

cimport numpy as cnp

from lsqcore._core.elimination.arrays cimport Matrices, members_of, new_bytes
from lsqcore._core.elimination.blocked cimport Crew, prepare_blas
from lsqcore._core.elimination.factoring cimport (
    SOLVED,
    Factorization,
    Verdict,
    factor,
    take_factorization,
)
from lsqcore._core.elimination.solving cimport block_size, solve_factored
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, raise_if_interrupted, threads_for

import numpy as np

cnp.import_array()


cdef class StoredFactors:
    """The factors of a[i, j] * 2**(row_exponents[i] + column_exponents[j]), with rows in `order`.

    The arrays are views of this object's memory. Fill them by `factor` or by `restore`.
    """

    cdef Factorization s
    cdef cnp.ndarray memory
    cdef readonly Py_ssize_t n

    def __cinit__(self, Py_ssize_t n):
        cdef Arena arena = Arena(NULL, 0)
        take_factorization(&arena, n)
        self.n, self.memory = n, new_bytes(arena.used + 63)
        arena = arena_at(cnp.PyArray_DATA(self.memory))
        self.s = take_factorization(&arena, n)
        self.s.f.blas = prepare_blas(n)

    cdef object view(self, shape, dtype, void* data):
        return np.ndarray(shape, dtype, self.memory, <char*>data - cnp.PyArray_BYTES(self.memory))

    @property
    def packed(self):
        return self.view((self.n, self.s.f.ld), np.float64, self.s.f.lu)[:, :self.n]

    @property
    def order(self):
        return self.view(self.n, np.intp, self.s.order)

    @property
    def row_exponents(self):
        return self.view(self.n, np.intc, self.s.row_exponents)

    @property
    def column_exponents(self):
        return self.view(self.n, np.intc, self.s.column_exponents)

    def factor(self, cnp.ndarray a not None):
        """None, or a failure in the form that the stack functions give it."""
        cdef Matrices matrix
        cdef Watch watch = Watch(False, 0, 0)
        cdef double n = self.s.f.n
        cdef Verdict outcome
        members_of(&matrix, a, 2, NULL, 0)
        with nogil:
            outcome = factor(&self.s, matrix.first, Crew(threads_for(0.01 * n * n * n), 0, &watch))
        raise_if_interrupted(&watch)
        return None if outcome == SOLVED else (0, <int>outcome)

    def restore(self, packed, order, row_exponents, column_exponents):
        if not np.array_equal(np.sort(order), np.arange(self.s.f.n)):
            raise ValueError("the stored row order is not a permutation")
        self.packed[...], self.order[...] = packed, order
        self.row_exponents[...], self.column_exponents[...] = row_exponents, column_exponents
        self.s.scaled = self.row_exponents.any() or self.column_exponents.any()

    def solve(self, cnp.ndarray b not None, cnp.ndarray x not None):
        """Fill the new array x, of b's one or two dimensions. False if b is not finite."""
        cdef Matrices given, wanted
        cdef Watch watch = Watch(False, 0, 0)
        cdef int ndim = cnp.PyArray_NDIM(b)
        cdef Py_ssize_t n = self.s.f.n, n_rhs = cnp.PyArray_DIM(b, 1) if ndim == 2 else 1
        cdef Crew crew = Crew(threads_for(0.05 * n * n * n_rhs), 0, &watch)
        cdef Verdict outcome
        members_of(&given, b, ndim, NULL, 0)
        members_of(&wanted, x, ndim, NULL, 0)
        memory = new_bytes(crew.n_threads * block_size(n, n_rhs) * sizeof(double) + 63)
        cdef double* blocks = <double*>arena_at(cnp.PyArray_DATA(memory)).base
        with nogil:
            outcome = solve_factored(&self.s, given.first, n_rhs, wanted.first, blocks, crew)
        raise_if_interrupted(&watch)
        return outcome == SOLVED
