"""Format 1 kept a fit's details in a dict beside its solution."""

import numpy as np

from lsqcore._storage.migrations import State, migration
from lsqcore._storage.state import restore, state_of


@migration(1, "fit", "polynomial fit", "surface fit", "group fits", "bayesian fit")
def move_details_into_the_solution(kind: str, state: State) -> None:
    details = {name.lstrip("_"): value for name, value in state.pop("details").items()}
    if kind == "bayesian fit":
        details["penalty_factors"] = np.ones_like(
            state["solution"].coef[..., state["model"].has_intercept :]
        )
    solution = state_of(state["solution"]) | {"details": restore(2, "details", details)}
    state["solution"] = restore(2, "solution", solution)
