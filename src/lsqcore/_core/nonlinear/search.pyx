"""Descends, and then asks whether the place where that ended is a minimum."""

from libc.math cimport INFINITY, NAN, fabs, isfinite, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.nonlinear.driver cimport (
    AT_A_WALL, AT_ITS_BEST, CONVERGED, FLAT, LOOSE, OUT_OF_STEPS, STALLED, STOPPED, UNDETERMINED,
    UNFINISHED, Point,
)
from lsqcore._core.nonlinear.step cimport length_of

# Forward differences lose digits as columns come near to dependence, and where steps are slow.
cdef int SLOW_STEPS = 15
cdef double LEAST_INDEPENDENCE = 0.03
cdef double LEVEL = 1e-3  # a cosine between a column and the residuals that counts as none
cdef double GROWTH = 10
# What a parameter with no effect is multiplied by, to see whether it has one further off.
cdef double[11] PROBES = [0, 0.5, 2, 0.125, 8, 0.01, 100, 1e-4, 1e4, -1, 1e12]

cdef enum Remedy:  # for being stuck, in the order in which they are tried
    SHARPEN
    SEARCH_STEPS
    MEASURE_NOISE
    PIN
    RESET_REGION
    TRUST_SLOPES
    DROP_DEPENDENT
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


cdef Pin probe_for_pin(Driver driver, Py_ssize_t j, double share) noexcept nogil:
    """Looks about this share of a standard error to either side."""
    cdef double norm = driver.here.norm
    cdef double change = max(
        share * norm / sqrt(driver.objective.tally.count) / driver.units[j],
        max(3 * driver.objective.model.resolution(j), 1e-15 * fabs(driver.here.params[j])),
    )
    cdef double left = slope_at(driver, j, -change), right = slope_at(driver, j, change)
    cdef double smooth = 2 * change * driver.lengths[j] / norm
    if left > 0 > right and left - right > 10 * smooth:
        return AT_ITS_BEST
    return LOOSE if isfinite(right if driver.slopes[j] > 0 else left) else AT_A_WALL


cdef bint pin(Driver driver) noexcept nogil:
    """Holds each parameter that cannot follow its slope, so that the others can follow theirs.

    It is at its best at a kink, where the slope jumps through zero, and a hair from a bound at
    which the model is not finite.
    """
    cdef Py_ssize_t j
    cdef double value, gap, norm = driver.here.norm
    cdef bint found = False
    for j in range(driver.p):
        if driver.sub.held[j]:
            continue
        value = driver.here.params[j]
        gap = driver.high[j] - value if driver.slopes[j] > 0 else value - driver.low[j]
        if gap * driver.lengths[j] / norm <= 1e3 * driver.blur:
            driver.pinned[j], found = AT_ITS_BEST, True
            continue
        driver.pinned[j] = probe_for_pin(driver, j, 1e-3) or probe_for_pin(driver, j, 1e-5)
        found |= driver.pinned[j] != LOOSE
    return found


cdef bint terms_may_cancel(Driver driver) noexcept nogil:
    return (
        driver.sub.independence < LEAST_INDEPENDENCE
        and driver.rounding > 1e3 * driver.objective.model.precision * driver.objective.data_norm
    )


cdef bint drop_dependent(Driver driver) noexcept nogil:
    """Where the gradient vanishes, what nearly dependent columns still promise is not there.

    Two rates that merge make such a minimum: the model bends before their difference can tell.
    """
    cdef Py_ssize_t j
    for j in range(driver.p):
        if not driver.sub.held[j] and fabs(driver.slopes[j]) > LEVEL:
            return False
    while driver.sub.offset > LEVEL:
        driver.least_sine = max(3 * driver.least_sine, 1.5 * driver.sub.independence, 1e-11)
        if driver.least_sine > 10 * LEVEL:
            driver.least_sine = 0
            break
        driver.pose()
    driver.reset_region()
    driver.pose()
    return driver.least_sine > 0


