"""Generated calls of every public entry point. Each ends in the right answer or a clear error."""

import os

import numpy as np
import pytest
from stress import (
    compiled_cases,
    container_cases,
    curve_cases,
    estimator_cases,
    global_cases,
    linalg_cases,
    linear_cases,
    many_cases,
    misuse_cases,
    option_cases,
    smooth_cases,
)
from stress.trial import Trial

from lsqcore._core.runtime import machine

CASES = [*linear_cases.CASES, *many_cases.CASES, *linalg_cases.CASES, *misuse_cases.CASES]
CASES += [*compiled_cases.CASES, *curve_cases.CASES, *estimator_cases.CASES]
CASES += [*container_cases.CASES, *option_cases.CASES, *global_cases.CASES, *smooth_cases.CASES]
IS_FULL = bool(os.environ.get("LSQCORE_STRESS"))
CALLS = 120_000 if IS_FULL else 2_400
FIRST_SEED = int(os.environ.get("LSQCORE_SEED", "0"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_generated_calls(case, kernel_set):
    share = CALLS / len(CASES) / len(machine.supported_kernel_sets())
    n_calls, seed = 0, FIRST_SEED + 10**6 * machine.supported_kernel_sets().index(kernel_set)
    while n_calls < share:
        trial = Trial(seed)
        try:
            with np.errstate(all="ignore"):
                case(trial)
        except Exception as error:
            error.add_note(f"in {case.__name__}(Trial({seed}))")
            raise
        n_calls, seed = n_calls + trial.n_calls, seed + 1


@pytest.mark.parametrize(
    ("case", "seed"),
    [
        (curve_cases.on_dates, 5565),  # two steps that round alike
        (curve_cases.own_start, 785),  # a heavy row that flattens the periodogram
        (curve_cases.outliers, 2880),  # a run of spikes on a step
        (curve_cases.wild_curve, 1366),  # a step that overflows
        (global_cases.shared_slope, 425),  # a family's weighted fit that leaps to another valley
        (misuse_cases.bad_options, 196),  # sigma_x whose total squares overflow
    ],
)
def test_rare_draws(case, seed):
    with np.errstate(all="ignore"):
        case(Trial(seed))
