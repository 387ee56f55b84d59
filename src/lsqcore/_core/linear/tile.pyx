"""Fills a tile: loads rows, sets aside the unusable ones, expands the terms, applies weights."""

from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport MAX_DEGREE, LoadKernels, Multiply, aligned
from lsqcore._core.data.table cimport (
    SIGMAS, STAGING, UNWEIGHTED, Block, has_lines, leave_out_masked, load_block, may_leave_out,
)
from lsqcore._core.runtime.machine cimport take, take_bytes

import numpy as np

HIGHEST_DEGREE = MAX_DEGREE


cdef class Terms:
    """What a linear model's terms are: the inputs, or products of their powers.

    `powers` is (n_terms, n_inputs), with the constant first if it is there. It is `centred` if
    it holds, with each term, all the lower ones.
    """

    def __init__(self, Py_ssize_t n_inputs, bint has_constant, powers=None, bint centred=True):
        cdef const int[:, ::1] table
        cdef const int[::1] degrees
        self.design = Design(COLUMNS, n_inputs, n_inputs + has_constant, has_constant,
                             centred and has_constant, NULL, NULL)
        if powers is None:
            return
        powers = np.array(powers, np.intc, order="C").reshape(-1, n_inputs)
        if not 0 <= powers.min() <= powers.max() <= MAX_DEGREE:
            raise ValueError(f"powers run from 0 to {MAX_DEGREE}")
        self.arrays = powers, powers.max(axis=0)
        table, degrees = self.arrays
        self.design.basis = CHEBYSHEV if self.design.centred else POWERS
        self.design.n_terms = len(powers)
        self.design.powers, self.design.degrees = &table[0, 0], &degrees[0]

    @property
    def n_terms(self):
        return self.design.n_terms

    @property
    def basis(self):
        """The TermKind that a fit starts with."""
        return <int>self.design.basis

    @property
    def powers(self):
        return None if self.arrays is None else self.arrays[0].copy()


