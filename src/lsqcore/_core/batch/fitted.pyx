from lsqcore._core.batch.fields cimport field_of, of
from lsqcore._core.batch.members cimport rows_of, view_member
from lsqcore._core.data.table cimport run_length
from lsqcore._core.linear.tile cimport (
    Scaling, TermKind, clear_unusable, expand, load_rows, plan_tile,
)
from lsqcore._core.runtime.kernels cimport Tally, active_kernels
from lsqcore._core.runtime.machine cimport take, take_bytes


cdef Fitted fitted_of(Members members, Terms terms, solution, list owners) except *:
    """For a row of members. `owners` keeps the memory."""
    cdef Fitted fitted
    members, batch, own = members.indexed(), (members.count,), (terms.design.n_inputs,)
    owners.append(members)
    fitted.layout = &members.layout
    fitted.longest.kernels, fitted.longest.design = active_kernels(), terms.design
    fitted.longest.data = members.layout.data
    fitted.longest.data.n_targets = 1
    fitted.longest.data.n_rows = fitted.longest.data.line_length = max(members.most_rows, 1)
    fitted.basis = field_of(solution.basis, batch, (), owners)
    fitted.scales = field_of(solution.scales, batch, own, owners)
    fitted.offsets = field_of(solution.offsets, batch, own, owners)
    fitted.stretches = field_of(solution.stretches, batch, own, owners)
    fitted.target_scale = field_of(solution.target_scale, batch, (), owners)
    fitted.root_scale = field_of(solution.root_scale, batch, (), owners)
    fitted.beta = field_of(solution.beta, batch, (terms.design.n_terms,), owners)
    fitted.status = field_of(solution.status, batch, (), owners)
    return fitted


cdef void plan_member(const Fitted* fitted, Arena* arena, Member* member) noexcept nogil:
    cdef Py_ssize_t m = fitted.longest.data.n_inputs
    member.problem = fitted.longest
    member.problem.scaling = Scaling(take(arena, m + 1), take(arena, m + 1), NULL, 1)
    member.blocks = <Block*>take_bytes(arena, fitted.longest.data.n_blocks * sizeof(Block))
    member.against = take(arena, fitted.longest.design.n_terms)
    plan_tile(&member.problem, arena, &member.tile)


cdef void enter_member(const Fitted* fitted, Py_ssize_t number, Member* member) noexcept nogil:
    cdef Scaling* scaling = &member.problem.scaling
    cdef Py_ssize_t j, m = fitted.longest.data.n_inputs
    cdef const double* beta = of(fitted.beta, number)
    view_member(fitted.layout, number, &member.problem.data, member.blocks)
    member.number, member.first_row = number, rows_of(fitted.layout, number).start
    member.tile.run.start = member.tile.run.count = 0
    member.problem.design.basis = <TermKind><int>of(fitted.basis, number)[0]
    for j in range(m):
        scaling.scales[j] = of(fitted.scales, number)[j]
        scaling.offsets[j] = of(fitted.offsets, number)[j]
    scaling.stretches = of(fitted.stretches, number)
    scaling.root_scale = of(fitted.root_scale, number)[0]
    scaling.scales[m], scaling.offsets[m] = of(fitted.target_scale, number)[0], 0
    for j in range(fitted.longest.design.n_terms):
        member.against[j] = -beta[j]
    if fitted.longest.design.has_constant:  # off first, to spare the other terms' digits
        scaling.offsets[m], member.against[0] = beta[0], 0


cdef bint next_tile(Member* member) noexcept nogil:
    """Loads unweighted terms, with the residuals as the target. False after the last row."""
    cdef const Problem* problem = &member.problem
    cdef Tile* tile = &member.tile
    cdef Tally tally = Tally(0, 0, 0, 0, 0)
    tile.run.start += tile.run.count
    if tile.run.start >= problem.data.n_rows:
        return False
    tile.run.count = run_length(&problem.data, tile.run.start, problem.data.n_rows, tile.capacity)
    load_rows(problem, tile, &tally, True)
    clear_unusable(problem, tile)
    expand(problem, tile)
    problem.kernels.factor.combine(tile.terms, problem.design.n_terms, tile.rows, tile.ld,
                                   member.against, tile.targets)
    return True
