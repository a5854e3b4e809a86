"""Whatever happens to an export or to its files, the next start gets the right model."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.models.running import assert_runs_right, files_in, load
from tests.support.tiny_models import tiny_gpt2
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.files.cache import CacheEntry, cached_names, is_cached
from tokenwalk.models.load import Choice, load_vocabulary
from tokenwalk.models.model import Stopped, silent

# Prints its progress, and halts in the middle of the export until it reads a line.
HALTING = """
import sys
from tokenwalk.models.load import Choice, fetch

def progress(what, done, total, **_):
    if what.startswith("Exporting") and done == 1:
        print("halfway", flush=True)
        input()

fetch(Choice(sys.argv[1]), progress)
"""


@pytest.fixture
def tiny(tmp_path, cache):
    return tiny_gpt2(tmp_path / "tiny")


@pytest.fixture
def halfway(tiny):
    """Another process, in the middle of exporting."""
    command = [sys.executable, "-c", HALTING, tiny.name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:
        try:
            assert other.stdout.readline() == "halfway\n"
            yield other
        finally:
            other.kill()


def steps_of_loading(tiny, precision="fp32"):
    steps = set()
    model = load(tiny, precision, lambda what, done, total, **__: steps.add(what.split()[0]))
    if precision == "fp32":
        assert_runs_right(tiny, model)
    return steps - {"Loading"}


def test_each_precision_is_built_once(tiny):
    steps = [steps_of_loading(tiny, precision) for precision in ("fp32", "fp32", "int8", "int8")]
    assert steps == [{"Exporting"}, set(), {"Quantising"}, set()]


@pytest.mark.parametrize("interruption", [Stopped, KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize(("step", "part"), [("Exporting", "fp32"), ("Quantising", "int8")])
def test_an_interrupted_export_leaves_no_part_of_itself(tiny, cache, interruption, step, part):
    def interrupt(what, done, total, **_):
        if what.startswith(step) and done:
            raise interruption

    with pytest.raises(interruption):
        load(tiny, "int8", interrupt)
    assert not [name for name in files_in(cache) if f"/{part}" in name]
    assert step in steps_of_loading(tiny, "int8")
    assert_runs_right(tiny)


def test_a_killed_export_is_done_again(tiny, cache, halfway):
    halfway.kill()
    assert halfway.wait() == -signal.SIGKILL
    assert [name for name in files_in(cache) if "draft" in name]
    assert steps_of_loading(tiny) == {"Exporting"}
    assert not [name for name in files_in(cache) if "draft" in name]


def test_the_second_of_two_first_starts_waits_and_uses_the_export_of_the_first(tiny, halfway):
    steps, waiting = set(), threading.Event()

    def progress(what, done, total, **_):
        steps.add(what.split()[0])
        waiting.set()

    with ThreadPoolExecutor() as threads:
        second = threads.submit(load, tiny, "fp32", progress)
        waiting.wait(60)
        halfway.communicate("\n", timeout=60)
        assert_runs_right(tiny, second.result(60))
    assert (halfway.returncode, steps) == (0, {"Waiting", "Loading"})


def test_waiting_for_another_start_can_be_stopped_later_on(tiny, halfway):
    reports = []

    def progress(what, done, total, **_):
        reports.append(what)
        if len(reports) == 3:
            raise Stopped

    with ThreadPoolExecutor() as threads:
        try:
            assert isinstance(threads.submit(load, tiny, "fp32", progress).exception(30), Stopped)
        finally:
            halfway.kill()


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_a_bit(path):
    data, written = bytearray(path.read_bytes()), path.stat().st_mtime_ns
    data[len(data) // 2] ^= 0x40
    path.write_bytes(data)
    os.utime(path, ns=(written, written + 2 * 10**9))  # later, however coarse the file system's clock


@pytest.mark.parametrize("damage", [truncate, flip_a_bit, os.remove])
def test_any_damaged_file_is_rebuilt(tiny, damage):
    load(tiny, "int8")
    folder = CacheEntry(tiny.name).folder
    names = [name for name in files_in(folder) if (folder / name).stat().st_size]
    assert {name.split("/")[0] for name in names} == {"vocabulary", "fp32", "int8"}
    for name in names:
        whole = (folder / name).read_bytes()
        damage(folder / name)
        assert CacheEntry(tiny.name).facts(name.split("/")[0], None) is None, name
        load(tiny, "int8")
        assert name.endswith("manifest.json") or (folder / name).read_bytes() == whole
    assert_runs_right(tiny)


def test_a_copied_cache_is_read_through_once_and_not_rebuilt(tiny):
    load(tiny)
    weights = CacheEntry(tiny.name).folder / "fp32" / "weights.bin"
    written = weights.stat().st_mtime_ns
    os.utime(weights, (1, 1))
    assert steps_of_loading(tiny) == set()
    assert weights.stat().st_mtime_ns == written


def test_a_changed_folder_is_exported_again_as_another_model(tiny):
    before = load(tiny, "int8")
    changed = tiny_gpt2(tiny.folder, seed=1)
    assert steps_of_loading(changed, "int8") == {"Exporting", "Quantising"}
    assert_runs_right(changed)
    assert load(changed, "int8").identity != before.identity


def test_a_running_model_outlives_its_removal_from_the_cache(tiny, cache):
    model = load(tiny)
    assert cached_names() == [tiny.name]
    assert CacheEntry(tiny.name).size() > 300 * 48 * 4
    CacheEntry(tiny.name).remove(silent)
    assert (cached_names(), files_in(cache)) == ([], [])
    assert_runs_right(tiny, model)


def test_a_model_counts_as_cached_once_its_weights_are_and_without_its_folder(tiny):
    load_vocabulary(Choice(tiny.name))
    assert not any(map(is_cached, (tiny.name, "owner/other", "http://127.0.0.1:1", "", "a\0b", "\ud800")))
    load(tiny)
    shutil.rmtree(tiny.folder)
    assert is_cached(tiny.name)


def test_a_cache_that_cannot_be_written_says_what_to_do(tiny, cache):
    cache.write_text("a file in the way")
    with pytest.raises(TokenwalkError, match=r"cannot write to the model cache .*TOKENWALK_CACHE_DIR"):
        load(tiny)
