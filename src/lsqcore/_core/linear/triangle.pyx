"""Cholesky, inversion, merging and condition estimates on the triangle."""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport CORNER
from lsqcore._core.runtime.machine cimport run_tasks, threads_for

cdef enum:
    GROUP = 48  # vectors that are solved together

cdef double NANOSECONDS_PER_PRODUCT = 0.04

cdef struct Solving:
    const FactorKernels* kernels
    const Triangle* factor
    double* vectors
    Py_ssize_t count
    Py_ssize_t top  # of the rows that Cholesky has reached


cdef inline void sum_above(const Solving* job, Py_ssize_t first, Py_ssize_t top, const double* b,
                           Py_ssize_t nb, double* known) noexcept nogil:
    # known = R[first:top, top:top + CORNER].T @ b[first:top]
    cdef Py_ssize_t ld = job.factor.ld, height = min(<Py_ssize_t>CORNER, job.factor.p - top)
    memset(known, 0, nb * CORNER * sizeof(double))
    job.kernels.cross(job.factor.r + top * ld + first, height, b + first, nb, top - first, ld,
                      known, CORNER, False, NULL)


cdef void solve_rows(const Solving* job, Py_ssize_t first, Py_ssize_t top, double* b,
                     Py_ssize_t nb) noexcept nogil:
    """The next rows of solve(R.T, b), given those before `top`. They are zero before `first`."""
    cdef const Triangle* factor = job.factor
    cdef Py_ssize_t height = min(<Py_ssize_t>CORNER, factor.p - top)
    cdef double[CORNER * GROUP] known
    if top > first:
        sum_above(job, first, top, b, nb, known)
    job.kernels.substitute(factor.r + top * factor.ld + top, height,
                           &known[0] if top > first else NULL, b + top, nb, factor.ld)


cdef inline void for_each_group(void (*task)(void*, Py_ssize_t, int) noexcept nogil, Solving* job,
                                double products, int most_threads) noexcept nogil:
    cdef Py_ssize_t group, groups = (job.count + GROUP - 1) // GROUP
    if most_threads > 1 and groups > 1:
        run_tasks(task, job, groups,
                  min(most_threads, threads_for(products * NANOSECONDS_PER_PRODUCT)))
    else:
        for group in range(groups):
            task(job, group, 0)


cdef bint factor_corner(const Solving* job) noexcept nogil:
    cdef Py_ssize_t i, j, row, top = job.top, ld = job.factor.ld
    cdef Py_ssize_t height = min(<Py_ssize_t>CORNER, job.factor.p - top)
    cdef double* corner = job.factor.r + top * ld + top
    cdef double[CORNER * CORNER] known
    cdef double value
    if top:
        sum_above(job, 0, top, corner - top, height, known)
    for i in range(height):
        for j in range(i, height):
            value = corner[j * ld + i] - known[j * CORNER + i] if top else corner[j * ld + i]
            for row in range(i):
                value -= corner[i * ld + row] * corner[j * ld + row]
            if j == i and not value > 0:
                return False
            corner[j * ld + i] = sqrt(value) if j == i else value / corner[i * ld + i]
    return True


cdef void factor_group(void* argument, Py_ssize_t group, int thread) noexcept nogil:
    cdef const Solving* job = <Solving*>argument
    cdef Py_ssize_t first = group * GROUP
    solve_rows(job, 0, job.top, job.vectors + first * job.factor.ld,
               min(<Py_ssize_t>GROUP, job.count - first))


cdef bint cholesky(const FactorKernels* kernels, Triangle* gram, int threads=1) noexcept nogil:
    """Turn a Gram matrix into a factor, in place. False if it is not positive definite."""
    cdef Py_ssize_t i, j, after, p = gram.p, ld = gram.ld, columns = p + gram.k
    cdef Solving job = Solving(kernels, gram, NULL, 0, 0)
    cdef double* column
    while job.top < p:
        if not factor_corner(&job):
            return False
        after = min(job.top + CORNER, p)
        job.vectors, job.count = gram.r + after * ld, columns - after
        for_each_group(factor_group, &job, <double>CORNER * job.top * job.count, threads)
        job.top = after
    for j in range(columns):
        column = gram.r + j * ld
        for i in range(min(j + 1, p), ld):
            column[i] = 0
        if j >= p:
            gram.squares[j - p] -= kernels.dot(column, column, ld)
    return True


cdef void divide_group(void* argument, Py_ssize_t group, int thread) noexcept nogil:
    cdef const Solving* job = <Solving*>argument
    cdef Py_ssize_t i, j, first = group * GROUP, top = first, p = job.count, ld = job.factor.ld
    cdef Py_ssize_t width = min(<Py_ssize_t>GROUP, p - first)
    cdef double* rows = job.vectors + first * ld
    while top < p:
        solve_rows(job, first, top, rows, min(width, top + CORNER - first))
        top += CORNER
    for j in range(width if p > CORNER else 0):
        for i in range(p, ld):
            rows[j * ld + i] = 0


cdef void divide(const FactorKernels* kernels, const Triangle* factor, double* root,
                 int threads) noexcept nogil:
    """root = root @ inv(R). A zero pivot gives infinity or NaN."""
    cdef Solving job = Solving(kernels, factor, root, factor.p, 0)
    for_each_group(divide_group, &job, <double>factor.p * factor.p * factor.p / 6, threads)


cdef void invert_group(void* argument, Py_ssize_t group, int thread) noexcept nogil:
    cdef const Solving* job = <Solving*>argument
    cdef Py_ssize_t j, first = group * GROUP, last = min(first + GROUP, job.count)
    memset(job.vectors + first * job.factor.ld, 0, (last - first) * job.factor.ld * sizeof(double))
    for j in range(first, last):
        job.vectors[j * job.factor.ld + j] = 1
    divide_group(argument, group, thread)


cdef void invert(const FactorKernels* kernels, const Triangle* factor, double* root,
                 int threads=1) noexcept nogil:
    cdef Solving job = Solving(kernels, factor, root, factor.p, 0)
    for_each_group(invert_group, &job, <double>factor.p * factor.p * factor.p / 6, threads)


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
