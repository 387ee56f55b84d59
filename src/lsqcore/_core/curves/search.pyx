"""A whole fit: descends, and then asks whether the place where that ended is a minimum."""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, isfinite, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.curves.driver cimport (
    AT_A_WALL, AT_ITS_BEST, BAD_DERIVATIVE, BAD_START, CONVERGED, FLAT, OUT_OF_STEPS,
    STALLED, STOPPED, UNDETERMINED, UNFINISHED, Pin, Point,
)
from lsqcore._core.curves.step cimport length_of, prepare
from lsqcore._core.losses cimport HUBER, SQUARED, TUKEY, mad_scale, robust_std, root_weight

# Forward differences lose digits as columns come near to dependence, and where steps are slow.
cdef int SLOW_STEPS = 15
cdef double LEAST_INDEPENDENCE = 0.03
# The scale and the weights can chase each other for ever, so the scale is then held.
cdef int MOST_SCALE_UPDATES = 200
# What a parameter with no effect is multiplied by, to see whether it has one further off.
cdef double[11] PROBES = [0, 0.5, 2, 0.125, 8, 0.01, 100, 1e-4, 1e4, -1, 1e12]

cdef enum Remedy:  # for being stuck, in the order in which they are tried
    SHARPEN
    MEASURE_NOISE
    PIN
    RESET_REGION
    TRUST_SLOPES
    NO_REMEDY


cdef bint start_afresh(Driver driver) noexcept nogil:
    if not driver.visit(&driver.here):
        return False
    driver.reset_region()
    driver.pose()
    return True


cdef double cosine(Driver driver, const Point* point, Py_ssize_t j, double length) noexcept nogil:
    """Of column j, taken to be this long, with the residuals: positive if a rise is downhill."""
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(j + 1 if length > 0 else 0):
        total += (point.triangle[j * driver.ld + i] / length) * (
            point.triangle[driver.p * driver.ld + i] / point.norm
        )
    return total


cdef double slope_at(Driver driver, Py_ssize_t j, double change) noexcept nogil:
    """As driver.slopes after a change, but 0 if that lowers the cost, and NaN if it is a wall."""
    cdef Point* probe = &driver.trial
    memcpy(probe.params, driver.here.params, driver.p * sizeof(double))
    probe.params[j] += change
    if not driver.low[j] <= probe.params[j] <= driver.high[j]:
        return 0
    if not driver.visit(probe):
        return NAN
    if probe.norm < driver.here.norm * (1 - driver.blur):
        return 0
    return cosine(driver, probe, j, driver.lengths[j])


cdef bint pin(Driver driver) noexcept nogil:
    """Holds each parameter that cannot follow its slope, so that the others can follow theirs.

    It is at its best at a kink, where the slope jumps through zero, and a hair from a bound at
    which the model is not finite.
    """
    cdef Py_ssize_t j
    cdef double value, gap, change, left, right, smooth, norm = driver.here.norm
    cdef bint found = False
    for j in range(driver.p):
        if driver.sub.held[j]:
            continue
        value = driver.here.params[j]
        gap = driver.high[j] - value if driver.slopes[j] > 0 else value - driver.low[j]
        if gap * driver.lengths[j] / norm <= 1e3 * driver.blur:
            driver.pinned[j], found = AT_ITS_BEST, True
            continue
        change = max(1e-3 * norm / sqrt(driver.objective.tally.count) / driver.units[j],
                     max(3 * driver.objective.model.resolution(j), 1e-15 * fabs(value)))
        left, right = slope_at(driver, j, -change), slope_at(driver, j, change)
        smooth = 2 * change * driver.lengths[j] / norm
        if left > 0 > right and left - right > 10 * smooth:
            driver.pinned[j], found = AT_ITS_BEST, True
        elif not isfinite(right if driver.slopes[j] > 0 else left):
            driver.pinned[j], found = AT_A_WALL, True
    return found


cdef bint remedy(Driver driver, int which) noexcept nogil:
    """Applies one remedy, and returns whether it gives the descent anything new to try."""
    if which == SHARPEN:
        return driver.objective.model.sharpen() and start_afresh(driver)
    if which == MEASURE_NOISE:
        return driver.objective.model.measure_noise(
            driver.here.params, driver.low, driver.high
        ) and start_afresh(driver)
    if which == PIN and not pin(driver):
        return False
    driver.reset_region()
    if which == TRUST_SLOPES:
        driver.trusts_slopes, driver.radius = True, INFINITY
    driver.pose()
    return True


