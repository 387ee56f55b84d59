"""Factoring one square matrix: when to rescale it, when it is singular, and its determinant.

Most matrices are factored as they are, and cleared by solving for one probe vector. The others
are rescaled if their rows differ in size, then judged by a measure that units do not change.
A complex matrix only takes the first way.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, copysign, fabs, isnan, sqrt
from libc.string cimport memset

from lsqcore._core.elimination.blocked cimport factor_in_place, kernels
from lsqcore._core.elimination.kernels cimport SAFE_CONDITION, SAFE_MAGNITUDE, probe_entry
from lsqcore._core.elimination.scaling cimport balance, exponent_of, times_power_of_two
from lsqcore._core.elimination.strided cimport entry, from_entry, read
from lsqcore._core.runtime.machine cimport interrupted, run_tasks

cdef enum:
    THREADED_COPY = 300_000  # values, from which threads share the copying
    BAND = 64  # rows that one of them copies at a time

# Partial pivoting ignores the units of columns, but needs rows of about one size.
cdef double EVEN_ROWS = 16
# Entries that are all this close in size leave rescaling nothing to repair.
cdef double EVEN_ENTRIES = 1e6
# Rescaling can leave other entries level with those it chose for the diagonal. Pivoting on them
# instead would lose digits at every step along a band.
cdef double RESCALED_LOYALTY = 4
# Entries can double at every step, as in Wilkinson's matrix, but only along one order of the
# pivots. Rows that are scaled at random, by up to 2**(this * attempt), take another.
cdef int SHAKE = 3, MOST_SHAKES = 4


cdef bint has_even_rows(Strided a, Py_ssize_t n, double largest) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n):
        for j in range(n):
            if largest < EVEN_ROWS * fabs(entry(a, i, j)):
                break
        else:
            return False
    return True


cdef bint only_columns_differ(Strided a, Py_ssize_t n, double* column_sizes) noexcept nogil:
    """Whether dividing each column by its largest entry would leave even rows and entries."""
    cdef Py_ssize_t i, j
    cdef double size
    cdef bint even_row
    for j in range(n):
        column_sizes[j] = 0
    for i in range(n):
        for j in range(n):
            column_sizes[j] = max(column_sizes[j], fabs(entry(a, i, j)))
    for i in range(n):
        even_row = False
        for j in range(n):
            size = fabs(entry(a, i, j))
            if 0 < EVEN_ENTRIES * size < column_sizes[j]:
                return False
            even_row |= column_sizes[j] < EVEN_ROWS * size
        if not even_row:
            return False
    return True


cdef inline bint suits_pivoting(const Factorization* s, Strided a, double largest) noexcept nogil:
    return has_even_rows(a, s.f.n, largest) or only_columns_differ(a, s.f.n, s.scratch + s.f.n)


cdef bint has_even_entries(Strided a, Py_ssize_t n, double largest) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n):
        for j in range(n):
            if 0 < EVEN_ENTRIES * fabs(entry(a, i, j)) < largest:
                return False
    return True


cdef double load_rows(const Factors* f, Strided a, Py_ssize_t top, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t i, width = f.n * f.parts
    cdef double* copy = f.lu + top * f.ld
    a = from_entry(a, top, 0)
    if padded(width) < f.parts * padded(f.n):
        for i in range(rows):
            memset(copy + i * f.ld + padded(width), 0, PANEL * sizeof(double))
    if not a.single and a.column_step == sizeof(double):
        return kernels().copy_rows(
            <double*>a.data, a.row_step // <Py_ssize_t>sizeof(double), copy, f.ld, rows, width
        )
    read(a, rows, width, copy, f.ld)
    return kernels().copy_rows(copy, f.ld, copy, f.ld, rows, width)


cdef struct Loading:
    const Factorization* s
    Strided a


cdef void load_band(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Factorization* s = (<Loading*>job).s
    cdef Py_ssize_t top = index * BAND
    s.scratch[index] = load_rows(&s.f, (<Loading*>job).a, top, min(<Py_ssize_t>BAND, s.f.n - top))


cdef double load(const Factorization* s, Strided a, Crew crew) noexcept nogil:
    """Make the working copy. Its largest magnitude, or NaN if it is not finite."""
    cdef Loading job = Loading(s, a)
    cdef Py_ssize_t i, n_bands = (s.f.n + BAND - 1) // BAND
    cdef double largest = 0
    if s.f.n * s.f.ld < THREADED_COPY:
        return load_rows(&s.f, a, 0, s.f.n)
    run_tasks(load_band, &job, n_bands, crew.n_threads)
    for i in range(n_bands):
        if isnan(s.scratch[i]) or s.scratch[i] > largest:
            largest = s.scratch[i]
    return largest


cdef inline double pivot_size(const Factors* f, Py_ssize_t i) noexcept nogil:
    cdef const double* pivot = f.lu + i * (f.ld + f.parts)
    return fabs(pivot[0]) if f.parts == 1 else fabs(pivot[0]) + fabs(pivot[1])


cdef bint has_grown(const Factors* f, double largest) noexcept nogil:
    """Whether a pivot so far exceeds the entries that its rounding errors swamp them."""
    cdef Py_ssize_t i
    for i in range(f.n):
        if not pivot_size(f, i) <= 4 * f.n * largest:
            return True
    return False


cdef Verdict factor_copy(Factorization* s, double loyalty, Crew crew) noexcept nogil:
    cdef Py_ssize_t i, other
    s.f.loyalty = loyalty
    factor_in_place(&s.f, s.scratch, crew)
    if interrupted(crew.watch, crew.thread, 0):
        return INTERRUPTED
    for i in range(s.f.n):
        other = s.f.swaps[i]
        s.order[i], s.order[other] = s.order[other], s.order[i]
    return SOLVED


cdef Verdict factor_unscaled(
    Factorization* s, Strided a, Crew crew, double* largest
) noexcept nogil:
    cdef Py_ssize_t i
    s.scaled = False
    for i in range(s.f.n):
        s.order[i], s.row_exponents[i], s.column_exponents[i] = i, 0, 0
    largest[0] = load(s, a, crew)
    return NOT_FINITE if isnan(largest[0]) else factor_copy(s, 1, crew)


cdef inline int shake(Py_ssize_t row, int attempt) noexcept nogil:
    return <int>(fabs(probe_entry(row + 7919 * attempt)) * (SHAKE * max(attempt, 0) + 0.99))


cdef Verdict factor_rescaled(Factorization* s, Strided a, Crew crew) noexcept nogil:
    """SINGULAR here means that the zeros alone make it so."""
    cdef Py_ssize_t n = s.f.n, i, j, row
    cdef int attempt
    cdef Verdict outcome = SINGULAR
    load(s, a, crew)
    s.scaled = True
    if not balance(
        s.f.lu, s.f.ld, n, s.row_exponents, s.column_exponents, s.order, s.scratch, crew
    ):
        return INTERRUPTED if interrupted(crew.watch, crew.thread, 0) else SINGULAR
    for attempt in range(MOST_SHAKES + 1):
        for i in range(n):
            row = s.order[i]
            s.row_exponents[row] += shake(row, attempt - 1) - shake(row, attempt)
            for j in range(n):
                s.f.lu[i * s.f.ld + j] = times_power_of_two(
                    entry(a, row, j), s.row_exponents[row] + s.column_exponents[j]
                )
        kernels().copy_rows(s.f.lu, s.f.ld, s.f.lu, s.f.ld, n * (attempt > 0), n)  # the padding
        outcome = factor_copy(s, 1 if attempt else RESCALED_LOYALTY, crew)
        if outcome != SOLVED or not has_grown(&s.f, 2 * s.f.loyalty):
            break
    return outcome


cdef inline bint moderate(double size) noexcept nogil:
    return 1 / SAFE_MAGNITUDE < size < SAFE_MAGNITUDE


cdef double probe(const Factorization* s) noexcept nogil:
    """Leave inv(A) @ p at the start of the scratch, for some p of size 1, and return its 1-norm."""
    cdef Py_ssize_t i
    cdef double norm = 0
    for i in range(s.f.n * s.f.parts):
        s.scratch[i] = probe_entry(i)
    kernels(s.f.parts).solve_vector(s.f.lu, s.f.ld, s.f.n, s.scratch, 1)
    for i in range(s.f.n * s.f.parts):
        norm += fabs(s.scratch[i])
    return norm


cdef bint is_clearly_regular(const Factorization* s, double largest) noexcept nogil:
    return largest * probe(s) < SAFE_CONDITION


cdef bint survives_rounding(const Factorization* s) noexcept nogil:
    """Whether the matrix is further from singular than the rounding errors in its factors reach.

    If u and v are nearly null vectors, A + E is singular once u @ E @ v cancels u @ A @ v. Rounding
    each product L[i, k] * U[k, j] contributes to E, so the measure is the root sum of squares of
    u[i] * L[i, k] * U[k, j] * v[j], over u @ A @ v. Scaling a row or a column cancels out of it.
    v is the probe's solution, and u solves u @ A = q for a q with the signs of v.
    """
    cdef Py_ssize_t n = s.f.n, i, j
    cdef double* v = s.scratch
    cdef double* u = v + n
    cdef double* upper_squares = u + n
    cdef double* lower_squares = upper_squares + n
    cdef const double* row
    cdef double u_a_v = 0, total = 0, term, weight, squares

    for j in range(n):
        u[j] = lower_squares[j] = 0
    for i in range(n):
        row = s.f.lu + i * s.f.ld
        for j in range(i, n):
            u[j] += fabs(row[j])
    for j in range(n):
        u[j] = copysign(u[j], v[j])
        u_a_v += u[j] * v[j]
    for j in range(n):
        v[j] /= u_a_v

    for i in range(n):  # u = u @ inv(U)
        row = s.f.lu + i * s.f.ld
        weight = u[i] / row[i]
        squares = 0
        for j in range(i, n):
            u[j] -= weight * row[j]
            term = row[j] * v[j]
            squares += term * term
        u[i], upper_squares[i] = weight, squares
    for i in reversed(range(n)):  # u = u @ inv(L)
        row = s.f.lu + i * s.f.ld
        weight = u[i]
        for j in range(i):
            term = weight * row[j]
            u[j] -= term
            lower_squares[j] += term * term
        total += upper_squares[i] * (lower_squares[i] + weight * weight)
    return u_a_v < INFINITY and 2 * n * DBL_EPSILON * sqrt(total) < 1


cdef double least_pivot(const Factors* f) noexcept nogil:
    cdef double least = INFINITY
    cdef Py_ssize_t i
    for i in range(f.n):
        least = min(least, pivot_size(f, i))
    return least


cdef Verdict factor(Factorization* s, Strided a, Crew crew) noexcept nogil:
    cdef double largest, inverse_size
    cdef Py_ssize_t n = s.f.n
    cdef Verdict outcome = factor_unscaled(s, a, crew, &largest)
    if outcome != SOLVED or n == 0:
        return outcome
    if s.f.parts == 2:
        return SOLVED if (
            pivots_are_sound(s, a, largest) and is_clearly_regular(s, largest)
        ) else SINGULAR
    if moderate(largest) and not has_grown(&s.f, largest):
        inverse_size = probe(s)
        if largest * inverse_size < SAFE_CONDITION:
            return SOLVED
        if inverse_size < SAFE_MAGNITUDE and suits_pivoting(s, a, largest):
            if survives_rounding(s):
                return SOLVED
            if has_even_entries(a, n, largest):
                return SINGULAR
        elif least_pivot(&s.f) == 0 and has_even_entries(a, n, largest):
            return SINGULAR
    outcome = factor_rescaled(s, a, crew)
    if outcome != SOLVED:
        return outcome
    return SOLVED if is_clearly_regular(s, 1) or survives_rounding(s) else SINGULAR


cdef bint pivots_are_sound(const Factorization* s, Strided a, double largest) noexcept nogil:
    cdef double least = least_pivot(&s.f)
    if not moderate(largest) or has_grown(&s.f, largest):
        return False
    if largest < SAFE_CONDITION * least or s.f.parts == 2:
        return largest < SAFE_CONDITION * least
    if least == 0:
        return has_even_entries(a, s.f.n, largest)
    return moderate(least) and suits_pivoting(s, a, largest)


cdef int sort_for_sign(Py_ssize_t* order, Py_ssize_t n) noexcept nogil:
    """Sort a permutation, and return its sign."""
    cdef Py_ssize_t i, other
    cdef int sign = 1
    for i in range(n):
        while order[i] != i:
            other = order[i]
            order[i], order[other], sign = order[other], other, -sign
    return sign


cdef Determinant complex_product(const Factors* f, int sign) noexcept nogil:
    cdef Determinant d = Determinant(sign, 0, 0)
    cdef const double* pivot
    cdef double real, imaginary
    cdef Py_ssize_t i
    cdef int shift
    for i in range(f.n):
        pivot = f.lu + i * (f.ld + 2)
        real = d.mantissa * pivot[0] - d.imaginary * pivot[1]
        imaginary = d.mantissa * pivot[1] + d.imaginary * pivot[0]
        shift = exponent_of(fabs(real) + fabs(imaginary))
        d = Determinant(
            times_power_of_two(real, -shift), times_power_of_two(imaginary, -shift),
            d.exponent + shift,
        )
    return d


cdef Verdict determinant(
    Factorization* s, Strided a, Crew crew, Determinant* result
) noexcept nogil:
    cdef double largest, pivot, mantissa = 1
    cdef Py_ssize_t i, exponent = 0
    cdef int shift
    cdef Verdict outcome = factor_unscaled(s, a, crew, &largest)
    result[0] = Determinant(0, 0, 0)
    if outcome == SOLVED and s.f.parts == 2:
        result[0] = complex_product(&s.f, sort_for_sign(s.order, s.f.n))
        return SOLVED if pivots_are_sound(s, a, largest) else SINGULAR
    if outcome == SOLVED and not pivots_are_sound(s, a, largest):
        outcome = factor_rescaled(s, a, crew)
    if outcome != SOLVED:
        return SOLVED if outcome == SINGULAR else outcome
    for i in range(s.f.n):
        pivot = s.f.lu[i * s.f.ld + i]
        if pivot == 0:
            return SOLVED
        shift = exponent_of(pivot)
        mantissa *= times_power_of_two(pivot, -shift)
        exponent += shift - s.row_exponents[i] - s.column_exponents[i]
        if i % 512 == 511 or i == s.f.n - 1:  # each factor is below 2
            shift = exponent_of(mantissa)
            mantissa = times_power_of_two(mantissa, -shift)
            exponent += shift
    result[0] = Determinant(sort_for_sign(s.order, s.f.n) * mantissa, 0, exponent)
    return SOLVED
