# distutils: sources = csrc/kernels/horner.c
# distutils: include_dirs = src/lsqcore/include
"""The entries for compiled callers: `cimport` this module, or include lsqcore.h.

They check their arguments, then take the routes that the Python calls take. Answers are made in the
workspace and copied out last, so that a failure leaves the outputs as they were.
"""

from cpython.pycapsule cimport PyCapsule_New
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport ilogb, isfinite, ldexp
from libc.stdint cimport int32_t
from libc.string cimport memset

from lsqcore._core.elimination cimport factoring
from lsqcore._core.elimination.blocked cimport Crew
from lsqcore._core.elimination.factoring cimport Factorization, factor, take_factorization
from lsqcore._core.elimination.kernels cimport MOST_LANES, Lockstep, LockstepKernels
from lsqcore._core.elimination.solving cimport block_size, solve_factored
from lsqcore._core.elimination.jobs cimport SOLVE, lockstep_for
from lsqcore._core.elimination.strided cimport Strided, entry, from_entry, read, row_major
from lsqcore._core.runtime.kernels cimport MAX_DEGREE, active_kernels
from lsqcore._core.linear cimport survey
from lsqcore._core.linear.solver cimport Solver, plan_results, plan_solver, solve as solve_problem
from lsqcore._core.data.table cimport WEIGHTS, Block, Data, double_block
from lsqcore._core.linear.tile cimport CHEBYSHEV, COLUMNS, Design
from lsqcore._core.runtime.machine cimport Arena, active_isa, arena_at, take


cdef extern from "kernels/horner.h" nogil:
    ctypedef struct HornerKernels:
        void (*evaluate)(const double*, ptrdiff_t, const double*, ptrdiff_t, double*) noexcept nogil

    const HornerKernels* lsq_horner(int isa)


cdef extern from "lsqcore.h":
    int LSQCORE_API_VERSION
    const char* LSQCORE_CAPSULE

    # The C compiler checks the functions against the header's types.
    ctypedef struct lsqcore_api:
        int version, oldest_version
        const char* (*message)(int) noexcept nogil
        size_t (*solve_work_bytes)(ptrdiff_t, ptrdiff_t) noexcept nogil
        int (*solve)(int, ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*, ptrdiff_t,
                     double*, ptrdiff_t, void*, size_t) noexcept nogil
        size_t (*inv_work_bytes)(ptrdiff_t) noexcept nogil
        int (*inv)(int, ptrdiff_t, const double*, ptrdiff_t, double*, ptrdiff_t, void*,
                   size_t) noexcept nogil
        size_t (*lstsq_work_bytes)(ptrdiff_t, ptrdiff_t, ptrdiff_t) noexcept nogil
        int (*lstsq)(int, ptrdiff_t, ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*,
                     ptrdiff_t, double*, ptrdiff_t, double*, void*, size_t) noexcept nogil
        size_t (*polyfit_work_bytes)(ptrdiff_t, ptrdiff_t) noexcept nogil
        int (*polyfit)(ptrdiff_t, ptrdiff_t, const double*, const double*, const double*, double*,
                       double*, void*, size_t) noexcept nogil
        int (*polyval)(ptrdiff_t, ptrdiff_t, const double*, const double*, double*) noexcept nogil


cdef enum:
    SLACK = 63  # what aligning a workspace can cost


cdef const char* message(int status) noexcept nogil:
    if status == OK:
        return "no error"
    if status == SINGULAR:
        return "the data does not determine the answer: its matrix is singular to working precision"
    if status == BAD_VALUE:
        return "the data holds NaN, infinity or a negative weight"
    if status == OVERFLOW:
        return "the answer is too large for float64; change the units of the data"
    if status == BAD_ARGUMENT:
        return "a size, the layout or a leading dimension is invalid, or an array is NULL"
    if status == SMALL_WORKSPACE:
        return "the workspace is too small"
    return "unknown status"


# Arguments

