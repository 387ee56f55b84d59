from typing import final

from lsqcore._types import Array, Floats

def shuffle(order: Array, seed: int) -> None: ...

@final
class Learner:
    def __init__(
        self,
        point: Floats,
        drift: Floats | None,
        batch_size: int,
        rate: float,
        is_adam: bool,
        epsilon: float,
    ) -> None: ...
    def learn(self, rows: Floats, order: Array, ends_epoch: bool) -> None: ...
