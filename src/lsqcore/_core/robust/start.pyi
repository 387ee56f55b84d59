from typing import final

from lsqcore._core.linear.tile import Terms
from lsqcore._core.robust.residuals import Passes
from lsqcore._core.robust.sample import Sample
from lsqcore._types import Array, Floats

@final
class Start(Sample): ...

def find_start(
    passes: Passes, terms: Terms, sample: Array
) -> tuple[tuple[Floats, Floats, Floats, float], Floats, Floats | None] | None: ...
