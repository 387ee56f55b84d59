"""What fits remember about their inputs."""

from lsqcore._storage.migrations import State, migration


@migration(1, "schema")
def take_any_unit(kind: str, state: State) -> None:
    """Format 1 kept no units or kinds of time, so there is nothing to check new data against."""
    state["units"] = ("any",) * len(state["variables"])
    state["target_unit"] = state["weights_unit"] = "any"
