"""SciPy's BLAS and LAPACK, for other extensions only: see blas.pxd."""
