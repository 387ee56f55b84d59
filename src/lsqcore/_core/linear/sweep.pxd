# One pass over a table, tile by tile, in fixed blocks that threads share out.

from lsqcore._core.runtime.kernels cimport Tally
from lsqcore._core.linear.tile cimport Problem, Tile
from lsqcore._core.runtime.machine cimport Arena, Watch


# Adds tile.run's rows to one block's `sums`. It loads the tile itself.
ctypedef void (*Visit)(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                       void* job) noexcept nogil

cdef struct Sweeper:
    Tile* tiles  # one for each thread
    Tally* tallies  # one for each block
    double* sums  # `stride` for each block
    Py_ssize_t stride, most_blocks
    int most_threads
    Watch* watch  # may be NULL
    Py_ssize_t n_blocks  # of the last sweep
    Tally tally  # of the last sweep

cdef void plan_sweeps(const Problem* problem, Py_ssize_t n_sums, double row_cost, int most_threads,
                      Watch* watch, Arena* arena, Sweeper* sweeper) noexcept nogil
cdef bint sweep(Sweeper* sweeper, const Problem* problem, Visit visit, void* job,
                Py_ssize_t n_sums, double row_cost) noexcept nogil
cdef void add_up_blocks(Sweeper* sweeper, Py_ssize_t n_sums) noexcept nogil
