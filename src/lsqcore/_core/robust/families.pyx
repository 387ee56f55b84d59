"""A family's passes over arrays of rows, in fixed blocks that threads share out."""

from libc.string cimport memset

from lsqcore._core.robust.losses cimport (
    BINOMIAL, GAMMA, POISSON, Drift, Loss, drift_of, is_family, loss_kernels,
)
from lsqcore._core.runtime.machine cimport run_tasks, threads_for

import numpy as np

cdef enum:
    BLOCK = 4096
    CHUNK = 256
    N_SUMS = 8  # a cache line
    N_TABULATED = 256

cdef struct Job:
    Outcomes rows
    const double* offsets
    double* weights
    double* targets
    double* sums
    double centre

# What Stirling's formula leaves of log(k!).
cdef double[N_TABULATED] remainders
cdef double whole = 0
while whole < N_TABULATED:
    remainders[<int>whole] = loss_kernels().stirling(&whole, NULL, 1)
    whole += 1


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


cdef double saturated_poisson(const Outcomes* rows) noexcept nogil:
    """Most counts are small whole numbers, which a table has."""
    cdef double[4] totals = [0, 0, 0, 0]
    cdef Py_ssize_t i, count
    for i in range(rows.count):
        count = <Py_ssize_t>rows.y[i] if 0 <= rows.y[i] < N_TABULATED else 0
        if count != rows.y[i]:
            return -loss_kernels().stirling(rows.y, rows.weights, rows.count)
        totals[i & 3] += remainders[count] * (rows.weights[i] if rows.weights else 1)
    return -(totals[0] + totals[1] + totals[2] + totals[3])


cdef Summary summary_of(const Outcomes* rows, double centre) noexcept nogil:
    cdef Summary sums = Summary(0, 0, 0, 0, 0, 0)
    cdef double[4] squares = [0, 0, 0, 0]
    cdef double y, weight
    cdef bint has_shares = False
    cdef Outcomes chunk
    cdef Py_ssize_t i
    loss_kernels().deviance(rows, &sums.cost)
    for i in range(rows.count):
        y, weight = rows.y[i], rows.weights[i] if rows.weights else 1
        squares[i & 3] += weight * (y - centre) * (y - centre) if weight > 0 else 0
        has_shares |= y * (1 - y) > 0
    sums.tss = squares[0] + squares[1] + squares[2] + squares[3]
    if rows.family == POISSON:
        sums.saturated = saturated_poisson(rows)
    elif rows.family == BINOMIAL and has_shares:
        for i in range((rows.count + CHUNK - 1) // CHUNK):
            chunk = part_of(rows, i * CHUNK, CHUNK)
            sums.saturated += saturated_binomial(&chunk)
    return sums


cdef void add_summary(void* argument, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Outcomes rows = part_of(&job.rows, block * BLOCK, BLOCK)
    (<Summary*>(job.sums + block * N_SUMS))[0] = summary_of(&rows, job.centre)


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
            run_tasks(task, job, n_blocks, threads_for(3.0 * job.rows.count))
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

    def summarise(self, const double[::1] eta not None, double centre=0):
        """The fields of a Summary."""
        cdef Job job = self.job
        job.centre = centre
        return self.run(add_summary, &job, eta)[:6]
