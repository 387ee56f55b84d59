# distutils: extra_objects = csrc/kernels/lockstep
"""The members of a stack.

Small ones go through a lockstep kernel, one per vector lane. Larger ones, and any that the kernel
doubts, go one by one.
"""

from libc.math cimport M_LN2, NAN, fabs, hypot, log

from lsqcore._core.elimination.arrays cimport member
from lsqcore._core.elimination.cholesky cimport cholesky, factor_definite
from lsqcore._core.elimination.factoring cimport (
    INTERRUPTED, SOLVED, Determinant, determinant, factor,
)
from lsqcore._core.elimination.householder cimport qr
from lsqcore._core.elimination.kernels cimport (
    SINGLE_SIZE, Lockstep, lsq_lockstep, lsq_lockstep_cholesky, lsq_lockstep_definite,
    lsq_lockstep_qr, lsq_lockstep_triangular, lsq_single, lsq_single_cholesky,
)
from lsqcore._core.elimination.scaling cimport times_power_of_two
from lsqcore._core.elimination.solving cimport solve_factored
from lsqcore._core.elimination.strided cimport from_entry, read, write
from lsqcore._core.elimination.triangular cimport solve_triangular
from lsqcore._core.runtime.machine cimport active_isa, interrupted


cdef extern from "dispatch.h":
    enum:
        AVX2 "LSQ_ISA_AVX2"
        AVX512 "LSQ_ISA_AVX512"

cdef enum:
    LOCKSTEP_SIZE = 32  # the most rows, and right-hand sides, that go one per lane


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
        put(job.second, i, 0, d.mantissa / size)
        put(job.second, i, 1, d.imaginary / size)
    else:
        put(job.second, i, 0, (d.mantissa > 0) - (d.mantissa < 0))
    if -1000 < exponent < 1000:  # one logarithm does not cancel when the determinant is near 1
        size = log(times_power_of_two(size, exponent))
    else:
        size = log(size) + d.exponent * M_LN2
    put(job.x, i, 0, size)


cdef Verdict solve_member(Worker* w, Operation operation, int flags, Strided a, Strided b,
                          Py_ssize_t n_rhs, Strided x, Crew crew) noexcept nogil:
    if operation == CHOLESKY:
        return cholesky(&w.s, a, flags, x, crew)
    if operation == SOLVE_TRIANGULAR:
        return solve_triangular(&w.s, a, flags, b, n_rhs, x, w.blocks, crew)
    if a.data != w.factored:
        w.factored = a.data
        w.factoring = (
            factor(&w.s, a, crew) if operation == SOLVE else factor_definite(&w.s, a, flags, crew)
        )
    if w.factoring != SOLVED:
        return w.factoring
    return solve_factored(&w.s, b, n_rhs, x, w.blocks, crew)


cdef inline Strided matrix_in(Strided results, Py_ssize_t i, Py_ssize_t columns) noexcept nogil:
    cdef Strided matrix = from_entry(results, i, 0)
    matrix.row_step = columns * matrix.column_step
    return matrix


cdef void run_member(Job* job, Py_ssize_t i, int thread) noexcept nogil:
    cdef Worker* w = job.workers[thread]
    cdef Crew crew = Crew(job.threads_per_member, thread, &job.watch)
    cdef Strided a = member(&job.a, i)
    cdef Determinant d
    cdef Verdict outcome
    cdef Py_ssize_t j
    if job.operation == QR:
        outcome = qr(&w.reflectors, a, matrix_in(job.second, i, job.n_rhs),
                     matrix_in(job.x, i, job.n), crew)
    elif job.operation == DETERMINANT or job.operation == LOG_DETERMINANT:
        outcome = determinant(&w.s, a, crew, &d)
        put_determinant(job, i, d)
    else:
        outcome = solve_member(
            w, job.operation, job.flags, a, member(&job.b, i), job.n_rhs,
            matrix_in(job.x, i, job.n if job.operation == CHOLESKY else job.n_rhs), crew,
        )
    if outcome == SOLVED or outcome == INTERRUPTED:
        return
    if job.fill_nan:
        for j in range(job.x_size):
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
    cdef Strided x = from_entry(job.x, first, 0), q = from_entry(job.second, first, 0)
    cdef Lockstep batch
    batch.count, batch.n, batch.n_rhs = (count + lanes - 1) & -lanes, n, job.n_rhs
    batch.m, batch.flags = job.m, job.flags
    batch.a = contiguous(&job.a, job.m, n, first, count, batch.count, w.a_copy, &batch.a_step)
    batch.b, batch.b_step = NULL, 0
    if job.b.first.data != NULL:
        batch.b = contiguous(
            &job.b, n, job.n_rhs, first, count, batch.count, w.b_copy, &batch.b_step
        )
    cdef bint direct = count == batch.count and not x.single and job.operation != LOG_DETERMINANT
    batch.result = <double*>x.data if direct else w.x_copy
    batch.q = <double*>q.data if direct else w.second_copy
    batch.scratch, batch.doubtful = w.lanes, w.doubtful
    n_doubtful = job.lockstep.eliminate(&batch)

    if job.operation == LOG_DETERMINANT:
        for i in range(count):
            put_determinant(job, first + i, Determinant(w.x_copy[i], 0, 0))
    elif not direct:
        write(x, 1, count * job.x_size, w.x_copy, 0)
        if job.operation == QR:
            write(q, 1, count * job.m * job.n_rhs, w.second_copy, 0)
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
    Operation operation, Py_ssize_t n, Py_ssize_t n_rhs, Py_ssize_t count
) noexcept nogil:
    # Lanes beyond the members only add work, and AVX2 rounds as AVX-512 does.
    cdef int isa = AVX2 if active_isa() == AVX512 and count == 1 else active_isa()
    if not 0 < n <= (LOCKSTEP_SIZE if count >= 4 else <int>SINGLE_SIZE) or n_rhs > LOCKSTEP_SIZE:
        return NULL
    if count == 1 and n > 1 and (
        operation == CHOLESKY or (operation == SOLVE_DEFINITE and n_rhs == 1)
    ):
        return lsq_single_cholesky(isa)
    if count == 1 and n > 1 and operation == SOLVE and 0 < n_rhs <= SINGLE_SIZE:
        return lsq_single(active_isa())
    if operation == SOLVE_DEFINITE:
        return lsq_lockstep_definite(isa)
    if operation == SOLVE_TRIANGULAR:
        return lsq_lockstep_triangular(isa)
    if operation == CHOLESKY:
        return lsq_lockstep_cholesky(isa)
    return lsq_lockstep_qr(isa) if operation == QR else lsq_lockstep(isa)
