# distutils: sources = csrc/kernels/lockstep.c
"""Solves, inverses and determinants of NumPy arrays, with broadcasting and threads.

Small matrices go through the lockstep kernel, one per vector lane. Larger ones, and any that the
kernel doubts, go one by one. Arrays are aligned, native float32 or float64, of checked shapes.
Or all are complex, with contiguous rows.
"""

cimport numpy as cnp
from libc.math cimport M_LN2, NAN, fabs, hypot, log
from libc.stdint cimport int32_t

from lsqcore._core.elimination.arrays cimport Matrices, member, members_of, new_bytes
from lsqcore._core.elimination.blocked cimport Crew, prepare_blas
from lsqcore._core.elimination.factoring cimport (
    INTERRUPTED,
    SINGULAR,
    SOLVED,
    Determinant,
    Factorization,
    Verdict,
    determinant,
    factor,
    take_in_parts,
)
from lsqcore._core.elimination.kernels cimport MOST_LANES, Lockstep, lsq_lockstep
from lsqcore._core.elimination.scaling cimport times_power_of_two
from lsqcore._core.elimination.solving cimport block_size, solve_factored
from lsqcore._core.elimination.strided cimport Strided, from_entry, read, write
from lsqcore._core.runtime.machine cimport (
    Arena,
    Watch,
    active_isa,
    arena_at,
    interrupted,
    raise_if_interrupted,
    run_tasks,
    take,
    take_bytes,
    threads_for,
)

cnp.import_array()

cdef extern from "dispatch.h":
    enum:
        AVX2 "LSQ_ISA_AVX2"
        AVX512 "LSQ_ISA_AVX512"

cdef enum:
    QUICK_SIZE = 128  # up to here the checks in Python would cost a noticeable part of a call
    LOCKSTEP_SIZE = 32  # the most rows, and right-hand sides, that go one per lane
    BATCH_VALUES = 2048  # in one call of the lockstep kernel, so that copies stay in the cache

# In nanoseconds. Long tasks keep threads from faulting in the same huge page of the result.
cdef double SHORTEST_TASK = 20e3
cdef double LONGEST_TASK = 5e6

cdef enum Operation:
    SOLVE
    DETERMINANT
    LOG_DETERMINANT

# What one thread works with.
cdef struct Worker:
    Factorization s
    const char* factored  # the member of a in s, so that one that is broadcast is factored once
    Verdict factoring
    double* blocks
    double* lanes
    double* a_copy
    double* b_copy
    double* x_copy
    int32_t* doubtful
    Py_ssize_t failed  # the first member that failed, or the count
    Verdict failure

cdef struct Job:
    Operation operation
    Py_ssize_t count, n, n_rhs, parts
    Matrices a, b  # a b without data is the identity
    Strided x, signs  # one row for each member
    bint fill_nan  # in place of a failure
    const LockstepKernels* lockstep  # NULL to go one by one
    Py_ssize_t batch, span  # members in one call of the kernel, and in one task
    double nanoseconds  # for each member
    int threads_per_member
    bint blas
    Watch watch
    Worker** workers


cdef inline void put(Strided to, Py_ssize_t row, Py_ssize_t column, double value) noexcept nogil:
    write(from_entry(to, row, column), 1, 1, &value, 0)


cdef inline void put_determinant(const Job* job, Py_ssize_t i, Determinant d) noexcept nogil:
    # Any exponent beyond these overflows or underflows just the same.
    cdef int exponent = <int>max(-4000, min(d.exponent, 4000))
    cdef double size = fabs(d.mantissa)
    if job.operation == DETERMINANT:
        put(job.x, i, 0, times_power_of_two(d.mantissa, exponent))
        if job.parts == 2:
            put(job.x, i, 1, times_power_of_two(d.imaginary, exponent))
        return
    if job.parts == 2:
        size = hypot(d.mantissa, d.imaginary)
        put(job.signs, i, 0, d.mantissa / size)
        put(job.signs, i, 1, d.imaginary / size)
    else:
        put(job.signs, i, 0, (d.mantissa > 0) - (d.mantissa < 0))
    if -1000 < exponent < 1000:  # one logarithm does not cancel when the determinant is near 1
        size = log(times_power_of_two(size, exponent))
    else:
        size = log(size) + d.exponent * M_LN2
    put(job.x, i, 0, size)


cdef void run_member(Job* job, Py_ssize_t i, int thread) noexcept nogil:
    cdef Worker* w = job.workers[thread]
    cdef Crew crew = Crew(job.threads_per_member, thread, &job.watch)
    cdef Strided a = member(&job.a, i), x = from_entry(job.x, i, 0)
    cdef Determinant d
    cdef Verdict outcome
    cdef Py_ssize_t j
    if job.operation == SOLVE:
        if a.data != w.factored:
            w.factored, w.factoring = a.data, factor(&w.s, a, crew)
        outcome = w.factoring
        if outcome == SOLVED:
            x.row_step = job.n_rhs * x.column_step
            outcome = solve_factored(&w.s, member(&job.b, i), job.n_rhs, x, w.blocks, crew)
    else:
        outcome = determinant(&w.s, a, crew, &d)
        put_determinant(job, i, d)
    if outcome == SOLVED or outcome == INTERRUPTED:
        return
    if job.fill_nan:
        for j in range(job.n * job.n_rhs):
            put(job.x, i, j, NAN)
    elif i < w.failed:
        w.failed, w.failure = i, outcome


