"""Choosing rows."""

import math

import numpy as np
from numpy.typing import NDArray


def spread_sample(n_rows: int, size: int) -> NDArray[np.intp]:
    """One row from each of `size` equal stretches, placed so as to match no period in the data."""
    stretch = np.arange(size)
    within = stretch * 0.6180339887498949
    within -= np.floor(within)
    return np.minimum(((stretch + within) * (n_rows / size)).astype(np.intp), n_rows - 1)


def held_out_mask(n_rows: int, fraction: float, random: np.random.RandomState) -> NDArray[np.bool_]:
    """A random `fraction` of the rows, rounded up, for early stopping."""
    n_held = math.ceil(fraction * n_rows)
    if n_held >= n_rows:
        raise ValueError(f"validation_fraction={fraction} leaves none of n_samples={n_rows} to fit")
    return random.permutation(n_rows) < n_held
