"""A pytest plugin that puts lsqcore's functions in place of NumPy's."""

import numpy as np

from lsqcore import linalg

for name in np.linalg.__all__:
    setattr(np.linalg, name, getattr(linalg, name))
