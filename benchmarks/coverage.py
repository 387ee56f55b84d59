"""How often the 95% intervals of each kind of nonlinear fit cover the truth, by simulation."""

import argparse

import numpy as np

import lsqcore as lsq
from benchmarks.workloads.residuals import decay, impedance
from lsqcore import models

T = np.linspace(0, 5, 40)
X = np.linspace(0, 10, 200)

# Each kind draws one data set, and gives its fit and the truth.


def fixed_parameter(rng):
    y = rng.normal(decay(T, 2, 0.8, 0.5), 0.05)
    return lsq.fit_curve(decay, T, y, fixed={"level": 0.5}), (2, 0.8, 0.5)


def shared_rate(rng, **options):
    truth = np.c_[rng.uniform(1, 3, 10), np.full(10, 0.8), rng.uniform(-1, 1, 10)]
    noise = rng.standard_t(3, (40, 10)) if options else rng.normal(size=(40, 10))
    y = decay(T[:, None], *truth.T) + 0.05 * noise
    return lsq.fit_curve(decay, T, y, shared=["rate"], **options), truth


def shared_rate_with_huber_loss(rng):
    return shared_rate(rng, loss="huber")


def complex_data(rng):
    w = np.geomspace(0.03, 30, 40)
    z = impedance(w, 1, 5, 0.7) + rng.normal(0, 0.05, (40, 2)) @ [1, 1j]
    return lsq.fit_curve(impedance, w, z), (1, 5, 0.7)


def two_values_for_each_point(rng):
    def chain(t, first, second):
        a = np.exp(-first * t)
        return a, first / (second - first) * (a - np.exp(-second * t))

    return lsq.fit_curve(chain, T, rng.normal(chain(T, 1.5, 0.4), 0.01), (1, 0.2)), (1.5, 0.4)


def residuals_of_a_circle(rng):
    angles = rng.uniform(0, 4, 25)
    x, y = rng.normal([1 + 3 * np.cos(angles), 2 + 3 * np.sin(angles)], 0.03)
    return lsq.fit_residuals(lambda p: np.hypot(x - p[0], y - p[1]) - p[2], (0, 0, 1)), (1, 2, 3)


def _own_start(rng, model, x, *truth):
    return lsq.fit_curve(model, x, rng.normal(model(x, *truth), 0.03)), truth


def voigt(rng):
    return _own_start(rng, models.voigt, X, 3, 4.5, 0.4, 0.3, 0.5)


def pseudo_voigt(rng):
    return _own_start(rng, models.pseudo_voigt, X, 3, 4.5, 0.6, 0.4, 0.5)


def rotated_gaussian2d(rng):
    grid = np.arange(20.0), np.arange(16.0)[:, None]
    return _own_start(rng, models.rotated_gaussian2d, grid, 3, 9, 7, 3, 1.5, 0.5, 1)


def three_peaks(rng):
    model = models.peaks(models.gaussian, 3, 1)
    return _own_start(rng, model, X, 2, 2, 0.3, 1, 5, 0.5, 1.5, 6.5, 0.4, 0.5, 0.05)


KINDS = [
    *(fixed_parameter, shared_rate, shared_rate_with_huber_loss, complex_data),
    *(two_values_for_each_point, residuals_of_a_circle),
    *(voigt, pseudo_voigt, rotated_gaussian2d, three_peaks),
]


def covered(kind, seed):
    """For each free parameter, the share of the members whose interval holds the truth."""
    fit, truth = kind(np.random.default_rng(seed))
    low, high = np.moveaxis(fit.conf_int(), -1, 0)
    inside = np.atleast_2d((low <= truth) & (truth <= high)).mean(axis=0)
    return inside[np.atleast_2d(fit.stderr)[0] != 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000, help="of data sets of each kind")
    count = parser.parse_args().count
    print("| Fit | Lowest parameter | Highest |\n|---|---|---|")
    for kind in KINDS:
        shares = np.mean([covered(kind, seed) for seed in range(count)], axis=0)
        name = kind.__name__.replace("_", " ")
        print(f"| {name} | {shares.min():.1%} | {shares.max():.1%} |", flush=True)


if __name__ == "__main__":
    main()
