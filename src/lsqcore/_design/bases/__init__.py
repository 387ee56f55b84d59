"""Basis functions: what they are, and the model and the table that they give."""
