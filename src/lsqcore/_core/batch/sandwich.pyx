"""A sandwich for each of many members, from one more pass over its rows.

The terms times the root are orthonormal, so the Gram matrix of their scores is well-conditioned
unless the residuals differ hugely in size. Such members are declined. Sums of scores, by cluster or
over windows, may have any rank, and get Householder's factor.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy, memset

from lsqcore._core.batch.batch cimport doubles, share_out
from lsqcore._core.batch.fields cimport Field, field_of, of
from lsqcore._core.batch.members cimport Layout, Members, rows_of, view_member
from lsqcore._core.data.table cimport Block, run_length
from lsqcore._core.linear.tile cimport (
    Problem, Scaling, TermKind, Terms, Tile, clear_unusable, expand, load_rows, plan_tile, weigh,
)
from lsqcore._core.linear.triangle cimport triangle_at, triangle_ld, triangle_size
from lsqcore._core.runtime.kernels cimport FactorKernels, Tally, Triangle, active_kernels, aligned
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
    Field lags  # NULL unless scores are summed over windows
    const int32_t* clusters  # for each of the table's rows; NULL unless they are summed by these
    Py_ssize_t n_labels
    Py_ssize_t ld  # of Room.sums; 0 if scores are not summed
    Py_ssize_t* n_sums
    double* out
    unsigned char* declined

cdef struct Room:
    Problem problem
    Tile tile
    Block* blocks
    const double* root  # the last member's
    double* vectors  # -beta, then the root's columns
    Py_ssize_t* lengths  # of those columns, without their last zeros
    Triangle gram
    double* sums  # a column for each term, and then three of scratch
    Py_ssize_t n_sums
    uint32_t* places  # where each label has its sums, if `labels` there agrees
    int32_t* labels


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil:
    cdef Py_ssize_t m = job.problem.data.n_inputs, p = job.problem.design.n_terms
    room.problem, room.root = job.problem, NULL
    room.problem.scaling = Scaling(take(arena, m + 1), take(arena, m + 1), NULL, 1)
    room.blocks = <Block*>take_bytes(arena, job.problem.data.n_blocks * sizeof(Block))
    room.vectors = take(arena, p * (p + 1))
    room.gram = triangle_at(take(arena, triangle_size(p, 0)), p, 0)
    room.sums = take(arena, (p + 3) * job.ld)
    room.places = <uint32_t*>take_bytes(arena, job.n_labels * sizeof(uint32_t))
    room.labels = <int32_t*>take_bytes(arena, job.ld * sizeof(int32_t))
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
    memset(room.gram.r, 0, triangle_size(p, 0) * sizeof(double))
    room.n_sums = 0


cdef void sum_by_cluster(const Job* job, Room* room, const double* scores,
                         Py_ssize_t member) noexcept nogil:
    cdef const Tile* tile = &room.tile
    cdef const Py_ssize_t* index = job.layout.data.index
    cdef Py_ssize_t i, j, place, first = rows_of(job.layout, member).start + tile.run.start
    cdef int32_t label
    for i in range(tile.run.count):
        label = job.clusters[first + i if index == NULL else index[first + i]]
        if not (tile.weights[i] > 0 and 0 <= label < job.n_labels):
            continue
        place = room.places[label]
        if not (place < room.n_sums and room.labels[place] == label):
            place = room.places[label] = room.n_sums
            room.labels[place], room.n_sums = label, place + 1
            for j in range(room.gram.p):
                room.sums[j * job.ld + place] = 0
        for j in range(room.gram.p):
            room.sums[j * job.ld + place] += scores[j * tile.ld + i]


cdef void keep_scores(const Job* job, Room* room, const double* scores) noexcept nogil:
    """Those of the usable rows."""
    cdef const Tile* tile = &room.tile
    cdef Py_ssize_t i, j, count = 0
    cdef double* kept
    for j in range(room.gram.p):
        kept, count = room.sums + j * job.ld + room.n_sums, 0
        if tile.ones >= 0:
            count = tile.run.count
            memcpy(kept, scores + j * tile.ld, count * sizeof(double))
        for i in range(tile.run.count if tile.ones < 0 else 0):
            kept[count] = scores[j * tile.ld + i]
            count += tile.weights[i] > 0
    room.n_sums += count


cdef void sum_windows(const Job* job, Room* room, Py_ssize_t lags) noexcept nogil:
    """Over each lags + 1 scores, with the windows that overhang an end.

    A window is whole blocks and a rest, so that nothing is subtracted and no sum is long.
    """
    cdef const FactorKernels* kernels = room.problem.kernels.factor
    cdef Py_ssize_t j, n = room.n_sums, rows = aligned(n + lags), reach = aligned(rows + lags)
    cdef Py_ssize_t block = <Py_ssize_t>sqrt(lags + 1), n_blocks = (lags + 1) // block
    cdef double* scores = room.sums + room.gram.p * job.ld
    cdef double* blocks = scores + job.ld
    cdef double* ones = blocks + job.ld
    cdef double* sums
    room.problem.kernels.load.fill(1, n_blocks, ones)
    memset(scores, 0, (reach + block) * sizeof(double))
    for j in range(room.gram.p):
        sums = room.sums + j * job.ld
        memcpy(scores + lags, sums, n * sizeof(double))
        memset(blocks, 0, reach * sizeof(double))
        memset(sums, 0, rows * sizeof(double))
        kernels.combine(scores, block, reach, 1, ones, blocks)
        kernels.combine(blocks, n_blocks, rows, block, ones, sums)
        kernels.combine(scores + block * n_blocks, lags + 1 - block * n_blocks, rows, 1, ones, sums)
    room.n_sums = n + lags


cdef bint add_scores(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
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
    if job.clusters != NULL:
        sum_by_cluster(job, room, q, member)
    elif job.lags.first != NULL:
        keep_scores(job, room, q)
    else:
        kernels.cross(q, p, q, p, rows, ld, room.gram.r, room.gram.ld, True, NULL)
    return n_tight == 0


cdef bint factor_gram(Room* room) noexcept nogil:
    """Cholesky's, of the root's columns that are not zero."""
    cdef Py_ssize_t i, j, t, ld = room.gram.ld, rank = 0
    cdef double* gram = room.gram.r
    cdef double total
    for j in range(room.gram.p):
        rank = j + 1 if room.lengths[j] else rank
    for j in range(rank):
        for i in range(j + 1):
            total = gram[j * ld + i]
            for t in range(i):
                total -= gram[j * ld + t] * gram[i * ld + t]
            if i == j and not 1e280 > total > max(LEAST_SHARE * gram[j * ld + j], 1e-280):
                return False
            gram[j * ld + i] = sqrt(total) if i == j else total / gram[i * ld + i]
    return True


cdef bint factor_sums(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    cdef Py_ssize_t j, rows
    if job.lags.first != NULL:
        sum_windows(job, room, <Py_ssize_t>of(job.lags, member)[0])
    job.n_sums[member], rows = room.n_sums, aligned(room.n_sums)
    for j in range(room.gram.p):
        memset(room.sums + j * job.ld + room.n_sums, 0, (rows - room.n_sums) * sizeof(double))
    room.problem.kernels.factor.householder(room.sums, rows, job.ld, &room.gram, NULL)
    return 1e-100 < room.gram.r[0] < 1e100


cdef void write_root(const Job* job, const Room* room, Py_ssize_t member) noexcept nogil:
    """root @ R.T, for the filling's factor R. Columns past the rank stay zero."""
    cdef Py_ssize_t i, j, t, p = room.gram.p
    cdef double* out = job.out + member * p * p
    cdef double entry
    for j in range(p):
        for i in range(room.lengths[j]):
            entry = room.vectors[(1 + j) * p + i]
            for t in range(j + 1):
                out[i * p + t] += entry * room.gram.r[j * room.gram.ld + t]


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
            is_sound = add_scores(job, &room, member)
            room.tile.run.start += room.tile.run.count
        if is_sound and (factor_sums(job, &room, member) if job.ld else factor_gram(&room)):
            write_root(job, &room, member)
        else:
            job.declined[member] = True


