"""Lists are read as NumPy would read them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsqcore._core.data.lists import plain_numbers

NUMBERS = st.floats() | st.integers(-(2**53) + 1, 2**53 - 1) | st.floats().map(np.float64)


@given(st.lists(NUMBERS, min_size=1) | st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1))
def test_plain_numbers(items):
    np.testing.assert_array_equal(plain_numbers(items), np.asarray(items), strict=True)


@pytest.mark.parametrize(
    "items",
    [[], [[]], [[1.0], [1, 2]], [[1.0], 2], [1.0, [2]], [True], [2**53], [2**70], [1.0, None]],
)
def test_anything_else_is_left_to_numpy(items):
    assert plain_numbers(items) is None
