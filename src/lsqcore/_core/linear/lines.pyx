# distutils: sources = csrc/kernels/grid.c
"""A product of Chebyshev polynomials is a sum of two, so a point costs O(degree), not O(p²)."""

from libc.stdlib cimport abs
from libc.string cimport memset

from lsqcore._core.runtime.kernels cimport MAX_DEGREE, LoadKernels
from lsqcore._core.data.table cimport Block, Run, is_plain_doubles, load_block, may_leave_out
from lsqcore._core.linear.sweep cimport sweep
from lsqcore._core.linear.tile cimport CHEBYSHEV, Scaling, clear_unusable, expand, load_rows
from lsqcore._core.runtime.machine cimport active_isa


cdef extern from "kernels/grid.h" nogil:
    enum:
        MOST_ON_GRID "LSQ_MOST_ON_GRID"

    ctypedef struct GridKernels "lsq_grid_kernels":
        double (*project)(const double* terms, int columns, ptrdiff_t count, ptrdiff_t ld,
                          const double* y, double scale, double offset, const double* coef,
                          double* sums, const char* next) noexcept nogil

    const GridKernels* lsq_grid(int isa)

cdef enum:
    LONGEST_LINE = 1 << 16  # so that a visit is over soon
    BAND = 32  # lines that meet a stretch of points while its polynomials are in the first cache

cdef struct Grid:
    const Problem* problem
    const double* coef

cdef struct Line:
    double[MOST_ON_GRID] coef, sums
    double[2 * MOST_ON_GRID] ladder


cdef int varying_input(const Problem* problem) noexcept nogil:
    """The only input that changes along a line, or -1 if this module does not apply."""
    cdef int i
    if problem.design.basis != CHEBYSHEV or problem.design.n_inputs > 2:
        return -1
    if problem.design.n_inputs == 1:
        return 0
    if problem.data.n_blocks == 0:  # solving from a factor, without the rows
        return -1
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


cdef void climb_across(const Problem* problem, const double* value, int along, int degree,
                       double* ladder) noexcept nogil:
    """The Chebyshev polynomials of the input that has this value all along a line."""
    cdef int k
    ladder[0] = 1
    if problem.design.n_inputs == 2:
        ladder[1] = value[0] * problem.scaling.stretches[1 - along]
        ladder[0] += 0 * ladder[1]  # so that NaN spreads even at degree 0
    for k in range(2, degree + 1):
        ladder[k] = 2 * ladder[1] * ladder[k - 1] - ladder[k - 2]


cdef inline bint is_full_grid(const Problem* problem, int along) noexcept nogil:
    """Whether all lines have the same points, so that the Gram matrix separates by axis."""
    return (
        problem.design.n_inputs == 2 and problem.data.blocks[along].values.line == 0
        and not may_leave_out(&problem.data)
    )


cdef void restrict_to_line(const Design* design, int along, const double* ladder,
                           const double* coef, double* line) noexcept nogil:
    cdef Py_ssize_t j
    memset(line, 0, (design.degrees[along] + 1) * sizeof(double))
    for j in range(design.n_terms):
        line[power_along(design, along, j)] += coef[j] * ladder[power_across(design, along, j)]


cdef int load_to_evaluate(const Problem* problem, Tile* tile, Tally* tally) noexcept nogil:
    """Load any design, expanding its terms only if it must. Returns `along` for `evaluate`."""
    cdef int along = varying_input(problem)
    load_rows(problem, tile, tally, True)
    if along < 0:
        expand(problem, tile)
    return along


cdef void evaluate(const Problem* problem, Tile* tile, int along, const double* coef, double factor,
                   double* out) noexcept nogil:
    # out = factor * (terms @ coef)
    cdef const Design* design = &problem.design
    cdef double[MAX_DEGREE + 2] ladder, line
    if along < 0:
        memset(tile.spare, 0, tile.rows * sizeof(double))
        problem.kernels.factor.combine(tile.terms, design.n_terms, tile.rows, tile.ld, coef,
                                       tile.spare)
        if factor != 1 or out != tile.spare:
            problem.kernels.load.pack_column(tile.spare, tile.rows, factor, 0, out)
        return
    climb_across(problem, tile.inputs + (1 - along) * tile.ld, along, degree_across(design, along),
                 ladder)
    restrict_to_line(design, along, ladder, coef, line)
    problem.kernels.polynomial.write_series(
        tile.inputs + along * tile.ld, problem.scaling.stretches[along], line,
        design.degrees[along],
        tile.rows, factor, out, &tile.ahead,
    )


