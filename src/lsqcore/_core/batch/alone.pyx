"""Fits members one at a time with the single solver: the long ones, and the hard ones."""

from libc.string cimport memcpy

from lsqcore._core.runtime.kernels cimport active_kernels
from lsqcore._core.linear.reduce cimport HOUSEHOLDER, row_cost
from lsqcore._core.linear.solver cimport Solver, plan_results, plan_solver, solve
from lsqcore._core.linear.survey cimport (
    BAD_VALUE, DEFICIENT, INTERRUPTED, NO_ROWS, SOLVED, Outcome,
)
from lsqcore._core.data.table cimport Block
from lsqcore._core.linear.tile cimport Problem, Terms
from lsqcore._core.batch.batch cimport (
    LSQ_ALONE, LSQ_NOT_FINITE, LSQ_RANK_DEFICIENT, LSQ_TOO_FEW_ROWS, Batch, Records, doubles,
    share_out,
)
from lsqcore._core.batch.members cimport Layout, Members, rows_of, view_member
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, take_bytes

cdef struct Job:
    const Layout* layout
    const Py_ssize_t* chosen
    Problem problem  # with as many rows as the longest chosen member
    const Records* records
    double* scalings
    bint met_bad_value


cdef Block* plan(const Job* job, Solver* solver, Watch* watch, Arena* arena) noexcept nogil:
    cdef const Problem* problem = &job.problem
    solver.problem = problem[0]
    solver.results = plan_results(problem.data.n_inputs, problem.design.n_terms, 1, arena)
    plan_solver(solver, 1, watch, arena)
    return <Block*>take_bytes(arena, problem.data.n_blocks * sizeof(Block))


cdef void record(const Job* job, const Solver* solver, Outcome outcome,
                 Py_ssize_t member) noexcept nogil:
    cdef const Records* records = job.records
    cdef Py_ssize_t j, p = records.p, m = solver.problem.data.n_inputs
    cdef double* own = records.own + member * records.own_width
    cdef double* sums = records.sums + member * (p + 2)
    cdef double* scaling = job.scalings + member * (3 + 3 * m)
    records.routes[member] = LSQ_ALONE
    own[0] = 0 if outcome == NO_ROWS else solver.tally.count
    if own[0] < records.fewest_rows or member < records.n_filling:
        records.status[member] = LSQ_TOO_FEW_ROWS
    elif outcome != SOLVED:
        records.status[member] = LSQ_RANK_DEFICIENT if outcome == DEFICIENT else LSQ_NOT_FINITE
    if records.status[member]:
        return
    if records.weighted:
        own[1], own[2] = solver.tally.sum, solver.tally.log_sum
    own += 1 + 2 * records.weighted
    for j in range(p):
        memcpy(own, solver.results.root + j * solver.triangle.ld + j, (p - j) * sizeof(double))
        own += p - j
    sums[0], sums[1] = solver.results.rss[0], solver.results.tss[0]
    memcpy(sums + 2, solver.results.beta, p * sizeof(double))
    scaling[0], scaling[1] = <int>solver.problem.design.basis, solver.results.scaling.scales[m]
    scaling[2] = solver.results.scaling.root_scale
    for j in range(m):
        scaling[3 + j] = solver.results.scaling.scales[j]
        scaling[3 + m + j] = solver.results.scaling.offsets[j]
        scaling[3 + 2 * m + j] = solver.results.scaling.stretches[j]


cdef void solve_members(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                        Watch* watch) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Arena arena = arena_at(scratch)
    cdef Solver solver
    cdef Block* blocks = plan(job, &solver, watch, &arena)
    cdef Outcome outcome
    cdef Py_ssize_t i, member
    for i in range(first, stop):
        member, outcome = job.chosen[i], NO_ROWS
        view_member(job.layout, member, &solver.problem.data, blocks)
        solver.problem.design = job.problem.design
        if solver.problem.data.n_rows:
            outcome = solve(&solver, job.records.coef + member * job.records.p)
        if outcome == BAD_VALUE:
            job.met_bad_value = True
        elif outcome == INTERRUPTED:
            return
        else:
            record(job, &solver, outcome, member)


def solve_alone(Members members not None, Terms terms not None, Batch batch not None,
                const Py_ssize_t[::1] chosen not None):
    """Fit the chosen members. False if some hold a bad value: those stay pending."""
    cdef Arena arena = Arena(NULL, 0)
    cdef Py_ssize_t i, length, rows = 0, longest = 1, count = chosen.shape[0]
    cdef Solver measured
    cdef Job job
    if count == 0:
        return True
    members = members.indexed()
    job.layout, job.chosen, job.records = &members.layout, &chosen[0], &batch.records
    job.scalings, job.met_bad_value = doubles(batch.scalings), False
    for i in range(count):
        length = rows_of(job.layout, chosen[i]).stop - rows_of(job.layout, chosen[i]).start
        rows, longest = rows + length, max(longest, length)
    job.problem.kernels, job.problem.design = active_kernels(), terms.design
    job.problem.data = members.layout.data
    job.problem.data.n_targets = 1
    job.problem.data.n_rows = job.problem.data.line_length = longest
    plan(&job, &measured, NULL, &arena)
    share_out(solve_members, &job, count,
              2000 * count + 3 * rows * row_cost(&job.problem, HOUSEHOLDER), arena.used)
    return not job.met_bad_value
