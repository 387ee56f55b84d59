"""A family's passes over arrays of rows, in fixed blocks that threads share out."""

from libc.string cimport memset

from lsqcore._core.robust.losses cimport (
    BINOMIAL, GAMMA, POISSON, Drift, Loss, Outcomes, drift_of, is_family, loss_kernels,
)
from lsqcore._core.runtime.machine cimport run_tasks, threads_for

import numpy as np

cdef enum:
    BLOCK = 4096
    CHUNK = 256
    N_SUMS = 8  # a cache line

cdef struct Job:
    Outcomes rows
    const double* offsets
    double* weights
    double* targets
    double* sums


def family_named(name):
    families = {"poisson": POISSON, "binomial": BINOMIAL, "gamma": GAMMA}
    if not isinstance(name, str) or name not in families:
        raise ValueError(f"family must be 'poisson', 'binomial', 'gamma' or None, not {name!r}")
    return families[name]


cdef inline Outcomes part_of(const Outcomes* rows, Py_ssize_t start,
                             Py_ssize_t most) noexcept nogil:
    cdef const double* weights = rows.weights + start if rows.weights else NULL
    return Outcomes(rows.family, rows.eta + start, rows.y + start, weights,
                    min(most, rows.count - start))


cdef void linearise_block(void* argument, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Py_ssize_t start = block * BLOCK
    cdef Outcomes rows = part_of(&job.rows, start, BLOCK)
    loss_kernels().linearise(&rows, job.offsets + start if job.offsets else NULL,
                             job.weights + start, job.targets + start)


cdef void add_cost(void* argument, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Outcomes rows = part_of(&job.rows, block * BLOCK, BLOCK)
    job.sums[block * N_SUMS] = loss_kernels().family_score(&rows, NULL)


cdef double saturated_binomial(const Outcomes* rows) noexcept nogil:
    cdef double[CHUNK] trials, successes, failures
    cdef Py_ssize_t i, count = 0
    for i in range(rows.count):
        trials[count] = rows.weights[i] if rows.weights else 1
        if trials[count] > 0 and 0 < rows.y[i] < 1:
            successes[count] = trials[count] * rows.y[i]
            failures[count] = trials[count] - successes[count]
            count += 1
    return (
        loss_kernels().stirling(trials, NULL, count)
        - loss_kernels().stirling(successes, NULL, count)
        - loss_kernels().stirling(failures, NULL, count)
    )


cdef void add_summary(void* argument, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Outcomes chunk, rows = part_of(&job.rows, block * BLOCK, BLOCK)
    cdef double* sums = job.sums + block * N_SUMS
    cdef Py_ssize_t i
    loss_kernels().deviance(&rows, sums)
    if rows.family == POISSON:
        sums[4] = -loss_kernels().stirling(rows.y, rows.weights, rows.count)
    for i in range((rows.count + CHUNK - 1) // CHUNK if rows.family == BINOMIAL else 0):
        chunk = part_of(&rows, i * CHUNK, CHUNK)
        sums[4] += saturated_binomial(&chunk)


cdef class Family:
    """A family's observed rows. Those of weight 0 may hold anything."""

    cdef readonly Loss loss
    cdef readonly object y, weights, offsets
    cdef Job job

    def __init__(self, Loss loss, y, weights=None, offsets=None):
        if not is_family(loss) or not len(y):
            raise ValueError("needs a family, and rows")
        memset(&self.job, 0, sizeof(Job))
        self.loss, self.y, self.weights, self.offsets = loss, y, weights, offsets
        self.job.rows.family, self.job.rows.count = loss, len(y)
        self.job.rows.y, self.job.rows.weights = self.first_of(y), self.first_of(weights)
        self.job.offsets = self.first_of(offsets)

    cdef const double* first_of(self, const double[::1] values) except? NULL:
        if values is not None and values.shape[0] != self.job.rows.count:
            raise ValueError("needs a value for each row")
        if values is None:
            return NULL
        return &values[0]

    cdef run(self, void (*task)(void*, Py_ssize_t, int) noexcept nogil, Job* job,
             const double[::1] eta):
        cdef Py_ssize_t n_blocks = (job.rows.count + BLOCK - 1) // BLOCK
        cdef double[:, ::1] sums = np.zeros((n_blocks, N_SUMS))
        job.rows.eta, job.sums = self.first_of(eta), &sums[0, 0]
        with nogil:
            run_tasks(task, job, n_blocks, threads_for(2.0 * job.rows.count))
        return np.add.reduce(sums.base)

    def linearise(self, const double[::1] eta not None, double[::1] weights not None,
                  double[::1] targets not None):
        """Write the least-squares problem at this linear predictor, less the offsets."""
        cdef Job job = self.job
        job.weights, job.targets = <double*>self.first_of(weights), <double*>self.first_of(targets)
        self.run(linearise_block, &job, eta)

    def cost(self, const double[::1] eta not None):
        """The deviance, less a part that only y decides."""
        cdef Job job = self.job
        return float(self.run(add_cost, &job, eta)[0])

    def drift(self, const double[::1] eta not None, const double[::1] before not None):
        """The Drift of losses.pxd."""
        cdef Outcomes rows = self.job.rows
        rows.eta = self.first_of(eta)
        cdef Drift drift = drift_of(&rows, self.first_of(before))
        return drift.reach, drift.stray

    def summarise(self, const double[::1] eta not None):
        """The cost, the deviance, Pearson's chi-square, the squares of y - mean, and for counts
        the log-likelihood of a perfect fit."""
        cdef Job job = self.job
        return self.run(add_summary, &job, eta)[:5].tolist()
