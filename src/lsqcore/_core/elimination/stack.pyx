"""Systems, factors and determinants of NumPy arrays, with broadcasting and threads.

Arrays are aligned, native float32 or float64, of checked shapes. Or all are complex, with
contiguous rows; `solve` takes those as general or triangular, and so does `determinants`.
Each function returns None, or the first member that failed and its Verdict.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t

from lsqcore._core.elimination cimport kernels
from lsqcore._core.elimination.arrays cimport members_of, new_bytes
from lsqcore._core.elimination.blocked cimport prepare_blas
from lsqcore._core.elimination.factoring cimport take_in_parts, take_without_matrix
from lsqcore._core.elimination.householder cimport take_reflectors
from lsqcore._core.elimination.jobs cimport (
    CHOLESKY, DETERMINANT, LOG_DETERMINANT, QR, SOLVE, SOLVE_DEFINITE, SOLVE_TRIANGULAR, Job,
    Operation, Worker, lockstep_for, run_span,
)
from lsqcore._core.elimination.kernels cimport MOST_LANES, lockstep_size
from lsqcore._core.elimination.solving cimport block_size
from lsqcore._core.elimination.strided cimport Strided, transposed
from lsqcore._core.runtime.machine cimport (
    Arena, Watch, arena_at, raise_if_interrupted, run_tasks, take, take_bytes, threads_for,
)

cnp.import_array()

# The flags of a triangle, as in elimination.h.
LOWER, UPPER, UNIT, TRANSPOSED = kernels.LOWER, kernels.UPPER, kernels.UNIT, kernels.TRANSPOSED

cdef enum:
    QUICK_SIZE = 128  # up to here the checks in Python would cost a noticeable part of a call
    BATCH_VALUES = 2048  # in one call of the lockstep kernel, so that copies stay in the cache

# In nanoseconds. Long tasks keep threads from faulting in the same huge page of the result.
cdef double SHORTEST_TASK = 20e3
cdef double LONGEST_TASK = 5e6


cdef double count_products(const Job* job) noexcept nogil:
    cdef double n = job.n, steps = min(job.m, job.n)
    if job.operation == QR:
        return job.m * steps * (n + job.n_rhs)
    if job.operation == SOLVE_TRIANGULAR:
        return job.parts * n * n * job.n_rhs / 2
    if job.operation == CHOLESKY or job.operation == SOLVE_DEFINITE:
        return n * n * (n / 6 + job.n_rhs)
    return job.parts * n * n * (job.parts * n / 3 + job.n_rhs)


cdef int plan(Job* job) noexcept nogil:
    """Choose the route and the size of tasks. Returns how many threads share the members."""
    cdef Py_ssize_t values = job.m * (job.n + job.n_rhs)
    cdef double products = count_products(job), task
    cdef int n_threads
    job.lockstep = NULL
    if job.parts == 1:
        job.lockstep = lockstep_for(job.operation, max(job.m, job.n), job.n_rhs, job.count)
    if job.lockstep != NULL:
        job.batch = max(1, BATCH_VALUES // (values * MOST_LANES)) * MOST_LANES
        job.batch = min(job.batch, (job.count + MOST_LANES - 1) & -MOST_LANES)
        job.nanoseconds = 0.1 * products + 0.5 * values
    else:
        job.batch = 1
        job.nanoseconds = 0.05 * products + values + 100
    n_threads = threads_for(job.count * job.nanoseconds)
    task = max(SHORTEST_TASK, min(job.count * job.nanoseconds / (8 * n_threads), LONGEST_TASK))
    job.span = job.batch * (1 + <Py_ssize_t>(task / (job.batch * job.nanoseconds)))
    job.threads_per_member = threads_for(job.nanoseconds / 2)
    if job.blas or (job.count < 4 * n_threads and job.threads_per_member > 1):
        return 1
    job.threads_per_member = 1
    return <int>min(n_threads, job.count)


cdef void take_workers(Job* job, Arena* arena, int n_threads) noexcept nogil:
    cdef Py_ssize_t m = job.m, n = job.n, n_rhs = job.n_rhs
    cdef Worker w
    cdef Worker* place
    cdef int thread
    job.workers = <Worker**>take_bytes(arena, n_threads * sizeof(Worker*))
    for thread in range(n_threads):
        w.factored, w.failed = NULL, job.count
        if job.operation == QR:
            w.reflectors = take_reflectors(arena, m, n, n_rhs, job.threads_per_member)
        elif job.operation == CHOLESKY and n > QUICK_SIZE and not job.x.single:
            w.s = take_without_matrix(arena, n, 1)  # its fresh pages would cost most of the time
        else:
            w.s = take_in_parts(arena, n, job.parts)
            w.s.f.blas = job.blas
            w.blocks = take(arena, job.threads_per_member * block_size(n, n_rhs))
        if job.lockstep != NULL:
            w.lanes = take(arena, lockstep_size(m, n, n_rhs))
            w.a_copy = take(arena, job.batch * m * n)
            w.b_copy = w.second_copy = take(arena, job.batch * m * n_rhs)
            w.x_copy = take(arena, job.batch * job.x_size)
            w.doubtful = <int32_t*>take_bytes(arena, job.batch * sizeof(int32_t))
        place = <Worker*>take_bytes(arena, sizeof(Worker))
        if place != NULL:
            place[0], job.workers[thread] = w, place


cdef void read_by_rows(Job* job, Py_ssize_t item) noexcept:
    """A triangle that is stored by columns is the other one of its transpose."""
    if job.parts == 1 and job.n > 1 and job.a.first.row_step == item != job.a.first.column_step:
        job.a.first = transposed(job.a.first)
        job.a.packed = job.a.first.row_step == job.n * item
        job.flags ^= kernels.LOWER | kernels.UPPER | kernels.TRANSPOSED


cdef object run(Job* job, cnp.ndarray a, cnp.ndarray x, int batch_ndim):
    cdef Arena arena = Arena(NULL, 0)
    cdef Worker* first_failed
    cdef int thread, n_threads
    if cnp.PyArray_SIZE(x) == 0:
        return None
    job.count = cnp.PyArray_MultiplyList(cnp.PyArray_DIMS(x), batch_ndim)
    job.m = cnp.PyArray_DIM(a, cnp.PyArray_NDIM(a) - 2)
    job.n = cnp.PyArray_DIM(a, cnp.PyArray_NDIM(a) - 1)
    job.parts = 1 + cnp.PyArray_ISCOMPLEX(a)
    job.n_rhs *= job.parts
    members_of(&job.a, a, 2, cnp.PyArray_DIMS(x), batch_ndim)
    if job.flags:
        read_by_rows(job, cnp.PyArray_ITEMSIZE(a))
    job.x = one_row_each(x, cnp.PyArray_SIZE(x) // job.count)
    job.x_size = job.x.row_step // job.x.column_step
    job.watch = Watch(False, 0, 0)
    job.blas = job.operation in (SOLVE, DETERMINANT, LOG_DETERMINANT) and prepare_blas(job.n)
    n_threads = plan(job)
    take_workers(job, &arena, n_threads)
    memory = new_bytes(arena.used + 63)
    arena = arena_at(cnp.PyArray_DATA(memory))
    with nogil:
        take_workers(job, &arena, n_threads)
        run_tasks(run_span, job, (job.count + job.span - 1) // job.span, n_threads)
    raise_if_interrupted(&job.watch)
    first_failed = job.workers[0]
    for thread in range(1, n_threads):
        if job.workers[thread].failed < first_failed.failed:
            first_failed = job.workers[thread]
    if first_failed.failed == job.count:
        return None
    return first_failed.failed, <int>first_failed.failure


cdef Strided one_row_each(cnp.ndarray result, Py_ssize_t size) noexcept:
    """For `size` entries of each member, which may be complex."""
    cdef Py_ssize_t item = cnp.PyArray_ITEMSIZE(result)
    cdef Py_ssize_t part = item // 2 if cnp.PyArray_ISCOMPLEX(result) else item
    return Strided(cnp.PyArray_BYTES(result), size * item, part, part == sizeof(float))


cdef inline void describe(Job* job, Operation operation, int flags, Py_ssize_t n_rhs) noexcept:
    job.operation, job.flags, job.n_rhs, job.fill_nan = operation, flags, n_rhs, False
    job.second = Strided(NULL, 0, 0, False)
    members_of(&job.b, None, 2, NULL, 0)


cpdef solve(cnp.ndarray a, cnp.ndarray b, cnp.ndarray x, bint fill_nan, int operation=SOLVE,
            int flags=0):
    """Fill the new array x with inv(a) @ b. A 1-D b is one vector.

    For a general matrix, None is the identity. For the others, the flags name a triangle.
    """
    cdef Job job
    cdef int ndim = cnp.PyArray_NDIM(x)
    cdef int core_ndim = 1 if b is not None and cnp.PyArray_NDIM(b) == 1 else 2
    describe(&job, <Operation>operation, flags,
             1 if core_ndim == 1 else cnp.PyArray_DIM(x, ndim - 1))
    job.fill_nan = fill_nan
    members_of(&job.b, b, core_ndim, cnp.PyArray_DIMS(x), ndim - core_ndim)
    return run(&job, a, x, ndim - core_ndim)


cpdef determinants(cnp.ndarray a, cnp.ndarray x, cnp.ndarray signs):
    """Fill the new array x with determinants or, given `signs`, logarithms of their magnitudes."""
    cdef Job job
    describe(&job, DETERMINANT if signs is None else LOG_DETERMINANT, 0, 0)
    if signs is not None:
        job.second = one_row_each(signs, 1)
    return run(&job, a, x, cnp.PyArray_NDIM(a) - 2)


def cholesky(cnp.ndarray a not None, cnp.ndarray x not None, int flags):
    """Fill the new array x with lower factors, from the triangle that the flags name."""
    cdef Job job
    describe(&job, CHOLESKY, flags, 0)
    return run(&job, a, x, cnp.PyArray_NDIM(a) - 2)


def qr(cnp.ndarray a not None, cnp.ndarray q, cnp.ndarray r not None):
    """Fill the new arrays q, unless it is None, and r. No matrix is empty."""
    cdef Job job
    cdef int ndim = cnp.PyArray_NDIM(a)
    describe(&job, QR, 0, 0 if q is None else cnp.PyArray_DIM(q, ndim - 1))
    if q is not None:
        job.second = one_row_each(q, cnp.PyArray_DIM(q, ndim - 2) * job.n_rhs)
    return run(&job, a, r, ndim - 2)


# Shortcuts for the commonest call: one small matrix of doubles, and nothing wrong. They return None
# for anything else, which the caller then checks and converts.

cdef inline bint is_plain(value) noexcept:
    return type(value) is cnp.ndarray and cnp.PyArray_ISBEHAVED_RO(value) and (
        cnp.PyArray_TYPE(value) == cnp.NPY_DOUBLE
        or (cnp.PyArray_TYPE(value) == cnp.NPY_CDOUBLE and cnp.PyArray_IS_C_CONTIGUOUS(value))
    )


cdef inline bint is_small_square(a) noexcept:
    return (
        is_plain(a)
        and cnp.PyArray_NDIM(a) == 2
        and cnp.PyArray_DIM(a, 0) == cnp.PyArray_DIM(a, 1) <= QUICK_SIZE
    )


cdef inline cnp.ndarray new_like(cnp.ndarray a):
    return cnp.PyArray_EMPTY(cnp.PyArray_NDIM(a), cnp.PyArray_DIMS(a), cnp.PyArray_TYPE(a), False)


def quick_solve(a, b, int triangle):
    """The flag of a triangle means that it holds a positive definite matrix."""
    if not (is_small_square(a) and is_plain(b) and 1 <= cnp.PyArray_NDIM(b) <= 2):
        return None
    if cnp.PyArray_DIM(b, 0) != cnp.PyArray_DIM(a, 0) or not cnp.PyArray_EquivArrTypes(a, b):
        return None
    if triangle and cnp.PyArray_ISCOMPLEX(a):
        return None
    x = new_like(b)
    return None if solve(a, b, x, False, SOLVE_DEFINITE if triangle else SOLVE, triangle) else x


def quick_inverse(a):
    if not is_small_square(a):
        return None
    x = new_like(a)
    return None if solve(a, None, x, False) else x


def quick_determinant(a):
    if not is_small_square(a):
        return None
    x = cnp.PyArray_EMPTY(0, NULL, cnp.PyArray_TYPE(a), False)
    return None if determinants(a, x, None) else x[()]
