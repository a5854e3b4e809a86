"""The number of threads follows what Linux tells of waiting threads and idle cores."""

import os

import pytest

from tokenwalk.models.gguf.threads import Threads


class Machine:
    """Eight cores, of which this process may use the first four."""

    def __init__(self, root):
        self.root, self.now, self.waited, self.idle = root, 0, 0, 0
        (root / "proc/self/task/7").mkdir(parents=True)
        self._write()
        self.threads = Threads(4, self.now, root)

    def _write(self):
        ticks = round(self.idle * os.sysconf("SC_CLK_TCK"))
        idle = [ticks, 0, 0, 0, *[round(self.now * 100)] * 4]
        cores = "".join(f"cpu{number} 5 0 5 {each} 0 0 0 0\n" for number, each in enumerate(idle))
        (self.root / "proc/stat").write_text(f"cpu  40 0 40 {sum(idle)} 0 0 0 0\n{cores}ctxt 12\n")
        (self.root / "proc/self/task/7/schedstat").write_text(f"123 {round(self.waited * 1e9)} 9\n")

    def run(self, seconds=1, *, waiting=0, idle=0):
        self.now += seconds
        self.waited += waiting * seconds
        self.idle += idle * seconds
        self._write()
        self.threads.after_pass(self.now - seconds, self.now)
        return self.threads.count


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    return Machine(tmp_path)


def test_threads_give_way_to_other_programs_and_come_back(machine):
    assert machine.run(waiting=0.1) == 4
    assert machine.run(waiting=0.5) == 3
    assert machine.run(idle=0.2) == 3  # the idle cores that it may not use count for nothing
    assert machine.run(waiting=2.8) == 1
    assert machine.run(idle=1.8) == 3
    assert machine.run(idle=3) == 4


def test_one_short_delay_costs_no_thread(machine):
    assert machine.run(0.02, waiting=1) == machine.run(0.1) == 4


def test_a_system_that_tells_nothing_keeps_all_threads(tmp_path):
    threads = Threads(4, 0, tmp_path)
    threads.after_pass(0, 1)
    assert threads.count == 4
