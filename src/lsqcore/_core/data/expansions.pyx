# distutils: extra_objects = csrc/kernels/bases
"""The columns of basis functions, made tile by tile from the user's own."""

from libc.math cimport NAN, isfinite
from libc.stddef cimport ptrdiff_t
from libc.string cimport memset

from lsqcore._core.runtime.kernels cimport active_kernels
from lsqcore._core.data.table cimport STAGING, Computed, Data, Run, Table, load_block
from lsqcore._core.runtime.machine cimport active_isa

import numpy as np


cdef extern from "kernels/bases/bases.h" nogil:
    ctypedef struct BasesKernels "lsq_bases_kernels":
        void (*climb)(double* columns, ptrdiff_t ld, ptrdiff_t count, int degree,
                      int legendre) noexcept nogil
        void (*waves)(const double* x, ptrdiff_t count, double phase, double period,
                      ptrdiff_t order, double* out, ptrdiff_t ld) noexcept nogil
        void (*add_squares)(const double* x, ptrdiff_t count, double centre, double stretch,
                            double* sums) noexcept nogil
        void (*bell)(double* squares, ptrdiff_t count) noexcept nogil

    const BasesKernels* lsq_bases(int isa)

cdef enum:
    PIECE = 512

HIGHEST_SPLINE_DEGREE = MOST_SPLINE_DEGREE

# Up to PIECE rows, and where their columns go.
cdef struct Piece:
    Data data
    Run run
    Py_ssize_t count, ld
    double* out


cdef inline void read(const Piece* piece, Py_ssize_t column, double scale, double offset,
                      double* out) noexcept nogil:
    load_block(active_kernels().load, &piece.data, &piece.data.blocks[column], &piece.run, &scale,
               &offset, out, 0)


cdef class Expansion(Computed):
    """Functions of `sources`, which have one column each."""

    cdef Table table

    def __init__(self, sources, Py_ssize_t n_columns):
        self.table = Table(sources)
        if any(source.values.ndim != 1 for source in sources):
            raise ValueError("each source must be one column")
        self.n_rows, self.n_columns = self.table.data.n_rows, n_columns

    cdef void fill(self, const Py_ssize_t* index, Py_ssize_t start, Py_ssize_t count, double* out,
                   Py_ssize_t ld) noexcept nogil:
        cdef ptrdiff_t[PIECE] offsets
        cdef double[STAGING] staging
        cdef Run first = Run(start, 0, &offsets[0], &staging[0])
        cdef Piece piece = Piece(self.table.data, first, 0, ld, out)
        piece.data.index = index
        while piece.run.start < start + count:
            piece.count = piece.run.count = min(<Py_ssize_t>PIECE, start + count - piece.run.start)
            self.make(&piece)
            piece.run.start += piece.count
            piece.out += piece.count

    cdef void make(self, const Piece* piece) noexcept nogil:
        pass


cdef class Monomials(Expansion):
    """Products. Each row of `steps` is (an earlier term, the term of one source) to multiply.

    The sources themselves come first, with their origins put back.
    """

    cdef const Py_ssize_t[:, ::1] steps

    def __init__(self, sources, steps):
        self.steps = np.array(steps, np.intp).reshape(-1, 2)
        super().__init__([source._replace(origin=0.0) for source in sources],
                         len(sources) + len(steps))

    cdef void make(self, const Piece* piece) noexcept nogil:
        cdef Py_ssize_t i, j, m = piece.data.n_inputs
        cdef const double* a
        cdef const double* b
        cdef double* out
        for j in range(m):
            read(piece, j, 1, 0, piece.out + j * piece.ld)
        for j in range(self.n_columns - m):
            a, b = piece.out + self.steps[j, 0] * piece.ld, piece.out + self.steps[j, 1] * piece.ld
            out = piece.out + (m + j) * piece.ld
            for i in range(piece.count):
                out[i] = a[i] * b[i]


cdef class Ladder(Expansion):
    """Chebyshev's or Legendre's polynomials of (x - centre) / reach, from degree 1."""

    cdef double centre, reach
    cdef bint legendre

    def __init__(self, source, int degree, double centre, double reach, bint legendre):
        super().__init__([source], degree)
        self.centre, self.reach, self.legendre = centre, reach, legendre

    cdef void make(self, const Piece* piece) noexcept nogil:
        cdef double* out = piece.out
        cdef double reach = self.reach
        cdef Py_ssize_t i
        read(piece, 0, 1, self.centre, out)
        for i in range(piece.count):
            out[i] /= reach
        lsq_bases(active_isa()).climb(out, piece.ld, piece.count, <int>self.n_columns,
                                      self.legendre)


