"""The pseudo-inverse of a tall matrix of full rank, tile by tile.

inv(A.T @ A) @ A.T loses the square of the condition number. So an ill-conditioned A is first
written as Z @ U, where U is its triangle with a unit diagonal and Z has nearly orthogonal columns.
"""

from libc.string cimport memset

from lsqcore._core.elimination.blocked cimport (
    Factors,
    kernels,
    substitute_back,
    substitute_forward,
)
from lsqcore._core.elimination.kernels cimport DEPTH
from lsqcore._core.elimination.views cimport view
from lsqcore._core.runtime.kernels cimport FactorKernels, Tally, Triangle
from lsqcore._core.linear.sweep cimport add_up_blocks, sweep
from lsqcore._core.linear.tile cimport Problem, Tile, load_rows
from lsqcore._core.linear.triangle cimport cholesky, invert, triangle_at, triangle_size

cdef double DIRECT_CONDITION = 16

cdef struct Job:
    bint direct  # Z is A itself
    Factors unit  # U, and U.T below it
    double* minus_inverse  # of Z.T @ Z
    double* result


cdef void load_z(const Job* job, const Problem* problem, Tile* tile, Tally* tally) noexcept nogil:
    """A tile's columns are the rows of a row-major block of A.T = U.T @ Z.T."""
    load_rows(problem, tile, tally, True)
    if not job.direct:
        substitute_forward(&job.unit, view(tile.terms, job.unit.n, tile.rows, tile.ld), -1)


cdef void add_gram(
    const Problem* problem, Tile* tile, Tally* tally, double* sums, void* job
) noexcept nogil:
    cdef Triangle gram = triangle_at(sums, problem.design.n_terms, 0)
    load_z(<Job*>job, problem, tile, tally)
    problem.kernels.factor.cross(
        tile.terms, gram.p, tile.terms, gram.p, tile.rows, tile.ld, gram.r, gram.ld, True,
        &tile.ahead,
    )


cdef void invert_tile(
    const Problem* problem, Tile* tile, Tally* tally, double* sums, void* shared
) noexcept nogil:
    cdef const Job* job = <Job*>shared
    cdef Py_ssize_t n = job.unit.n, ld = job.unit.ld, count = tile.run.count, first = 0, i, j
    cdef double* block = tile.terms + tile.low  # where a precise tile keeps its low parts
    cdef double* out
    cdef double scale
    load_z(job, problem, tile, tally)
    memset(block, 0, n * tile.ld * sizeof(double))
    while first < n:
        kernels().subtract_product(
            block, tile.ld, job.minus_inverse + first, ld, tile.terms + first * tile.ld, tile.ld,
            n, tile.rows, min(n - first, <Py_ssize_t>DEPTH),
        )
        first += DEPTH
    if not job.direct:
        substitute_back(&job.unit, view(block, n, tile.rows, tile.ld))
    for i in range(n):
        out = job.result + i * problem.data.n_rows + tile.run.start
        scale = problem.scaling.scales[i]
        for j in range(count):
            out[j] = block[i * tile.ld + j] * scale


cdef bint pseudoinverse(Solver* solver, double* result, double* scratch) noexcept nogil:
    cdef const FactorKernels* vectors = solver.problem.kernels.factor
    cdef Py_ssize_t n = solver.triangle.p, ld = solver.triangle.ld, i, j, left
    cdef const double* r = solver.triangle.r
    cdef double* root = solver.results.root
    cdef double* unit = scratch + n * ld
    cdef Triangle gram = triangle_at(solver.sweeper.sums, n, 0)
    cdef Job job
    job.direct = solver.condition <= DIRECT_CONDITION
    job.minus_inverse, job.result = scratch, result
    job.unit = Factors(n=n, ld=ld, parts=1, lu=unit, swaps=NULL, loyalty=1, blas=False, triangle=0)
    if not job.direct:
        for j in range(n):
            for i in range(j + 1):
                unit[i * ld + j] = unit[j * ld + i] = r[j * ld + i] / r[i * ld + i]
        if not sweep(
            &solver.sweeper, &solver.problem, add_gram, &job, triangle_size(n, 0), n + 0.05 * n * n
        ):
            return False
        add_up_blocks(&solver.sweeper, triangle_size(n, 0))
        if not cholesky(vectors, &gram):
            return False
        invert(vectors, &gram, root)
    for i in range(n):
        left = i // 8 * 8  # the root is triangular, and the kernel takes whole groups
        for j in range(i + 1):
            job.minus_inverse[i * ld + j] = job.minus_inverse[j * ld + i] = -vectors.dot(
                root + i * ld + left, root + j * ld + left, ld - left
            )
    return sweep(&solver.sweeper, &solver.problem, invert_tile, &job, 0, n + 0.05 * n * n)
