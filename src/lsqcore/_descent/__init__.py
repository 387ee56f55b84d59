"""Gradient descent on the mean squared error."""
