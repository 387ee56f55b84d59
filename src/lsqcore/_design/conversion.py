"""A fitted polynomial in NumPy's classes, in a form that keeps its values."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from lsqcore._core.linear.tile import TermKind
from lsqcore._results.solution import Solution
from lsqcore._types import Floats

#: How many times its values a form's terms may be. Such cancellation leaves nine digits.
_MOST_CANCELLATION = 1e7


def as_numpy(coef: Floats, beta: Floats, found: Solution) -> Polynomial | Chebyshev:
    """`coef` and `beta` have an entry for every power."""
    offset, reach = found.shifts[0], 1 / found.stretches[0]
    domain = (offset + np.array([-reach, reach])) / found.scales[0]
    own = beta / found.target_scale
    is_chebyshev = found.basis == TermKind.CHEBYSHEV
    own = own if is_chebyshev else own * reach ** np.arange(len(own))
    most = _MOST_CANCELLATION * np.abs(own).sum()
    with np.errstate(over="ignore"):
        if len(coef) < 2 or Polynomial(np.abs(coef))(np.abs(domain).max()) <= most:
            return Polynomial(coef)
    powers = np.polynomial.chebyshev.cheb2poly(own) if is_chebyshev else own
    return Polynomial(powers, domain) if np.abs(powers).sum() <= most else Chebyshev(own, domain)
