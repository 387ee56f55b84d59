# distutils: sources = csrc/dispatch.c csrc/threads.c
"""The kernel set in use, threads and Ctrl-C."""

import os

from lsqcore._core.runtime.libgomp_limit cimport thread_limit


cdef extern from "dispatch.h" nogil:
    bint lsq_isa_supported(int isa)

cdef extern from "threads.h" nogil:
    ctypedef void (*lsq_task)(void* job, ptrdiff_t index, int thread) noexcept nogil
    void lsq_threads_init()
    int lsq_allowance()
    void lsq_run_tasks(lsq_task task, void* job, ptrdiff_t n_tasks, int n_threads)
    double lsq_seconds()

# Waking a thread and waiting for it must cost little beside its share of the job.
cdef double NANOSECONDS_PER_THREAD = 50e3
cdef double NANOSECONDS_PER_CLOCK_READ = 1e6
# Taking the GIL can cost a whole switch interval (5 ms), so do it rarely.
cdef double SECONDS_PER_SIGNAL_CHECK = 0.1

KERNEL_SETS = ("baseline", "avx2", "avx512", "neon")  # in the order of dispatch.h
cdef int isa = 0


def supported_kernel_sets():
    """The kernel sets that this CPU runs, the best last."""
    return [name for code, name in enumerate(KERNEL_SETS) if lsq_isa_supported(code)]


def kernel_set():
    return KERNEL_SETS[isa]


def use_kernel_set(name):
    """Switch kernels. Not safe while another thread computes."""
    global isa
    supported = supported_kernel_sets()
    if name not in supported:
        raise ValueError(f"LSQCORE_SIMD is {name!r}, but this CPU runs only {', '.join(supported)}")
    isa = KERNEL_SETS.index(name)


def max_threads():
    return thread_limit()


cdef int active_isa() noexcept nogil:
    return isa


cdef int threads_for(double nanoseconds) noexcept nogil:
    """How many threads suit a job that one thread would finish in about this time."""
    if nanoseconds < 2 * NANOSECONDS_PER_THREAD:
        return 1
    cdef double most = lsq_allowance() or thread_limit()
    return <int>min(most, nanoseconds / NANOSECONDS_PER_THREAD)


cdef void run_tasks(Task task, void* job, Py_ssize_t n_tasks, int n_threads) noexcept nogil:
    """Run task(job, index, thread) for each index, in any order. The caller is thread 0."""
    lsq_run_tasks(<lsq_task>task, job, n_tasks, n_threads)


cdef bint interrupted(Watch* watch, int thread, double nanoseconds) noexcept nogil:
    """Report about this much work done, and learn whether to give up."""
    cdef double now
    if watch == NULL:
        return False
    if thread != 0 or watch.stopped:
        return watch.stopped
    watch.unchecked_work += nanoseconds
    if watch.unchecked_work < NANOSECONDS_PER_CLOCK_READ:
        return False
    watch.unchecked_work = 0
    now = lsq_seconds()
    if watch.next_check == 0:
        watch.next_check = now + SECONDS_PER_SIGNAL_CHECK
    elif now >= watch.next_check:
        watch.next_check = now + SECONDS_PER_SIGNAL_CHECK
        with gil:
            watch.stopped = check_signals() != 0
    return watch.stopped


cdef extern from "Python.h":
    # Declared without `except`, so that the exception stays pending while the job unwinds.
    int check_signals "PyErr_CheckSignals"() noexcept


cdef int raise_if_interrupted(const Watch* watch) except -1:
    """Raise what the signal handler raised. Call it first after taking the GIL back."""
    return -1 if watch.stopped else 0


lsq_threads_init()
use_kernel_set(os.environ.get("LSQCORE_SIMD") or supported_kernel_sets().pop())
