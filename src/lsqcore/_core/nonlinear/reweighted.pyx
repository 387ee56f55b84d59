"""A curve as a problem for the reweighting driver."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY, isfinite, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.data.table cimport SIGMAS
from lsqcore._core.nonlinear.driver cimport (
    AT_ITS_BEST, CONVERGED, OUT_OF_STEPS, STALLED, STOPPED, UNFINISHED, Pin,
)
from lsqcore._core.nonlinear.memory cimport allocate
from lsqcore._core.nonlinear.search cimport has_pin, is_on_bound, settle, start_afresh
from lsqcore._core.robust.losses cimport HUBER, TUKEY, loss_kernels, redescends
from lsqcore._core.robust.reweighting cimport SETTLED, UNSETTLED, Reweighted, Stop
from lsqcore._core.robust.scale cimport as_scale, median_size
from lsqcore._core.runtime.kernels cimport aligned
from lsqcore._core.runtime.machine cimport Arena, take

# A target this many times the size of the model pulls no harder for being further out. Its
# share of the cost would hide that of the other rows, so it is clipped.
cdef double FAR_OUT = 100
# At this share of the scale, Tukey's loss ignores up to half the rows.
cdef double TIGHT = 0.33
cdef int MOST_TIGHT_ROUNDS = 12


@cython.final
cdef class Curve(Reweighted):
    cdef void* driver  # which owns this
    cdef void* block
    cdef double* best  # parameters
    cdef double model_norm
    cdef Ending ending

    def __dealloc__(self):
        PyMem_Free(self.block)

    cdef void plan(self, Py_ssize_t p, Arena* arena) noexcept:
        self.plan_rounds(self.n_rows + 8, 0, True, arena)
        self.best = take(arena, p)

    cdef bint look(self, const double* at, double scale) noexcept nogil:
        return find_residuals(self, <Driver>self.driver, INFINITY)

    cdef bint solve(self) noexcept nogil:
        return descend(self, <Driver>self.driver)


cdef int equip(Driver driver) except -1:
    """Give a driver's objective what a robust loss needs."""
    cdef Curve curve = Curve()
    cdef Arena arena = Arena(NULL, 0)
    curve.driver, curve.problem, curve.unit = <void*>driver, &driver.objective.problem, 1
    curve.n_rows = curve.problem.data.n_rows
    curve.plan(driver.p, &arena)
    curve.block = allocate(&arena)
    curve.plan(driver.p, &arena)
    memset(curve.weights, 0, aligned(curve.n_rows + 8) * sizeof(double))
    driver.objective.reweighted = curve
    driver.objective.residuals, driver.objective.robust_roots = curve.values, curve.scratch
    return 0


cdef bint find_residuals(Curve curve, Driver driver, double ceiling) noexcept nogil:
    driver.objective.ceiling = ceiling
    curve.model_norm = driver.objective.find_residuals(driver.here.params)
    # When most points lie exactly on the curve, rounding is all the scale there is.
    curve.rounding = curve.blur = max(
        curve.model_norm * driver.objective.model.precision,
        driver.rounding if driver.objective.is_reweighted else 0,
    ) / (8 * sqrt(curve.nobs))
    if not isfinite(curve.model_norm):
        curve.ending = STOPPED if driver.objective.stopped() else STALLED
    return isfinite(curve.model_norm)


cdef bint take_weights(Curve curve, Driver driver) noexcept nogil:
    cdef double ceiling = FAR_OUT * (curve.model_norm + curve.scale)
    if loss_kernels().split(curve.values, curve.n_rows, ceiling).count < curve.nobs:
        find_residuals(curve, driver, ceiling)
        loss_kernels().weigh(curve.loss, curve.values, curve.n_rows, 1 / curve.scale, curve.weights)
    curve.problem.kernels.load.roots(curve.weights, aligned(curve.n_rows), curve.scratch)
    driver.objective.data_norm, driver.objective.is_reweighted = curve.model_norm, True
    memset(driver.pinned, 0, driver.p * sizeof(Pin))
    if not start_afresh(driver):
        curve.ending = STOPPED if driver.objective.stopped() else STALLED
        return False
    return True


