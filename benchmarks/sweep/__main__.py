"""Time workloads drawn from a seed beside their fastest peers, and print the worst."""

import argparse
import importlib
import pkgutil
import re
import statistics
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
from lsqcore._core.runtime import machine

Maker = Callable[[Draw], Contest]
#: A draw that comes out below this ratio is timed again, since a first timing can be unlucky.
DOUBTFUL = 1.5


class Row(NamedTuple):
    #: Lower is worse.
    score: float
    text: str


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
        """This draw's contest, while its kernel set and its number of threads are in force."""
        make, best = self.makers[number % len(self.makers)], machine.kernel_set()
        draw = Draw(np.random.default_rng([self.seed, number]), self.budget, growth)
        draw.notes.append(f"{number}: {make.__name__}")
        threads = 1 if draw.sometimes("one thread", 0.5) else 2
        if draw.rng.random() < 0.5 and best == "avx512":
            draw.notes.append("AVX2")
            machine.use_kernel_set("avx2")
        try:
            with self.pools.limit(limits=threads):
                yield make(draw), draw, threads
        finally:
            machine.use_kernel_set(best)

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
    return parser.parse_args()


def main() -> None:
    options = parse_options()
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
    if failed:
        raise SystemExit(f"these draws failed: {failed}")


if __name__ == "__main__":
    main()
