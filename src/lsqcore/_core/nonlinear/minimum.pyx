"""One curve's whole fit, with any loss."""

from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy, memset

from lsqcore._core.nonlinear.driver cimport (
    BAD_DERIVATIVE, BAD_START, CONVERGED, STALLED, STOPPED, UNDETERMINED, Pin,
)
from lsqcore._core.nonlinear.reweighted cimport fit_robustly
from lsqcore._core.nonlinear.search cimport is_idle, is_on_bound, settle, start_afresh
from lsqcore._core.nonlinear.step cimport prepare
from lsqcore._core.robust.losses cimport SQUARED, redescends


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
    """Fits the objective's current curve. `driver.here` is then the result, with a plain norm.

    `robust_noise` gets the robust scale, and the noise level that the covariance takes.
    """
    cdef Ending ending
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
        ending = fit_robustly(driver, start, loss, robust_noise)
        if ending == STOPPED:
            return STOPPED
        driver.objective.is_reweighted, driver.objective.ceiling = False, INFINITY
        # A convex loss's errors take the Jacobian without the robust weights.
        if redescends(loss) or not is_determined(driver):
            driver.here.norm = driver.objective.norm_at(driver.here.params, NULL)
        elif not start_afresh(driver):
            ending = STALLED
    return UNDETERMINED if not is_determined(driver) and ending == CONVERGED else ending
