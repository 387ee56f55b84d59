"""Run the workloads whose names match a regular expression, and print Markdown tables."""

import argparse
import contextlib
import importlib
import io
import pkgutil
import re
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_info

import lsqcore
from benchmarks import workloads
from benchmarks.harness import Workload, measure
from benchmarks.report import HEADINGS, Result, write_page


def chosen_workloads(pattern: str) -> Iterator[tuple[str, Workload]]:
    for module in pkgutil.iter_modules(workloads.__path__):
        for workload in importlib.import_module(f"{workloads.__name__}.{module.name}").WORKLOADS:
            if re.search(pattern, f"{module.name}: {workload.name}"):
                yield module.name, workload


def run(area: str, workload: Workload) -> Iterator[Result]:
    contest = workload.prepare()
    times = measure(contest)
    for group, target in contest.targets.items():
        if timed := [name for name in group if name in times]:
            peer = min(timed, key=times.__getitem__)
            yield Result(area, workload.name, times["ours"], peer, times[peer], target)


def describe_setup() -> str:
    with contextlib.redirect_stdout(io.StringIO()) as text:
        lsqcore.show_config()
    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    return f"{text.getvalue()}peers'   {', '.join(sorted(kernels))} BLAS kernels"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help='matched against "area: name"')
    parser.add_argument("--page", type=Path, help="rewrite this page's tables and chart")
    options = parser.parse_args()
    print(describe_setup(), HEADINGS, sep="\n\n")
    results, failed, seconds = [], [], Counter[str]()
    for area, workload in chosen_workloads(options.pattern):
        start = time.monotonic()
        try:
            for result in run(area, workload):
                print(result.row(), flush=True)
                results.append(result)
        except Exception:
            failed.append(f"{area}: {workload.name}")
            traceback.print_exc()
        seconds[area] += time.monotonic() - start
    print("\nSeconds:", ", ".join(f"{area} {spent:.0f}" for area, spent in seconds.most_common()))
    if options.page:
        write_page(options.page, describe_setup(), results)
    if failed:
        raise SystemExit(f"these workloads failed: {failed}")


if __name__ == "__main__":
    main()
