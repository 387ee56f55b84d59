"""White's sandwich for each of many members, from one more pass over its rows.

The terms times the root are orthonormal, so the Gram matrix of their scores is well-conditioned
unless the residuals differ hugely in size. Such members are declined.
"""

from libc.math cimport sqrt
from libc.string cimport memset

from lsqcore._core.batch.batch cimport doubles, share_out
from lsqcore._core.batch.fields cimport Field, field_of, of
from lsqcore._core.batch.members cimport Layout, Members, view_member
from lsqcore._core.data.table cimport Block, run_length
from lsqcore._core.linear.tile cimport (
    Problem, Scaling, TermKind, Terms, Tile, clear_unusable, expand, load_rows, plan_tile, weigh,
)
from lsqcore._core.runtime.kernels cimport FactorKernels, Tally, active_kernels
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, interrupted, take, take_bytes

import numpy as np

# The least share of a score's squares that the earlier ones leave, and of a row's own residual
# that its leverage leaves. Either costs its inverse in rounding errors.
cdef double LEAST_SHARE = 1e-4

cdef struct Job:
    const Layout* layout
    Problem problem  # with as many rows as the longest member
    Field basis, scales, offsets, stretches, target_scale, root_scale, beta, root, status
    int leverage_power
    double* out
    unsigned char* declined

cdef struct Room:
    Problem problem
    Tile tile
    Block* blocks
    const double* root  # the last member's
    double* vectors  # -beta, then the root's columns
    Py_ssize_t* lengths  # of those columns, without their last zeros
    double* gram


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil:
    cdef Py_ssize_t m = job.problem.data.n_inputs, p = job.problem.design.n_terms
    room.problem, room.root = job.problem, NULL
    room.problem.scaling = Scaling(take(arena, m + 1), take(arena, m + 1), NULL, 1)
    room.blocks = <Block*>take_bytes(arena, job.problem.data.n_blocks * sizeof(Block))
    room.vectors, room.gram = take(arena, p * (p + 1)), take(arena, p * (p + 4))
    room.lengths = <Py_ssize_t*>take_bytes(arena, p * sizeof(Py_ssize_t))
    plan_tile(&room.problem, arena, &room.tile)


