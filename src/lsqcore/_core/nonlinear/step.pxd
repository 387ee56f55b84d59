from lsqcore._core.runtime.kernels cimport FactorKernels
from lsqcore._core.runtime.machine cimport Arena


# Triangles are [R | Q'b], by columns `ld` apart.
cdef struct Subproblem:
    const FactorKernels* kernels
    Py_ssize_t p, ld

    # The caller fills these: the triangle, the length (at most 1) of each column of A,
    # which variables may not move, and how far the others may. |b| is at most 1.
    double* system
    double* lengths
    bint* held
    double* low
    double* high

    # Set by prepare().
    double* newton_step
    double offset  # how much of b the free columns can explain
    double independence  # the least sine between a free column and those before it

    # Set by find_step().
    double* step
    double length
    double gain  # the fall in |A z - b|^2
    double damping

    double* free  # the system without the held variables
    double* newton  # that, without the dependent ones
    double* work
    double* tile
    double* vector

cdef void plan_subproblem(Subproblem* sub, Py_ssize_t p, Arena* arena) noexcept nogil
cdef void prepare(Subproblem* sub, double rank_tolerance) noexcept nogil
cdef void find_step(Subproblem* sub, double radius) noexcept nogil
cdef double length_of(const double* values, Py_ssize_t count) noexcept nogil
