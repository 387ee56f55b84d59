"""How often a curve's fit finds the minimum, beside SciPy, on the test suite's problems."""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from curves import contests, random_problems

SOLVERS = {
    "`fit_curve`": contests.ours,
    "lsqcore's `least_squares`": contests.our_least_squares,
    "SciPy's `curve_fit`": contests.scipy_curve_fit,
    "SciPy's `least_squares`": contests.scipy_least_squares,
}
OUTCOMES = {
    "solved": "Published minimum",
    "another": "Another minimum",
    "warned": "Warned",
    "raised": "Raised",
    "short": "Stopped short silently",
}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def standard() -> None:
    heading("Solver", *OUTCOMES.values())
    for name, solver in SOLVERS.items():
        counts = Counter(contests.standard_outcomes(solver).values())
        row(name, *(counts[outcome] for outcome in OUTCOMES))


def random(seeds: range) -> None:
    heading("Family", "Problems", "lsqcore", "SciPy", "Only SciPy")
    outcomes = list(contests.random_outcomes(seeds).elements())
    for family in *(model.__name__ for model in random_problems.FAMILIES), "all":
        pairs = [(ours, theirs) for name, ours, theirs in outcomes if family in (name, "all")]
        columns = zip(*((a, b, b and not a) for a, b in pairs), strict=True)
        row(family, len(pairs), *(f"{sum(column) / len(pairs):.1%}" for column in columns))


def built_in(seeds: range) -> None:
    heading("Case", "Problems", "Seeds that missed")
    for case in random_problems.BUILT_IN_CASES:
        row(case, len(seeds), contests.built_in_misses(case, seeds) or "none")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100_000, help="the first problem's")
    parser.add_argument("--count", type=int, default=1680, help="of random problems")
    options = parser.parse_args()
    standard()
    random(range(options.seed, options.seed + options.count))
    built_in(range(options.seed, options.seed + options.count // 6))


if __name__ == "__main__":
    main()
