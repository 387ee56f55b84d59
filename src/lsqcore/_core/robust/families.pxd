from lsqcore._core.robust.losses cimport Outcomes


# Sums over rows, with their weights.
cdef struct Summary:
    double cost, deviance, pearson, rss
    double saturated  # for counts, the log-likelihood of a perfect fit
    double tss  # of y about a centre

cdef Summary summary_of(const Outcomes* rows, double centre) noexcept nogil
