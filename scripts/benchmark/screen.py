"""The app in a real pty at 120x40: its start, its memory, and the time from a key to the painted screen."""

import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from scripts.benchmark.engines import prose
from scripts.benchmark.figures import heading, row, spread, verdict, versus
from scripts.benchmark.peers import Contender, gpt2_folder, peak_megabytes, python_of
from tests.support.terminal import DOWN, ENTER, LEFT, Terminal

FRAME_END = b"\x1b[1;1H"  # Textual parks the cursor after each frame
WAITING = "Working…".encode()
PACE = 1 / 3  # seconds between keys


@contextmanager
def app(*arguments, data=None):
    """Yields the terminal and the seconds until the first candidates were on it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.toml").touch()
        env = {"TOKENWALK_DATA_DIR": data or folder, "TOKENWALK_CONFIG": f"{folder}/config.toml", "LC_ALL": "C.UTF-8"}
        program, start = Path(sys.executable).with_name("tokenwalk"), time.perf_counter()
        with Terminal([program, "explore", "--threads", "2", *arguments], (120, 40), env) as terminal:
            terminal.wait_until(lambda: b" kept " in terminal.received, "the first candidates")
            yield terminal, terminal.received_at - start


def press(terminal, key, pace=PACE):
    """Seconds until a frame with the key's result has arrived whole, and whether one without candidates came first."""
    terminal.read()
    first, start = len(terminal.received), time.perf_counter()
    terminal.send(key)

    def painted():
        frames = terminal.received[first:]
        return frames.endswith(FRAME_END) and (WAITING not in frames or b" kept " in frames.rpartition(WAITING)[2])

    terminal.wait_until(painted, f"a frame after {key!r}")
    seconds, waited = terminal.received_at - start, WAITING in terminal.received[first:]
    terminal.watch(start + pace - time.perf_counter())
    return seconds, waited


def walk(terminal, steps):
    """Half draws, a quarter steps back, a quarter steps into one of the top four."""
    chance, presses = random.Random(1), []
    for _ in range(3):
        press(terminal, " ")
    for _ in range(steps):
        key = chance.choice([" ", " ", LEFT, ENTER])
        for _ in range(chance.randrange(4) if key == ENTER else 0):
            press(terminal, DOWN)
        presses.append(press(terminal, key))
    return presses


def run(rounds):
    ids, starts, firsts = prose(), [], []
    peer = (python_of("torch"), "transformers", gpt2_folder())
    for _ in range(rounds):
        for _ in range(2):  # the first makes it a warm start
            with app() as (_, seconds):
                pass
        starts.append(seconds)
        for _ in range(2):
            start = time.perf_counter()
            with Contender(*peer) as transformers:
                transformers.run("first", ids)
                seconds = time.perf_counter() - start
        firsts.append(seconds)
    with Contender(*peer) as transformers:
        transformers.run("walk", ids)
        their_memory = peak_megabytes(transformers.process.pid)

    with app("--seed", "1") as (terminal, _):
        terminal.watch(1)
        presses = walk(terminal, 120)
        memory = peak_megabytes(terminal.pid)
        for key in ("s", DOWN, DOWN, "-", "-", "s"):  # top-p 0.9
            press(terminal, key)
        changes = [press(terminal, key)[0] for key in "----++++" * 5]
    with Contender(sys.executable, "tokenwalk", "fp32") as engine:
        one_pass = median(engine.run("single", ids)[0] for _ in range(rounds))

    heading("in a pty at 120x40", "tokenwalk", "against", "ratio", "target")
    versus("warm start to first candidates", starts, "transformers' first logits", firsts, 3)
    share = memory / their_memory
    row(
        "peak memory",
        f"{memory:,.0f} MB",
        f"transformers {their_memory:,.0f} MB",
        f"{share:.2f}×",
        f"0.7×, {verdict(share <= 0.7)}",
    )
    ready = sum(not waited for _, waited in presses)
    share = ready / len(presses)
    row(
        "steps that wait for no pass",
        f"{ready} of {len(presses)}",
        "",
        f"{share:.0%}",
        f"95%, {verdict(share >= 0.95)}",
    )
    for what, seconds in (
        ("step to painted screen", [s for s, _ in presses]),
        ("top-p change to painted screen", changes),
    ):
        share = median(seconds) / one_pass
        row(
            what,
            spread(seconds),
            f"one fp32 pass {one_pass * 1000:.1f} ms",
            f"{share:.2f}×",
            f"under 1×, {verdict(share < 1)}",
        )
