# distutils: extra_objects = csrc/kernels/many
"""The members' records, and the sharing of members among threads."""

cimport numpy as cnp

from lsqcore._core.linear.table cimport SIGMAS, UNWEIGHTED, Table
from lsqcore._core.linear.tile cimport Terms
from lsqcore._core.runtime cimport (
    active_isa, arena_at, interrupted, raise_if_interrupted, run_tasks, threads_for,
)

import numpy as np

cnp.import_array()


cdef extern from * nogil:
    const LaneKernels* lsq_lanes(int isa)
    const WindowKernels* lsq_windows(int isa)
    const WindowKernels* lsq_precise_windows(int isa)

PENDING, SHARED, IN_LANES, ALONE = LSQ_PENDING, LSQ_SHARED, LSQ_IN_LANES, LSQ_ALONE

cdef double NANOSECONDS_PER_TASK = 2e6
cdef double FEWEST_TASKS = 32

cdef struct Sharing:
    Work work
    void* job
    Py_ssize_t count, per_task
    double task_cost
    char* scratch
    size_t scratch_bytes
    Watch watch


cdef const LaneKernels* lane_kernels() noexcept nogil:
    return lsq_lanes(active_isa())


cdef const WindowKernels* window_kernels(bint precise) noexcept nogil:
    return lsq_precise_windows(active_isa()) if precise else lsq_windows(active_isa())


cdef double* doubles(array) except? NULL:
    if not (cnp.PyArray_Check(array) and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE
            and cnp.PyArray_ISCARRAY_RO(array)):
        raise TypeError("the core needs a contiguous float64 array here")
    return <double*>cnp.PyArray_DATA(array)


cdef class Batch:
    """A record for each member, laid out as lsq_batch says.

    A member that was fitted alone also has a row of `frames`: its basis, target scale and root
    scale, then the inputs' scales, offsets and stretches. Records that no member needs are never
    touched, so they take no memory.
    """

    def __init__(self, Py_ssize_t count, Table table not None, Terms terms not None, bint centres):
        """If `centres`, each member in the lanes takes its own means off the inputs."""
        cdef Records* records = &self.records
        cdef Py_ssize_t p = terms.design.n_terms
        records.p, records.fewest_rows, records.weight_scale = p, p, 1
        records.has_constant, records.drop_nan = terms.design.has_constant, table.data.drop_nan
        records.weighted = table.data.weighting != UNWEIGHTED
        records.are_sigmas = table.data.weighting == SIGMAS
        records.n_shifted = p - 1 if centres and records.has_constant else 0
        records.own_width = 1 + 2 * records.weighted + p * (p + 1) // 2 + records.n_shifted
        self.coef, self.sums = np.empty((count, p)), np.empty((count, p + 2))
        self.own = np.empty((count, records.own_width))
        self.frames = np.empty((count, 3 + 3 * terms.design.n_inputs))
        self.routes, self.status = np.zeros(count, np.uint8), np.zeros(count, np.uint8)
        records.coef, records.sums = doubles(self.coef), doubles(self.sums)
        records.own = doubles(self.own)
        records.routes = <unsigned char*>cnp.PyArray_DATA(self.routes)
        records.status = <unsigned char*>cnp.PyArray_DATA(self.status)

    @property
    def weighted(self):
        return self.records.weighted

    def set_frame(self, to_user, shifts, double least_norm=0, double root_scale=1):
        """Say how the terms that the lanes will see relate to the user's."""
        cdef Records* records = &self.records
        self.shared = np.ascontiguousarray(to_user, float), np.ascontiguousarray(shifts, float)
        if self.shared[0].shape != (records.p, records.p) or len(shifts) != records.p:
            raise ValueError("the frame does not suit the terms")
        records.to_user, records.shifts = doubles(self.shared[0]), doubles(self.shared[1])
        records.least_norm = least_norm
        records.weight_scale = root_scale if records.are_sigmas else root_scale * root_scale

    def set_rules(self, Py_ssize_t fewest_rows, Py_ssize_t n_filling, bint is_last_resort):
        self.records.fewest_rows = max(fewest_rows, self.records.p)
        self.records.n_filling, self.records.is_last_resort = n_filling, is_last_resort


cdef void run_task(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    cdef Sharing* sharing = <Sharing*>argument
    cdef Py_ssize_t first = task * sharing.per_task
    if not interrupted(&sharing.watch, thread, sharing.task_cost):
        sharing.work(sharing.job, first, min(first + sharing.per_task, sharing.count),
                     sharing.scratch + thread * sharing.scratch_bytes,
                     &sharing.watch if thread == 0 else NULL)


cdef int share_out(Work work, void* job, Py_ssize_t count, double nanoseconds,
                   size_t scratch_bytes) except -1:
    """Do `count` items that take about this long in all. Scratch is aligned, and starts zeroed."""
    cdef double n_tasks = max(FEWEST_TASKS, nanoseconds / NANOSECONDS_PER_TASK)
    cdef int threads = max(1, min(<Py_ssize_t>threads_for(nanoseconds), count))
    cdef Sharing sharing = Sharing(work, job, count, <Py_ssize_t>(count / n_tasks) + 1,
                                   nanoseconds / n_tasks, NULL, (scratch_bytes + 191) // 128 * 128,
                                   Watch(False, 0, 0))
    cdef cnp.ndarray scratch = np.zeros(threads * sharing.scratch_bytes + 64, np.uint8)
    sharing.scratch = arena_at(cnp.PyArray_DATA(scratch)).base
    with nogil:
        run_tasks(run_task, &sharing, (count + sharing.per_task - 1) // sharing.per_task, threads)
    return raise_if_interrupted(&sharing.watch)
