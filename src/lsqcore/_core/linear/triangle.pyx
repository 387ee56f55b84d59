"""Cholesky, inversion, merging and condition estimates on the triangle."""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

cdef enum:
    PANEL = 16  # rows solved by scalar code between calls of the kernel
    GROUP = 48  # columns of the root solved together


cdef void gather_above(const FactorKernels* kernels, const Triangle* factor, Py_ssize_t first,
                       Py_ssize_t top, Py_ssize_t height, double* b, Py_ssize_t nb) noexcept nogil:
    # b[top:top + height] -= R[first:top, top:top + height].T @ b[first:top]
    cdef Py_ssize_t ld = factor.ld
    if top > first:
        negate(b + top, height, nb, ld)
        kernels.cross(factor.r + top * ld + first, height, b + first, nb, top - first, ld,
                      b + top, ld, False, NULL)
        negate(b + top, height, nb, ld)


cdef inline void negate(double* b, Py_ssize_t height, Py_ssize_t nb, Py_ssize_t ld) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(nb):
        for i in range(height):
            b[j * ld + i] = -b[j * ld + i]


cdef inline void eliminate_row(const double* column, Py_ssize_t top, Py_ssize_t i, double divisor,
                               double* b, Py_ssize_t nb, Py_ssize_t ld) noexcept nogil:
    # b[i] = (b[i] - column[top:i] @ b[top:i]) / divisor
    cdef Py_ssize_t j, row
    cdef double value
    for j in range(nb):
        value = b[j * ld + i]
        for row in range(top, i):
            value -= column[row] * b[j * ld + row]
        b[j * ld + i] = value / divisor


cdef bint cholesky(const FactorKernels* kernels, Triangle* gram) noexcept nogil:
    """Turn a Gram matrix into a factor, in place. False if it is not positive definite."""
    cdef Py_ssize_t i, j, row, top = 0, height, p = gram.p, ld = gram.ld, columns = p + gram.k
    cdef double* column
    cdef double pivot
    while top < p:
        height = min(<Py_ssize_t>PANEL, p - top)
        gather_above(kernels, gram, 0, top, height, gram.r + top * ld, columns - top)
        for i in range(top, top + height):
            column = gram.r + i * ld
            pivot = column[i]
            for row in range(top, i):
                pivot -= column[row] * column[row]
            if not pivot > 0:
                return False
            column[i] = sqrt(pivot)
            eliminate_row(column, top, i, column[i], column + ld, columns - i - 1, ld)
        top += height
    for j in range(columns):
        column = gram.r + j * ld
        for i in range(min(j + 1, p), ld):
            column[i] = 0
        if j >= p:
            gram.squares[j - p] -= kernels.dot(column, column, ld)
    return True


cdef void invert(const FactorKernels* kernels, const Triangle* factor, double* root) noexcept nogil:
    """Row j of the root solves R.T @ row = e_j. A zero pivot gives infinity or NaN."""
    cdef Py_ssize_t i, j, first = 0, top, height, width, p = factor.p, ld = factor.ld
    cdef double* rows
    cdef const double* column
    memset(root, 0, p * ld * sizeof(double))
    for j in range(p):
        root[j * ld + j] = 1
    while first < p:
        rows, width, top = root + first * ld, min(<Py_ssize_t>GROUP, p - first), first
        while top < p:
            height = min(<Py_ssize_t>PANEL, p - top)
            gather_above(kernels, factor, first, top, height, rows, min(width, top - first))
            for i in range(top, top + height):
                column = factor.r + i * ld
                eliminate_row(column, top, i, column[i], rows, min(width, i + 1 - first), ld)
            top += height
        for j in range(width if p > PANEL else 0):
            for i in range(p, ld):
                rows[j * ld + i] = 0
        first += width


cdef void back_substitute(const Triangle* factor, double* x) noexcept nogil:
    # x = solve(R, x)
    cdef Py_ssize_t i, j
    cdef const double* column
    cdef double value
    for j in range(factor.p - 1, -1, -1):
        column = factor.r + j * factor.ld
        x[j] = value = x[j] / column[j]
        for i in range(j):
            x[i] -= value * column[i]


cdef void merge(const FactorKernels* kernels, Triangle* factor, const Triangle* other, double* tile,
                Py_ssize_t capacity, Py_ssize_t ld) noexcept nogil:
    """Add the rows behind `other` to `factor`, through a scratch tile of `capacity` rows."""
    cdef Py_ssize_t j, top = 0, rows, p = factor.p
    cdef Triangle corner
    for j in range(factor.k):
        factor.squares[j] += other.squares[j]
    while top < p:
        # These rows are zero in their first `top` columns.
        rows = min(capacity, aligned(p - top))
        corner = Triangle(factor.r + top * factor.ld + top, factor.squares, p - top, factor.k,
                          factor.ld)
        for j in range(p - top + factor.k):
            memcpy(tile + j * ld, other.r + (top + j) * other.ld + top, rows * sizeof(double))
        kernels.householder(tile, rows, ld, &corner, NULL)
        top += rows


cdef double scaled_norm(const FactorKernels* kernels, const Triangle* factor, const double* root,
                        const double* scales, double enough, double* scratch) noexcept nogil:
    """About the 2-norm of diag(scales) @ root, or any upper bound that is below `enough`.

    With the columns' norms as scales, this is how far the problem amplifies rounding errors.
    `scratch` holds two vectors.
    """
    cdef Py_ssize_t j, worst = 0, p = factor.p, ld = factor.ld
    cdef double total = 0, largest = 0, square
    cdef double* right = scratch
    cdef double* left = scratch + ld
    for j in range(p):
        square = kernels.dot(root + j * ld, root + j * ld, ld) * scales[j] * scales[j]
        total += square
        if square > largest:
            largest, worst = square, j
    if not total < 1e100:
        return INFINITY
    if total <= enough * enough or total <= 2 * largest:
        return sqrt(total)
    memcpy(right, root + worst * ld, ld * sizeof(double))
    for _ in range(3):  # power iteration
        square, total = kernels.dot(right, right, ld), 0
        for j in range(p):
            left[j] = scales[j] * kernels.dot(root + j * ld, right, ld) / sqrt(square)
            total += left[j] * left[j]
            left[j] *= scales[j]
        memset(right, 0, ld * sizeof(double))
        kernels.combine(root, p, ld, ld, left, right)
    return sqrt(total)
