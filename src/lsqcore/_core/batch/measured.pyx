"""Refits many members, from their plain fits, for errors in x or for correlated noise.

A member's usable rows are copied as weighted terms and residuals. Those of a plane are moved to
their feet until that settles; correlated ones are divided by the factor of a band. Whatever is
doubtful is declined, and left to the single fit to settle or to explain.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, log, sqrt
from libc.string cimport memcmp, memcpy, memset

from lsqcore._core.batch.batch cimport doubles, share_out
from lsqcore._core.batch.fields cimport field_of, of
from lsqcore._core.batch.fitted cimport (
    Fitted, Member, enter_member, fitted_of, next_tile, plan_member, table_row,
)
from lsqcore._core.batch.members cimport Members
from lsqcore._core.linear.pairs cimport exact_sum
from lsqcore._core.linear.tile cimport CHEBYSHEV, Problem, Terms, Tile, weigh
from lsqcore._core.linear.triangle cimport (
    back_substitute, invert, triangle_at, triangle_ld, triangle_size,
)
from lsqcore._core.linear.units cimport count_expansions, expand_in_powers, to_user_units
from lsqcore._core.runtime.kernels cimport Kernels, Pair, Triangle, aligned
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, interrupted, take, take_bytes

import numpy as np

cnp.import_array()

cdef enum:
    LARGEST = 1 << 18  # values of a member, or of its band. More are work enough for a single fit.
    MOST_BAND_WORK = 1 << 23  # rows times the squared width
    MOST_STEPS = 50

# The least share of its squares that a term keeps beside the earlier ones, or a row of its noise.
cdef double LEAST_SHARE = 1e-8
# The square of the last step, in standard errors.
cdef double SETTLED = 1e-18
# How far mirrored correlations may differ, and how much whitening may stretch a random vector.
cdef double MOST_ASYMMETRY = 1e-8, MOST_GROWTH = 1e4

# The covariance matrix: dense blocks, or else compressed rows.
cdef struct Noise:
    const double* values
    const Py_ssize_t* starts  # NULL if it is dense
    const Py_ssize_t* columns
    const Py_ssize_t* places  # as in a NoiseMatrix, as are the roots
    const double* roots
    Py_ssize_t side

cdef struct Job:
    Fitted fitted
    const double* origins
    Py_ssize_t most_rows
    Noise noise
    Py_ssize_t n_inexact
    const Py_ssize_t* inexact  # inputs
    const double* sigma_x  # for each of those, a value for each of the table's rows
    double* coef
    double* beta
    double* root
    double* sums  # rss, tss and the logarithm of the correlations' determinant
    Py_ssize_t* n_steps  # 0 for a member that is declined

cdef struct Room:
    Member member
    Py_ssize_t p, n, ld
    Py_ssize_t* table_rows
    double* rows  # the terms, the residuals, and a spare column that starts as the weights
    double* step  # from the plain fit
    Triangle factor
    double* root
    Pair* pairs
    # For errors in x.
    double* tangent  # laid out like `rows`
    double* spreads  # the inexact terms' variances, as multiples of the target's
    # For correlated noise: L and D, with L[i, j] at i * width + j and 1 / D on its diagonal.
    double* band
    double* mirror
    Py_ssize_t* places  # those that the band is for
    size_t* positions  # of the matrix's rows among these, if `places` there agrees
    Py_ssize_t n_factored, width
    double log_determinant


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil:
    cdef Py_ssize_t n = job.most_rows, p = job.fitted.longest.design.n_terms
    cdef Py_ssize_t band = min(n * n, <Py_ssize_t>LARGEST) if job.noise.side else 0
    plan_member(&job.fitted, arena, &room.member)
    room.p, room.ld, room.n_factored = p, triangle_ld(n), 0
    room.table_rows = <Py_ssize_t*>take_bytes(arena, n * sizeof(Py_ssize_t))
    room.rows, room.step = take(arena, (p + 2) * room.ld), take(arena, p)
    room.factor = triangle_at(take(arena, triangle_size(p, 1)), p, 1)
    room.root = take(arena, p * room.factor.ld)
    room.pairs = <Pair*>take(arena, 2 * (p + count_expansions(&job.fitted.longest.design)))
    room.tangent = take(arena, (p + 2) * room.ld if job.n_inexact else 0)
    room.spreads = take(arena, job.n_inexact * room.ld)
    room.band, room.mirror = take(arena, band), take(arena, band)
    room.places = <Py_ssize_t*>take_bytes(arena, n * sizeof(Py_ssize_t))
    room.positions = <size_t*>take_bytes(arena, job.noise.side * sizeof(size_t))


cdef void copy_rows(const Job* job, Room* room) noexcept nogil:
    cdef Tile* tile = &room.member.tile
    cdef Py_ssize_t i, j, count, p = room.p
    cdef const double* column
    cdef double* out
    room.n = 0
    while next_tile(&room.member):
        weigh(&room.member.problem, tile)
        for j in range(p + 2):
            column = tile.terms + j * tile.ld if j <= p else tile.weights
            out, count = room.rows + j * room.ld + room.n, 0
            if tile.ones >= 0:
                memcpy(out, column, tile.run.count * sizeof(double))
            for i in range(tile.run.count if tile.ones < 0 else 0):
                out[count] = column[i]
                count += tile.keep[i] != 0
        count = room.n
        for i in range(tile.run.count):
            room.table_rows[count] = table_row(&job.fitted, &room.member, i)
            count += tile.keep[i] != 0
        room.n = count
    for j in range(p + 2):
        memset(room.rows + j * room.ld + room.n, 0, (aligned(room.n) - room.n) * sizeof(double))
    memset(room.step, 0, p * sizeof(double))


cdef double take_step(Room* room, double* rows) noexcept nogil:
    """Adds the solution of these rows, which it destroys. The squares that it explains, or -1."""
    cdef const Kernels* kernels = room.member.problem.kernels
    cdef Py_ssize_t j, ld = room.factor.ld
    cdef double* column = room.factor.r
    cdef double squares
    memset(room.factor.squares, 0, triangle_size(room.p, 1) * sizeof(double))
    kernels.factor.householder(rows, aligned(room.n), room.ld, &room.factor, NULL)
    for j in range(room.p):
        squares = kernels.factor.dot(column, column, ld)
        if not (1e-180 < squares < 1e180 and column[j] * column[j] > LEAST_SHARE * squares):
            return -1
        column += ld
    squares = kernels.factor.dot(column, column, ld)
    back_substitute(&room.factor, column)
    for j in range(room.p):
        room.step[j] += column[j]
    return squares if 1e-180 < room.factor.squares[0] < 1e180 else -1


cdef void find_spreads(const Job* job, Room* room) noexcept nogil:
    cdef const Problem* problem = &room.member.problem
    cdef const double* weights = room.rows + (room.p + 1) * room.ld
    cdef const double* sigma_x
    cdef Py_ssize_t i, j, k, rows = aligned(room.n)
    cdef double* spreads
    cdef double unit
    for k in range(job.n_inexact):
        j, sigma_x = job.inexact[k], job.sigma_x + k * job.fitted.layout.data.n_rows
        unit = problem.scaling.scales[j] / problem.scaling.scales[problem.data.n_inputs]
        unit *= problem.scaling.stretches[j] if problem.design.basis == CHEBYSHEV else 1
        unit /= problem.scaling.root_scale
        spreads = room.spreads + k * room.ld
        for i in range(room.n):
            spreads[i] = sigma_x[room.table_rows[i]] * unit
        memset(spreads + room.n, 0, (rows - room.n) * sizeof(double))
        problem.kernels.polynomial.multiply(1, spreads, spreads, NULL, rows, 0, spreads)
        problem.kernels.polynomial.multiply(1, spreads, weights, NULL, rows, 0, spreads)


cdef void move_to_feet(const Job* job, Room* room) noexcept nogil:
    """Sets the tangent problem. Each row's share of its variance that is y's goes beside it, and
    its residual times that share in the spare column of `rows`."""
    cdef const Kernels* kernels = room.member.problem.kernels
    cdef Py_ssize_t i, j, k, p = room.p, ld = room.ld, rows = aligned(room.n)
    cdef Py_ssize_t first = room.member.problem.design.has_constant
    cdef double* residuals = room.tangent + p * ld
    cdef double* shares = residuals + ld
    cdef double* pulls = room.rows + (p + 1) * ld
    cdef double* factors = room.root
    cdef const double* beta = of(job.fitted.beta, room.member.number)
    memcpy(residuals, room.rows + p * ld, rows * sizeof(double))
    for j in range(p):
        memcpy(room.tangent + j * ld, room.rows + j * ld, rows * sizeof(double))
        factors[j] = -room.step[j]
    kernels.factor.combine(room.rows, p, rows, ld, factors, residuals)
    for k in range(job.n_inexact):
        j = first + job.inexact[k]
        factors[k] = (beta[j] + room.step[j]) * (beta[j] + room.step[j])
    kernels.load.fill(1, rows, shares)
    kernels.factor.combine(room.spreads, job.n_inexact, rows, ld, factors, shares)
    for i in range(rows):
        shares[i] = 1 / shares[i]
    kernels.polynomial.multiply(1, residuals, shares, NULL, rows, 0, pulls)
    for k in range(job.n_inexact):
        j = first + job.inexact[k]
        kernels.polynomial.multiply(-(beta[j] + room.step[j]), room.spreads + k * ld, pulls,
                                    room.tangent + j * ld, rows, 0, room.tangent + j * ld)
        kernels.polynomial.multiply(-1, room.tangent + j * ld, NULL, NULL, rows, 0,
                                    room.tangent + j * ld)
    kernels.load.roots(shares, rows, shares)
    kernels.load.scale_rows(room.tangent, p + 1, rows, ld, shares)


cdef bint is_minimum(const Job* job, Room* room) noexcept nogil:
    """Whether the curvature that the tangent problem lacks is surely less than what it has."""
    cdef const Kernels* kernels = room.member.problem.kernels
    cdef Py_ssize_t k, rows = aligned(room.n), ld = room.factor.ld
    cdef double* pulls = room.rows + (room.p + 1) * room.ld
    cdef const double* root
    cdef double lacking = 0
    kernels.polynomial.multiply(1, pulls, pulls, NULL, rows, 0, pulls)
    for k in range(job.n_inexact):
        root = room.root + (room.member.problem.design.has_constant + job.inexact[k]) * ld
        lacking += (kernels.factor.dot(pulls, room.spreads + k * room.ld, rows)
                    * kernels.factor.dot(root, root, ld))
    return lacking < 0.25


cdef Py_ssize_t fit_orthogonal(const Job* job, Room* room) noexcept nogil:
    """Gauss-Newton steps, each of which must lower the distances. How many, or 0."""
    cdef Py_ssize_t n_steps
    cdef double explained, before = INFINITY
    find_spreads(job, room)
    for n_steps in range(1, MOST_STEPS):
        move_to_feet(job, room)
        explained = take_step(room, room.tangent)
        if not (0 <= explained and explained + room.factor.squares[0] < before * (1 + 1e-12)):
            return 0
        before = explained + room.factor.squares[0]
        if explained * room.n < SETTLED * before:
            invert(room.member.problem.kernels.factor, &room.factor, room.root)
            return n_steps if is_minimum(job, room) else 0
    return 0


cdef Py_ssize_t read_band(const Noise* noise, Room* room, bint stores) noexcept nogil:
    """How far the member's correlations reach. If it `stores` them, that must be its width."""
    cdef const Py_ssize_t* places = room.places
    cdef Py_ssize_t i, j, entry, width = 0, block = places[0] - places[0] % noise.side
    cdef bint is_dense = noise.starts == NULL
    cdef double value
    for i in range(room.n):
        for entry in range(0 if is_dense else noise.starts[places[i]],
                           room.n if is_dense else noise.starts[places[i] + 1]):
            if is_dense:
                j, value = entry, noise.values[places[i] * noise.side + places[entry] - block]
            else:
                j, value = room.positions[noise.columns[entry]], noise.values[entry]
                if not (0 <= j < room.n and places[j] == noise.columns[entry]):
                    continue
            if value == 0:
                continue
            width = max(width, max(i - j, j - i))
            if stores:
                value /= noise.roots[places[i]] * noise.roots[places[j]]
                if j <= i:
                    room.band[(i + 1) * room.width + j] = value
                if j >= i:
                    room.mirror[(j + 1) * room.width + i] = value
    return width


