"""Run the workloads whose names match a regular expression, and print a Markdown table."""

import argparse
import importlib
import pkgutil
import re
from collections.abc import Iterator

from threadpoolctl import threadpool_info

import lsqcore
from benchmarks import workloads
from benchmarks.harness import Workload, measure


def all_workloads() -> Iterator[Workload]:
    for module in pkgutil.iter_modules(workloads.__path__):
        yield from importlib.import_module(f"{workloads.__name__}.{module.name}").WORKLOADS


def duration(seconds: float) -> str:
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def report(workload: Workload) -> None:
    contest = workload.prepare()
    times = measure(contest)
    for group, target in contest.targets.items():
        peer = min((name for name in group if name in times), key=times.__getitem__)
        ratio = times[peer] / times["ours"]
        cells = (
            workload.name,
            duration(times["ours"]),
            f"{peer} {duration(times[peer])}",
            f"{ratio:.0f}" if ratio >= 100 else f"{ratio:.1f}",
            f"{target:g}" + (" **missed**" if ratio < target else ""),
        )
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    pattern = parser.parse_args().pattern
    lsqcore.show_config()
    print(
        "peers' BLAS kernels:", *{pool.get("architecture") for pool in threadpool_info()} - {None}
    )
    print("\n| Work | lsqcore | Fastest peer | Ratio | Target |\n|---|---|---|---|---|")
    for workload in all_workloads():
        if re.search(pattern, workload.name):
            report(workload)


main()
