"""Times one workload: answers compared first, then contestants interleaved with pauses."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Call = Callable[[], Any]

# Long enough for the last contestant's BLAS or OpenMP threads to stop spinning.
PAUSE = 0.15
TURN = 0.04
ROUNDS = 3


@dataclass(frozen=True)
class Contest:
    """Whole public calls that each return the same answer as an array."""

    ours: Call
    peers: dict[str, Call]
    #: The ratio wanted over the fastest of each group of peers.
    targets: dict[tuple[str, ...], float]
    #: Largest accepted difference from a peer, relative to the answer's largest entry.
    tolerance: float = 1e-6


@dataclass(frozen=True)
class Workload:
    name: str
    #: Makes the data, so that only one workload is in memory at a time.
    prepare: Callable[[], Contest]


def compare_answers(contest: Contest) -> None:
    ours = np.asarray(contest.ours())
    for name, peer in contest.peers.items():
        theirs = np.asarray(peer())
        atol = contest.tolerance * np.nanmax(np.abs(theirs))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol, err_msg=f"differs from {name}")


def take_turn(call: Call) -> float:
    """The median time of the calls that fit in one turn."""
    time.sleep(PAUSE)
    times = []
    end = time.perf_counter() + TURN
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def measure(contest: Contest) -> dict[str, float]:
    """Seconds per call for "ours" and each peer: the best of the rounds."""
    compare_answers(contest)
    calls = {"ours": contest.ours, **contest.peers}
    rounds = [{name: take_turn(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    return {name: min(times[name] for times in rounds) for name in calls}
