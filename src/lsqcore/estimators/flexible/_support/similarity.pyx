# distutils: sources = csrc/kernels/flexible/support.c
"""Kernel values between many points and some centres, and SMO on a working set."""

import numpy as np

cimport numpy as cnp

from lsqcore._core.runtime.machine cimport (
    Watch, active_isa, arena_at, interrupted, raise_if_interrupted, run_tasks, threads_for,
)
from lsqcore.estimators.flexible._matrix cimport Matrix, copy_row, view_matrix

cnp.import_array()


cdef extern from "kernels/flexible/support.h" nogil:
    enum:
        PANEL "LSQ_PANEL"

    ctypedef struct Formula "lsq_similarity":
        int radial, degree
        double gamma, coef0
        ptrdiff_t n_features

    ctypedef struct Dual "lsq_dual":
        const double* matrix
        const double* bound
        double* beta
        double* gradient
        double* scratch
        ptrdiff_t n, stride
        double epsilon

    ctypedef struct Kernels "lsq_support_kernels":
        void expand(
            const Formula*, const double*, int, const double*, const double*, ptrdiff_t, double*
        ) noexcept nogil
        void tabulate(
            const Formula*, const double*, const double*, ptrdiff_t, double**, ptrdiff_t
        ) noexcept nogil
        void combine(
            double**, const double*, ptrdiff_t, ptrdiff_t, ptrdiff_t, double*
        ) noexcept nogil
        ptrdiff_t optimise(const Dual*, double, ptrdiff_t) noexcept nogil

    const Kernels* kernels "lsq_support"(int isa)

cdef enum:
    STRIPE = 512  # columns of stored rows that a thread combines at a time

cdef struct Job:
    const Formula* formula
    Matrix X
    const double* centres
    Py_ssize_t n_centres
    const double* coef
    double** rows  # if not NULL, the values are stored here and not summed
    double* out
    double* panels  # one for each thread
    double nanoseconds  # for each task
    Watch watch


cpdef Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    """The length of a stored row of n values."""
    return (n + PANEL - 1) // PANEL * PANEL


