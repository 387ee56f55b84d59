"""From labels in any order to the rows of each group."""

cimport numpy as cnp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memcpy

from lsqcore._core.runtime.machine cimport run_tasks, threads_for

import os

import numpy as np

cnp.import_array()

ctypedef fused Code:
    int8_t
    int16_t
    int32_t
    int64_t

cdef enum:
    ROWS_PER_PLACE = 8  # each part of a sort has a place for every code, which its rows must repay
    GAP = 32  # after each part's places, so that threads share no cache line

cdef struct Sorting:
    const void* codes
    Py_ssize_t size, stride  # of a code, in bytes
    Py_ssize_t n_rows, n_parts, n_places
    int64_t lowest
    Py_ssize_t* places  # n_places for each part
    Py_ssize_t* index  # NULL only counts

# Unpredictable, so that no labels are slow every time. The results do not depend on it.
cdef uint64_t SEED = int.from_bytes(os.urandom(8), "little")


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 32)


cdef inline uint64_t hash_of(const char* item, Py_ssize_t size) noexcept nogil:
    cdef uint64_t state = SEED, word
    cdef Py_ssize_t i
    for i in range(size // 8):
        memcpy(&word, item + 8 * i, 8)
        state = mix(state, word)
    word = 0
    for i in range(size & ~7, size):
        word = word << 8 | <unsigned char>item[i]
    return mix(mix(state, word), SEED)


cdef inline Py_ssize_t* find_slot(Py_ssize_t* slots, Py_ssize_t n_slots, const char* distinct,
                                  const char* item, Py_ssize_t size) noexcept nogil:
    """The slot that holds the item's code plus one, or the empty one where it belongs."""
    cdef Py_ssize_t slot = hash_of(item, size) & (n_slots - 1)
    cdef const char* other
    while slots[slot]:
        other = distinct + (slots[slot] - 1) * size
        if (memcmp(other, item, 8) if size == 8 else memcmp(other, item, size)) == 0:
            break
        slot = (slot + 1) & (n_slots - 1)
    return slots + slot


def code_by_bytes(cnp.ndarray labels not None):
    """(codes, distinct) with labels = distinct[codes], for a vector of fixed-size plain items."""
    cdef Py_ssize_t i = 0, j, count = 0, n_slots = 1024, n = len(labels), size = labels.itemsize
    cdef Py_ssize_t stride = cnp.PyArray_STRIDE(labels, 0)
    cdef const char* items = cnp.PyArray_BYTES(labels)
    cdef Py_ssize_t* slot
    cdef char* seen
    cdef Py_ssize_t[::1] slots, out
    out = codes = np.empty(n, np.intp)
    distinct = labels[:0]
    while i < n:
        n_slots *= 4
        slots = np.zeros(n_slots, np.intp)
        distinct = np.concatenate([distinct, np.zeros(n_slots // 2 - count, labels.dtype)],
                                  dtype=labels.dtype)
        seen = cnp.PyArray_BYTES(distinct)
        with nogil:
            for j in range(count):
                find_slot(&slots[0], n_slots, seen, seen + j * size, size)[0] = j + 1
            while i < n and count < n_slots // 2:
                slot = find_slot(&slots[0], n_slots, seen, items + i * stride, size)
                if not slot[0]:
                    memcpy(seen + count * size, items + i * stride, size)
                    count += 1
                    slot[0] = count
                out[i] = slot[0] - 1
                i += 1
    return codes, distinct[:count]


def code_objects(labels):
    """The same for any hashable objects, with `distinct` as a list."""
    cdef dict seen = {}
    cdef Py_ssize_t i
    cdef Py_ssize_t[::1] out
    out = codes = np.empty(len(labels), np.intp)
    for i, label in enumerate(labels):
        code = seen.get(label)
        if code is None:
            code = seen[label] = len(seen)
        out[i] = code
    return codes, list(seen)


def count_codes(const Code[:] codes not None, int64_t lowest, Py_ssize_t n_codes):
    """How often each of lowest..lowest + n_codes occurs, and whether they come in order.

    Every code must be one of them.
    """
    cdef Py_ssize_t part, code, start, end = 0, n = codes.shape[0], size = sizeof(Code)
    cdef int threads = count_parts(n, n_codes)
    cdef Py_ssize_t n_places = n_codes + GAP * (threads > 1)
    cdef Py_ssize_t[::1] counts
    cdef Sorting job
    counts = found = np.zeros(threads * n_places, np.intp)
    with nogil:
        while end < n and (end == 0 or codes[end] > codes[end - 1]):
            start = end
            while end < n and codes[end] == codes[start]:
                end += 1
            counts[codes[start] - lowest] = end - start
        if end < n:
            job = Sorting(&codes[end], size, codes.strides[0], n - end, threads, n_places, lowest,
                          &counts[0], NULL)
            run_tasks(place_part, &job, threads, threads)
            for part in range(1, threads):
                for code in range(n_codes):
                    counts[code] += counts[part * n_places + code]
    return found[:n_codes] if threads > 1 else found, end == n


cdef int count_parts(Py_ssize_t n_rows, Py_ssize_t n_codes) noexcept nogil:
    return <int>min(threads_for(n_rows), 1 + n_rows // (ROWS_PER_PLACE * n_codes + 1))


cdef inline void place_rows(Sorting job, Py_ssize_t part, const Code* codes) noexcept nogil:
    cdef Py_ssize_t* places = job.places + part * job.n_places
    cdef Py_ssize_t i, code
    for i in range(part * job.n_rows // job.n_parts, (part + 1) * job.n_rows // job.n_parts):
        code = (<const Code*>(<const char*>codes + i * job.stride))[0] - job.lowest
        if job.index != NULL:
            job.index[places[code]] = i
        places[code] += 1


cdef void place_part(void* argument, Py_ssize_t part, int thread) noexcept nogil:
    cdef const Sorting* job = <Sorting*>argument
    if job.size == 1:
        place_rows(job[0], part, <const int8_t*>job.codes)
    elif job.size == 2:
        place_rows(job[0], part, <const int16_t*>job.codes)
    elif job.size == 4:
        place_rows(job[0], part, <const int32_t*>job.codes)
    else:
        place_rows(job[0], part, <const int64_t*>job.codes)


def sort_rows(const Code[:] codes not None, int64_t lowest, const Py_ssize_t[::1] starts not None):
    """The rows in order of their group. starts[code - lowest] says where a code's rows start."""
    cdef Py_ssize_t n = codes.shape[0], n_codes = starts.shape[0], size = sizeof(Code)
    cdef int threads = count_parts(n, n_codes)
    cdef Py_ssize_t n_places = n_codes + GAP * (threads > 1)
    cdef Py_ssize_t[::1] index = np.empty(n, np.intp)
    cdef Py_ssize_t[:, ::1] places = np.zeros((threads, n_places), np.intp)
    if n == 0:
        return index.base
    cdef Sorting job = Sorting(&codes[0], size, codes.strides[0], n, threads, n_places, lowest,
                               &places[0, 0], NULL)
    cdef Py_ssize_t part, code
    with nogil:
        # Each part's rows go after those of the parts before it, so the sort is stable.
        job.places += n_places
        run_tasks(place_part, &job, threads - 1, threads)
        for part in range(threads):
            for code in range(n_codes):
                places[part, code] += places[part - 1, code] if part else starts[code]
        job.places, job.index = &places[0, 0], &index[0]
        run_tasks(place_part, &job, threads, threads)
    return index.base
