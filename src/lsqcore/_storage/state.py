"""From an object to its stored state, and back."""

import dataclasses
import importlib
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from lsqcore._storage.kinds import LAZY_MODULES
from lsqcore._storage.steps import State, migrate

FORMAT = 2

T = TypeVar("T", bound=type)

CLASSES: dict[str, type] = {}


def stored(kind: str) -> Callable[[T], T]:
    """Make a dataclass pickle as its state, under a name that never changes."""

    def reduce(self: Any) -> tuple[Any, ...]:
        return restore, (FORMAT, kind, state_of(self))

    def register(cls: T) -> T:
        CLASSES[kind] = cls
        cls.__reduce__ = reduce  # type: ignore[method-assign, assignment]
        return cls

    return register


@cache
def stored_fields(cls: type) -> dict[str, str]:
    """The constructor's arguments by their stored names, which have no leading underscore."""
    return {field.name.lstrip("_"): field.name for field in dataclasses.fields(cls) if field.init}


def state_of(thing: Any) -> State:
    cls: type = type(thing)
    return {name: getattr(thing, field) for name, field in stored_fields(cls).items()}


def restore(version: int, kind: str, state: State) -> Any:
    """The object of today's code for a state that was stored in format `version`."""
    for older in range(version, FORMAT):
        kind, state = migrate(older, kind, state)
    if kind not in CLASSES and kind in LAZY_MODULES:
        importlib.import_module(LAZY_MODULES[kind])
    cls = CLASSES.get(kind)
    if version > FORMAT or cls is None or state.keys() - (fields := stored_fields(cls)).keys():
        raise ValueError(f"this {kind} was stored by a newer lsqcore: upgrade to open it")
    return cls(**{fields[name]: value for name, value in state.items()})
