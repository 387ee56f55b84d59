"""Medians, found by counting passes that close in from a guess."""

from libc.math cimport INFINITY, fabs
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove

from lsqcore._core.robust.losses cimport LossKernels, Split, loss_kernels
from lsqcore._core.runtime.machine cimport run_tasks, threads_for

cdef double SAMPLE_SPREAD = 0.2  # about four standard errors of a sample's median

cdef enum:
    SAMPLE = 512
    INTERPOLATIONS = 6
    MOST_PARTS = 64

cdef struct Gathering:
    const double* residuals
    double* out
    Py_ssize_t n, n_parts
    double low, high
    ptrdiff_t[MOST_PARTS] inside, below


cdef inline double halfway(double low, double high) noexcept nogil:
    """Between their bits, which sort as non-negative doubles do."""
    cdef uint64_t a, b
    memcpy(&a, &low, 8)
    memcpy(&b, &high, 8)
    a += (b - a) // 2
    memcpy(&low, &a, 8)
    return low


cdef Neighbours select(const double* residuals, Py_ssize_t n, Py_ssize_t k,
                       double guess) noexcept nogil:
    """The magnitude of rank k, counted from 0, and the next. A guess of 0 is none."""
    cdef const LossKernels* kernels = loss_kernels()
    cdef double low = 0, high = INFINITY, after = INFINITY, pivot = guess
    cdef Py_ssize_t n_low = 0, n_high = n, passes = 0
    cdef Split at
    if not 0 < guess < INFINITY:
        pivot = fabs(residuals[0]) / 2 + fabs(residuals[n // 2]) / 2
    while low < high:
        if not low <= pivot < high:
            pivot = halfway(low, high)
        at = kernels.split(residuals, n, pivot)
        if at.count == k + 1:
            return Neighbours(at.below, at.above)
        if at.count <= k:
            low, n_low = at.above, at.count
        else:
            high, n_high, after = at.below, at.count, at.above
        passes += 1
        if passes > INTERPOLATIONS and passes % 2:  # which bounds the passes for any input
            pivot = halfway(low, high)
        elif high == INFINITY:
            pivot = low * (k + 1.5) / (n_low + 1)
        else:
            pivot = low + (high - low) * ((k + 0.5 - n_low) / (n_high - n_low - 1))
    return Neighbours(low, low if n_high > k + 1 else after)


cdef double median_size(const double* residuals, Py_ssize_t n, Py_ssize_t count,
                        double guess) noexcept nogil:
    """The median magnitude of the `count` usable residuals among n."""
    cdef Neighbours middle = select(residuals, n, (count - 1) // 2, guess)
    return middle.first if count % 2 else middle.first / 2 + middle.second / 2


cdef double median(const double* values, Py_ssize_t n, double* scratch) noexcept nogil:
    """The middle value, or the one of the middle two that is nearer to 0."""
    cdef Py_ssize_t i, negatives = 0
    cdef double sign
    for i in range(n):
        negatives += values[i] < 0
    sign = -1 if 2 * negatives > n else 1
    for i in range(n):
        scratch[i] = max(sign * values[i], 0.0)
    return sign * select(scratch, n, (n - 1) // 2, 0).first


cdef void gather_part(void* argument, Py_ssize_t part, int thread) noexcept nogil:
    cdef Gathering* job = <Gathering*>argument
    cdef Py_ssize_t start = part * job.n // job.n_parts, stop = (part + 1) * job.n // job.n_parts
    job.inside[part] = loss_kernels().gather(job.residuals + start, stop - start, job.low, job.high,
                                             job.out + start, &job.below[part])


cdef Py_ssize_t gather(const double* residuals, Py_ssize_t n, Py_ssize_t count, double guess,
                       double spread, double* out) noexcept nogil:
    """Fewer values with the same median magnitude; none unless it is in guess * (1 ± spread)."""
    cdef int threads = min(threads_for(0.5 * n), <int>MOST_PARTS)
    cdef Py_ssize_t i, inside = 0, below = 0
    cdef Gathering job
    job.residuals, job.out, job.n, job.n_parts = residuals, out, n, threads
    job.low, job.high = guess * (1 - spread), guess * (1 + spread)
    run_tasks(gather_part, &job, threads, threads)
    for i in range(threads):
        memmove(out + inside, out + i * n // threads, job.inside[i] * sizeof(double))
        inside, below = inside + job.inside[i], below + job.below[i]
    cdef Py_ssize_t above = count - below - inside, surplus = max(above - below, below - above)
    if above < 0 or surplus >= inside:
        return 0
    for i in range(surplus):  # the others cancel in pairs, and the surplus stands in
        out[inside + i] = job.high if above > below else job.low
    return inside + surplus


cdef double sampled_median(const double* residuals, Py_ssize_t n, double* out) noexcept nogil:
    cdef Py_ssize_t i, kept = 0, step = n // SAMPLE
    for i in range(SAMPLE):
        out[kept] = residuals[i * step + i % step]
        kept += out[kept] == out[kept]
    return median_size(out, kept, kept, 0) if kept else 0


cdef double mad_scale(const double* residuals, Py_ssize_t n, Py_ssize_t count, double guess,
                      double spread, double* scratch) noexcept nogil:
    """Quicker if it lies within guess * (1 ± spread). `scratch` holds n + 1 values."""
    cdef Py_ssize_t kept = 0
    guess /= as_scale(1)
    if n >= 4 * SAMPLE:
        if spread < SAMPLE_SPREAD:
            kept = gather(residuals, n, count, guess, spread, scratch)
        if kept == 0:
            guess = sampled_median(residuals, n, scratch)
            kept = gather(residuals, n, count, guess, SAMPLE_SPREAD, scratch)
    if kept:
        return as_scale(median_size(scratch, kept, kept, guess))
    return as_scale(median_size(residuals, n, count, guess))
