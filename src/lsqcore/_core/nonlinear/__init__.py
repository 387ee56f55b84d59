"""Nonlinear least squares: trace, compile, linearise, step, iterate."""
