"""The solver, for Python callers."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.string cimport memcpy

from lsqcore._core.runtime.kernels cimport Tally, active_kernels
from lsqcore._core.linear.solver cimport (
    Results, factor_rows, plan_results, plan_solver, read_origins, solve,
)
from lsqcore._core.linear.survey cimport SOLVED, Outcome, survey, survey_sums
from lsqcore._core.linear.sweep cimport Sweeper, plan_sweeps
from lsqcore._core.data.table cimport Block, Data, Table, double_block
from lsqcore._core.linear.tile cimport TermKind, Scaling, Problem, Terms
from lsqcore._core.linear.triangle cimport triangle_ld
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, raise_if_interrupted, threads_for

import numpy as np

cnp.import_array()

cdef enum:
    HEADER_BYTES = 128


cdef int check_shapes(const Data* data, Terms terms) except -1:
    if data.n_inputs != terms.design.n_inputs or terms.design.n_terms == 0:
        raise ValueError("the table does not suit the terms")
    return 0


@cython.final
@cython.no_gc
cdef class Call:
    """One run of the solver, with its memory."""

    def __dealloc__(self):
        PyMem_RawFree(self.scratch)

    cdef tuple finish(self, Outcome outcome):
        cdef const Solver* solver = &self.solver
        raise_if_interrupted(&self.watch)
        (<Header*>cnp.PyArray_DATA(self.packed))[0] = Header(
            solver.problem.design.n_inputs, solver.triangle.p, solver.triangle.k,
            solver.problem.design.basis, solver.tally, solver.results.scaling.root_scale,
        )
        return <int>outcome, self.coef, self.packed


cdef Call prepare(const Data* data, Terms terms, bint keep_target_axis):
    cdef Py_ssize_t m = data.n_inputs, p = terms.design.n_terms, k = data.n_targets
    cdef cnp.npy_intp[2] shape = [k, p]
    cdef cnp.npy_intp size
    cdef Arena arena = Arena(NULL, HEADER_BYTES)
    cdef Call call = Call.__new__(Call)
    cdef Solver* solver = &call.solver
    cdef int threads = threads_for(<double>data.n_rows * (p + k) * p)
    check_shapes(data, terms)
    if k != 1 and not keep_target_axis:
        raise ValueError("the table has several targets")
    plan_results(m, p, k, &arena)
    size = arena.used // 8
    call.packed = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)
    call.coef = cnp.PyArray_EMPTY(
        1 + keep_target_axis, &shape[1 - keep_target_axis], cnp.NPY_DOUBLE, 0
    )
    cnp.PyArray_CLEARFLAGS(call.coef, cnp.NPY_ARRAY_WRITEABLE)
    arena = Arena(cnp.PyArray_BYTES(call.packed), HEADER_BYTES)
    solver.results = plan_results(m, p, k, &arena)
    solver.problem = Problem(active_kernels(), data[0], terms.design, solver.results.scaling)
    arena = Arena(NULL, 63)
    plan_solver(solver, threads, &call.watch, &arena)
    call.scratch = PyMem_RawMalloc(arena.used)
    if call.scratch == NULL:
        raise MemoryError(f"no room for {arena.used >> 20} MB of scratch")
    arena = arena_at(call.scratch)
    plan_solver(solver, threads, &call.watch, &arena)
    return call


def solve_table(Table table not None, Terms terms not None, bint keep_target_axis):
    """Fit each target. Returns the Outcome, the coefficients, and the packed results."""
    cdef Call call = prepare(&table.data, terms, keep_target_axis)
    cdef double* coef = <double*>cnp.PyArray_DATA(call.coef)
    cdef Outcome outcome
    with nogil:
        outcome = solve(&call.solver, coef)
    return call.finish(outcome)


def factor_table(Table table not None, Terms terms not None):
    """The Outcome, and the packed results for `factor_fields`."""
    cdef Call call = prepare(&table.data, terms, True)
    cdef Outcome outcome
    with nogil:
        outcome = factor_rows(&call.solver)
    return call.finish(outcome)[::2]


def triangle_of(part):
    """R of the QR factorisation of one part of a table. NaN unless its values are finite."""
    cdef Table table = Table([part])
    cdef Data data = table.data
    cdef Py_ssize_t i, j, p = data.n_inputs
    cdef double zero = 0
    cdef Block[2] blocks = [data.blocks[0], double_block(&zero, 1, 0, 0)]
    cdef cnp.npy_intp[2] shape = [p, p]
    cdef Outcome outcome
    found = cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)
    if not (data.n_rows and p):
        return found
    data.blocks, data.n_blocks, data.n_targets = blocks, 2, 1
    terms = Terms(p, False)
    cdef Call call = prepare(&data, terms, False)
    cdef const Solver* solver = &call.solver
    cdef double* out = <double*>cnp.PyArray_DATA(found)
    with nogil:
        outcome = factor_rows(&call.solver)
    raise_if_interrupted(&call.watch)
    if outcome != SOLVED:
        return found + np.nan
    for j in range(p):
        for i in range(j + 1):
            out[i * p + j] = solver.triangle.r[j * solver.triangle.ld + i]
            out[i * p + j] /= solver.results.scaling.scales[j]
    return found


cdef dict describe(TermKind basis, const Tally* tally, double root_scale):
    return {
        "basis": <int>basis,
        "nobs": <Py_ssize_t>tally.count,
        "weight_sum": tally.sum,
        "log_weight_sum": tally.log_sum,
        "root_scale": root_scale,
    }


cdef Results results_in(cnp.ndarray packed) noexcept:
    cdef const Header* header = <Header*>cnp.PyArray_DATA(packed)
    cdef Arena arena = Arena(cnp.PyArray_BYTES(packed), HEADER_BYTES)
    return plan_results(header.m, header.p, header.k, &arena)


def solution_fields(cnp.ndarray packed not None, cnp.ndarray coef not None):
    """Those of a Solution with these coefficients, as read-only views or plain numbers."""
    cdef const Header* header = <Header*>cnp.PyArray_DATA(packed)
    cdef Py_ssize_t m = header.m, p = header.p, k = header.k, ld = triangle_ld(p)
    cdef Results at = results_in(packed)
    if cnp.PyArray_SIZE(coef) != k * p:
        raise ValueError("the coefficients do not suit the results")
    fields = scaling_fields(packed, m)
    fields["coef"], fields["rank"], fields["root"] = coef, p, rows_in(packed, at.root, p, p, ld)
    if cnp.PyArray_NDIM(coef) == 1:
        fields["beta"], fields["target_scale"] = view(packed, at.beta, p), at.scaling.scales[m]
        fields["rss"], fields["tss"] = at.rss[0], at.tss[0]
        return fields
    shape = (<object>coef).shape
    batch = shape[:len(shape) - 1]
    fields["beta"] = rows_in(packed, at.beta, k, p, ld).reshape(shape)
    fields["target_scale"] = view(packed, at.scaling.scales + m, k).reshape(batch)
    fields["rss"] = view(packed, at.rss, k).reshape(batch)
    fields["tss"] = view(packed, at.tss, k).reshape(batch)
    return fields


def factor_fields(cnp.ndarray packed not None, bint with_rounding):
    """Those of a Factor, as copies."""
    cdef const Header* header = <Header*>cnp.PyArray_DATA(packed)
    cdef Py_ssize_t j, p = header.p, k = header.k, ld = triangle_ld(p)
    cdef cnp.npy_intp[2] shape = [p, p + k]
    cdef Results at = results_in(packed)
    fields = scaling_fields(packed, header.m + k)
    fields["rss"] = view(packed, at.rss, k)
    for name in "scales", "offsets", "stretches", "origins", "rss":
        fields[name] = cnp.PyArray_Copy(fields[name])
    fields["rounding"] = cnp.PyArray_Copy(view(packed, at.noise, p)) if with_rounding else None
    fields["r"] = r = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, True)
    for j in range(p + k):
        memcpy(<double*>cnp.PyArray_DATA(r) + j * p,
               at.root + j * ld if j < p else at.beta + (j - p) * ld, p * sizeof(double))
    return fields


cdef dict scaling_fields(cnp.ndarray packed, Py_ssize_t n_columns):
    cdef const Header* header = <Header*>cnp.PyArray_DATA(packed)
    cdef Results at = results_in(packed)
    fields = describe(header.basis, &header.tally, header.root_scale)
    fields["scales"] = view(packed, at.scaling.scales, n_columns)
    fields["offsets"] = view(packed, at.scaling.offsets, n_columns)
    fields["stretches"] = view(packed, at.scaling.stretches, header.m)
    fields["origins"] = view(packed, at.origins, header.m)
    return fields


cdef view(cnp.ndarray owner, const double* first, cnp.npy_intp count):
    return strided_view(owner, first, 1, &count, NULL)


cdef rows_in(cnp.ndarray owner, const double* first, Py_ssize_t rows, Py_ssize_t columns,
             Py_ssize_t ld):
    cdef cnp.npy_intp[2] shape = [rows, columns], strides = [8 * ld, 8]
    return strided_view(owner, first, 2, shape, strides)


cdef strided_view(cnp.ndarray owner, const double* first, int dims, cnp.npy_intp* shape,
                  cnp.npy_intp* strides):
    """Read-only."""
    found = cnp.PyArray_New(cnp.ndarray, dims, shape, cnp.NPY_DOUBLE, strides, <void*>first, 0, 0,
                            None)
    cnp.set_array_base(found, owner)
    return found


def survey_table(Table table not None, Terms terms not None):
    """The Outcome of a survey of every row, and the scaling and tally by name, as in a Scaling."""
    cdef Py_ssize_t m = table.data.n_inputs, width = m + table.data.n_targets
    cdef Watch watch = Watch(False, 0, 0)
    cdef Arena arena = Arena(NULL, 63)
    cdef Sweeper sweeper
    cdef Outcome outcome
    cdef int threads = threads_for(<double>table.data.n_rows * width)
    check_shapes(&table.data, terms)
    found = np.zeros((4, width + 1))
    cdef double[:, ::1] at = found
    cdef Problem problem = Problem(active_kernels(), table.data, terms.design,
                                   Scaling(&at[0, 0], &at[1, 0], &at[2, 0], 1))
    plan_sweeps(&problem, survey_sums(&problem), width, threads, &watch, &arena, &sweeper)
    cdef unsigned char[::1] scratch = np.empty(arena.used, np.uint8)
    with nogil:
        arena = arena_at(&scratch[0])
        plan_sweeps(&problem, survey_sums(&problem), width, threads, &watch, &arena, &sweeper)
        outcome = survey(&sweeper, &problem)
        read_origins(&problem, &at[3, 0])
    raise_if_interrupted(&watch)
    parts = describe(problem.design.basis, &sweeper.tally, problem.scaling.root_scale)
    parts["scales"], parts["offsets"] = found[0, :width], found[1, :width]
    parts["stretches"], parts["origins"] = found[2, :m], found[3, :m]
    return <int>outcome, parts
