"""Factors of separate rows, brought into one scaling and merged."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawMalloc
from libc.math cimport INFINITY, fabs, log, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.kernels cimport active_kernels, aligned
from lsqcore._core.linear.fitting cimport Call, prepare
from lsqcore._core.linear.solver cimport Solver, factor_rows, read_precision, solve_factor
from lsqcore._core.linear.survey cimport SOLVED, Outcome
from lsqcore._core.data.table cimport Table
from lsqcore._core.linear.tile cimport COLUMNS
from lsqcore._core.linear.triangle cimport merge, triangle_at, triangle_size
from lsqcore._core.runtime.machine cimport arena_at, raise_if_interrupted

cnp.import_array()

cdef enum:
    MERGED_ROWS = 64

cdef double FADED = 2.0 ** -64


@cython.final
@cython.no_gc
cdef class PackedFactor:
    """A Factor of _solve/factor.py in one block of memory. Python never sees one change."""

    def __dealloc__(self):
        PyMem_RawFree(self.triangle.squares)

    @staticmethod
    def of(factor):
        cdef Py_ssize_t m = len(factor.stretches), p = len(factor.r), k = len(factor.rss)
        cdef PackedFactor self = allocate(m, p, k)
        for name, view in views(self).items():
            view[...] = getattr(factor, name)
        self.basis, self.has_constant = <TermKind><int>factor.basis, factor.has_constant
        self.tally = Tally(factor.nobs, factor.weight_sum, factor.log_weight_sum, 1, 1)
        self.scaling.root_scale = factor.root_scale
        if factor.precision is not None:
            vector(self.precision, m)[:] = factor.precision
        return self

    @staticmethod
    def of_rows(Table table not None, Terms terms not None):
        """None if no row is usable, or a value is bad."""
        return factor_data(&table.data, terms)

    @property
    def nobs(self):
        return <Py_ssize_t>self.tally.count

    def misses(self, double share):
        """Whether the first target's root mean square residual is over this, in its own units."""
        cdef double limit = share * self.scaling.scales[self.m]
        return self.triangle.squares[0] > limit * limit * self.tally.sum

    def fields(self):
        """Those of the Factor."""
        found = {name: view.copy() for name, view in views(self).items()}
        precision = vector(self.precision, self.m)
        return found | {
            "precision": precision.copy() if precision.any() else None,
            "has_constant": self.has_constant, "nobs": self.nobs,
            "weight_sum": self.tally.sum, "log_weight_sum": self.tally.log_sum,
            "root_scale": self.scaling.root_scale, "basis": <int>self.basis,
        }

    def faded(self, double share):
        """The same rows, with their weights times `share`."""
        cdef PackedFactor other = copy_of(self)
        fade(other, share)
        return other

    def solve(self, Terms terms not None, bint keep_target_axis):
        """As solve_table, from the factor instead of its rows."""
        cdef Data data
        memset(&data, 0, sizeof(Data))
        data.n_inputs, data.n_targets = self.m, self.triangle.k
        if terms.design.n_terms != self.triangle.p or (
            (self.basis == COLUMNS) != (terms.design.basis == COLUMNS)
        ):
            raise ValueError("the factor does not suit the terms")
        cdef Call call = prepare(&data, terms, keep_target_axis)
        cdef Solver* solver = &call.solver
        cdef double* coef = <double*>cnp.PyArray_DATA(call.coef)
        cdef Outcome outcome
        with nogil:
            copy_triangle(&solver.triangle, &self.triangle)
            copy_scaling(&solver.results.scaling, &self.scaling, self.m, self.triangle.k)
            memcpy(solver.results.origins, self.origins, self.m * sizeof(double))
            memcpy(solver.precision, self.precision, self.m * sizeof(double))
            solver.tally, solver.problem.design.basis = self.tally, self.basis
            outcome = solve_factor(solver, coef)
        return call.finish(outcome)

    def coefficients(self, Terms terms not None):
        """The one target's least-squares solution, or None if the solver finds fault."""
        outcome, coef, _ = self.solve(terms, False)
        return coef if outcome == <int>SOLVED else None


cdef PackedFactor allocate(Py_ssize_t m, Py_ssize_t p, Py_ssize_t k, bint clear=True):
    cdef PackedFactor self = PackedFactor.__new__(PackedFactor)
    self.m, self.size = m, triangle_size(p, k) + 4 * (m + k) + m
    cdef double* memory = <double*>(
        PyMem_RawCalloc(self.size, sizeof(double)) if clear
        else PyMem_RawMalloc(self.size * sizeof(double))
    )
    if memory == NULL:
        raise MemoryError
    self.triangle = triangle_at(memory, p, k)
    memory += triangle_size(p, k)
    self.scaling = Scaling(memory, memory + m + k, memory + 2 * (m + k), 1)
    self.origins, self.precision = memory + 3 * (m + k), memory + 4 * (m + k)
    return self


