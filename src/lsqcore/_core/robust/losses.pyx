# distutils: extra_objects = csrc/kernels/robust
"""The losses by name, their kernels, and the noise level behind a robust fit's errors."""

from libc.math cimport NAN, fabs, sqrt

from lsqcore._core.runtime.machine cimport active_isa


cdef extern from * nogil:
    const LossKernels* lsq_robust(int isa)


cdef const LossKernels* loss_kernels() noexcept nogil:
    return lsq_robust(active_isa())


def loss_named(name):
    losses = {"squared": SQUARED, "huber": HUBER, "tukey": TUKEY}
    if not isinstance(name, str) or name not in losses:
        raise ValueError(f"loss must be 'squared', 'huber' or 'tukey', not {name!r}")
    return losses[name]


cdef double noise_ratio(Loss loss, const Moments* sums, double nobs, double rank) noexcept nogil:
    """The s of cov = s² inv(X'WX), in scales: Huber's H1 estimate.

    For Huber's loss W has no robust weights. For Tukey's it has them, or rows that are rejected
    far out in X would still narrow the errors.
    """
    cdef double mean = sums.curvatures / nobs, mean_square = sums.squared_curvatures / nobs
    cdef double kept = sums.weights / nobs if loss == TUKEY else 1, correction
    if nobs <= rank or mean <= 0:
        return NAN
    correction = 1 + (mean_square / (mean * mean) - 1) * rank / nobs
    return correction * sqrt(kept * sums.squared_scores / (nobs - rank)) / mean


cdef Drift drift_of(const Outcomes* rows, const double* before) noexcept nogil:
    cdef double reach = 0, stray = 0, change, size, top = 1 if rows.family == BINOMIAL else -1
    cdef Py_ssize_t i
    cdef bint outwards
    for i in range(rows.count):
        change = rows.eta[i] - before[i]
        size = fabs(change) if rows.weights == NULL or rows.weights[i] > 0 else 0
        outwards = rows.y[i] == top * (change > 0)
        reach, stray = max(reach, size * outwards), max(stray, size * (1 - outwards))
    return Drift(reach, stray)
