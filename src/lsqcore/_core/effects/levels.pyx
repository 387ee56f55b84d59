# distutils: extra_objects = csrc/kernels/effects
"""Passes over a table with factors: sums by level, and columns less their effects.

Values by level are (packs, levels, 4), where lane j of pack k is column 4 k + j. Every code must
lie below its factor's number of levels, and not below zero, even in a row that is left out.
"""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int8_t, int16_t, int64_t

from lsqcore._core.data.table cimport STAGING, Computed, Data, Run, Table, load_block, run_length
from lsqcore._core.linear.sweep cimport add_up_blocks
from lsqcore._core.linear.tile cimport Problem, Tile, clear_unusable, expand, load_rows
from lsqcore._core.robust.residuals cimport Passes
from lsqcore._core.runtime.kernels cimport Tally, active_kernels
from lsqcore._core.runtime.machine cimport active_isa

import numpy as np


cdef extern from * nogil:
    const EffectsKernels* lsq_effects(int isa)

ctypedef fused Code:
    int8_t
    int16_t
    int32_t
    int64_t

cdef enum:
    PIECE = 512
    MOST = 64

cdef struct Factor:
    const int32_t* codes
    const Quad* effects
    Py_ssize_t n_levels

cdef struct Summing:
    const Factor* removed
    const Factor* summed
    Py_ssize_t n_removed, n_summed, n_levels, n_packs
    # For scores, one of these: -beta, or each row's residual times the root of its weight.
    const double* against
    const double* factors
    double* out


cdef const EffectsKernels* effects_kernels() noexcept nogil:
    return lsq_effects(active_isa())


@cython.final
cdef class Factors:
    """Pairs of codes and either effects or a number of levels, for code without the GIL."""

    cdef Factor* each
    cdef Py_ssize_t count
    cdef list owners

    def __init__(self, pairs, Py_ssize_t n_rows, Py_ssize_t n_packs):
        cdef const int32_t[::1] codes
        cdef const double[:, :, ::1] effects
        cdef unsigned char[::1] room = np.zeros((len(pairs) + 1) * sizeof(Factor), np.uint8)
        self.each, self.count, self.owners = <Factor*>&room[0], len(pairs), [room, *pairs]
        if self.count > MOST:
            raise ValueError(f"there may be at most {<int>MOST} columns of labels")
        for f, (codes, levels) in enumerate(pairs):
            if codes.shape[0] != n_rows:
                raise ValueError("needs a code for each row")
            if isinstance(levels, int):
                self.each[f] = Factor(&codes[0], NULL, levels)
                continue
            effects = levels
            if effects.shape[0] < n_packs or effects.shape[2] != 4:
                raise ValueError("the effects do not suit the columns")
            self.each[f] = Factor(&codes[0], <const Quad*>&effects[0, 0, 0], effects.shape[1])


cdef inline void aim_at(const Factor* factors, Py_ssize_t count, Py_ssize_t pack, Py_ssize_t start,
                        Levels* out) noexcept nogil:
    cdef Py_ssize_t f
    for f in range(count):
        out[f] = Levels(factors[f].codes + start,
                        <Quad*>factors[f].effects + pack * factors[f].n_levels)


cdef inline const double* load_weighted(const Problem* problem, Tile* tile, Tally* tally,
                                        const Summing* job) noexcept nogil:
    """Returns what each row counts for."""
    cdef Py_ssize_t i
    cdef const double* factors = tile.targets
    cdef const double* weights = tile.weights
    load_rows(problem, tile, tally, True)
    clear_unusable(problem, tile)
    expand(problem, tile)
    if job.against != NULL:
        problem.kernels.factor.combine(tile.terms, problem.design.n_terms, tile.rows, tile.ld,
                                       job.against, tile.targets)
    elif job.factors != NULL:
        factors, weights = job.factors + tile.run.start, tile.spare
        problem.kernels.load.roots(tile.weights, tile.rows, tile.spare)
    else:
        return tile.weights
    for i in range(tile.run.count):
        tile.spare[i] = factors[i] * weights[i]
    return tile.spare


