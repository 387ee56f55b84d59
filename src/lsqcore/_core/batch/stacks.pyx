"""Fits short members that have rows of their own, one in each vector lane."""

from lsqcore._core.runtime.kernels cimport Ahead, Span
from lsqcore._core.data.table cimport Data, look_ahead
from lsqcore._core.linear.tile cimport Terms
from lsqcore._core.batch.batch cimport (
    LSQ_IN_LANES, MOST_LANES, Batch, LaneRows, Records, doubles, lane_kernels, lane_scratch,
    new_array, share_out,
)
from lsqcore._core.batch.members cimport (
    Layout, Loader, Members, Range, load_lanes, plan_loader, rows_of, take_lanes,
)
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, take, take_bytes

cdef struct Job:
    const Layout* layout
    const Records* records
    const double* ones
    Py_ssize_t most_rows

cdef struct Room:
    Loader loader
    double* rows
    double* scratch
    Span* spans


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil:
    cdef const Data* data = &job.layout.data
    plan_loader(data, job.most_rows, job.ones, arena, &room.loader)
    room.rows = take_lanes(data, job.most_rows, arena)
    room.scratch = take(arena, lane_scratch(job.records.p, job.most_rows))
    room.spans = <Span*>take_bytes(arena, (data.n_inputs + 2) * sizeof(Span))


cdef void fit_vectors(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                      Watch* watch) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef const Data* data = &job.layout.data
    cdef int lane, lanes = lane_kernels().lanes
    cdef Arena arena = arena_at(scratch)
    cdef Range[MOST_LANES] ranges
    cdef Py_ssize_t vector, member, end = 0
    cdef unsigned wanted
    cdef LaneRows rows
    cdef Ahead ahead
    cdef Room room
    plan(job, &arena, &room)
    for vector in range(first, stop):
        wanted = 0
        for lane in range(lanes):
            member = vector * lanes + lane  # spare lanes repeat the last member
            ranges[lane] = rows_of(job.layout, min(member, job.layout.count - 1))
            end = ranges[lane].stop
            if end - ranges[lane].start > job.most_rows:
                ranges[lane] = Range(0, 0)
            elif member < job.layout.count:
                wanted |= 1U << lane
        if wanted:
            rows = load_lanes(&room.loader, data, ranges, room.rows)
            ahead = look_ahead(data, end, min(lanes * rows.count, data.n_rows - end), room.spans)
            room.loader.kernels.fit(job.records, &rows, vector * lanes, wanted, room.scratch,
                                    &ahead)


def fit_in_lanes(Members members not None, Terms terms not None, Batch batch not None,
                 Py_ssize_t most_rows):
    """Fit the members of up to `most_rows` rows, but leave the doubtful ones pending."""
    cdef Py_ssize_t p = batch.records.p, lanes = lane_kernels().lanes, count = members.layout.count
    cdef Job job = Job(&members.layout, &batch.records, batch.scaling.scales,
                       min(most_rows, members.layout.most_rows))
    cdef Arena arena = Arena(NULL, 0)
    cdef Room measured
    batch.use_scaling(&terms.design)
    plan(&job, &arena, &measured)
    share_out(fit_vectors, &job, (count + lanes - 1) // lanes,
              (20 + 0.03 * p * p * p) * count
              + members.layout.data.n_rows * (0.5 + 0.5 * p + 0.02 * p * p), arena.used)


def factors_in_lanes(Batch batch not None):
    """The R of each member that the lanes fitted, from its root. Others' are left unset."""
    cdef const Records* records = &batch.records
    cdef Py_ssize_t member, i, j, k, p = records.p
    found = new_array(batch.count, p * p)
    cdef double* factors = doubles(found)
    cdef const double* row
    cdef double* r
    cdef double inverse
    with nogil:
        for member in range(batch.count):
            if records.routes[member] != LSQ_IN_LANES:
                continue
            r = factors + member * p * p
            row = records.own + (member + 1) * records.own_width - records.n_shifted
            for i in range(p - 1, -1, -1):
                row -= p - i
                inverse = 1 / row[0]
                for j in range(p):
                    r[i * p + j] = inverse if j == i else 0
                for k in range(i + 1, p):
                    for j in range(k, p):
                        r[i * p + j] -= row[k - i] * inverse * r[k * p + j]
    return found.reshape(batch.count, p, p)
