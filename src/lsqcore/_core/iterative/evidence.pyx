"""The penalty of greatest evidence, for a ridge in the coordinates of its singular vectors."""

from libc.math cimport INFINITY, exp, log

cdef double GRID_STEP = 0.5

cdef struct Evidence:
    const double* singular  # largest first
    const double* projected
    Py_ssize_t rank
    double rest, n
    double variance  # of the noise if it is known, else 0
    # Gamma priors on the precisions of the noise and the slopes: twice the shape, twice the rate.
    double noise_shape, noise_rate, slope_shape, slope_rate

cdef struct Point:
    double value  # -2 log evidence
    double slope  # by the log of the penalty
    double variance, n_effective


cdef Point point_at(const Evidence* e, double log_penalty) noexcept nogil:
    cdef double penalty = exp(log_penalty), misfit = e.rest, prior = 0, volume = 0, product = 1
    cdef double square, share, lost, explained, n = e.n + e.noise_shape + e.slope_shape
    cdef Point point = Point(0, 0, e.variance, 0)
    cdef Py_ssize_t i
    for i in range(e.rank):
        square, explained = e.singular[i] * e.singular[i], e.projected[i] * e.projected[i]
        share, lost = square / (square + penalty), penalty / (square + penalty)
        misfit += explained * lost
        prior += explained * lost * share
        point.n_effective += share
        if lost < 1e-100 or product < 1e-100:  # few logarithms, and no underflow
            volume += log(square + penalty) - log_penalty - log(product)
            product = 1
        else:
            product *= lost
    misfit += e.noise_rate + e.slope_rate * penalty
    if e.variance == 0:
        point.variance = misfit / n
    point.value = volume - log(product) + n * log(point.variance) + misfit / point.variance
    point.value -= e.slope_shape * log_penalty
    point.slope = (prior + e.slope_rate * penalty) / point.variance
    point.slope -= point.n_effective + e.slope_shape
    return point


cdef double log_heaviest(const Evidence* e) noexcept nogil:
    """The data cannot tell a narrower prior from this one, so it would be certainty unearned.

    At zero, the prior's variance has a standard error of about the noise's over this penalty.
    """
    cdef double total = 0
    cdef Py_ssize_t i
    if e.slope_shape or e.slope_rate:  # the user's own prior may know better
        return 2 * log(e.singular[0]) + 40
    for i in range(e.rank):
        total += (e.singular[i] / e.singular[0]) ** 4
    return 2 * log(e.singular[0]) + log(total) / 2


cdef double find_best(const Evidence* e) noexcept nogil:
    """A grid finds the deepest valley, since there can be several."""
    cdef double top = log_heaviest(e), at = top, best = top, least = INFINITY
    # With no rows to spare, the evidence levels off as the penalty and the noise vanish.
    cdef double bottom = max(2 * log(e.singular[e.rank - 1]) - (80 if e.n > e.rank else 18), -690.0)
    cdef double low, high, value
    while at > bottom:
        value = point_at(e, at).value
        if value < least:
            best, least = at, value
        at -= GRID_STEP
    low, high = max(best - GRID_STEP, at + GRID_STEP), min(best + GRID_STEP, top)
    if not point_at(e, low).slope < 0 < point_at(e, high).slope:
        return best
    for _ in range(44):
        at = (low + high) / 2
        low, high = (at, high) if point_at(e, at).slope < 0 else (low, at)
    return (low + high) / 2


def best_penalty(const double[::1] singular, const double[::1] projected, double rest, double n,
                 double variance, tuple noise_prior, tuple slope_prior):
    """The penalty, and there the noise's variance, the effective number of slopes, and
    -2 log evidence.

    `n` counts the rows, less any intercept. A `variance` of 0 is unknown. Each prior is the
    shape and the rate of a gamma density for the log of a precision, which is flat at (0, 0).
    """
    cdef Evidence evidence = Evidence(
        NULL, NULL, singular.shape[0], rest, n, variance,
        2 * noise_prior[0], 2 * noise_prior[1], 2 * slope_prior[0], 2 * slope_prior[1],
    )
    cdef double best = 0
    if projected.shape[0] != evidence.rank:
        raise ValueError("needs a projection for each singular value")
    if evidence.rank:
        evidence.singular, evidence.projected = &singular[0], &projected[0]
        with nogil:
            best = find_best(&evidence)
    cdef Point point = point_at(&evidence, best)
    return exp(best), point.variance, point.n_effective, point.value
