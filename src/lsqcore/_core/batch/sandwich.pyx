"""A sandwich for each of many members, from one more pass over its rows.

The terms times the root are orthonormal, so the Gram matrix of their scores is well-conditioned
unless the residuals differ hugely in size. Such members are declined. Sums of scores, by cluster or
over windows, may have any rank, and get Householder's factor.
"""

cimport numpy as cnp
from libc.math cimport NAN, isfinite, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from lsqcore._core.batch.batch cimport doubles, new_arena, share_out
from lsqcore._core.batch.fields cimport field_of, of
from lsqcore._core.batch.fitted cimport Fitted, fitted_of, next_tile
from lsqcore._core.batch.members cimport SERIES, Members
from lsqcore._core.batch.scores cimport (
    LANES, Job, Room, add_scores, enter, factor_sums, find_scores, plan,
)
from lsqcore._core.batch.series cimport turned
from lsqcore._core.data.table cimport SIGMAS, STAGING, Block, Data, Run, load_block
from lsqcore._core.linear.products cimport Combination, combine
from lsqcore._core.linear.tile cimport Terms, Tile
from lsqcore._core.linear.triangle cimport triangle_ld
from lsqcore._core.runtime.kernels cimport Kernels, aligned
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, take

import numpy as np

cnp.import_array()

# The least share of a score's squares that the earlier ones leave. Rounding grows by its inverse.
cdef double LEAST_SHARE = 1e-4

cdef enum:
    # Series that share their terms go side by side, in panels that fit the first cache.
    PANEL_SERIES = 256
    PANEL_VALUES = 4224
    MOST_PRODUCTS = 1 << 20

cdef struct Panel:
    Py_ssize_t ld  # of the next four, whose rows have a value for each series
    double* residuals
    double* against
    double* target_scales
    double* fillings
    double* units  # ones, then zeros
    Run run


