from collections.abc import Callable
from typing import Any, Self, final

@final
class Snapshot:
    is_whole: bool
    def __new__(cls, function: Callable[..., Any]) -> Self: ...
    def restore(self) -> bool: ...
