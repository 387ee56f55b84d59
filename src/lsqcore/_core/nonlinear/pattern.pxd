from lsqcore._core.nonlinear.objective cimport Objective


cdef struct Pattern:
    double[2] lowest, highest  # of the first two inputs, or twice of the only one
    double spacing  # the least step of the first input from row to row
    bint is_noise  # the rows are in order, and neighbouring residuals are unrelated

cdef Pattern find_pattern(Objective objective, const double* params) noexcept nogil
