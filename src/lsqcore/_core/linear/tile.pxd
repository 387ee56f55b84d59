# Rows of a table as a cache-sized, shifted and scaled piece of the design matrix.

from lsqcore._core.runtime.kernels cimport Ahead, Kernels, Span, Tally
from lsqcore._core.data.table cimport Data, Run
from lsqcore._core.runtime.machine cimport Arena


cpdef enum TermKind:
    COLUMNS  # the inputs themselves, after the constant
    CHEBYSHEV  # products of Chebyshev polynomials of the inputs
    POWERS  # products of powers of the inputs

cdef struct Design:
    TermKind basis
    Py_ssize_t n_inputs, n_terms
    bint has_constant  # as term 0
    bint centred  # shifting an input leaves the span of the terms as it is
    const int* powers  # (n_terms, n_inputs); NULL for COLUMNS
    const int* degrees  # the highest power of each input

# A tile holds value * scale - offset. Scales are powers of two, so they add no rounding.
cdef struct Scaling:
    double* scales  # the inputs, then the targets
    double* offsets
    double* stretches  # what takes each input from there to [-1, 1]
    double root_scale  # the scale of the weights' square roots

# Everything that decides a tile's content.
cdef struct Problem:
    const Kernels* kernels
    Data data
    Design design
    Scaling scaling

cdef struct Tile:
    Py_ssize_t capacity, ld
    Py_ssize_t rows  # run.count, padded with zero rows for the kernels
    Py_ssize_t low  # from an entry to its low part, in a precise tile
    double* terms  # followed by the targets
    double* targets
    double* inputs
    double* keep  # 1 on usable rows, else 0
    double* weights  # `keep` itself if there are none
    double* spare  # two columns
    double* ladders
    double* zeros  # one for each input and target
    Py_ssize_t ones  # the rows that `keep` is known to be all ones for
    Run run
    Span* spans
    Ahead ahead


cdef class Terms:
    cdef Design design
    cdef object arrays


cdef void plan_tile(const Problem* problem, Arena* arena, Tile* tile) noexcept nogil
cdef void load_rows(const Problem* problem, Tile* tile, Tally* tally, bint shifted) noexcept nogil
cdef void expand(const Problem* problem, Tile* tile) noexcept nogil
cdef void weigh(const Problem* problem, Tile* tile) noexcept nogil
cdef void load_precisely(const Problem* problem, Tile* tile, Tally* tally) noexcept nogil
cdef void clear_unusable(const Problem* problem, Tile* tile) noexcept nogil