cdef bint factor_band(const Noise* noise, Room* room) noexcept nogil:
    cdef Py_ssize_t i, j, k, first, width, n = room.n
    cdef double total, determinant = 1
    cdef double* row
    cdef double* scaled  # the row of L @ D
    for i in range(n if noise.starts != NULL else 0):
        room.positions[room.places[i]] = i
    room.width = width = read_band(noise, room, False)
    if n * (width + 1) > LARGEST or n * width * width > MOST_BAND_WORK:
        return False
    memset(room.band, 0, n * (width + 1) * sizeof(double))
    memset(room.mirror, 0, n * (width + 1) * sizeof(double))
    read_band(noise, room, True)
    room.log_determinant = 0
    for i in range(n):
        first = max(i - width, 0)
        row, scaled = room.band + (i + 1) * width, room.mirror + (i + 1) * width
        for j in range(first, i + 1):
            if not fabs(row[j] - scaled[j]) <= MOST_ASYMMETRY:
                return False
            total = (row[j] + scaled[j]) / 2
            for k in range(first, j):
                total -= scaled[k] * room.band[(j + 1) * width + k]
            scaled[j] = total
            row[j] = total * room.band[(j + 1) * width + j] if j < i else 1 / total
        if not scaled[i] > LEAST_SHARE:
            return False
        determinant *= scaled[i]
        if determinant < 1e-200 or i == n - 1:
            room.log_determinant, determinant = room.log_determinant + log(determinant), 1
    return True


