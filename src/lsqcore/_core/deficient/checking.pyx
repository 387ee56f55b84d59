"""Holds a solution of least norm to the predictions that it stands for.

Columns such as raw powers fade into their noise with no gap. Their least norm can need vast
coefficients that cancel, and would multiply that noise.
"""

from libc.math cimport sin, sqrt

import numpy as np

# Of the targets' norm. More is allowed only where the independent columns alone do no better.
cdef double NEGLIGIBLE = 1e-9
cdef double SHARE_OF_NOISE = 1.0 / 16
cdef double ROUNDING = 1.0 / 128


cdef double allowance(const double[:, :] inverse) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double squares = 0
    for i in range(inverse.shape[0]):
        for j in range(i, inverse.shape[0]):
            squares += inverse[i, j] * inverse[i, j]
    return max(NEGLIGIBLE, SHARE_OF_NOISE * sqrt(squares))


cdef double error_of_probe(const double[:, :] rotated, const Py_ssize_t[:] order,
                           const double[:] noise, const double[:, ::1] root):
    cdef Py_ssize_t c, i, rank = root.shape[1], n = rotated.shape[1]
    cdef double[::1] room = np.zeros(rank + n)
    cdef double beta, squares = 0
    with nogil:
        for i in range(rank):
            room[i] = room[rank + i] = sin(1.0 + i * i)
        for c in range(order.shape[0]):
            beta = 0
            for i in range(rank):
                beta += root[order[c], i] * room[i]
            beta *= noise[order[c]]
            for i in range(n):
                room[rank + i] -= beta * rotated[c, i]
        for i in range(n):
            squares += room[rank + i] * room[rank + i]
    return sqrt(squares)


def keep_predictions(rotated, order, inverse, shares, noise, root):
    """If `root` spoils them, leave out the dependent columns at fault and refit the others."""
    allowed, rank = allowance(inverse), len(inverse)
    if error_of_probe(rotated, order, noise, root) <= allowed:
        return
    from scipy.linalg import solve_triangular

    basic, others, dependents = order[:rank], order[rank:], rotated[rank:len(order)]
    with np.errstate(all="ignore"):
        beta = root[others] * noise[others, None]
        blur = np.linalg.norm(dependents[:, rank:], axis=1)
        blur = np.maximum(blur, ROUNDING * np.hypot(1, np.linalg.norm(shares, axis=1)))
        harmful = ~(np.linalg.norm(beta, axis=1) * blur <= allowed)
    beta[harmful] = root[others[harmful]] = 0
    left = np.eye(rank) - dependents[:, :rank].T @ beta
    root[basic] = solve_triangular(rotated[:rank, :rank].T, left) / noise[basic, None]
