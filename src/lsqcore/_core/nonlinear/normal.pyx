"""The damped normal equations of a sparse Jacobian, for conjugate gradients or elimination.

Neighbouring columns with the same rows, such as a point's three coordinates, make a block. It is
multiplied in one pass over those rows, and its own equations are the preconditioner.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.string cimport memcmp, memset

import numpy as np

cdef enum:
    WIDEST = 16


cdef inline void add_product(double* out, const double* block, const Py_ssize_t* rows,
                             Py_ssize_t height, const double* z, int width) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double total
    for i in range(height):
        total = out[rows[i]]
        for j in range(width):
            total += block[j * height + i] * z[j]
        out[rows[i]] = total


cdef inline void project(double* out, const double* block, const Py_ssize_t* rows,
                         Py_ssize_t height, const double* values, int width) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double[WIDEST] totals
    for j in range(width):
        totals[j] = out[j]
    for i in range(height):
        for j in range(width):
            totals[j] += block[j * height + i] * values[rows[i]]
    for j in range(width):
        out[j] = totals[j]


cdef inline void take_out(const double* root, Py_ssize_t width, double[:, ::1] links,
                          const Py_ssize_t* touched, Py_ssize_t count,
                          double[:, ::1] total) noexcept nogil:
    """Subtracts a block's part from `total`, given its products with the `touched` columns."""
    cdef Py_ssize_t i, j, k
    cdef double product
    for i in range(width):
        for j in range(i):
            for k in range(count):
                links[i, k] -= root[i * width + j] * links[j, k]
        for k in range(count):
            links[i, k] *= root[i * width + i]
    for i in range(count):
        for j in range(i + 1):
            product = 0
            for k in range(width):
                product += links[k, i] * links[k, j]
            total[max(touched[i], touched[j]), min(touched[i], touched[j])] -= product
    for k in range(width):
        memset(&links[k, 0], 0, count * sizeof(double))


