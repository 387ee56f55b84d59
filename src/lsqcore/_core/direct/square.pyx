"""One square matrix: a system, its inverse or its Cholesky factor."""

from libc.math cimport isfinite
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from lsqcore._core.direct.answers cimport (
    BAD_VALUE, NOT_DEFINITE, OK, OVERFLOW, SINGULAR, SLACK, SMALL_WORKSPACE, copy_out,
)
from lsqcore._core.elimination cimport factoring
from lsqcore._core.elimination.blocked cimport Crew
from lsqcore._core.elimination.jobs cimport CHOLESKY, Worker, lockstep_for, solve_member
from lsqcore._core.elimination.kernels cimport (
    LOWER, MOST_LANES, TRANSPOSED, UPPER, Lockstep, LockstepKernels, lockstep_size,
)
from lsqcore._core.elimination.solving cimport block_size
from lsqcore._core.elimination.strided cimport read, row_major, transposed
from lsqcore._core.runtime.machine cimport Arena, arena_at, take

cdef struct Square:
    Operation operation
    int flags
    ptrdiff_t n, n_rhs, columns  # the last are the answer's
    const LockstepKernels* lockstep  # NULL, or what to try first
    Worker w  # its x_copy is the answer, row-major; the lockstep kernel writes one for each lane


cdef inline void plan(
    Square* square, Operation operation, ptrdiff_t n, ptrdiff_t n_rhs, Arena* arena
) noexcept nogil:
    cdef Worker* w = &square.w
    square.operation, square.n, square.n_rhs = operation, n, n_rhs
    square.columns = n if operation == CHOLESKY else n_rhs
    square.lockstep = lockstep_for(operation, n, n_rhs, 1)
    cdef int lanes = 1 if square.lockstep == NULL else square.lockstep.lanes
    w.x_copy = take(arena, n * square.columns * lanes)
    if square.lockstep != NULL:
        w.lanes = take(arena, lockstep_size(n, n, n_rhs) // MOST_LANES * lanes)
        w.a_copy, w.b_copy = take(arena, n * n), take(arena, n * n_rhs)
    w.s, w.factored = factoring.take_factorization(arena, n), NULL
    w.blocks = take(arena, block_size(n, n_rhs))


cdef inline const double* packed(
    Strided a, ptrdiff_t rows, ptrdiff_t columns, double* copy
) noexcept nogil:
    if a.data == NULL or (a.row_step == 8 * columns and (a.column_step == 8 or columns == 1)):
        return <double*>a.data
    read(a, rows, columns, copy, columns)
    return copy


cdef inline bint run_in_lanes(const Square* square, Strided a, Strided b) noexcept nogil:
    """Every lane takes the same problem. False if it needs more care."""
    cdef ptrdiff_t n = square.n, n_rhs = square.n_rhs
    cdef int32_t[MOST_LANES] doubtful
    cdef Lockstep batch = Lockstep(
        square.lockstep.lanes, n, n_rhs, packed(a, n, n, square.w.a_copy),
        packed(b, n, n_rhs, square.w.b_copy), 0, 0, square.w.x_copy, square.w.lanes, &doubtful[0],
        square.flags, n, NULL,
    )
    return square.lockstep.eliminate(&batch) == 0


cdef Status run_with_care(Square* square, Strided a, Strided b) noexcept nogil:
    cdef bint finite = True
    cdef ptrdiff_t i
    cdef factoring.Verdict outcome = solve_member(
        &square.w, square.operation, square.flags, a, b, square.n_rhs,
        row_major(square.w.x_copy, square.columns), Crew(1, 0, NULL),
    )
    if outcome == factoring.NOT_DEFINITE:
        return NOT_DEFINITE
    if outcome != factoring.SOLVED:
        return SINGULAR if outcome == factoring.SINGULAR else BAD_VALUE
    for i in range(square.n * square.n_rhs):
        finite &= isfinite(square.w.x_copy[i]) != 0
    return OK if finite else OVERFLOW


cdef size_t square_work_bytes(Operation operation, ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil:
    cdef Arena arena = Arena(NULL, SLACK)
    cdef Square square
    plan(&square, operation, n, n_rhs, &arena)
    return arena.used


cdef Status run_square(
    Operation operation, int flags, ptrdiff_t n, ptrdiff_t n_rhs, const Strided* a,
    const Strided* b, const Strided* x, void* work, size_t work_bytes,
) noexcept nogil:
    cdef Arena arena = arena_at(work)
    cdef Strided matrix = a[0]
    cdef Status status = OK
    cdef Square square
    plan(&square, operation, n, n_rhs, &arena)  # which writes nothing there yet
    if n == 0 or square.columns == 0:
        return OK
    if work == NULL or work_bytes < arena.used + SLACK:
        return SMALL_WORKSPACE
    square.flags = flags
    if flags and matrix.column_step != sizeof(double):
        matrix, square.flags = transposed(matrix), flags ^ (LOWER | UPPER | TRANSPOSED)
    if square.lockstep == NULL or not run_in_lanes(&square, matrix, b[0]):
        status = run_with_care(&square, matrix, b[0])
    if status == OK and x.row_step == 8 * square.columns and x.column_step == 8 and n > 4:
        memcpy(x.data, square.w.x_copy, n * x.row_step)
    elif status == OK:
        copy_out(row_major(square.w.x_copy, square.columns), n, square.columns, x[0])
    return status
