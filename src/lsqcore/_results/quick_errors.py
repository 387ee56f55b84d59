"""Standard errors that need none of a deferred solution's other numbers."""

from collections.abc import Callable

from lsqcore._results.solution import Solution
from lsqcore._types import Floats


def with_quick_errors(deferred: Solution, find: Callable[..., Floats | None]) -> Solution:
    """`find` takes the arguments that the rest was deferred with, and may decline with None."""
    state = deferred.__dict__
    state["_errors"] = find, state["_pending"][1]
    return deferred


def quick_errors(solution: Solution) -> Floats | None:
    find, arguments = solution.__dict__.get("_errors", (None, ()))
    return None if find is None else find(solution.coef, *arguments)
