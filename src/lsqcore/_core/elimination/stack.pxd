from lsqcore._core.elimination.kernels cimport LockstepKernels


# The kernel that takes `count` such systems one per lane, or NULL if they go one by one.
cdef const LockstepKernels* lockstep_for(
    Py_ssize_t n, Py_ssize_t n_rhs, Py_ssize_t count
) noexcept nogil