cdef inline double* entry_of(const Room* room, Py_ssize_t i, Py_ssize_t j,
                             const int lanes) noexcept nogil:
    return room.filling + (j * (j + 1) // 2 + i) * lanes


cdef void pack_filling(Room* room) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(room.gram.p):
        memcpy(entry_of(room, 0, j, 1), room.gram.r + j * room.gram.ld, (j + 1) * sizeof(double))


cdef inline unsigned factor_fillings(Room* room, const int lanes) noexcept nogil:
    """Cholesky's, of the root's columns that are not zero. A bit for each lane that fails."""
    cdef Py_ssize_t i, j, t, rank = 0
    cdef double[LANES] total
    cdef double* entry
    cdef unsigned failed = 0
    cdef int lane
    for j in range(room.gram.p):
        rank = j + 1 if room.lengths[j] else rank
    for j in range(rank):
        for i in range(j + 1):
            entry = entry_of(room, i, j, lanes)
            memcpy(total, entry, lanes * sizeof(double))
            for t in range(i):
                for lane in range(lanes):
                    total[lane] -= (entry_of(room, t, j, lanes)[lane]
                                    * entry_of(room, t, i, lanes)[lane])
            for lane in range(lanes if i < j else 0):
                total[lane] /= entry_of(room, i, i, lanes)[lane]
            for lane in range(lanes if i == j else 0):
                if not 1e280 > total[lane] > max(LEAST_SHARE * entry[lane], 1e-280):
                    failed |= 1U << lane
            for lane in range(lanes if i == j else 0):
                total[lane] = sqrt(total[lane])
            memcpy(entry, total, lanes * sizeof(double))
    return failed


cdef double size_of(const Job* job, Py_ssize_t member) noexcept nogil:
    """The correction for few rows, over the noise that the errors of any root are scaled by."""
    cdef double n = of(job.nobs, member)[0], dof = n - of(job.rank, member)[0]
    cdef double count = job.n_sums[member], correction = n / dof if job.corrects_dof else 1
    if job.clusters != NULL:
        correction = count / (count - 1) * (n - 1) / (dof + of(job.nested_rank, member)[0])
    elif job.lags.first != NULL:
        correction /= of(job.lags, member)[0] + 1
    if not dof > 0:
        return NAN
    if not job.knows_noise:
        return sqrt(correction * dof / of(job.rss, member)[0])
    return sqrt(correction) / (of(job.fitted.target_scale, member)[0]
                               * of(job.fitted.root_scale, member)[0])


cdef inline void write_roots(const Job* job, const Room* room, Py_ssize_t first, int count,
                             unsigned failed, const int lanes) noexcept nogil:
    """root @ R.T, for each filling's factor R. Columns past the rank stay zero."""
    cdef Py_ssize_t i, j, t, p = room.gram.p
    cdef double* out = job.out + first * p * p
    cdef double[LANES] sizes, total
    cdef int lane
    for lane in range(count):
        sizes[lane] = size_of(job, first + lane)
        job.declined[first + lane] = failed >> lane & 1 or not isfinite(sizes[lane])
    for i in range(p):
        for t in range(p):
            memset(total, 0, lanes * sizeof(double))
            for j in range(t, p):
                for lane in range(lanes if i < room.lengths[j] else 0):
                    total[lane] += room.columns[j * p + i] * entry_of(room, t, j, lanes)[lane]
            for lane in range(count):
                out[(lane * p + i) * p + t] = total[lane] * sizes[lane]


cdef void fill_members(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                       Watch* watch) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Arena arena = arena_at(scratch)
    cdef Py_ssize_t member, p = job.fitted.longest.design.n_terms
    cdef Room room
    plan(job, &arena, &room)
    for member in range(first, stop):
        if of(job.fitted.status, member)[0] == 0:
            enter(job, &room, member)
            if add_scores(job, &room, watch) and (not job.ld or factor_sums(job, &room, member)):
                pack_filling(&room)
                write_roots(job, &room, member, 1, 0 if job.ld else factor_fillings(&room, 1), 1)
                continue
            job.declined[member] = True
        memset(job.out + member * p * p, 0, p * p * sizeof(double))


cdef void plan_panel(const Job* job, Arena* arena, Panel* panel) noexcept nogil:
    cdef Py_ssize_t p = job.fitted.longest.design.n_terms
    panel.ld = job.width | 8
    panel.residuals = take(arena, job.depth * panel.ld)
    panel.against, panel.target_scales = take(arena, p * panel.ld), take(arena, panel.ld)
    panel.fillings = take(arena, p * (p + 1) // 2 * panel.ld)
    panel.units = take(arena, 2 * job.depth)
    panel.run = Run(0, 0, NULL, take(arena, STAGING))


cdef bint share_scores(const Job* job, Room* room) noexcept nogil:
    """Sets the job's terms and products. False if a row is left out, or has too much leverage."""
    cdef Tile* tile = &room.member.tile
    cdef Py_ssize_t i, j, k, p = room.gram.p, n = job.fitted.longest.data.n_rows
    cdef const double* scores
    cdef double* products
    enter(job, room, 0)
    while next_tile(&room.member):
        for j in range(p):
            for i in range(tile.run.count):
                job.terms[(tile.run.start + i) * p + j] = tile.terms[j * tile.ld + i]
        memcpy(tile.targets, tile.keep, tile.rows * sizeof(double))
        scores, products = find_scores(job, room), job.products + tile.run.start
        if scores == NULL or tile.ones < 0:
            return False
        for j in range(p):
            for k in range(j + 1):
                for i in range(tile.run.count):
                    products[i] = scores[j * tile.ld + i] * scores[k * tile.ld + i]
                products += n
    return True


cdef void sum_panel(const Job* job, Panel* panel) noexcept nogil:
    """Each filling is the shared products, weighted by its series' squared residuals."""
    cdef const Kernels* kernels = job.fitted.longest.kernels
    cdef Data data = job.fitted.layout.data
    cdef Py_ssize_t i, j, n = data.n_rows, p = job.fitted.longest.design.n_terms, top = 0
    cdef Py_ssize_t ld = panel.ld, width = aligned(panel.run.count), pairs = p * (p + 1) // 2
    cdef Block y = turned(data.blocks[data.n_blocks - 1], n)
    cdef double* rows = panel.residuals
    cdef Combination step
    cdef bint is_scaled = False
    data.n_rows = data.line_length = job.fitted.layout.count
    for i in range(panel.run.count):
        panel.target_scales[i] = of(job.fitted.target_scale, panel.run.start + i)[0]
        is_scaled |= panel.target_scales[i] != 1
        for j in range(p):
            panel.against[j * ld + i] = -of(job.fitted.beta, panel.run.start + i)[j]
    memset(panel.fillings, 0, pairs * ld * sizeof(double))
    while top < n:
        y.columns = min(n - top, job.depth)
        load_block(kernels.load, &data, &y, &panel.run, panel.units, panel.units + job.depth, rows,
                   ld)
        if is_scaled:
            kernels.load.scale_rows(rows, y.columns, width, ld, panel.target_scales)
        step = Combination(job.terms + top * p, y.columns, p, NULL, rows, ld)
        combine(panel.against, p, width, ld, &step, 1)
        kernels.polynomial.multiply(1, rows, rows, NULL, y.columns * ld, 0, rows)
        step = Combination(job.products + top, pairs, n, NULL, panel.fillings, ld)
        combine(rows, y.columns, width, ld, &step, 1)
        top += y.columns
        y.values.start += y.columns * y.values.column


cdef void fill_panels(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                      Watch* watch) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Arena arena = arena_at(scratch)
    cdef Py_ssize_t i, j, number, vector, p = job.fitted.longest.design.n_terms
    cdef Panel panel
    cdef Room room
    plan(job, &arena, &room)
    plan_panel(job, &arena, &panel)
    enter(job, &room, 0)
    job.fitted.longest.kernels.load.fill(1, job.depth, panel.units)
    memset(panel.units + job.depth, 0, job.depth * sizeof(double))
    for number in range(first, stop):
        panel.run.start = number * job.width
        panel.run.count = min(job.fitted.layout.count - panel.run.start, job.width)
        if number == first or panel.run.count < job.width:
            memset(panel.residuals, 0, <char*>panel.fillings - <char*>panel.residuals)
        sum_panel(job, &panel)
        for vector in range((panel.run.count + LANES - 1) // LANES):
            i = vector * LANES
            for j in range(p * (p + 1) // 2):
                memcpy(room.filling + j * LANES, panel.fillings + j * panel.ld + i,
                       LANES * sizeof(double))
            write_roots(job, &room, panel.run.start + i, min(panel.run.count - i, <int>LANES),
                        factor_fillings(&room, LANES), LANES)


cdef bint fill_series(Job job) except -1:
    """False unless the members are series with one root, and so with the same weighted terms."""
    cdef const Fitted* fitted = &job.fitted
    cdef Py_ssize_t n = fitted.longest.data.n_rows, p = fitted.longest.design.n_terms
    cdef Py_ssize_t count = fitted.layout.count, pairs = p * (p + 1) // 2
    cdef Arena arena = Arena(NULL, 0), shared
    cdef Panel measured
    cdef Room room
    if (fitted.layout.kind != SERIES or job.ld or job.root.step or fitted.offsets.step
            or count < LANES or n * pairs > MOST_PRODUCTS):
        return False
    job.width = min(aligned(count), <Py_ssize_t>PANEL_SERIES)
    job.depth = min(n, PANEL_VALUES // (job.width | 8))
    plan(&job, &arena, &room)
    shared = Arena(NULL, arena.used + 8 * n * (p + pairs) + 128)
    _ = new_arena(&shared)
    plan(&job, &shared, &room)
    job.terms, job.products = take(&shared, n * p), take(&shared, n * pairs)
    if not share_scores(&job, &room):
        return False
    plan_panel(&job, &arena, &measured)
    share_out(fill_panels, &job, (count + job.width - 1) // job.width,
              count * (3.0 * pairs + n * (0.5 + 0.03 * pairs)), arena.used)
    return True


def sandwich_roots(Members members not None, Terms terms not None, solution, int leverage_power=0,
                   bint corrects_dof=True, lags=None, const int32_t[::1] clusters=None,
                   Py_ssize_t n_labels=0, nested_rank=0):
    """For a row of members with square roots: the sandwich's, which members are declined, and how
    many sums of scores each has.

    Members that have a status get zeros. Scores are summed over each member's
    `lags` + 1 usable rows, or by `clusters`, which are below `n_labels` in every usable row.
    """
    cdef Py_ssize_t member, p = terms.design.n_terms, count = members.count
    cdef double rows = 0, most_lags = 0
    cdef Arena arena = Arena(NULL, 0)
    cdef Room measured
    cdef Job job
    memset(&job, 0, sizeof(Job))
    batch, owners = (count,), []
    job.fitted = fitted_of(members, terms, solution, owners)
    job.leverage_power, job.corrects_dof = leverage_power, corrects_dof
    job.knows_noise = solution.weighting == SIGMAS
    job.root = field_of(solution.root, batch, (p, p), owners)
    job.nobs = field_of(solution.nobs, batch, (), owners)
    job.rank = field_of(solution.rank, batch, (), owners)
    job.rss = field_of(solution.rss, batch, (), owners)
    roots, declined = np.empty((count, p, p)), np.zeros(count, bool)
    counts = np.zeros(count, np.intp)
    job.out, job.declined = doubles(roots), <unsigned char*>cnp.PyArray_DATA(declined)
    job.n_sums = <Py_ssize_t*>cnp.PyArray_DATA(counts)
    if clusters is not None:
        if clusters.shape[0] != members.table.n_rows:
            raise ValueError("needs a cluster for each row")
        job.clusters, job.n_labels = &clusters[0], n_labels
        job.nested_rank = field_of(nested_rank, batch, (), owners)
        job.ld = triangle_ld(min(members.most_rows, n_labels) + 1)
    elif lags is not None:
        job.lags = field_of(lags, batch, (), owners)
        for member in range(count):
            most_lags = max(most_lags, min(of(job.lags, member)[0], of(job.nobs, member)[0]))
        job.ld = triangle_ld(members.most_rows + 3 * <Py_ssize_t>most_lags + 24)
    plan(&job, &arena, &measured)
    if not fill_series(job):
        for member in range(count):
            rows += of(job.nobs, member)[0] if of(job.fitted.status, member)[0] == 0 else 0
        share_out(fill_members, &job, count, 20 * count + rows * (2 + p + 0.1 * p * p), arena.used)
    return roots, declined, counts
