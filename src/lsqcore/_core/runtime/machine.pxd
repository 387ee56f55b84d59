# What every algorithm shares: the kernel set in use, threads, Ctrl-C and scratch memory.

ctypedef void (*Task)(void* job, Py_ssize_t index, int thread) noexcept nogil

# Lets a long job notice Ctrl-C. Start it zeroed; a NULL watch never takes the GIL.
cdef struct Watch:
    bint stopped  # a signal handler raised, and its exception is pending
    double unchecked_work
    double next_check

# Carves arrays out of one block. With a NULL base it only measures.
cdef struct Arena:
    char* base
    size_t used

cdef int active_isa() noexcept nogil
cdef int threads_for(double nanoseconds) noexcept nogil
cdef void run_tasks(Task task, void* job, Py_ssize_t n_tasks, int n_threads) noexcept nogil
cdef bint interrupted(Watch* watch, int thread, double nanoseconds) noexcept nogil
cdef int raise_if_interrupted(const Watch* watch) except -1


cdef inline void* take_bytes(Arena* arena, size_t size) noexcept nogil:
    """The next `size` bytes, on a cache line of their own if the base is on one."""
    cdef size_t start = arena.used
    arena.used += (size + 63) & ~(<size_t>63)
    return arena.base + start if arena.base != NULL else NULL


cdef inline double* take(Arena* arena, size_t count) noexcept nogil:
    return <double*>take_bytes(arena, count * sizeof(double))


cdef inline Arena arena_at(void* memory) noexcept nogil:
    """An arena in `memory`, which needs 63 bytes more than was measured."""
    return Arena(<char*>((<size_t>memory + 63) & ~(<size_t>63)), 0)
