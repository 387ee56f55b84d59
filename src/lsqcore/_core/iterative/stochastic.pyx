"""Epochs of SGD or Adam over rows that are stored one after another."""

cimport cython
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint64_t

from lsqcore._core.iterative.matrix cimport VectorKernels, vector_kernels
from lsqcore._core.iterative.optimizers cimport SGD, Optimizer, adam, sgd, step
from lsqcore._core.runtime.machine cimport Watch, interrupted, raise_if_interrupted

import numpy as np


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """SplitMix64."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


def shuffle(Py_ssize_t[::1] order, uint64_t seed):
    """Fisher and Yates's shuffle, in place."""
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(order.shape[0] - 1, 0, -1):
            j = <Py_ssize_t>(<Py_ssize_t>(next_random(&seed) >> 12) * 2.0 ** -52 * (i + 1))
            order[i], order[j] = order[j], order[i]


@cython.final
cdef class Learner:
    """Moves `point` down the squared error of rows [terms | target], a batch at a time.

    With a `drift`, targets count as zero and the drift is added to each batch's gradient. Started
    from zero, with the whole gradient as its drift, that is a variance-reduced epoch.
    """

    cdef Optimizer optimizer
    cdef const VectorKernels* kernels
    cdef double[::1] point, gradient
    cdef const double[::1] drift
    cdef double[:, ::1] moments
    cdef Py_ssize_t batch_size, pending

    def __init__(self, double[::1] point not None, const double[::1] drift, Py_ssize_t batch_size,
                 double rate, bint is_adam, double epsilon):
        if batch_size < 1 or (drift is not None and drift.shape[0] != point.shape[0]):
            raise ValueError("the drift or the batch size does not suit the point")
        self.point, self.drift, self.batch_size = point, drift, batch_size
        self.gradient, self.moments = np.zeros(point.shape[0]), np.zeros((2, point.shape[0]))
        self.kernels, self.optimizer = vector_kernels(), sgd(rate, 0, False, NULL)
        if is_adam:
            self.optimizer = adam(rate, 0.9, 0.999, epsilon, &self.moments[0, 0],
                                  &self.moments[1, 0])

    cdef void end_batch(self) noexcept nogil:
        cdef Py_ssize_t j, width = self.point.shape[0]
        cdef double factor = 2.0 / self.pending
        for j in range(width):
            self.gradient[j] *= factor
        if self.drift is not None:
            self.kernels.add(&self.drift[0], 1, width, &self.gradient[0])
        step(&self.optimizer, &self.point[0], &self.gradient[0], width)
        for j in range(width):
            self.gradient[j] = 0
        self.pending = 0

    def learn(self, const double[:, ::1] rows, const Py_ssize_t[::1] order, bint ends_epoch):
        """Visit rows[order]. A batch carries over to the next call, unless the epoch ends."""
        cdef Py_ssize_t count, done = 0, n = order.shape[0], width = self.point.shape[0]
        cdef const double* drift = NULL
        cdef bint is_single = self.batch_size == 1 and self.optimizer.method == SGD
        cdef double* w = &self.point[0]
        cdef Watch watch = Watch(False, 0, 0)
        if rows.shape[1] != width + 1 or width % 4:
            raise ValueError("the rows do not suit the point")
        if self.drift is not None:
            drift = &self.drift[0]
        with nogil:
            while done < n:
                count = min(n - done, 1 + 100_000 // width)
                if not is_single:
                    count = min(count, self.batch_size - self.pending)
                    self.pending += count
                # For batches of one, the sum of the gradients goes straight into the point.
                self.kernels.add_errors(
                    &rows[0, 0], width, <const ptrdiff_t*>&order[done], count, n - done, w,
                    drift == NULL, -2 * self.optimizer.learning_rate if is_single else 1,
                    drift if is_single else NULL, w if is_single else &self.gradient[0],
                )
                done += count
                if self.pending == self.batch_size or (self.pending and ends_epoch and done == n):
                    self.end_batch()
                if interrupted(&watch, 0, count * (10 + width)):
                    break
        raise_if_interrupted(&watch)
