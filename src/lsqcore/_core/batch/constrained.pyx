"""Members within bounds and equalities, each from its triangle.

The variables are the user's coefficients times powers of two, so that bounds stay exact. Leading
terms that nothing holds, such as the intercept, are taken out first, to spare the rest's digits.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, isfinite, sqrt
from libc.string cimport memset

from lsqcore._core.batch.batch cimport doubles, share_out
from lsqcore._core.batch.fields cimport Field, field_of, of
from lsqcore._core.iterative.active_set cimport (
    ActiveSet, Variable, close_set, is_dependent, open_set, squared_misfit,
)
from lsqcore._core.iterative.equalities cimport Search, plan_search, search
from lsqcore._core.runtime.machine cimport Arena, Watch, arena_at, take

import numpy as np

from lsqcore._core.linear.solver import NOISE_ROUNDINGS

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
    Field triangle, projected, mixing, scales, blur, target_scale, target_offset
    const double* low
    const double* high
    const double* equalities
    const double* start
    const Py_ssize_t* chosen
    double* coef
    double* beta
    double* squares
    double* root  # NULL unless it is wanted
    int* rank
    unsigned char* held
    unsigned char* verdicts

cdef struct Room:
    Search search
    Py_ssize_t leading  # the terms that the search's columns were made without, or -1
    const double* r
    double condition  # squared, if r was found from its inverse
    double* inverse
    double* q
    double* x
    double* direction


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil:
    plan_search(&room.search, job.n, job.p, job.k, arena)
    room.inverse = take(arena, job.p * job.p * job.is_inverse)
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
    room.r, room.leading, room.condition = given, -1, 0
    for j in range(p if job.is_inverse else 0):
        for i in range(p):
            room.x[i] = i == j
        back_substitute(given, p, j + 1, j + 1, room.x)
        column = row = 0
        for i in range(p):
            room.inverse[i * p + j] = room.x[i]
            column += room.x[i] * room.x[i]
            row += given[j * p + i] * given[j * p + i]
        room.r, room.condition = room.inverse, room.condition + column * row


cdef void load_columns(const Job* job, Room* room, Py_ssize_t member,
                       Py_ssize_t leading) noexcept nogil:
    """R @ mixing, without the leading rows and columns."""
    cdef Search* s = &room.search
    cdef const double* mixing = of(job.mixing, member)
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
        s.noise[j] = ROUNDINGS * s.norms[j] + fabs(of(job.blur, member)[leading + j] * room.r[0])
        s.noise[j] *= DBL_EPSILON


cdef void load_limits(const Job* job, Room* room, Py_ssize_t member) noexcept nogil:
    cdef Search* s = &room.search
    cdef Py_ssize_t i, j, at, leading = room.leading, ld = s.m + 1
    cdef const double* scales = of(job.scales, member)
    cdef double unit = of(job.target_scale, member)[0]
    for i in range(s.n):
        s.rows[i * ld + s.m] = room.q[leading + i]
    if not leading:
        s.rows[s.m] += room.r[0] * of(job.target_offset, member)[0]
    for j in range(s.m):
        at = leading + j
        s.low[j], s.high[j] = job.low[at] / scales[at] * unit, job.high[at] / scales[at] * unit
        s.x[j] = job.start[at] / scales[at] * unit
        for i in range(job.k):
            s.equalities[i * ld + j] = job.equalities[i * (job.p + 1) + at] * scales[at]
    for i in range(job.k):
        s.equalities[i * ld + s.m] = job.equalities[i * (job.p + 1) + job.p] * unit


cdef void to_terms(const Job* job, const Room* room, Py_ssize_t member, const double* x,
                   double* beta) noexcept nogil:
    """Fill in `beta`, whose leading entries hold what their rows of R should give."""
    cdef const double* mixing = of(job.mixing, member)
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
    cdef const double* scales = of(job.scales, member)
    cdef double unit = of(job.target_scale, member)[0]
    cdef double* coef = job.coef + member * p
    cdef double* beta = job.beta + member * p
    for j in range(leading):
        beta[j] = room.q[j]
    for j in range(s.m):
        room.x[leading + j] = s.x[j]
    to_terms(job, room, member, room.x, beta)
    if leading:
        beta[0] += of(job.target_offset, member)[0]
    for j in range(leading):
        room.x[j] = beta[j]
    back_substitute(of(job.mixing, member), p, leading, p, room.x)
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
        to_terms(job, room, member, room.x, room.direction)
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
            load_columns(job, room, member, leading)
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
    cdef bint differ = job.triangle.step or job.mixing.step or job.blur.step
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
        job.verdicts[member] = solve_member(job, &room, member, watch)
    close_set(&room.search.active)


cdef class Constrainer:
    """Solves the members of `problems` within `limits`; _solve/constrained.py describes both."""

    cdef Job job
    cdef list owners
    cdef Py_ssize_t count
    #: A row or a value for each member. `squares` is what the limits add to the residual sum.
    cdef readonly object coef, beta, squares, rank, held, verdicts

    def __init__(self, problems, limits):
        cdef Job* job = &self.job
        batch, self.owners = problems.projected.shape[:problems.projected.ndim - 1], []
        job.n, job.p = problems.projected.shape[len(batch)], len(limits.low)
        job.k, job.n_mixed = len(limits.equalities), problems.mixing.shape[problems.mixing.ndim - 2]
        job.most_leading, job.is_inverse = problems.n_leading, problems.is_inverse
        if not job.most_leading <= min(job.n_mixed, job.n) or job.k > job.p - job.most_leading:
            raise ValueError("the leading terms must be mixed, and free of the equalities")
        n, p, owners = job.n, job.p, self.owners
        job.triangle = field_of(problems.triangle, batch, (p if job.is_inverse else n, p), owners)
        job.projected = field_of(problems.projected, batch, (p if job.is_inverse else n,), owners)
        job.mixing = field_of(problems.mixing, batch, (job.n_mixed, p), owners)
        job.scales = field_of(problems.scales, batch, (p,), owners)
        job.blur = field_of(problems.blur, batch, (p,), owners)
        job.target_scale = field_of(problems.target_scale, batch, (), owners)
        job.target_offset = field_of(problems.target_offset, batch, (), owners)
        job.low = field_of(limits.low, (), (p,), owners).first
        job.high = field_of(limits.high, (), (p,), owners).first
        job.start = field_of(limits.start, (), (p,), owners).first
        job.equalities = field_of(limits.equalities, (), (job.k, p + 1), owners).first
        self.count = count = problems.projected.size // n
        self.coef, self.beta = np.empty((count, p)), np.empty((count, p))
        self.squares, self.rank = np.zeros(count), np.zeros(count, np.intc)
        self.held, self.verdicts = np.zeros((count, p), bool), np.zeros(count, np.uint8)

    def solve(self, const Py_ssize_t[::1] chosen=None, double[:, :, ::1] roots=None):
        """The chosen members, or all. `roots` gets theirs, with zeros past the rank."""
        cdef Job job = self.job
        cdef Py_ssize_t count = self.count if chosen is None else chosen.shape[0]
        cdef int[::1] rank = self.rank
        cdef unsigned char[:, ::1] held = self.held.view(np.uint8)
        cdef unsigned char[::1] verdicts = self.verdicts
        cdef Arena arena = Arena(NULL, 0)
        cdef Room measured
        if count == 0:
            return
        if roots is not None and roots.size != self.count * job.p * job.p:
            raise ValueError("needs a square root for each member")
        if chosen is not None:
            job.chosen = &chosen[0]
        job.root = NULL if roots is None else &roots[0, 0, 0]
        job.coef, job.beta = doubles(self.coef), doubles(self.beta)
        job.squares = doubles(self.squares)
        job.rank, job.held, job.verdicts = &rank[0], &held[0, 0], &verdicts[0]
        plan(&job, &arena, &measured)
        share_out(solve_members, &job, count, count * (100 + 10.0 * job.n * job.p), arena.used)
        if job.lacks_memory:
            raise MemoryError