cdef bint remedy(Driver driver, int which) noexcept nogil:
    """Applies one remedy, and returns whether it gives the descent anything new to try."""
    if which == SEARCH_STEPS and not terms_may_cancel(driver):
        return False
    if which == SHARPEN or which == SEARCH_STEPS:
        return driver.objective.model.sharpen(which == SEARCH_STEPS) and start_afresh(driver)
    if which == MEASURE_NOISE:
        return driver.objective.model.measure_noise(
            driver.here.params, driver.low, driver.high
        ) and start_afresh(driver)
    if driver.objective.model.is_random:
        return False
    if which == PIN and not pin(driver):
        return False
    if which == DROP_DEPENDENT:
        return drop_dependent(driver)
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
    # Derivatives that are far too large also make short steps, but leave much to explain.
    if driver.sub.offset * driver.here.norm > 1e-3 * driver.objective.data_norm > 0:
        return False
    for j in range(driver.p):
        step = fabs(driver.sub.newton_step[j]) * driver.here.norm * driver.sub.lengths[j]
        if not step <= 1e-6 * max(fabs(driver.here.params[j]) * driver.lengths[j],
                                  min(driver.objective.spread, driver.objective.data_norm)):
            return False
    return True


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
    cdef bint is_flat = False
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
        if remedy(driver, SEARCH_STEPS):
            continue
        # So much rounding would excuse anything, and may come from differences of noise.
        if driver.rounding > 1e-6 * driver.objective.data_norm > 0:
            if remedy(driver, MEASURE_NOISE):
                continue
        if driver.objective.model.is_random:
            return STALLED
        if release_pins(driver, &pinned_at):
            next_remedy = PIN
        elif has_pin(driver, AT_A_WALL):
            return STALLED
        elif not find_way_out(driver):
            return CONVERGED if driver.here.norm <= stranded_at else go_back(driver, is_flat)
        elif not driver.visit(&driver.trial):
            return FLAT
        elif driver.here.norm < stranded_at * (1 - 1e-6):
            # If only freeing a bound would change the cost, nothing was hidden from the slopes.
            is_flat = fabs(driver.trial.norm / driver.here.norm - 1) > 10 * driver.blur
            stranded_at = driver.here.norm
            memcpy(driver.stranded, driver.here.params, driver.p * sizeof(double))
            driver.here, driver.trial = driver.trial, driver.here
            driver.n_accepted += 1
            remedy(driver, RESET_REGION)
        else:
            return go_back(driver, is_flat)


cdef Ending go_back(Driver driver, bint is_flat) noexcept nogil:
    """To where the search was stranded, as the way out led nowhere."""
    memcpy(driver.here.params, driver.stranded, driver.p * sizeof(double))
    return CONVERGED if start_afresh(driver) and not is_flat else FLAT


cdef bint ran_away(Driver driver, Ending ending) noexcept nogil:
    """Whether the data lost its hold on parameters because they grew, and not by the model's form.

    Then their terms cancel, or they have grown much since the cost last fell, or their effect has
    faded while the way down still leads outward.
    """
    cdef Py_ssize_t j
    cdef double size, effect, data = driver.objective.data_norm
    cdef double cancelling = 1e3 if ending == UNDETERMINED else 100
    cdef bint has_faded
    cdef bint is_loose = driver.had_full_rank and (
        driver.sub.independence < max(1e-6, 1e3 * driver.rank_tolerance())
        or ending >= OUT_OF_STEPS and driver.sub.independence < 1e-3
    )
    if ending == CONVERGED and driver.blur < 1e-6 and driver.sub.offset < 1e-5:
        is_loose = False
    for j in range(driver.p):
        size = fabs(driver.here.params[j])
        effect = size * driver.lengths[j]
        if is_on_bound(driver, j) or driver.pinned[j] == AT_ITS_BEST:
            continue
        has_faded = effect < 1e-6 * min(driver.here.norm, data or INFINITY)
        if size > GROWTH * fabs(driver.anchor[j]) > 0 and (is_loose or has_faded):
            return True
        if has_faded and driver.had_full_rank and (
            driver.slopes[j] * driver.here.params[j] > LEVEL * size
        ):
            return True
        if is_loose and ending != CONVERGED and effect > cancelling * data > 0:
            return True
    return False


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