cdef bint whiten(Room* room) noexcept nogil:
    """False if a probe shows that the correlations are close to singular."""
    cdef const Kernels* kernels = room.member.problem.kernels
    cdef Py_ssize_t i, j, k, first, width = room.width, rows = aligned(room.n)
    cdef double* probe = room.rows + (room.p + 1) * room.ld
    cdef double* roots = room.mirror
    cdef double* column
    cdef const double* row
    cdef double total
    for i in range(room.n):
        row, first = room.band + (i + 1) * width, max(i - width, 0)
        probe[i] = ((<size_t>(i + 1) * (i + 1) * 2654435761U >> 16) & 0xFFFF) / 32767.5 - 1
        for j in range(room.p + 2):
            column = room.rows + j * room.ld
            total = column[i]
            for k in range(first, i):
                total -= row[k] * column[k]
            column[i] = total
        roots[i] = sqrt(row[i])
    memset(roots + room.n, 0, (rows - room.n) * sizeof(double))
    kernels.load.scale_rows(room.rows, room.p + 2, rows, room.ld, roots)
    return kernels.factor.dot(probe, probe, rows) < MOST_GROWTH * room.n


cdef bint fit_correlated(const Job* job, Room* room) noexcept nogil:
    """The members of a stack often have the same matrix, which is then factored once."""
    cdef Py_ssize_t i
    cdef size_t size = room.n * sizeof(Py_ssize_t)
    for i in range(room.n):
        room.table_rows[i] = job.noise.places[room.table_rows[i]]
    if room.n != room.n_factored or memcmp(room.places, room.table_rows, size):
        memcpy(room.places, room.table_rows, size)
        room.n_factored = room.n * factor_band(&job.noise, room)
    if not (room.n_factored and whiten(room) and take_step(room, room.rows) >= 0):
        return False
    invert(room.member.problem.kernels.factor, &room.factor, room.root)
    return True


