# distutils: extra_objects = csrc/kernels/many
"""The members' records, and the sharing of members among threads."""

cimport numpy as cnp
from libc.math cimport NAN, pow
from libc.string cimport memchr, memcpy, memset

from lsqcore._core.runtime.kernels cimport Pair
from lsqcore._core.linear.solver cimport read_origins, read_precision
from lsqcore._core.data.table cimport SIGMAS, UNWEIGHTED, Table
from lsqcore._core.linear.tile cimport COLUMNS, Problem, Terms
from lsqcore._core.linear.units cimport count_expansions, expand_in_powers, share_of
from lsqcore._core.runtime.machine cimport (
    active_isa, arena_at, interrupted, raise_if_interrupted, run_tasks, threads_for,
)

import numpy as np

cnp.import_array()


cdef extern from * nogil:
    const LaneKernels* lsq_lanes(int isa)
    const WindowKernels* lsq_windows(int isa)
    const WindowKernels* lsq_precise_windows(int isa)
    const WindowKernels* lsq_polynomial_windows(int isa)
    const WindowKernels* lsq_precise_polynomial_windows(int isa)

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


cdef const WindowKernels* window_kernels(bint precise, bint polynomial) noexcept nogil:
    if polynomial and precise:
        return lsq_precise_polynomial_windows(active_isa())
    if polynomial:
        return lsq_polynomial_windows(active_isa())
    return lsq_precise_windows(active_isa()) if precise else lsq_windows(active_isa())


cdef double* doubles(array) except? NULL:
    if not (cnp.PyArray_Check(array) and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE
            and cnp.PyArray_ISCARRAY_RO(array)):
        raise TypeError("the core needs a contiguous float64 array here")
    return <double*>cnp.PyArray_DATA(array)


cdef new_array(Py_ssize_t rows, Py_ssize_t columns):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)


cdef copied(const double* values, cnp.npy_intp count):
    found = cnp.PyArray_EMPTY(1, &count, cnp.NPY_DOUBLE, 0)
    memcpy(cnp.PyArray_DATA(found), values, count * sizeof(double))
    return found


