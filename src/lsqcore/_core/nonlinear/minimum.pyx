"""One curve's whole fit, with any loss."""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.nonlinear.driver cimport (
    AT_ITS_BEST, BAD_DERIVATIVE, BAD_START, CONVERGED, STALLED, STOPPED, UNDETERMINED, UNFINISHED,
    Pin,
)
from lsqcore._core.nonlinear.search cimport has_pin, is_idle, is_on_bound, settle, start_afresh
from lsqcore._core.nonlinear.step cimport prepare
from lsqcore._core.robust.losses cimport HUBER, SQUARED, TUKEY, mad_scale, robust_std, root_weight

# The scale and the weights can chase each other for ever, so the scale is then held.
cdef int MOST_SCALE_UPDATES = 200
# A target this many times the size of the model pulls no harder for being further out. Its
# share of the cost would hide that of the other rows, so it is clipped.
cdef double FAR_OUT = 100


cdef Py_ssize_t pack_residuals(Driver driver, bint magnitudes) noexcept nogil:
    """Copies the residuals of the rows in use to objective.robust_roots, and counts them."""
    cdef const double* residuals = driver.objective.residuals
    cdef double* packed = driver.objective.robust_roots
    cdef Py_ssize_t i, count = 0
    for i in range(driver.objective.problem.data.n_rows):
        packed[count] = fabs(residuals[i]) if magnitudes else residuals[i]
        count += residuals[i] == residuals[i]
    return count


cdef bint set_weights(Driver driver, Loss loss, double* scale, bint update_scale) noexcept nogil:
    """Weighs the rows by their residuals here. False if the model gives none."""
    cdef Py_ssize_t i, count, n_rows = driver.objective.problem.data.n_rows
    cdef const double* residuals = driver.objective.residuals
    cdef double* roots = driver.objective.robust_roots
    cdef double size, rounding
    driver.objective.ceiling = INFINITY
    size = driver.objective.find_residuals(driver.here.params)
    count = pack_residuals(driver, True)
    if count == 0 or not isfinite(size):
        return False
    if update_scale:
        # When most points lie exactly on the curve, rounding is all the scale there is.
        rounding = max(size * driver.objective.model.precision,
                       driver.rounding if driver.objective.is_reweighted else DBL_MIN)
        scale[0] = max(mad_scale(roots, count), rounding / sqrt(count))
    for i in range(n_rows):
        if fabs(residuals[i]) > FAR_OUT * (size + scale[0]):
            driver.objective.ceiling = FAR_OUT * (size + scale[0])
            driver.objective.find_residuals(driver.here.params)
            break
    for i in range(n_rows):
        roots[i] = root_weight(loss, residuals[i] / scale[0]) if isfinite(residuals[i]) else 0
    driver.objective.data_norm, driver.objective.is_reweighted = size, True
    return True


cdef Ending reweight(Driver driver, Loss loss, double* scale) noexcept nogil:
    """Iteratively reweighted least squares, until new weights move nothing."""
    cdef Ending ending = UNFINISHED
    cdef Py_ssize_t accepted, rounds = 0
    cdef double norm
    while ending == UNFINISHED:
        memset(driver.pinned, 0, driver.p * sizeof(Pin))
        if not (
            set_weights(driver, loss, scale, rounds < MOST_SCALE_UPDATES) and start_afresh(driver)
        ):
            return STOPPED if driver.objective.stopped() else STALLED
        accepted, norm, rounds = driver.n_accepted, driver.here.norm, rounds + 1
        ending = settle(driver, 0.3 * driver.sub.offset)
        if ending == CONVERGED and driver.n_accepted > accepted:
            if driver.here.norm < norm * (1 - (1e-10 if has_pin(driver, AT_ITS_BEST) else 1e-15)):
                ending = UNFINISHED
    return ending


cdef bint is_determined(Driver driver) noexcept nogil:
    """Also leaves, in driver.sub.free, the triangle of the parameters that no bound holds."""
    cdef Py_ssize_t j
    cdef bint has_idle = False
    driver.pose()
    for j in range(driver.p):
        has_idle |= is_idle(driver, j) and not is_on_bound(driver, j)
        driver.sub.held[j] = is_on_bound(driver, j) or is_idle(driver, j)
    prepare(&driver.sub, driver.rank_tolerance())
    return not has_idle and driver.sub.independence > driver.rank_tolerance()


cdef Ending minimise(Driver driver, const double* start, Loss loss,
                     double* robust_noise) noexcept nogil:
    """Fits the objective's current curve. `driver.here` is then the result, without robust weights.

    `robust_noise` gets the robust scale, and the noise level that the covariance takes.
    """
    cdef Ending ending
    cdef Py_ssize_t j, rank = 0
    driver.n_accepted = driver.least_sine = 0
    memcpy(driver.here.params, start, driver.p * sizeof(double))
    memset(driver.pinned, 0, driver.p * sizeof(Pin))
    if not start_afresh(driver):
        return BAD_DERIVATIVE if driver.objective.has_values or isfinite(
            driver.objective.norm_at(start, NULL)
        ) else BAD_START
    driver.first_norm = driver.here.norm
    driver.record()
    if loss == SQUARED:
        ending = settle(driver, 0)
        driver.record()
    else:
        # Tukey's loss has many minima, and Huber's solution leads to the right one.
        ending = reweight(driver, HUBER, robust_noise)
        if loss == TUKEY and ending != STOPPED:
            ending = reweight(driver, TUKEY, robust_noise)
        if ending == STOPPED:
            return STOPPED
        driver.objective.find_residuals(driver.here.params)
        for j in range(driver.p):
            rank += driver.low[j] < driver.high[j]
        robust_noise[1] = robust_std(loss, driver.objective.robust_roots,
                                     pack_residuals(driver, False), rank, robust_noise[0])
        driver.objective.is_reweighted, driver.objective.ceiling = False, INFINITY
        if not is_determined(driver):  # by the rows that kept some weight
            driver.here.norm = driver.objective.norm_at(driver.here.params, NULL)
        elif not start_afresh(driver):
            ending = STALLED
    return UNDETERMINED if not is_determined(driver) and ending == CONVERGED else ending
