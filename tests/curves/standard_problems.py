"""The 35 problems of Moré, Garbow and Hillstrom, "Testing unconstrained optimization software",
ACM Transactions on Mathematical Software 7 (1981), with their starts and published minima.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import arange, cos, exp, log, pi, sin, sqrt


class Problem(NamedTuple):
    residuals: Callable
    start: np.ndarray
    #: The sums of squares that the paper lists, local minima and those at infinity included.
    minima: tuple[float, ...]

    def starts(self):
        """1, 10 and 100 times the standard start. Zeros become the factor itself."""
        base = self.start if self.start.any() else np.ones(len(self.start))
        return [self.start, 10 * base, 100 * base]

    def is_solved(self, params):
        with np.errstate(over="ignore"):
            rss = np.sum(self.residuals(np.asarray(params)) ** 2)
        return any(rss <= 1e-12 if low == 0 else abs(rss / low - 1) < 1e-4 for low in self.minima)


PROBLEMS = {}


def problem(start, *minima):
    def register(function):
        def residuals(p):
            with np.errstate(all="ignore"):
                return np.hstack(function(p))

        PROBLEMS[function.__name__] = Problem(residuals, np.array(start, float), minima or (0,))

    return register


def numbers(text, unit):
    return np.array(text.split(), float) / unit


BARD = numbers("14 18 22 25 29 32 35 39 37 58 73 96 134 210 439", 100)
BELL = numbers("9 44 175 540 1295 2420 3521 3989 3521 2420 1295 540 175 44 9", 1e4)
MEYER = numbers(
    "34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872", 1
)
ENZYME_RATES = numbers("1957 1947 1735 1600 844 627 456 342 323 235 246", 1e4)
ENZYME_DOSES = numbers("40000 20000 10000 5000 2500 1670 1250 1000 833 714 625", 1e4)
OSBORNE_1 = numbers(
    "844 908 932 936 925 908 881 850 818 784 751 718 685 658 628 603 580 558 538 522 506 490 478 "
    "467 457 448 438 431 424 420 414 411 406",
    1000,
)
OSBORNE_2 = numbers(
    "1366 1191 1112 1013 991 885 831 847 786 725 746 679 608 655 616 606 602 626 651 724 649 649 "
    "694 644 624 661 612 558 533 495 500 423 395 375 372 391 396 405 428 429 523 562 607 653 672 "
    "708 633 668 645 632 591 559 597 625 739 710 729 720 636 581 428 292 162 98 54",
    1000,
)
MESH = arange(1, 11) / 11


def rosenbrock_terms(a, b):
    return 10 * (b - a**2), 1 - a


def powell_terms(a, b, c, d):
    return a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2


def neighbours(p):
    return np.append(0, p[:-1]), np.append(p[1:], 0)


@problem([-1.2, 1])
def rosenbrock(p):
    return rosenbrock_terms(*p)


@problem([0.5, -2], 0, 48.9842)
def freudenstein_roth(p):
    a, b = p
    return a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b


@problem([0, 1])
def powell_badly_scaled(p):
    return 1e4 * p[0] * p[1] - 1, exp(-p[0]) + exp(-p[1]) - 1.0001


@problem([1, 1])
def brown_badly_scaled(p):
    return p[0] - 1e6, p[1] - 2e-6, p[0] * p[1] - 2


@problem([1, 1])
def beale(p):
    return [np.array([1.5, 2.25, 2.625]) - p[0] * (1 - p[1] ** arange(1, 4))]


@problem([0.3, 0.4], 124.362)
def jennrich_sampson(p):
    i = arange(1, 11)
    return [2 + 2 * i - exp(i * p[0]) - exp(i * p[1])]


@problem([-1, 0, 0])
def helical_valley(p):
    turn = np.arctan(p[1] / p[0]) / (2 * pi) + 0.5 * (p[0] < 0)
    return 10 * (p[2] - 10 * turn), 10 * (np.hypot(p[0], p[1]) - 1), p[2]


@problem([1, 1, 1], 8.21487e-3, 17.4286)
def bard(p):
    u = arange(1, 16)
    return [BARD - p[0] - u / ((16 - u) * p[1] + np.minimum(u, 16 - u) * p[2])]


@problem([0.4, 1, 0], 1.12793e-8)
def gaussian(p):
    return [p[0] * exp(-p[1] * ((8 - arange(1, 16)) / 2 - p[2]) ** 2 / 2) - BELL]


@problem([0.02, 4000, 250], 87.9458)
def meyer(p):
    return [p[0] * exp(p[1] / (45 + 5 * arange(1, 17) + p[2])) - MEYER]


@problem([5, 2.5, 0.15])
def gulf(p):
    t = arange(1, 11) / 100
    return [exp(-(abs(25 + (-50 * log(t)) ** (2 / 3) - p[1]) ** p[2]) / p[0]) - t]


@problem([0, 10, 20])
def box(p):
    t = arange(1, 11) / 10
    return [exp(-t * p[0]) - exp(-t * p[1]) - p[2] * (exp(-t) - exp(-10 * t))]


@problem([3, -1, 0, 1])
def powell_singular(p):
    return powell_terms(*p)


@problem([-3, -1, -3, -1])
def wood(p):
    a, b, c, d = p
    coupling = sqrt(10) * (b + d - 2), (b - d) / sqrt(10)
    return *rosenbrock_terms(a, b), sqrt(90) * (d - c**2), 1 - c, *coupling


@problem([0.25, 0.39, 0.415, 0.39], 3.07505e-4, 1.02734e-3)
def kowalik_osborne(p):
    u = ENZYME_DOSES
    return [ENZYME_RATES - p[0] * (u**2 + u * p[1]) / (u**2 + u * p[2] + p[3])]


@problem([25, 5, -5, -1], 85822.2)
def brown_dennis(p):
    t = arange(1, 21) / 5
    return [(p[0] + t * p[1] - exp(t)) ** 2 + (p[2] + p[3] * sin(t) - cos(t)) ** 2]


@problem([0.5, 1.5, -1, 0.01, 0.02], 5.46489e-5)
def osborne_1(p):
    t = 10 * arange(33)
    return [OSBORNE_1 - p[0] - p[1] * exp(-t * p[3]) - p[2] * exp(-t * p[4])]


@problem([1, 2, 1, 1, 1, 1], 0, 5.65565e-3)
def biggs(p):
    t = arange(1, 14) / 10
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return [p[2] * exp(-t * p[0]) - p[3] * exp(-t * p[1]) + p[5] * exp(-t * p[4]) - y]


@problem([1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5], 4.01377e-2)
def osborne_2(p):
    t = arange(65) / 10
    bells = sum(p[k] * exp(-((t - p[k + 7]) ** 2) * p[k + 4]) for k in (1, 2, 3))
    return [OSBORNE_2 - p[0] * exp(-t * p[4]) - bells]


@problem(np.zeros(9), 1.39976e-6)
def watson(p):
    powers = np.vander(arange(1, 30) / 29, 9, increasing=True)
    slope = powers[:, :-1] @ (arange(1, 9) * p[1:])
    return slope - (powers @ p) ** 2 - 1, p[0], p[1] - p[0] ** 2 - 1


@problem([-1.2, 1] * 5)
def extended_rosenbrock(p):
    return rosenbrock_terms(p[::2], p[1::2])


@problem([3, -1, 0, 1] * 3)
def extended_powell(p):
    return powell_terms(*p.reshape(-1, 4).T)


@problem(arange(1, 11), 7.08765e-5)
def penalty_1(p):
    return sqrt(1e-5) * (p - 1), p @ p - 0.25


@problem([0.5] * 10, 2.93660e-4)
def penalty_2(p):
    i, grown = arange(2, 11), exp(p / 10)
    pairs = grown[1:] + grown[:-1] - exp(i / 10) - exp((i - 1) / 10)
    small = sqrt(1e-5) * np.append(pairs, grown[1:] - exp(-0.1))
    return p[0] - 0.2, small, arange(10, 0, -1) @ p**2 - 1


@problem(1 - arange(1, 11) / 10)
def variably_dimensioned(p):
    total = arange(1, 11) @ (p - 1)
    return p - 1, total, total**2


@problem([0.1] * 10)
def trigonometric(p):
    return [10 - np.sum(cos(p)) + arange(1, 11) * (1 - cos(p)) - sin(p)]


@problem([0.5] * 10, 0, 1)
def brown_almost_linear(p):
    return p[:-1] + np.sum(p) - 11, np.prod(p) - 1


@problem(MESH * (MESH - 1))
def boundary_value(p):
    return [2 * p - sum(neighbours(p)) + (p + MESH + 1) ** 3 / 242]


@problem(MESH * (MESH - 1))
def integral_equation(p):
    kernel = np.minimum.outer(MESH, MESH) * (1 - np.maximum.outer(MESH, MESH))
    return [p + kernel @ (p + MESH + 1) ** 3 / 22]


@problem([-1] * 10)
def broyden_tridiagonal(p):
    before, after = neighbours(p)
    return [(3 - 2 * p) * p - before - 2 * after + 1]


@problem([-1] * 10)
def broyden_banded(p):
    band = np.tri(10, k=1) - np.tri(10, k=-6) - np.eye(10)
    return [p * (2 + 5 * p**2) + 1 - band @ (p * (1 + p))]


@problem([1] * 5, 5)
def linear_full_rank(p):
    return [np.append(p, np.zeros(5)) - np.sum(p) / 5 - 1]


@problem([1] * 5, 90 / 42)
def linear_rank_1(p):
    return [arange(1, 11) * (arange(1, 6) @ p) - 1]


@problem([1] * 5, 124 / 34)
def linear_rank_1_with_zeros(p):
    return -1, arange(1, 9) * (arange(2, 5) @ p[1:-1]) - 1, -1


@problem(arange(1, 9) / 9, 3.51687e-3)
def chebyquad(p):
    means = np.polynomial.chebyshev.chebvander(2 * p - 1, 8)[:, 1:].mean(axis=0)
    return [means - [0 if i % 2 else -1 / (i * i - 1) for i in range(1, 9)]]
