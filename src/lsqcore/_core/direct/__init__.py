"""Whole problems on bare arrays, without the GIL, in a workspace that the caller provides.

They take the routes that the Python calls take. Answers are made in the workspace and copied out
last, so that a failure leaves the outputs as they were.
"""
