# SplitMix64: one word of state, so that every tree or node can have a stream of its own.

from libc.stdint cimport uint64_t


cdef inline uint64_t scramble(uint64_t z) noexcept nogil:
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL
    return z ^ (z >> 31)


cdef inline uint64_t next_word(uint64_t* state) noexcept nogil:
    state[0] += 0x9e3779b97f4a7c15ULL
    return scramble(state[0])


cdef inline double next_fraction(uint64_t* state) noexcept nogil:
    """Uniform in [0, 1)."""
    return <long long>(next_word(state) >> 11) * (1.0 / 9007199254740992.0)


cdef inline Py_ssize_t next_below(uint64_t* state, Py_ssize_t limit) noexcept nogil:
    return <Py_ssize_t>(next_fraction(state) * limit)
