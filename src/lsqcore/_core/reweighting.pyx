"""The robust losses, over whole arrays of residuals in which NaN marks an unusable row."""

from libc.math cimport INFINITY, fabs

from lsqcore._core.losses cimport Loss, curvature, mad_scale, robust_std, root_weight

import numpy as np

cdef double MEDIAN_PER_SCALE = 0.6745


cdef Py_ssize_t gather(const double[::1] residuals, Py_ssize_t count, double low, double high,
                       double* out) noexcept nogil:
    """Up to `count` + 1 values with the magnitudes' median; none if that lies outside the band."""
    cdef Py_ssize_t i, inside = 0, below = 0, above, surplus
    cdef double size
    for i in range(residuals.shape[0]):
        size = fabs(residuals[i])
        out[inside] = size
        inside += (size >= low) & (size <= high)
        below += size < low
    above = count - below - inside
    surplus = max(above - below, below - above)
    if above < 0 or surplus >= inside:
        return 0
    for i in range(surplus):  # the others cancel in pairs, and the surplus stands in
        out[inside + i] = INFINITY if above > below else 0
    return inside + surplus


def scale_of(const double[::1] residuals not None, Py_ssize_t count, double guess, double spread,
             double[::1] scratch not None):
    """The MAD scale of `count` residuals. Quicker if it lies within guess * (1 ± spread)."""
    cdef double middle = guess * MEDIAN_PER_SCALE, scale = INFINITY
    cdef Py_ssize_t kept = 0
    if not 0 < count <= residuals.shape[0] < scratch.shape[0]:
        raise ValueError("needs residuals, and room for one more")
    with nogil:
        if spread < 1:
            kept = gather(residuals, count, middle * (1 - spread), middle * (1 + spread),
                          &scratch[0])
        if kept == 0:
            kept = gather(residuals, count, 0, INFINITY, &scratch[0])
        if kept:
            scale = mad_scale(&scratch[0], kept)
    return scale


def weights_of(Loss loss, const double[::1] residuals not None, double scale):
    """psi(u) / u, and 0 for unusable rows."""
    weights = np.empty(residuals.shape[0])
    cdef double[::1] out = weights
    cdef double inverse = 1 / scale, root
    cdef Py_ssize_t i
    with nogil:
        for i in range(residuals.shape[0]):
            root = root_weight(loss, residuals[i] * inverse)
            out[i] = root * root if residuals[i] == residuals[i] else 0
    return weights


def curvatures_of(Loss loss, const double[::1] residuals not None, double scale):
    """psi'(u), and 0 for unusable rows."""
    curvatures = np.empty(residuals.shape[0])
    cdef double[::1] out = curvatures
    cdef Py_ssize_t i
    with nogil:
        for i in range(residuals.shape[0]):
            out[i] = curvature(loss, residuals[i] / scale)
    return curvatures


def noise_level(Loss loss, const double[::1] usable not None, Py_ssize_t rank, double scale):
    """The s of cov = s² inv(X'X), from the residuals of the usable rows."""
    cdef double level
    with nogil:
        level = robust_std(loss, &usable[0], usable.shape[0], rank, scale)
    return level
