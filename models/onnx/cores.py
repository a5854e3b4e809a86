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
    groups = {Path()}
    with suppress(OSError, ValueError):
        for line in (system / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):  # version 2 names none
                group = Path(path.lstrip("/"))
                groups |= {group, *group.parents}
    files = [[root / group / "cpu.max"] for group in groups]
    files += [[root / "cpu" / group / f"cpu.cfs_{part}_us" for part in ("quota", "period")] for group in groups]
    quotas = []
    for paths in files:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = (int(word) for path in paths for word in path.read_text().split())
            if quota > 0 and period > 0:
                quotas.append(math.ceil(quota / period))
    return quotas