def sandwich_roots(Members members not None, Terms terms not None, solution, int leverage_power=0,
                   lags=None, const int32_t[::1] clusters=None, Py_ssize_t n_labels=0):
    """For a row of members with square roots: the sandwich's, in the units of the scaled
    residuals; which members are declined; and how many sums of scores each has.

    Members that are declined, or have a status, get zeros. Scores are summed over each member's
    `lags` + 1 usable rows, or by `clusters`, which are below `n_labels` in every usable row.
    """
    cdef Py_ssize_t p = terms.design.n_terms, count = members.count
    cdef Arena arena = Arena(NULL, 0)
    cdef Room measured
    cdef Job job
    memset(&job, 0, sizeof(Job))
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
    cdef Py_ssize_t[::1] counts = np.zeros(count + 1, np.intp)
    job.n_sums = &counts[0]
    if clusters is not None:
        if clusters.shape[0] != members.table.n_rows:
            raise ValueError("needs a cluster for each row")
        job.clusters, job.n_labels = &clusters[0], n_labels
        job.ld = triangle_ld(min(members.most_rows, n_labels) + 1)
    elif lags is not None:
        job.lags = field_of(lags, batch, (), owners)
        job.ld = triangle_ld(members.most_rows + 3 * <Py_ssize_t>np.max(lags) + 24)
    plan(&job, &arena, &measured)
    nobs = solution.nobs
    rows = float(nobs.sum() if isinstance(nobs, np.ndarray) else nobs * count)
    share_out(fill_members, &job, count, 200 * count + rows * (1 + p + 0.1 * p * p), arena.used)
    return roots, declined[:count], counts.base[:count]