cdef void enter(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    cdef Scaling* scaling = &room.problem.scaling
    cdef Py_ssize_t i, j, m = job.problem.data.n_inputs, p = job.problem.design.n_terms
    cdef const double* beta = of(job.beta, member)
    cdef const double* root = of(job.root, member)
    view_member(job.layout, member, &room.problem.data, room.blocks)
    room.problem.design.basis = <TermKind><int>of(job.basis, member)[0]
    for j in range(m):
        scaling.scales[j] = of(job.scales, member)[j]
        scaling.offsets[j] = of(job.offsets, member)[j]
    scaling.stretches, scaling.root_scale = of(job.stretches, member), of(job.root_scale, member)[0]
    scaling.scales[m], scaling.offsets[m] = of(job.target_scale, member)[0], 0
    for j in range(p):
        room.vectors[j] = -beta[j]
    for j in range(p if root != room.root else 0):
        room.lengths[j] = 0
        for i in range(p):
            room.vectors[(1 + j) * p + i] = root[i * p + j]
            room.lengths[j] = i + 1 if root[i * p + j] != 0 else room.lengths[j]
    room.root = root
    if job.problem.design.has_constant:  # off first, to spare the other terms' digits
        scaling.offsets[m], room.vectors[0] = beta[0], 0
    memset(room.gram, 0, p * (p + 4) * sizeof(double))


cdef bint add_scores(const Job* job, Room* room) noexcept nogil:
    """For the tile's run. False if some row's leverage is close to 1."""
    cdef const Problem* problem = &room.problem
    cdef const FactorKernels* kernels = problem.kernels.factor
    cdef Tile* tile = &room.tile
    cdef Tally tally = Tally(0, 0, 0, 0, 0)
    cdef Py_ssize_t i, j, rows, ld = tile.ld, p = problem.design.n_terms
    cdef double* q = tile.terms + tile.low  # the half of the tile that only precise passes use
    cdef double* slack = tile.spare
    cdef double* residuals = tile.targets
    cdef int n_tight = 0
    load_rows(problem, tile, &tally, True)
    clear_unusable(problem, tile)
    expand(problem, tile)
    rows = tile.rows
    kernels.combine(tile.terms, p, rows, ld, room.vectors, residuals)
    weigh(problem, tile)
    for j in range(p):
        memset(q + j * ld, 0, rows * sizeof(double))
        kernels.combine(tile.terms, room.lengths[j], rows, ld, room.vectors + (1 + j) * p,
                        q + j * ld)
    if job.leverage_power:
        problem.kernels.load.fill(1, rows, slack)
        for j in range(p):
            for i in range(rows):
                slack[i] -= q[j * ld + i] * q[j * ld + i]
        for i in range(rows):
            n_tight += slack[i] < LEAST_SHARE
        if job.leverage_power == 1:
            problem.kernels.load.roots(slack, rows, slack)
        for i in range(rows):
            residuals[i] /= slack[i]
    problem.kernels.load.scale_rows(q, p, rows, ld, residuals)
    kernels.cross(q, p, q, p, rows, ld, room.gram, p + 4, True, NULL)
    return n_tight == 0


cdef bint write_root(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    """root @ L, where L @ L.T is the Gram matrix. Columns past the rank stay zero."""
    cdef Py_ssize_t i, j, t, p = job.problem.design.n_terms, ld = p + 4, rank = 0
    cdef const double* columns = room.vectors + p
    cdef double* gram = room.gram  # row j of L replaces column j
    cdef double* out = job.out + member * p * p
    cdef double total
    for j in range(p):
        rank = j + 1 if room.lengths[j] else rank
    for j in range(rank):
        for i in range(j + 1):
            total = gram[j * ld + i]
            for t in range(i):
                total -= gram[j * ld + t] * gram[i * ld + t]
            if i == j and not 1e280 > total > max(LEAST_SHARE * gram[j * ld + j], 1e-280):
                return False
            gram[j * ld + i] = sqrt(total) if i == j else total / gram[i * ld + i]
    for j in range(rank):
        for i in range(room.lengths[j]):
            total = columns[j * p + i]
            for t in range(j + 1):
                out[i * p + t] += total * gram[j * ld + t]
    return True


cdef void fill_members(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                       Watch* watch) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Arena arena = arena_at(scratch)
    cdef Py_ssize_t member, n
    cdef bint is_sound
    cdef Room room
    plan(job, &arena, &room)
    for member in range(first, stop):
        if of(job.status, member)[0] != 0:
            continue
        enter(job, &room, member)
        room.tile.run.start, n, is_sound = 0, room.problem.data.n_rows, True
        while is_sound and room.tile.run.start < n and not interrupted(watch, 0, 500):
            room.tile.run.count = run_length(&room.problem.data, room.tile.run.start, n,
                                             room.tile.capacity)
            is_sound = add_scores(job, &room)
            room.tile.run.start += room.tile.run.count
        job.declined[member] = not (is_sound and write_root(job, &room, member))


def sandwich_roots(Members members not None, Terms terms not None, solution, int leverage_power):
    """For a row of members with square roots: the sandwich's, in the units of the scaled
    residuals; and which members are declined. Those, and any with a status, get zeros.
    """
    cdef Py_ssize_t p = terms.design.n_terms, count = members.count
    cdef Arena arena = Arena(NULL, 0)
    cdef Room measured
    cdef Job job
    members, batch, own, owners = members.indexed(), (count,), (terms.design.n_inputs,), []
    job.layout, job.leverage_power = &members.layout, leverage_power
    job.problem.kernels, job.problem.design = active_kernels(), terms.design
    job.problem.data = members.layout.data
    job.problem.data.n_targets = 1
    job.problem.data.n_rows = job.problem.data.line_length = max(members.most_rows, 1)
    job.basis = field_of(solution.basis, batch, (), owners)
    job.scales = field_of(solution.scales, batch, own, owners)
    job.offsets = field_of(solution.offsets, batch, own, owners)
    job.stretches = field_of(solution.stretches, batch, own, owners)
    job.target_scale = field_of(solution.target_scale, batch, (), owners)
    job.root_scale = field_of(solution.root_scale, batch, (), owners)
    job.beta = field_of(solution.beta, batch, (p,), owners)
    job.root = field_of(solution.root, batch, (p, p), owners)
    job.status = field_of(solution.status, batch, (), owners)
    roots, declined = np.zeros((count, p, p)), np.zeros(count + 1, bool)
    cdef unsigned char[::1] flags = declined.view(np.uint8)
    job.out, job.declined = doubles(roots), &flags[0]
    plan(&job, &arena, &measured)
    rows = float(np.sum(np.broadcast_to(solution.nobs, batch)))
    share_out(fill_members, &job, count, 200 * count + rows * (1 + p + 0.1 * p * p), arena.used)
    return roots, declined[:count]
