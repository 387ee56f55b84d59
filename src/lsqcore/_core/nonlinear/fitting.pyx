"""Fits every curve of a table, for Python callers."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawMalloc
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport INFINITY, NAN, frexp, ldexp
from libc.string cimport memcpy

from lsqcore._core.nonlinear.driver cimport (
    BAD_DATA, BAD_START, NO_USABLE_ROWS, STOPPED, Driver, Ending,
)
from lsqcore._core.nonlinear.minimum cimport minimise
from lsqcore._core.nonlinear.model cimport Evaluator
from lsqcore._core.nonlinear.objective cimport Objective
from lsqcore._core.runtime.kernels cimport Triangle
from lsqcore._core.linear.survey cimport BAD_VALUE, NO_ROWS, SOLVED, Outcome
from lsqcore._core.data.table cimport Table
from lsqcore._core.linear.triangle cimport invert
from lsqcore._core.robust.losses cimport SQUARED, Loss
from lsqcore._core.runtime.machine cimport Watch, raise_if_interrupted, run_tasks, threads_for

cnp.import_array()

cdef int USUAL_SWEEPS = 8
cdef Py_ssize_t CURVES_PER_TASK = 8  # neighbours in a row-major y share cache lines
cdef Py_ssize_t HISTORY_START = 64

# What is kept of a curve, all as doubles, followed by its parameters, their scales, a root and R'.
# R is of the Jacobian times the scales, powers of two that bring its columns to about unit length.
# The root is R's inverse. Both are zero for fixed parameters.
cdef struct Record:
    double ending, n_steps, nobs, weight_sum, log_weight_sum, root_scale
    double norm, spread, robust_scale, robust_std, rank_tolerance

cdef struct Batch:
    PyObject** drivers  # one for each thread
    const double* starts
    double* records
    Py_ssize_t start_step, record_size, n_curves, curves_per_task
    Loss loss
    bint has_bad_data


cdef void store_factors(Driver driver, double* scales, double* root,
                        double* columns) noexcept nogil:
    cdef Py_ssize_t i, j, p = driver.p, ld = driver.ld
    cdef Triangle factor = Triangle(driver.sub.free, NULL, p, 0, ld)
    cdef int exponent
    for j in range(p):
        frexp(driver.lengths[j], &exponent)
        scales[j] = ldexp(1, max(-1000, min(-exponent, 1000)))
        for i in range(p):
            factor.r[j * ld + i] *= driver.units[j] * scales[j]
            columns[j * p + i] = factor.r[j * ld + i]
        if driver.low[j] == driver.high[j]:
            factor.r[j * ld + j] = INFINITY
    invert(driver.sub.kernels, &factor, driver.sub.work)
    for j in range(p):
        memcpy(root + j * p, driver.sub.work + j * ld, p * sizeof(double))


cdef Ending fit_one(Driver driver, Py_ssize_t curve, const double* start, Loss loss,
                    Record* record) noexcept nogil:
    cdef Outcome outcome = driver.objective.select(curve)
    cdef double* params = <double*>(record + 1)
    cdef Py_ssize_t p = driver.p
    cdef Ending ending
    if outcome != SOLVED:
        return NO_USABLE_ROWS if outcome == NO_ROWS else (
            BAD_DATA if outcome == BAD_VALUE else STOPPED
        )
    record.nobs, record.weight_sum = driver.objective.tally.count, driver.objective.tally.sum
    record.log_weight_sum = driver.objective.tally.log_sum
    record.root_scale = driver.objective.problem.scaling.root_scale
    ending = minimise(driver, start, loss, &record.robust_scale)
    record.n_steps = driver.n_steps
    if ending < BAD_START:
        record.norm, record.spread = driver.here.norm, driver.objective.spread
        record.rank_tolerance = driver.rank_tolerance()
        memcpy(params, driver.here.params, p * sizeof(double))
        store_factors(driver, params + p, params + 2 * p, params + (2 + p) * p)
    return ending


cdef void fit_some(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef Batch* batch = <Batch*>job
    cdef Py_ssize_t i, curve, first = task * batch.curves_per_task
    cdef double* record
    for curve in range(first, min(first + batch.curves_per_task, batch.n_curves)):
        record = batch.records + curve * batch.record_size
        for i in range(batch.record_size):
            record[i] = NAN
        (<Record*>record).nobs = (<Record*>record).n_steps = 0
        if batch.has_bad_data or (<Driver>batch.drivers[thread]).objective.stopped():
            (<Record*>record).ending = <int>STOPPED
            continue
        (<Record*>record).ending = <int>fit_one(
            <Driver>batch.drivers[thread], curve, batch.starts + curve * batch.start_step,
            batch.loss, <Record*>record,
        )
        if (<Record*>record).ending == <int>BAD_DATA:
            batch.has_bad_data = True


cdef cnp.ndarray doubles(values):
    return cnp.PyArray_FROM_OTF(values, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_CARRAY_RO)


def fit_curves(Evaluator model not None, Table table not None, starts, bounds, Loss loss,
               double tolerance, Py_ssize_t most_steps):
    """A Record for each target, and a single one's history of costs.

    `starts` is (p,) or (curves, p), and lies within `bounds`, which is (2, p).
    """
    cdef cnp.ndarray first = doubles(starts), limits = doubles(bounds)
    cdef Py_ssize_t p = model.n_params, k = table.data.n_targets
    cdef cnp.npy_intp[2] shape = [k, sizeof(Record) // sizeof(double) + 2 * p * (p + 1)]
    cdef cnp.ndarray records = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    cdef double sweep_cost = 1000 + table.data.n_rows * (model.row_cost + p)
    # Between calls of the user's function our threads would only spin, and slow down its own.
    cdef int threads = threads_for(k * USUAL_SWEEPS * sweep_cost) if model.eager else 1
    # A few long curves share out their rows instead.
    cdef int teams = threads if k >= 4 * threads or sweep_cost < 2e5 else 1
    cdef Watch watch = Watch(False, 0, 0)
    cdef Driver driver = None
    cdef Batch batch
    if cnp.PyArray_SIZE(first) not in (p, k * p) or cnp.PyArray_SIZE(limits) != 2 * p:
        raise ValueError("the starts or bounds do not suit the model")
    teams, drivers = max(1, min(teams, k)), []
    for thread in range(teams):
        driver = Driver(Objective(model, table, threads if teams == 1 else 1, loss != SQUARED))
        # A called model meets Ctrl-C as an exception of its own.
        driver.objective.watch, driver.objective.thread = &watch if model.eager else NULL, thread
        driver.low = <double*>cnp.PyArray_DATA(limits)
        driver.high, driver.tolerance, driver.most_steps = driver.low + p, tolerance, most_steps
        drivers.append(driver)
    if k == 1:
        driver.history = <double*>PyMem_RawMalloc(HISTORY_START * sizeof(double))
        driver.history_size = HISTORY_START
    batch = Batch(
        PySequence_Fast_ITEMS(drivers), <double*>cnp.PyArray_DATA(first),
        <double*>cnp.PyArray_DATA(records), p if cnp.PyArray_SIZE(first) > p else 0, shape[1], k,
        max(1, min(CURVES_PER_TASK, k // (8 * teams))), loss, False,
    )
    cdef Py_ssize_t n_tasks = (k + batch.curves_per_task - 1) // batch.curves_per_task
    if model.eager or sweep_cost > 1e5:
        with nogil:
            run_tasks(fit_some, &batch, n_tasks, teams)
    else:  # nearly all the time is the interpreter's, and each handover can cost milliseconds
        run_tasks(fit_some, &batch, n_tasks, 1)
    raise_if_interrupted(&watch)
    if k != 1 or (<Record*>batch.records).ending >= <int>BAD_START:
        return records, None
    if driver.history == NULL:
        raise MemoryError
    shape[0] = driver.n_steps + 1
    history = cnp.PyArray_EMPTY(1, shape, cnp.NPY_DOUBLE, 0)
    cdef double* costs = <double*>cnp.PyArray_DATA(history)
    cdef Py_ssize_t step
    for step in range(shape[0]):
        costs[step] = (driver.history[step] / (<Record*>batch.records).root_scale) ** 2
    return records, history