cdef PackedFactor copy_of(PackedFactor other):
    cdef PackedFactor self = allocate(other.m, other.triangle.p, other.triangle.k, False)
    memcpy(self.triangle.squares, other.triangle.squares, self.size * sizeof(double))
    self.tally, self.basis, self.has_constant = other.tally, other.basis, other.has_constant
    self.scaling.root_scale = other.scaling.root_scale
    return self


cdef inline void copy_triangle(Triangle* to, const Triangle* source) noexcept nogil:
    memcpy(to.squares, source.squares, to.k * sizeof(double))
    memcpy(to.r, source.r, (to.p + to.k) * to.ld * sizeof(double))


cdef void copy_scaling(Scaling* to, const Scaling* source, Py_ssize_t m,
                       Py_ssize_t k) noexcept nogil:
    memcpy(to.scales, source.scales, (m + k) * sizeof(double))
    memcpy(to.offsets, source.offsets, (m + k) * sizeof(double))
    memcpy(to.stretches, source.stretches, m * sizeof(double))
    to.root_scale = source.root_scale


cdef vector(double* first, cnp.npy_intp count):
    return cnp.PyArray_SimpleNewFromData(1, &count, cnp.NPY_DOUBLE, first)


cdef dict views(PackedFactor self):
    cdef Py_ssize_t m = self.m, p = self.triangle.p, k = self.triangle.k, ld = self.triangle.ld
    return {
        "r": vector(self.triangle.r, (p + k) * ld).reshape(p + k, ld)[:, :p].T,
        "rss": vector(self.triangle.squares, k), "scales": vector(self.scaling.scales, m + k),
        "offsets": vector(self.scaling.offsets, m + k),
        "stretches": vector(self.scaling.stretches, m), "origins": vector(self.origins, m),
    }


cdef PackedFactor factor_data(const Data* data, Terms terms):
    cdef Py_ssize_t m = data.n_inputs, k = data.n_targets
    cdef PackedFactor self = allocate(m, terms.design.n_terms, k)
    cdef Call call = prepare(data, terms, True)
    cdef Solver* solver = &call.solver
    cdef Outcome outcome
    with nogil:
        outcome = factor_rows(solver)
        copy_triangle(&self.triangle, &solver.triangle)
        memcpy(self.triangle.squares, solver.results.rss, k * sizeof(double))
        copy_scaling(&self.scaling, &solver.results.scaling, m, k)
        memcpy(self.origins, solver.results.origins, m * sizeof(double))
        read_precision(data, self.precision)
    raise_if_interrupted(&call.watch)
    self.tally, self.basis = solver.tally, solver.problem.design.basis
    self.has_constant = terms.design.has_constant
    return self if outcome == SOLVED else None


cdef inline double* column_of(PackedFactor self, Py_ssize_t j) noexcept:
    """The column of r that is entry j of the scaling."""
    return self.triangle.r + (self.triangle.p - self.m + j) * self.triangle.ld


cdef bint is_zero(PackedFactor self, Py_ssize_t j) noexcept:
    """Such a column's scale was arbitrary."""
    cdef Py_ssize_t i
    if self.scaling.offsets[j] != 0 or (j >= self.m and self.triangle.squares[j - self.m] != 0):
        return False
    for i in range(self.triangle.p):
        if column_of(self, j)[i] != 0:
            return False
    return True


cdef void rescale_weights(PackedFactor self, double root_scale) noexcept:
    cdef double ratio = root_scale / self.scaling.root_scale
    cdef Py_ssize_t i
    for i in range((self.triangle.p + self.triangle.k) * self.triangle.ld):
        self.triangle.r[i] *= ratio
    for i in range(self.triangle.k):
        self.triangle.squares[i] *= ratio * ratio
    self.tally.sum *= ratio * ratio
    self.tally.log_sum += 2 * self.tally.count * (log(root_scale) - log(self.scaling.root_scale))
    self.scaling.root_scale = root_scale


cdef void rescale(PackedFactor self, Py_ssize_t j, double scale) noexcept:
    cdef double ratio = min(scale / self.scaling.scales[j], 1.0)  # only zeros would be scaled up
    cdef Py_ssize_t i
    self.scaling.scales[j] = scale
    if ratio < 1:
        for i in range(self.triangle.p):
            column_of(self, j)[i] *= ratio
        self.scaling.offsets[j] *= ratio
        if j >= self.m:
            self.triangle.squares[j - self.m] *= ratio * ratio


