"""Standard errors straight from the core's own results, without unpacking them.

The arithmetic is that of a model's `user_root` and of `Statistics`, in the same order, so the bits
are the same. Numbers near the ends of the range are left to those.
"""

cimport numpy as cnp
from libc.math cimport NAN, isnan, sqrt
from libc.string cimport memchr, memcpy

from lsqcore._core.batch.batch cimport (
    LSQ_ALONE, LSQ_IN_LANES, LSQ_SHARED, Batch, Records, doubles, new_array, share_out,
)
from lsqcore._core.batch.fields cimport Field, field_of, of
from lsqcore._core.linear.fitting cimport Header, results_in
from lsqcore._core.linear.sharpening cimport add_shifted_rows
from lsqcore._core.linear.solver cimport Results
from lsqcore._core.linear.tile cimport COLUMNS, Design, Scaling, TermKind, Terms
from lsqcore._core.linear.triangle cimport triangle_ld
from lsqcore._core.linear.units cimport count_expansions, expand_in_powers, share_of
from lsqcore._core.runtime.kernels cimport Pair
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, take

cnp.import_array()

# From the terms as solved to the user's.
cdef struct Conversion:
    Py_ssize_t p, mixed  # the user's first terms are mixtures, and the others only scaled
    double* shares  # (mixed, p)
    double* units  # the power of two that scales each of the user's terms
    Pair* expansions
    bint in_range

cdef struct Job:
    const Records* records
    const Design* design
    const Scaling* scaling
    const double* origins
    const double* scalings  # of the members that were fitted alone
    const double* shared_errors  # at unit noise
    double shared_count
    double* out
    bint in_range

cdef struct Roots:
    Design design
    Field coef, root, noise, basis, scales, offsets, stretches
    const double* origins
    Py_ssize_t width
    double* out
    bint in_range


cdef inline bint is_moderate(double value) noexcept nogil:
    return 1e-90 < value < 1e90


cdef Conversion plan(const Design* design, Arena* arena) noexcept nogil:
    cdef Py_ssize_t p = design.n_terms
    cdef Py_ssize_t mixed = design.has_constant if design.basis == COLUMNS else p
    return Conversion(p, mixed, take(arena, mixed * p), take(arena, p),
                      <Pair*>take(arena, 2 * count_expansions(design)), True)


cdef inline void set_shares(Conversion* c, const Design* design, const Scaling* scaling,
                            const double* origins) noexcept nogil:
    cdef Py_ssize_t i, j
    if design.basis != COLUMNS:
        expand_in_powers(design, scaling, origins, c.expansions)
        for j in range(c.p):
            for i in range(j, c.p):
                c.shares[j * c.p + i] = share_of(design, c.expansions, j, i).high
    elif c.mixed:
        c.shares[0] = 1
        for i in range(c.p - 1):
            c.shares[i + 1] = -(scaling.offsets[i] + origins[i] * scaling.scales[i])


cdef void set_units(Conversion* c, const Design* design, const double* scales) noexcept nogil:
    cdef Py_ssize_t i, j, m = design.n_inputs
    for j in range(c.p):
        c.units[j] = scales[j - c.mixed] if j >= c.mixed else 1
        for i in range(m if design.basis != COLUMNS else 0):
            for _ in range(design.powers[j * m + i]):
                c.units[j] *= scales[i]
            c.in_range &= is_moderate(c.units[j])
        c.in_range &= is_moderate(c.units[j])


cdef inline void find_errors(Conversion* c, const Py_ssize_t p, const double* root, Py_ssize_t ld,
                             Py_ssize_t shrink, double noise, double* out) noexcept nogil:
    """Row j of the triangular root is at `root`, which moves on by `ld`, which loses `shrink`."""
    cdef Py_ssize_t i, j, k, step
    cdef const double* row
    cdef double entry, squares
    for j in range(p):
        squares = 0
        for k in range(j, p):
            entry = root[k]
            if j < c.mixed:
                entry, row, step = 0, root, ld
                for i in range(j, k + 1):
                    entry += c.shares[j * p + i] * row[k]
                    row, step = row + step, step - shrink
            squares += entry * entry
        if not 1e-180 < squares < 1e180:
            c.in_range = False
        out[j] = sqrt(squares) * c.units[j] * noise
        root, ld = root + ld, ld - shrink


