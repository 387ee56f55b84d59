"""Stacks of tall matrices, or transposed wide ones, through the fitting core, for `linalg`.

Arrays are aligned, native float32 or float64, of checked shapes, and no matrix is empty. Results
are float64, in the caller's units. R is the triangle of a = Q @ R.
"""

cimport numpy as cnp
from libc.math cimport fabs, sqrt
from libc.string cimport memset

from lsqcore._core.elimination.arrays cimport MOST_AXES, Matrices, member, members_of, new_bytes
from lsqcore._core.elimination.strided cimport Strided
from lsqcore._core.runtime.kernels cimport LSQ_F32, Triangle, active_kernels
from lsqcore._core.linear.reduce cimport GRAM, Route
from lsqcore._core.linear.routes cimport find_factor
from lsqcore._core.linear.solver cimport (
    Solver,
    is_deficient,
    plan_results,
    plan_solver,
    solve,
)
from lsqcore._core.linear.survey cimport BAD_VALUE, DEFICIENT, INTERRUPTED, SOLVED, Outcome
from lsqcore._core.data.table cimport Block, double_block
from lsqcore._core.linear.tile cimport COLUMNS, Design
from lsqcore._core.linear.transposed cimport Systems, are_few, scratch_for, solve_transposed
from lsqcore._core.linear.triangle cimport triangle_ld
from lsqcore._core.linear.pseudoinverse cimport pseudoinverse
from lsqcore._core.runtime.machine cimport (
    Arena,
    Watch,
    arena_at,
    interrupted,
    raise_if_interrupted,
    run_tasks,
    take,
    take_bytes,
    threads_for,
)

cnp.import_array()

# In nanoseconds. Past the second, the threads share each member instead of the stack.
cdef double SHORTEST_TASK = 50e3
cdef double LARGE_MEMBER = 1e6
# Up to this condition, the factor of a Gram matrix still gives its singular values.
cdef double GRAM_LIMIT = 256

cpdef enum State:
    DONE
    RANK_DEFICIENT  # whatever the columns' units
    MAY_BE_CUT  # a singular value may lie below the cutoff

cdef struct Worker:
    Solver solver
    Block[2] blocks
    double* scratch  # the coefficients, or room for `pseudoinverse` or `solve_transposed`
    Py_ssize_t failed  # the first member that is not finite, or the count
    bint unfinished, overflowed

cdef struct Job:
    Py_ssize_t count, m, n, k  # with k = 0, x is the pseudo-inverse
    bint transposed  # the systems are a.T @ x = b
    Matrices a, b
    double* factors
    unsigned char* states
    double* x
    double* rss
    const double* cutoffs
    Py_ssize_t cutoff_step
    Py_ssize_t span
    double nanoseconds  # for each member
    Watch watch
    Worker* workers


cdef Block block_of(Strided matrix, Py_ssize_t columns) noexcept nogil:
    cdef Block block = double_block(<double*>matrix.data, columns, 0, 0)
    block.values.row, block.values.column = matrix.row_step, matrix.column_step
    if matrix.single:
        block.format.type, block.format.size = LSQ_F32, sizeof(float)
    return block


