"""How many threads this process can really keep busy."""

import math
import os
from contextlib import suppress
from pathlib import Path


def usable_cores(system: Path = Path("/")) -> int:
    """Physical cores within the process's affinity, capped by a container's CPU quota."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cores = {_core_of(cpu, system) for cpu in os.sched_getaffinity(0)}
    return max(1, min([len(cores), *_quotas(system)]))


def _core_of(cpu: int, system: Path) -> str:
    try:
        return (system / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return str(cpu)


def _quotas(system: Path) -> list[int]:
    root = system / "sys/fs/cgroup"
    files = [[root / "cpu.max"], [root / "cpu/cpu.cfs_quota_us", root / "cpu/cpu.cfs_period_us"]]
    with suppress(OSError):
        for line in (system / "proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                group = Path(line[4:])
                files += [[root / folder / "cpu.max"] for folder in (group, *group.parents)]
    quotas = []
    for paths in files:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = (int(word) for path in paths for word in path.read_text().split())
            if quota > 0:
                quotas.append(math.ceil(quota / period))
    return quotas
