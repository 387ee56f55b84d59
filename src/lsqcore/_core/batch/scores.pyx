"""A member's scores: their Gram matrix, or the factor of their sums by cluster or over windows."""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.batch.fields cimport of
from lsqcore._core.batch.fitted cimport enter_member, next_tile, plan_member, table_row
from lsqcore._core.linear.tile cimport Problem, Tile, weigh
from lsqcore._core.linear.triangle cimport triangle_at, triangle_size
from lsqcore._core.runtime.kernels cimport FactorKernels, aligned
from lsqcore._core.runtime.machine cimport interrupted, take, take_bytes

# The least share of a row's residual that its leverage leaves. Rounding grows by its inverse.
cdef double LEAST_SHARE = 1e-4


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil:
    cdef Py_ssize_t p = job.fitted.longest.design.n_terms
    room.root, room.columns = NULL, take(arena, p * p)
    room.gram = triangle_at(take(arena, triangle_size(p, 0)), p, 0)
    room.filling = take(arena, p * (p + 1) // 2 * (LANES if job.width else 1))
    room.sums = take(arena, (p + 3) * job.ld)
    room.places = <uint32_t*>take_bytes(arena, job.n_labels * sizeof(uint32_t))
    room.labels = <int32_t*>take_bytes(arena, job.ld * sizeof(int32_t))
    room.lengths = <Py_ssize_t*>take_bytes(arena, p * sizeof(Py_ssize_t))
    plan_member(&job.fitted, arena, &room.member)


cdef void enter(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    cdef Py_ssize_t i, j, p = room.gram.p
    cdef const double* root = of(job.root, member)
    enter_member(&job.fitted, member, &room.member)
    for j in range(p if root != room.root else 0):
        room.lengths[j] = 0
        for i in range(p):
            room.columns[j * p + i] = root[i * p + j]
            room.lengths[j] = i + 1 if root[i * p + j] != 0 else room.lengths[j]
    room.root, room.n_sums = root, 0
    memset(room.gram.r, 0, triangle_size(p, 0) * sizeof(double))


cdef void sum_by_cluster(const Job* job, Room* room, const double* scores) noexcept nogil:
    cdef const Tile* tile = &room.member.tile
    cdef Py_ssize_t i, j, place
    cdef int32_t label
    for i in range(tile.run.count):
        label = job.clusters[table_row(&job.fitted, &room.member, i)]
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
    cdef const Tile* tile = &room.member.tile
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
    cdef const FactorKernels* kernels = room.member.problem.kernels.factor
    cdef Py_ssize_t j, n = room.n_sums, rows = aligned(n + lags), reach = aligned(rows + lags)
    cdef Py_ssize_t block = <Py_ssize_t>sqrt(lags + 1), n_blocks = (lags + 1) // block
    cdef double* scores = room.sums + room.gram.p * job.ld
    cdef double* blocks = scores + job.ld
    cdef double* ones = blocks + job.ld
    cdef double* sums
    room.member.problem.kernels.load.fill(1, n_blocks, ones)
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


cdef const double* find_scores(const Job* job, Room* room) noexcept nogil:
    """For the tile's rows. NULL if some row's leverage is close to 1."""
    cdef const Problem* problem = &room.member.problem
    cdef Tile* tile = &room.member.tile
    cdef Py_ssize_t i, j, rows = tile.rows, ld = tile.ld, p = room.gram.p
    cdef double* q = tile.terms + tile.low  # the half of the tile that only precise passes use
    cdef double* slack = tile.spare
    cdef double* residuals = tile.targets
    cdef int n_tight = 0
    weigh(problem, tile)
    for j in range(p):
        memset(q + j * ld, 0, rows * sizeof(double))
        problem.kernels.factor.combine(tile.terms, room.lengths[j], rows, ld, room.columns + j * p,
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
    return NULL if n_tight else q


cdef bint add_scores(const Job* job, Room* room, Watch* watch) noexcept nogil:
    """Those of all the member's rows. False if it is declined."""
    cdef const Tile* tile = &room.member.tile
    cdef const double* scores
    cdef Py_ssize_t p = room.gram.p
    while next_tile(&room.member):
        scores = find_scores(job, room)
        if scores == NULL or interrupted(watch, 0, 500):
            return False
        if job.clusters != NULL:
            sum_by_cluster(job, room, scores)
        elif job.lags.first != NULL:
            keep_scores(job, room, scores)
        else:
            room.member.problem.kernels.factor.cross(scores, p, scores, p, tile.rows, tile.ld,
                                                     room.gram.r, room.gram.ld, True, NULL)
    return True


cdef bint factor_sums(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    cdef Py_ssize_t j, rows
    if job.lags.first != NULL:
        if of(job.lags, member)[0] >= room.n_sums:
            return False
        sum_windows(job, room, <Py_ssize_t>of(job.lags, member)[0])
    job.n_sums[member], rows = room.n_sums, aligned(room.n_sums)
    for j in range(room.gram.p):
        memset(room.sums + j * job.ld + room.n_sums, 0, (rows - room.n_sums) * sizeof(double))
    room.member.problem.kernels.factor.householder(room.sums, rows, job.ld, &room.gram, NULL)
    return 1e-100 < room.gram.r[0] < 1e100
