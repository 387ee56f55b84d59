"""Checks a matrix in place."""

from libc.math cimport INFINITY, fabs

from lsqcore._core.runtime cimport run_tasks, threads_for

cnp.import_array()

cdef enum:
    N_TASKS = 64

cdef struct Job:
    Matrix X  # transposed if that makes the inner loop the contiguous one
    bint allow_nan, found


cdef inline bint is_bad(double x, bint allow_nan) noexcept nogil:
    return fabs(x) == INFINITY if allow_nan else not fabs(x) < INFINITY


cdef void check_part(void* context, Py_ssize_t task, int _thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Matrix X = job.X
    cdef Py_ssize_t top = 0, bottom = X.n_rows, left = 0, right = X.n_columns, i, j
    cdef bint allow_nan = job.allow_nan
    if X.n_rows > X.n_columns:
        top, bottom = bottom * task // N_TASKS, bottom * (task + 1) // N_TASKS
    else:
        left, right = right * task // N_TASKS, right * (task + 1) // N_TASKS
    for i in range(top, bottom):
        for j in range(left, right):
            if is_bad(entry(&X, i, j), allow_nan):
                job.found = True
                return


def first_non_finite(cnp.ndarray X not None, bint allow_nan):
    """The row and column of the first infinity, or of NaN unless that is allowed; or None."""
    cdef Matrix view
    cdef Py_ssize_t i, j
    view_matrix(X, &view)
    cdef Job job = Job(view, allow_nan, False)
    if abs(view.row_stride) < abs(view.column_stride):
        view_matrix(X.T, &job.X)
    with nogil:
        run_tasks(check_part, &job, N_TASKS, threads_for(0.5 * view.n_rows * view.n_columns))
    if job.found:
        for i in range(view.n_rows):
            for j in range(view.n_columns):
                if is_bad(entry(&view, i, j), allow_nan):
                    return i, j
    return None
