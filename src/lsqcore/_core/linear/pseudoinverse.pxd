from lsqcore._core.linear.solver cimport Solver


# Fills the row-major (n, m) `result` for a table of n inputs and no targets, which the solver has
# factored and found of full rank. Overwrites its root. `scratch` holds
# 2 * n * triangle_ld(n) values. False on Ctrl-C, or if the columns prove dependent after all.
cdef bint pseudoinverse(Solver* solver, double* result, double* scratch) noexcept nogil
