"""Gaussian elimination. Each module builds on those before it.

blocked     LU factors and substitution, blocked over the micro-kernels
scaling     row and column scales that make pivoting independent of units
factoring   one matrix: when to rescale it, when it is singular, and its determinant
solving     right-hand sides and the inverse
stack       NumPy arrays: broadcasting, threads, and one small matrix per vector lane
stored      factors that outlive one call
echelon     the reduced row echelon form
"""
