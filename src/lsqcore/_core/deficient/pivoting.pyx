"""A QR factorisation that takes the columns largest first, until only their noise is left."""

cimport numpy as cnp
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.string cimport memset

from lsqcore._core.runtime.kernels cimport (
    ROW_ALIGN, FactorKernels, Triangle, active_kernels, aligned,
)
from lsqcore._core.linear.triangle cimport invert, triangle_ld
from lsqcore._core.runtime.machine cimport (
    Watch, interrupted, raise_if_interrupted, run_tasks, threads_for,
)

cnp.import_array()

cdef enum:
    GROUP = 8  # columns that meet each mirror while it is in the first cache

# A column is reflected only when it might be the next pivot, so its `squares` is an upper bound.
# Taking one this near the largest bound saves most passes over the matrix.
cdef double NEARLY_LARGEST = 0.8

cdef struct Reflection:
    const FactorKernels* kernels
    Watch watch
    double* columns  # m of them and then the targets, `ld` apart
    double* mirrors  # of norm sqrt(2); the jth is zero above row j
    double* squares  # of each column, below the rows that it has had reflected
    cnp.npy_intp* seen  # how many mirrors each column has met
    cnp.npy_intp* order
    Py_ssize_t ld, m, width, rank


cdef void catch_up(Reflection* job, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t c, i, j, top, ld = job.ld, earliest = job.rank
    cdef double* column
    cdef double loss
    for c in range(first, stop):
        earliest = min(earliest, job.seen[c])
    for j in range(earliest, job.rank):
        top = j - j % ROW_ALIGN
        for c in range(first, stop):
            if job.seen[c] <= j:
                column = job.columns + c * ld + top
                loss = -job.kernels.dot(job.mirrors + j * ld + top, column, ld - top)
                job.kernels.combine(job.mirrors + j * ld + top, 1, ld - top, 0, &loss, column)
    top = aligned(job.rank)
    for c in range(first, stop):
        column = job.columns + c * ld
        job.seen[c] = job.rank
        job.squares[c] = job.kernels.dot(column + top, column + top, ld - top)
        for i in range(job.rank, top):
            job.squares[c] += column[i] * column[i]


cdef inline double group_cost(const Reflection* job, Py_ssize_t first) noexcept nogil:
    return 0.1 * GROUP * job.ld * (1 + job.rank - job.seen[first])


cdef void catch_up_group(void* argument, Py_ssize_t group, int thread) noexcept nogil:
    cdef Reflection* job = <Reflection*>argument
    cdef Py_ssize_t first = job.rank + group * GROUP
    if not interrupted(&job.watch, thread, group_cost(job, first)):
        catch_up(job, first, min(first + GROUP, job.width))


cdef void catch_up_all(Reflection* job) noexcept nogil:
    cdef Py_ssize_t groups = (job.width - job.rank + GROUP - 1) // GROUP
    if groups:
        run_tasks(catch_up_group, job, groups, threads_for(groups * group_cost(job, job.width - 1)))


cdef Py_ssize_t largest(const Reflection* job) noexcept nogil:
    cdef Py_ssize_t c, best = job.rank
    for c in range(job.rank + 1, job.m):
        if job.squares[c] > job.squares[best]:
            best = c
    return best


cdef void take_pivot(Reflection* job, Py_ssize_t best) noexcept nogil:
    cdef Py_ssize_t i, j = job.rank, ld = job.ld
    cdef double* column = job.columns + j * ld
    cdef double* other = job.columns + best * ld
    cdef double* mirror = job.mirrors + j * ld
    cdef double norm = copysign(sqrt(job.squares[best]), other[j])
    cdef double scale = 1 / sqrt(fabs(norm) * fabs(norm + other[j]))
    for i in range(ld):
        column[i], other[i] = other[i], column[i]
    job.order[j], job.order[best] = job.order[best], job.order[j]
    job.squares[best], job.seen[best] = job.squares[j], job.seen[j]
    column[j] += norm
    for i in range(j, ld):
        mirror[i], column[i] = scale * column[i], 0
    column[j] = -norm
    job.rank += 1


cdef void reflect(Reflection* job, Py_ssize_t most) noexcept nogil:
    cdef Py_ssize_t best
    cdef double enough
    catch_up_all(job)
    while job.rank < most and not interrupted(&job.watch, 0, 0.1 * job.ld * job.rank + job.m):
        best = largest(job)
        enough = max(1.0, NEARLY_LARGEST * job.squares[best])
        catch_up(job, best, best + 1)
        if not job.squares[best] > enough:
            catch_up_all(job)
            best = largest(job)
        if not job.squares[best] > 1:
            break
        take_pivot(job, best)
    catch_up_all(job)


cdef Py_ssize_t count_clear(const Reflection* job, double* inverse) noexcept nogil:
    """Invert R, and count its leading columns that stand clear of the noise in earlier ones."""
    cdef Triangle factor = Triangle(job.columns, NULL, job.rank, 0, job.ld)
    cdef Py_ssize_t i, j
    invert(job.kernels, &factor, inverse, threads_for(INFINITY))
    memset(job.squares, 0, job.rank * sizeof(double))
    for i in range(job.rank):
        for j in range(i, job.rank):
            job.squares[j] += inverse[i * job.ld + j] * inverse[i * job.ld + j]
        if not job.squares[i] <= 1:
            return i
    return job.rank


cdef cnp.ndarray zeros(cnp.npy_intp count, cnp.npy_intp length, int kind=cnp.NPY_DOUBLE):
    cdef cnp.npy_intp[2] shape = [count, length]
    return cnp.PyArray_ZEROS(2, shape, kind, 0)


def pivot(const double[:, :] columns, const double[:] noise, const double[:, :] targets,
          Py_ssize_t most):
    """Factor (columns / noise[:, None])[order].T as Q @ R. Each row of an argument is one vector.

    Returns the rows of [R | Q.T @ targets.T].T, `order`, and the inverse of the corner of R that
    holds the independent columns, of which there are at most `most`. Past it R is not triangular.
    """
    cdef Py_ssize_t c, i, rank, m = columns.shape[0], n = columns.shape[1]
    cdef Py_ssize_t width = m + targets.shape[0], ld = triangle_ld(max(n, 1))
    cdef Reflection job
    cdef double unit
    if noise.shape[0] != m or targets.shape[1] != n:
        raise ValueError("the noise and the targets do not suit the columns")
    most = max(0, min(most, m, n))
    cdef cnp.ndarray rotated = zeros(width, ld), mirrors = zeros(most, ld)
    cdef cnp.ndarray squares = zeros(1, width), counts = zeros(2, width, cnp.NPY_INTP)
    job.kernels, job.watch = active_kernels().factor, Watch(False, 0, 0)
    job.columns, job.mirrors = <double*>rotated.data, <double*>mirrors.data
    job.squares, job.order = <double*>squares.data, <cnp.npy_intp*>counts.data
    job.seen, job.ld, job.m, job.width, job.rank = job.order + width, ld, m, width, 0
    with nogil:
        for c in range(m):
            job.order[c], unit = c, noise[c] if noise[c] > 0 else 1
            for i in range(n):
                job.columns[c * ld + i] = columns[c, i] / unit
        for c in range(m, width):
            for i in range(n):
                job.columns[c * ld + i] = targets[c - m, i]
        reflect(&job, most)
        rank = 0 if job.watch.stopped else count_clear(&job, job.mirrors)
    raise_if_interrupted(&job.watch)
    return rotated[:, :n], counts[0, :m], mirrors[:rank, :rank]
