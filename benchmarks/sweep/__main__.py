"""Time workloads drawn from a seed beside their fastest peers, and print the worst."""

import argparse
import importlib
import os
import pkgutil
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from benchmarks.harness import Contest, compare_answers
from benchmarks.report import duration
from benchmarks.sweep import draws
from benchmarks.sweep.draw import Draw
from benchmarks.sweep.timing import limits, peak_bytes, seconds

Maker = Callable[[Draw], Contest]
#: A draw that comes out below this ratio is timed again, since a first timing can be unlucky.
DOUBTFUL = 1.5
#: The goal is that no draw of over these seconds comes out below this ratio.
LONG, LEAST = 50e-6, 0.9


class Row(NamedTuple):
    #: Lower is worse.
    score: float
    text: str
    seconds: float = 0


def makers(pattern: str) -> list[Maker]:
    names = [f"{draws.__name__}.{module.name}" for module in pkgutil.iter_modules(draws.__path__)]
    every = [make for name in names for make in importlib.import_module(name).DRAWS]
    return [make for make in every if re.search(pattern, f"{make.__module__}.{make.__name__}")]


class Sweep:
    def __init__(self, seed: int, budget: float, pattern: str) -> None:
        self.seed, self.budget = seed, budget
        self.makers = makers(pattern)
        np.random.default_rng(seed).shuffle(self.makers)
        self.pools = ThreadpoolController()

    @contextmanager
    def drawn(self, number: int, growth: int = 1) -> Iterator[tuple[Contest, Draw, int]]:
        """This draw's contest, while its number of threads is in force."""
        make = self.makers[number % len(self.makers)]
        draw = Draw(np.random.default_rng([self.seed, number]), self.budget, growth)
        draw.notes.append(f"{number}: {make.__name__}")
        threads = 1 if draw.sometimes("one thread", 0.5) else 2
        with self.pools.limit(limits=threads):
            yield make(draw), draw, threads

    def race(self, number: int) -> Row:
        with self.drawn(number) as (contest, draw, threads):
            compare_answers(contest)
            ours = seconds(contest.ours)
            theirs, peer = min((seconds(call), name) for name, call in contest.peers.items())
            if theirs < DOUBTFUL * ours:
                ours = min(ours, seconds(contest.ours))
                theirs = min(theirs, seconds(contest.peers[peer]))
            reading, multiplying = limits(threads)
        share, limit = max((draw.traffic / reading, "memory"), (draw.products / multiplying, "FMA"))
        return Row(
            theirs / ours,
            f"| {', '.join(draw.notes)} | {duration(ours)} | {peer}, {duration(theirs)} "
            f"| {theirs / ours:.2f} | {share / ours:.0%} of {limit} |",
            ours,
        )

    def grow(self, number: int) -> Row:
        costs = []
        for growth in 1, 10:
            with self.drawn(number, growth) as (contest, draw, _):
                contest.ours()
                costs.append((seconds(contest.ours), peak_bytes(contest.ours)))
        slower, larger = np.divide(costs[1], costs[0])
        return Row(
            1 / max(slower, larger),
            f"| {', '.join(draw.notes)} | {duration(costs[1][0])} | {slower:.1f} "
            f"| {costs[1][1] / 1e6:.2f} MB, data {draw.traffic / 1e6:.2f} MB | {larger:.1f} |",
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help='matched against "module.draw"')
    add("--seed", type=int, default=0)
    add("--count", type=int, default=200, help="the number of draws")
    add("--first", type=int, default=0, help="the number of the first draw, to repeat one")
    add("--size", type=float, default=1e8, help="the most values in a draw; 1e6 is quick")
    add("--seconds", type=float, default=np.inf, help="start no draw after this long")
    add("--growth", action="store_true", help="compare each draw with ten times its rows")
    add("--avx2", action="store_true", help="hold lsqcore and its peers alike to AVX2")
    return parser.parse_args()


def restart_with_avx2() -> None:
    """Each library picks its instructions as it loads."""
    dispatched = np._core._multiarray_umath.__cpu_dispatch__
    settings = {
        "LSQCORE_SIMD": "avx2",
        "OPENBLAS_CORETYPE": "Haswell",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "NPY_DISABLE_CPU_FEATURES": " ".join(filter(re.compile("512|V4").search, dispatched)),
    }
    if not settings.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | settings)


def main() -> None:
    options = parse_options()
    if options.avx2:
        restart_with_avx2()
    end = time.monotonic() + options.seconds
    sweep = Sweep(options.seed, options.size, options.pattern)
    warnings.simplefilter("ignore")  # collinear columns and fixed numbers of steps are on purpose
    if options.growth:
        run, headings = sweep.grow, "| Work | Time | Growth | Peak memory | Growth |"
    else:
        run, headings = sweep.race, "| Work | lsqcore | Fastest peer | Ratio | Limit reached |"
    headings += "\n" + "|---" * 5 + "|"
    print(headings)
    rows, failed = [], []
    for number in range(options.first, options.first + options.count):
        try:
            rows.append(run(number))
            print(rows[-1].text, flush=True)
        except Exception as error:
            failed.append(number)
            print(f"| {number} failed: {' '.join(repr(error).split())[:300]} |", flush=True)
        if time.monotonic() > end:
            break
    print("\nThe ten worst:\n", headings, *(row.text for row in sorted(rows)[:10]), sep="\n")
    if rows and not options.growth:
        mean = statistics.geometric_mean(row.score for row in rows)
        losses = sum(row.score < 1 for row in rows)
        print(f"\nSeed {options.seed}: {len(rows)} draws, {losses} lost, geometric mean {mean:.2f}")
        short = sum(row.score < LEAST and row.seconds > LONG for row in rows)
        print(f"{short} took over {duration(LONG)} and came out below {LEAST}")
    if failed:
        raise SystemExit(f"these draws failed: {failed}")


if __name__ == "__main__":
    main()