cdef inline double noise_of(Conversion* c, double rss, double dof, double target_scale,
                            bint are_sigmas, double root_scale) noexcept nogil:
    cdef double noise = root_scale if are_sigmas else sqrt(rss / dof) if dof > 0 else NAN
    if not are_sigmas and target_scale != 1:
        noise /= target_scale
    if noise > 0 and not is_moderate(noise):
        c.in_range = False
    return noise


cdef bint find_unit_errors(const Design* design, const Scaling* scaling, const double* origins,
                           const double* root, Py_ssize_t ld, Py_ssize_t shrink,
                           double* out) except -1:
    """For one root, whose intercept is summed exactly. False if they are out of range."""
    cdef Py_ssize_t j, k, p = design.n_terms
    cdef Arena arena = Arena(NULL, 8 * p * p + 128)
    plan(design, &arena)
    memory = new_array(1, arena.used // 8)
    arena = arena_at(doubles(memory))
    cdef Conversion c = plan(design, &arena)
    cdef double* square = take(&arena, p * p)
    for j in range(p):
        for k in range(p):
            square[j * p + k] = root[k] if k >= j else 0
        root, ld = root + ld, ld - shrink
    set_shares(&c, design, scaling, origins)
    set_units(&c, design, scaling.scales)
    if design.basis == COLUMNS and c.mixed:
        add_shifted_rows(c.shares + 1, 1, square, p, p, p)
        c.mixed = 0
    find_errors(&c, p, square, p, 0, 1, out)
    return c.in_range


cdef bint is_graded(const Design* design) noexcept nogil:
    """Whether no term is a multiple of a later one, so that the shares form a triangle."""
    cdef Py_ssize_t i, j, k, m = design.n_inputs
    cdef bint divides
    for j in range(design.n_terms if design.basis != COLUMNS else 0):
        for k in range(j):
            divides = True
            for i in range(m):
                divides &= design.powers[j * m + i] <= design.powers[k * m + i]
            if divides:
                return False
    return True


cdef cnp.ndarray empty_like(cnp.ndarray coef):
    cdef cnp.ndarray out = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(coef), cnp.PyArray_DIMS(coef),
                                             cnp.NPY_DOUBLE, 0)
    cnp.PyArray_CLEARFLAGS(out, cnp.NPY_ARRAY_WRITEABLE)
    return out


def errors_of_results(cnp.ndarray coef not None, cnp.ndarray packed not None, Terms terms not None,
                      bint are_sigmas):
    """For what `solve_table` gave, or None."""
    cdef const Header* header = <Header*>cnp.PyArray_DATA(packed)
    cdef Results results = results_in(packed)
    cdef Py_ssize_t i, j, p = header.p
    cdef Design design = terms.design
    cdef Conversion ranges
    cdef double noise
    if design.n_terms != p or cnp.PyArray_SIZE(coef) != p * header.k:
        raise ValueError("the results do not suit the terms")
    found, design.basis = empty_like(coef), header.basis
    cdef double* out = doubles(found)
    ranges.in_range = is_graded(&design) and find_unit_errors(
        &design, &results.scaling, results.origins, results.root, triangle_ld(p), 0, out
    )
    for j in range(header.k - 1, -1, -1):
        noise = noise_of(&ranges, results.rss[j], header.tally.count - p,
                         results.scaling.scales[header.m + j], are_sigmas, header.root_scale)
        for i in range(p):
            out[j * p + i] = out[i] * noise
    return found if ranges.in_range else None


cdef void find_norms(Conversion* c, const double* root, Py_ssize_t width,
                     double* out) noexcept nogil:
    """The errors at unit noise, for a root of any form."""
    cdef Py_ssize_t i, j, k, p = c.p
    cdef double entry, squares
    for j in range(p):
        squares = 0
        for k in range(width if j < c.mixed else 0):
            entry = 0
            for i in range(j, p):
                entry += c.shares[j * p + i] * root[i * width + k]
            squares += entry * entry
        for k in range(0 if j < c.mixed else width):
            squares += root[j * width + k] * root[j * width + k]
        c.in_range &= 1e-180 < squares < 1e180
        out[j] = sqrt(squares) * c.units[j]