cdef bint report(const Job* job, Room* room) noexcept nogil:
    cdef const Problem* problem = &room.member.problem
    cdef Py_ssize_t i, j, p = room.p, member = room.member.number, ld = room.factor.ld
    cdef double* beta = job.beta + member * p
    cdef double* sums = job.sums + 3 * member
    cdef double explained
    for j in range(p):
        room.pairs[j] = exact_sum(of(job.fitted.beta, member)[j], room.step[j])
        beta[j] = room.pairs[j].high
        memcpy(job.root + (member * p + j) * p, room.root + j * ld, p * sizeof(double))
    sums[0] = sums[1] = room.factor.squares[0]
    sums[2] = room.log_determinant if job.noise.side else 0
    for i in range(problem.design.has_constant, p):
        explained = 0
        for j in range(i, p):
            explained += room.factor.r[j * ld + i] * beta[j]
        sums[1] += explained * explained
    expand_in_powers(&problem.design, &problem.scaling, job.origins, room.pairs + p)
    return to_user_units(&problem.design, &problem.scaling, room.pairs + p, room.pairs,
                         problem.scaling.scales[problem.data.n_inputs], job.coef + member * p)


cdef void refit_some(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                     Watch* watch) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef Arena arena = arena_at(scratch)
    cdef Py_ssize_t member, n_steps
    cdef Room room
    plan(job, &arena, &room)
    for member in range(first, stop):
        if of(job.fitted.status, member)[0] != 0 or interrupted(watch, 0, 10_000):
            continue
        enter_member(&job.fitted, member, &room.member)
        if room.member.problem.data.n_rows > job.most_rows:
            continue
        copy_rows(job, &room)
        if room.n > room.p:
            n_steps = fit_orthogonal(job, &room) if job.n_inexact else fit_correlated(job, &room)
            job.n_steps[member] = n_steps if n_steps and report(job, &room) else 0


