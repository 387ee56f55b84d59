import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def slow():
    if not os.environ.get("LSQCORE_STRESS"):
        pytest.skip("runs under `make stress`")


@pytest.fixture
def run_script():
    """Runs code in a new interpreter, where a crash or a hang cannot take the suite down."""

    def run(code, **environment):
        path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
        result = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            env=os.environ | {"PYTHONPATH": path} | environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == 0, result.stdout + result.stderr[-2000:]
        return result.stdout

    return run
