"""Solvers that revisit a problem many times: penalties and gradient descent."""
