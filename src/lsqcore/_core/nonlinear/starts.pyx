"""The two searches behind the built-in curves' starts. `y` and `weights` are (curves, rows)."""

from libc.math cimport NAN

from lsqcore._core.nonlinear.instructions cimport GROUP
from lsqcore._core.nonlinear.model cimport TracedModel
from lsqcore._core.runtime.kernels cimport FactorKernels, active_kernels, aligned
from lsqcore._core.linear.tile cimport Tile

import numpy as np


cdef double centre(const double* y, const double* weights, Py_ssize_t n, bint about_mean,
                   double* weighted) noexcept nogil:
    """weighted = weights * (y - mean). Returns the mean, which is 0 unless `about_mean`."""
    cdef double total = 0, mean = 0
    cdef Py_ssize_t i
    if about_mean:
        for i in range(n):
            total += weights[i]
            mean += weights[i] * y[i]
        mean = mean / total if total > 0 else 0
    for i in range(n):
        weighted[i] = weights[i] * (y[i] - mean)
    return mean


def best_windows(const double[::1] x, const double[:, ::1] y, const double[:, ::1] weights,
                 const double[:, :] within):
    """The stretches of sorted `x` whose mean stands out most, above and below the rest.

    Returns (curves, 2, 2): the middle and the width of each of the two. A middle is as near as
    it can be to the curve's (low, high) in `within`, which has one row if the curves share it.
    """
    cdef Py_ssize_t n = x.shape[0], curve, i, width, first, last, side
    cdef double inside, excess, score, low, high
    cdef double[2] best
    cdef Py_ssize_t[2] firsts, lasts
    if n < 2 or (y.shape[0], y.shape[1]) != (weights.shape[0], n) or weights.shape[1] != n or (
        within.shape[0] not in (1, y.shape[0]) or within.shape[1] != 2
    ):
        raise ValueError("the arrays do not suit each other")
    result = np.empty((y.shape[0], 2, 2))
    cdef double[:, :, ::1] windows = result
    cdef double[:, ::1] sums = np.zeros((2, n + 1))
    with nogil:
        for curve in range(y.shape[0]):
            centre(&y[curve, 0], &weights[curve, 0], n, True, &sums[0, 1])
            for i in range(n):
                sums[0, i + 1] += sums[0, i]
                sums[1, i + 1] = sums[1, i] + weights[curve, i]
            best[0] = best[1] = firsts[0] = firsts[1] = 0
            lasts[0] = lasts[1] = n - 1
            low, high = within[curve % within.shape[0], 0], within[curve % within.shape[0], 1]
            width = 1 + (n > 12)
            while width < n:
                first = 0
                while first + width <= n:
                    inside = sums[1, first + width] - sums[1, first]
                    excess = sums[0, first + width] - sums[0, first]
                    score, side = inside * (sums[1, n] - inside), excess < 0
                    if excess * excess > best[side] * score and score > 0 and (
                        x[first + width // 3] <= high + (x[n - 1] - x[0]) / n
                        and x[first + 2 * width // 3] >= low - (x[n - 1] - x[0]) / n
                    ):
                        best[side] = excess * excess / score
                        firsts[side], lasts[side] = first, first + width - 1
                    first += 1 + width // 6
                width += 1 + width // 2
            for side in range(2):
                first, last = firsts[side], lasts[side]
                windows[curve, side, 0] = x[first] / 2 + x[last] / 2
                windows[curve, side, 1] = (
                    x[last] - x[first] + x[min(last + 1, n - 1)] - x[max(first - 1, 0)]
                ) / 2
    return result


cdef void shape_values(TracedModel model, double* memory, const double* params,
                       const double* inputs, Py_ssize_t n, double* out) noexcept nogil:
    cdef Tile tile
    cdef const double* values
    cdef Py_ssize_t i
    model.ready(memory, params)
    tile.ld, tile.run.start = n, 0
    while tile.run.start < n:
        tile.run.count = min(model.tile_rows, n - tile.run.start)
        tile.rows = aligned(tile.run.count)
        values = model.values(memory, &tile, inputs + tile.run.start)
        for i in range(tile.run.count):
            out[tile.run.start + i] = values[i]
        tile.run.start += tile.run.count


def best_shapes(TracedModel model not None, const double[:, ::1] inputs, const double[:, ::1] y,
                const double[:, ::1] weights, const double[:, :, :] shapes,
                const double[:, :, :] bounds, bint has_offset, double rival):
    """The best of the parameters (amplitude, *shape, offset), with the two ends solved for.

    `shapes` is (curves, candidates, n_shape) and `bounds` (curves, 2, p); either has length 1 if
    the curves share it. Returns (curves, 2, p): the best, and then the best of the opposite sign,
    or NaN unless that explains the share `rival` of as much.
    """
    cdef const FactorKernels* kernels = active_kernels().factor
    cdef Py_ssize_t n = inputs.shape[1], ld = aligned(n), p = model.n_params, q = shapes.shape[2]
    cdef Py_ssize_t curve, candidate, i, j, side, own
    cdef double[2] best
    cdef double score, value, mean, total, level, square, cross
    model.check_rows(inputs.shape[0], n)
    if (y.shape[0], y.shape[1], weights.shape[1]) != (weights.shape[0], n, n) or (
        shapes.shape[0] not in (1, y.shape[0]) or p != 1 + q + has_offset
        or bounds.shape[0] not in (1, y.shape[0]) or (bounds.shape[1], bounds.shape[2]) != (2, p)
    ):
        raise ValueError("the arrays do not suit each other")
    result = np.full((y.shape[0], 2, p), NAN)
    cdef double[:, :, ::1] params = result
    # Values are kept while the next curve has the same candidate.
    cdef double[:, ::1] kept = np.zeros((shapes.shape[1] if y.shape[0] > 1 else 1, ld + q))
    cdef double[::1] scratch = np.zeros(4 * ld + model.memory_size + p + GROUP)
    cdef double* raw
    cdef bint is_new
    cdef double* values = &scratch[0]
    cdef double* weight = values + ld
    cdef double* weighted_y = values + 2 * ld
    cdef double* weighted = values + 3 * ld
    cdef double* memory = values + 4 * ld
    cdef double* trial = memory + model.memory_size
    trial[0] = 1
    with nogil:
        for curve in range(y.shape[0]):
            mean = centre(&y[curve, 0], &weights[curve, 0], n, has_offset, weighted_y)
            best[0], best[1], own = -1, -1, curve % bounds.shape[0]
            for i in range(n):
                weight[i] = weights[curve, i]
            total = active_kernels().load.sum(weight, ld)
            for candidate in range(shapes.shape[1]):
                raw, is_new = &kept[candidate % kept.shape[0], 0], curve == 0
                for j in range(q):
                    value = shapes[curve % shapes.shape[0], candidate, j]
                    trial[1 + j] = value if value != value else max(
                        bounds[own, 0, 1 + j], min(value, bounds[own, 1, 1 + j])
                    )
                    is_new |= trial[1 + j] != raw[ld + j]
                    raw[ld + j] = trial[1 + j]
                if is_new:
                    shape_values(model, memory, trial, &inputs[0, 0], n, raw)
                level = kernels.dot(raw, weight, ld) / total if has_offset else 0
                for i in range(n):
                    values[i] = raw[i] - level
                    weighted[i] = values[i] * weight[i]
                square = kernels.dot(values, weighted, ld)
                cross = kernels.dot(values, weighted_y, ld)
                score, side = cross * cross / square, cross < 0
                if bounds[own, 0, 0] >= 0 if side else bounds[own, 1, 0] <= 0:
                    score = -0.5  # the wrong sign is only better than nothing
                if square > 1e-20 * total and score > best[side]:
                    best[side], params[curve, side, 0] = score, cross / square
                    for j in range(q):
                        params[curve, side, 1 + j] = trial[1 + j]
                    if has_offset:
                        params[curve, side, p - 1] = mean - cross / square * level
            side = best[1] > best[0]
            for j in range(p):
                value = params[curve, 1 - side, j] if best[1 - side] > rival * best[side] else NAN
                params[curve, 0, j] = params[curve, side, j]
                params[curve, 1, j] = value
    return result
