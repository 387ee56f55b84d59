# distutils: sources = csrc/kernels/spectrum.c
"""Singular values. LAPACK's SVD is slower, and its threads then spin and slow the next pass."""

cimport numpy as cnp

from lsqcore._core.elimination.arrays cimport new_bytes
from lsqcore._core.runtime.machine cimport (
    Watch, active_isa, arena_at, interrupted, raise_if_interrupted, run_tasks, threads_for,
)

from lsqcore._core.runtime import lapack

cnp.import_array()

cdef extern from "kernels/spectrum.h" nogil:
    enum:
        AT_ONCE "LSQ_VALUES_AT_ONCE"
        LARGEST_IN_LANES "LSQ_LARGEST_IN_LANES"

    ctypedef struct SpectrumKernels:
        double (*bidiagonalise)(const double*, ptrdiff_t, double*) noexcept nogil
        bint (*bisect)(const double*, ptrdiff_t, double, ptrdiff_t, double*) noexcept nogil
        bint (*rotate)(const double*, ptrdiff_t, ptrdiff_t, double*) noexcept nogil

    const SpectrumKernels* lsq_spectrum(int isa)

cdef Py_ssize_t LARGEST = 1000  # beyond it, LAPACK's blocks and threads pay
cdef double NANOSECONDS_PER_TASK = 50e3

cdef struct Stack:
    const double* matrices
    double* values
    Py_ssize_t count, n, span, room
    double* scratch  # `room` for each thread
    double nanoseconds  # for each matrix
    bint in_lanes, in_range
    Watch watch

cdef struct Bisection:
    Stack* stack
    const double* form
    double unit
    double* values


cdef void bisect(void* argument, Py_ssize_t part, int thread) noexcept nogil:
    cdef const Bisection* job = <Bisection*>argument
    if not lsq_spectrum(active_isa()).bisect(job.form, job.stack.n, job.unit, part * AT_ONCE,
                                             job.values):
        job.stack.in_range = False


cdef void find_values(void* argument, Py_ssize_t task, int thread) noexcept nogil:
    cdef Stack* stack = <Stack*>argument
    cdef const SpectrumKernels* kernels = lsq_spectrum(active_isa())
    cdef Py_ssize_t i, n = stack.n, first = task * stack.span
    cdef Py_ssize_t stop = min(first + stack.span, stack.count)
    cdef double* form = stack.scratch + thread * stack.room
    cdef Bisection job
    if not stack.in_range or interrupted(&stack.watch, thread, stack.span * stack.nanoseconds):
        return
    if stack.in_lanes and kernels.rotate(stack.matrices + first * n * n, stop - first, n,
                                         stack.values + first * n):
        return
    for i in range(first, stop):
        job = Bisection(stack, form, kernels.bidiagonalise(stack.matrices + i * n * n, n, form),
                        stack.values + i * n)
        if job.unit == 0:
            stack.in_range = False
            return
        run_tasks(bisect, &job, (n + AT_ONCE - 1) // AT_ONCE,
                  threads_for(10.0 * n * n) if stack.count == 1 else 1)


def singular_values(squares):
    """Those of each finite square matrix, largest first."""
    cdef cnp.ndarray a = cnp.PyArray_FROM_OTF(squares, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_CARRAY_RO)
    cdef int threads, ndim = cnp.PyArray_NDIM(a) - 1
    cdef Py_ssize_t n = cnp.PyArray_DIM(a, ndim)
    cdef Stack stack
    if not 0 < n <= LARGEST:
        return lapack.svd(a, compute_uv=False)
    cdef cnp.ndarray values = cnp.PyArray_EMPTY(ndim, cnp.PyArray_DIMS(a), cnp.NPY_DOUBLE, False)
    stack.matrices, stack.values = <double*>cnp.PyArray_DATA(a), <double*>cnp.PyArray_DATA(values)
    stack.count, stack.n, stack.room = cnp.PyArray_SIZE(values) // n, n, (n // 8 + 2) * (n + 9) * 8
    stack.in_lanes = n <= 4 or n <= LARGEST_IN_LANES and stack.count >= 4
    stack.nanoseconds = 10.0 * n * n if stack.in_lanes else n * (300 + 0.1 * n * n)
    stack.span = (1 + <Py_ssize_t>(NANOSECONDS_PER_TASK / stack.nanoseconds))
    stack.in_range, stack.watch = True, Watch(False, 0, 0)
    threads = max(1, min(<Py_ssize_t>threads_for(stack.count * stack.nanoseconds), stack.count))
    memory = new_bytes(threads * stack.room * sizeof(double) + 63)
    stack.scratch = <double*>arena_at(cnp.PyArray_DATA(memory)).base
    with nogil:
        run_tasks(find_values, &stack, (stack.count + stack.span - 1) // stack.span, threads)
    raise_if_interrupted(&stack.watch)
    return values if stack.in_range else lapack.svd(a, compute_uv=False)
