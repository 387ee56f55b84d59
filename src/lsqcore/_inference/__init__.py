"""Errors and tests that need more than the classic covariance."""