cdef const double* contiguous(
    const Matrices* m, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t first, Py_ssize_t count,
    Py_ssize_t lanes_filled, double* copy, Py_ssize_t* step,
) noexcept nogil:
    """Members as the kernel takes them: in place if possible, or a copy that repeats the last."""
    cdef Strided flat = member(m, first)
    cdef Py_ssize_t size = rows * columns, copied = 0, i
    step[0] = size
    if m.packed and m.evenly_spaced:
        if not flat.single and count == lanes_filled:
            step[0] = m.step // <Py_ssize_t>sizeof(double)
            return <const double*>flat.data
        flat.row_step, flat.column_step = m.step, sizeof(float) if flat.single else sizeof(double)
        if m.step == size * flat.column_step:
            read(flat, 1, count * size, copy, 0)
        else:
            read(flat, count, size, copy, size)
        copied = count
    for i in range(copied, lanes_filled):
        read(member(m, first + min(i, count - 1)), rows, columns, copy + i * size, columns)
    return copy


cdef void run_batch(Job* job, Py_ssize_t first, Py_ssize_t count, int thread) noexcept nogil:
    cdef Worker* w = job.workers[thread]
    cdef Py_ssize_t n = job.n, lanes = job.lockstep.lanes, n_doubtful, i
    cdef Strided x = from_entry(job.x, first, 0)
    cdef Lockstep batch
    batch.count, batch.n, batch.n_rhs = (count + lanes - 1) & -lanes, n, job.n_rhs
    batch.a = contiguous(&job.a, n, n, first, count, batch.count, w.a_copy, &batch.a_step)
    batch.b, batch.b_step = NULL, 0
    if job.b.first.data != NULL:
        batch.b = contiguous(
            &job.b, n, job.n_rhs, first, count, batch.count, w.b_copy, &batch.b_step
        )
    cdef bint direct = count == batch.count and not x.single and job.operation != LOG_DETERMINANT
    batch.result = <double*>x.data if direct else w.x_copy
    batch.scratch, batch.doubtful = w.lanes, w.doubtful
    n_doubtful = job.lockstep.eliminate(&batch)

    if job.operation == LOG_DETERMINANT:
        for i in range(count):
            put_determinant(job, first + i, Determinant(w.x_copy[i], 0, 0))
    elif not direct:
        write(x, 1, count * max(n * job.n_rhs, 1), w.x_copy, 0)
    for i in range(n_doubtful):
        if w.doubtful[i] < count:
            run_member(job, first + w.doubtful[i], thread)


cdef void run_span(void* shared, Py_ssize_t index, int thread) noexcept nogil:
    cdef Job* job = <Job*>shared
    cdef Py_ssize_t first = index * job.span, last = min(first + job.span, job.count)
    if interrupted(&job.watch, thread, job.span * job.nanoseconds):
        return
    while first < min(last, job.workers[thread].failed):
        if job.lockstep == NULL:
            run_member(job, first, thread)
        else:
            run_batch(job, first, min(job.batch, last - first), thread)
        first += job.batch


cdef const LockstepKernels* lockstep_for(
    Py_ssize_t n, Py_ssize_t n_rhs, Py_ssize_t count
) noexcept nogil:
    if 0 < n <= LOCKSTEP_SIZE and n_rhs <= LOCKSTEP_SIZE and (n <= 8 or count >= 4):
        # Lanes beyond the members only add work, and AVX2 rounds as AVX-512 does.
        return lsq_lockstep(AVX2 if active_isa() == AVX512 and count == 1 else active_isa())
    return NULL


