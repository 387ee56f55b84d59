# distutils: extra_objects = csrc/kernels/robust
"""The losses by name, their kernels, and the noise level behind a robust fit's errors."""

from libc.math cimport NAN, fabs, sqrt

from lsqcore._core.runtime.machine cimport active_isa


cdef extern from * nogil:
    const LossKernels* lsq_robust(int isa)


cdef const LossKernels* loss_kernels() noexcept nogil:
    return lsq_robust(active_isa())


BY_NAME = {loss.name.lower(): loss for loss in map(Loss, range(<int>POISSON))}


def loss_named(name):
    if not isinstance(name, str) or name not in BY_NAME:
        *others, last = map(repr, BY_NAME)
        raise ValueError(f"loss must be {', '.join(others)} or {last}, not {name!r}")
    return BY_NAME[name]


def is_robust(Loss loss):
    return HUBER <= loss < POISSON


cpdef bint redescends(Loss loss) noexcept nogil:
    """Whether psi falls back towards zero, so that the fit has several minima and needs a start."""
    return TUKEY <= loss < POISSON


cdef double noise_ratio(Loss loss, const Moments* sums, double nobs, double rank) noexcept nogil:
    """The s of cov = s² inv(X'WX), in scales: Huber's H1 estimate.

    W has the robust weights only if the loss redescends: rows that it rejects far out in X would
    otherwise still narrow the errors.
    """
    cdef double mean = sums.curvatures / nobs, mean_square = sums.squared_curvatures / nobs
    cdef double kept = sums.weights / nobs if redescends(loss) else 1, correction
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
