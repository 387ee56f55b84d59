"""A scale for fits whose median residual says nothing of the noise.

Over half the residuals vanish in three ways. The data may be exact, and the rest outliers. Or y
is rounded, or piles up on one value, and the rest is noise. Or the terms are so many that they
would fit half of any rows. Only the first is a reason to be certain.
"""

from libc.math cimport INFINITY, NAN, fabs, rint, sqrt
from libc.stddef cimport ptrdiff_t

from lsqcore._core.data.table cimport SIGMAS, STAGING, UNWEIGHTED, Data, Run, load_block, run_length
from lsqcore._core.robust.losses cimport HUBER_CUTOFF, Split, loss_kernels
from lsqcore._core.robust.scale cimport as_scale, select

# Rounding to a step leaves a scale of 0.37 steps. One far below that has collapsed.
cdef double SCALES_PER_STEP = 4
cdef double CLOSE = 2  # in scales
cdef double OFF_THE_GRID = 2e-3  # in steps; float32 needs this much

cdef enum:
    CHUNK = 16

cdef struct Reader:
    const Residuals* rows
    Py_ssize_t start, stop
    double[CHUNK] y, weights

cdef struct Row:
    double y, root  # the root takes a difference of y to a residual


cdef Row read(Reader* reader, Py_ssize_t i) noexcept nogil:
    """Rows are read on demand, since most data shows within a few that it has no ties."""
    cdef const Problem* problem = reader.rows.problem
    cdef const Data* data = &problem.data
    cdef double one = 1, zero = 0, root = 1
    cdef ptrdiff_t[CHUNK] offsets
    cdef double[STAGING] staging
    cdef Run run
    if not reader.start <= i < reader.stop:
        run = Run(i, run_length(data, i, data.n_rows, CHUNK), &offsets[0], &staging[0])
        reader.start, reader.stop = i, i + run.count
        load_block(problem.kernels.load, data, &data.blocks[data.n_blocks - 1], &run, &one, &zero,
                   reader.y, CHUNK)
        if data.weighting != UNWEIGHTED:
            load_block(problem.kernels.load, data, &data.weights, &run, &one, &zero, reader.weights,
                       CHUNK)
    i -= reader.start
    if data.weighting != UNWEIGHTED:
        root = 1 / reader.weights[i] if data.weighting == SIGMAS else sqrt(reader.weights[i])
        root *= problem.scaling.root_scale
    return Row(reader.y[i], root * reader.rows.unit)


cdef inline void begin(Reader* reader, const Residuals* rows) noexcept nogil:
    reader.rows, reader.start, reader.stop = rows, 0, 0


cdef double common_step(double a, double b, double least) noexcept nogil:
    """The largest step that divides both, by Euclid's method, or any below `least`."""
    a, b = max(a, b), min(a, b)
    while b > OFF_THE_GRID * least and a >= least:
        a, b = b, fabs(a - rint(a / b) * b)
        if b <= OFF_THE_GRID * a:
            break
    return a


cdef double step_of_close_rows(Reader* reader, double scale, double* level) noexcept nogil:
    """The grid that y lies on where the fit is close: 0 for one value, and NaN for none."""
    cdef const Residuals* rows = reader.rows
    cdef double step = 0, root = 0, least
    cdef Py_ssize_t i
    cdef Row row
    level[0] = NAN
    for i in range(rows.problem.data.n_rows):
        if fabs(rows.values[i]) <= CLOSE * scale:
            row = read(reader, i)
            root = max(root, row.root)
            if fabs(row.y - level[0]) > 0:
                least = max(SCALES_PER_STEP * scale / root, 1e-11 * fabs(row.y))
                step = common_step(step, fabs(row.y - level[0]), least)
                if not step >= least:
                    return NAN
            level[0] = row.y
    return step


cdef double step_from_level(Reader* reader, double level) noexcept nogil:
    """The way to y's next value, if that looks like a step of rounding and not like a fault."""
    cdef const Residuals* rows = reader.rows
    cdef double above = INFINITY, below = INFINITY, step, gap
    cdef Py_ssize_t i
    for i in range(rows.problem.data.n_rows):
        gap = read(reader, i).y - level if rows.values[i] == rows.values[i] else 0
        above = min(above, gap) if gap > 0 else above
        below = min(below, -gap) if gap < 0 else below
    step = min(above, below)
    if step == 1 or step <= fabs(level) / 2 or fabs(above - below) <= OFF_THE_GRID * step:
        return step
    for i in range(rows.problem.data.n_rows):  # a third value in the row
        if rows.values[i] == rows.values[i]:
            if fabs(fabs(read(reader, i).y - level) / step - 2) <= OFF_THE_GRID:
                return step
    return NAN


cdef double scale_of_rounding(Reader* reader, double scale, double step,
                              double level) noexcept nogil:
    """If several rows miss by one step, the scale that lets them count in full. Otherwise 0."""
    cdef const Residuals* rows = reader.rows
    cdef double roots = 0, size, least
    cdef Py_ssize_t i, count = 0
    cdef Row row
    for i in range(rows.problem.data.n_rows):  # they may lie on a finer grid than the close rows
        if fabs(rows.values[i]) > CLOSE * scale:
            row = read(reader, i)
            if fabs(rows.values[i]) <= 1.5 * step * row.root:
                least = max(SCALES_PER_STEP * scale / row.root, 1e-11 * fabs(row.y))
                step = common_step(step, fabs(row.y - level), least)
                if not step >= least:
                    return 0
    for i in range(rows.problem.data.n_rows):
        size = fabs(rows.values[i])
        if size > CLOSE * scale:
            row = read(reader, i)
            if 0.5 <= size / (step * row.root) <= 1.5:
                roots, count = roots + row.root, count + 1
    return step * (roots / count) / HUBER_CUTOFF if count > 1 else 0


cdef double scale_of_ties(const Residuals* rows, double scale, Py_ssize_t rank) noexcept nogil:
    """The scale to hold in place of the MAD `scale`, or 0 if that one is sound."""
    cdef Py_ssize_t n = rows.problem.data.n_rows, misses
    cdef double level, step, held = 0, typical
    cdef bint is_flat
    cdef Reader reader
    cdef Split exact
    begin(&reader, rows)
    step = step_of_close_rows(&reader, scale, &level)
    is_flat = step == 0
    if is_flat:
        step = step_from_level(&reader, level)
    if 0 < step < INFINITY:
        held = scale_of_rounding(&reader, scale, step, level)
    if held > 0 or not (is_flat or 2 * rank > rows.nobs):
        return held
    exact = loss_kernels().split(rows.values, n, 100 * scale)
    misses = rows.nobs - exact.count
    if misses == 0 or exact.above < 1e5 * scale:
        return 0
    typical = select(rows.values, n, exact.count + (misses - 1) // 2, exact.above).first
    # Noise beside a pile of ties reaches down to the pile, and outliers stand apart from it.
    if is_flat and misses >= max(5, rows.nobs // 10) and exact.above < typical / 4:
        return as_scale(typical)
    return as_scale(typical) if exact.count <= rank else 0


cdef double smallest_target(const Residuals* rows) noexcept nogil:
    """The least weighted |y| that is not 0, or infinity."""
    cdef double least = INFINITY
    cdef Py_ssize_t i
    cdef Reader reader
    cdef Row row
    begin(&reader, rows)
    for i in range(rows.problem.data.n_rows):
        if rows.values[i] == rows.values[i]:
            row = read(&reader, i)
            least = min(least, fabs(row.y) * row.root) if row.y != 0 else least
    return least