cdef void plan_tile(const Problem* problem, Arena* arena, Tile* tile) noexcept nogil:
    cdef const Design* design = &problem.design
    cdef Py_ssize_t i, m = design.n_inputs, p = design.n_terms, k = problem.data.n_targets
    cdef Py_ssize_t columns = p + k + 4, width = p + k, ld
    if design.basis != COLUMNS:
        for i in range(m):
            columns += design.degrees[i] + 1
    # Narrow tiles fit the first cache. Wide ones need enough rows to pay for each sum's reduction.
    tile.capacity = max(128, min(512, 3000 // max(width, 1) // 32 * 32))
    if design.basis != COLUMNS:
        tile.capacity = 256 if width <= 32 else 128
    if design.basis == CHEBYSHEV and k <= 1 and (m == 1 or m == 2 and has_lines(&problem.data)):
        tile.capacity = 512  # their terms are seldom expanded
    if width > 300:
        tile.capacity = min(256, aligned(1 + (1 << 20) // columns))
    if p > max(problem.data.n_rows, 300) and k < p:
        tile.capacity = min(tile.capacity, 32)  # or it would outweigh the wide data itself
    tile.capacity = min(tile.capacity, aligned(problem.data.n_rows))
    # Columns a power of two apart would compete for the same cache sets.
    tile.ld = ld = tile.capacity + (8 if tile.capacity % 32 == 0 else 0)
    tile.low, tile.ones = columns * ld, -1
    tile.terms = take(arena, 2 * tile.low)
    tile.zeros = take(arena, m + k)
    tile.spans = <Span*>take_bytes(arena, (m + k + 1) * sizeof(Span))
    tile.run.offsets = <ptrdiff_t*>take_bytes(arena, ld * sizeof(ptrdiff_t))
    tile.run.staging = take(arena, min(<Py_ssize_t>STAGING, ld * (m + k)))
    tile.ahead = Ahead(NULL, 0, 0)
    if tile.terms == NULL:
        return
    memset(tile.zeros, 0, (m + k) * sizeof(double))
    tile.targets = tile.terms + p * ld
    tile.keep = tile.targets + k * ld
    tile.weights = tile.keep + (ld if problem.data.weighting != UNWEIGHTED else 0)
    tile.spare = tile.keep + 2 * ld
    tile.inputs = tile.terms + design.has_constant * ld
    if design.basis != COLUMNS:
        tile.inputs = tile.spare + 2 * ld
        tile.ladders = tile.inputs + m * ld


cdef inline void pad(const Tile* tile, double* columns, Py_ssize_t n_columns) noexcept nogil:
    """Zero the padding. Comes before loading, which overwrites the rest of the last 8 rows."""
    cdef Py_ssize_t j
    if tile.run.count < tile.rows:
        for j in range(n_columns):
            memset(columns + j * tile.ld + tile.rows - 8, 0, 8 * sizeof(double))


cdef void load_rows(const Problem* problem, Tile* tile, Tally* tally, bint shifted) noexcept nogil:
    """Load tile.run's inputs, targets and weights. Unusable rows may still hold anything."""
    cdef const Data* data = &problem.data
    cdef const Block* block
    cdef const double* offsets = problem.scaling.offsets if shifted else tile.zeros
    cdef Py_ssize_t i, j = 0, m = data.n_inputs, ld = tile.ld
    cdef double* out
    tile.rows = aligned(tile.run.count)
    for i in range(data.n_blocks):
        block = &data.blocks[i]
        out = tile.inputs + j * ld if j < m else tile.targets + (j - m) * ld
        pad(tile, out, block.columns)
        load_block(problem.kernels.load, data, block, &tile.run, problem.scaling.scales + j,
                   offsets + j, out, ld)
        j += block.columns
    if tile.ones != tile.run.count:
        pad(tile, tile.keep, 1)
        problem.kernels.load.fill(1, tile.run.count, tile.keep)
        tile.ones = tile.run.count
    if may_leave_out(data):
        choose_rows(problem, tile, tally)
    else:
        tally.count += tile.run.count
        tally.sum += tile.run.count


cdef void choose_rows(const Problem* problem, Tile* tile, Tally* tally) noexcept nogil:
    cdef const LoadKernels* load = problem.kernels.load
    cdef const Data* data = &problem.data
    cdef double one = 1, zero = 0, count = tally.count, scale = problem.scaling.root_scale
    if data.has_masks:
        leave_out_masked(load, data, &tile.run, tile.keep)
    if data.drop_nan:
        load.leave_out_nan(tile.inputs, data.n_inputs, tile.rows, tile.ld, tile.keep)
        load.leave_out_nan(tile.targets, data.n_targets, tile.rows, tile.ld, tile.keep)
    if data.weighting == UNWEIGHTED:
        tally.count += load.sum(tile.keep, tile.rows)
        tally.sum += tally.count - count
    else:
        pad(tile, tile.weights, 1)
        load_block(load, data, &data.weights, &tile.run, &one, &zero, tile.weights, tile.ld)
        if data.drop_nan:
            load.leave_out_nan(tile.weights, 1, tile.rows, tile.ld, tile.keep)
        load.make_weights(tile.weights, tile.keep, tile.rows,
                          not (data.has_masks or data.drop_nan), data.weighting == SIGMAS,
                          scale if data.weighting == SIGMAS else scale * scale, tally)
    if tally.count - count < tile.run.count:
        tile.ones = -1


cdef void clear_unusable(const Problem* problem, Tile* tile) noexcept nogil:
    """Zero the inputs and targets of the rows that are left out."""
    cdef const LoadKernels* load = problem.kernels.load
    if tile.ones < 0:
        load.scale_rows(tile.inputs, problem.data.n_inputs, tile.rows, tile.ld, tile.keep)
        load.scale_rows(tile.targets, problem.data.n_targets, tile.rows, tile.ld, tile.keep)


cdef void expand_with(const Problem* problem, Tile* tile, Multiply multiply) noexcept nogil:
    """Turn the inputs into terms. Input i's ladder is its polynomials of degree 2 and up."""
    cdef const Design* design = &problem.design
    cdef Py_ssize_t i, j, m = design.n_inputs, ld = tile.ld, rows = tile.rows, low = tile.low
    cdef bint chebyshev = design.basis == CHEBYSHEV
    cdef double* ladder = tile.ladders
    cdef double* x
    cdef double* term
    cdef double* first
    cdef double* rung
    cdef int power
    for i in range(m):
        x = tile.inputs + i * ld
        if chebyshev:
            multiply(problem.scaling.stretches[i], x, NULL, NULL, rows, low, x)
        first, rung = tile.keep, x
        for _ in range(2, design.degrees[i] + 1):
            multiply(1 + chebyshev, x, rung, first if chebyshev else NULL, rows, low, ladder)
            first, rung = rung, ladder
            ladder += ld
    for j in range(design.n_terms):
        term, first, ladder = tile.terms + j * ld, NULL, tile.ladders
        for i in range(m):
            power = design.powers[j * m + i]
            if power:
                rung = tile.inputs + i * ld if power == 1 else ladder + (power - 2) * ld
                if first == NULL:
                    first = rung
                else:
                    multiply(1, first, rung, NULL, rows, low, term)
                    first = term
            ladder += max(design.degrees[i] - 1, 0) * ld
        if first == NULL:
            first = tile.keep
        if first != term:
            multiply(1, first, NULL, NULL, rows, low, term)


cdef void expand(const Problem* problem, Tile* tile) noexcept nogil:
    if problem.design.basis != COLUMNS:
        expand_with(problem, tile, problem.kernels.polynomial.multiply)
    elif problem.design.has_constant:
        memcpy(tile.terms, tile.keep, tile.rows * sizeof(double))


cdef void weigh(const Problem* problem, Tile* tile) noexcept nogil:
    """Multiply terms and targets by the weights' roots, which reduces to the plain problem."""
    cdef const LoadKernels* load = problem.kernels.load
    cdef Py_ssize_t columns = problem.design.n_terms + problem.data.n_targets
    if problem.data.weighting != UNWEIGHTED:
        load.roots(tile.weights, tile.rows, tile.spare)
        load.scale_rows(tile.terms, columns, tile.rows, tile.ld, tile.spare)
    elif tile.ones < 0:
        load.scale_rows(tile.terms, columns, tile.rows, tile.ld, tile.keep)


cdef void load_precisely(const Problem* problem, Tile* tile, Tally* tally) noexcept nogil:
    """Unweighted terms and targets in double-double, zero on unusable rows."""
    cdef Py_ssize_t j, m = problem.data.n_inputs, ld = tile.ld
    cdef size_t size
    load_rows(problem, tile, tally, False)
    clear_unusable(problem, tile)
    size = tile.rows * sizeof(double)
    memset(tile.keep + tile.low, 0, size)
    memset(tile.weights + tile.low, 0, size)
    for j in range(m + problem.data.n_targets):
        problem.kernels.compensated.shift(
            tile.inputs + j * ld if j < m else tile.targets + (j - m) * ld,
            tile.keep, problem.scaling.offsets[j], tile.rows, tile.low,
        )
    if problem.design.basis != COLUMNS:
        expand_with(problem, tile, problem.kernels.compensated.multiply)
    elif problem.design.has_constant:
        memcpy(tile.terms, tile.keep, size)
        memset(tile.terms + tile.low, 0, size)