cdef void evaluate_panel(void* context, Py_ssize_t task, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t start = task * PANEL, count = min(job.X.n_rows - start, <Py_ssize_t>PANEL), i
    cdef double* panel = job.panels + thread * job.X.n_columns * PANEL
    if interrupted(&job.watch, thread, job.nanoseconds):
        return
    for i in range(PANEL):
        copy_row(&job.X, start + min(i, count - 1), panel + i, PANEL)
    if job.rows:
        kernels(active_isa()).tabulate(
            job.formula, panel, job.centres, job.n_centres, job.rows, start
        )
    else:
        kernels(active_isa()).expand(
            job.formula, panel, count, job.centres, job.coef, job.n_centres, job.out + start
        )


cdef void combine_stripe(void* context, Py_ssize_t task, int _thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t start = task * STRIPE, count = min(job.X.n_rows - start, <Py_ssize_t>STRIPE)
    kernels(active_isa()).combine(job.rows, job.coef, job.n_centres, start, count, job.out + start)


cdef size_t[::1] addresses(double[:, ::1] table, const Py_ssize_t[::1] slots):
    cdef size_t[::1] found = np.empty(slots.shape[0] + 1, np.uintp)
    cdef Py_ssize_t j
    for j in range(slots.shape[0]):
        if not 0 <= slots[j] < table.shape[0]:
            raise IndexError(f"the table has no row {slots[j]}")
        found[j] = <size_t>&table[slots[j], 0]
    return found


cdef class Similarity:
    """exp(-gamma |x - z|^2) if radial, else (gamma x.z + coef0)^degree."""

    cdef Formula formula

    def __init__(self, bint radial, double gamma, double coef0, int degree, Py_ssize_t n_features):
        if degree < 0 or n_features < 1 or not gamma >= 0:
            raise ValueError("the kernel's degree, gamma or number of features is impossible")
        self.formula = Formula(radial, degree, gamma, coef0, n_features)

    cdef int evaluate(self, Job* job, cnp.ndarray X, const double[:, ::1] centres) except -1:
        cdef Py_ssize_t p = self.formula.n_features
        view_matrix(X, &job.X)
        if not job.X.n_columns == centres.shape[1] == p:
            raise ValueError(f"the points and centres must have {p} features")
        if centres.shape[0] == 0:
            return 0
        cdef Py_ssize_t n_tasks = padded(job.X.n_rows) // PANEL
        job.formula, job.centres, job.n_centres = &self.formula, &centres[0, 0], centres.shape[0]
        job.nanoseconds = (job.n_centres + 16.0) * (p + 20) * 1.5
        job.watch = Watch(False, 0, 0)
        cdef int n_threads = threads_for(n_tasks * job.nanoseconds)
        cdef cnp.ndarray panels = np.empty(n_threads * p * PANEL + 8)
        job.panels = <double*>arena_at(cnp.PyArray_DATA(panels)).base
        with nogil:
            run_tasks(evaluate_panel, job, n_tasks, n_threads)
        return raise_if_interrupted(&job.watch)

    def expand(
        self, cnp.ndarray X not None, const double[:, ::1] centres not None,
        const double[::1] coef not None,
    ):
        """K(X, centres) @ coef, without storing K."""
        if coef.shape[0] != centres.shape[0]:
            raise ValueError("each centre needs one coefficient")
        cdef cnp.ndarray out = np.zeros(padded(len(X)))
        cdef Job job
        job.rows, job.out = NULL, <double*>cnp.PyArray_DATA(out)
        job.coef = &coef[0] if coef.shape[0] else NULL
        self.evaluate(&job, X, centres)
        return out[:len(X)]

    def tabulate(
        self, cnp.ndarray X not None, const double[:, ::1] centres not None,
        double[:, ::1] table not None, const Py_ssize_t[::1] slots not None,
    ):
        """table[slots] = K(centres, X). The padding repeats the last point."""
        if table.shape[1] < padded(len(X)) or slots.shape[0] != centres.shape[0]:
            raise ValueError("the table does not fit the points and centres")
        cdef size_t[::1] rows = addresses(table, slots)
        cdef Job job
        job.rows = <double**>&rows[0]
        self.evaluate(&job, X, centres)


def combine(
    double[:, ::1] table not None, const Py_ssize_t[::1] slots not None,
    const double[::1] coef not None,
):
    """coef @ table[slots], without a copy."""
    if table.shape[1] % PANEL or not 0 < slots.shape[0] == coef.shape[0]:
        raise ValueError("the table does not fit the coefficients")
    cdef size_t[::1] rows = addresses(table, slots)
    cdef cnp.ndarray out = np.zeros(table.shape[1])
    cdef Job job
    job.rows, job.coef, job.n_centres = <double**>&rows[0], &coef[0], coef.shape[0]
    job.X.n_rows, job.out = table.shape[1], <double*>cnp.PyArray_DATA(out)
    with nogil:
        run_tasks(
            combine_stripe, &job, (job.X.n_rows + STRIPE - 1) // STRIPE,
            threads_for(0.4 * job.X.n_rows * job.n_centres),
        )
    return out


def optimise(
    const double[:, ::1] matrix not None, beta, gradient, bound, double epsilon, double tolerance,
    Py_ssize_t max_steps,
):
    """SMO on the variables of a tabulated kernel matrix. Returns their values, and the steps."""
    cdef Py_ssize_t n = matrix.shape[0], n_steps
    if n == 0 or matrix.shape[1] != padded(n):
        raise ValueError("the kernel matrix must be square but for its padding")
    arrays = np.zeros((6, padded(n)))
    arrays[0, :n], arrays[1, :n], arrays[2, :n] = bound, beta, gradient
    cdef double[:, ::1] a = arrays
    cdef Dual dual = Dual(
        &matrix[0, 0], &a[0, 0], &a[1, 0], &a[2, 0], &a[3, 0], n, padded(n), epsilon
    )
    with nogil:
        n_steps = kernels(active_isa()).optimise(&dual, tolerance, max_steps)
    return arrays[1, :n], n_steps
