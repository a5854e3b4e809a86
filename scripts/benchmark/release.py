"""Start-up, a step and the suite, against the last release. The two take turns, so that the machine's drift cancels."""

import os
import subprocess
import sys
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from statistics import mean, median

from scripts.benchmark.contender import THREADS, timed
from scripts.benchmark.engines import prose
from scripts.benchmark.figures import heading, ratio, row
from scripts.benchmark.peers import Contender, environment_of, fetch, peak_megabytes, python_of
from scripts.benchmark.screen import OPENING, app, compile_source, start_up, walk
from scripts.benchmark.suite import CASES, SETTINGS, drawn
from tests.support.gguf_writer import SMOLLM2

STARTS, STEPS = 3, 10  # in a round


def compare(what, turns, unit="ms", scale=1000):
    """Print a row for turns of two figures each: ours and the release's."""
    ours, release = zip(*turns, strict=True)
    digits = 0 if median(ours) * scale >= 100 else 1
    row(what, *(f"{median(each) * scale:,.{digits}f} {unit}" for each in (ours, release)), ratio(ours, release))


def command(python):
    arguments = [Path(python).with_name("tokenwalk"), "next", OPENING, "--threads", str(THREADS)]
    how = {"stdout": subprocess.DEVNULL, "env": os.environ | environment_of(python)}
    return timed(lambda: subprocess.run(arguments, check=True, **how))[0]


def starts(pythons, rounds):
    for what, measure in (("the app's start, to its first candidates", start_up), ("`tokenwalk next`", command)):
        turns = [list(map(measure, pythons)) for _ in range(1 + STARTS * rounds)]
        compare(what, turns[1:])  # the first makes the others warm starts


def steps(pythons, rounds):
    with ExitStack() as stack:
        terminals = [stack.enter_context(app(OPENING, "--seed", "1", python=python))[0] for python in pythons]
        walks = list(map(walk, terminals))
        turns = [[list(islice(each, STEPS)) for each in walks] for _ in range(2 * rounds)]
        memory = [peak_megabytes(terminal.pid) for terminal in terminals]
    compare("a step to the painted screen", [[median(key.seconds for key in keys) for keys in turn] for turn in turns])
    compare("what a step sends", [[mean(key.sent for key in keys) for keys in turn] for turn in turns], "bytes", 1)
    compare("the app's peak memory", [memory], "MB", 1)
    with ExitStack() as stack:
        engines, ids = [stack.enter_context(Contender(python, "tokenwalk")) for python in pythons], prose()
        compare("a token of one walk", [[each.run("one", ids)[0] for each in engines] for _ in range(rounds)])


def suites(pythons, rounds):
    """With checks, `odds` also weighs each case's tree. Without, it only draws."""
    unchecked = [{"messages": case["messages"]} for case in CASES]
    for what, cases in (("the suite", CASES), ("the suite without its checks", unchecked)):
        turns = [[drawn(python, SMOLLM2, cases, SETTINGS)[:2] for python in pythons] for _ in range(rounds)]
        assert len({characters for turn in turns for _, characters in turn}) == 1, "the walks have changed"
        compare(what, [[seconds for seconds, _ in turn] for turn in turns], "s", 1)


def run(rounds):
    fetch("gpt2")
    fetch(SMOLLM2)
    compile_source()
    heading("lower is better", "tokenwalk", "last release", "ratio")
    for part in (starts, steps, suites):
        part((sys.executable, python_of("release")), rounds)
