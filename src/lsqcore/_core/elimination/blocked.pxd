from lsqcore._core.elimination.kernels cimport LOWER, PANEL, TRANSPOSED, EliminationKernels
from lsqcore._core.elimination.views cimport Matrix, view
from lsqcore._core.runtime.machine cimport Watch


# Who does the work: `n_threads` threads, of which the caller is number `thread` to the watch.
cdef struct Crew:
    int n_threads
    int thread
    Watch* watch

# P @ A = L @ U, row-major, with rows padded by zeros to whole panels.
# Widths and leading dimensions count doubles, here and in the modules above.
cdef struct Factors:
    Py_ssize_t n, ld
    Py_ssize_t parts  # the doubles in an entry: 1 if real, 2 if complex
    double* lu
    ptrdiff_t* swaps  # step i exchanged rows i and swaps[i]
    double loyalty  # a diagonal entry gives way only to a pivot over this many times its size
    bint blas  # large products go to SciPy's BLAS, which brings its own threads
    int triangle  # zero, or the flags of the one triangle that is the whole matrix


cdef const EliminationKernels* kernels(Py_ssize_t parts=*) noexcept nogil

# Whether BLAS is the faster for a matrix of this size. If so, it is now loaded.
cdef bint prepare_blas(Py_ssize_t n) except -1

# Overwrites A in `lu`. `scratch` holds PANEL * padded(n) entries.
cdef void factor_in_place(const Factors* f, double* scratch, Crew crew) noexcept nogil

# b = inv(L) @ b. If `identity_from` is not negative, b holds the identity's columns from that one
# on, and is at most DEPTH wide.
cdef void substitute_forward(const Factors* f, Matrix b, Py_ssize_t identity_from) noexcept nogil

# b = inv(U) @ b
cdef void substitute_back(const Factors* f, Matrix b) noexcept nogil


cdef inline Matrix factors_of(const Factors* f) noexcept nogil:
    return view(f.lu, f.n, f.n * f.parts, f.ld)


cdef inline Py_ssize_t last_solved(const Factors* f) noexcept nogil:
    """The row of a solution that NaN or infinity anywhere in its column reaches."""
    cdef bint is_stored_lower = f.triangle & LOWER, is_transposed = f.triangle & TRANSPOSED
    return f.n - 1 if (not is_stored_lower) != (not is_transposed) else 0


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + PANEL - 1) // PANEL * PANEL


cdef inline Py_ssize_t leading_dimension(Py_ssize_t n) noexcept nogil:
    """An odd number of cache lines, so that a column spreads over the whole cache."""
    return padded(n) | PANEL
