"""Type aliases."""

from typing import Any, Literal, TypeAlias

import numpy as np

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Flags: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Array: TypeAlias = np.ndarray[Any, Any]
#: An array, masked array, list, series or data frame.
Data: TypeAlias = Any
#: A number for one fit, and an array over the batch axes for many.
PerFit: TypeAlias = Any
Loss: TypeAlias = Literal["squared", "huber", "tukey"]
Cov: TypeAlias = Literal["classic", "hc1", "hc3"]
Missing: TypeAlias = Literal["raise", "drop"]
