"""The values of the option `cov`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lsqcore._core.data.table import Table
from lsqcore._design.models import LinearModel
from lsqcore._inputs.factors import Labelled
from lsqcore._results.solution import Solution
from lsqcore._types import Array

if TYPE_CHECKING:
    from lsqcore._methods.robust import Reweighting


@dataclass(frozen=True)
class Covariance:
    """The classic one, for noise of one size. Any other needs the rows."""

    name: str = "classic"

    def apply(
        self, table: Table, model: LinearModel, found: Solution, robust: "Reweighting | None"
    ) -> Solution:
        """The same solution, with the root of this covariance."""
        return found

    def of_rows(self, rows: slice | Array) -> "Covariance":
        """The same, for a member that has only these rows."""
        return self

    def after_absorbing(self, nested_rank: Callable[[Sequence[Labelled]], int]) -> "Covariance":
        """The same, for a fit with effects of which `nested_rank(clusters)` lie within clusters."""
        return self


@dataclass(frozen=True)
class White(Covariance):
    """White's sandwich, for noise whose size differs from row to row."""

    #: Each squared residual is divided by (1 - leverage) to this power.
    leverage_power: int = 0
    #: Whether it is then multiplied by nobs / dof.
    corrects_dof: bool = False

    def apply(
        self, table: Table, model: LinearModel, found: Solution, robust: "Reweighting | None"
    ) -> Solution:
        from lsqcore._inference.sandwich import with_sandwich

        return with_sandwich(table, model, found, self.leverage_power, self.corrects_dof, robust)


CLASSIC = Covariance()
_ALL = CLASSIC, White("hc0"), White("hc1", 0, True), White("hc2", 1), White("hc3", 2)
_BY_NAME = {covariance.name: covariance for covariance in _ALL}


def read_covariance(cov: Any) -> Covariance:
    if isinstance(cov, str) and cov in _BY_NAME:
        return _BY_NAME[cov]
    names = ", ".join(map(repr, [*_BY_NAME, "cluster", "hac"]))
    if isinstance(cov, str):
        raise ValueError(f"cov must be one of {names}, not {cov!r}")
    raise TypeError(
        f"cov names a kind of errors, one of {names}, and is not a {type(cov).__name__}"
    )
