"""Fitted members at new rows, where each has a scaling or a root of its own."""

from libc.math cimport isfinite, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport Pair, Tally, active_kernels
from lsqcore._core.data.table cimport Data, Table, run_length
from lsqcore._core.linear.tile cimport (
    COLUMNS, TermKind, Design, Scaling, Problem, Terms, Tile, expand, load_rows, plan_tile,
)
from lsqcore._core.linear.units cimport count_expansions, expand_in_powers, share_of
from lsqcore._core.batch.batch cimport doubles, share_out
from lsqcore._core.batch.fields cimport Field, field_of, of
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, interrupted, take

import numpy as np

cdef struct Scalings:
    Field basis, scales, offsets, stretches

cdef struct Job:
    Problem problem
    Scalings scalings
    Field vectors  # (n_terms, width) for each member
    Py_ssize_t width
    bint wants_norms
    const Py_ssize_t* bounds  # NULL if every member takes every row
    const double* origins
    double* out
    bint finite


cdef Scalings scalings_of(solution, Terms terms, list owners) except *:
    batch, own = solution.shape, (terms.design.n_inputs,)
    if np.any((np.asarray(solution.basis) == <int>COLUMNS) != (terms.design.basis == COLUMNS)):
        raise ValueError("the scaling does not suit the terms")
    return Scalings(
        field_of(solution.basis, batch, (), owners), field_of(solution.scales, batch, own, owners),
        field_of(solution.offsets, batch, own, owners),
        field_of(solution.stretches, batch, own, owners),
    )


cdef inline void enter_scaling(const Scalings* scalings, Py_ssize_t member,
                               Problem* problem) noexcept nogil:
    problem.design.basis = <TermKind><int>of(scalings.basis, member)[0]
    problem.scaling = Scaling(of(scalings.scales, member), of(scalings.offsets, member),
                              of(scalings.stretches, member), 1)


cdef double* combine(const Job* job, const Problem* problem, Tile* tile, const double* vectors,
                     double* column) noexcept nogil:
    """terms @ vectors, or the norm of each of its rows."""
    cdef Py_ssize_t i, j, p = problem.design.n_terms
    cdef double* values = tile.spare
    cdef double* squares = tile.spare + tile.ld
    memset(squares, 0, tile.rows * sizeof(double))
    for j in range(job.width):
        for i in range(p):
            column[i] = vectors[i * job.width + j]
        memset(values, 0, tile.rows * sizeof(double))
        problem.kernels.factor.combine(tile.terms, p, tile.rows, tile.ld, column, values)
        if not job.wants_norms:
            return values
        for i in range(tile.rows):
            squares[i] += values[i] * values[i]
    for i in range(tile.rows):
        squares[i] = sqrt(squares[i])
    return squares


cdef void evaluate_members(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                           Watch* watch) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Problem problem = job.problem
    cdef const Data* data = &problem.data
    cdef Arena arena = arena_at(scratch)
    cdef double* column = take(&arena, problem.design.n_terms)
    cdef Tally tally = Tally(0, 0, 0, 0, 0)
    cdef Py_ssize_t i, member, end, row
    cdef const double* values
    cdef double* out = job.out
    cdef Tile tile
    plan_tile(&problem, &arena, &tile)
    for member in range(first, stop):
        enter_scaling(&job.scalings, member, &problem)
        if job.bounds == NULL:
            tile.run.start, end, out = 0, data.n_rows, job.out + member * data.n_rows
        else:
            tile.run.start, end = job.bounds[member], job.bounds[member + 1]
        while tile.run.start < end and not interrupted(watch, 0, 1000):
            tile.run.count = run_length(data, tile.run.start, end, tile.capacity)
            load_rows(&problem, &tile, &tally, True)
            expand(&problem, &tile)
            values = combine(job, &problem, &tile, of(job.vectors, member), column)
            for i in range(tile.run.count):
                row = tile.run.start + i
                out[row if data.index == NULL else data.index[row]] = values[i]
            if not isfinite(problem.kernels.factor.dot(values, tile.keep, tile.rows)):
                job.finite = False
            tile.run.start += tile.run.count


