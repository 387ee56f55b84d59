"""Type aliases."""

from typing import Any, Literal, TypeAlias

import numpy as np

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Flags: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Array: TypeAlias = np.ndarray[Any, Any]
#: An array, masked array, list, series or data frame.
Data: TypeAlias = Any
#: A number for one fit, and an array over the batch axes for many. Users see the next two.
PerFit: TypeAlias = Any
Number: TypeAlias = float | Floats
Count: TypeAlias = int | Array
Loss: TypeAlias = Literal["squared", "huber", "tukey"]
Family: TypeAlias = Literal["poisson", "binomial", "gamma"]
Cov: TypeAlias = Literal["classic", "hc0", "hc1", "hc2", "hc3", "cluster", "hac"]
Missing: TypeAlias = Literal["raise", "drop"]
