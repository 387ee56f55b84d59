# One operation on every member of a stack.

from libc.stdint cimport int32_t

from lsqcore._core.elimination.arrays cimport Matrices
from lsqcore._core.elimination.blocked cimport Crew
from lsqcore._core.elimination.factoring cimport Factorization, Verdict
from lsqcore._core.elimination.householder cimport Reflectors
from lsqcore._core.elimination.kernels cimport LockstepKernels
from lsqcore._core.elimination.strided cimport Strided
from lsqcore._core.runtime.machine cimport Watch


cpdef enum Operation:
    SOLVE
    SOLVE_DEFINITE
    SOLVE_TRIANGULAR
    CHOLESKY
    QR
    DETERMINANT
    LOG_DETERMINANT

# What one thread works with.
cdef struct Worker:
    Factorization s
    Reflectors reflectors
    const char* factored  # the member of a in s, so that one that is broadcast is factored once
    Verdict factoring
    double* blocks
    double* lanes
    double* a_copy
    double* b_copy
    double* x_copy
    double* second_copy
    int32_t* doubtful
    Py_ssize_t failed  # the first member that failed, or the count
    Verdict failure

cdef struct Job:
    Operation operation
    int flags  # for an operation that uses one triangle of a
    Py_ssize_t count, m, n, parts  # a is (m, n)
    Py_ssize_t n_rhs  # or the columns of Q
    Matrices a, b  # a b without data is the identity
    Strided x, second  # one row for each member. The second result is the signs, or Q.
    Py_ssize_t x_size  # the doubles in a row of x
    bint fill_nan  # in place of a failure
    const LockstepKernels* lockstep  # NULL to go one by one
    Py_ssize_t batch, span  # members in one call of the kernel, and in one task
    double nanoseconds  # for each member
    int threads_per_member
    bint blas
    Watch watch
    Worker** workers


# A Task, for the members from index * job.span on.
cdef void run_span(void* job, Py_ssize_t index, int thread) noexcept nogil

# The kernel that takes `count` such members one per lane, or NULL if they go one by one.
cdef const LockstepKernels* lockstep_for(
    Operation operation, Py_ssize_t n, Py_ssize_t n_rhs, Py_ssize_t count
) noexcept nogil

# Any of the operations whose result is a matrix x with contiguous rows, on one member.
cdef Verdict solve_member(Worker* w, Operation operation, int flags, Strided a, Strided b,
                          Py_ssize_t n_rhs, Strided x, Crew crew) noexcept nogil
