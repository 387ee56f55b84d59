"""A product of Chebyshev polynomials is a sum of two, so a point costs O(degree), not O(p²)."""

from libc.stdlib cimport abs
from libc.string cimport memset

from lsqcore._core.kernels cimport MAX_DEGREE
from lsqcore._core.linear.tile cimport CHEBYSHEV, clear_unusable, load_rows


cdef int varying_input(const Problem* problem) noexcept nogil:
    """The only input that changes along a line, or -1 if this module does not apply."""
    cdef int i
    if problem.design.basis != CHEBYSHEV or problem.design.n_inputs > 2:
        return -1
    if problem.design.n_inputs == 1:
        return 0
    if problem.data.index == NULL and problem.data.blocks[0].columns == 1:
        for i in range(2):
            if problem.data.blocks[1 - i].values.row == 0:
                return i
    return -1


cdef inline int degree_across(const Design* design, int along) noexcept nogil:
    return design.degrees[1 - along] if design.n_inputs == 2 else 0


cdef inline int power_across(const Design* design, int along, Py_ssize_t term) noexcept nogil:
    return design.powers[2 * term + 1 - along] if design.n_inputs == 2 else 0


cdef inline int power_along(const Design* design, int along, Py_ssize_t term) noexcept nogil:
    return design.powers[design.n_inputs * term + along]


cdef void climb_across(const Problem* problem, const Tile* tile, int along, int degree,
                       double* ladder) noexcept nogil:
    """The Chebyshev polynomials of the input that is constant on this line."""
    cdef int k
    ladder[0] = 1
    if problem.design.n_inputs == 2:
        ladder[1] = tile.inputs[(1 - along) * tile.ld] * problem.frame.stretches[1 - along]
        ladder[0] += 0 * ladder[1]  # so that NaN spreads even at degree 0
    for k in range(2, degree + 1):
        ladder[k] = 2 * ladder[1] * ladder[k - 1] - ladder[k - 2]


cdef void add_on_line(const Problem* problem, Tile* tile, int along, const double* ladder,
                      const double* coef, double* out) noexcept nogil:
    cdef const Design* design = &problem.design
    cdef double[MAX_DEGREE + 1] line
    cdef Py_ssize_t j
    memset(line, 0, (design.degrees[along] + 1) * sizeof(double))
    for j in range(design.n_terms):
        line[power_along(design, along, j)] += coef[j] * ladder[power_across(design, along, j)]
    problem.kernels.polynomial.clenshaw(
        tile.inputs + along * tile.ld, problem.frame.stretches[along], line, design.degrees[along],
        tile.rows, out, NULL if problem.data.n_targets else &tile.ahead,
    )


cdef void add_polynomial(const Problem* problem, Tile* tile, int along, const double* coef,
                         double* out) noexcept nogil:
    # out += terms @ coef, from the tile's inputs alone
    cdef double[MAX_DEGREE + 2] ladder
    climb_across(problem, tile, along, degree_across(&problem.design, along), ladder)
    add_on_line(problem, tile, along, ladder, coef, out)


cdef Py_ssize_t count_moments(const Design* design) noexcept nogil:
    """The sums are: y'y; X'y; then sum(w * T[a] * T[b]), with a along the line and fastest."""
    cdef Py_ssize_t products = 2 * design.degrees[0] + 1
    if design.n_inputs == 2:
        products *= 2 * design.degrees[1] + 1
    return 1 + design.n_terms + products


cdef void add_moments(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                      void* coef) noexcept nogil:
    """A sweep's visit, for one target. Adds terms @ coef to it first, unless `coef` is NULL."""
    cdef const Design* design = &problem.design
    cdef int a, b, along = varying_input(problem)
    cdef int width = 2 * design.degrees[along] + 1, height = 2 * degree_across(design, along) + 1
    cdef double[2 * MAX_DEGREE + 2] ladder, plain, with_y
    cdef double* products = sums + 1 + design.n_terms
    cdef double count = tally.count
    cdef Py_ssize_t j
    load_rows(problem, tile, tally, True)
    if tally.count == count:
        return
    climb_across(problem, tile, along, height - 1, ladder)
    clear_unusable(problem, tile)
    if coef != NULL:
        add_on_line(problem, tile, along, ladder, <const double*>coef, tile.targets)
    sums[0] += problem.kernels.polynomial.moments(
        tile.inputs + along * tile.ld, problem.frame.stretches[along], tile.targets, tile.weights,
        design.degrees[along], tile.rows, plain, with_y, &tile.ahead,
    )
    for j in range(design.n_terms):
        a, b = power_along(design, along, j), power_across(design, along, j)
        sums[1 + j] += with_y[a] * ladder[b]
    for b in range(height):
        for a in range(width):
            products[b * width + a] += plain[a] * ladder[b]


cdef void gram_from_moments(const Problem* problem, const double* sums,
                            Triangle* gram) noexcept nogil:
    # T[a] * T[c] = (T[a + c] + T[|a - c|]) / 2, in each direction
    cdef const Design* design = &problem.design
    cdef int a, b, c, d, along = varying_input(problem), width = 2 * design.degrees[along] + 1
    cdef const double* products = sums + 1 + design.n_terms
    cdef const double* high
    cdef const double* low
    cdef Py_ssize_t i, j, p = design.n_terms
    memset(gram.r, 0, gram.ld * (p + 1) * sizeof(double))
    gram.squares[0] = sums[0]
    for j in range(p):
        gram.r[p * gram.ld + j] = sums[1 + j]
        a, b = power_along(design, along, j), power_across(design, along, j)
        for i in range(j + 1):
            c, d = power_along(design, along, i), power_across(design, along, i)
            high, low = products + (b + d) * width, products + abs(b - d) * width
            gram.r[j * gram.ld + i] = 0.25 * (
                (high[a + c] + high[abs(a - c)]) + (low[a + c] + low[abs(a - c)])
            )