cdef Py_ssize_t count_moments(const Design* design) noexcept nogil:
    """The sums are: y'y; X'y; then sum(w * T[a] * T[b]), with a along the line and fastest.

    A full grid has sum(T[a]) over one line there instead, and then sum(T[b]) over the lines.
    """
    cdef Py_ssize_t products = 2 * design.degrees[0] + 1
    if design.n_inputs == 2:
        products *= 2 * design.degrees[1] + 1
    return 2 + design.n_terms + products


cdef void add_moments(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                      void* coef) noexcept nogil:
    """A sweep's visit, for one target. Adds terms @ coef to it first, unless `coef` is NULL."""
    cdef const Design* design = &problem.design
    cdef int a, b, along = varying_input(problem), degree = design.degrees[along]
    cdef int width = 2 * degree + 1, height = 2 * degree_across(design, along) + 1
    cdef bint full = is_full_grid(problem, along)
    cdef bint needs_plain = not full or tile.run.start < problem.data.line_length
    cdef double[2 * MAX_DEGREE + 2] ladder, plain, with_y
    cdef double* products = sums + 1 + design.n_terms
    cdef const double* x = tile.inputs + along * tile.ld
    cdef double count = tally.count, stretch = problem.scaling.stretches[along]
    cdef Py_ssize_t j
    load_rows(problem, tile, tally, True)
    if tally.count == count:
        return
    climb_across(problem, tile.inputs + (1 - along) * tile.ld, along, height - 1, ladder)
    clear_unusable(problem, tile)
    if coef != NULL:
        restrict_to_line(design, along, ladder, <const double*>coef, with_y)
        problem.kernels.polynomial.add_series(x, stretch, with_y, degree, tile.rows, tile.targets)
    sums[0] += problem.kernels.polynomial.moments(
        x, stretch, tile.targets, tile.weights, tile.weights != tile.keep, degree, tile.rows,
        &plain[0] if needs_plain else NULL, with_y, &tile.ahead,
    )
    for j in range(design.n_terms):
        a, b = power_along(design, along, j), power_across(design, along, j)
        sums[1 + j] += with_y[a] * ladder[b]
    for b in range(height if not full else 1 if needs_plain else 0):
        for a in range(width):
            products[b * width + a] += plain[a] * ladder[b]
    if full and tile.run.start % problem.data.line_length == 0:
        for b in range(height):
            products[width + b] += ladder[b]


cdef void add_band(const Problem* problem, Tile* tile, Py_ssize_t first, Py_ssize_t count,
                   double* sums, const double* coef) noexcept nogil:
    """add_moments for whole lines of a full grid, but for its first one."""
    cdef const Design* design = &problem.design
    cdef const LoadKernels* load = problem.kernels.load
    cdef const Scaling* scaling = &problem.scaling
    cdef const Block* y = &problem.data.blocks[2]
    cdef int k, along = varying_input(problem), degree = design.degrees[along]
    cdef int height = 2 * degree_across(design, along) + 1
    cdef Py_ssize_t i, j, top = 0, ld = tile.ld, length = problem.data.line_length
    cdef bint in_place = is_plain_doubles(&problem.data, y) and y.values.row == sizeof(double)
    cdef double* products = sums + 1 + design.n_terms + 2 * degree + 1
    cdef double* x = tile.inputs + along * ld
    cdef const char* values
    cdef Tally unused = Tally(0, 0, 0, 0, 0)
    cdef Run run = tile.run
    cdef Line[BAND] lines
    memset(lines, 0, count * sizeof(Line))
    for i in range(count):
        run.start, run.count = (first + i) * length, 1
        load_block(load, &problem.data, &problem.data.blocks[1 - along], &run,
                   scaling.scales + 1 - along, scaling.offsets + 1 - along, tile.spare, ld)
        climb_across(problem, tile.spare, along, height - 1, lines[i].ladder)
        if coef != NULL:
            restrict_to_line(design, along, lines[i].ladder, coef, lines[i].coef)
    while top < length:
        tile.run.start, tile.run.count = first * length + top, min(tile.capacity, length - top)
        load_rows(problem, tile, &unused, True)
        load.pack_column(tile.keep, tile.rows, 1, 0, tile.terms)
        for k in range(1, degree + 1):
            problem.kernels.polynomial.multiply(
                scaling.stretches[along] * min(k, 2), x, tile.terms + (k - 1) * ld,
                tile.terms + (k - 2) * ld if k > 1 else NULL, tile.rows, 0, tile.terms + k * ld,
            )
        for i in range(count):
            values = y.values.start + (first + i) * y.values.line + top * y.values.row
            if not in_place:
                run.start, run.count = (first + i) * length + top, tile.run.count
                load_block(load, &problem.data, y, &run, scaling.scales + 2, scaling.offsets + 2,
                           tile.targets, ld)
            sums[0] += lsq_grid(active_isa()).project(
                tile.terms, degree + 1, tile.run.count, ld,
                <const double*>values if in_place else tile.targets,
                scaling.scales[2] if in_place else 1, scaling.offsets[2] if in_place else 0,
                lines[i].coef, lines[i].sums, values + y.values.line,
            )
        top += tile.capacity
    for i in range(count):
        for j in range(design.n_terms):
            sums[1 + j] += (lines[i].sums[power_along(design, along, j)]
                            * lines[i].ladder[power_across(design, along, j)])
        for k in range(height):
            products[k] += lines[i].ladder[k]