cdef new_arena(Arena* arena):
    """Give a measured arena its memory, which lasts as long as the result."""
    memory = new_array(1, arena.used // 8 + 9)
    arena[0] = arena_at(cnp.PyArray_DATA(memory))
    return memory


cdef class Batch:
    """A record for each member, laid out as lsq_batch says.

    A member that was fitted alone also has a row of `scalings`: its basis, target scale and root
    scale, then the inputs' scales, offsets and stretches. Records that no member needs are never
    touched, so they take no memory.
    """

    def __init__(self, cnp.npy_intp count, Table table not None, Terms terms not None,
                 bint centres):
        """If `centres`, each member in the lanes shifts the inputs to its own centre."""
        cdef Records* records = &self.records
        cdef Py_ssize_t i, p = terms.design.n_terms, m = terms.design.n_inputs
        cdef Problem problem
        if table.data.n_inputs != m:
            raise ValueError("the table does not suit the terms")
        self.terms, self.count, self.n_inputs, self.basis = terms, count, m, terms.design.basis
        records.p, records.fewest_rows, records.weight_scale = p, p, 1
        records.has_constant, records.drop_nan = terms.design.has_constant, table.data.drop_nan
        records.weighted = table.data.weighting != UNWEIGHTED
        records.are_sigmas = table.data.weighting == SIGMAS
        records.n_shifted = m if centres and records.has_constant else 0
        records.own_width = 1 + 2 * records.weighted + p * (p + 1) // 2 + records.n_shifted
        self.coef, self.sums = new_array(count, p), new_array(count, p + 2)
        self.own, self.scalings = new_array(count, records.own_width), new_array(count, 3 + 3 * m)
        self.routes = cnp.PyArray_ZEROS(1, &count, cnp.NPY_UINT8, 0)
        self.status = cnp.PyArray_ZEROS(1, &count, cnp.NPY_UINT8, 0)
        records.coef, records.sums = doubles(self.coef), doubles(self.sums)
        records.own = doubles(self.own)
        records.routes = <unsigned char*>cnp.PyArray_DATA(self.routes)
        records.status = <unsigned char*>cnp.PyArray_DATA(self.status)
        cdef Py_ssize_t size = 4 * m + 2 + p * (p + 1) + 2 * count_expansions(&terms.design)
        self.memory = new_array(1, size + p)
        cdef double* memory = doubles(self.memory)
        self.scaling = Scaling(memory, memory + m + 2, memory + 2 * m + 2, 1)
        self.origins, problem.data = memory + 3 * m + 2, table.data
        records.shifts, records.to_user = self.origins + m, self.origins + m + p
        cdef double* precision = memory + size
        records.precision = <double*>memset(precision, 0, p * sizeof(double))
        if self.basis == COLUMNS:
            read_precision(&table.data, precision + p - m)
        read_origins(&problem, self.origins)
        for i in range(m):
            self.scaling.scales[i], self.scaling.offsets[i], self.scaling.stretches[i] = 1, 0, 1
        self.scaling.scales[m] = self.scaling.scales[m + 1] = 1

    cdef void use_scaling(self, const Design* design) noexcept:
        """Tell the lanes how their terms relate to the user's."""
        cdef Records* records = &self.records
        cdef const Scaling* scaling = &self.scaling
        cdef Py_ssize_t i, j, p = records.p, m = self.n_inputs, first = design.has_constant
        cdef double* shifts = <double*>records.shifts
        cdef double* to_user = <double*>records.to_user
        cdef Pair* expansions = <Pair*>(to_user + p * p)
        cdef double unit
        records.weight_scale = scaling.root_scale
        if not records.are_sigmas:
            records.weight_scale *= scaling.root_scale
        memset(shifts, 0, p * (p + 1) * sizeof(double))
        if design.basis == COLUMNS:
            to_user[0] = 1 / scaling.scales[m]
            for i in range(m):
                j = first + i
                shifts[j] = scaling.offsets[i]
                to_user[j * p + j] = scaling.scales[i] / scaling.scales[m]
                if first:
                    to_user[j] = (-(shifts[j] + self.origins[i] * scaling.scales[i])
                                  / scaling.scales[m])
            return
        expand_in_powers(design, scaling, self.origins, expansions)
        for j in range(p):
            unit = 1 / scaling.scales[m]
            for i in range(m):
                unit *= pow(scaling.scales[i], design.powers[j * m + i])
            for i in range(p):
                to_user[j * p + i] = share_of(design, expansions, j, i).high * unit

    def shared_scaling(self):
        """That of the members that were not fitted alone, as fields of a Solution."""
        cdef Py_ssize_t m = self.n_inputs
        return {
            "scales": copied(self.scaling.scales, m), "offsets": copied(self.scaling.offsets, m),
            "stretches": copied(self.scaling.stretches, m), "origins": copied(self.origins, m),
            "basis": self.basis, "target_scale": self.scaling.scales[m],
            "root_scale": self.scaling.root_scale,
        }

    def finish(self):
        """The coefficients, read-only, with NaN for the members that have a status."""
        cdef Py_ssize_t i, j, p = self.records.p
        for i in range(self.count):
            if self.records.status[i]:
                for j in range(p):
                    self.records.coef[i * p + j] = NAN
        cnp.PyArray_CLEARFLAGS(self.coef, cnp.NPY_ARRAY_WRITEABLE)
        return self.coef

    @property
    def has_pending(self):
        return memchr(self.records.routes, LSQ_PENDING, self.count) != NULL

    @property
    def has_own_scalings(self):
        """Whether any member was fitted alone."""
        cdef Py_ssize_t i
        for i in range(self.count):
            if self.records.routes[i] == LSQ_ALONE and not self.records.status[i]:
                return True
        return False

    def complete(self, shared):
        """Fills in the records of failed and SHARED members, and gives `own`; or gives `shared`,
        the one record of the latter, if there are no others.
        """
        cdef const Records* records = &self.records
        cdef Py_ssize_t i, j, p = records.p, width = records.own_width, n_shared = 0
        cdef const double* common = NULL if shared is None else doubles(shared)
        cdef double* own
        for i in range(self.count if common != NULL else 0):
            n_shared += records.routes[i] == LSQ_SHARED
        if common != NULL and n_shared == self.count:
            return shared
        for i in range(self.count):
            own = records.own + i * width
            if n_shared and records.routes[i] == LSQ_SHARED:
                memcpy(own, common, width * sizeof(double))
            if records.status[i]:
                for j in range(p + 2):
                    records.sums[i * (p + 2) + j] = NAN
                for j in range(1, width):
                    own[j] = NAN if j < width - records.n_shifted else 0
        return self.own

    def all_scalings(self):
        """`scalings`, with the rows of the members that were not fitted alone filled in."""
        cdef const Records* records = &self.records
        cdef Py_ssize_t i, m = self.n_inputs, size = m * sizeof(double)
        cdef const double* offsets = self.scaling.offsets
        cdef double* rows = doubles(self.scalings)
        cdef double* row
        for i in range(self.count):
            if records.routes[i] == LSQ_ALONE and not records.status[i]:
                continue
            if records.n_shifted:
                offsets = records.own + (i + 1) * records.own_width - m
            row = rows + i * (3 + 3 * m)
            row[0], row[1], row[2] = self.basis, self.scaling.scales[m], self.scaling.root_scale
            memcpy(row + 3, self.scaling.scales, size)
            memcpy(row + 3 + m, offsets, size)
            memcpy(row + 3 + 2 * m, self.scaling.stretches, size)
        return self.scalings

    @property
    def weighted(self):
        return self.records.weighted

    def set_rules(self, Py_ssize_t fewest_rows, Py_ssize_t n_filling, bint is_last_resort):
        self.records.fewest_rows = max(fewest_rows, self.records.p)
        self.records.n_filling, self.records.is_last_resort = n_filling, is_last_resort


def unpack_triangles(cnp.ndarray own not None, Py_ssize_t start, Py_ssize_t p):
    """The upper triangles that lie at `start` in each record, along the last axis."""
    cdef Py_ssize_t member, i, j, axes = cnp.PyArray_NDIM(own) - 1
    cdef Py_ssize_t width = cnp.PyArray_DIM(own, axes), count = cnp.PyArray_SIZE(own) // width
    if start + p * (p + 1) // 2 > width:
        raise ValueError("the records hold no such triangle")
    roots = np.empty((<object>own).shape[:axes] + (p, p))
    cdef const double* records = doubles(own)
    cdef const double* row
    cdef double* out = doubles(roots)
    with nogil:
        for member in range(count):
            row = records + member * width + start
            for i in range(p):
                for j in range(p):
                    out[j] = row[j - i] if j >= i else 0
                out, row = out + p, row + p - i
    return roots


cdef void run_task(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    cdef Sharing* sharing = <Sharing*>argument
    cdef Py_ssize_t first = task * sharing.per_task
    if not interrupted(&sharing.watch, thread, sharing.task_cost):
        sharing.work(sharing.job, first, min(first + sharing.per_task, sharing.count),
                     sharing.scratch + thread * sharing.scratch_bytes,
                     &sharing.watch if thread == 0 else NULL)


cdef int share_out(Work work, void* job, Py_ssize_t count, double nanoseconds,
                   size_t scratch_bytes) except -1:
    """Do `count` items that take about this long in all. Scratch is aligned."""
    cdef int threads = max(1, min(<Py_ssize_t>threads_for(nanoseconds), count))
    cdef double n_tasks = max(max(FEWEST_TASKS, 8.0 * threads) if threads > 1 else 1,
                              nanoseconds / NANOSECONDS_PER_TASK)
    cdef Sharing sharing = Sharing(work, job, count, <Py_ssize_t>(count / n_tasks) + 1,
                                   nanoseconds / n_tasks, NULL, (scratch_bytes + 191) // 128 * 128,
                                   Watch(False, 0, 0))
    cdef cnp.ndarray scratch = new_array(1, threads * sharing.scratch_bytes // 8 + 8)
    sharing.scratch = arena_at(cnp.PyArray_DATA(scratch)).base
    with nogil:
        run_tasks(run_task, &sharing, (count + sharing.per_task - 1) // sharing.per_task, threads)
    return raise_if_interrupted(&sharing.watch)
