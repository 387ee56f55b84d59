"""A fitted model at new rows: its values, its leverage, or its terms."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport LoadKernels, Pair, Tally, active_kernels, aligned
from lsqcore._core.linear.lines cimport evaluate, load_to_evaluate
from lsqcore._core.linear.products cimport Combination, combine
from lsqcore._core.linear.sharpening cimport add_shifted_rows
from lsqcore._core.linear.sweep cimport Sweeper, Visit, plan_sweeps, sweep
from lsqcore._core.data.table cimport Block, Data, Table, add_product, double_block
from lsqcore._core.linear.tile cimport (
    COLUMNS, TermKind, Design, Scaling, Problem, Terms, Tile, expand, load_rows, weigh,
)
from lsqcore._core.linear.units cimport count_expansions, expand_in_powers, share_of
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, raise_if_interrupted, threads_for

import numpy as np

cnp.import_array()

cdef enum:
    FEW_VALUES = 1 << 16
    MANY_VECTORS = 6

cdef struct Job:
    const double* vectors  # (count, n_terms)
    const double* factors  # one for each vector
    Py_ssize_t count
    double* out  # (count, n_rows)


cdef inline void note_if_not_finite(const Problem* problem, const Tile* tile, const double* column,
                                    double* flag) noexcept nogil:
    if not isfinite(problem.kernels.factor.dot(column, tile.keep, tile.rows)):
        flag[0] = 1


cdef void write_product(const Problem* problem, Tile* tile, Tally* tally, double* flag,
                        void* argument) noexcept nogil:
    """write_values for one vector and plain columns, which it pays not to copy into a tile."""
    cdef const Job* job = <Job*>argument
    cdef const LoadKernels* load = problem.kernels.load
    cdef bint first = problem.design.has_constant
    cdef Py_ssize_t count = tile.run.count
    load.fill(0, aligned(count) - count, tile.spare + count)
    load.fill(job.vectors[0] if first else 0, count, tile.spare)
    if not add_product(load, &problem.data, &tile.run, problem.scaling.scales,
                       problem.scaling.offsets,
                       job.vectors + first, tile.spare):
        write_values(problem, tile, tally, flag, argument)
        return
    if not isfinite(problem.kernels.factor.dot(tile.spare, tile.spare, aligned(count))):
        flag[0] = 1
    load.pack_column(tile.spare, count, job.factors[0], 0, job.out + tile.run.start)


cdef void write_values(const Problem* problem, Tile* tile, Tally* tally, double* flag,
                       void* argument) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef int along = load_to_evaluate(problem, tile, tally)
    cdef Py_ssize_t j
    cdef bint padded = tile.rows > tile.run.count
    cdef double* out
    for j in range(job.count):
        out = job.out + j * problem.data.n_rows + tile.run.start
        evaluate(problem, tile, along, job.vectors + j * problem.design.n_terms, job.factors[j],
                 tile.spare if padded else out)
        if j == 0:
            note_if_not_finite(problem, tile, tile.spare if padded else out, flag)
        if padded:
            memcpy(out, tile.spare, tile.run.count * sizeof(double))


cdef void write_many_values(const Problem* problem, Tile* tile, Tally* tally, double* flag,
                            void* argument) noexcept nogil:
    """write_values as one matrix product."""
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t p = problem.design.n_terms
    cdef Combination values = Combination(job.vectors, job.count, p, job.factors,
                                          job.out + tile.run.start, problem.data.n_rows)
    load_rows(problem, tile, tally, True)
    expand(problem, tile)
    combine(tile.terms, p, tile.run.count, tile.ld, &values, threads_for(INFINITY))
    evaluate(problem, tile, -1, job.vectors, 1, tile.spare)
    note_if_not_finite(problem, tile, tile.spare, flag)


cdef void write_norms(const Problem* problem, Tile* tile, Tally* tally, double* flag,
                      void* argument) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef double* norms = tile.spare
    load_rows(problem, tile, tally, True)
    expand(problem, tile)
    problem.kernels.factor.squared_norms(tile.terms, problem.design.n_terms, tile.rows, tile.ld,
                                         job.vectors, job.count, norms)
    note_if_not_finite(problem, tile, norms, flag)
    problem.kernels.load.roots(norms, tile.rows, norms)
    memcpy(job.out + tile.run.start, norms, tile.run.count * sizeof(double))


cdef void write_tile(const Problem* problem, Tile* tile, Tally* tally, double* flag,
                     void* argument) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t j
    load_rows(problem, tile, tally, True)
    expand(problem, tile)
    weigh(problem, tile)
    for j in range(job.count):
        memcpy(job.out + j * problem.data.n_rows + tile.run.start, tile.terms + j * tile.ld,
               tile.run.count * sizeof(double))


cdef inline double* doubles(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


cdef cnp.ndarray contiguous(values):
    return cnp.PyArray_FROMANY(values, cnp.NPY_DOUBLE, 0, 0, cnp.NPY_ARRAY_CARRAY_RO)


def with_user_intercept(root, const double[::1] shifts):
    """A copy of the root whose first row is root[0] - shifts @ root[1:]."""
    found = np.array(root, np.float64, order="C")
    cdef double[:, ::1] rows = found
    if shifts.shape[0] != rows.shape[0] - 1:
        raise ValueError("the shifts do not suit the root")
    if shifts.shape[0] and rows.shape[1]:
        with nogil:
            add_shifted_rows(&shifts[0], -1, &rows[0, 0], rows.shape[0], rows.shape[1],
                             rows.shape[1])
    return found


@cython.final
cdef class ScaledTerms:
    """Terms in a scaling. `scales` and `offsets` cover the inputs, then any targets."""

    cdef Design design
    cdef Scaling scaling
    cdef Py_ssize_t width
    cdef tuple owners

    def __init__(self, Terms terms not None, TermKind basis, scales, offsets, stretches,
                 double root_scale=1):
        scales, offsets, stretches = contiguous(scales), contiguous(offsets), contiguous(stretches)
        self.owners, self.design, self.width = (terms, scales, offsets, stretches), terms.design, 0
        if (
            (basis == COLUMNS) != (terms.design.basis == COLUMNS)
            or not scales.size == offsets.size >= stretches.size == terms.design.n_inputs
        ):
            raise ValueError("the scaling does not suit the terms")
        self.design.basis, self.width = basis, scales.size
        self.scaling = Scaling(doubles(scales), doubles(offsets), doubles(stretches), root_scale)

    cdef bint run(self, const Data* data, Visit visit, Job* job, double cost,
                  bint splits_rows=True) except -1:
        """Whether all that was written is finite."""
        cdef Problem problem = Problem(active_kernels(), data[0], self.design, self.scaling)
        cdef Watch watch = Watch(False, 0, 0)
        cdef Arena arena = Arena(NULL, 63)
        cdef Sweeper sweeper
        cdef int threads = threads_for(data.n_rows * cost)
        cdef bint finite = True
        cdef cnp.npy_intp size
        cdef Py_ssize_t block
        if data.n_inputs != self.design.n_inputs or data.n_inputs + data.n_targets > self.width:
            raise ValueError("the table does not suit the scaling")
        plan_sweeps(&problem, 1, cost * splits_rows, threads, &watch, &arena, &sweeper)
        size = arena.used
        cdef cnp.ndarray scratch = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        with nogil:
            arena = arena_at(cnp.PyArray_DATA(scratch))
            plan_sweeps(&problem, 1, cost * splits_rows, threads, &watch, &arena, &sweeper)
            sweep(&sweeper, &problem, visit, job, 1, cost)
            for block in range(sweeper.n_blocks):
                finite = finite and sweeper.sums[block * sweeper.stride] == 0
        raise_if_interrupted(&watch)
        return finite

    cdef bint write(self, const Data* data, Job* job) except -1:
        cdef double cost = (0.5 + 0.1 * self.design.n_terms) * (1 + job.count)
        if job.count == 1 and self.design.basis == COLUMNS and data.n_targets == 0:
            return self.run(data, write_product, job, cost)
        if job.count < MANY_VECTORS:
            return self.run(data, write_values, job, cost)
        # Threads share the vectors if those outnumber the rows, so that each writes its own pages.
        return self.run(data, write_many_values, job, cost, data.n_rows > 8 * job.count)

    cdef Py_ssize_t count_vectors(self, cnp.ndarray vectors) except -1:
        cdef int last = cnp.PyArray_NDIM(vectors) - 1
        if last < 0 or cnp.PyArray_DIM(vectors, last) != self.design.n_terms:
            raise ValueError("the coefficients do not suit the terms")
        return cnp.PyArray_SIZE(vectors) // self.design.n_terms

    def values(self, Table table not None, beta, factors):
        """factors[:, None] * (beta @ terms.T), and whether its first row is finite."""
        beta, factors = contiguous(beta), contiguous(factors)
        cdef cnp.npy_intp[2] shape = [self.count_vectors(beta), table.data.n_rows]
        if cnp.PyArray_SIZE(factors) != shape[0]:
            raise ValueError("each vector needs one factor")
        out = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
        cdef Job job = Job(doubles(beta), doubles(factors), shape[0], doubles(out))
        return out, self.write(&table.data, &job)

    def norms(self, Table table not None, root):
        """The norm of each row of terms @ root, and whether all are finite."""
        columns, out = contiguous(root.T), np.empty(table.data.n_rows)
        cdef Job job = Job(doubles(columns), NULL, self.count_vectors(columns), doubles(out))
        cdef double cost = self.design.n_terms * (0.4 + 0.02 * job.count)
        return out, self.run(&table.data, write_norms, &job, cost)

    def matrix(self, Table table not None):
        """The weighted [terms | targets], with zeros in the rows that are left out."""
        out = np.empty((table.data.n_rows, self.design.n_terms + table.data.n_targets), order="F")
        cdef Job job = Job(NULL, NULL, out.shape[1], doubles(out))
        self.run(&table.data, write_tile, &job, job.count)
        return out

    def to_powers(self, origins):
        """The matrix from a polynomial's beta to its coefficients in the scaled inputs."""
        cdef Py_ssize_t i, j, p = self.design.n_terms
        origins = contiguous(origins)
        if self.design.basis == COLUMNS or origins.size != self.design.n_inputs:
            raise ValueError("needs a polynomial, and an origin for each input")
        room, shares = np.empty(2 * count_expansions(&self.design)), np.empty((p, p))
        cdef Pair* expansions = <Pair*>doubles(room)
        cdef double[:, ::1] out = shares
        expand_in_powers(&self.design, &self.scaling, doubles(origins), expansions)
        with nogil:
            for i in range(p):
                for j in range(p):
                    out[i, j] = share_of(&self.design, expansions, i, j).high
        return shares

    def in_powers(self, origins, root):
        """to_powers(origins) @ root, summed in order."""
        cdef const double[:, ::1] shares = self.to_powers(origins), rows = contiguous(root)
        cdef Py_ssize_t i, j, k
        if rows.shape[0] != shares.shape[0]:
            raise ValueError("the root does not suit the terms")
        found = np.zeros_like(rows)
        cdef double[:, ::1] out = found
        with nogil:
            for j in range(rows.shape[0]):
                for i in range(rows.shape[0]):
                    for k in range(rows.shape[1] if shares[j, i] != 0 else 0):
                        out[j, k] += shares[j, i] * rows[i, k]
        return found


