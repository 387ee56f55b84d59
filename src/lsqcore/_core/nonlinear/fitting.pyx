"""Fits every curve of a table, for Python callers."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawMalloc
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport INFINITY, NAN, frexp, ldexp
from libc.string cimport memcpy

from lsqcore._core.nonlinear.driver cimport (
    BAD_DATA, BAD_START, CONVERGED, NO_USABLE_ROWS, OUT_OF_STEPS, RUNAWAY, STOPPED, UNDETERMINED,
    UNFINISHED, Driver, Ending,
)
from lsqcore._core.nonlinear.hollows cimport rests_in_hollows
from lsqcore._core.nonlinear.minimum cimport is_determined, minimise
from lsqcore._core.nonlinear.model cimport Evaluator
from lsqcore._core.nonlinear.objective cimport Objective
from lsqcore._core.nonlinear.restarts cimport Explorer
from lsqcore._core.nonlinear.reweighted cimport equip
from lsqcore._core.nonlinear.search cimport is_on_bound, ran_away
from lsqcore._core.runtime.kernels cimport Triangle
from lsqcore._core.linear.survey cimport BAD_VALUE, NO_ROWS, SOLVED, Outcome
from lsqcore._core.data.table cimport Table
from lsqcore._core.linear.triangle cimport invert
from lsqcore._core.robust.losses cimport SQUARED, Loss
from lsqcore._core.runtime.machine cimport Watch, raise_if_interrupted, run_tasks, threads_for

cnp.import_array()

cdef int USUAL_SWEEPS = 8
cdef Py_ssize_t CURVES_PER_TASK = 8  # neighbours in a row-major y share cache lines
cdef Py_ssize_t FIRST_STEPS = 200  # a longer search is crawling, so other starts get a turn
cdef Py_ssize_t HISTORY_START = 64

# What is kept of a curve, all as doubles, followed by its parameters, their scales, a root, R'
# and Q'r. R is of the Jacobian times the scales, powers of two that bring its columns to about
# unit length. The root is R's inverse without the parameters on a bound, and is zero for those.
cdef struct Record:
    double ending, n_steps, nobs, weight_sum, log_weight_sum, root_scale
    double norm, spread, robust_scale, robust_std, rank_tolerance, lowest, highest

cdef struct Batch:
    PyObject** explorers  # one for each thread
    const double* starts
    const double* bounds
    double* records
    Py_ssize_t start_step, n_starts, bounds_step, record_size, n_curves, curves_per_task
    Py_ssize_t most_steps
    Loss loss
    bint is_guess, has_bad_data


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
            columns[j * p + i] = driver.here.triangle[j * ld + i] * scales[j] if i <= j else 0
        if is_on_bound(driver, j):
            factor.r[j * ld + j] = INFINITY
    memcpy(columns + p * p, driver.here.triangle + p * ld, p * sizeof(double))
    invert(driver.sub.kernels, &factor, driver.sub.work)
    for j in range(p):
        memcpy(root + j * p, driver.sub.work + j * ld, p * sizeof(double))


cdef Ending search_from(Driver driver, const double* start, Loss loss, Py_ssize_t most_steps,
                        Record* record, double rival) noexcept nogil:
    """One search, which goes into the record. A robust one with a `rival` scale must beat it."""
    cdef double* params = <double*>(record + 1)
    cdef double[2] noise = [NAN, NAN]
    cdef Py_ssize_t p = driver.p
    cdef bint is_minimum
    cdef Ending settled
    driver.most_steps = most_steps
    cdef Ending ending = minimise(driver, start, loss, noise)
    record.n_steps = driver.n_steps
    if ending >= BAD_START:
        return ending
    if (ending <= UNDETERMINED or ending != OUT_OF_STEPS or driver.n_steps >= FIRST_STEPS) and (
        ran_away(driver, ending)
    ):
        ending = RUNAWAY
    if loss == SQUARED and ending > UNDETERMINED and ending != OUT_OF_STEPS:
        is_minimum = rests_in_hollows(driver, start) and not ran_away(driver, UNDETERMINED)
        settled = CONVERGED if is_determined(driver) else UNDETERMINED
        ending = settled if is_minimum else ending
    if rival == rival and not (ending == CONVERGED and noise[0] <= rival):
        return UNFINISHED
    record.norm, record.spread = driver.here.norm, driver.objective.spread
    record.robust_scale, record.robust_std = noise[0], noise[1]
    record.rank_tolerance = driver.rank_tolerance()
    memcpy(params, driver.here.params, p * sizeof(double))
    store_factors(driver, params + p, params + 2 * p, params + (2 + p) * p)
    return ending


cdef Ending find_minimum(Explorer explorer, const Batch* batch, const double* starts,
                         Record* record) noexcept nogil:
    """Searches from the start, and again from each lower place that the explorer finds."""
    cdef double* params = <double*>(record + 1)
    cdef Py_ssize_t most = batch.most_steps
    cdef bint is_robust = batch.loss != SQUARED, is_better
    cdef Ending ending, again
    explorer.driver.n_steps, explorer.driver.had_full_rank = 0, False
    explorer.driver.anchor_norm = INFINITY
    starts = explorer.choose_start(starts, batch.n_starts)
    memcpy(explorer.driver.anchor, starts, explorer.size)
    ending = search_from(explorer.driver, starts, batch.loss,
                         most if is_robust else min(most, FIRST_STEPS), record, NAN)
    while ending < BAD_START and record.n_steps < most:
        if is_robust and ending == CONVERGED and not batch.is_guess:
            break
        explorer.driver.objective.model.exploring = True
        is_better = explorer.has_doubts(ending, batch.is_guess) and explorer.finds_better(ending)
        explorer.driver.objective.model.exploring = False
        if explorer.driver.objective.model.failed or explorer.driver.objective.stopped():
            return STOPPED
        if not is_better and (record.n_steps != FIRST_STEPS or ending <= UNDETERMINED):
            break
        explorer.driver.n_steps += 1
        again = search_from(explorer.driver, explorer.best if is_better else params, batch.loss,
                            most, record, record.robust_scale * (1.1 if ending else 0.8))
        if again >= BAD_START:
            record.n_steps = explorer.driver.n_steps - 1
            return STOPPED if again == STOPPED else ending
        ending = again
        if ending == CONVERGED:
            break
    return ending


cdef Ending fit_one(Explorer explorer, const Batch* batch, Py_ssize_t curve,
                    Record* record) noexcept nogil:
    cdef Outcome outcome = explorer.driver.objective.select(curve)
    if outcome != SOLVED:
        return NO_USABLE_ROWS if outcome == NO_ROWS else (
            BAD_DATA if outcome == BAD_VALUE else STOPPED
        )
    record.nobs = explorer.driver.objective.tally.count
    record.weight_sum = explorer.driver.objective.tally.sum
    record.log_weight_sum = explorer.driver.objective.tally.log_sum
    record.root_scale = explorer.driver.objective.problem.scaling.root_scale
    record.lowest = explorer.driver.objective.lowest
    record.highest = explorer.driver.objective.highest
    explorer.driver.low = batch.bounds + curve * batch.bounds_step
    explorer.driver.high = explorer.driver.low + explorer.driver.p
    return find_minimum(explorer, batch, batch.starts + curve * batch.start_step, record)


cdef void fit_some(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef Batch* batch = <Batch*>job
    cdef Py_ssize_t i, curve, first = task * batch.curves_per_task
    cdef Record* record
    for curve in range(first, min(first + batch.curves_per_task, batch.n_curves)):
        record = <Record*>(batch.records + curve * batch.record_size)
        for i in range(batch.record_size):
            (<double*>record)[i] = NAN
        record.nobs = record.n_steps = 0
        if batch.has_bad_data or (<Explorer>batch.explorers[thread]).driver.objective.stopped():
            record.ending = <int>STOPPED
            continue
        record.ending = <int>fit_one(<Explorer>batch.explorers[thread], batch, curve, record)
        if record.ending == <int>BAD_DATA:
            batch.has_bad_data = True


cdef cnp.ndarray doubles(values):
    return cnp.PyArray_FROM_OTF(values, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_CARRAY_RO)


def fit_curves(Evaluator model not None, Table table not None, starts, bounds, Loss loss,
               double tolerance, Py_ssize_t most_steps, bint is_guess):
    """A Record for each target, and a single one's history of costs.

    `bounds` is (2, p) or (curves, 2, p). `starts` lie within them, and are (p,), (curves, p), or
    (curves, choices, p) with NaN after each curve's last. A guess has no claim on its own minimum.
    """
    cdef cnp.ndarray first = doubles(starts), limits = doubles(bounds)
    cdef Py_ssize_t p = model.n_params, k = table.data.n_targets
    cdef cnp.npy_intp[2] shape = [k, sizeof(Record) // sizeof(double) + p * (2 * p + 3)]
    cdef cnp.ndarray records = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    cdef double sweep_cost = 1000 + table.data.n_rows * (model.row_cost + p)
    # Between calls of the user's function our threads would only spin, and slow down its own.
    cdef int threads = threads_for(k * USUAL_SWEEPS * sweep_cost) if model.eager else 1
    # A few long curves share out their rows instead.
    cdef int teams = threads if k >= 4 * threads or sweep_cost < 2e5 else 1
    cdef Watch watch = Watch(False, 0, 0)
    cdef Driver driver = None
    cdef Batch batch
    cdef Py_ssize_t n_starts = cnp.PyArray_DIM(first, 1) if cnp.PyArray_NDIM(first) == 3 else 1
    cdef Py_ssize_t size = n_starts * p, n_bounds = cnp.PyArray_SIZE(limits)
    if cnp.PyArray_SIZE(first) not in (size, k * size) or n_bounds not in (2 * p, 2 * p * k):
        raise ValueError("the starts or bounds do not suit the model")
    teams, explorers = max(1, min(teams, k)), []
    for thread in range(teams):
        driver = Driver(Objective(model, table, threads if teams == 1 else 1))
        if loss != SQUARED:
            equip(driver)
        # A called model meets Ctrl-C as an exception of its own.
        driver.objective.watch, driver.objective.thread = &watch if model.eager else NULL, thread
        driver.tolerance = tolerance
        explorers.append(Explorer(driver))
    if k == 1:
        driver.history = <double*>PyMem_RawMalloc(HISTORY_START * sizeof(double))
        driver.history_size = HISTORY_START
    batch = Batch(
        PySequence_Fast_ITEMS(explorers), <double*>cnp.PyArray_DATA(first),
        <double*>cnp.PyArray_DATA(limits), <double*>cnp.PyArray_DATA(records),
        size if cnp.PyArray_SIZE(first) > size else 0, n_starts, 2 * p if n_bounds > 2 * p else 0,
        shape[1], k, max(1, min(CURVES_PER_TASK, k // (8 * teams))), most_steps, loss, is_guess,
        False,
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
    shape[0] = <Py_ssize_t>(<Record*>batch.records).n_steps + 1
    history = cnp.PyArray_EMPTY(1, shape, cnp.NPY_DOUBLE, 0)
    cdef double* costs = <double*>cnp.PyArray_DATA(history)
    cdef Py_ssize_t step
    for step in range(shape[0]):
        costs[step] = (driver.history[step] / (<Record*>batch.records).root_scale) ** 2
    return records, history
