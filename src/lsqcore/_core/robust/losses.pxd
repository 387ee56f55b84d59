# The losses, which csrc/kernels/robust/losses.h defines. Their kernels' contracts are in robust.h.
# A residual has already been multiplied by the root of its row's own weight.

from libc.stddef cimport ptrdiff_t


# The convex robust losses start at HUBER, those that redescend at TUKEY, and families at POISSON.
cpdef enum Loss:
    SQUARED
    HUBER
    TUKEY
    POISSON
    BINOMIAL
    GAMMA


cdef extern from "kernels/robust/robust.h" nogil:
    const double HUBER_CUTOFF "LSQ_HUBER_CUTOFF"
    const double TUKEY_CUTOFF "LSQ_TUKEY_CUTOFF"

    ctypedef struct Moments "lsq_moments":
        double squared_scores
        double curvatures
        double squared_curvatures
        double weights

    ctypedef struct Split "lsq_split":
        ptrdiff_t count
        double below
        double above

    ctypedef struct Outcomes "lsq_outcomes":
        int family
        const double* eta
        const double* y
        const double* weights
        ptrdiff_t count

    ctypedef struct LossKernels "lsq_robust_kernels":
        double (*score)(int loss, const double* residuals, ptrdiff_t count, double stretch,
                        double* out) noexcept nogil
        void (*weigh)(int loss, const double* residuals, ptrdiff_t count, double stretch,
                      double* out) noexcept nogil
        void (*curve)(int loss, const double* residuals, ptrdiff_t count, double stretch,
                      double* out) noexcept nogil
        Moments (*moments)(int loss, const double* residuals, ptrdiff_t count,
                           double stretch) noexcept nogil
        double (*family_score)(const Outcomes* rows, double* out) noexcept nogil
        void (*linearise)(const Outcomes* rows, const double* offsets, double* weights,
                          double* targets) noexcept nogil
        void (*deviance)(const Outcomes* rows, double* sums) noexcept nogil
        double (*stirling)(const double* x, const double* weights, ptrdiff_t count) noexcept nogil
        ptrdiff_t (*gather)(const double* residuals, ptrdiff_t count, double low, double high,
                            double* out, ptrdiff_t* below) noexcept nogil
        Split (*split)(const double* residuals, ptrdiff_t count, double pivot) noexcept nogil


# The longest moves of a family's rows: of those at an end of y's range towards it, and of others.
cdef struct Drift:
    double reach, stray

cpdef bint redescends(Loss loss) noexcept nogil
cdef Drift drift_of(const Outcomes* rows, const double* before) noexcept nogil
cdef const LossKernels* loss_kernels() noexcept nogil
cdef double noise_ratio(Loss loss, const Moments* sums, double nobs, double rank) noexcept nogil


cdef inline bint is_family(Loss loss) noexcept nogil:
    return loss >= POISSON
