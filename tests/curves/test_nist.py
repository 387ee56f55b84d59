"""NIST's 27 nonlinear reference sets, from both starts, with default settings."""

import re

import numpy as np
import pytest
from numpy import arctan, cos, exp, pi, sin

import lsqcore as lsq


def two_peaks(x, b1, b2, b3, b4, b5, b6, b7, b8):
    return (
        b1 * exp(-b2 * x) + b3 * exp(-((x - b4) ** 2) / b5**2) + b6 * exp(-((x - b7) ** 2) / b8**2)
    )


def three_decays(x, b1, b2, b3, b4, b5, b6):
    return b1 * exp(-b2 * x) + b3 * exp(-b4 * x) + b5 * exp(-b6 * x)


def cubic_ratio(x, b1, b2, b3, b4, b5, b6, b7):
    return (b1 + b2 * x + b3 * x**2 + b4 * x**3) / (1 + b5 * x + b6 * x**2 + b7 * x**3)


def cycles(x, b1, b2, b3, b4, b5, b6, b7, b8, b9):
    waves = (12, b2, b3), (b4, b5, b6), (b7, b8, b9)
    return b1 + sum(a * cos(2 * pi * x / t) + b * sin(2 * pi * x / t) for t, a, b in waves)


MODELS = {
    "Bennett5": lambda x, b1, b2, b3: b1 * (b2 + x) ** (-1 / b3),
    "BoxBOD": lambda x, b1, b2: b1 * (1 - exp(-b2 * x)),
    "Chwirut1": lambda x, b1, b2, b3: exp(-b1 * x) / (b2 + b3 * x),
    "Chwirut2": lambda x, b1, b2, b3: exp(-b1 * x) / (b2 + b3 * x),
    "DanWood": lambda x, b1, b2: b1 * x**b2,
    "ENSO": cycles,
    "Eckerle4": lambda x, b1, b2, b3: (b1 / b2) * exp(-0.5 * ((x - b3) / b2) ** 2),
    "Gauss1": two_peaks,
    "Gauss2": two_peaks,
    "Gauss3": two_peaks,
    "Hahn1": cubic_ratio,
    "Kirby2": lambda x, b1, b2, b3, b4, b5: (b1 + b2 * x + b3 * x**2) / (1 + b4 * x + b5 * x**2),
    "Lanczos1": three_decays,
    "Lanczos2": three_decays,
    "Lanczos3": three_decays,
    "MGH09": lambda x, b1, b2, b3, b4: b1 * (x**2 + x * b2) / (x**2 + x * b3 + b4),
    "MGH10": lambda x, b1, b2, b3: b1 * exp(b2 / (x + b3)),
    "MGH17": lambda x, b1, b2, b3, b4, b5: b1 + b2 * exp(-x * b4) + b3 * exp(-x * b5),
    "Misra1a": lambda x, b1, b2: b1 * (1 - exp(-b2 * x)),
    "Misra1b": lambda x, b1, b2: b1 * (1 - (1 + b2 * x / 2) ** -2),
    "Misra1c": lambda x, b1, b2: b1 * (1 - (1 + 2 * b2 * x) ** -0.5),
    "Misra1d": lambda x, b1, b2: b1 * b2 * x * (1 + b2 * x) ** -1,
    "Nelson": lambda x, b1, b2, b3: b1 - b2 * x[0] * exp(-b3 * x[1]),
    "Rat42": lambda x, b1, b2, b3: b1 / (1 + exp(b2 - b3 * x)),
    "Rat43": lambda x, b1, b2, b3, b4: b1 / (1 + exp(b2 - b3 * x)) ** (1 / b4),
    "Roszman1": lambda x, b1, b2, b3, b4: b1 - b2 * x - arctan(b3 / (x - b4)) / pi,
    "Thurber": cubic_ratio,
}


def load(folder, name):
    """x, y, and the rows (start 1, start 2, certified value, certified error)."""
    lines = (folder / "nist" / "nonlinear" / f"{name}.dat").read_text().splitlines()
    table = np.loadtxt(
        [line.split("=")[1] for line in lines[40:60] if re.match(r" +b\d+ +=", line)]
    )
    y, *x = np.loadtxt(lines[60:]).T
    return (np.array(x), np.log(y), table.T) if name == "Nelson" else (x[0], y, table.T)


@pytest.mark.parametrize("traced", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_certified_values(reference_data, kernel_set, name, traced):
    x, y, (*starts, coef, stderr) = load(reference_data, name)
    model = MODELS[name] if traced else lambda x, *b: MODELS[name](x, *np.array(b, float))
    for start in starts:
        fit = lsq.fit_curve(model, x, y, start)
        assert fit.traced == traced
        np.testing.assert_allclose(fit.coef, coef, rtol=1e-6)
        if name != "Lanczos1":  # its residuals are the rounding of its data
            np.testing.assert_allclose(fit.stderr, stderr, rtol=1e-4)
