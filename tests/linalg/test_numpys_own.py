"""NumPy's installed tests of the functions that lsqcore mirrors, run against ours."""

import os
import re
import subprocess
import sys

MIRRORED = "Cholesky or QR or rank or Solve or Inv or Det or Lstsq or byteorder"


def test_numpys_own_tests_pass(tmp_path):
    tests = "--pyargs", "numpy.linalg.tests.test_linalg", "-m", "not slow", "-k", MIRRORED
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "linalg.swap_numpy", *tests],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 150
