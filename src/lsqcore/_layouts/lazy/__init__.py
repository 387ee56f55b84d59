"""Dask collections. Workers read the blocks, and only triangles and sums travel."""
