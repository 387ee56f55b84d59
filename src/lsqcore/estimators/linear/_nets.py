"""The lasso and the elastic net, on scikit-learn's objective."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.utils.metadata_routing import UNUSED

from lsqcore._penalties.adapted import choose_nets, fit_net
from lsqcore._penalties.net import Net
from lsqcore._penalties.results import read_alphas
from lsqcore._penalties.splits import Partition, Splits, read_folds
from lsqcore._results.fit import Fit
from lsqcore._types import Data, Floats
from lsqcore.estimators._options import (
    BOOLEAN,
    JOBS,
    NON_NEGATIVE,
    NONE,
    VERBOSE,
    Allowed,
    Seed,
    integer,
    is_integer,
    number,
    one_of,
)
from lsqcore.estimators.linear._folds import CrossValidated
from lsqcore.estimators.linear._regressor import LinearRegressor, detail

_SHARE = number("[0, 1]")
_SHARES = Allowed(
    "a list of them", lambda v: np.ndim(v) == 1 and len(v) > 0 and all(map(_SHARE.accepts, v))
)
_OPTIONS = {
    "fit_intercept": BOOLEAN,
    "precompute": BOOLEAN | one_of("auto") | Allowed("a matrix", lambda v: np.ndim(v) == 2),
    "max_iter": NONE | integer(1),
    "tol": NON_NEGATIVE,
    "copy_X": BOOLEAN,
    "positive": BOOLEAN,
    "selection": one_of("cyclic", "random"),
}
_FIXED_OPTIONS = {"alpha": NON_NEGATIVE, "warm_start": BOOLEAN, **_OPTIONS}
_CV_OPTIONS = {"eps": number("(0, 1]"), "n_jobs": JOBS, "verbose": VERBOSE, **_OPTIONS}


class _Descended(LinearRegressor):
    """What coordinate descent takes and gives."""

    max_iter: int | None
    tol: float
    positive: bool
    n_iter_ = detail("n_iter", "The number of sweeps of coordinate descent.")

    @property
    def dual_gap_(self) -> Any:
        """A bound on how far the objective is above its least."""
        if (gap := self.result_._solution.details.duality_gap) is None:
            raise AttributeError("this fit was stored without its duality gap")
        return gap

    def _net(self, l1_ratio: float, start: Floats | None = None) -> Net:
        most = None if self.max_iter is None else int(self.max_iter)
        return Net(float(l1_ratio), float(self.tol), most, bool(self.positive), start=start)


class ElasticNet(_Descended):
    """Minimises |y - Xw|² / 2n + alpha (l1_ratio |w|₁ + (1 - l1_ratio) |w|² / 2).

    Args:
        alpha: The penalty.
        l1_ratio: The share of it that is the lasso's.
        fit_intercept: Whether to fit a constant term.
        max_iter: The most sweeps of coordinate descent. By default the fit converges, or raises
            `lsqcore.ConvergenceError`.
        tol: The duality gap to stop at, as a share of the objective.
        warm_start: Whether to start from the last fit's `coef_`.
        positive: Whether to keep `coef_` at or above zero.

    `precompute`, `selection`, `copy_X` and `random_state` have no effect.

    Examples:
        >>> ElasticNet(1).fit([[-1], [-1], [1], [1]], [3, 3, 7, 7]).coef_.round(6).tolist()
        [1.0]
    """

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    _options: ClassVar = {"l1_ratio": _SHARE, **_FIXED_OPTIONS}
    _multi_output = _flattens = True

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = None,
        tol: float = 1e-6,
        copy_X: bool = True,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Fit the model. The data is checked whatever `check_input` says, at no extra cost."""
        is_warm = "result_" in self.__dict__ and self.warm_start
        return self._fit(X, y, sample_weight, start=np.atleast_2d(self.coef_) if is_warm else None)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, with a row for each target."""
        return sparse.csr_matrix(np.atleast_2d(self.coef_))

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        net = self._net(self.l1_ratio, shared.pop("start"))
        fit = fit_net(X, y, np.array(self.alpha, float), net, **shared)
        return self._warn_unless_converged(fit, self.tol)


class Lasso(ElasticNet):
    """Minimises |y - Xw|² / 2n + alpha |w|₁.

    It takes the arguments of `ElasticNet`, but for `l1_ratio`, which is 1.

    Examples:
        >>> Lasso(0.5).fit([[-1], [-1], [1], [1]], [3, 3, 7, 7]).coef_.round(6).tolist()
        [1.5]
    """

    _options: ClassVar = _FIXED_OPTIONS
    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = None,
        tol: float = 1e-6,
        copy_X: bool = True,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection


class ElasticNetCV(CrossValidated, _Descended):
    """An elastic net whose alpha and l1_ratio are chosen by cross-validation.

    It adds `alpha_`, `l1_ratio_`, the candidates `alphas_`, and `mse_path_`, their errors on each
    fold. With several ratios, those two have a row for each, which may end in NaN.

    Args:
        l1_ratio: The share of the penalty that is the lasso's, or candidates for it.
        eps: The ratio of the smallest candidate to the largest, which zeroes every slope.
        alphas: The candidates, or how many. With this and `eps` at their defaults, smaller ones
            follow where they lower the error.
        cv: A number of consecutive folds (5 by default), which reads tall data only once. Or else
            a splitter, or pairs of training and test rows.

    It also takes the arguments of `ElasticNet`, but for `alpha` and `warm_start`. `n_jobs` and
    `verbose` have no effect.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> model = ElasticNetCV(l1_ratio=[0.1, 1]).fit(X, 3 * X[:, 0])
        >>> model.coef_.round(2).tolist()
        [3.0, 0.0]
    """

    _options: ClassVar = {"l1_ratio": _SHARE | _SHARES, **_CV_OPTIONS}
    alpha_ = detail("alpha", "The chosen penalty.")

    def __init__(
        self,
        *,
        l1_ratio: ArrayLike = 0.5,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = None,
        tol: float = 1e-6,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def _solve(self, X: Data, y: Data, **shared: Any) -> Fit:
        ratios, (alphas, are_shares) = np.ravel(self.l1_ratio).tolist(), self._candidates()
        if 0 in ratios and is_integer(self.alphas):
            raise ValueError("Automatic alpha grids need l1_ratio above 0: pass a list of alphas")
        folds = self._folds(X, y, shared.pop("for_split"))
        fits = choose_nets(X, y, [*map(self._net, ratios)], folds, alphas, are_shares, **shared)
        best = int(np.argmin([np.fmin.reduce(fit.cv_errors) for fit in fits]))
        self.l1_ratio_, self.mse_path_ = ratios[best], _rows([f.cv_fold_errors for f in fits])
        self.alphas_ = _rows([f.cv_alphas for f in (fits if is_integer(self.alphas) else fits[:1])])
        for fit in fits:
            self._warn_unless_converged(fit, self.tol)
        return fits[best]

    def _candidates(self) -> tuple[Floats | None, bool]:
        """The alphas, and whether they are shares of the largest that matters."""
        count: Any = self.alphas
        if not is_integer(count):
            return np.sort(read_alphas(self.alphas, "alphas").reshape(-1))[::-1], False
        if not 1 <= count <= 100_000:
            raise ValueError(f"alphas must be 1 to 100,000 candidates, not {count}")
        if (count, self.eps) == (100, 1e-3):
            return None, False
        return np.geomspace(1, self.eps, count), True

    def _folds(self, X: Data, y: Data, for_split: dict[str, Any]) -> Partition | Splits:
        folds = self._splitter()
        if type(folds) is KFold and not folds.shuffle:  # tall data is then read only once
            return Partition(folds.n_splits, is_consecutive=True)
        return read_folds(folds.split(X, y, **for_split), X, y)


def _rows(paths: list[Floats]) -> Floats:
    """One path as it is, or several as rows, with NaN after the shorter ones."""
    if len(paths) == 1:
        return paths[0]
    rows = np.full((len(paths), *max(path.shape for path in paths)), np.nan)
    for row, path in zip(rows, paths, strict=True):
        row[: len(path)] = path
    return rows


class LassoCV(ElasticNetCV):
    """A lasso whose alpha is chosen by cross-validation.

    It takes the arguments of `ElasticNetCV`, but for `l1_ratio`, which is 1. Of these,
    `fit_intercept`, `max_iter`, `tol` and `positive` are as for `Lasso`, and `precompute`,
    `selection`, `copy_X` and `random_state` have no effect.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> LassoCV().fit(X, 3 * X[:, 0]).coef_.round(2).tolist()
        [3.0, 0.0]
    """

    _options: ClassVar = _CV_OPTIONS
    l1_ratio = 1.0

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = None,
        tol: float = 1e-6,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
