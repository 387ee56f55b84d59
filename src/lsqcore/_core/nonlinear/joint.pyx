"""Gauss-Newton steps on all the curves of a global fit at once, at one sweep for each step.

This is an accelerator. It gives the general search a start that needs no further step, and it
declines a problem that is not easy: one with a bound that holds, a bad value or a poor start.
"""

cimport cython
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport INFINITY, NAN, isfinite, sqrt
from libc.string cimport memset

from lsqcore._core.data.table cimport Table
from lsqcore._core.linear.survey cimport SOLVED
from lsqcore._core.nonlinear.model cimport Evaluator
from lsqcore._core.nonlinear.objective cimport Objective
from lsqcore._core.runtime.machine cimport Watch, raise_if_interrupted, run_tasks, threads_for

import numpy as np

cdef int MOST_SWEEPS = 25
cdef double SHORTEST = 0.1  # share of a step
cdef double LEAST_RATIO = 0.5  # of a step's gain to its promise, so as to stay in the same valley
cdef double NEAR = 1e-6  # an offset at which the cost can no longer judge a step
cdef double PERFECT = 1e-13  # a fall in the norm that leaves only rounding
cdef Py_ssize_t MOST_TASKS = 256


cdef inline void fold(double* triangle, double* row, Py_ssize_t p) noexcept nogil:
    """Rotates a row of p + 1 entries into p such rows, and leaves what they cannot explain."""
    cdef Py_ssize_t i, j
    cdef double inverse, cosine, sine
    cdef double* top
    for i in range(p):
        if row[i] == 0:
            continue
        top = triangle + i * (p + 1)
        inverse = 1 / sqrt(top[i] * top[i] + row[i] * row[i])
        cosine, sine = top[i] * inverse, row[i] * inverse
        for j in range(i, p + 1):
            top[j], row[j] = cosine * top[j] + sine * row[j], cosine * row[j] - sine * top[j]


cdef inline double substitute(const double* triangle, double* step, Py_ssize_t count,
                              Py_ssize_t p) noexcept nogil:
    """Finds the first `count` entries of the step, and returns the squares that they explain."""
    cdef Py_ssize_t i, j
    cdef const double* row
    cdef double rest, explained = 0
    for i in range(count - 1, -1, -1):
        row = triangle + i * (p + 1)
        rest = row[p]
        for j in range(i + 1, p):
            rest -= row[j] * step[j]
        step[i] = rest / row[i] if row[i] else 0
        explained += row[p] * row[p]
    return explained