cdef bint is_near_enough(Driver driver) noexcept nogil:
    """For a rough cost: the step left is 1% of a standard error, or changes the 7th digit."""
    cdef Py_ssize_t j
    cdef double step
    if driver.sub.offset * sqrt(driver.objective.tally.count) <= 0.01:
        return True
    for j in range(driver.p):
        step = fabs(driver.sub.newton_step[j]) * driver.here.norm * driver.sub.lengths[j]
        if not step <= 1e-6 * max(fabs(driver.here.params[j]) * driver.lengths[j],
                                  driver.objective.spread):
            return False
    return True


cdef inline bint is_idle(Driver driver, Py_ssize_t j) noexcept nogil:
    return driver.low[j] < driver.high[j] and driver.lengths[j] == 0


cdef void place_probe(Driver driver, Py_ssize_t which, double factor) noexcept nogil:
    """Scales idle parameter `which`, or all of them if that is p."""
    cdef Py_ssize_t j
    cdef double value
    for j in range(driver.p):
        value = driver.here.params[j]
        if is_idle(driver, j) and (which == j or which == driver.p):
            value = max(driver.low[j], min((value or 1) * factor, driver.high[j]))
        driver.trial.params[j] = value


cdef double promise(Driver driver) noexcept nogil:
    """The norm at the trial, less what letting one parameter off its bound would take from it."""
    cdef Point* probe = &driver.trial
    cdef Py_ssize_t j
    cdef double slope, steepest = 0
    cdef bint is_visited = False
    for j in range(driver.p):
        if (probe.params[j] == driver.low[j]) == (probe.params[j] == driver.high[j]):
            continue
        if not is_visited and not driver.visit(probe):
            return NAN
        is_visited = True
        slope = cosine(driver, probe, j, length_of(probe.triangle + j * driver.ld, j + 1))
        steepest = max(steepest, slope if probe.params[j] == driver.low[j] else -slope)
    if not is_visited:
        return driver.objective.norm_at(probe.params, NULL)
    return probe.norm * sqrt(max(1 - steepest * steepest, 0.0)) if steepest > 0.01 else probe.norm


cdef bint find_way_out(Driver driver) noexcept nogil:
    """Whether parameters with no derivative matter further off. The best such place is `trial`."""
    cdef Py_ssize_t j, k, n_idle = 0, best_j = -1, best_k = 0
    cdef double norm, best = INFINITY, here = driver.here.norm
    for j in range(driver.p):
        n_idle += is_idle(driver, j)
    if n_idle == 0 or here <= driver.rounding:
        return False
    driver.objective.model.exploring = True
    for j in range(driver.p + (n_idle > 1)):
        for k in range(11 if j == driver.p or is_idle(driver, j) else 0):
            place_probe(driver, j, PROBES[k])
            norm = promise(driver)
            if norm < best and fabs(norm - here) > 10 * driver.blur * here:
                best, best_j, best_k = norm, j, k
    driver.objective.model.exploring = False
    if best_j >= 0:
        place_probe(driver, best_j, PROBES[best_k])
    return best_j >= 0


cdef Ending settle(Driver driver, double enough) noexcept nogil:
    """Descends until a minimum is confirmed, no remedy is left, or the offset is `enough`."""
    cdef Ending ending
    cdef int next_remedy = SHARPEN
    cdef double stuck_at = INFINITY, stranded_at = INFINITY, pinned_at = INFINITY
    while True:
        ending = driver.descend(enough)
        if driver.objective.stopped():
            return STOPPED
        if ending == UNFINISHED or ending == OUT_OF_STEPS:
            return ending
        enough = 0  # a remedy can lower the offset without a step
        if ending == STALLED and driver.sub.offset ** 2 > 4 * driver.blur:
            if driver.here.norm < stuck_at * (1 - 1e-6) and not driver.trusts_slopes:
                next_remedy, stuck_at = SHARPEN, driver.here.norm
            while next_remedy < NO_REMEDY and not remedy(driver, next_remedy):
                next_remedy += 1
            next_remedy += 1
            if next_remedy <= NO_REMEDY:
                continue
            if not is_near_enough(driver):
                return STALLED
        if (
            ending == STALLED or driver.n_steps > SLOW_STEPS
            or driver.sub.independence < LEAST_INDEPENDENCE
        ) and remedy(driver, SHARPEN):
            continue
        if release_pins(driver, &pinned_at):
            next_remedy = PIN
        elif has_pin(driver, AT_A_WALL):
            return STALLED
        elif not find_way_out(driver):
            return CONVERGED if driver.here.norm <= stranded_at else FLAT
        elif driver.here.norm < stranded_at * (1 - 1e-6) and driver.visit(&driver.trial):
            stranded_at = driver.here.norm
            driver.here, driver.trial = driver.trial, driver.here
            driver.n_accepted += 1
            remedy(driver, RESET_REGION)
        else:
            return FLAT


