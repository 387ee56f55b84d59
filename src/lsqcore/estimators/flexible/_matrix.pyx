"""Checks a matrix in place."""

from cython cimport floating
from libc.math cimport INFINITY, fabs

from lsqcore._core.runtime.machine cimport run_tasks, threads_for

cnp.import_array()

cdef struct Job:
    Matrix X  # rearranged to make the inner loop the contiguous one
    bint allow_nan, found
    int n_tasks


cdef inline bint is_bad(double x, bint allow_nan) noexcept nogil:
    return fabs(x) == INFINITY if allow_nan else not fabs(x) < INFINITY


cdef bint all_finite(const floating* values, Py_ssize_t n) noexcept nogil:
    cdef floating[16] sums
    cdef Py_ssize_t i, k
    for k in range(16):
        sums[k] = 0
    for i in range(n // 16):
        for k in range(16):
            sums[k] += 0 * values[16 * i + k]
    for i in range(n - n % 16, n):
        sums[0] += 0 * values[i]
    for k in range(1, 16):
        sums[0] += sums[k]
    return sums[0] == 0


cdef void check_part(void* context, Py_ssize_t task, int _thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Matrix X = job.X
    cdef Py_ssize_t top = 0, bottom = X.n_rows, left = 0, right = X.n_columns, i, j
    cdef bint allow_nan = job.allow_nan
    cdef const char* line
    if X.n_rows > X.n_columns:
        top, bottom = bottom * task // job.n_tasks, bottom * (task + 1) // job.n_tasks
    else:
        left, right = right * task // job.n_tasks, right * (task + 1) // job.n_tasks
    for i in range(top, bottom):
        line = X.data + i * X.row_stride + left * X.column_stride
        if X.single:
            if X.column_stride == sizeof(float) and all_finite(<const float*>line, right - left):
                continue
        elif X.column_stride == sizeof(double) and all_finite(<const double*>line, right - left):
            continue
        for j in range(left, right):
            if is_bad(entry(&X, i, j), allow_nan):
                job.found = True
                return


def first_non_finite(cnp.ndarray X not None, bint allow_nan):
    """The row and column of the first infinity, or of NaN unless that is allowed; or None."""
    cdef Matrix view
    cdef Py_ssize_t i, j
    view_matrix(X, &view)
    cdef Job job = Job(view, allow_nan, False, threads_for(0.3 * X.size))
    if X.flags.forc:
        view_matrix(X.ravel("K").reshape(1, -1), &job.X)
    elif abs(view.row_stride) < abs(view.column_stride):
        view_matrix(X.T, &job.X)
    with nogil:
        run_tasks(check_part, &job, job.n_tasks, job.n_tasks)
    if job.found:
        for i in range(view.n_rows):
            for j in range(view.n_columns):
                if is_bad(entry(&view, i, j), allow_nan):
                    return i, j
    return None
