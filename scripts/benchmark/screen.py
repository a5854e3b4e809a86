"""The app in a real pty at 120x40: its start, its memory, and the time from a key to the painted screen."""

import compileall
import random
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from scripts.benchmark.engines import prose
from scripts.benchmark.figures import heading, ratio, row, spread
from scripts.benchmark.peers import HERE, Contender, environment_of, gpt2_folder, peak_megabytes, python_of
from tests.support.running_app import FRAME_END
from tests.support.terminal import DOWN, ENTER, LEFT, Terminal

WAITING = "Working…".encode()
PACE = 1 / 3  # seconds between keys
OPENING = "Once upon a"
EVERY_STAGE = (
    *("--regex", r"[^#]*", "--ban-text", "dragon", "--logit-bias", "50256=-100", "--repetition-penalty", "1.1"),
    *("--presence-penalty", "0.2", "--frequency-penalty", "0.2", "--dry-multiplier", "0.8", "--no-repeat-ngram", "4"),
    *("--temperature", "0.9", "--dynatemp-range", "0.3", "--top-n-sigma", "3", "--top-k", "200", "--top-p", "0.95"),
    *("--min-p", "0.01", "--typical-p", "0.95", "--xtc-probability", "0.3"),
)  # a schema would leave a walk nothing to choose, so the regex stands for both constraints


@contextmanager
def app(*arguments, data=None, python=sys.executable):
    """Yields the terminal and the seconds until the first candidates were on it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.toml").touch()
        env = {"TOKENWALK_DATA_DIR": data or folder, "TOKENWALK_CONFIG": f"{folder}/config.toml", "LC_ALL": "C.UTF-8"}
        env |= environment_of(python)
        program, start = Path(python).with_name("tokenwalk"), time.perf_counter()
        with Terminal([program, "explore", "--threads", "2", *arguments], (120, 40), env) as terminal:
            terminal.wait_until(lambda: b"entropy " in terminal.received, "the first candidates")
            yield terminal, terminal.received_at - start


class Press(NamedTuple):
    seconds: float  # until a frame with the key's result had arrived whole
    waited: bool  # whether a frame without candidates came first
    sent: int  # bytes, until the next key


def press(terminal, key, pace=PACE):
    terminal.read()
    first, start = len(terminal.received), time.perf_counter()
    terminal.send(key)

    def painted():
        frames = terminal.received[first:]
        return frames.endswith(FRAME_END) and (WAITING not in frames or b"entropy " in frames.rpartition(WAITING)[2])

    terminal.wait_until(painted, f"a frame after {key!r}")
    seconds, waited = terminal.received_at - start, WAITING in terminal.received[first:]
    terminal.watch(start + pace - time.perf_counter())
    return Press(seconds, waited, len(terminal.received) - first)


def walk(terminal):
    """Yield steps without end: half draws, a quarter steps back, a quarter steps into one of the top four."""
    chance = random.Random(1)
    terminal.watch(1)
    for _ in range(3):
        press(terminal, " ")
    while True:
        key = chance.choice([" ", " ", LEFT, ENTER])
        for _ in range(chance.randrange(4) if key == ENTER else 0):
            press(terminal, DOWN)
        yield press(terminal, key)


def compile_source():
    """Do for this checkout what pip has done for the others."""
    for package in ("engine", "models", "tui"):
        compileall.compile_dir(HERE.parents[1] / package, quiet=1)


def start_up(python=sys.executable):
    with app(OPENING, python=python) as (_, seconds):
        return seconds


def run(rounds):
    compile_source()
    ids, starts, firsts = prose(), [], []
    peer = (python_of("torch"), "transformers", gpt2_folder())
    for _ in range(rounds + 1):  # the first makes the others warm starts
        starts.append(start_up())
        began = time.perf_counter()
        with Contender(*peer) as transformers:
            transformers.run("first", ids)
            firsts.append(time.perf_counter() - began)
    with Contender(*peer) as transformers:
        transformers.run("walk", ids)
        their_memory = transformers.peak

    with app(OPENING, "--seed", "1") as (terminal, _):
        presses = list(islice(walk(terminal), 120))
        memory = peak_megabytes(terminal.pid)
        for key in ("s", DOWN, DOWN, "-", "-", "s"):
            press(terminal, key)
        assert "top-p 0.9" in " ".join(terminal.text.split()), terminal.text
        changes = [press(terminal, key).seconds for key in "----++++" * 3]
    with app(OPENING, "--seed", "1", *EVERY_STAGE) as (terminal, _):
        terminal.watch(1)
        staged = [press(terminal, key).seconds for key in [" ", " ", " ", LEFT] * 10]
    with Contender(sys.executable, "tokenwalk", "fp32") as engine:
        one_pass = median(engine.run("single", ids)[0] for _ in range(rounds))

    heading("in a pty at 120x40", "tokenwalk", "against", "ratio")
    starts, firsts = starts[1:], firsts[1:]
    against = f"transformers' first logits {spread(firsts)}"
    row("warm start to first candidates", spread(starts), against, ratio(starts, firsts))
    row("peak memory", f"{memory:,.0f} MB", f"transformers {their_memory:,.0f} MB", f"{memory / their_memory:.2f}×")
    row("steps that wait for no pass", f"{sum(not each.waited for each in presses)} of {len(presses)}", "", "")
    row("bytes that a step sends", f"{mean(each.sent for each in presses):,.0f}", "", "")
    for what, seconds in (
        ("step to painted screen", [each.seconds for each in presses]),
        ("the same with every stage on", staged),
        ("top-p change to painted screen", changes),
    ):
        against = f"one fp32 pass {one_pass * 1000:.1f} ms"
        row(what, spread(seconds), against, f"{median(seconds) / one_pass:.2f}×")