cdef void add_sums(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                   void* argument) noexcept nogil:
    # For each pack: the squares, then the levels of each summed factor.
    cdef const Summing* job = <Summing*>argument
    cdef const double* weights = load_weighted(problem, tile, tally, job)
    cdef Py_ssize_t k, f, columns = problem.design.n_terms + (weights == tile.weights)
    cdef Levels[MOST] removed, summed
    cdef Pack pack = Pack(NULL, tile.ld, tile.run.count, 0, &removed[0], <int>job.n_removed)
    cdef Quad* out
    for k in range(job.n_packs):
        pack.values, pack.columns = tile.terms + 4 * k * tile.ld, <int>min(4, columns - 4 * k)
        aim_at(job.removed, job.n_removed, k, tile.run.start, removed)
        out = <Quad*>sums + k * job.n_levels + 1
        for f in range(job.n_summed):
            summed[f] = Levels(job.summed[f].codes + tile.run.start, out)
            out += job.summed[f].n_levels
        effects_kernels().add_up(&pack, weights, summed, <int>job.n_summed,
                                 <Quad*>sums + k * job.n_levels)


cdef void write_scores(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                       void* argument) noexcept nogil:
    cdef const Summing* job = <Summing*>argument
    cdef const double* weights = load_weighted(problem, tile, tally, job)
    cdef Py_ssize_t i, j
    cdef double* out
    for j in range(problem.design.n_terms):
        out = job.out + j * problem.data.n_rows + tile.run.start
        for i in range(tile.run.count):
            out[i] = tile.terms[j * tile.ld + i] * weights[i]


cdef class LevelPasses(Passes):
    """Weighted sums by level: of the terms and the target, or of a solution's scores."""

    cdef gather(self, Summing job, removed, summed, double offset):
        cdef Py_ssize_t n = self.problem.data.n_rows
        cdef Factors known = Factors(removed, n, job.n_packs), wanted = Factors(summed, n, 0)
        job.removed, job.n_removed = known.each, known.count
        job.summed, job.n_summed = wanted.each, wanted.count
        job.n_levels = 1 + sum([levels for _, levels in summed])
        cdef Py_ssize_t n_sums = 4 * job.n_packs * job.n_levels
        self.run(add_sums, &job, n_sums, job.n_packs * (2 + known.count + wanted.count), offset)
        add_up_blocks(&self.sweeper, n_sums)
        sums = np.frombuffer(self.scratch.base, float, n_sums,
                             <unsigned char*>self.sweeper.sums - &self.scratch[0])
        self.scratch = np.empty(1, np.uint8)  # the sums take it over, which spares a copy
        return sums.reshape(job.n_packs, job.n_levels, 4)

    def sums(self, removed, summed, Py_ssize_t n_packs):
        """The weighted squares and sums of the columns, less the effects of `removed`.

        `summed` has (codes, number of levels) for each factor. Their levels follow one another.
        """
        cdef Summing job = Summing(NULL, NULL, 0, 0, 0, n_packs, NULL, NULL, NULL)
        if not 0 < 4 * n_packs <= self.problem.design.n_terms + 4:
            raise ValueError("the packs do not suit the terms")
        found = self.gather(job, removed, summed, 0)
        return found[:, 0], found[:, 1:]

    cdef double aim(self, Summing* job, const double[::1] beta,
                    const double[::1] factors) except? -1:
        """Returns the target's offset."""
        job[0] = Summing(NULL, NULL, 0, 0, 0, (self.problem.design.n_terms + 3) // 4, NULL, NULL,
                         NULL)
        if factors is not None:
            self.check_rows(factors.shape[0])
            job.factors = &factors[0]
            return 0
        if beta is None or beta.shape[0] != self.problem.design.n_terms:
            raise ValueError("the coefficients do not suit the terms")
        job.against = &self.against[0]
        return self.oppose(&beta[0])

    def score_sums(self, summed, beta, factors):
        """Sums by level of the weighted terms, times `factors` or beta's weighted residuals."""
        cdef Summing job
        cdef double offset = self.aim(&job, beta, factors)
        return self.gather(job, [], summed, offset)[:, 1:]

    def scores(self, beta, factors):
        """The same for each row alone, as (terms, rows)."""
        cdef Summing job
        cdef double offset = self.aim(&job, beta, factors)
        scores = np.empty((self.problem.design.n_terms, self.problem.data.n_rows))
        cdef double[:, ::1] out = scores
        job.out = &out[0, 0]
        self.run(write_scores, &job, 1, 1 + out.shape[0], offset)
        return scores


