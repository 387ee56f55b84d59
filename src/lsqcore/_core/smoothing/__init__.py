"""Penalised cubic splines, in time that grows with the points and the knots alone."""
