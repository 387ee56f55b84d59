"""The steps from each format to the next. Every module in this folder is found by itself.

    @migration(1, "factor")
    def group_the_scaling(kind: str, state: State) -> None:
        parts = {name: state.pop(name) for name in ("scales", "offsets")}
        state["scaling"] = restore(2, "scaling", parts)

A step changes the state in place, and may return another kind for it. The objects inside a state
are already today's. A step makes new ones through `restore` with a fixed format, and imports no
class, so that it stays true as the code moves on.
"""

from lsqcore._storage.steps import State, migration

__all__ = ["State", "migration"]
