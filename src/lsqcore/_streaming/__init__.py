"""Fits of data that arrives, or lies, in pieces."""