@cython.final
cdef class Shortcut:
    """One fit's values at a number or a small array, with little Python on the way.

    Returns None for anything else, and wherever a value is not finite.
    """

    cdef ScaledTerms terms
    cdef cnp.ndarray beta
    cdef double factor
    cdef bint takes_rows  # a function of x keeps the shape of a matrix instead

    def __init__(self, ScaledTerms terms not None, beta, double factor, bint takes_rows):
        self.takes_rows = takes_rows
        self.terms, self.beta, self.factor = terms, contiguous(beta), factor
        terms.count_vectors(self.beta)

    def at(self, x):
        cdef Py_ssize_t m = self.terms.design.n_inputs
        cdef cnp.npy_intp n
        cdef double number, value
        cdef int dims
        cdef Table table
        cdef Job job
        if m == 1 and (isinstance(x, float) or type(x) is int and -2**53 < x < 2**53):
            number = x
            return np.float64(value) if self.write(&number, 1, &value) else None
        if not cnp.PyArray_CheckExact(x) or cnp.PyArray_TYPE(x) > cnp.NPY_DOUBLE:
            return None
        dims = cnp.PyArray_NDIM(x)
        if dims == 0 or cnp.PyArray_SIZE(x) > FEW_VALUES:
            return None
        n = cnp.PyArray_DIM(x, 0)
        if dims == 1 and n == m > 1:
            x = contiguous(x)
            return np.float64(value) if self.write(doubles(x), 1, &value) else None
        if not (dims == m == 1 or dims == 2 and cnp.PyArray_DIM(x, 1) == m and self.takes_rows):
            return None
        out = cnp.PyArray_EMPTY(1, &n, cnp.NPY_DOUBLE, 0)
        if cnp.PyArray_TYPE(x) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(x):
            return out if self.write(doubles(x), n, doubles(out)) else None
        table, job = Table((x,)), Job(doubles(self.beta), &self.factor, 1, doubles(out))
        return out if self.terms.write(&table.data, &job) else None

    cdef bint write(self, const double* rows, Py_ssize_t n, double* out) except -1:
        cdef Py_ssize_t m = self.terms.design.n_inputs
        cdef Block block = double_block(rows, m, m, 1)
        cdef Job job = Job(doubles(self.beta), &self.factor, 1, out)
        cdef Data data
        memset(&data, 0, sizeof(Data))
        data.blocks, data.n_blocks, data.n_inputs = &block, 1, m
        data.n_rows = data.line_length = n
        return self.terms.write(&data, &job)
