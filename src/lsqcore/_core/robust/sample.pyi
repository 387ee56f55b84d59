from lsqcore._types import Array

THIN_LEVERAGE: float

class Sample: ...

def sample_places(count: int, p: int) -> Array: ...
