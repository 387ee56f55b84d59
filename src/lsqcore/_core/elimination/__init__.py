"""Elimination and factorisations of dense matrices. Each module builds on those before it.

views       typed memoryviews that need no GIL; `steps` calls the micro-kernels on them
blocked     LU factors and substitution
scaling     row and column scales that make pivoting independent of units
factoring   one matrix: when to rescale it, when it is singular, and its determinant
solving     right-hand sides and the inverse
copying     working copies of a matrix or a triangle
cholesky    positive definite matrices
triangular  triangular systems
householder the QR factorisation
jobs        the members of a stack: one per vector lane, or one by one
stack       NumPy arrays: broadcasting and threads
stored      factors that outlive one call
echelon     the reduced row echelon form
"""
