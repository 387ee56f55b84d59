"""Least squares on columns, polynomials and surfaces."""

from libc.math cimport NAN, ilogb, ldexp, sqrt
from libc.string cimport memset

from lsqcore._core.data.table cimport WEIGHTS, Data, double_block
from lsqcore._core.direct.answers cimport (
    BAD_VALUE, OK, OVERFLOW, SINGULAR, SLACK, SMALL_WORKSPACE, copy_out,
)
from lsqcore._core.elimination.strided cimport row_major, transposed
from lsqcore._core.linear cimport survey
from lsqcore._core.linear.solver cimport Results, plan_results, plan_solver, solve
from lsqcore._core.linear.tile cimport CHEBYSHEV, COLUMNS, Design
from lsqcore._core.linear.triangle cimport triangle_ld
from lsqcore._core.runtime.kernels cimport active_kernels
from lsqcore._core.runtime.machine cimport arena_at, take, take_bytes


cdef void describe(Fitting* f, Design design, ptrdiff_t m, ptrdiff_t n_rhs, ptrdiff_t n_blocks,
                   const double* weights) noexcept nogil:
    """Everything but where the values are."""
    cdef Data* data = &f.solver.problem.data
    memset(&f.solver, 0, sizeof(Solver))
    f.solver.problem.kernels, f.solver.problem.design = active_kernels(), design
    data.blocks, data.n_blocks = f.blocks, n_blocks
    data.n_inputs, data.n_targets, data.n_rows, data.line_length = design.n_inputs, n_rhs, m, m
    if weights != NULL:
        data.weighting, data.weights = WEIGHTS, double_block(weights, 1, 1, 0)


cdef void describe_columns(Fitting* f, ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs, Strided a,
                           Strided b, const double* weights) noexcept nogil:
    describe(f, Design(COLUMNS, n, n, False, False, NULL, NULL), m, n_rhs, 2, weights)
    f.blocks[0] = double_block(<double*>a.data, n, a.row_step // 8, a.column_step // 8)
    f.blocks[1] = double_block(<double*>b.data, n_rhs, b.row_step // 8, b.column_step // 8)


cdef void describe_polynomial(Fitting* f, ptrdiff_t m, int n_inputs, ptrdiff_t degree,
                              const double** columns, const double* weights) noexcept nogil:
    cdef ptrdiff_t i, p = degree + 1 if n_inputs == 1 else (degree + 1) * (degree + 2) // 2
    f.degrees[0] = f.degrees[1] = <int>degree
    describe(f, Design(CHEBYSHEV, n_inputs, p, True, True, NULL, &f.degrees[0]), m, 1,
             n_inputs + 1, weights)
    for i in range(n_inputs + 1):
        f.blocks[i] = double_block(columns[i], 1, 1, 0)


cdef void list_powers(int* powers, ptrdiff_t n_inputs, int degree) noexcept nogil:
    """By total degree, then by the power of the second input."""
    cdef int total, second
    for total in range(degree + 1):
        for second in range(1 if n_inputs == 1 else total + 1):
            powers[n_inputs - 1] = second
            powers[0] = total - second
            powers += n_inputs


cdef void plan_fitting(Fitting* f, int threads, Watch* watch, Arena* arena) noexcept nogil:
    cdef Design* design = &f.solver.problem.design
    cdef ptrdiff_t n_targets = f.solver.problem.data.n_targets
    if design.basis != COLUMNS:
        f.powers = <int*>take_bytes(arena, design.n_terms * design.n_inputs * sizeof(int))
        design.powers = f.powers
        if f.powers != NULL:
            list_powers(f.powers, design.n_inputs, f.degrees[0])
    f.coef = take(arena, n_targets * design.n_terms)
    f.solver.results = plan_results(design.n_inputs, design.n_terms, n_targets, arena)
    plan_solver(&f.solver, threads, watch, arena)


cdef size_t fitting_work_bytes(Fitting* f) noexcept nogil:
    cdef Arena arena = Arena(NULL, SLACK)
    if f.solver.problem.data.n_rows >= f.solver.problem.design.n_terms:
        plan_fitting(f, 1, NULL, &arena)
    return arena.used


cdef void write_errors(const Solver* solver, double* errors) noexcept nogil:
    cdef const Results* found = &solver.results
    cdef ptrdiff_t j, p = solver.triangle.p, ld = triangle_ld(p)
    cdef double dof = solver.tally.count - p
    cdef double noise = sqrt(found.rss[0] / dof) if dof > 0 else NAN
    cdef const double* row
    for j in range(p):
        row = found.root + j * ld
        errors[j] = ldexp(noise * sqrt(solver.problem.kernels.factor.dot(row, row, ld)),
                          ilogb(found.scaling.scales[j]) - ilogb(found.scaling.scales[p]))


cdef Status run_fitting(Fitting* f, Strided x, double* errors, double* rss, void* work,
                        size_t work_bytes) noexcept nogil:
    cdef const Data* data = &f.solver.problem.data
    cdef ptrdiff_t j, p = f.solver.problem.design.n_terms
    cdef Arena arena = arena_at(work)
    cdef survey.Outcome outcome
    cdef double scale, root_scale
    if data.n_rows < p:
        return SINGULAR
    if work == NULL or work_bytes < fitting_work_bytes(f):
        return SMALL_WORKSPACE
    plan_fitting(f, 1, NULL, &arena)
    # Refinement leans on the errors' factor, so a polynomial's bits are Python's only with it.
    f.solver.needs_errors = errors != NULL or f.solver.problem.design.basis != COLUMNS
    outcome = solve(&f.solver, f.coef)
    if outcome == survey.BAD_VALUE or outcome == survey.OVERFLOW:
        return BAD_VALUE if outcome == survey.BAD_VALUE else OVERFLOW
    if outcome != survey.SOLVED:
        return SINGULAR
    copy_out(transposed(row_major(f.coef, p)), p, data.n_targets, x)
    if errors != NULL:
        write_errors(&f.solver, errors)
    for j in range(data.n_targets if rss != NULL else 0):
        scale = f.solver.results.scaling.scales[data.n_inputs + j]
        root_scale = f.solver.results.scaling.root_scale
        rss[j] = ldexp(f.solver.results.rss[j], -2 * (ilogb(scale) + ilogb(root_scale)))
    return OK
