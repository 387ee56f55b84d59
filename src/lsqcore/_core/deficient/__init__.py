"""Columns that depend on each other: which are independent, and the solution of least norm."""
