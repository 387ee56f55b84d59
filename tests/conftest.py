import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from lsqcore._core.runtime import machine

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
os.environ["MPLBACKEND"] = "Agg"

# A shell starts background jobs with Ctrl-C ignored, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True)
def dask_stays_in_blocks(monkeypatch):
    """The tests' small arrays stand for ones that are too large to load."""
    monkeypatch.setattr("lsqcore._inputs.lazy.MOST_BYTES_LOADED", 0)


@pytest.fixture(params=machine.supported_kernel_sets())
def kernel_set(request):
    """Runs a test once with each kernel set that this CPU has."""
    before = machine.kernel_set()
    machine.use_kernel_set(request.param)
    yield request.param
    machine.use_kernel_set(before)


@pytest.fixture
def reference_data():
    """The folder of public reference data, which is not part of the project."""
    folder = os.environ.get("LSQCORE_DATA")
    if not folder:
        pytest.skip("LSQCORE_DATA is not set")
    return Path(folder)
