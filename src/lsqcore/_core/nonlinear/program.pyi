from typing import Any, Self, final

from lsqcore._core.nonlinear.tape import Tape

@final
class Program:
    def __new__(cls, tape: Tape, result: Any) -> Self: ...