@cython.final
cdef class NormalEquations:
    """A'A + damping I, for a CSC matrix A."""

    cdef const Py_ssize_t[::1] starts, rows
    cdef const double[::1] entries
    cdef Py_ssize_t[::1] firsts  # each block's first column, and then the end
    cdef Py_ssize_t[::1] places  # of each block's square
    cdef double[::1] grams, roots  # the squares, and their lower Cholesky factors once damped
    cdef double[::1] values
    cdef Py_ssize_t n_blocks
    cdef double damping

    def __cinit__(self, matrix):
        cdef Py_ssize_t j, k = 0, height, n = matrix.shape[1]
        self.starts = np.asarray(matrix.indptr, np.intp, "C")
        self.rows = np.asarray(matrix.indices, np.intp, "C")
        self.entries, self.values = np.asarray(matrix.data, float, "C"), np.empty(matrix.shape[0])
        self.firsts, self.places = np.zeros((2, n + 1), np.intp)
        for j in range(1, n + 1):
            height = self.height_of(k)
            if j == n or j - self.firsts[k] == WIDEST or (
                self.starts[j + 1] - self.starts[j] != height
                or memcmp(self.rows_of(k), self.rows_from(j), height * sizeof(Py_ssize_t))
            ):
                self.firsts[k + 1] = j
                self.places[k + 1] = self.places[k] + self.width_of(k) * self.width_of(k)
                k += 1
        self.n_blocks = k
        self.grams, self.roots = np.zeros((2, self.places[k]))
        for k in range(self.n_blocks):
            self.find_gram(k)

    cdef inline int width_of(self, Py_ssize_t k) noexcept nogil:
        return self.firsts[k + 1] - self.firsts[k]

    cdef inline Py_ssize_t height_of(self, Py_ssize_t k) noexcept nogil:
        return self.starts[self.firsts[k] + 1] - self.starts[self.firsts[k]]

    @cython.boundscheck(False)  # an empty last column starts just past the end
    cdef inline const Py_ssize_t* rows_from(self, Py_ssize_t column) noexcept nogil:
        return &self.rows[self.starts[column]]

    cdef inline const Py_ssize_t* rows_of(self, Py_ssize_t k) noexcept nogil:
        return self.rows_from(self.firsts[k])

    @cython.boundscheck(False)
    cdef inline const double* block_of(self, Py_ssize_t k) noexcept nogil:
        return &self.entries[self.starts[self.firsts[k]]]

    cdef void find_gram(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t i, j, row, width = self.width_of(k), height = self.height_of(k)
        cdef const double* block = self.block_of(k)
        cdef double total
        for i in range(width):
            for j in range(i + 1):
                total = 0
                for row in range(height):
                    total += block[i * height + row] * block[j * height + row]
                self.grams[self.places[k] + i * width + j] = total

    def damp(self, double damping):
        """The factors keep the inverses of their diagonals."""
        cdef Py_ssize_t i, j, k, other, width
        cdef double* root
        cdef double rest
        self.damping = damping
        for k in range(self.n_blocks):
            root, width = &self.roots[self.places[k]], self.width_of(k)
            for i in range(width):
                for j in range(i + 1):
                    rest = self.grams[self.places[k] + i * width + j]
                    for other in range(j):
                        rest -= root[i * width + other] * root[j * width + other]
                    root[i * width + j] = (
                        rest * root[j * width + j] if j < i else 1 / sqrt(max(rest, 0.0) + damping)
                    )

    def precondition(self, const double[::1] b):
        result = np.array(b)
        cdef double[::1] out = result
        cdef Py_ssize_t i, j, k, width
        cdef const double* root
        cdef double* z
        self.check(b)
        for k in range(self.n_blocks):
            root, width, z = &self.roots[self.places[k]], self.width_of(k), &out[self.firsts[k]]
            for i in range(width):
                for j in range(i):
                    z[i] -= root[i * width + j] * z[j]
                z[i] *= root[i * width + i]
            for i in range(width - 1, -1, -1):
                z[i] *= root[i * width + i]
                for j in range(i):
                    z[j] -= root[i * width + j] * z[i]
        return result

    def multiply(self, const double[::1] z):
        result = self.damping * np.asarray(z)
        cdef double[::1] out = result
        cdef Py_ssize_t k
        self.check(z)
        with nogil:
            self.values[:] = 0
            for k in range(self.n_blocks):
                add_product(&self.values[0], self.block_of(k), self.rows_of(k), self.height_of(k),
                            &z[self.firsts[k]], self.width_of(k))
            for k in range(self.n_blocks):
                project(&out[self.firsts[k]], self.block_of(k), self.rows_of(k), self.height_of(k),
                        &self.values[0], self.width_of(k))
        return result

    def separable(self):
        """Marks the columns of blocks that share no row with each other, short ones first."""
        cdef Py_ssize_t i, k
        cdef const Py_ssize_t* rows
        cdef unsigned char[::1] is_taken = np.zeros(len(self.values), np.uint8)
        cdef unsigned char[::1] marks = np.zeros(len(self.starts) - 1, np.uint8)
        heights = np.diff(self.starts)[self.firsts[:self.n_blocks]]
        cdef const Py_ssize_t[::1] order = np.argsort(heights, kind="stable")
        for k in order:
            rows = self.rows_of(k)
            for i in range(self.height_of(k)):
                if is_taken[rows[i]]:
                    break
            else:
                for i in range(self.height_of(k)):
                    is_taken[rows[i]] = True
                for i in range(self.firsts[k], self.firsts[k + 1]):
                    marks[i] = True
        return np.asarray(marks).view(bool)

    def complement(self, is_separable, rest):
        """The lower triangle of the equations of the other columns, once those are eliminated.

        `rest` is those other columns, as a CSR matrix with sorted indices.
        """
        cdef const unsigned char[::1] marks = is_separable.view(np.uint8)
        cdef const Py_ssize_t[::1] starts = np.asarray(rest.indptr, np.intp)
        cdef const Py_ssize_t[::1] columns = np.asarray(rest.indices, np.intp)
        cdef const double[::1] entries = rest.data
        cdef Py_ssize_t i, j, k, at, count, width, height, n = rest.shape[1]
        cdef double[:, ::1] total = self.damping * np.eye(n), links = np.zeros((WIDEST, n + 1))
        cdef Py_ssize_t[::1] touched = np.empty(n + 1, np.intp), slots = np.full(n + 1, -1, np.intp)
        cdef const Py_ssize_t* rows
        cdef const double* block
        if len(marks) != len(self.starts) - 1 or rest.shape[0] != len(self.values):
            raise ValueError("the columns do not suit the matrix")
        for i in range(len(self.values)):
            for at in range(starts[i], starts[i + 1]):
                for j in range(starts[i], at + 1):
                    total[columns[at], columns[j]] += entries[at] * entries[j]
        for k in range(self.n_blocks):
            if not marks[self.firsts[k]]:
                continue
            rows, block, count = self.rows_of(k), self.block_of(k), 0
            width, height = self.width_of(k), self.height_of(k)
            for i in range(height):
                for at in range(starts[rows[i]], starts[rows[i] + 1]):
                    if slots[columns[at]] < 0:
                        slots[columns[at]], touched[count] = count, columns[at]
                        count += 1
                    for j in range(width):
                        links[j, slots[columns[at]]] += block[j * height + i] * entries[at]
            take_out(&self.roots[self.places[k]], width, links, &touched[0], count, total)
            for i in range(count):
                slots[touched[i]] = -1
            PyErr_CheckSignals()
        return np.asarray(total)

    cdef int check(self, const double[::1] vector) except -1:
        if len(vector) != self.firsts[self.n_blocks]:
            raise ValueError("the vector does not suit the matrix")
        return 0
