# A matrix held by columns, dense or sparse, that solvers multiply by again and again.

cimport numpy as cnp
from libc.stddef cimport ptrdiff_t

from lsqcore._core.runtime.kernels cimport Triangle
from lsqcore._core.runtime.machine cimport Watch


cdef extern from "kernels/iterative/vectors.h" nogil:
    ctypedef struct VectorKernels "lsq_vector_kernels":
        double (*dot)(const double* a, const double* b, ptrdiff_t n) noexcept nogil
        void (*add)(const double* a, double factor, ptrdiff_t n, double* out) noexcept nogil
        double (*add_and_dot)(const double* a, double factor, ptrdiff_t n, double* out,
                              const double* b) noexcept nogil
        void (*rotate)(double* a, double* b, ptrdiff_t n, double cosine, double sine) noexcept nogil
        void (*dots)(const double* a, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t ld,
                     const double* x, double* out) noexcept nogil
        void (*multiply)(const double* a, ptrdiff_t rows, ptrdiff_t inner, ptrdiff_t ld,
                         const double* b, ptrdiff_t columns, double* out) noexcept nogil
        double (*held_out)(const double* residual, const double* more_residual,
                           const double* slack, const double* more_slack,
                           ptrdiff_t rows) noexcept nogil
        void (*add_errors)(const double* rows, ptrdiff_t width, const ptrdiff_t* order,
                           ptrdiff_t count, ptrdiff_t known, const double* w, int has_targets,
                           double factor, const double* drift, double* out) noexcept nogil


# A sparse column stands for its stored values minus means[j] * roots, which centres it. So that
# an update stays sparse, a vector over the rows has one more entry: how much of `roots` it lacks.
cdef struct Columns:
    const VectorKernels* kernels
    Py_ssize_t n_rows, n_columns
    const double* values
    const Py_ssize_t* starts  # NULL if dense
    const int* rows
    const double* roots
    const double* means
    const double* sums  # each stored column's product with `roots`
    double weight_sum  # roots @ roots
    bint is_upper  # dense, and zero below the diagonal
    double column_cost  # rough nanoseconds for one column's product


cdef class Matrix:
    cdef Columns columns
    cdef object owners


cdef cnp.ndarray contiguous(values, Py_ssize_t length)
cdef const VectorKernels* vector_kernels() noexcept nogil
cdef void subtract_product(const Columns* a, const double* b, const double* w,
                           double* out) noexcept nogil
cdef void transposed_product(const Columns* a, const double* r, double* out) noexcept nogil
cdef bint fold_columns(const Columns* a, const Py_ssize_t* chosen, const double* targets,
                       Triangle* factor, Watch* watch) noexcept nogil


cdef inline double* doubles(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


cdef inline Py_ssize_t height(const Columns* a, Py_ssize_t j) noexcept nogil:
    """How many rows of a dense column to read. Whole vectors keep stores and loads in step."""
    return min(a.n_rows, (j | 7) + 1) if a.is_upper else a.n_rows


cdef inline double dot_column(const Columns* a, Py_ssize_t j, const double* r) noexcept nogil:
    """a[:, j] @ r. If `a` is sparse, r must be centred."""
    cdef Py_ssize_t i
    cdef double total = 0
    if a.starts == NULL:
        return a.kernels.dot(a.values + j * a.n_rows, r, height(a, j))
    for i in range(a.starts[j], a.starts[j + 1]):
        total += a.values[i] * r[a.rows[i]]
    return total + r[a.n_rows] * a.sums[j]


cdef inline void add_column(const Columns* a, Py_ssize_t j, double factor,
                            double* r) noexcept nogil:
    # r += factor * a[:, j]
    cdef Py_ssize_t i
    if a.starts == NULL:
        a.kernels.add(a.values + j * a.n_rows, factor, height(a, j), r)
        return
    for i in range(a.starts[j], a.starts[j + 1]):
        r[a.rows[i]] += factor * a.values[i]
    r[a.n_rows] -= factor * a.means[j]


cdef inline double add_then_dot(const Columns* a, Py_ssize_t j, double factor, double* r,
                                Py_ssize_t later) noexcept nogil:
    """add_column, and then dot_column for a column further right."""
    if factor != 0 and a.starts == NULL:
        return a.kernels.add_and_dot(a.values + j * a.n_rows, factor, height(a, later), r,
                                     a.values + later * a.n_rows)
    if factor != 0:
        add_column(a, j, factor, r)
    return dot_column(a, later, r)


cdef inline void settle(const Columns* a, double* r) noexcept nogil:
    """Add what the last entry says is lacking, which is whatever centres the vector."""
    if r[a.n_rows] != 0:
        a.kernels.add(a.roots, -a.kernels.dot(a.roots, r, a.n_rows) / a.weight_sum, a.n_rows, r)
        r[a.n_rows] = 0