@cython.final
cdef class JointSteps:
    """Triangles and steps have each curve's own parameters first, and then the shared ones."""

    cdef list objectives  # one for each thread
    cdef PyObject** workers
    cdef Watch watch
    cdef Py_ssize_t count, p, n_shared, n_tasks
    cdef const Py_ssize_t[::1] order
    cdef const double[:, :, :] bounds
    cdef double[:, ::1] here, trial, steps, scratch
    cdef double[:, :, ::1] triangles, corners  # for each curve; the shared part, for each task
    cdef double[::1] costs  # for each task
    cdef int[::1] moves  # for each parameter
    cdef double share

    def __cinit__(self, Evaluator model not None, Table table not None, starts, bounds,
                  const Py_ssize_t[::1] which):
        """`starts` is (p,) or (curves, p), and `bounds` (2, p) or (curves, 2, p)."""
        cdef Py_ssize_t k = table.data.n_targets, p = model.n_params, s = len(which)
        cdef Objective objective
        self.count, self.p, self.n_shared, self.n_tasks = k, p, s, min(k, MOST_TASKS)
        cdef int threads = threads_for(k * (200 + table.data.n_rows * (model.row_cost + p)))
        self.objectives = [Objective(model, table, 1) for _ in range(min(threads, k))]
        self.workers = PySequence_Fast_ITEMS(self.objectives)
        for thread, objective in enumerate(self.objectives):
            objective.watch, objective.thread = &self.watch, thread
        shared = list(which)
        self.order = np.array([j for j in range(p) if j not in shared] + shared, np.intp)
        self.bounds = np.broadcast_to(bounds, (k, 2, p))
        self.here, self.trial = np.full((k, p), starts), np.empty((k, p))
        self.steps, self.moves = np.zeros((k, p)), np.zeros(p, np.intc)
        # The first step solves for the linear parameters alone, so that their start plays no part.
        model.find_linear(&self.here[0, 0], NULL, NULL, <bint*>&self.moves[0])
        self.triangles, self.costs = np.empty((k, p, p + 1)), np.empty(self.n_tasks)
        self.corners = np.empty((self.n_tasks, s + 8, s + 1))  # padded, so threads share no line
        self.scratch = np.empty((len(self.objectives), (objective.ld + 2) * (p + 8)))

    def run(self, double tolerance):
        """The minimum, as (curves, p), and the number of steps. None if it declines."""
        cdef Objective objective
        cdef int n_steps = -1
        for objective in self.objectives:
            with nogil:
                if objective.select(0) != SOLVED or objective.problem.scaling.root_scale != 1:
                    break
        else:
            with nogil:
                n_steps = self.descend(tolerance)
        raise_if_interrupted(&self.watch)
        return None if n_steps < 0 else (np.asarray(self.trial), n_steps)

    cdef int descend(self, double tolerance) noexcept nogil:
        cdef double cost, first = NAN, least = INFINITY, offset = 1, last, explained = 0, wanted
        cdef int n_steps = -1
        cdef Py_ssize_t task, curve
        for _ in range(MOST_SWEEPS):
            run_tasks(sweep_some, <void*>self, self.n_tasks, self.scratch.shape[0])
            cost = 0
            for task in range(self.n_tasks):
                cost += self.costs[task]
            wanted = least - LEAST_RATIO * explained * self.share * (2 - self.share)
            if not (isfinite(cost) and (cost <= wanted or offset < NEAR)):
                self.share /= 2
                if self.share < SHORTEST or self.watch.stopped:
                    break
                continue
            first = cost if n_steps < 0 else first
            n_steps += 1
            if cost <= PERFECT * PERFECT * first:
                return n_steps
            least, last, self.share = cost, offset, 1
            explained = self.find_steps()
            offset = sqrt(explained / cost)
            if n_steps == 0:
                self.moves[:], least, offset = True, INFINITY, 1
                continue
            if offset < last and offset * (offset / last) < tolerance / 10:  # the next offset
                for curve in range(self.count):
                    if not self.place(curve):
                        return -1
                return n_steps + 1
        return -1

    cdef bint place(self, Py_ssize_t curve) noexcept nogil:
        """Sets a curve's trial parameters, and returns whether they are within its bounds."""
        cdef Py_ssize_t k, j
        for k in range(self.p):
            j = self.order[k]
            self.trial[curve, j] = self.here[curve, j] + self.share * self.steps[curve, k]
            if not self.bounds[curve, 0, j] <= self.trial[curve, j] <= self.bounds[curve, 1, j]:
                return False
        return True

    cdef double sweep(self, Objective objective, Py_ssize_t curve, double* corner) noexcept nogil:
        """Sets a curve's triangle at its trial, folds its shared part, and returns its cost."""
        cdef Py_ssize_t i, j, k, p = self.p, own = p - self.n_shared, ld = objective.ld
        cdef double* triangle = &self.triangles[curve, 0, 0]
        cdef double* columns = &self.scratch[objective.thread, 0]
        cdef double* row = columns + ld * (p + 1)
        if objective.stopped() or not self.place(curve):
            return NAN
        objective.turn_to(curve)
        cdef double norm = objective.norm_at(&self.trial[curve, 0], columns)
        memset(triangle, 0, p * (p + 1) * sizeof(double))
        for i in range(p):
            for k in range(p):
                j = self.order[k]
                row[k] = columns[j * ld + i] if (
                    i <= j and self.moves[j] and self.bounds[curve, 0, j] < self.bounds[curve, 1, j]
                ) else 0
            row[p] = columns[p * ld + i]
            fold(triangle, row, p)
        for i in range(own, p):
            fold(corner, triangle + i * (p + 1) + own, self.n_shared)
        return norm * norm

    cdef double find_steps(self) noexcept nogil:
        """Moves to the trial, and returns the squares that the steps from there explain."""
        cdef Py_ssize_t task, curve, i, s = self.n_shared, own = self.p - s
        cdef double* common = &self.scratch[0, 0]
        for task in range(1, self.n_tasks):
            for i in range(s):
                fold(&self.corners[0, 0, 0], &self.corners[task, i, 0], s)
        cdef double explained = substitute(&self.corners[0, 0, 0], common, s, s)
        for curve in range(self.count):
            for i in range(s):
                self.steps[curve, own + i] = common[i]
            explained += substitute(&self.triangles[curve, 0, 0], &self.steps[curve, 0], own,
                                    self.p)
            for i in range(self.p):
                self.here[curve, i] = self.trial[curve, i]
        return explained

    cdef void sweep_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t curve, k = self.count, n = self.n_tasks
        cdef double* corner = &self.corners[task, 0, 0]
        cdef double cost = 0
        memset(corner, 0, self.n_shared * (self.n_shared + 1) * sizeof(double))
        for curve in range(task * k // n, (task + 1) * k // n):
            cost += self.sweep(<Objective>self.workers[thread], curve, corner)
        self.costs[task] = cost


cdef void sweep_some(void* steps, Py_ssize_t task, int thread) noexcept nogil:
    (<JointSteps>steps).sweep_task(task, thread)
