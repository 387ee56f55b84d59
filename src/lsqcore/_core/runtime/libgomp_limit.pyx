# distutils: sources = csrc/limit.c
"""The limit on threads, where threadpoolctl finds it.

threadpoolctl takes any loaded file whose name starts with "libgomp", and which has OpenMP's two
functions for the limit, as a pool. Registering a controller instead would mean importing
threadpoolctl along with lsqcore.
"""

from lsqcore._core.runtime.cpus import default_threads


cdef extern from * nogil:
    """
    void lsq_set_default_limit(int n_threads);
    int lsq_limit(void);
    """
    void lsq_set_default_limit(int n_threads)
    int lsq_limit()


cdef int thread_limit() noexcept nogil:
    return lsq_limit()


lsq_set_default_limit(default_threads())