cdef void put_factor(Job* job, Worker* w, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t n = job.n, i, j
    cdef const Triangle* r = &w.solver.triangle
    cdef double* factor = job.factors + index * n * n
    for i in range(n):
        for j in range(n):
            factor[i * n + j] = r.r[j * r.ld + i] / w.solver.problem.scaling.scales[j]
            w.overflowed |= fabs(factor[i * n + j]) > 1e300


cdef Outcome solve_member(Job* job, Worker* w, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t n = job.n, k = job.k, i, j
    cdef double* x = job.x + index * n * k
    cdef double scale
    cdef Outcome outcome = solve(&w.solver, w.scratch)
    if outcome == BAD_VALUE or outcome == INTERRUPTED:
        return outcome
    put_factor(job, w, index)
    job.states[index] = RANK_DEFICIENT if outcome == DEFICIENT else DONE
    for j in range(k):
        scale = w.solver.problem.scaling.scales[n + j]
        job.rss[index * k + j] = w.solver.results.rss[j] / scale / scale
        for i in range(n):
            if outcome == DEFICIENT:
                x[i * k + j] = w.solver.results.beta[j * triangle_ld(n) + i] / scale
                w.overflowed |= fabs(x[i * k + j]) > 1e300
            else:
                x[i * k + j] = w.scratch[j * n + i]
    return outcome


cdef State judge(Solver* solver, double cutoff) noexcept nogil:
    cdef Py_ssize_t n = solver.triangle.p, ld = triangle_ld(n), i
    cdef const double* scales = solver.problem.scaling.scales
    cdef const double* row
    cdef double squares = 0, inverse_squares = 0, ratio
    if is_deficient(solver):
        return RANK_DEFICIENT
    for i in range(n):  # the product of Frobenius norms bounds the condition number
        row, ratio = solver.results.root + i * ld, scales[i] / scales[0]
        squares += (solver.norms[i] / ratio) ** 2
        inverse_squares += solver.problem.kernels.factor.dot(row, row, ld) * ratio * ratio
    return DONE if sqrt(squares * inverse_squares) * cutoff < 1 else MAY_BE_CUT


cdef Outcome invert_member(Job* job, Worker* w, Py_ssize_t index) noexcept nogil:
    cdef Route route = GRAM
    w.solver.problem.scaling = w.solver.results.scaling
    cdef Outcome outcome = find_factor(&w.solver, &route)
    if outcome != SOLVED:
        return outcome
    put_factor(job, w, index)
    job.states[index] = judge(&w.solver, job.cutoffs[index * job.cutoff_step])
    if job.states[index] == DONE:
        if not pseudoinverse(&w.solver, job.x + index * job.n * job.m, w.scratch):
            job.states[index] = MAY_BE_CUT
    return SOLVED


cdef Outcome solve_transposed_member(Job* job, Worker* w, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t i, j, n = job.n, k = job.k
    cdef Systems systems = Systems(k, w.scratch, job.x + index * k * job.m, w.scratch + k * n)
    cdef Strided b = member(&job.b, index)
    cdef const char* entry
    for j in range(k):
        for i in range(n):
            entry = b.data + i * b.row_step + j * b.column_step
            systems.b[j * n + i] = (<float*>entry)[0] if b.single else (<double*>entry)[0]
    cdef Outcome outcome = solve_transposed(&w.solver, &systems, GRAM_LIMIT)
    if outcome == SOLVED or outcome == DEFICIENT:
        put_factor(job, w, index)
        job.states[index] = DONE if outcome == SOLVED else RANK_DEFICIENT
    return outcome


cdef void run_span(void* shared, Py_ssize_t task, int thread) noexcept nogil:
    cdef Job* job = <Job*>shared
    cdef Worker* w = &job.workers[thread]
    cdef Py_ssize_t i
    cdef Outcome outcome
    if interrupted(&job.watch, thread, job.span * job.nanoseconds):
        return
    for i in range(task * job.span, min((task + 1) * job.span, w.failed)):
        w.blocks[0].values.start = member(&job.a, i).data
        w.blocks[1].values.start = member(&job.b, i).data
        if job.transposed:
            outcome = solve_transposed_member(job, w, i)
        else:
            outcome = solve_member(job, w, i) if job.k else invert_member(job, w, i)
        if outcome == BAD_VALUE:
            w.failed = i
            return
        if interrupted(w.solver.sweeper.watch, 0, 0):
            return
        w.unfinished |= job.states[i] != DONE


cdef void take_workers(Job* job, Arena* arena, int n_workers, int threads_each) noexcept nogil:
    cdef Worker measured
    cdef Worker* w
    cdef Solver* solver
    cdef int thread
    cdef Py_ssize_t n_targets = 0 if job.transposed else job.k
    job.workers = <Worker*>take_bytes(arena, n_workers * sizeof(Worker))
    for thread in range(n_workers):
        w = &measured if job.workers == NULL else &job.workers[thread]
        memset(w, 0, sizeof(Worker))
        w.failed, solver = job.count, &w.solver
        w.blocks[0], w.blocks[1] = block_of(job.a.first, job.n), block_of(job.b.first, job.k)
        solver.problem.kernels = active_kernels()
        solver.problem.design = Design(COLUMNS, job.n, job.n, False, False, NULL, NULL)
        solver.problem.data.blocks, solver.problem.data.n_blocks = w.blocks, 2 if n_targets else 1
        solver.problem.data.n_inputs, solver.problem.data.n_targets = job.n, n_targets
        solver.problem.data.n_rows = solver.problem.data.line_length = job.m
        solver.results = plan_results(job.n, job.n, n_targets, arena)
        plan_solver(solver, threads_each, &job.watch if n_workers == 1 else NULL, arena)
        solver.needs_errors = False
        w.scratch = take(arena, job.n * (job.k or 2 * triangle_ld(job.n))
                         + job.transposed * scratch_for(job.n, job.k))


cdef cnp.ndarray new_stack(tuple stack, int ndim, Py_ssize_t rows, Py_ssize_t columns, int kind):
    cdef cnp.npy_intp[MOST_AXES + 2] shape
    cdef int axis, depth = min(len(stack), <Py_ssize_t>MOST_AXES)
    for axis in range(depth):
        shape[axis] = stack[axis]
    shape[depth], shape[depth + 1] = rows, columns
    return cnp.PyArray_EMPTY(depth + ndim, shape, kind, False)


cdef tuple run(Job* job, cnp.ndarray a, cnp.ndarray b, tuple stack):
    """R, each member's State, and a summary: the first member that is not finite or None,
    whether any is not DONE, and whether a result came close to overflowing.
    """
    cdef cnp.ndarray factors = new_stack(stack, 2, job.n, job.n, cnp.NPY_DOUBLE)
    cdef cnp.ndarray states = new_stack(stack, 0, 0, 0, cnp.NPY_UINT8)
    cdef Arena arena = Arena(NULL, 0)
    cdef int n_workers = 1, threads_each = 1, thread
    cdef Py_ssize_t failed
    cdef bint unfinished = False, overflowed = False
    job.factors = <double*>cnp.PyArray_DATA(factors)
    job.states = <unsigned char*>cnp.PyArray_DATA(states)
    job.count = failed = cnp.PyArray_SIZE(states)
    members_of(&job.a, a, 2, cnp.PyArray_DIMS(states), len(stack))
    members_of(&job.b, b, 2, cnp.PyArray_DIMS(states), len(stack))
    job.watch = Watch(False, 0, 0)
    job.nanoseconds = 1000 + 0.25 * job.m * job.n * (job.n + job.k + 4)
    job.span = 1 + <Py_ssize_t>(SHORTEST_TASK / job.nanoseconds)
    if job.count == 1 or job.nanoseconds > LARGE_MEMBER:
        threads_each = threads_for(4 * job.nanoseconds)
    else:
        n_workers = threads_for(job.count * job.nanoseconds)
    take_workers(job, &arena, n_workers, threads_each)
    memory = new_bytes(arena.used + 63)
    arena = arena_at(cnp.PyArray_DATA(memory))
    with nogil:
        take_workers(job, &arena, n_workers, threads_each)
        run_tasks(run_span, job, (job.count + job.span - 1) // job.span, n_workers)
    raise_if_interrupted(&job.watch)
    for thread in range(n_workers):
        failed = min(failed, job.workers[thread].failed)
        unfinished |= job.workers[thread].unfinished
        overflowed |= job.workers[thread].overflowed
    return factors, states, (failed if failed < job.count else None, unfinished, overflowed)


cdef inline Py_ssize_t from_end(cnp.ndarray array, int axis) noexcept:
    return cnp.PyArray_DIM(array, cnp.PyArray_NDIM(array) - axis)


def solve_members(cnp.ndarray a not None, cnp.ndarray b not None, tuple stack not None):
    """The solutions (Q.T @ b for a deficient member), the residual sums, and what `run` gives."""
    cdef Job job
    job.m, job.n = from_end(a, 2), from_end(a, 1)
    job.k, job.transposed = from_end(b, 1), False
    cdef cnp.ndarray x = new_stack(stack, 2, job.n, job.k, cnp.NPY_DOUBLE)
    cdef cnp.ndarray rss = new_stack(stack, 1, job.k, 0, cnp.NPY_DOUBLE)
    job.x, job.rss = <double*>cnp.PyArray_DATA(x), <double*>cnp.PyArray_DATA(rss)
    return x, rss, *run(&job, a, b, stack)


def solve_wide_members(cnp.ndarray a not None, cnp.ndarray b not None, tuple stack not None):
    """The solutions of least norm of the members that are DONE, and what `run` gives for a.T.

    None if `b` has so many columns that a pseudo-inverse is quicker.
    """
    cdef Job job
    job.m, job.n, job.k, job.transposed = from_end(a, 1), from_end(a, 2), from_end(b, 1), True
    if not are_few(job.k, job.n):
        return None
    cdef cnp.ndarray x = new_stack(stack, 2, job.k, job.m, cnp.NPY_DOUBLE)
    job.x = <double*>cnp.PyArray_DATA(x)
    return x.mT, *run(&job, a.mT, b, stack)


def invert_members(cnp.ndarray a not None, const double[::1] cutoffs not None):
    """The pseudo-inverses of the members that are DONE, and what `run` gives.

    There is one relative cutoff for the singular values, or one for each member.
    """
    cdef Job job
    cdef tuple stack = (<object>a).shape[:cnp.PyArray_NDIM(a) - 2]
    job.m, job.n, job.k = from_end(a, 2), from_end(a, 1), 0
    job.transposed = False
    cdef cnp.ndarray x = new_stack(stack, 2, job.n, job.m, cnp.NPY_DOUBLE)
    job.x = <double*>cnp.PyArray_DATA(x)
    job.cutoffs, job.cutoff_step = &cutoffs[0], cutoffs.shape[0] > 1
    return x, *run(&job, a, None, stack)
