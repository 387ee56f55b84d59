"""Pickles as versioned plain values, so that code can move while stored objects keep opening.

A pickle names only `lsqcore._storage.restore`, which must stay where it is. A new field needs a
default. Any other change to stored fields needs a new FORMAT and a step in `restore`.
"""

import dataclasses
import importlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

FORMAT = 1

T = TypeVar("T", bound=type)

_NUMPY = (np.ndarray, np.generic)
_classes: dict[str, Any] = {}
#: Where to find the stored classes that `import lsqcore` does not load.
_LAZY_MODULES: dict[str, str] = {"bayesian fit": "lsqcore._penalties.bayes", "LU": "lsqcore.linalg"}
_BASES = "joined", "polynomial", "chebyshev", "legendre", "spline", "fourier", "gaussian", "custom"
_LAZY_MODULES |= {f"{kind} basis": "lsqcore.basis" for kind in _BASES}
_LAZY_MODULES["member model"] = "lsqcore._layouts.members"
_LAZY_MODULES |= {"stack model": "lsqcore._layouts.stacks", "group fits": "lsqcore._layouts.groups"}
_LAZY_MODULES |= dict.fromkeys(("accumulator", "reduced rows"), "lsqcore._api.accumulator")
_LAZY_MODULES["expanded"] = "lsqcore._design.bases.model"
_LAZY_MODULES["curve"] = "lsqcore._nonlinear.results"


def stored(kind: str) -> Callable[[T], T]:
    """Make a dataclass pickle as its fields, under a name that never changes."""

    def reduce(self: Any) -> tuple[Any, ...]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return restore, (FORMAT, kind, fields)

    def register(cls: T) -> T:
        _classes[kind] = cls
        cls.__reduce__ = reduce  # type: ignore[method-assign, assignment]
        return cls

    return register


def restore(version: int, kind: str, fields: dict[str, Any]) -> Any:
    if kind in _LAZY_MODULES:
        importlib.import_module(_LAZY_MODULES[kind])
    cls = _classes.get(kind)
    if version > FORMAT or cls is None or fields.keys() - cls.__dataclass_fields__.keys():
        raise ValueError(f"this {kind} was stored by a newer lsqcore: upgrade to open it")
    return cls(**fields)


def read_only(value: Any) -> Any:
    """An array that cannot be written to, or the plain number in a 0-d one."""
    if not isinstance(value, _NUMPY):
        return value
    if value.ndim == 0:
        return value.item()
    if value.flags.writeable:
        value = value.view()
        value.setflags(write=False)
    return value
