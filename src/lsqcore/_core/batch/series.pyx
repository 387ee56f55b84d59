"""Fits series that share their inputs, one in each vector lane."""

from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy

from lsqcore._core.runtime.kernels cimport Ahead, LoadKernels, Span, active_kernels
from lsqcore._core.data.table cimport (
    STAGING, UNWEIGHTED, Block, Data, Run, Strided, is_plain_doubles, load_block,
)
from lsqcore._core.linear.tile cimport Scaling
from lsqcore._core.batch.batch cimport (
    Batch, LaneKernels, LaneRows, Records, SharedFactor, doubles, first_lanes, lane_kernels,
    lane_scratch, new_array, share_out,
)
from lsqcore._core.batch.members cimport Members
from lsqcore._core.batch.shared cimport SharedTerms
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, take, take_bytes

cdef enum:
    PANEL_VALUES = 16384
    GROUP = 32  # a multiple of any kernel's

# A panel is some series, with a row of `ld` values for each sample.
cdef struct Job:
    Data data  # turned: its rows are the series
    Block y, weights
    const Records* records
    const Py_ssize_t* used  # the samples that the inputs allow
    const double* ones
    const double* zeros
    Py_ssize_t width, ld
    bint in_place  # whole panels need no copy
    LaneRows rows
    SharedFactor shared

cdef struct Room:
    double* y
    double* weights
    double* keep
    double* scratch
    Span* spans
    Run run


cdef Block turned(Block block, Py_ssize_t n_samples) noexcept nogil:
    """With a row for each series, and a column for each sample."""
    cdef bint shared = block.columns == 1
    block.values = Strided(block.values.start, 0, 0 if shared else block.values.column,
                           block.values.row)
    block.mask = Strided(block.mask.start, 0, 0 if shared else block.mask.column, block.mask.row)
    block.columns = n_samples
    return block


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil:
    cdef Py_ssize_t size = job.y.columns * job.ld
    cdef bint masked = job.y.mask.start != NULL or job.weights.mask.start != NULL
    room.y = take(arena, size)
    room.weights = take(arena, size) if job.records.weighted else NULL
    room.keep = take(arena, size) if masked else NULL
    room.scratch = take(arena, lane_scratch(job.records.p, job.rows.count))
    room.spans = <Span*>take_bytes(arena, job.y.columns * sizeof(Span))
    room.run.offsets, room.run.staging = <ptrdiff_t*>NULL, take(arena, STAGING)


cdef void load_panel(const Job* job, const Block* block, const Run* run,
                     double* out) noexcept nogil:
    cdef Py_ssize_t i
    load_block(active_kernels().load, &job.data, block, run, job.ones, job.zeros, out, job.ld)
    for i in range(job.rows.count if job.rows.count < block.columns else 0):
        if job.used[i] != i:
            memcpy(out + i * job.ld, out + job.used[i] * job.ld, run.count * sizeof(double))


cdef void load_masks(const Job* job, const Run* run, double* keep) noexcept nogil:
    cdef const LoadKernels* load = active_kernels().load
    cdef const Strided* mask
    cdef Py_ssize_t i, j
    for i in range(job.rows.count):
        for j in range(job.width):
            keep[j] = 1
        for j in range(2):
            mask = &job.weights.mask if j else &job.y.mask
            if mask.start != NULL:
                load.leave_out_masked(mask.start + run.start * mask.row + job.used[i] * mask.column,
                                      mask.row, NULL, run.count, keep)
        keep += job.ld


cdef Py_ssize_t find_spans(const Job* job, Py_ssize_t start, Span* spans) noexcept nogil:
    """The memory behind the panel at `start`: a span for each sample, or for each series."""
    cdef const Strided* at = &job.y.values
    cdef Py_ssize_t i, count = min(job.width, job.data.n_rows - start), n = job.y.columns
    cdef const char* first = at.start + start * at.row
    if count <= 0:
        return 0
    if at.row == job.y.format.size:
        for i in range(n):
            spans[i] = Span(first + i * at.column, count * at.row + 63)
        return n
    if at.column == job.y.format.size and at.row == n * at.column:
        spans[0] = Span(first, count * at.row)
        return 1
    return 0