cdef bint has_pin(Driver driver, Pin least) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(driver.p):
        if driver.pinned[j] >= least:
            return True
    return False


cdef bint release_pins(Driver driver, double* pinned_at) noexcept nogil:
    """Pins hold only for the place where they were tested, so frees them if the rest has moved."""
    if not has_pin(driver, AT_ITS_BEST) or not driver.here.norm < pinned_at[0] * (1 - 1e-10):
        return False
    pinned_at[0] = driver.here.norm
    memset(driver.pinned, 0, driver.p * sizeof(Pin))
    return remedy(driver, RESET_REGION)


cdef Py_ssize_t gather_residuals(Driver driver, bint magnitudes) noexcept nogil:
    """Packs the residuals of the rows in use into objective.robust_roots, and counts them."""
    cdef const double* residuals = driver.objective.residuals
    cdef double* packed = driver.objective.robust_roots
    cdef Py_ssize_t i, count = 0
    driver.objective.find_residuals(driver.here.params)
    for i in range(driver.objective.problem.data.n_rows):
        packed[count] = fabs(residuals[i]) if magnitudes else residuals[i]
        count += residuals[i] == residuals[i]
    return count


cdef Ending reweight(Driver driver, Loss loss, double* scale) noexcept nogil:
    """Iteratively reweighted least squares, until new weights move nothing."""
    cdef Ending ending = UNFINISHED
    cdef Py_ssize_t i, count, accepted, rounds = 0
    cdef double norm
    cdef const double* residuals = driver.objective.residuals
    cdef double* roots = driver.objective.robust_roots
    while ending == UNFINISHED:
        count = gather_residuals(driver, True)
        if count == 0 or driver.objective.stopped():
            return STOPPED
        if rounds < MOST_SCALE_UPDATES:
            # When most points lie exactly on the curve, rounding is all the scale there is.
            scale[0] = max(mad_scale(roots, count), max(driver.rounding / sqrt(count), DBL_MIN))
        for i in range(driver.objective.problem.data.n_rows):
            roots[i] = root_weight(loss, residuals[i] / scale[0]) if isfinite(residuals[i]) else 0
        driver.objective.is_reweighted = True
        memset(driver.pinned, 0, driver.p * sizeof(Pin))
        if not start_afresh(driver):
            return STALLED
        accepted, norm, rounds = driver.n_accepted, driver.here.norm, rounds + 1
        ending = settle(driver, 0.3 * driver.sub.offset)
        if ending == CONVERGED and driver.n_accepted > accepted:
            if driver.here.norm < norm * (1 - (1e-10 if has_pin(driver, AT_ITS_BEST) else 1e-15)):
                ending = UNFINISHED
    return ending


cdef bint is_determined(Driver driver) noexcept nogil:
    """Also leaves, in driver.sub.free, the triangle of the parameters that are not fixed."""
    cdef Py_ssize_t j
    cdef bint has_idle = False
    driver.pose()
    for j in range(driver.p):
        has_idle |= is_idle(driver, j)
        driver.sub.held[j] = driver.low[j] == driver.high[j] or is_idle(driver, j)
    prepare(&driver.sub, driver.rank_tolerance())
    return not has_idle and driver.sub.independence > driver.rank_tolerance()


cdef Ending minimise(Driver driver, const double* start, Loss loss,
                     double* robust_noise) noexcept nogil:
    """Fits the objective's current curve. `driver.here` is then the result, without robust weights.

    `robust_noise` gets the robust scale, and the noise level that the covariance takes.
    """
    cdef Ending ending
    cdef Py_ssize_t j, rank = 0
    driver.n_steps = driver.n_accepted = 0
    for j in range(driver.p):
        if not isfinite(start[j]):
            return BAD_START
    memcpy(driver.here.params, start, driver.p * sizeof(double))
    memset(driver.pinned, 0, driver.p * sizeof(Pin))
    if not start_afresh(driver):
        return BAD_DERIVATIVE if driver.objective.has_values or isfinite(
            driver.objective.norm_at(start, NULL)
        ) else BAD_START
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
        for j in range(driver.p):
            rank += driver.low[j] < driver.high[j]
        robust_noise[1] = robust_std(loss, driver.objective.robust_roots,
                                     gather_residuals(driver, False), rank, robust_noise[0])
        driver.objective.is_reweighted = False
        if not is_determined(driver):  # by the rows that kept some weight
            driver.here.norm = driver.objective.norm_at(driver.here.params, NULL)
        elif not start_afresh(driver):
            ending = STALLED
    return UNDETERMINED if not is_determined(driver) and ending == CONVERGED else ending