cdef void enter_member(const Roots* job, Py_ssize_t member, Conversion* c) noexcept nogil:
    cdef Design design = job.design
    cdef Scaling scaling = Scaling(of(job.scales, member), of(job.offsets, member),
                                   of(job.stretches, member), 1)
    design.basis = <TermKind><int>of(job.basis, member)[0]
    if (design.basis == COLUMNS) != (job.design.basis == COLUMNS):
        c.in_range = False
    else:
        set_shares(c, &design, &scaling, job.origins)
        set_units(c, &design, scaling.scales)


cdef void convert_roots(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                        Watch* watch) noexcept nogil:
    cdef Roots* job = <Roots*>argument
    cdef Arena arena = arena_at(scratch)
    cdef Conversion c = plan(&job.design, &arena)
    cdef Py_ssize_t j, member, p = c.p, width = job.width
    cdef bint differ = job.basis.step or job.scales.step or job.offsets.step or job.stretches.step
    cdef double* norms = take(&arena, p)
    cdef double* root = take(&arena, 0 if job.root.step else p * width)
    cdef double noise
    cdef bint is_ready = False
    for member in range(first, stop):
        noise = NAN if isnan(of(job.coef, member)[0]) else of(job.noise, member)[0]
        c.in_range &= not noise > 0 or is_moderate(noise)
        if not isnan(noise) and (differ or not is_ready):
            enter_member(job, member, &c)
        if not (isnan(noise) or is_ready or differ or job.root.step):
            memcpy(root, job.root.first, p * width * sizeof(double))
            if job.design.basis == COLUMNS and c.mixed:  # one root's intercept is summed exactly
                add_shifted_rows(c.shares + 1, 1, root, p, width, width)
                c.mixed = 0
            find_norms(&c, root, width, norms)
        elif not isnan(noise) and (differ or job.root.step):
            find_norms(&c, of(job.root, member), width, norms)
        is_ready |= not isnan(noise)
        for j in range(p):
            job.out[member * p + j] = NAN if isnan(noise) else norms[j] * noise
    if not c.in_range:
        job.in_range = False


def errors_of_roots(solution, Terms terms not None, noise):
    """For a Solution with dense roots of any form, or None."""
    cdef cnp.ndarray coef = solution.coef, root = solution.root
    cdef Py_ssize_t p = terms.design.n_terms, m = terms.design.n_inputs
    cdef Py_ssize_t axes = cnp.PyArray_NDIM(root), count = cnp.PyArray_SIZE(coef) // max(p, 1)
    cdef Arena arena = Arena(NULL, 0)
    cdef Roots job
    batch, owners = (<object>coef).shape, []
    if batch[len(batch) - 1] != p or cnp.PyArray_DIM(root, axes - 2) != p:
        return None
    if not (count and is_graded(&terms.design)):
        return None
    for part in solution.scales, solution.offsets, solution.stretches, solution.origins:
        if part.shape[part.ndim - 1] != m:
            return None
    batch, own, found = batch[:len(batch) - 1], (m,), empty_like(coef)
    job.design, job.width = terms.design, cnp.PyArray_DIM(root, axes - 1)
    job.out, job.in_range = doubles(found), True
    job.coef, job.noise = field_of(coef, batch, (p,), owners), field_of(noise, batch, (), owners)
    job.root = field_of(root, batch, (p, job.width), owners)
    job.basis = field_of(solution.basis, batch, (), owners)
    job.scales = field_of(solution.scales, batch, own, owners)
    job.offsets = field_of(solution.offsets, batch, own, owners)
    job.stretches = field_of(solution.stretches, batch, own, owners)
    job.origins = field_of(solution.origins, (), own, owners).first
    plan(&job.design, &arena)
    take(&arena, p)
    take(&arena, 0 if job.root.step else p * job.width)
    share_out(convert_roots, &job, count, count * (5.0 + p * (job.width if axes > 2 else 1)),
              arena.used)
    return found if job.in_range else None


