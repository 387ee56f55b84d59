"""What a model's signature says of its parameters."""

import inspect
import numbers
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from lsqcore._types import Floats

Function = Callable[..., Any]
NO_DEFAULT = inspect.Parameter.empty


def signature_of(function: Function) -> tuple[dict[str, Any], str | None]:
    """The positional parameters after x with their defaults, and the name of any `*args`.

    A partial holds only the parameters that it names, and not those after them.
    """
    if isinstance(function, partial) and function.keywords:
        named, rest = signature_of(partial(function.func, *function.args))
        left = {name: value for name, value in named.items() if name not in function.keywords}
        return left, rest if len(left) == len(named) else None
    if type(function) is FunctionType and not function.__dict__:  # much quicker than a signature
        code, defaults = function.__code__, function.__defaults__ or ()
        if not code.co_flags & inspect.CO_VARARGS:
            values = ((NO_DEFAULT,) * code.co_argcount + defaults)[len(defaults) + 1 :]
            return dict(zip(code.co_varnames[1:], values, strict=False)), None
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a compiled function may have no signature
        return {}, "p"
    listed = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), None)
    return {p.name: p.default for p in listed[1:]}, rest


def positional(function: Function) -> Function:
    """The function, taking all the parameters of `signature_of` by position."""
    if not (isinstance(function, partial) and function.keywords):
        return function
    listed = list(signature_of(partial(function.func, *function.args))[0])
    first = next((j for j, name in enumerate(listed) if name in function.keywords), None)
    if first is None:
        return function
    later = [name for name in listed[first:] if name not in function.keywords]

    def call(x: Any, *params: Any) -> Any:
        if len(params) > first + len(later):
            raise TypeError(f"the model takes {first + len(later)} parameters, not {len(params)}")
        return function(x, *params[:first], **dict(zip(later, params[first:], strict=False)))

    return call


def names_of(function: Function, count: int) -> tuple[str, ...]:
    named, rest = signature_of(function)
    return (*named, *(f"{rest or 'p'}{j}" for j in range(count - len(named))))[:count]


def default_start(function: Function, count: int) -> Floats:
    """Each parameter's default, or 1."""
    defaults = [*signature_of(function)[0].values(), *[1] * count][:count]
    return np.array([v if isinstance(v, numbers.Real) else 1 for v in defaults], float)
