"""Times one workload: answers compared first, then contestants interleaved with pauses."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Call = Callable[[], Any]

TURN = 0.03
ROUNDS = 3
# Longer than the scheduler's tick, which is when other threads' time is counted.
GLANCE = 0.005
#: A peer gets no second turn if one call takes this long, or this many times the fastest peer's.
LONG, OUTRUN = 0.5, 2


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


def wait_until_idle() -> None:
    """Until the last contestant's threads stop spinning."""
    for _ in range(100):
        start = time.process_time()
        time.sleep(GLANCE)
        if time.process_time() - start < GLANCE / 4:
            return


def take_turn(call: Call) -> float:
    """The median time of the calls that fit in one turn."""
    wait_until_idle()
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
    best = {name: take_turn(call) for name, call in calls.items()}
    again = {"ours"}
    for group in contest.targets:
        times = {name: best[name] for name in group if name in best}
        again |= {name for name in times if times[name] < min(LONG, OUTRUN * min(times.values()))}
    for name in [name for name in calls if name in again] * (ROUNDS - 1):
        best[name] = min(best[name], take_turn(calls[name]))
    return best
