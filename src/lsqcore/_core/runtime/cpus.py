"""How many threads this process should use."""

import math
import os
from collections.abc import Iterator

_MOST_THREADS = 4096


def default_threads() -> int:
    """`OMP_NUM_THREADS`, or else the CPUs that the process may run on and has the quota for."""
    wanted = _setting("OMP_NUM_THREADS") or min([_allowed_cpus(), *cpu_quotas()])
    return min(wanted, _setting("OMP_THREAD_LIMIT") or _MOST_THREADS, _MOST_THREADS)


def cpu_quotas(root: str = "") -> Iterator[int]:
    """In whole CPUs, for each Linux control group that holds this process and has a quota."""
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, names = "", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = "/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container sees its own group at the top, whatever the host calls it.
        parts = group.rstrip("/").split("/")
        for depth in range(len(parts)):
            folder = f"{root}/sys/fs/cgroup{mount}{'/'.join(parts[: depth + 1])}"
            match " ".join(_read(f"{folder}/{name}") for name in names).split():
                case [quota, period] if quota.isdecimal():  # else "max" or -1
                    yield math.ceil(int(quota) / int(period))


def _allowed_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _setting(name: str) -> int:
    """Zero if it is unset or no count. OpenMP allows a list, for nested levels."""
    first = os.environ.get(name, "").partition(",")[0].strip()
    return int(first) if first.isdecimal() else 0


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
