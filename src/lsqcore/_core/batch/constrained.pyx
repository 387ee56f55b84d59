"""Members within bounds and equalities, each from its triangle.

The variables are the user's coefficients times powers of two, so that bounds stay exact. Leading
terms that nothing holds, such as the intercept, are taken out first, to spare the rest's digits.
"""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, isfinite, sqrt
from libc.string cimport memcpy, memset

from lsqcore._core.batch.batch cimport doubles, new_array, share_out
from lsqcore._core.batch.fields cimport Field, field_of, of
from lsqcore._core.data.table cimport Table
from lsqcore._core.iterative.active_set cimport (
    ActiveSet, Variable, close_set, is_dependent, open_set, squared_misfit,
)
from lsqcore._core.iterative.equalities cimport Search, plan_search, search
from lsqcore._core.linear.fitting cimport Call, prepare
from lsqcore._core.linear.solver cimport Results, factor_rows
from lsqcore._core.linear.survey cimport SOLVED, Outcome
from lsqcore._core.linear.tile cimport COLUMNS, Terms
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, take

import numpy as np

from lsqcore._core.linear.solver import NOISE_ROUNDINGS

cnp.import_array()

cdef double ROUNDINGS = NOISE_ROUNDINGS
# Pivots this far above their noise leave no doubt of the rank.
cdef double CLEAR = 1e6
# Past this condition number, a triangle cannot be had back from its inverse to eleven digits.
cdef double WORST_INVERSE = 1e4

cpdef enum Verdict:
    SETTLED
    DOUBTFUL  # settled, but the free columns may be collinear
    UNSETTLED
    OUT_OF_RANGE

cdef struct Job:
    Py_ssize_t n, p, k, n_mixed, most_leading
    bint is_inverse, lacks_memory
    Field triangle, projected, target_scale, target_offset
    Py_ssize_t row_step, column_step  # of the triangle
    Field scales, offsets, origins  # of the inputs; or for a polynomial, the terms' scales alone
    Field mixing  # only for a polynomial
    const double* low
    const double* high
    const double* equalities
    const double* start
    const Py_ssize_t* chosen
    double* coef
    double* beta
    double* squares
    double* root  # NULL unless it is wanted
    Py_ssize_t* rank
    unsigned char* held
    unsigned char* verdicts

cdef struct Room:
    Search search
    Py_ssize_t leading  # the terms that the search's columns were made without, or -1
    double* r
    double condition  # squared, if r was found from its inverse
    double* mixing  # beta is mixing @ x in its first n_mixed rows, and x in the rest
    double* scales  # x is coef / scales * target_scale
    double* blur  # what the rounding of each column's offset adds to its noise
    double* q
    double* x
    double* direction


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil:
    plan_search(&room.search, job.n, job.p, job.k, arena)
    room.r, room.mixing = take(arena, job.n * job.p), take(arena, job.n_mixed * job.p)
    room.scales, room.blur = take(arena, job.p), take(arena, job.p)
    room.q, room.x, room.direction = take(arena, job.n), take(arena, job.p), take(arena, job.p)
    room.leading = -1


cdef void back_substitute(const double* upper, Py_ssize_t ld, Py_ssize_t count, Py_ssize_t size,
                          double* x) noexcept nogil:
    """Solve the first `count` rows for x[:count], given the right side there and x[count:size]."""
    cdef Py_ssize_t i, j
    cdef double total
    for i in range(count - 1, -1, -1):
        total = x[i]
        for j in range(i + 1, size):
            total -= upper[i * ld + j] * x[j]
        x[i] = total / upper[i * ld + i]


