"""Pickles as versioned plain values, so that code can move while stored objects keep opening.

A pickle holds a format, a kind and a state, and names only `lsqcore._storage.restore`. A new field
needs a default that means what older objects did. Any other change needs a step in `migrations/`.
"""

from lsqcore._core.data.frozen import read_only
from lsqcore._storage.state import FORMAT, restore, state_of, stored

__all__ = ["FORMAT", "read_only", "restore", "state_of", "stored"]

restore.__module__ = __name__  # the name in every pickle, wherever the function lives
