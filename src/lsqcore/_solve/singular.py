"""The singular values of a centred problem in the user's units, which a ridge shrinks by."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lsqcore._core.runtime import lapack
from lsqcore._results.scaling import exponent_of
from lsqcore._solve.centred import EPS, Centred
from lsqcore._types import Array, Floats

#: Of the eigenvalues of a Gram matrix that still gives eleven digits.
_GRAM_SPREAD = 1e5
#: Of the columns' norms, past which only Jacobi's method keeps the small ones' digits.
_EVEN_NORMS = 1e3
#: The share of the fitted values that the columns' rounding may take.
_MOST_BLUR = 1e-6
_WIDEST_DAMPED = 2000


@dataclass(eq=False)
class Spectrum:
    """values * 2**exponents = left @ diag(singular) @ right.T, without the zero singular values.

    The exponents make every column's unit that of the user, times one common power of two.
    """

    problem: Centred
    exponents: Array
    left: Floats
    singular: Floats
    #: None where it is as large as wide data, and products with the data serve instead.
    right: Floats | None
    rank: int
    #: Whether `values` has the further rows diag(blur), which `left` leaves out.
    is_damped: bool = False

    @property
    def projected(self) -> Floats:
        """(targets, rank)"""
        return self.problem.targets @ self.left

    @property
    def _alpha_exponent(self) -> int:
        scale = self.problem.scales.min(initial=np.inf) if len(self.exponents) else 1.0
        return 2 * int(exponent_of(scale) + exponent_of(self.problem.scaling.root_scale))

    def to_scaling(self, alphas: Floats) -> Floats:
        """The user's alphas, in the units of singular²."""
        with np.errstate(over="ignore"):
            return np.ldexp(alphas, self._alpha_exponent)

    def to_user(self, penalties: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.ldexp(penalties, -self._alpha_exponent)

    def slopes(self, penalties: Floats) -> Floats:
        """(count, targets, columns), for penalties of (count, targets or 1) in the scaling."""
        shares = self.projected / (self.singular + penalties[..., None] / self.singular)
        if self.right is not None:
            return np.ldexp(shares @ self.right.T, self.exponents)
        duals = (shares / self.singular) @ self.left.T
        slopes = np.empty((*duals.shape[:2], len(self.exponents)))
        for at in np.ndindex(duals.shape[:2]):
            slopes[at] = self.problem.matrix.correlate(duals[at])
        return np.ldexp(slopes, 2 * self.exponents)


def spectrum_of(problem: Centred) -> Spectrum:
    """For a sparse problem it comes from the Gram matrix of the rows, whatever its condition."""
    exponents = exponent_of(problem.scales)
    exponents = exponents.min(initial=1024) - exponents
    n, p = problem.values.shape
    if problem.roots is not None and n <= p + 1:
        squares, left = lapack.eigh(gram_of_rows(problem, exponents))
        first = int(problem.scaling.has_constant)  # centring leaves one zero
        if problem.is_sparse or (n > first and squares[first] * _GRAM_SPREAD > squares[-1]):
            first = max(first, int(np.searchsorted(squares, n * EPS * squares[-1], "right")))
            singular = np.sqrt(squares[first:])
            return Spectrum(problem, exponents, left[:, first:], singular, None, len(singular))
    values, basis, blur = problem.values, None, problem.blur
    if problem.roots is not None and values.size:
        basis = _column_space(problem)
        values = basis.T @ values
        blur = blur + np.linalg.norm(problem.values - basis @ values, axis=0)
    values, blur = np.ldexp(values, exponents), np.ldexp(blur, exponents)
    left, singular, right = _graded_svd(values)
    rank = len(singular)
    # Among dependent columns, the least norm favours the largest. If those are nearly dependent
    # themselves, their coefficients are then so large that their rounding swamps the fit.
    is_damped = rank < p <= _WIDEST_DAMPED and bool(
        (np.abs(right * blur[:, None]) > _MOST_BLUR * singular).any()
    )
    if is_damped:
        left, singular, right = _graded_svd(np.vstack([values, np.diag(blur)]))
        left = left[: len(values)]
    left = left if basis is None else basis @ left
    return Spectrum(problem, exponents, left, singular, right, rank, is_damped)


def gram_of_rows(problem: Centred, exponents: Array) -> Floats:
    values: Any = problem.values
    if exponents.any():
        values = values * np.ldexp(1.0, exponents)
    if not problem.is_sparse:
        return values @ values.T
    gram = (values @ values.T).toarray()
    if problem.scaling.has_constant:
        assert problem.roots is not None
        unit = problem.roots / np.linalg.norm(problem.roots)
        gram -= np.outer(gram @ unit, unit)
        gram -= np.outer(unit, unit @ gram)
    return gram


def _column_space(problem: Centred) -> Floats:
    """An orthonormal basis. Rank is judged on columns of equal norm, where units play no part."""
    from scipy import linalg

    even = problem.values / np.where(problem.norms > 0, problem.norms, 1)
    basis, singular, _ = lapack.svd(linalg.qr(even.T, mode="r")[0][: len(even)].T, False)
    rank = int(np.sum(singular > 128 * EPS * singular[0]))
    return basis[:, : min(rank, len(even) - problem.scaling.has_constant)]


def _graded_svd(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Without the zero singular values."""
    left, singular, right = _full_svd(values)
    rank = np.count_nonzero(singular > 1e-150 * singular[:1])
    return left[:, :rank], singular[:rank], right[:, :rank]


def _full_svd(values: Floats) -> tuple[Floats, Floats, Floats]:
    norms = np.abs(values).max(axis=0, initial=0)
    if not norms.any() or norms.max() <= _EVEN_NORMS * norms[norms > 0].min():
        left, singular, right = lapack.svd(values, full_matrices=False)
        return left, singular, right.T
    from scipy import linalg

    if values.shape[0] < values.shape[1]:
        # Jacobi's method needs a tall matrix, and keeps the digits of small columns but not rows.
        order = np.argsort(-norms, kind="stable")
        q, r, pivots = linalg.qr(values.T[order], mode="economic", pivoting=True)
        left, singular, right = _full_svd(r.T)
        return left[np.argsort(pivots)], singular, (q @ right)[np.argsort(order)]
    singular, left, right, work, _, info = linalg.lapack.dgejsv(values, joba=2, jobr=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("the singular value decomposition did not converge")
    return left, singular * (work[0] / work[1]), right
