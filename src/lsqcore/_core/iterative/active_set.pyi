"""Only for Cython callers."""
