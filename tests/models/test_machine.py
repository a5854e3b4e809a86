import os

import pytest

from tokenwalk.models.onnx.machine import usable_cores, usable_memory

GROUPS = "sys/fs/cgroup"
SIBLINGS = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({SIBLINGS.format(cpu): f"{cpu % 4},{cpu % 4 + 4}\n" for cpu in range(8)}, 4),
        ({f"{GROUPS}/cpu.max": "max 100000\n"}, 8),
        ({f"{GROUPS}/cpu.max": "250000 100000\n"}, 3),
        ({f"{GROUPS}/cpu.max": "1000 100000\n"}, 1),
        ({f"{GROUPS}/cpu.max": "6400000 100000\n"}, 8),
        ({f"{GROUPS}/cpu.max": ""}, 8),
        ({f"{GROUPS}/cpu.max": "100000 0"}, 8),
        ({f"{GROUPS}/cpu/cpu.cfs_quota_us": "200000\n", f"{GROUPS}/cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({f"{GROUPS}/cpu/cpu.cfs_quota_us": "-1\n", f"{GROUPS}/cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"proc/self/cgroup": "0::/a/b\n", f"{GROUPS}/a/b/cpu.max": "5 1", f"{GROUPS}/a/cpu.max": "2 1"}, 2),
        (
            {
                "proc/self/cgroup": "5:memory:/other\n4:cpu,cpuacct:/job\n",
                f"{GROUPS}/cpu/job/cpu.cfs_quota_us": "300000\n",
                f"{GROUPS}/cpu/job/cpu.cfs_period_us": "100000\n",
            },
            3,
        ),
    ],
)
def test_usable_cores_are_physical_cores_within_the_tightest_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert usable_cores(tmp_path) == cores


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
@pytest.mark.parametrize(("limit", "memory"), [("5000\n", 5000), ("max\n", 1 << 20), (str(1 << 62), 1 << 20)])
def test_usable_memory_is_physical_memory_within_a_containers_limit(tmp_path, monkeypatch, name, limit, memory):
    (tmp_path / GROUPS / "memory").mkdir(parents=True)
    (tmp_path / GROUPS / name).write_text(limit)
    monkeypatch.setattr(os, "sysconf", lambda name: 1024)
    assert usable_memory(tmp_path) == memory