cdef void convert_members(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                          Watch* watch) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Records records = job.records[0]
    cdef Design design = job.design[0]
    cdef Scaling scaling
    cdef Arena arena = arena_at(scratch)
    cdef Conversion c = plan(&design, &arena)
    cdef Py_ssize_t j, member, p = c.p, m = design.n_inputs, lead = 3 if records.weighted else 1
    cdef double noise, target_scale = 1
    cdef double* own
    cdef double* alone
    cdef double* out
    cdef int route, before = -1
    for member in range(first, stop):
        own, out = records.own + member * records.own_width, job.out + member * p
        route = records.routes[member]
        if records.status[member]:
            for j in range(p):
                out[j] = NAN
            continue
        if route == LSQ_ALONE:
            alone = <double*>job.scalings + member * (3 + 3 * m)
            design.basis, target_scale = <TermKind><int>alone[0], alone[1]
            scaling = Scaling(alone + 3, alone + 3 + m, alone + 3 + 2 * m, alone[2])
        elif before == -1 or before == LSQ_ALONE:
            design.basis, scaling = job.design.basis, job.scaling[0]
            target_scale = scaling.scales[m]
        if route != LSQ_ALONE and records.n_shifted:
            scaling.offsets = own + records.own_width - m
        if route == LSQ_ALONE or before == LSQ_ALONE or before == -1:
            set_units(&c, &design, scaling.scales)
            set_shares(&c, &design, &scaling, job.origins)
        elif records.n_shifted:
            set_shares(&c, &design, &scaling, job.origins)
        before = route
        noise = noise_of(&c, records.sums[member * (p + 2)],
                         (job.shared_count if route == LSQ_SHARED else own[0]) - p, target_scale,
                         records.are_sigmas, scaling.root_scale)
        if route == LSQ_SHARED:
            for j in range(p):
                out[j] = job.shared_errors[j] * noise
        elif p == 2:  # a constant lets the compiler unroll the loops
            find_errors(&c, 2, own + lead, 1, 1, noise, out)
        elif p == 3:
            find_errors(&c, 3, own + lead, 2, 1, noise, out)
        elif p == 4:
            find_errors(&c, 4, own + lead, 3, 1, noise, out)
        else:
            find_errors(&c, p, own + lead, p - 1, 1, noise, out)
    if not c.in_range:
        job.in_range = False


def errors_of_records(cnp.ndarray coef not None, Batch batch not None, shared):
    """For a finished batch, or None. `shared` is the record of its SHARED members."""
    cdef const Records* records = &batch.records
    cdef Design design = batch.terms.design
    cdef Py_ssize_t p = records.p, lead = 3 if records.weighted else 1
    cdef Arena arena = Arena(NULL, 0)
    cdef Conversion c
    if cnp.PyArray_SIZE(coef) != p * batch.count:
        raise ValueError("the coefficients do not suit the batch")
    found, shared_errors, design.basis = empty_like(coef), new_array(1, p), <TermKind>batch.basis
    cdef Job job = Job(records, &design, &batch.scaling, batch.origins, doubles(batch.scalings),
                       doubles(shared_errors), 0, doubles(found), is_graded(&design))
    plan(&design, &arena)
    if shared is not None and job.in_range:
        job.shared_count = doubles(shared)[0]
        if (memchr(records.routes, LSQ_IN_LANES, batch.count) == NULL
                and memchr(records.routes, LSQ_ALONE, batch.count) == NULL):
            job.in_range = find_unit_errors(&design, job.scaling, job.origins,
                                            doubles(shared) + lead, p - 1, 1,
                                            doubles(shared_errors))
        else:
            memory = new_array(1, arena.used // 8 + 8)
            arena = arena_at(doubles(memory))
            c = plan(&design, &arena)
            set_units(&c, &design, job.scaling.scales)
            set_shares(&c, &design, job.scaling, job.origins)
            find_errors(&c, p, doubles(shared) + lead, p - 1, 1, 1, doubles(shared_errors))
            job.in_range = c.in_range
    if job.in_range:
        share_out(convert_members, &job, batch.count, batch.count * (5.0 + p * p), arena.used)
    return found if job.in_range else None


def squared_norms(matrix):
    """Along the last axis, summed in order."""
    cdef cnp.ndarray rows = cnp.PyArray_FROMANY(matrix, cnp.NPY_DOUBLE, 1, 0,
                                                cnp.NPY_ARRAY_CARRAY_RO)
    cdef int axes = cnp.PyArray_NDIM(rows) - 1
    cdef cnp.ndarray found = cnp.PyArray_EMPTY(axes, cnp.PyArray_DIMS(rows), cnp.NPY_DOUBLE, 0)
    cdef Py_ssize_t i, k, count = cnp.PyArray_SIZE(found), length = cnp.PyArray_DIM(rows, axes)
    cdef const double* row = doubles(rows)
    cdef double* out = doubles(found)
    cdef double squares
    with nogil:
        for i in range(count):
            squares = 0
            for k in range(length):
                squares += row[k] * row[k]
            out[i], row = squares, row + length
    return found
