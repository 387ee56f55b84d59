"""Which rows each member of a fit has: series, stacks, groups, windows, streams and Dask."""
