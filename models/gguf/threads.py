"""How many threads a pass of llama.cpp gets.

Its threads wait for each other after every operation, hundreds of times in a pass. If one of them has to share its core
with another program, a pass takes many times as long as it would with a thread fewer. The count changes no logit.
"""

import math
import os
from contextlib import suppress
from pathlib import Path

_WINDOW = 0.1  # seconds of passes that one decision rests on. Linux counts idle time in hundredths.
_CROWDED = 0.3  # threads that were waiting for a core, on average
_MOSTLY_IDLE = 0.6  # of a core


class Threads:
    """Gives up threads that wait for a core, and takes them back when cores are idle. Only Linux tells of either."""

    def __init__(self, most: int, now: float, system: Path = Path("/")) -> None:
        self.count = self._most = most
        self._system = system
        self._restart(now)

    def after_pass(self, began: float, now: float) -> None:
        """Adjust `count`. The times are in seconds, by one steady clock."""
        self._worked += now - began
        if self._most == 1 or self._worked < _WINDOW:
            return
        waited, idle, since, worked = self._waited, self._idle, self._since, self._worked
        self._restart(now)
        waiting = (self._waited - waited) / worked
        idle_cores = (self._idle - idle) / (now - since)
        if waiting > _CROWDED:
            self.count = max(1, self.count - math.ceil(waiting - _CROWDED))
        else:
            self.count = min(self._most, self.count + int(idle_cores + 1 - _MOSTLY_IDLE))

    def _restart(self, now: float) -> None:
        self._since, self._worked = now, 0.0
        self._waited, self._idle = _seconds_waited(self._system), _seconds_idle(self._system)


def _seconds_waited(system: Path) -> float:
    """Return how long this process's threads have been ready to run, but without a core."""
    nanoseconds = 0
    for path in system.glob("proc/self/task/*/schedstat"):
        with suppress(OSError):  # the thread has ended
            nanoseconds += int(path.read_text().split()[1])
    return nanoseconds / 1e9


def _seconds_idle(system: Path) -> float:
    """Return how long the cores that this process may use have had nothing to run."""
    try:
        lines = (system / "proc/stat").read_text().splitlines()
    except OSError:
        return 0.0
    usable = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    ticks = sum(int(fields[4]) + int(fields[5]) for fields in map(str.split, lines) if fields[0] in usable)
    return ticks / os.sysconf("SC_CLK_TCK")
