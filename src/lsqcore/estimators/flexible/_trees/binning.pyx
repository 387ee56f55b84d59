"""Reduces each value of a matrix to one byte: the number of its bin."""

import numpy as np

from lsqcore.estimators.flexible._sampling import spread_sample

cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport sqrt

from lsqcore._core.runtime.machine cimport (
    Watch, interrupted, raise_if_interrupted, run_tasks, threads_for,
)
from lsqcore.estimators.flexible._matrix cimport entry, view_matrix

cnp.import_array()

cdef enum:
    SAMPLE_ROWS = 32768
    SAMPLE_COLUMNS = 16
    BLOCK_ROWS = 512
    SEARCHES = 8  # binary searches in flight
    NANOSECONDS_PER_VALUE = 4

# Bins of equal population would lump a long tail together, so width counts too.
cdef double SHARE_OF_WIDTH = 0.25


cdef int choose_edges(const double* values, Py_ssize_t n, double* edges, double* members) noexcept:
    """From sorted values, NaN last. `members` gets a value of each bin. Returns the bin count."""
    cdef Py_ssize_t i = 0, stop, n_distinct = 0
    cdef double crowd, population = 0, width = 0, left = 1, filled = 0, share
    cdef int n_edges = 0
    while n > 0 and values[n - 1] != values[n - 1]:
        n -= 1
    crowd = max(<double>n / <double>MISSING_BIN, 1.0)  # the copies of a value that fill a bin
    while i < n:
        stop = end_of_run(values, i, n)
        n_distinct += 1
        population += min(<double>(stop - i), crowd)
        if stop < n:
            width += root_gap(values[i], values[stop])
        i = stop
    i = 0
    while i < n:
        stop = end_of_run(values, i, n)
        members[n_edges] = values[i]
        if stop == n or n_edges == MISSING_BIN - 1:
            break
        share = (1 - SHARE_OF_WIDTH) * min(<double>(stop - i), crowd) / population
        if width > 0:
            share += SHARE_OF_WIDTH * root_gap(values[i], values[stop]) / width
        filled += share
        n_distinct -= 1
        if (
            n_distinct < MISSING_BIN - n_edges
            or filled * (MISSING_BIN - n_edges) >= left
            or end_of_run(values, stop, n) - stop >= 2 * crowd
        ):
            edges[n_edges] = between(values[i], values[stop])
            n_edges += 1
            left -= filled
            filled = 0
        i = stop
    return n_edges + 1


cdef inline double root_gap(double low, double high) noexcept:
    return sqrt(high / 2 - low / 2)


cdef inline Py_ssize_t end_of_run(const double* values, Py_ssize_t start, Py_ssize_t n) noexcept:
    cdef Py_ssize_t stop = start + 1
    while stop < n and values[stop] == values[start]:
        stop += 1
    return stop


cdef struct Job:
    const Bins* bins
    const double* members
    Watch watch


cdef void bin_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Bins bins = job.bins[0]
    cdef Py_ssize_t n = bins.X.n_rows, p = bins.X.n_columns, start = block * BLOCK_ROWS
    cdef Py_ssize_t count = min(<Py_ssize_t>BLOCK_ROWS, n - start), feature, i, group, k, level
    cdef double[BLOCK_ROWS] values
    cdef size_t[SEARCHES] found
    cdef size_t code, half
    cdef const double* edges
    if interrupted(&job.watch, thread, <double>count * p * <double>NANOSECONDS_PER_VALUE):
        return
    for i in range(count, BLOCK_ROWS):
        values[i] = 0
    for feature in range(p):
        edges = bins.edges + feature * BINS
        for i in range(count):
            values[i] = entry(&bins.X, start + i, feature)
        for group in range((count + SEARCHES - 1) // SEARCHES):
            i = group * SEARCHES
            for k in range(SEARCHES):
                found[k] = 0
            for level in range(8):
                half = 128 >> level
                for k in range(SEARCHES):
                    found[k] += half * <size_t>(values[i + k] > edges[found[k] + half - 1])
            for k in range(min(<Py_ssize_t>SEARCHES, count - i)):
                code = found[k] if values[i + k] == values[i + k] else <size_t>MISSING_BIN
                bins.by_column[feature * n + start + i + k] = code
                bins.by_row[(start + i + k) * p + feature] = code
                code += feature * BINS
                # Threads only ever write 1 here, and rarely.
                if not bins.mixed[code] and values[i + k] != job.members[code]:
                    bins.mixed[code] = True


cdef class BinnedMatrix:
    """X, which has no infinity, in bins that suit the given rows."""

    def __cinit__(self, cnp.ndarray X not None, rows, int max_threads):
        cdef Bins* bins = &self.bins
        view_matrix(X, &bins.X)
        cdef Py_ssize_t n = bins.X.n_rows, p = bins.X.n_columns, first, j
        if not (0 < n < 2**31 and 0 < p < 2**30 and len(rows)):
            raise ValueError(f"trees take 1 to 2**31 - 1 rows and under 2**30 columns, not {n, p}")
        cdef uint8_t[:, :, ::1] codes = np.empty((2, n, p), np.uint8)
        cdef double[:, ::1] edges = np.full((p, BINS), DBL_MAX)
        cdef double[:, ::1] members = np.zeros((p, BINS))
        cdef uint8_t[:, ::1] mixed = np.zeros((p, BINS), np.uint8)
        cdef int[::1] n_bins = np.empty(p, np.intc)
        cdef double[:, ::1] sample
        self.arrays = X, codes, edges, mixed, n_bins
        bins[0] = Bins(
            bins.X, &codes[0, 0, 0], &codes[1, 0, 0], &edges[0, 0], &mixed[0, 0], &n_bins[0]
        )

        if len(rows) > SAMPLE_ROWS:
            rows = rows[spread_sample(len(rows), SAMPLE_ROWS)]
        for first in range(0, p, SAMPLE_COLUMNS):
            columns = np.array(X[rows, first:first + SAMPLE_COLUMNS].T, np.float64, order="C")
            columns.sort()
            sample = columns
            for j in range(sample.shape[0]):
                n_bins[first + j] = choose_edges(
                    &sample[j, 0], sample.shape[1], &edges[first + j, 0], &members[first + j, 0]
                )

        cdef Job job = Job(bins, &members[0, 0], Watch(False, 0, 0))
        cdef int n_threads = threads_for(<double>n * p * <double>NANOSECONDS_PER_VALUE)
        with nogil:
            run_tasks(
                bin_block, &job, (n + BLOCK_ROWS - 1) // BLOCK_ROWS, min(n_threads, max_threads)
            )
        raise_if_interrupted(&job.watch)
