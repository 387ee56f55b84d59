from libc.stdint cimport uint8_t

from lsqcore.estimators.flexible._matrix cimport Matrix


cdef extern from "kernels/flexible/splits.h":
    enum:
        BINS "LSQ_BINS"
        MISSING_BIN "LSQ_MISSING_BIN"

cdef struct Bins:
    Matrix X
    uint8_t* by_row  # for histograms
    uint8_t* by_column  # for partitions
    double* edges  # [feature, bin]: the largest value that the bin takes
    uint8_t* mixed  # [feature, bin]: whether the bin holds several values; for the last, any NaN
    int* n_bins  # [feature]

cdef class BinnedMatrix:
    cdef Bins bins
    cdef object arrays


cdef inline double between(double low, double high) noexcept nogil:
    """The midpoint, but always below `high`."""
    cdef double middle = low / 2 + high / 2
    return middle if low <= middle < high else low
