# distutils: extra_objects = csrc/kernels/smoothing
"""Baek and others' logistic weights (arPLS), which leave peaks out of a baseline."""

from libc.math cimport copysign, fabs, sqrt
from libc.stddef cimport ptrdiff_t

from lsqcore._core.runtime.machine cimport active_isa

import numpy as np


cdef extern from "kernels/smoothing/peaks.h" nogil:
    ctypedef struct PeaksKernels "lsq_peaks_kernels":
        void (*far_side)(const double* residuals, ptrdiff_t n, double sign,
                         double* sums) noexcept nogil
        void (*logistic)(const double* residuals, ptrdiff_t n, double slope, double shift,
                         double least, double* weights) noexcept nogil

    const PeaksKernels* lsq_peaks(int isa)


def weigh_peaks(const double[:, ::1] residuals not None, double quantile, double least_noise,
                double least_weight):
    """Each series' weights, and its noise, which the points on the far side tell.

    A weight is a half at about `quantile` times the noise. For dips, that is negative.
    """
    cdef Py_ssize_t series, k = residuals.shape[0], n = residuals.shape[1]
    found = np.empty((k, n)), np.empty(k)
    cdef double[:, ::1] weights = found[0]
    cdef double[::1] noise = found[1]
    cdef const PeaksKernels* kernels = lsq_peaks(active_isa())
    cdef double sign = copysign(1, quantile), mean, square, spread
    cdef double[3] sums
    with nogil:
        for series in range(k if n else 0):
            kernels.far_side(&residuals[series, 0], n, sign, sums)
            mean, square = sums[1] / max(sums[0], 1), sums[2] / max(sums[0], 1)
            spread = sqrt(max(square - mean * mean, 0.05 * square + least_noise * least_noise))
            kernels.logistic(&residuals[series, 0], n, 2 * sign / spread,
                             fabs(quantile) * (2 + mean / spread), least_weight,
                             &weights[series, 0])
            noise[series] = max(sqrt(square), least_noise)
    return found