cdef void add_lines(const Problem* outline, Tile* tile, Tally* tally, double* sums,
                    void* argument) noexcept nogil:
    """A visit whose rows are the lines of a grid."""
    cdef const Grid* grid = <Grid*>argument
    cdef Py_ssize_t length = grid.problem.data.line_length, top = 0
    cdef Py_ssize_t line = tile.run.start, stop = line + tile.run.count
    while line == 0 and top < length:
        tile.run.start, tile.run.count = top, min(tile.capacity, length - top)
        add_moments(grid.problem, tile, tally, sums, <void*>grid.coef)
        top += tile.capacity
    line = max(line, 1)
    tally.count += (stop - line) * length
    tally.sum = tally.count
    while line < stop:
        add_band(grid.problem, tile, line, min(<Py_ssize_t>BAND, stop - line), sums, grid.coef)
        line += BAND


cdef bint sum_moments(Sweeper* sweeper, const Problem* problem, const double* coef,
                      double row_cost) noexcept nogil:
    """A sweep of add_moments, which on a full grid goes by whole lines. False on Ctrl-C."""
    cdef const Design* design = &problem.design
    cdef Py_ssize_t size = count_moments(design), length = problem.data.line_length
    cdef Grid grid = Grid(problem, coef)
    cdef Problem outline = problem[0]
    if not (is_full_grid(problem, varying_input(problem)) and length <= LONGEST_LINE
            and max(design.degrees[0], design.degrees[1]) < MOST_ON_GRID
            and problem.data.n_rows >= 8 * length):
        return sweep(sweeper, problem, add_moments, <void*>coef, size, row_cost)
    outline.data.n_rows = outline.data.line_length = problem.data.n_rows // length
    outline.data.n_blocks = 0  # so that nothing is fetched for it
    return sweep(sweeper, &outline, add_lines, &grid, size, 100 + 0.25 * length)


cdef inline double product_sum(const double* sums, int a, int c) noexcept nogil:
    # T[a] * T[c] = (T[a + c] + T[|a - c|]) / 2
    return (sums[a + c] + sums[abs(a - c)]) / 2


cdef void gram_from_moments(const Problem* problem, const double* sums,
                            Triangle* gram) noexcept nogil:
    cdef const Design* design = &problem.design
    cdef int a, b, c, d, along = varying_input(problem), width = 2 * design.degrees[along] + 1
    cdef const double* products = sums + 1 + design.n_terms
    cdef bint full = is_full_grid(problem, along)
    cdef double entry
    cdef Py_ssize_t i, j, p = design.n_terms
    memset(gram.r, 0, gram.ld * (p + 1) * sizeof(double))
    gram.squares[0] = sums[0]
    for j in range(p):
        gram.r[p * gram.ld + j] = sums[1 + j]
        a, b = power_along(design, along, j), power_across(design, along, j)
        for i in range(j + 1):
            c, d = power_along(design, along, i), power_across(design, along, i)
            if full:
                entry = product_sum(products, a, c) * product_sum(products + width, b, d)
            else:
                entry = (
                    product_sum(products + (b + d) * width, a, c)
                    + product_sum(products + abs(b - d) * width, a, c)
                ) / 2
            gram.r[j * gram.ld + i] = entry
