"""The root of a covariance with many categories, in blocks that grow only with their number."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lsqcore._limits import LARGEST_TRIANGLE
from lsqcore._storage import stored
from lsqcore._types import Array, Floats

_VALUES_PER_CHUNK = 1 << 18


@stored("block root")
@dataclass(frozen=True, eq=False, repr=False)
class BlockRoot(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands where a dense root does, and becomes one only if it is used as an array.

    It is the root for the levels of the widest categorical column, each with a mean of its own;
    then the other columns' levels; then the slopes of the numbers:

        [ diag(spreads)   -shares @ others   -means @ slopes   ]
        [ 0               others             -effects @ slopes ]
        [ 0               0                  slopes            ]
    """

    spreads: Floats
    #: The data, indices and row starts of a CSR matrix. None without other levels.
    shares: tuple[Floats, Array, Array] | None
    others: Floats
    #: The effects of the two kinds of level on the scaled numbers.
    means: Floats
    effects: Floats
    slopes: Floats
    #: The term of each of those rows, or -1. An intercept is the first, and is taken off its kind.
    terms: Array
    has_intercept: bool

    ndim = 2

    @cached_property
    def shape(self) -> tuple[int, int]:
        return (int(self.terms.max()) + 1,) * 2

    @cached_property
    def _shares(self) -> Any:
        if self.shares is None:
            return np.zeros((len(self.spreads), 0))
        from scipy import sparse

        return sparse.csr_array(self.shares, (len(self.spreads), len(self.others)))

    def _chunks(self, count: int) -> list[slice]:
        step = _VALUES_PER_CHUNK // (self.others.shape[1] + len(self.slopes) + 1) + 1
        return [slice(start, start + step) for start in range(0, count, step)]

    def _dense_part(self, levels: Any, others: Array, numbers: Floats | float) -> Floats:
        """Points' terms times the last two blocks of columns. `others` is (columns, points)."""
        middle = self.others[others].sum(axis=0) - self._shares[levels] @ self.others
        centred = numbers - self.means[levels] - self.effects[others].sum(axis=0)
        return np.hstack([middle, centred @ self.slopes])

    def norms_at(self, levels: Array, others: Array, numbers: Floats) -> Floats:
        """The norm of terms @ root, at points with these levels and scaled numbers."""
        squares = self.spreads[levels] ** 2
        for at in self._chunks(len(levels)):
            part = self._dense_part(levels[at], others[:, at], numbers[at])
            squares[at] += np.vecdot(part, part)
        return np.sqrt(squares)

    def _of_levels(self, levels: Array) -> Floats:
        return self._dense_part(levels, np.zeros((0, len(levels)), int), 0.0)

    def _of_the_rest(self) -> Floats:
        corner = np.zeros((len(self.slopes), self.others.shape[1]))
        return np.block([[self.others, -self.effects @ self.slopes], [corner, self.slopes]])

    def row_norms(self, shifts: Floats) -> Floats:
        """The norm of each row, with the intercept's moved to where the inputs are -shifts."""
        levels, first = np.arange(len(self.spreads)), np.zeros(1, int)
        squares = self.spreads**2 + self.has_intercept * self.spreads[0] ** 2
        baseline = self.has_intercept * self._of_levels(first)
        for at in self._chunks(len(levels)):
            part = self._of_levels(levels[at]) - baseline
            squares[at] += np.vecdot(part, part)
        norms = np.sqrt(np.append(squares, np.square(self._of_the_rest()).sum(axis=1)))
        if self.has_intercept:
            origin = -shifts[self.terms[len(self.terms) - len(self.slopes) :] - 1]
            norms[:1] = self.norms_at(first, np.zeros((0, 1), int), origin[None])
        by_term = np.empty(self.shape[0])
        by_term[self.terms[self.terms >= 0]] = norms[self.terms >= 0]
        return by_term

    @cached_property
    def _dense(self) -> Floats:
        p, n_levels = self.shape[0], len(self.spreads)
        if p > LARGEST_TRIANGLE:
            raise ValueError(
                f"this needs the whole covariance of {p:,} coefficients, past the limit of "
                f"{LARGEST_TRIANGLE:,}. stderr, conf_int and interval do not"
            )
        free = np.flatnonzero(self.terms[:n_levels] >= 0)
        root, rows, count = np.zeros((p, p)), self.terms[free], len(free)
        root[rows, np.arange(count)] = self.spreads[free]
        root[rows, count:] = self._of_levels(free)
        rest = self.terms[n_levels:]
        root[rest[rest >= 0], count:] = self._of_the_rest()[rest >= 0]
        if self.has_intercept:
            root[rows[1:]] -= root[0]
            # One reflection leaves the first column to the constant alone, as in any other root.
            mirror = 1 / self.spreads / np.linalg.norm(1 / self.spreads)
            mirror[0] += 1
            root[:, :count] -= np.outer(root[:, :count] @ mirror, mirror / mirror[0])
            root[1:, 0] = 0
        root.setflags(write=False)
        return root

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self._dense, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        dense = (np.asarray(value) if isinstance(value, BlockRoot) else value for value in inputs)
        return getattr(ufunc, method)(*dense, **options)

    def __getitem__(self, index: Any) -> Any:
        return self._dense[index]

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self._dense, name)