cdef inline bint are_sizes(ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil:
    """Also that no count of bytes in the workspace can overflow."""
    return n >= 0 and n_rhs >= 0 and 256 * (n + 64.0) * (n + 64.0 + n_rhs) < PY_SSIZE_T_MAX


cdef inline bint are_rows(ptrdiff_t m) noexcept nogil:
    return 0 <= m <= PY_SSIZE_T_MAX // 8


cdef inline bint is_matrix(
    int layout, const double* a, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t ld
) noexcept nogil:
    if layout != ROW_MAJOR and layout != COLUMN_MAJOR:
        return False
    if rows == 0 or columns == 0:
        return True
    return a != NULL and ld >= (columns if layout == ROW_MAJOR else rows)


cdef inline Strided laid_out(int layout, const double* a, ptrdiff_t ld) noexcept nogil:
    cdef Strided matrix = row_major(a, ld)
    if layout == COLUMN_MAJOR:
        matrix.row_step, matrix.column_step = matrix.column_step, matrix.row_step
    return matrix


cdef inline void copy_out(
    Strided answer, ptrdiff_t rows, ptrdiff_t columns, Strided x
) noexcept nogil:
    cdef ptrdiff_t i, j
    if rows * columns <= 16:
        for j in range(columns):
            for i in range(rows):
                (<double*>from_entry(x, i, j).data)[0] = entry(answer, i, j)
    elif x.column_step == sizeof(double):
        read(answer, rows, columns, <double*>x.data, x.row_step // 8)
    else:
        answer.row_step, answer.column_step = answer.column_step, answer.row_step
        read(answer, columns, rows, <double*>x.data, x.column_step // 8)


# Square systems

cdef struct Square:
    Factorization s
    double* block
    double* answer  # row-major; the lockstep kernel writes one for each lane
    const LockstepKernels* lockstep  # NULL, or what to try first
    double* lanes
    double* copies


cdef inline void plan_square(
    Square* square, ptrdiff_t n, ptrdiff_t n_rhs, Arena* arena
) noexcept nogil:
    square.lockstep = lockstep_for(SOLVE, n, n_rhs, 1)
    square.answer = take(arena, n * n_rhs * (1 if square.lockstep == NULL else <int>MOST_LANES))
    if square.lockstep != NULL:
        square.lanes = take(arena, n * (n + n_rhs + 1) * MOST_LANES)
        square.copies = take(arena, n * (n + n_rhs))
    square.s = take_factorization(arena, n)
    square.block = take(arena, block_size(n, n_rhs))


cdef inline const double* packed(
    Strided a, ptrdiff_t rows, ptrdiff_t columns, double* copy
) noexcept nogil:
    if a.data == NULL or (a.row_step == 8 * columns and (a.column_step == 8 or columns == 1)):
        return <double*>a.data
    read(a, rows, columns, copy, columns)
    return copy


cdef inline bint solve_in_lanes(
    const Square* square, ptrdiff_t n, ptrdiff_t n_rhs, Strided a, Strided b
) noexcept nogil:
    """Every lane solves the same system. False if it needs more care."""
    cdef int32_t[MOST_LANES] doubtful
    cdef Lockstep batch = Lockstep(
        square.lockstep.lanes, n, n_rhs, packed(a, n, n, square.copies),
        packed(b, n, n_rhs, square.copies + n * n), 0, 0, square.answer, square.lanes, &doubtful[0],
        0, n, NULL,
    )
    return square.lockstep.eliminate(&batch) == 0


cdef inline int solve_with_care(
    Square* square, ptrdiff_t n, ptrdiff_t n_rhs, Strided a, Strided b
) noexcept nogil:
    cdef Crew alone = Crew(1, 0, NULL)
    cdef factoring.Verdict outcome = factor(&square.s, a, alone)
    cdef bint finite = True
    cdef ptrdiff_t i
    if outcome == factoring.SOLVED:
        outcome = solve_factored(
            &square.s, b, n_rhs, row_major(square.answer, n_rhs), square.block, alone
        )
    if outcome != factoring.SOLVED:
        return SINGULAR if outcome == factoring.SINGULAR else BAD_VALUE
    for i in range(n * n_rhs):
        finite &= isfinite(square.answer[i]) != 0
    return OK if finite else OVERFLOW


cdef int solve_square(
    ptrdiff_t n, ptrdiff_t n_rhs, Strided a, Strided b, Strided x, void* work, size_t work_bytes
) noexcept nogil:
    """A b without data is the identity."""
    cdef Arena arena = arena_at(work)
    cdef Square square
    cdef int status = OK
    if n == 0 or n_rhs == 0:
        return OK
    plan_square(&square, n, n_rhs, &arena)  # which writes nothing there yet
    if work == NULL or work_bytes < arena.used + SLACK:
        return SMALL_WORKSPACE
    if square.lockstep == NULL or not solve_in_lanes(&square, n, n_rhs, a, b):
        status = solve_with_care(&square, n, n_rhs, a, b)
    if status == OK:
        copy_out(row_major(square.answer, n_rhs), n, n_rhs, x)
    return status


cdef size_t solve_work_bytes(ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil:
    cdef Arena arena = Arena(NULL, SLACK)
    cdef Square square
    if not are_sizes(n, n_rhs):
        return 0
    plan_square(&square, n, n_rhs, &arena)
    return arena.used


cdef int solve(
    int layout, ptrdiff_t n, ptrdiff_t n_rhs, const double* a, ptrdiff_t lda, const double* b,
    ptrdiff_t ldb, double* x, ptrdiff_t ldx, void* work, size_t work_bytes,
) noexcept nogil:
    if not (
        are_sizes(n, n_rhs) and is_matrix(layout, a, n, n, lda)
        and is_matrix(layout, b, n, n_rhs, ldb) and is_matrix(layout, x, n, n_rhs, ldx)
    ):
        return BAD_ARGUMENT
    return solve_square(n, n_rhs, laid_out(layout, a, lda), laid_out(layout, b, ldb),
                        laid_out(layout, x, ldx), work, work_bytes)


cdef size_t inv_work_bytes(ptrdiff_t n) noexcept nogil:
    return solve_work_bytes(n, n)


cdef int inv(
    int layout, ptrdiff_t n, const double* a, ptrdiff_t lda, double* x, ptrdiff_t ldx, void* work,
    size_t work_bytes,
) noexcept nogil:
    if not (
        are_sizes(n, n) and is_matrix(layout, a, n, n, lda) and is_matrix(layout, x, n, n, ldx)
    ):
        return BAD_ARGUMENT
    return solve_square(n, n, laid_out(layout, a, lda), row_major(NULL, 0),
                        laid_out(layout, x, ldx), work, work_bytes)


# Least squares

cdef struct Fitting:
    Solver solver
    Block[2] blocks
    int degree
    double* coef  # (n_targets, n_terms)

cdef int[MAX_DEGREE + 1] RISING_POWERS = [power for power in range(MAX_DEGREE + 1)]


cdef void describe(Fitting* f, Design design, ptrdiff_t m, ptrdiff_t n_rhs) noexcept nogil:
    """Everything but where the values are."""
    cdef Data* data = &f.solver.problem.data
    memset(&f.solver, 0, sizeof(Solver))
    f.solver.problem.kernels, f.solver.problem.design = active_kernels(), design
    data.blocks, data.n_blocks = f.blocks, 2
    data.n_inputs, data.n_targets, data.n_rows, data.line_length = design.n_inputs, n_rhs, m, m


cdef void describe_lstsq(
    Fitting* f, ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs, Strided a, Strided b
) noexcept nogil:
    describe(f, Design(COLUMNS, n, n, False, False, NULL, NULL), m, n_rhs)
    f.blocks[0] = double_block(<double*>a.data, n, a.row_step // 8, a.column_step // 8)
    f.blocks[1] = double_block(<double*>b.data, n_rhs, b.row_step // 8, b.column_step // 8)


cdef void describe_polyfit(
    Fitting* f, ptrdiff_t n, ptrdiff_t degree, const double* x, const double* y
) noexcept nogil:
    f.degree = <int>degree
    describe(f, Design(CHEBYSHEV, 1, degree + 1, True, True, &RISING_POWERS[0], &f.degree), n, 1)
    f.blocks[0], f.blocks[1] = double_block(x, 1, 1, 0), double_block(y, 1, 1, 0)


cdef size_t plan_fitting(Fitting* f, Arena arena) noexcept nogil:
    """The bytes that it takes. Only an arena with memory is written to."""
    cdef const Design* design = &f.solver.problem.design
    cdef ptrdiff_t n_targets = f.solver.problem.data.n_targets
    f.coef = take(&arena, n_targets * design.n_terms)
    f.solver.results = plan_results(design.n_inputs, design.n_terms, n_targets, &arena)
    plan_solver(&f.solver, 1, NULL, &arena)
    return arena.used + SLACK


cdef int run_fitting(
    Fitting* f, bint needs_errors, Strided x, double* rss, void* work, size_t work_bytes
) noexcept nogil:
    cdef const Data* data = &f.solver.problem.data
    cdef ptrdiff_t j, p = f.solver.problem.design.n_terms
    cdef survey.Outcome outcome
    cdef double scale, root_scale
    if data.n_rows < p:
        return SINGULAR
    if work == NULL or work_bytes < plan_fitting(f, Arena(NULL, 0)):
        return SMALL_WORKSPACE
    plan_fitting(f, arena_at(work))
    f.solver.needs_errors = needs_errors
    outcome = solve_problem(&f.solver, f.coef)
    if outcome == survey.BAD_VALUE or outcome == survey.OVERFLOW:
        return BAD_VALUE if outcome == survey.BAD_VALUE else OVERFLOW
    if outcome != survey.SOLVED:
        return SINGULAR
    copy_out(laid_out(COLUMN_MAJOR, f.coef, p), p, data.n_targets, x)
    for j in range(data.n_targets if rss != NULL else 0):
        scale = f.solver.results.scaling.scales[data.n_inputs + j]
        root_scale = f.solver.results.scaling.root_scale
        rss[j] = ldexp(f.solver.results.rss[j], -2 * (ilogb(scale) + ilogb(root_scale)))
    return OK


cdef size_t lstsq_work_bytes(ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil:
    cdef Fitting f
    if not (are_rows(m) and n > 0 and are_sizes(n, n_rhs)):
        return 0
    if m < n:
        return SLACK
    describe_lstsq(&f, m, n, n_rhs, row_major(NULL, n), row_major(NULL, n_rhs))
    return plan_fitting(&f, Arena(NULL, 0))


cdef int lstsq(
    int layout, ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs, const double* a, ptrdiff_t lda,
    const double* b, ptrdiff_t ldb, double* x, ptrdiff_t ldx, double* rss, void* work,
    size_t work_bytes,
) noexcept nogil:
    cdef Fitting f
    if not (
        are_rows(m) and n > 0 and are_sizes(n, n_rhs) and is_matrix(layout, a, m, n, lda)
        and is_matrix(layout, b, m, n_rhs, ldb) and is_matrix(layout, x, n, n_rhs, ldx)
    ):
        return BAD_ARGUMENT
    if n_rhs == 0:
        return OK
    describe_lstsq(&f, m, n, n_rhs, laid_out(layout, a, lda), laid_out(layout, b, ldb))
    return run_fitting(&f, False, laid_out(layout, x, ldx), rss, work, work_bytes)


cdef size_t polyfit_work_bytes(ptrdiff_t n, ptrdiff_t degree) noexcept nogil:
    cdef Fitting f
    if not (are_rows(n) and 0 <= degree <= MAX_DEGREE):
        return 0
    describe_polyfit(&f, n, degree, NULL, NULL)
    return plan_fitting(&f, Arena(NULL, 0))


cdef int polyfit(
    ptrdiff_t n, ptrdiff_t degree, const double* x, const double* y, const double* weights,
    double* coef, double* rss, void* work, size_t work_bytes,
) noexcept nogil:
    cdef Fitting f
    if not (are_rows(n) and 0 <= degree <= MAX_DEGREE) or coef == NULL:
        return BAD_ARGUMENT
    if n > 0 and (x == NULL or y == NULL):
        return BAD_ARGUMENT
    describe_polyfit(&f, n, degree, x, y)
    if weights != NULL:
        f.solver.problem.data.weighting = WEIGHTS
        f.solver.problem.data.weights = double_block(weights, 1, 1, 0)
    # Refinement leans on the errors' factor, so the bits are Python's only with it.
    return run_fitting(&f, True, row_major(coef, 1), rss, work, work_bytes)


cdef int polyval(
    ptrdiff_t n, ptrdiff_t degree, const double* coef, const double* x, double* y
) noexcept nogil:
    if n < 0 or degree < 0 or coef == NULL or (n > 0 and (x == NULL or y == NULL)):
        return BAD_ARGUMENT
    lsq_horner(active_isa()).evaluate(coef, degree, x, n, y)
    return OK


cdef lsqcore_api table = lsqcore_api(
    LSQCORE_API_VERSION, 1, message, solve_work_bytes, solve, inv_work_bytes, inv,
    lstsq_work_bytes, lstsq, polyfit_work_bytes, polyfit, polyval,
)
_table = PyCapsule_New(&table, LSQCORE_CAPSULE, NULL)
API_VERSION = LSQCORE_API_VERSION
