"""Least squares with factors that stay codes: categorical columns, and absorbed effects."""
