"""Warnings, exceptions, and the status of each of many fits."""

import sys
import warnings
from contextvars import ContextVar
from enum import IntEnum
from typing import Any

import numpy as np


class RankWarning(np.exceptions.RankWarning):
    """The data does not determine every coefficient."""


class ConvergenceWarning(RuntimeWarning):
    """An iterative fit stopped at the caller's `max_iter`."""


class ConvergenceError(RuntimeError):
    """An iterative fit diverged or stalled. `fit` holds its last iterate."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class Status(IntEnum):
    """How one member of many fits went. Any but OK has NaN coefficients.

    Examples:
        >>> fits = fit_groups([0, 1, 2], [1, 3, 5], ["a", "a", "b"])
        >>> [Status(code).name for code in fits.status]
        ['OK', 'TOO_FEW_ROWS']
    """

    OK = 0
    TOO_FEW_ROWS = 1
    RANK_DEFICIENT = 2
    NOT_CONVERGED = 3
    NOT_FINITE = 4


class TooFewRowsError(ValueError):
    """An error for one fit, and a status for one of many."""


class UndeterminedError(ValueError):
    """The same, for a polynomial that its points do not determine."""


class SeparationError(UndeterminedError):
    """A family's likelihood rises for ever along some coefficients."""


_muted = ContextVar("muted", default=False)


class muted:
    """Drops this thread's warnings about fits that are only steps towards the user's."""

    def __enter__(self) -> None:
        self._token = _muted.set(True)

    def __exit__(self, *error: object) -> None:
        _muted.reset(self._token)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into this package."""
    if _muted.get():
        return
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "lsqcore":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
