"""From the solution on the independent columns to the one of least norm.

Columns are in the order and the units that `pivot` left them in, where their noise is 1.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, frexp, hypot, ilogb, ldexp, sqrt
from libc.string cimport memset

from lsqcore._core.runtime.kernels cimport FactorKernels, Triangle, active_kernels, aligned
from lsqcore._core.linear.triangle cimport invert, triangle_ld

import numpy as np

from lsqcore._core.deficient.checking import keep_predictions

cdef enum:
    TILE_ROWS = 128
    FARTHEST = 960  # a size stays within 2**±this, which leaves room for a share

# Householder's kernel takes smaller shares for zero.
cdef double SMALLEST_RATIO = 1e-120
cdef double LARGEST_SHARE = 4
cdef double CANCELLED = 256 * DBL_EPSILON


def find_shares(rotated, const Py_ssize_t[:] order, inverse, const double[:] means, double root_n):
    """Each dependent column as a mix of the independent ones, in a row, cleared of rounding.

    Also whether some dependency involves a constant column of norm `root_n`, which was taken out
    of the others. `means` is None, or how much of it each held, in their first order.
    """
    cdef Py_ssize_t d, i, j, rank = len(inverse), m = order.shape[0]
    dependents = rotated[rank:m, :rank]
    found = dependents @ inverse.T
    cdef const double[:, :] columns = dependents, rows = inverse
    cdef double[:, ::1] shares = found
    cdef double[::1] reach = np.zeros(rank)
    cdef double size, squares, most, blur, change, allowed
    cdef bint involves_constant = False
    with nogil:
        for i in range(rank):
            for j in range(i, rank):
                reach[i] += rows[i, j] * rows[i, j]
            reach[i] = sqrt(reach[i])
        for d in range(m - rank):
            size = squares = most = 0
            for i in range(rank):
                size += columns[d, i] * columns[d, i]
                squares += shares[d, i] * shares[d, i]
                most = max(most, fabs(shares[d, i]))
            blur = hypot(1, sqrt(squares))
            # A share that is only rounding would let a large column stand in for a small one.
            for i in range(rank):
                if size < 1 or fabs(shares[d, i]) < min(reach[i] * blur, 0.1 * most):
                    shares[d, i] = 0
            if means is None or involves_constant:
                continue
            change, allowed = means[order[rank + d]], 1 / root_n
            for i in range(rank):
                if shares[d, i] != 0:
                    change -= means[order[i]] * shares[d, i]
                    allowed += fabs(means[order[i]]) * reach[i] * blur + fabs(shares[d, i]) / root_n
            involves_constant = fabs(change) > allowed
    return found, involves_constant


cdef double[::1] sizes_of(const Py_ssize_t[::1] columns, const double[:] noise,
                          const double[:] scales):
    """In proportion to noise / scales, which itself might be out of range."""
    cdef Py_ssize_t j, count = columns.shape[0]
    cdef int exponent, lowest = 9999, highest = -9999
    cdef double[::1] sizes = np.empty(count)
    for j in range(count):
        exponent = ilogb(noise[columns[j]]) - ilogb(scales[columns[j]])
        lowest, highest = min(lowest, exponent), max(highest, exponent)
    for j in range(count):
        sizes[j] = frexp(noise[columns[j]], &exponent)
        exponent -= ilogb(scales[columns[j]]) + (lowest + highest) // 2
        sizes[j] = ldexp(sizes[j], max(-<int>FARTHEST, min(exponent, <int>FARTHEST)))
    return sizes


cdef bint exchange(double[:, ::1] mixes, Py_ssize_t[::1] columns,
                   double[::1] sizes) noexcept nogil:
    """Swap the dependent and the independent column with the largest share in the user's units.

    False if none is large. Each swap multiplies the volume that they span, so the swaps end.
    """
    cdef Py_ssize_t d, i, row = -1, place = 0, rank = mixes.shape[1]
    cdef double best = LARGEST_SHARE, pivot, factor, loss
    for d in range(columns.shape[0] - rank):
        for i in range(rank):
            if fabs(mixes[d, i]) * sizes[rank + d] > best * sizes[i]:
                best, row, place = fabs(mixes[d, i]) * sizes[rank + d] / sizes[i], d, i
    if row < 0:
        return False
    pivot, mixes[row, place] = mixes[row, place], -1
    for i in range(rank):
        mixes[row, i] /= -pivot
    for d in range(mixes.shape[0]):
        factor = mixes[d, place]
        if d == row or factor == 0:
            continue
        mixes[d, place] = 0
        for i in range(rank):
            loss = factor * mixes[row, i]
            mixes[d, i] += loss
            if fabs(mixes[d, i]) <= CANCELLED * fabs(loss):
                mixes[d, i] = 0
    columns[place], columns[rank + row] = columns[rank + row], columns[place]
    sizes[place], sizes[rank + row] = sizes[rank + row], sizes[place]
    return True


cdef root_of(const double[:, ::1] shares):
    """The inverse of R in the QR factorisation of `shares` below an identity."""
    cdef const FactorKernels* kernels = active_kernels().factor
    cdef Py_ssize_t d, i, top, height, count = shares.shape[0], rank = shares.shape[1]
    cdef Py_ssize_t ld = triangle_ld(rank), step = aligned(min(count, TILE_ROWS)) + 8
    found = np.zeros((2 * rank, ld))
    cdef double[:, ::1] room = found, tile = np.empty((rank, step))
    cdef Triangle factor = Triangle(&room[rank, 0], NULL, rank, 0, ld)
    for i in range(rank):
        room[rank + i, i] = 1
    for top in range(0, count, TILE_ROWS):
        PyErr_CheckSignals()
        with nogil:
            height = min(count - top, TILE_ROWS)
            memset(&tile[0, 0], 0, rank * step * sizeof(double))
            for d in range(height):
                for i in range(rank):
                    tile[i, d] = shares[top + d, i]
            kernels.householder(&tile[0, 0], aligned(height), step, &factor, NULL)
    with nogil:
        invert(kernels, &factor, &room[0, 0])
    return found[:rank, :rank]


def spread(rotated, order, inverse, shares, noise, scales):
    """The matrix from Q.T @ y to the beta with the least |beta * scales|, which are powers of two.

    Also which columns take part in a dependency. Both are in the columns' first order and units.
    """
    root, related = least_norm(shares, order, inverse, noise, scales)
    keep_predictions(rotated, order, inverse, shares, noise, root)
    return root, related


cdef tuple least_norm(const double[:, ::1] shares, const Py_ssize_t[:] order,
                      const double[:, :] inverse, const double[:] noise, const double[:] scales):
    cdef Py_ssize_t c, d, i, m = order.shape[0], rank = inverse.shape[0], used = 0, count = 0
    root_array, flags = np.zeros((m, rank)), np.zeros(m, np.bool_)
    cdef double[:, ::1] root = root_array
    cdef unsigned char[::1] related = flags
    cdef Py_ssize_t[::1] places = np.empty(m, np.intp)
    for d in range(m - rank):
        for i in range(rank):
            if shares[d, i] != 0:
                related[order[i]] = related[order[rank + d]] = True
    for i in range(m):
        if related[order[i]]:
            places[count] = i
            used, count = used + (i < rank), count + 1
        elif i < rank:
            for c in range(i, rank):
                root[order[i], c] = inverse[i, c] / noise[order[i]]
        else:
            related[order[i]] = True
    if count:
        spread_among(shares, order, inverse, noise, scales, places[:count], used, root)
    return root_array, flags


cdef int spread_among(
    const double[:, ::1] shares, const Py_ssize_t[:] order, const double[:, :] inverse,
    const double[:] noise, const double[:] scales, Py_ssize_t[::1] columns, Py_ssize_t used,
    double[:, ::1] root,
) except -1:
    """`columns` come as places in `order`, the `used` independent ones first."""
    cdef Py_ssize_t c, d, i, rank = inverse.shape[0], free = columns.shape[0] - used
    cdef bint exchanged = True
    # The dependent columns and then those of Q, as mixes of the independent ones.
    table = np.empty((free + rank, used))
    cdef double[:, ::1] mixes = table
    for d in range(free):
        for i in range(used):
            mixes[d, i] = shares[columns[used + d] - rank, columns[i]]
    for i in range(used):
        for c in range(rank):
            mixes[free + c, i] = inverse[columns[i], c]
    for i in range(used + free):
        columns[i] = order[columns[i]]
    cdef double[::1] sizes = sizes_of(columns, noise, scales)
    while exchanged:
        PyErr_CheckSignals()
        with nogil:
            exchanged = exchange(mixes, columns, sizes)
    # In the user's units, [I | shares.T] @ x = sides is now well conditioned.
    in_user_units = np.empty_like(table)
    cdef double[:, ::1] scaled = in_user_units
    cdef double smallest = INFINITY, largest = 0
    for d in range(free + rank):
        for i in range(used):
            scaled[d, i] = mixes[d, i] * (sizes[used + d] if d < free else 1) / sizes[i]
    inverse_r = root_of(scaled[:free])
    weights = inverse_r.T @ in_user_units[free:].T
    found = np.concatenate([inverse_r, in_user_units[:free] @ inverse_r]) @ weights
    cdef double[:, ::1] beta = found
    for i in range(used + free):
        smallest, largest = min(smallest, sizes[i]), max(largest, sizes[i])
        for c in range(rank):
            beta[i, c] *= sizes[i]
    if smallest < SMALLEST_RATIO * largest:
        found[:used] = table[free:].T - table[:free].T @ found[used:]
    for i in range(used + free):
        for c in range(rank):
            root[columns[i], c] = beta[i, c] / noise[columns[i]]
    return 0