cdef tuple refit(Job* job, Members members, Terms terms, plain):
    cdef Py_ssize_t member, p = terms.design.n_terms, count = members.count, n_fitted = 0
    cdef Arena arena = Arena(NULL, 0)
    cdef Room measured
    owners = []
    job.fitted = fitted_of(members, terms, plain, owners)
    job.origins = field_of(plain.origins, (), (terms.design.n_inputs,), owners).first
    job.most_rows = min(members.most_rows, LARGEST // (p + 2))
    coef, beta, root, sums = found = (
        np.empty((count, p)), np.empty((count, p)), np.empty((count, p, p)), np.empty((count, 3))
    )
    for part in found:
        part.fill(np.nan)
    job.coef, job.beta = doubles(coef), doubles(beta)
    job.root, job.sums = doubles(root), doubles(sums)
    n_steps = np.zeros(count, np.intp)
    job.n_steps = <Py_ssize_t*>cnp.PyArray_DATA(n_steps)
    plan(job, &arena, &measured)
    for member in range(count):
        n_fitted += of(job.fitted.status, member)[0] == 0
    share_out(refit_some, job, count, n_fitted * (1000 + job.most_rows * (20.0 + p * p)),
              arena.used)
    return *found, n_steps


def refit_orthogonal(Members members not None, Terms terms not None, plain,
                     const Py_ssize_t[::1] inexact not None, const double[:, ::1] sigma_x not None):
    """For terms that are linear in the inputs: coef, beta, root, sums and n_steps, as in a Job."""
    cdef Job job
    memset(&job, 0, sizeof(Job))
    if not inexact.shape[0] == sigma_x.shape[0] > 0 or sigma_x.shape[1] != members.table.n_rows:
        raise ValueError("the errors do not suit the members")
    job.n_inexact, job.inexact, job.sigma_x = inexact.shape[0], &inexact[0], &sigma_x[0, 0]
    return refit(&job, members, terms, plain)


def refit_correlated(Members members not None, Terms terms not None, plain,
                     const Py_ssize_t[::1] places not None, const double[::1] roots not None,
                     Py_ssize_t side, const double[::1] values not None,
                     const Py_ssize_t[::1] starts=None, const Py_ssize_t[::1] columns=None):
    """The same, for a NoiseMatrix that is dense, or has the `starts` of compressed rows."""
    cdef Job job
    memset(&job, 0, sizeof(Job))
    if places.shape[0] != members.table.n_rows:
        raise ValueError("the errors do not suit the members")
    job.noise = Noise(&values[0], NULL, NULL, &places[0], &roots[0], side)
    if starts is not None:
        job.noise.starts, job.noise.columns = &starts[0], &columns[0]
    return refit(&job, members, terms, plain)
