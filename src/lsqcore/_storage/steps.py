"""The register of the steps in `migrations/`."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

State = dict[str, Any]
Step = Callable[[str, State], str | None]

_steps: dict[tuple[int, str], list[Step]] = {}


def migration(version: int, *kinds: str) -> Callable[[Step], Step]:
    """Register a step out of format `version`. A kind's steps run in their modules' order."""

    def register(step: Step) -> Step:
        for kind in kinds:
            _steps.setdefault((version, kind), []).append(step)
        return step

    return register


def migrate(version: int, kind: str, state: State) -> tuple[str, State]:
    """The kind and the state in the format after `version`."""
    _load_steps()
    state = {name.lstrip("_"): value for name, value in state.items()}  # format 1 kept them
    for step in _steps.get((version, kind), ()):
        kind = step(kind, state) or kind
    return kind, state


@cache
def _load_steps() -> None:
    import pkgutil

    folder = importlib.import_module("lsqcore._storage.migrations")
    for module in pkgutil.iter_modules(folder.__path__):
        importlib.import_module(f"{folder.__name__}.{module.name}")
