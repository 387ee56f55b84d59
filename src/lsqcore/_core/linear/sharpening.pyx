"""Corrects a rough root: terms @ root is nearly orthonormal, so its Cholesky factor is accurate."""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport FactorKernels, Pair, Tally, Triangle
from lsqcore._core.linear.pairs cimport plus, times
from lsqcore._core.linear.products cimport (
    Upper, add_cross_products, load_in_pieces, load_terms, transform,
)
from lsqcore._core.linear.sweep cimport add_up_blocks, sweep
from lsqcore._core.linear.tile cimport COLUMNS, Tile, load_precisely, weigh
from lsqcore._core.linear.triangle cimport (
    cholesky, divide, invert, scaled_norm, triangle_at, triangle_size,
)

cdef enum:
    NEAR_ZERO = 16  # in spreads of a column

# Nearer than this to dependence, only Householder's factor can be trusted with the rank.
cdef double WORST_CONDITION = 1e13

cdef struct Pass:
    Upper root
    int threads


cdef void add_orthogonal_gram(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                              void* argument) noexcept nogil:
    cdef const Pass* job = <Pass*>argument
    cdef Triangle gram = triangle_at(sums, problem.design.n_terms, 0)
    if job.root.units == NULL:
        load_in_pieces(load_terms, problem, tile, tally, job.threads)
    else:
        load_in_pieces(load_precisely, problem, tile, tally, job.threads)
    transform(problem, tile, &job.root, job.threads)
    weigh(problem, tile)
    add_cross_products(problem, tile, &gram, job.threads)


cdef void add_shifted_rows(const double* shifts, double sign, double* root, Py_ssize_t rows,
                           Py_ssize_t columns, Py_ssize_t ld) noexcept nogil:
    """root[0] += sign * shifts @ root[1:], rounded once, since its terms can cancel."""
    cdef Py_ssize_t i, j
    cdef Pair total
    for j in range(columns):
        total = Pair(root[j], 0)
        for i in range(1, rows):
            if root[i * ld + j] != 0:
                total = plus(total, times(Pair(sign * shifts[i - 1], 0), Pair(root[i * ld + j], 0)))
        root[j] = total.high


cdef Upper as_upper(const Sharpening* job, Py_ssize_t p, Py_ssize_t ld) noexcept nogil:
    cdef double* sizes = job.scratch + ld
    cdef Py_ssize_t i, j
    if job.norms == NULL:
        return Upper(job.root, ld, NULL, NULL)
    memset(sizes, 0, ld * sizeof(double))
    for i in range(p):
        job.scratch[i] = 1 / job.norms[i]
        for j in range(i, p):
            sizes[j] += fabs(job.root[i * ld + j]) * job.norms[i]
    return Upper(job.root, ld, job.scratch, sizes)


cdef bint sharpen(Sweeper* sweeper, const Problem* problem, Sharpening* job) noexcept nogil:
    """Plain arithmetic leaves the errors of Householder's method, and double-double next to none.

    The user's intercept is a sum of the rows that can cancel, so that sum is corrected as a row.
    False on Ctrl-C.
    """
    cdef Py_ssize_t i, p = problem.design.n_terms, size = triangle_size(p, 0)
    cdef Triangle gram = triangle_at(sweeper.sums, p, 0)
    cdef Pass this = Pass(as_upper(job, p, gram.ld), job.threads)
    cdef bint is_shifted = problem.design.basis == COLUMNS and problem.design.centred
    for i in range(p - 1 if is_shifted else 0):
        # Far from zero, the row would lose more on its way there and back than it gains.
        is_shifted &= fabs(problem.scaling.offsets[i]) <= NEAR_ZERO and job.origins[i] == 0
    if not sweep(sweeper, problem, add_orthogonal_gram, &this, size, p + 0.04 * p * p):
        return False
    add_up_blocks(sweeper, size)
    job.succeeded = cholesky(problem.kernels.factor, &gram, job.threads)
    if job.succeeded:
        if is_shifted:
            add_shifted_rows(problem.scaling.offsets, -1, job.root, p, p, gram.ld)
        divide(problem.kernels.factor, &gram, job.root, job.threads)
        if is_shifted:
            add_shifted_rows(problem.scaling.offsets, 1, job.root, p, p, gram.ld)
    return True


cdef bint factor_with_ridge(const Problem* problem, const double* gram, Triangle* factor,
                            double ridge, Sharpening* job) noexcept nogil:
    """The factor and root of a Gram matrix whose diagonal is raised past its rounding errors.

    False if the small pivots are nothing but the ridge, as those of collinear columns are.
    """
    cdef Py_ssize_t j, p = factor.p, ld = factor.ld
    cdef bint are_graded = False
    memcpy(factor.squares, gram, triangle_size(p, factor.k) * sizeof(double))
    for j in range(problem.design.has_constant, p):
        factor.r[j * ld + j] *= 1 + ridge
    if not cholesky(problem.kernels.factor, factor, job.threads):
        return False
    for j in range(p):
        are_graded |= 1e4 * ridge < (factor.r[j * ld + j] / job.norms[j]) ** 2 < 1e-5
    if are_graded:
        invert(problem.kernels.factor, factor, job.root, job.threads)
    return are_graded


cdef bint sharpen_gram(Sweeper* sweeper, const Problem* problem, Triangle* factor, Sharpening* job,
                       double plain_limit, double* condition) noexcept nogil:
    """An accurate root, and its condition, straight after a Gram pass that lost digits.

    This is shifted Cholesky QR. All its work is matrix products, which threads can share even
    where the rows are too few to split. The factor stays rough. False on Ctrl-C.
    """
    cdef const FactorKernels* kernels = problem.kernels.factor
    cdef const double* norms = job.norms
    cdef double growth, ridge = 8 * DBL_EPSILON * sqrt(factor.p)
    job.succeeded = False
    if not condition[0] * sqrt(ridge) < 1:
        if not factor_with_ridge(problem, sweeper.sums, factor, ridge, job):
            return True
        condition[0] = 1 / sqrt(ridge)
    if condition[0] <= plain_limit:
        job.norms = NULL
    for _ in range(2):
        if not sharpen(sweeper, problem, job):
            return False
        if not job.succeeded:
            return True
        # The growth is the condition of terms @ root. Its square is what this pass lost.
        growth = scaled_norm(kernels, factor, job.root, norms, 0, job.scratch) / condition[0]
        condition[0] *= growth
        if not condition[0] < WORST_CONDITION:
            break
        if growth * growth <= max(100.0, condition[0] / 1000):
            return True
    job.succeeded = False
    return True
