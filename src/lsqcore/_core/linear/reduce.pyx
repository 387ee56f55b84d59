"""The heavy pass: a Gram matrix, or Householder's factor at twice the work."""

from libc.string cimport memcpy

from lsqcore._core.runtime.kernels cimport FactorKernels, Tally
from lsqcore._core.linear.lines cimport count_moments, gram_from_moments, sum_moments, varying_input
from lsqcore._core.linear.products cimport (
    Combination, add_cross_products, combine, load_in_pieces, load_terms,
)
from lsqcore._core.linear.sweep cimport add_up_blocks, sweep
from lsqcore._core.linear.tile cimport COLUMNS, Tile, weigh
from lsqcore._core.linear.triangle cimport merge, triangle_at, triangle_ld, triangle_size
from lsqcore._core.runtime.machine cimport run_tasks, threads_for

cdef struct Pass:
    const double* guess
    int threads  # for the products within a tile

cdef struct Merging:
    Sweeper* sweeper
    const FactorKernels* kernels
    Py_ssize_t p, k, step


cdef inline bint has_moments(const Problem* problem) noexcept nogil:
    return problem.data.n_targets == 1 and varying_input(problem) >= 0


cdef Py_ssize_t reduction_sums(const Problem* problem) noexcept nogil:
    cdef Py_ssize_t size = triangle_size(problem.design.n_terms, problem.data.n_targets)
    return max(size, count_moments(&problem.design)) if has_moments(problem) else size


cdef double row_cost(const Problem* problem, Route route) noexcept nogil:
    """Rough nanoseconds, for sharing out work."""
    cdef double p = problem.design.n_terms, k = problem.data.n_targets
    if route == GRAM and has_moments(problem):
        return 0.8 + 0.3 * problem.design.degrees[varying_input(problem)]
    return (
        0.3 * (p + k) * (1 if problem.design.basis == COLUMNS else 2)
        + 0.02 * p * (p + 2 * k) * (1 if route == GRAM else 2.5)
    )


cdef inline Triangle fill(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                          const Pass* job) noexcept nogil:
    cdef Py_ssize_t p = problem.design.n_terms, k = problem.data.n_targets
    cdef Combination guessed = Combination(job.guess, k, triangle_ld(p), NULL, tile.targets,
                                           tile.ld)
    load_in_pieces(load_terms, problem, tile, tally, job.threads)
    if job.guess != NULL:
        combine(tile.terms, p, tile.rows, tile.ld, &guessed, job.threads)
    weigh(problem, tile)
    return triangle_at(sums, p, k)


cdef void add_gram(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                   void* job) noexcept nogil:
    cdef Triangle gram = fill(problem, tile, tally, sums, <Pass*>job)
    add_cross_products(problem, tile, &gram, (<Pass*>job).threads)


cdef void add_factor(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                     void* job) noexcept nogil:
    cdef Triangle factor = fill(problem, tile, tally, sums, <Pass*>job)
    problem.kernels.factor.householder(tile.terms, tile.rows, tile.ld, &factor, &tile.ahead)


cdef void merge_pair(void* argument, Py_ssize_t pair, int thread) noexcept nogil:
    cdef const Merging* job = <Merging*>argument
    cdef const Tile* tile = &job.sweeper.tiles[thread]
    cdef double* sums = job.sweeper.sums + 2 * pair * job.step * job.sweeper.stride
    cdef Triangle factor = triangle_at(sums, job.p, job.k)
    cdef Triangle other = triangle_at(sums + job.step * job.sweeper.stride, job.p, job.k)
    merge(job.kernels, &factor, &other, tile.terms, tile.capacity, tile.ld)


cdef void merge_blocks(Sweeper* sweeper, const Problem* problem, Py_ssize_t p,
                       Py_ssize_t k) noexcept nogil:
    """As add_up_blocks, for sums that are factors of p terms and k targets."""
    cdef Merging job = Merging(sweeper, problem.kernels.factor, p, k, 1)
    cdef Py_ssize_t pairs
    cdef int threads
    while job.step < sweeper.n_blocks:
        pairs = sweeper.n_blocks // (2 * job.step)
        threads = threads_for(pairs * p * row_cost(problem, HOUSEHOLDER))
        run_tasks(merge_pair, &job, pairs, min(threads, sweeper.most_threads))
        job.step *= 2


cdef bint reduce(Sweeper* sweeper, const Problem* problem, Route route, const double* guess,
                 Triangle* triangle, int threads) noexcept nogil:
    """The Gram matrix or the factor of [terms | targets + terms @ guess]. False on Ctrl-C.

    `guess` is NULL, or a vector for each target.
    """
    cdef Py_ssize_t size = triangle_size(triangle.p, triangle.k)
    cdef double cost = row_cost(problem, route)
    cdef Pass this = Pass(guess, threads)
    if route == GRAM and has_moments(problem):
        size = count_moments(&problem.design)
        if not sum_moments(sweeper, problem, guess, cost):
            return False
        add_up_blocks(sweeper, size)
        gram_from_moments(problem, sweeper.sums, triangle)
        return True
    if not sweep(sweeper, problem, add_gram if route == GRAM else add_factor, &this, size, cost):
        return False
    if route == GRAM:
        add_up_blocks(sweeper, size)
    else:
        merge_blocks(sweeper, problem, triangle.p, triangle.k)
    memcpy(triangle.squares, sweeper.sums, size * sizeof(double))
    return True
