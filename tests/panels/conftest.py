import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def panel():
    """Unbalanced and in no order, with noise that is shared within a person."""
    rng, n = np.random.default_rng(0), 600
    person, firm, year = (rng.integers(0, size, n) for size in (50, 21, 5))
    shock = rng.normal(size=50)
    z, w, noise = (
        rng.normal(size=n),
        rng.normal(size=n),
        rng.normal(size=n) * (1 + shock[person] ** 2),
    )
    u, v = 40 + shock[person] + rng.normal(size=n), z + w / 2 + firm / 9 + noise / 2
    y = 2 * u - v + shock[person] + np.sin(firm) + year + noise
    columns = {"y": y, "u": u, "v": v, "z": z, "w": w, "weight": rng.uniform(0.5, 2, n)}
    return pd.DataFrame(columns | {"person": person, "firm": firm, "year": year})