cdef class Waves(Expansion):
    """A sine and a cosine of x + phase for each harmonic."""

    cdef double period, phase

    def __init__(self, source, Py_ssize_t order, double period, double phase):
        super().__init__([source], 2 * order)
        self.period, self.phase = period, phase

    cdef void make(self, const Piece* piece) noexcept nogil:
        cdef double[PIECE] x
        read(piece, 0, 1, 0, x)
        lsq_bases(active_isa()).waves(x, piece.count, self.phase, self.period, self.n_columns // 2,
                                      piece.out, piece.ld)


cdef class Bells(Expansion):
    """exp(-|x - centre|² / (2 width²)) for each row of `centres`."""

    cdef const double[:, ::1] centres
    cdef const double[::1] stretches

    def __init__(self, sources, centres, widths):
        super().__init__(sources, len(centres))
        self.centres = np.ascontiguousarray(centres, float).reshape(len(centres), len(sources))
        self.stretches = 1 / np.broadcast_to(widths, len(centres))

    cdef void make(self, const Piece* piece) noexcept nogil:
        cdef const BasesKernels* kernels = lsq_bases(active_isa())
        cdef double[PIECE] x
        cdef double* out
        cdef Py_ssize_t i, j
        for i in range(piece.data.n_inputs):
            read(piece, i, 1, 0, x)
            for j in range(self.n_columns):
                out = piece.out + j * piece.ld
                if i == 0:
                    memset(out, 0, piece.count * sizeof(double))
                kernels.add_squares(x, piece.count, self.centres[j, i], self.stretches[j], out)
                if i == piece.data.n_inputs - 1:
                    kernels.bell(out, piece.count)


cdef class Splines(Expansion):
    """The B-splines on rising `breaks`, from number `first`. The end pieces continue outside."""

    cdef readonly object source
    cdef readonly const double[::1] knots
    cdef readonly int degree, first

    def __init__(self, source, list breaks, int degree, bint first):
        if not 0 <= degree <= MOST_SPLINE_DEGREE or len(breaks) < 2:
            raise ValueError("a spline needs two breaks, and a degree within the limit")
        super().__init__([source], len(breaks) + degree - 1 - first)
        self.knots = np.array([min(breaks)] * degree + breaks + [max(breaks)] * degree, float)
        self.source, self.degree, self.first = source, degree, first

    cdef void make(self, const Piece* piece) noexcept nogil:
        cdef double[PIECE] x
        cdef double[MOST_SPLINE_DEGREE + 1] values
        cdef const double* breaks = &self.knots[self.degree]
        cdef Py_ssize_t i, j, at, n_spans = self.n_columns + self.first - self.degree
        read(piece, 0, 1, 0, x)
        for j in range(self.n_columns):
            memset(piece.out + j * piece.ld, 0, piece.count * sizeof(double))
        for i in range(piece.count):
            if not isfinite(x[i]):
                for j in range(self.n_columns):
                    piece.out[j * piece.ld + i] = NAN
                continue
            at = find_span(breaks, n_spans, x[i])
            if self.degree == 3:  # as a constant, so that the loops unroll
                splines_at(breaks + at, 3, x[i], values)
            else:
                splines_at(breaks + at, self.degree, x[i], values)
            for j in range(at < self.first, self.degree + 1):
                piece.out[(at + j - self.first) * piece.ld + i] = values[j]


cdef inline void splines_at(const double* knot, int degree, double x,
                            double* values) noexcept nogil:
    """The degree + 1 B-splines that live between knot[0] and knot[1], by Cox and de Boor's rule."""
    cdef double carried, share
    cdef int j, k
    values[0] = 1
    for k in range(1, degree + 1):
        carried = 0
        for j in range(k):
            share = values[j] / (knot[j + 1] - knot[j + 1 - k])
            values[j] = carried + (knot[j + 1] - x) * share
            carried = (x - knot[j + 1 - k]) * share
        values[k] = carried
