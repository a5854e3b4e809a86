"""The installed program, as a script would run it."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.engine.disks import full_disk
from tokenwalk.models.files.cache import CacheEntry


def run(*command, env=(), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 300} | options
    return subprocess.run(command, env=os.environ | dict(env), check=False, **options)


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["explore", "--help"], ["complete", "--help"]])
def test_help_loads_neither_the_screen_nor_the_runtime(program, arguments):
    result = run(sys.executable, "-X", "importtime", program, *arguments)
    modules = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert (result.returncode, b"tokenwalk" in result.stdout) == (0, True)
    assert "argparse" in modules and not modules & {"textual", "onnxruntime"}


@pytest.mark.parametrize("module", ["tokenwalk.models.errors", "numpy.version"])
def test_ctrl_c_while_the_program_starts_ends_it_quietly(program, module):
    command = [sys.executable, "-X", "importtime", program, "tokens", "-"]  # which waits for its input
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["env", "--default-signal=INT", *command], **pipes, text=True) as process:
        next(line for line in process.stderr if line.endswith(f" {module}\n"))
        process.send_signal(signal.SIGINT)
        assert [line for line in process.stderr if not line.startswith("import time")] == []
        assert process.wait() == 130


def test_results_go_to_stdout_and_warnings_to_stderr(program, gpt2):
    result = run(program, "next", "-", "--json", "--top", "1", input="café\r\n".encode("cp1252"))
    assert (result.returncode, json.loads(result.stdout)["model"]) == (0, "gpt2")
    assert b"is not UTF-8" in result.stderr


@pytest.mark.parametrize("arguments", [["tokens", "word " * 20_000], ["trees"], ["--help"]], ids=lambda words: words[0])
def test_a_closed_pipe_ends_the_program_quietly(program, gpt2, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    result = run(program, *arguments, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


def test_output_that_cannot_be_written_is_a_failure(program, tmp_path):
    with (tmp_path / "out").open("wb") as file, full_disk():
        result = run(program, "trees", stdout=file)
    assert (result.returncode, result.stderr) == (1, b"tokenwalk: File too large\n")


def test_a_byte_that_is_not_text_in_an_argument_is_bad_input(program, gpt2):
    result = run(program, "tokens", b"a\xff")
    assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (2, b"", 1)


def test_tables_are_ascii_in_a_locale_that_is_not_utf8(program, gpt2):
    result = run(program, "tokens", "a café", env={"LC_ALL": "C"})
    assert b"_caf\\u00e9" in result.stdout and result.stdout.isascii()


def test_without_a_terminal_the_explorer_points_to_the_commands(program):
    result = run(program, stdin=subprocess.DEVNULL)
    assert result.returncode == 2 and b"needs a terminal" in result.stderr


def test_models_lists_what_is_cached(shell, gpt2):
    first = shell.json("models", "fetch", "gpt2")["models"][0]
    assert (first["name"], first["cached"]) == ("gpt2", True) and first["bytes"] > 400e6


def test_models_removes_only_what_is_named(shell, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKENWALK_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("gpt2", "distilgpt2"):
        assert CacheEntry(name).folder.is_relative_to(tmp_path)
        CacheEntry(name).folder.mkdir(parents=True)
        (CacheEntry(name).folder / "part").write_bytes(b"12345")
    assert shell.json("models", "remove", "gpt2")["models"] == [
        {"name": "gpt2", "cached": False, "bytes": 0},
        {"name": "distilgpt2", "cached": False, "bytes": 5},
    ]
    assert "not in the cache" in shell.refusal("models", "remove", "gpt2")


def test_an_unforeseen_error_is_one_line(shell, monkeypatch):
    monkeypatch.delenv("TOKENWALK_DEBUG")
    shell.models["gpt2"].predict = lambda *_: 1 / 0
    assert "unexpected ZeroDivisionError" in shell.refusal("next", "a", status=1)


WRITE_SLOWLY = """
import sys, time
from pathlib import Path
from tokenwalk.engine.storage.formats import files
from tokenwalk.tui import main

def wait(*_):
    print(flush=True)
    time.sleep(60)

def rows():
    yield "a row"
    if sys.argv[2] == "working":
        wait()

files.os.fsync = wait
main._run = lambda arguments: files.write_file(Path(arguments[0]), rows())
sys.exit(main.main())
"""


@pytest.mark.parametrize(
    ("name", "moment", "status"), [("SIGTERM", "flushing", 143), ("SIGHUP", "working", 129), ("SIGKILL", "working", -9)]
)
def test_a_signal_leaves_no_partial_output(tmp_path, name, moment, status):
    (folder := tmp_path / "out").mkdir()
    command = ["env", "--default-signal=HUP", sys.executable, "-c", WRITE_SLOWLY, folder / "rows.csv", moment]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.Signals[name])
        assert (process.wait(), list(folder.iterdir())) == (status, [])
