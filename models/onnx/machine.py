"""The cores and the memory that this process may use."""

import math
import os
import resource
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_LARGE_BLOCK = 30 << 20  # bytes. One of over 32 MiB would have no effect.


def usable_cores(system: Path = Path("/")) -> int:
    """Physical cores within the process's affinity, capped by a container's CPU quota."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cores = {_core_of(cpu, system) for cpu in os.sched_getaffinity(0)}
    limits = _limits(system, "cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    quotas = [math.ceil(limit[0] / limit[1]) for limit in limits if len(limit) == 2]
    return max(1, min([len(cores), *quotas]))


def usable_memory(system: Path = Path("/")) -> int:
    """Bytes of physical memory, capped by a container's limit."""
    limits = _limits(system, "memory", "memory.max", "memory.limit_in_bytes")
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(limit[0] for limit in limits)])


def address_space() -> int:
    """Bytes that may be mapped, used or not. Clusters often limit them, with `ulimit -v`."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit


@cache
def keep_freed_memory() -> None:
    """Have the C library keep the memory of one pass's logits for the next pass's.

    Otherwise glibc returns it to the system, and getting it back page by page takes as long as sampling from it.
    Freeing one large block raises the amount that glibc keeps to twice that block; see mallopt(3).
    """
    bytes(_LARGE_BLOCK)  # never written to, so it takes no memory


def _core_of(cpu: int, system: Path) -> str:
    try:
        return (system / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return str(cpu)


def _limits(system: Path, controller: str, version_2: str, *version_1: str) -> list[list[int]]:
    """The numbers in these files, for each control group around the process that sets a limit."""
    root = system / "sys/fs/cgroup"
    groups = {Path()}
    with suppress(OSError, ValueError):
        for line in (system / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 names none
                group = Path(path.lstrip("/"))
                groups |= {group, *group.parents}
    files = [[root / group / version_2] for group in groups]
    files += [[root / controller / group / name for name in version_1] for group in groups]
    limits = []
    for paths in files:
        with suppress(OSError, ValueError):  # no such file, or "max"
            numbers = [int(word) for path in paths for word in path.read_text().split()]
            if min(numbers) > 0:
                limits.append(numbers)
    return limits
