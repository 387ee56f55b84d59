"""Comparing a call with the same call in NumPy."""

import numpy as np

from lsqcore import linalg


def assert_same(ours, theirs):
    if isinstance(theirs, tuple):
        assert getattr(ours, "_fields", None) == getattr(theirs, "_fields", None)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
        return
    assert (type(ours), ours.shape, ours.dtype) == (type(theirs), theirs.shape, theirs.dtype)
    tolerance = 1e-5 if theirs.dtype.char in "fF" else 1e-10
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def compare(name, *arguments, **keywords):
    ours = getattr(linalg, name)(*arguments, **keywords)
    assert_same(ours, getattr(np.linalg, name)(*arguments, **keywords))


def layouts(a):
    yield np.asfortranarray(a)
    yield np.ascontiguousarray(a.mT).mT
    yield np.flip(np.flip(a).copy())
    yield np.repeat(a, 2, axis=-1)[..., ::2]
    yield np.repeat(a, 2, axis=0)[::2]
    yield np.broadcast_to(a, (2, *a.shape))
    yield np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape)