cdef bint descend(Curve curve, Driver driver) noexcept nogil:
    """Takes steps with these weights for as long as that is worth more than new ones."""
    if not take_weights(curve, driver):
        return False
    cdef Py_ssize_t accepted = driver.n_accepted
    cdef double norm = driver.here.norm
    curve.goal = 0
    curve.ending = settle(driver, 0.3 * driver.sub.offset)
    norm *= 1 - (1e-10 if has_pin(driver, AT_ITS_BEST) else 1e-15)
    if curve.ending == CONVERGED and not (driver.n_accepted > accepted and driver.here.norm < norm):
        curve.goal = INFINITY  # new weights moved nothing
    return curve.ending == CONVERGED or curve.ending == UNFINISHED


cdef Ending reweight(Curve curve, Driver driver, Loss loss) noexcept nogil:
    cdef Stop stop
    curve.begin(loss)
    if not curve.look(NULL, 1):
        return curve.ending
    stop = curve.run(False)
    return CONVERGED if stop == SETTLED else OUT_OF_STEPS if stop == UNSETTLED else curve.ending


cdef double tighten(Curve curve, Driver driver) noexcept nogil:
    """Closes in on the half of the rows that fit best, and returns the scale that it reaches."""
    cdef double scale = INFINITY, before
    cdef int done
    curve.begin(TUKEY)
    for done in range(MOST_TIGHT_ROUNDS):
        if not curve.look(NULL, 1):
            return INFINITY
        before, scale = scale, as_scale(median_size(curve.values, curve.n_rows, curve.nobs, 0))
        if not scale > 8 * curve.rounding or done > 1 and not scale < 0.9 * before:
            break
        curve.scale = TIGHT * scale
        loss_kernels().weigh(TUKEY, curve.values, curve.n_rows, 1 / curve.scale, curve.weights)
        if not curve.solve():
            return INFINITY
    return scale


cdef Ending try_rival(Curve curve, Driver driver, const double* start, Loss loss,
                      Ending ending) noexcept nogil:
    """A fit from a tight one, in place of the present fit if it leaves far less."""
    cdef size_t size = driver.p * sizeof(double)
    cdef double scale = curve.scale, rival
    cdef Py_ssize_t n_steps = driver.n_steps
    cdef bint holds_scale = curve.holds_scale
    memcpy(curve.best, driver.here.params, size)
    if start != NULL:
        memcpy(driver.here.params, start, size)
    rival = tighten(curve, driver)
    if rival < scale / 2 and reweight(curve, driver, loss) == CONVERGED:
        if curve.scale < scale / 2:
            return CONVERGED
    memcpy(driver.here.params, curve.best, size)
    driver.n_steps, curve.scale, curve.holds_scale = n_steps, scale, holds_scale
    curve.loss = loss
    return STOPPED if driver.objective.stopped() else ending


cdef Ending fit_curve(Curve curve, Driver driver, const double* start, Loss loss,
                      double* noise) noexcept nogil:
    cdef Ending ending
    cdef Py_ssize_t j
    curve.nobs, curve.rank, curve.scale = <Py_ssize_t>driver.objective.tally.count, 0, 1
    for j in range(driver.p):
        curve.rank += driver.low[j] < driver.high[j]
    # Tukey's loss has many minima. Huber's solution leads to the right one, unless the outliers
    # are so many that they carry it off.
    ending = reweight(curve, driver, HUBER)
    if loss != HUBER and ending != STOPPED:
        ending = reweight(curve, driver, loss)
        for j in range(2 if redescends(loss) and curve.nobs > 4 * curve.rank else 0):
            if ending != STOPPED and curve.scale > 1e3 * curve.rounding:
                ending = try_rival(curve, driver, start if j else NULL, loss, ending)
    if ending == STOPPED:
        return STOPPED
    curve.rank = 0
    for j in range(driver.p):
        curve.rank += not is_on_bound(driver, j)
    curve.look(NULL, 1)
    noise[0], noise[1] = curve.scale, curve.noise(False)
    if curve.problem.data.weighting == SIGMAS:
        noise[1] = curve.noise(True) * curve.scale
    loss_kernels().weigh(loss, curve.values, curve.n_rows, 1 / curve.scale, curve.weights)
    return curve.ending if redescends(loss) and not take_weights(curve, driver) else ending


cdef Ending fit_robustly(Driver driver, const double* start, Loss loss,
                         double* noise) noexcept nogil:
    """From driver.here. `noise` gets the scale, and the noise level that the covariance takes."""
    return fit_curve(<Curve>driver.objective.reweighted, driver, start, loss, noise)