def evaluate(Terms terms not None, solution, Table table not None, bint wants_norms,
             const Py_ssize_t[::1] bounds=None, const Py_ssize_t[::1] index=None):
    """terms @ beta, or the norms of the rows of terms @ root; and whether all are finite.

    The result is (members, rows). With `bounds` it is (rows,), since member i takes only the rows
    index[bounds[i]:bounds[i + 1]]; rows that none takes get NaN.
    """
    cdef Py_ssize_t p = terms.design.n_terms, n = table.data.n_rows
    cdef Py_ssize_t count = np.prod(solution.shape, dtype=int)
    cdef Arena arena = Arena(NULL, 0)
    cdef Tile measured
    cdef Job job
    if table.data.n_inputs != terms.design.n_inputs or table.data.n_targets:
        raise ValueError("the table does not suit the terms")
    if bounds is not None and not (bounds.shape[0] == count + 1 and bounds[count] <= n):
        raise ValueError("the bounds do not suit the members")
    owners = []
    job.problem.kernels, job.problem.design = active_kernels(), terms.design
    job.problem.data, job.scalings = table.data, scalings_of(solution, terms, owners)
    vectors = solution.root if wants_norms else solution.beta[..., None]
    job.wants_norms, job.width = wants_norms, vectors.shape[vectors.ndim - 1]
    job.vectors = field_of(vectors, solution.shape, (p, job.width), owners)
    out = np.empty((count, n)) if bounds is None else np.full(n, np.nan)
    job.out, job.bounds, job.finite = doubles(out), NULL, True
    if bounds is not None:
        job.bounds = &bounds[0]
    if index is not None and index.shape[0]:
        job.problem.data.index = &index[0]
    take(&arena, p)
    plan_tile(&job.problem, &arena, &measured)
    share_out(evaluate_members, &job, count if n else 0,
              60 * count + out.size * (1 + 0.3 * p * job.width), arena.used)
    return out, job.finite


cdef void convert_roots(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                        Watch* watch) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Problem problem = job.problem
    cdef const Design* design = &problem.design
    cdef const Scaling* scaling = &problem.scaling
    cdef Py_ssize_t i, j, k, member, p = design.n_terms, width = job.width
    cdef Py_ssize_t mixed = p if design.basis != COLUMNS else design.has_constant
    cdef bint differ = (job.scalings.basis.step or job.scalings.scales.step
                        or job.scalings.offsets.step)
    cdef double* shares = <double*>scratch
    cdef Pair* expansions = <Pair*>(shares + mixed * p)
    cdef const double* root
    cdef double* out
    cdef double total
    for member in range(first, stop):
        root, out = of(job.vectors, member), job.out + member * p * width
        if member == first or differ or job.scalings.stretches.step:
            enter_scaling(&job.scalings, member, &problem)
            if design.basis != COLUMNS:
                expand_in_powers(design, scaling, job.origins, expansions)
                for i in range(p * p):
                    shares[i] = share_of(design, expansions, i // p, i % p).high
            elif mixed:
                shares[0] = 1
                for i in range(p - 1):
                    shares[i + 1] = -(scaling.offsets[i] + job.origins[i] * scaling.scales[i])
        if root[0] != root[0]:  # not fitted: NaN would only slow the caller down
            for i in range(p * width):
                out[i] = 1
            continue
        for j in range(mixed):
            for k in range(width):
                total = 0
                for i in range(p):
                    total += shares[j * p + i] * root[i * width + k]
                out[j * width + k] = total
        memcpy(out + mixed * width, root + mixed * width, (p - mixed) * width * sizeof(double))


def user_roots(Terms terms not None, solution):
    """The matrix of Model.user_root for each member. One that was not fitted gets ones."""
    cdef Py_ssize_t p = terms.design.n_terms, count = np.prod(solution.shape, dtype=int)
    cdef Job job
    owners, origins = [], np.ascontiguousarray(solution.origins, float)
    if origins.shape != (terms.design.n_inputs,):
        raise ValueError("needs an origin for each input")
    job.width = solution.root.shape[solution.root.ndim - 1]
    out = np.empty((*solution.shape, p, job.width))
    job.problem.design, job.scalings = terms.design, scalings_of(solution, terms, owners)
    job.vectors = field_of(solution.root, solution.shape, (p, job.width), owners)
    job.origins, job.out = doubles(origins), doubles(out)
    share_out(convert_roots, &job, count if job.width else 0, 3.0 * out.size,
              (p * (1 if terms.design.basis == COLUMNS else p)) * sizeof(double)
              + count_expansions(&terms.design) * sizeof(Pair))
    return out
