from typing import Any

from lsqcore._core.nonlinear.tape import Tape

class Program:
    def __init__(self, tape: Tape, result: Any) -> None: ...