cdef void fit_panel(const Job* job, Room* room) noexcept nogil:
    cdef const LaneKernels* kernels = lane_kernels()
    cdef Py_ssize_t left = 0, first = room.run.start
    cdef Ahead ahead = Ahead(room.spans, find_spans(job, first + job.width, room.spans), 0)
    cdef bint has_weights = False
    cdef LaneRows rows = job.rows
    cdef const double* y = room.y
    cdef unsigned remaining = 0, wanted
    if ahead.n_spans:
        ahead.bytes = ahead.n_spans * room.spans[0].bytes * kernels.group // job.width
    if job.in_place and room.run.count == job.width:
        y, rows.step = <const double*>job.y.values.start + first, job.y.values.column // 8
    else:
        load_panel(job, &job.y, &room.run, room.y)
    if room.keep != NULL:
        load_masks(job, &room.run, room.keep)
    while left < room.run.count:
        rows.y, rows.keep = y + left, NULL if room.keep == NULL else room.keep + left
        if left % kernels.group == 0:
            remaining = first_lanes(room.run.count - left, kernels.group)
            if job.shared.q != NULL:
                remaining = kernels.project(job.records, &rows, &job.shared, first + left,
                                            remaining, room.scratch, &ahead)
        wanted = remaining & first_lanes(kernels.lanes, kernels.lanes)
        if wanted and room.weights != NULL:
            if not has_weights:
                load_panel(job, &job.weights, &room.run, room.weights)
            has_weights, rows.weights = True, room.weights + left
        if wanted:
            kernels.fit(job.records, &rows, first + left, wanted, room.scratch, &ahead)
        left, remaining = left + kernels.lanes, remaining >> kernels.lanes


cdef void fit_panels(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                     Watch* watch) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Arena arena = arena_at(scratch)
    cdef Py_ssize_t panel
    cdef Room room
    plan(job, &arena, &room)
    for panel in range(first, stop):
        room.run.start = panel * job.width
        room.run.count = min(job.width, job.data.n_rows - room.run.start)
        fit_panel(job, &room)


def fit_series(Members members not None, Batch batch not None, SharedTerms shared not None):
    """Fit each series on the shared terms' rows. Doubtful members stay pending."""
    cdef const Data* data = &members.layout.data
    cdef Py_ssize_t i, n = data.n_rows, p = batch.records.p, count = members.layout.count
    cdef const Scaling* scaling = &shared.problem.scaling
    cdef Arena arena = Arena(NULL, 0)
    cdef Room measured
    cdef Job job
    if shared.problem.data.n_rows != n or shared.problem.design.n_terms != p:
        raise ValueError("the terms do not suit the samples")
    for i in range(batch.n_inputs):
        batch.scaling.scales[i], batch.scaling.offsets[i] = scaling.scales[i], scaling.offsets[i]
        batch.scaling.stretches[i] = scaling.stretches[i]
    batch.records.least_norm = shared.least_norm
    batch.use_scaling(&shared.problem.design)
    units = new_array(2, n)
    cdef double* ones = doubles(units)
    for i in range(n):
        ones[i], ones[n + i] = 1, 0
    job.data, job.records, job.used = data[0], &batch.records, shared.used
    job.data.n_rows = job.data.line_length = count
    job.y, job.weights = turned(data.blocks[data.n_blocks - 1], n), turned(data.weights, n)
    if data.weighting == UNWEIGHTED:
        job.weights.mask.start = NULL
    job.ones, job.zeros, job.shared = ones, ones + n, shared.factor
    job.width = GROUP * max(1, min(4, PANEL_VALUES // n // GROUP, (count + GROUP - 1) // GROUP))
    job.ld = job.width + 8  # a power of two would crowd a few cache sets
    job.rows = LaneRows(NULL, shared.high, shared.low, NULL, NULL, NULL, shared.count, job.ld)
    job.in_place = (
        is_plain_doubles(&job.data, &job.y) and job.y.values.row == 8 and shared.count == n
        and job.y.values.column % 1024 != 0 and not (data.has_masks or batch.records.weighted)
    )
    plan(&job, &arena, &measured)
    share_out(fit_panels, &job, (count + job.width - 1) // job.width,
              count * (20 + n * (0.5 + 0.2 * p)), arena.used)
