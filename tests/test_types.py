"""Type checkers catch users' slips, and know what a fit holds."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import lsqcore

PROGRAM = """\
from typing import Any, assert_type

import numpy as np

import lsqcore as lsq

Floats = np.ndarray[Any, np.dtype[np.float64]]
x, y = np.arange(9.0), np.arange(9.0)
fit = lsq.fit(x, y, loss="huber", weights=y, bounds=(0, None))
assert_type(fit.coef, Floats)
assert_type(fit.r2, float | Floats)
assert_type(lsq.ridge(x, y, 1.0).alpha, float | Floats)
assert_type(fit.history, Floats)
assert_type(lsq.polyfit(x, y, 2), lsq.PolynomialFit)
lsq.linalg.solve(np.eye(2), np.ones(2))
lsq.Accumulator().update(x, y).fit(bounds=(0, 1))
print(fit.coeff)  # wrong
fit.summray()  # wrong
lsq.fit(x, y, wieghts=y)  # wrong
lsq.fit_groups(x, y, x, loss="hubber")  # wrong
lsq.polyfit(x, y, 2, missing="skip")  # wrong
lsq.Accumulator().fit(loss="huber")  # wrong
lsq.linalg.sovle(np.eye(2), np.ones(2))  # wrong
lsq.fitt(x, y)  # wrong
fit.r2.upper()  # wrong
"""
CHECKERS = {
    "mypy": ["mypy", "--strict", "--follow-imports=silent", "--python-executable"],
    "pyright": ["pyright", "--level", "error", "--pythonpath"],
}


@pytest.mark.parametrize("checker", CHECKERS)
def test_a_checker_finds_the_wrong_lines_and_no_others(checker, tmp_path, monkeypatch):
    pytest.importorskip(checker)
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "pyrightconfig.json").write_text('{"typeCheckingMode": "standard"}')
    monkeypatch.setenv("PYTHONPATH", str(Path(lsqcore.__file__).parents[1]))
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # or it looks for a newer self
    monkeypatch.delenv("LD_PRELOAD", raising=False)
    command = [sys.executable, "-m", *CHECKERS[checker], sys.executable, "program.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    found = {int(line) for line in re.findall(r"program\.py:(\d+):.*error", report)}
    wrong = {i for i, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert found == wrong, report


def test_a_misspelt_option_is_an_error_when_run_too():
    with pytest.raises(
        TypeError, match=r"polyfit\(\) got an unexpected keyword argument 'wieghts'"
    ):
        lsqcore.polyfit([1, 2], [1, 2], 1, wieghts=1)
