from collections.abc import Callable
from typing import Any

class Snapshot:
    is_whole: bool
    def __init__(self, function: Callable[..., Any]) -> None: ...
    def restore(self) -> bool: ...