cdef void fade(PackedFactor self, double share) noexcept:
    """Multiply the weights."""
    cdef Triangle* triangle = &self.triangle
    cdef Py_ssize_t i
    cdef double root = sqrt(share)
    for i in range((triangle.p + triangle.k) * triangle.ld):
        triangle.r[i] *= root
    for i in range(triangle.k):
        triangle.squares[i] *= share
    self.tally.sum *= share
    follow_fading(self)


cdef void follow_fading(PackedFactor self) noexcept:
    """Scales change once the rows that they were chosen for have faded."""
    cdef Triangle* triangle = &self.triangle
    cdef Py_ssize_t i, j
    cdef double size
    if self.tally.sum < FADED * FADED and self.scaling.root_scale < 1:
        rescale_weights(self, self.scaling.root_scale / FADED)
    for j in range(0 if self.basis == COLUMNS else self.m, self.m + triangle.k):
        size = fabs(self.scaling.offsets[j])
        if size > FADED or self.scaling.scales[j] >= 1:
            continue
        if j >= self.m:
            size = max(size, sqrt(triangle.squares[j - self.m]))
        for i in range(triangle.p):
            size = max(size, fabs(column_of(self, j)[i]))
            if size >= FADED:
                break
        if size < FADED:
            for i in range(triangle.p):
                column_of(self, j)[i] /= FADED
            self.scaling.scales[j] /= FADED
            self.scaling.offsets[j] /= FADED
            if j >= self.m:
                triangle.squares[j - self.m] /= FADED * FADED


cdef inline double mean_from(PackedFactor self, Py_ssize_t j, double offset,
                             double origin) noexcept:
    """What row 0 of the column would be with this offset and origin."""
    cdef double later = (self.origins[j] - origin) * self.scaling.scales[j]
    return column_of(self, j)[0] + self.triangle.r[0] * ((self.scaling.offsets[j] - offset) + later)


cdef int scaling_column(list factors, Py_ssize_t j) except -1:
    """The least scale in use, and with a constant, the mean of all the rows as the offset."""
    cdef PackedFactor factor, first = factors[0]
    cdef double scale = INFINITY, total = 0, weight = 0, offset, origin = first.origins[j]
    for factor in factors:
        if not is_zero(factor, j):
            scale = min(scale, factor.scaling.scales[j])
    for factor in factors:
        rescale(factor, j, 1 if scale == INFINITY else scale)
    offset = first.scaling.offsets[j]
    if first.has_constant:
        for factor in factors:
            total += factor.triangle.r[0] * mean_from(factor, j, offset, origin)
            weight += factor.triangle.r[0] * factor.triangle.r[0]
        offset += total / weight
    for factor in factors:
        column_of(factor, j)[0] = mean_from(factor, j, offset, origin)
        factor.scaling.offsets[j], factor.origins[j] = offset, origin
    return 0


cpdef list scaled_together(list factors):
    """The same factors in a scaling that suits all their rows. A polynomial's inputs stay put."""
    cdef PackedFactor factor, first = factors[0]
    cdef Py_ssize_t j, m = first.m, p = first.triangle.p, k = first.triangle.k
    cdef double root_scale = INFINITY
    factors = [copy_of(<PackedFactor?>each) for each in factors]
    for factor in factors:
        if factor.m != m or factor.triangle.p != p or factor.triangle.k != k:
            raise ValueError("the factors have different shapes")
        root_scale = min(root_scale, factor.scaling.root_scale)
    for factor in factors:
        if factor.scaling.root_scale != root_scale:
            rescale_weights(factor, root_scale)
    for j in range(0 if first.basis == COLUMNS else m, m + k):
        scaling_column(factors, j)
    return factors


cpdef PackedFactor merged(list factors):
    """The factor of all their rows."""
    factors = scaled_together(factors)
    cdef PackedFactor other, total = factors.pop(0)
    cdef Py_ssize_t j, rows = min(<Py_ssize_t>MERGED_ROWS, aligned(total.triangle.p))
    cdef cnp.npy_intp size = rows * (total.triangle.p + total.triangle.k) + 8
    cdef cnp.ndarray memory = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)
    cdef double* tile = <double*>arena_at(cnp.PyArray_DATA(memory)).base
    for other in factors:
        with nogil:
            merge(active_kernels().factor, &total.triangle, &other.triangle, tile, rows, rows)
        for j in range(total.m):
            total.precision[j] = max(total.precision[j], other.precision[j])
        total.tally.count += other.tally.count
        total.tally.sum += other.tally.sum
        total.tally.log_sum += other.tally.log_sum
    return total
