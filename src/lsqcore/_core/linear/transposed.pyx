"""The solution of least norm of a wide system with independent rows, from their Gram matrix.

It is x = A.T @ v, where A @ A.T @ v = b. Both products are taken in double-double, and v is
corrected until they hold, so x is right to working precision however rough the factor.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, ilogb, isfinite, ldexp
from libc.string cimport memset

from lsqcore._core.runtime.kernels cimport CompensatedKernels, Tally
from lsqcore._core.linear.pairs cimport plus
from lsqcore._core.linear.reduce cimport GRAM, Route
from lsqcore._core.linear.refine cimport add_up_pairs, newton_step
from lsqcore._core.linear.routes cimport find_factor
from lsqcore._core.linear.survey cimport DEFICIENT, INTERRUPTED, SOLVED
from lsqcore._core.linear.sweep cimport sweep
from lsqcore._core.linear.tile cimport Problem, Tile, load_precisely

cdef enum:
    MOST_STEPS = 12

cdef double WORST_CONDITION = 1e10
cdef double SETTLED = DBL_EPSILON * DBL_EPSILON / 256  # the squared relative error of x
# Beside b. Where one column is far the largest, a small error in x can still leave a large one.
cdef double RESIDUAL = 1e-14


cdef inline Pair* duals_of(const Systems* systems) noexcept nogil:
    return <Pair*>(systems.scratch + systems.count)


cdef void add_images(const Problem* problem, Tile* tile, Tally* tally, double* sums,
                     void* argument) noexcept nogil:
    """Write this tile's part of each x, and take A @ x off the sums."""
    cdef const Systems* systems = <Systems*>argument
    cdef const CompensatedKernels* precise = problem.kernels.compensated
    cdef Py_ssize_t j, p = problem.design.n_terms
    load_precisely(problem, tile, tally)
    for j in range(systems.count):
        memset(tile.spare, 0, tile.rows * sizeof(double))
        memset(tile.spare + tile.low, 0, tile.rows * sizeof(double))
        precise.subtract(tile.terms, p, tile.rows, tile.ld, tile.low, duals_of(systems) + j * p,
                         tile.spare)
        precise.add_dots(tile.terms, p, tile.rows, tile.ld, tile.low, tile.spare,
                         <Pair*>sums + j * p)
        problem.kernels.load.pack_column(tile.spare, tile.run.count, -systems.scratch[j], 0,
                                         systems.x + j * problem.data.n_rows + tile.run.start)


cdef bint scale_sides(const Solver* solver, Systems* systems) noexcept nogil:
    """Scale each b as the rows were, and then to about 1. False if that is out of range."""
    cdef Py_ssize_t i, j, p = solver.triangle.p
    cdef double largest
    cdef double* b
    for j in range(systems.count):
        b, largest = systems.b + j * p, 0
        for i in range(p):
            if b[i] != 0 and not 1e-280 < fabs(b[i] * solver.problem.scaling.scales[i]) < 1e280:
                return False
            b[i] *= solver.problem.scaling.scales[i]
            largest = max(largest, fabs(b[i]))
        systems.scratch[j] = ldexp(1, ilogb(largest)) if largest else 1
        for i in range(p):
            b[i] /= systems.scratch[j]
    return True


cdef Outcome solve_transposed(Solver* solver, Systems* systems, double gram_limit) noexcept nogil:
    """DEFICIENT, with the factor in place, if the rows are too nearly dependent for this method.

    The solver has no targets, and room for 2 * count * n_terms sums.
    """
    cdef Py_ssize_t i, j, p = solver.triangle.p, count = systems.count
    cdef Pair* left = <Pair*>solver.sweeper.sums
    cdef double error, size, worst, before = INFINITY
    cdef Route route = GRAM
    solver.problem.scaling, solver.gram_limit = solver.results.scaling, gram_limit
    cdef Outcome outcome = find_factor(solver, &route)
    if outcome != SOLVED:
        return outcome
    if not (solver.condition <= WORST_CONDITION and scale_sides(solver, systems)):
        return DEFICIENT
    memset(duals_of(systems), 0, count * p * sizeof(Pair))
    memset(left, 0, count * p * sizeof(Pair))
    for _ in range(MOST_STEPS):
        worst = 0
        for j in range(count):
            for i in range(p):
                solver.scratch[i] = plus(left[j * p + i], Pair(systems.b[j * p + i], 0)).high
                worst = max(worst, SETTLED * (solver.scratch[i] / RESIDUAL) ** 2)
            error = newton_step(solver.problem.kernels.factor, solver.results.root, p,
                                solver.scratch, duals_of(systems) + j * p)
            size = 0
            for i in range(p):
                size += duals_of(systems)[j * p + i].high * systems.b[j * p + i]
            if error != 0:
                worst = max(worst, error / fabs(size)) if isfinite(error) else INFINITY
        if before < INFINITY and worst <= SETTLED:
            return SOLVED
        if not worst < before / 4:
            break
        before = worst
        if not sweep(&solver.sweeper, &solver.problem, add_images, systems, 2 * count * p,
                     0.5 * p * (1 + count)):
            return INTERRUPTED
        add_up_pairs(&solver.sweeper, count * p)
    return DEFICIENT
