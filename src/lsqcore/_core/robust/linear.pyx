"""What linear problems share, wherever their rows lie."""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, sqrt
from libc.string cimport memset

from lsqcore._core.robust.anderson cimport add, dot


cdef class Linear(Reweighted):
    cdef void move(self, const double* at) noexcept nogil:
        """Sets `against`, for the solution moved by `at`."""
        cdef double unit = sqrt(self.mass) * self.target_scale
        cdef Py_ssize_t j
        for j in range(self.p):
            self.against[j] = -self.solution[j]
            if at != NULL:
                self.against[j] -= dot(self.root + j * self.root_ld, at, self.rank) * unit

    cdef void project(self, const double* gradient) noexcept nogil:
        """Sets `step` from terms.T @ scores."""
        cdef double unit = 1 / sqrt(self.mass)
        cdef Py_ssize_t j
        memset(self.step, 0, self.rank * sizeof(double))
        for j in range(self.p):
            add(self.step, gradient[j] * unit, self.root + j * self.root_ld, self.rank)

    cdef void gauge_rounding(self, double weight, double level) noexcept nogil:
        """From the solution, a typical root of a weight, and what was taken off the target."""
        cdef double least = 0, total = 0, constant = 0, spread
        cdef Py_ssize_t i, j
        for j in range(self.p):
            spread = 0
            for i in range(self.rank):
                spread += fabs(self.root[j * self.root_ld + i])
            total += fabs(self.solution[j] + level)
            least += fabs(self.solution[j] + level) / spread if spread > 0 else 0
            if j == 0 and self.problem.design.has_constant:
                constant, level = total, 0
        least = least / sqrt(self.mass) + constant * weight
        self.rounding = DBL_EPSILON * least / self.target_scale
        self.blur = max(self.rounding, DBL_EPSILON * total * weight / self.target_scale)

    def forget_rounding(self):
        """The rows' values are now those of a start, and not of the adopted solution."""
        self.rounding = 0