cdef void read_triangle(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    cdef const double* given = of(job.triangle, member)
    cdef Py_ssize_t i, j, p = job.p
    cdef double column, row
    room.leading, room.condition = -1, 0
    for i in range(0 if job.is_inverse else job.n):
        for j in range(p):
            room.r[i * p + j] = given[i * job.row_step + j * job.column_step]
    for j in range(p if job.is_inverse else 0):
        for i in range(p):
            room.x[i] = i == j
        back_substitute(given, p, j + 1, j + 1, room.x)
        column = row = 0
        for i in range(p):
            room.r[i * p + j] = room.x[i]
            column += room.x[i] * room.x[i]
            row += given[j * p + i] * given[j * p + i]
        room.condition += column * row


cdef void read_scaling(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    cdef const double* scales = of(job.scales, member)
    cdef Py_ssize_t j, p = job.p, first = job.n_mixed if job.mixing.first == NULL else 0
    cdef double offset
    memset(room.blur, 0, p * sizeof(double))
    memcpy(room.scales + first, scales, (p - first) * sizeof(double))
    if job.mixing.first != NULL:
        memcpy(room.mixing, of(job.mixing, member), p * p * sizeof(double))
    elif first:
        room.scales[0] = room.mixing[0] = 1
        for j in range(p - 1):
            offset = of(job.offsets, member)[j]
            room.mixing[j + 1] = offset + of(job.origins, member)[j] * scales[j]
            room.blur[j + 1] = fabs(offset * room.r[0]) / 2


cdef void load_columns(const Job* job, Room* room, Py_ssize_t leading) noexcept nogil:
    """R @ mixing, without the leading rows and columns."""
    cdef Search* s = &room.search
    cdef const double* mixing = room.mixing
    cdef const double* r
    cdef Py_ssize_t i, j, t, p = job.p
    cdef double* row
    s.n, s.m, s.k, room.leading = job.n - leading, p - leading, job.k, leading
    memset(s.norms, 0, s.m * sizeof(double))
    for i in range(s.n):
        r, row = room.r + (leading + i) * p, s.rows + i * (s.m + 1)
        for j in range(s.m):
            row[j] = r[leading + j] if leading + j >= job.n_mixed else 0
        for t in range(leading + i, job.n_mixed):
            for j in range(s.m):
                row[j] += r[t] * mixing[t * p + leading + j]
        for j in range(s.m):
            s.norms[j] += row[j] * row[j]
    for j in range(s.m):
        s.norms[j] = sqrt(s.norms[j])
        s.noise[j] = DBL_EPSILON * (ROUNDINGS * s.norms[j] + room.blur[leading + j])


cdef void load_limits(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    cdef Search* s = &room.search
    cdef Py_ssize_t i, j, at, leading = room.leading, ld = s.m + 1
    cdef const double* scales = room.scales
    cdef double unit = of(job.target_scale, member)[0]
    for i in range(s.n):
        s.rows[i * ld + s.m] = room.q[leading + i]
    if not leading:
        s.rows[s.m] += room.r[0] * of(job.target_offset, member)[0]
    for j in range(s.m):
        at = leading + j
        s.low[j], s.high[j] = job.low[at] / scales[at] * unit, job.high[at] / scales[at] * unit
        s.x[j] = job.start[at] / scales[at] * unit if job.k else 0
        s.x[j] = min(max(s.x[j], s.low[j]), s.high[j])
        for i in range(job.k):
            s.equalities[i * ld + j] = job.equalities[i * (job.p + 1) + at] * scales[at]
    for i in range(job.k):
        s.equalities[i * ld + s.m] = job.equalities[i * (job.p + 1) + job.p] * unit


cdef void to_terms(const Job* job, const Room* room, const double* x, double* beta) noexcept nogil:
    """Fill in `beta`, whose leading entries hold what their rows of R should give."""
    cdef const double* mixing = room.mixing
    cdef Py_ssize_t i, j, p = job.p
    for i in range(room.leading, p):
        beta[i] = x[i] if i >= job.n_mixed else 0
        for j in range(i, p if i < job.n_mixed else 0):
            beta[i] += mixing[i * p + j] * x[j]
    back_substitute(room.r, p, room.leading, p, beta)


cdef Py_ssize_t read_off(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    """Write the coefficients. Returns the first leading one that is out of bounds, or -1."""
    cdef const Search* s = &room.search
    cdef Py_ssize_t j, p = job.p, leading = room.leading, crossed = -1
    cdef const double* scales = room.scales
    cdef double unit = of(job.target_scale, member)[0]
    cdef double* coef = job.coef + member * p
    cdef double* beta = job.beta + member * p
    for j in range(leading):
        beta[j] = room.q[j]
    for j in range(s.m):
        room.x[leading + j] = s.x[j]
    to_terms(job, room, room.x, beta)
    if leading:
        beta[0] += of(job.target_offset, member)[0]
    for j in range(leading):
        room.x[j] = beta[j]
    back_substitute(room.mixing, p, leading, p, room.x)
    for j in range(p - 1, -1, -1):
        coef[j] = room.x[j] / unit * scales[j]
        if j < leading:
            crossed = crossed if job.low[j] < coef[j] < job.high[j] else j
        elif room.x[j] <= s.low[j - leading] or room.x[j] >= s.high[j - leading]:
            coef[j] = job.low[j] if room.x[j] <= s.low[j - leading] else job.high[j]
    return crossed


cdef Verdict judge(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    """Write which coefficients are held, and the rank."""
    cdef Search* s = &room.search
    cdef ActiveSet* a = &s.active
    cdef unsigned char* held = job.held + member * job.p
    cdef Verdict verdict = SETTLED
    cdef const Variable* v
    cdef Py_ssize_t i, t
    cdef bint is_free
    memset(held, 0, room.leading)
    memset(held + room.leading, 1, s.m)
    for i in range(a.p):
        v = &a.variables[i]
        # On its bound, it is still not held if the free columns could take over some of its work.
        is_free = v.low < a.x[i] < v.high or (
            v.low < v.high and v.norm > v.noise and is_dependent(a, i)
        )
        if is_free and not (i < a.n_free and fabs(a.rows[i * a.ld + i]) > CLEAR * v.noise):
            verdict = DOUBTFUL
        held[room.leading + v.index] = not is_free
        for t in range(s.k if is_free else 0):
            if s.reduced[t * (s.m + 1) + v.index] != 0:
                held[room.leading + s.basic[t]] = False
    job.rank[member], job.squares[member] = room.leading + a.n_free, squared_misfit(a)
    for i in range(job.p):
        if not (isfinite(job.coef[member * job.p + i]) and isfinite(room.x[i])):
            return OUT_OF_RANGE
    return verdict


cdef void write_root(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    """A column for each leading term, and then for each free variable."""
    cdef const Search* s = &room.search
    cdef const ActiveSet* a = &s.active
    cdef Py_ssize_t i, j, t, at, p = job.p, leading = room.leading
    cdef double* root = job.root + member * p * p
    memset(root, 0, p * p * sizeof(double))
    for j in range(leading + a.n_free):
        memset(room.x, 0, p * sizeof(double))
        for i in range(j + 1 - leading):
            a.work[i] = leading + i == j
        back_substitute(a.rows, a.ld, j + 1 - leading, j + 1 - leading, a.work)
        for i in range(j + 1 - leading):
            at = a.variables[i].index
            room.x[leading + at] = a.work[i]
            for t in range(s.k):
                room.x[leading + s.basic[t]] -= s.reduced[t * (s.m + 1) + at] * a.work[i]
        for i in range(leading):
            room.direction[i] = i == j
        to_terms(job, room, room.x, room.direction)
        for i in range(p):
            root[i * p + j] = room.direction[i]


cdef Verdict solve_member(const Job* job, Room* room, Py_ssize_t member,
                          Watch* watch) noexcept nogil:
    cdef const double* given = of(job.projected, member)
    cdef Py_ssize_t i, j, leading = job.most_leading
    if not room.condition < WORST_INVERSE * WORST_INVERSE:
        return DOUBTFUL
    for i in range(job.n):
        room.q[i] = 0 if job.is_inverse else given[i]
        for j in range(i, job.p if job.is_inverse else 0):
            room.q[i] += room.r[i * job.p + j] * given[j]
    while leading >= 0:
        if leading != room.leading:
            load_columns(job, room, leading)
        load_limits(job, room, member)
        if not search(&room.search, watch):
            return UNSETTLED
        leading = read_off(job, room, member)
    if job.root != NULL:
        write_root(job, room, member)
    return judge(job, room, member)


cdef void solve_members(void* argument, Py_ssize_t first, Py_ssize_t stop, void* scratch,
                        Watch* watch) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef bint differ = job.triangle.step or job.mixing.step or job.scales.step or job.offsets.step
    cdef Arena arena = arena_at(scratch)
    cdef Py_ssize_t i, member
    cdef Room room
    plan(job, &arena, &room)
    if not open_set(&room.search.active, job.n, job.p):
        job.lacks_memory = True
        return
    for i in range(first, stop):
        member = i if job.chosen == NULL else job.chosen[i]
        if differ or i == first:
            read_triangle(job, &room, member)
            read_scaling(job, &room, member)
        job.verdicts[member] = solve_member(job, &room, member, watch)
    close_set(&room.search.active)


cdef int run(Job* job, Py_ssize_t count) except -1:
    cdef Arena arena = Arena(NULL, 0)
    cdef Room measured
    plan(job, &arena, &measured)
    share_out(solve_members, job, count, count * (100 + 10.0 * job.n * job.p), arena.used)
    if job.lacks_memory:
        raise MemoryError
    return 0


cdef class Constrainer:
    """Solves the members of `problems` within `limits`; _solve/constrained.py describes both."""

    cdef Job job
    cdef list owners
    #: A row or a value for each member. `squares` is what the limits add to the residual sum.
    cdef readonly object coef, beta, squares, rank, held, verdicts

    def __init__(self, problems, limits):
        cdef Job* job = &self.job
        self.owners = owners = []
        count, n = problems.projected.shape
        batch, p, k = (count,), len(limits.low), len(limits.equalities)
        job.n, job.p, job.k, job.row_step, job.column_step = n, p, k, p, 1
        job.most_leading, job.is_inverse = problems.n_leading, problems.is_inverse
        job.triangle = field_of(problems.triangle, batch, (n, p), owners)
        job.projected = field_of(problems.projected, batch, (n,), owners)
        job.target_scale = field_of(problems.target_scale, batch, (), owners)
        job.target_offset = field_of(problems.target_offset, batch, (), owners)
        job.n_mixed, inputs = problems.has_constant, (p - problems.has_constant,)
        if problems.mixing is None:
            job.offsets = field_of(problems.offsets, batch, inputs, owners)
            job.origins = field_of(problems.origins, batch, inputs, owners)
        else:
            job.n_mixed, inputs = p, (p,)
            job.mixing = field_of(problems.mixing, batch, (p, p), owners)
        job.scales = field_of(problems.scales, batch, inputs, owners)
        if job.most_leading > min(job.n_mixed, n, p - k) or (job.is_inverse and n != p):
            raise ValueError("the problems do not suit the limits")
        job.low = field_of(limits.low, (), (p,), owners).first
        job.high = field_of(limits.high, (), (p,), owners).first
        job.start = field_of(limits.start, (), (p,), owners).first
        job.equalities = field_of(limits.equalities, (), (k, p + 1), owners).first
        self.coef, self.beta = new_array(count, p), new_array(count, p)
        self.squares, self.rank = np.zeros(count), np.zeros(count, np.intp)
        self.held, self.verdicts = np.zeros((count, p), bool), np.zeros(count, np.uint8)
        job.coef, job.beta = doubles(self.coef), doubles(self.beta)
        job.squares, job.rank = doubles(self.squares), <Py_ssize_t*>cnp.PyArray_DATA(self.rank)
        job.held = <unsigned char*>cnp.PyArray_DATA(self.held)
        job.verdicts = <unsigned char*>cnp.PyArray_DATA(self.verdicts)

    def start_from(self, plain):
        """Takes the plain fits, and gives the numbers of those that the limits may move."""
        cdef const Job* job = &self.job
        cdef Py_ssize_t j, member, p = job.p, count = len(self.coef), n_moved = 0
        cdef bint is_moved
        batch, owners, moved = (count,), [], np.empty(count, np.intp)
        cdef Field coef = field_of(plain.coef, batch, (p,), owners)
        cdef Field status = field_of(plain.status, batch, (), owners)
        self.coef[:], self.beta[:], self.rank[:] = plain.coef, plain.beta, plain.rank
        for member in range(count):
            is_moved = job.k > 0
            for j in range(p):
                is_moved |= not job.low[j] < of(coef, member)[j] < job.high[j]
            (<Py_ssize_t*>cnp.PyArray_DATA(moved))[n_moved] = member
            n_moved += is_moved and of(status, member)[0] == 0
        return moved[:n_moved]

    def solve(self, const Py_ssize_t[::1] chosen=None, roots=None):
        """The chosen members, or all. `roots` gets theirs, with zeros past the rank."""
        cdef Job job = self.job
        cdef Py_ssize_t count = len(self.coef) if chosen is None else chosen.shape[0]
        if roots is not None:
            if roots.size != self.coef.size * job.p:
                raise ValueError("needs a square root for each member")
            job.root = doubles(roots)
        if count and chosen is not None:
            job.chosen = &chosen[0]
        run(&job, count)


def solve_in_box(Table table not None, Terms terms not None, double low, double high):
    """For the small-call gate: the coefficients of plain columns with one pair of bounds for all,
    the packed factor, and whether a bound holds any. None unless the rest are well determined.
    """
    cdef Call call = prepare(&table.data, terms, False)
    cdef const Results* found = &call.solver.results
    cdef Py_ssize_t j, rank, p = terms.design.n_terms, m = terms.design.n_inputs
    cdef unsigned char verdict
    cdef double squares
    cdef Outcome outcome
    cdef Job job
    with nogil:
        outcome = factor_rows(&call.solver)
    call.finish(outcome)
    if outcome != SOLVED or terms.design.basis != COLUMNS:
        return None
    memory = new_array(4, p)
    cdef double* box = doubles(memory)
    for j in range(p):
        box[j], box[p + j] = low, high
    memset(&job, 0, sizeof(Job))
    job.n, job.p, job.row_step, job.column_step = p, p, 1, call.solver.triangle.ld
    job.n_mixed = job.most_leading = p - m
    job.triangle.first, job.projected.first = found.root, found.beta
    job.scales.first, job.target_scale.first = found.scaling.scales, found.scaling.scales + m
    job.offsets.first, job.target_offset.first = found.scaling.offsets, found.scaling.offsets + m
    job.origins.first, job.low, job.high = found.origins, box, box + p
    job.coef, job.beta, job.held = doubles(call.coef), box + 2 * p, <unsigned char*>(box + 3 * p)
    job.squares, job.rank, job.verdicts = &squares, &rank, &verdict
    run(&job, 1)
    return (call.coef, call.packed, rank < p) if verdict == SETTLED else None