@cython.final
cdef class Within(Computed):
    """The columns of `parts` less their effects, which start at column `first` of those.

    The effects are of value * scale - offset. The result is multiplied by `factors`, and is NaN
    in the rows that `skipped` flags.
    """

    cdef Table table
    cdef Factors removed
    cdef Py_ssize_t first
    cdef const double[::1] scales, offsets, factors
    cdef const unsigned char[::1] skipped

    def __init__(self, parts, removed, Py_ssize_t first, scales, offsets, factors, skipped):
        self.table, self.first = Table(parts), first
        self.n_rows, self.n_columns = self.table.data.n_rows, self.table.data.n_inputs
        self.removed = Factors(removed, self.n_rows, (first + self.n_columns + 3) // 4)
        self.scales, self.offsets, self.factors = scales, offsets, factors
        self.skipped = None if skipped is None else skipped.view(np.uint8)
        if not len(scales) == len(offsets) == len(factors) == self.n_columns:
            raise ValueError("the scaling does not suit the columns")
        if skipped is not None and len(skipped) != self.n_rows:
            raise ValueError("needs a flag for each row")

    cdef void fill(self, const Py_ssize_t* index, Py_ssize_t start, Py_ssize_t count, double* out,
                   Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t i, step = 1 if index != NULL else PIECE  # an index is only ever a sample
        for i in range((count + step - 1) // step):
            self.load(start + i * step if index == NULL else index[start + i],
                      min(step, count - i * step), out + i * step, ld)

    cdef void load(self, Py_ssize_t start, Py_ssize_t count, double* out,
                   Py_ssize_t ld) noexcept nogil:
        cdef ptrdiff_t[PIECE] offsets
        cdef double[STAGING] staging
        cdef Levels[MOST] removed
        cdef Run run = Run(start, 0, &offsets[0], &staging[0])
        cdef const Data* data = &self.table.data
        cdef Pack pack = Pack(NULL, ld, count, 0, &removed[0], <int>self.removed.count)
        cdef Py_ssize_t i, j, lane
        while run.start < start + count:
            run.count, j = run_length(data, run.start, start + count, PIECE), 0
            for i in range(data.n_blocks):
                if data.blocks[i].columns:
                    load_block(active_kernels().load, data, &data.blocks[i], &run, &self.scales[j],
                               &self.offsets[j], out + j * ld + run.start - start, ld)
                j += data.blocks[i].columns
            run.start += run.count
        j = 0
        while j < self.n_columns:
            lane = (self.first + j) % 4
            pack.values, pack.columns = out + j * ld, <int>min(4 - lane, self.n_columns - j)
            aim_at(self.removed.each, self.removed.count, (self.first + j) // 4, start, removed)
            effects_kernels().remove(&pack, <int>lane, &self.factors[j])
            j += pack.columns
        for i in range(count if self.skipped is not None else 0):
            if self.skipped[start + i]:
                out[i] = NAN


@cython.final
cdef class MovingSums(Computed):
    """Row i sums the `length` columns of `values` from i on."""

    cdef const double[:, ::1] values
    cdef const double[:, ::1] pieces  # the sum of each `piece` values, for long sums
    cdef Py_ssize_t length, piece

    def __init__(self, values, Py_ssize_t length):
        self.values, self.length = values, max(length, 1)
        self.n_columns = self.values.shape[0]
        self.n_rows = max(self.values.shape[1] - self.length + 1, 0)
        self.pieces, self.piece = None, int(np.sqrt(self.length))
        if length > 256 and self.n_rows:
            self.pieces = np.add.reduceat(values, np.arange(0, values.shape[1], self.piece), axis=1)

    cdef void fill(self, const Py_ssize_t* index, Py_ssize_t start, Py_ssize_t count, double* out,
                   Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t i, j
        for i in range(count if index != NULL else 0):
            for j in range(self.n_columns):
                out[j * ld + i] = self.first_sum(j, index[start + i])
        for j in range(self.n_columns if index == NULL else 0):
            self.slide(j, start, count, out + j * ld)

    cdef double first_sum(self, Py_ssize_t column, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t k, first, last, end = i + self.length
        cdef double total = 0
        if self.pieces is not None:
            first, last = (i + self.piece - 1) // self.piece, end // self.piece
            for k in range(i, first * self.piece):
                total += self.values[column, k]
            for k in range(first, last):
                total += self.pieces[column, k]
            i = last * self.piece
        for k in range(i, end):
            total += self.values[column, k]
        return total

    cdef void slide(self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count,
                    double* out) noexcept nogil:
        """Each tile starts afresh, so rounding cannot build up."""
        cdef const double* leaving = &self.values[column, start]
        cdef const double* coming = leaving + self.length
        cdef double first, second, total = self.first_sum(column, start)
        cdef Py_ssize_t i
        for i in range(0, count - 2, 2):  # two steps at once halve the chain of additions
            first, second = coming[i] - leaving[i], coming[i + 1] - leaving[i + 1]
            out[i], out[i + 1] = total, total + first
            total += first + second
        i = (count - 1) // 2 * 2
        out[i] = total
        if i + 1 < count:
            out[i + 1] = total + (coming[i] - leaving[i])


def add_means(const double[:, :, :] sums not None, const double[::1] inverses not None,
              double[:, :, ::1] effects not None):
    """effects += sums * inverses. Returns the squares that this takes out of each column."""
    cdef Py_ssize_t pack, level, lane, n = inverses.shape[0]
    cdef Quad own, mean, total
    if not sums.shape[0] == effects.shape[0] or not sums.shape[1] == effects.shape[1] == n:
        raise ValueError("the sums do not suit the effects")
    if not sums.shape[2] == effects.shape[2] == 4 or sums.strides[2] != sizeof(double):
        raise ValueError("needs four values in a row for each level")
    taken = np.empty((sums.shape[0], 4))
    for pack in range(sums.shape[0]):
        total.v = [0, 0, 0, 0]
        for level in range(n):
            own, mean = (<Quad*>&sums[pack, level, 0])[0], (<Quad*>&effects[pack, level, 0])[0]
            for lane in range(4):
                mean.v[lane] += own.v[lane] * inverses[level]
                total.v[lane] += own.v[lane] * inverses[level] * own.v[lane]
            (<Quad*>&effects[pack, level, 0])[0] = mean
        taken[pack] = total.v
    return taken


def add_effects(const Code[:] codes not None, const double[::1] effects not None,
                double[::1] values not None):
    """values += effects[codes], with NaN for a code that has none."""
    cdef Py_ssize_t i
    cdef size_t n_levels = effects.shape[0]
    if codes.shape[0] != values.shape[0]:
        raise ValueError("needs a code for each value")
    with nogil:
        for i in range(codes.shape[0]):
            values[i] += effects[codes[i]] if <size_t>codes[i] < n_levels else NAN
