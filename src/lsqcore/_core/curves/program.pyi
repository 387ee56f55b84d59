from typing import Any

from lsqcore._core.curves.tape import Tape

class Program:
    def __init__(self, tape: Tape, result: Any) -> None: ...
