from cpython.mem cimport PyMem_Calloc

from lsqcore._core.runtime.machine cimport Arena, arena_at


cdef inline void* allocate(Arena* arena) except NULL:
    """Backs a measured arena with zeroed memory, and returns what PyMem_Free takes."""
    cdef void* memory = PyMem_Calloc(arena.used + 63, 1)
    if memory == NULL:
        raise MemoryError(f"no room for {arena.used >> 20} MB of scratch")
    arena[0] = arena_at(memory)
    return memory
