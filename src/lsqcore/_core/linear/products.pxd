# Matrix products on one tile. Threads share them out where a problem has too few rows to split.

from libc.stddef cimport ptrdiff_t

from lsqcore._core.runtime.kernels cimport Tally, Triangle
from lsqcore._core.linear.tile cimport Problem, Tile


cdef extern from "kernels/products.h" nogil:
    ctypedef struct Upper "lsq_upper":
        const double* values
        ptrdiff_t step
        const double* units
        const double* sizes

# Some vectors of coefficients, and where their products with the terms go.
cdef struct Combination:
    const double* vectors
    Py_ssize_t count, step
    const double* factors  # NULL adds the products to `out`. Else they replace it, times these.
    double* out
    Py_ssize_t out_ld

# Fills a tile's run, as load_precisely does.
ctypedef void (*Load)(const Problem* problem, Tile* tile, Tally* tally) noexcept nogil

cdef void load_terms(const Problem* problem, Tile* tile, Tally* tally) noexcept nogil
cdef void load_in_pieces(Load load, const Problem* problem, Tile* tile, Tally* tally,
                         int threads) noexcept nogil
cdef void combine(const double* columns, Py_ssize_t n_columns, Py_ssize_t rows, Py_ssize_t ld,
                  const Combination* combination, int threads) noexcept nogil
cdef void transform(const Problem* problem, Tile* tile, const Upper* upper,
                    int threads) noexcept nogil
cdef void add_cross_products(const Problem* problem, Tile* tile, Triangle* gram,
                             int threads) noexcept nogil
