"""Fits of stacks, groups and windows."""