cdef int plan(Job* job) noexcept nogil:
    """Choose the route and the size of tasks. Returns how many threads share the members."""
    cdef Py_ssize_t n = job.n, n_rhs = job.n_rhs
    cdef double products = job.parts * n * (n * (job.parts * n / 3.0 + n_rhs)), task
    cdef int n_threads
    job.lockstep = lockstep_for(n, n_rhs, job.count) if job.parts == 1 else NULL
    if job.lockstep != NULL:
        job.batch = max(1, BATCH_VALUES // (n * (n + n_rhs) * MOST_LANES)) * MOST_LANES
        job.batch = min(job.batch, (job.count + MOST_LANES - 1) & -MOST_LANES)
        job.nanoseconds = 0.1 * products + 0.5 * n * (n + n_rhs)
    else:
        job.batch = 1
        job.nanoseconds = 0.05 * products + n * (n + n_rhs) + 100
    n_threads = threads_for(job.count * job.nanoseconds)
    task = max(SHORTEST_TASK, min(job.count * job.nanoseconds / (8 * n_threads), LONGEST_TASK))
    job.span = job.batch * (1 + <Py_ssize_t>(task / (job.batch * job.nanoseconds)))
    job.threads_per_member = threads_for(job.nanoseconds / 2)
    if job.blas or (job.count < 4 * n_threads and job.threads_per_member > 1):
        return 1
    job.threads_per_member = 1
    return <int>min(n_threads, job.count)


cdef void take_workers(Job* job, Arena* arena, int n_threads) noexcept nogil:
    cdef Py_ssize_t n = job.n, n_rhs = job.n_rhs
    cdef Worker w
    cdef Worker* place
    cdef int thread
    job.workers = <Worker**>take_bytes(arena, n_threads * sizeof(Worker*))
    for thread in range(n_threads):
        w.s, w.factored, w.failed = take_in_parts(arena, n, job.parts), NULL, job.count
        w.s.f.blas = job.blas
        w.blocks = take(arena, job.threads_per_member * block_size(n, n_rhs))
        if job.lockstep != NULL:
            w.lanes = take(arena, n * (n + n_rhs + 1) * MOST_LANES)
            w.a_copy = take(arena, job.batch * n * n)
            w.b_copy = take(arena, job.batch * n * n_rhs)
            w.x_copy = take(arena, job.batch * max(n * n_rhs, 1))
            w.doubtful = <int32_t*>take_bytes(arena, job.batch * sizeof(int32_t))
        place = <Worker*>take_bytes(arena, sizeof(Worker))
        if place != NULL:
            place[0], job.workers[thread] = w, place


cdef object run(Job* job, cnp.ndarray a, cnp.ndarray x, int batch_ndim):
    """None, or the first member that failed and whether it is singular."""
    cdef Arena arena = Arena(NULL, 0)
    cdef Worker* first_failed
    cdef int thread, n_threads
    if cnp.PyArray_SIZE(x) == 0:
        return None
    job.count = cnp.PyArray_MultiplyList(cnp.PyArray_DIMS(x), batch_ndim)
    job.n = cnp.PyArray_DIM(a, cnp.PyArray_NDIM(a) - 2)
    job.parts = 1 + cnp.PyArray_ISCOMPLEX(a)
    job.n_rhs *= job.parts
    members_of(&job.a, a, 2, cnp.PyArray_DIMS(x), batch_ndim)
    job.x = one_row_each(x, cnp.PyArray_SIZE(x) // job.count)
    job.watch = Watch(False, 0, 0)
    job.blas = prepare_blas(job.n)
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
    return first_failed.failed, first_failed.failure == SINGULAR


cdef Strided one_row_each(cnp.ndarray result, Py_ssize_t size) noexcept:
    """For `size` entries of each member, which may be complex."""
    cdef Py_ssize_t item = cnp.PyArray_ITEMSIZE(result)
    cdef Py_ssize_t part = item // 2 if cnp.PyArray_ISCOMPLEX(result) else item
    return Strided(cnp.PyArray_BYTES(result), size * item, part, part == sizeof(float))


cpdef solve(cnp.ndarray a, cnp.ndarray b, cnp.ndarray x, bint fill_nan):
    """Fill the new array x with inv(a) @ b. A 1-D b is one vector, and None is the identity."""
    cdef Job job
    cdef int ndim = cnp.PyArray_NDIM(x)
    cdef int core_ndim = 1 if b is not None and cnp.PyArray_NDIM(b) == 1 else 2
    job.operation, job.fill_nan = SOLVE, fill_nan
    job.n_rhs = 1 if core_ndim == 1 else cnp.PyArray_DIM(x, ndim - 1)
    members_of(&job.b, b, core_ndim, cnp.PyArray_DIMS(x), ndim - core_ndim)
    return run(&job, a, x, ndim - core_ndim)


cpdef determinants(cnp.ndarray a, cnp.ndarray x, cnp.ndarray signs):
    """Fill the new array x with determinants or, given `signs`, logarithms of their magnitudes."""
    cdef Job job
    job.operation, job.fill_nan, job.n_rhs = DETERMINANT, False, 0
    members_of(&job.b, None, 2, NULL, 0)
    if signs is not None:
        job.operation, job.signs = LOG_DETERMINANT, one_row_each(signs, 1)
    return run(&job, a, x, cnp.PyArray_NDIM(a) - 2)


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


def quick_solve(a, b):
    if not (is_small_square(a) and is_plain(b) and 1 <= cnp.PyArray_NDIM(b) <= 2):
        return None
    if cnp.PyArray_DIM(b, 0) != cnp.PyArray_DIM(a, 0) or not cnp.PyArray_EquivArrTypes(a, b):
        return None
    x = new_like(b)
    return None if solve(a, b, x, False) else x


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
