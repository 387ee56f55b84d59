from lsqcore._core.nonlinear.model import TracedModel
from lsqcore._types import Floats

def best_windows(x: Floats, y: Floats, weights: Floats, within: Floats) -> Floats: ...
def best_shapes(
    model: TracedModel,
    inputs: Floats,
    y: Floats,
    weights: Floats,
    shapes: Floats,
    bounds: Floats,
    has_offset: bool,
    rival: float,
) -> Floats: ...
