"""Between the user's terms and a centred problem: the intercept, the penalties and the costs.

NumPy would do, but its cost for each call is most of a small fit's time.
"""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, fabs, frexp, isfinite, ldexp, sqrt

from lsqcore._core.iterative.matrix cimport contiguous, doubles, vector_kernels

from lsqcore._core.linear.solver import NOISE_ROUNDINGS

cnp.import_array()

cdef double ROUNDINGS = NOISE_ROUNDINGS
cdef double HEAVIEST = 1e300


cdef cnp.ndarray empty(cnp.npy_intp rows, cnp.npy_intp columns):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)


def split_factor(factor):
    """The centred [R | Q'Y] by columns; each column's mean, norm and rounding noise; and whether
    some pivot is near that noise.
    """
    cdef Py_ssize_t i, j, first = factor.has_constant, p = len(factor.r), m = p - first
    cdef cnp.ndarray given = contiguous(factor.r.T, p)
    cdef Py_ssize_t width = len(given) - first
    cdef cnp.ndarray shifts = contiguous(factor.offsets, width)
    cdef cnp.ndarray columns = empty(width, m), facts = empty(3, width)
    cdef const double* r = doubles(given)
    cdef double* out = doubles(columns)
    cdef double* means = doubles(facts)
    cdef double* norms = means + width
    cdef double* noise = norms + width
    cdef bint is_doubtful = False
    for j in range(width):
        for i in range(m):
            out[j * m + i] = r[(first + j) * p + first + i]
        norms[j] = sqrt(vector_kernels().dot(out + j * m, out + j * m, m))
        means[j], noise[j] = 0, ROUNDINGS * norms[j]
        if first:
            means[j] = r[(1 + j) * p] / r[0]
            noise[j] += fabs(r[0]) * (ROUNDINGS * fabs(means[j]) + fabs(doubles(shifts)[j]) / 2)
        noise[j] *= DBL_EPSILON
        is_doubtful |= j < m and fabs(out[j * m + j]) <= 1e4 * noise[j]
    return columns, facts, is_doubtful


cdef inline int exponent_of(double value) noexcept nogil:
    cdef int exponent
    frexp(value, &exponent)
    return exponent


def join_intercept(scaling, slopes, means, target_means, double constant):
    """For rows of slopes that cycle through the targets: (coef, beta, whether coef is finite)."""
    cdef Py_ssize_t i, j, t, first = scaling.has_constant, m = len(means), k = len(target_means)
    arrays = (
        contiguous(slopes, m), contiguous(means, m), contiguous(target_means, k),
        contiguous(scaling.scales, m + k), contiguous(scaling.offsets, m + k),
        contiguous(scaling.origins, m),
    )
    cdef const double* w = doubles(arrays[0])
    cdef const double* scales = doubles(arrays[3])
    cdef const double* offsets = doubles(arrays[4])
    cdef const double* origins = doubles(arrays[5])
    cdef cnp.ndarray coefs = empty(len(slopes), first + m), betas = empty(len(slopes), first + m)
    cdef double* coef = doubles(coefs)
    cdef double* beta = doubles(betas)
    cdef double shift, ratio, unit
    cdef bint finite = True
    for i in range(len(slopes)):
        t, shift = m + i % k, 0
        unit = 1 / scales[t]
        for j in range(m):
            beta[first + j] = coef[first + j] = w[j]
            if w[j] != 0:
                ratio = scales[j] * unit
                coef[first + j] = w[j] * ratio if 1e-300 < ratio < 1e300 else ldexp(
                    w[j], exponent_of(scales[j]) - exponent_of(scales[t])
                )
                shift += w[j] * (offsets[j] + origins[j] * scales[j])
                finite &= isfinite(coef[first + j]) != 0
        if first:
            beta[0] = doubles(arrays[2])[i % k] - vector_kernels().dot(w, doubles(arrays[1]), m)
            beta[0] = beta[0] + constant + offsets[t]
            coef[0] = (beta[0] - shift) / scales[t]
            finite &= isfinite(coef[0]) != 0
        w, coef, beta = w + m, coef + first + m, beta + first + m
    cnp.PyArray_CLEARFLAGS(coefs, cnp.NPY_ARRAY_WRITEABLE)
    return coefs, betas, finite


def net_penalties(const double[::1] scales, double weight_sum, double target_scale,
                  double l1_ratio):
    """Each slope's l1 and l2 penalty in the scaling, at an alpha of 1."""
    cdef cnp.npy_intp j, p = scales.shape[0]
    l1 = cnp.PyArray_EMPTY(1, &p, cnp.NPY_DOUBLE, 0)
    l2 = cnp.PyArray_EMPTY(1, &p, cnp.NPY_DOUBLE, 0)
    for j in range(p):
        doubles(l1)[j] = min(weight_sum * scales[j] * target_scale, HEAVIEST) * l1_ratio
        doubles(l2)[j] = min(weight_sum * scales[j] * scales[j], HEAVIEST) * (1 - l1_ratio)
    return l1, l2


def write_costs(const double[::1] history, double rest, double weight_sum, double target_scale,
                double[::1] out):
    """From sums in the scaling to means in the user's units, and then NaN to the end of `out`."""
    cdef Py_ssize_t i
    for i in range(out.shape[0]):
        out[i] = history[i] + rest if i < history.shape[0] else NAN
        out[i] = out[i] / weight_sum / target_scale / target_scale
