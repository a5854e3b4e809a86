"""What a key costs in a long text against a short one, and how long the screen is silent while a long one opens."""

import re
import tempfile
import time
from pathlib import Path
from statistics import median

from scripts.benchmark.figures import heading, row
from tests.support.running_app import ENDLESS, PROGRAM
from tests.support.terminal import ESCAPE, LEFT, RIGHT, Terminal
from tokenwalk.tui.panes.colouring import COLOURINGS

SIZES = {"5 KB": 5_000, "1 MB": 1_000_000, "9 MB": 9_000_000}  # the first already fills the model's context
PARKED = re.compile(rb"\x1b\[\d+;\d+H\Z")  # Textual ends a frame by placing the cursor
PACE = 0.5  # seconds between keys, in which the model works ahead


def press(terminal, key, pace=PACE):
    """Seconds until a whole frame has arrived."""
    terminal.read()
    first, start = len(terminal.received), time.perf_counter()
    terminal.send(key)
    terminal.wait_until(lambda: PARKED.search(terminal.received, first), f"a frame after {key!r}")
    seconds = terminal.received_at - start
    terminal.watch(start + pace - time.perf_counter())
    return seconds


def measure(size, rounds):
    """The slowest answer while the text is tokenised, added, saved and scored; and each key's median."""
    prose = Path(__file__).with_name("prose.txt").read_text()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.toml").touch()
        Path(folder, "text.txt").write_text((prose * (size // len(prose) + 1))[:size].rpartition(" ")[0])
        env = {"TOKENWALK_DATA_DIR": folder, "TOKENWALK_CONFIG": f"{folder}/config.toml", "LC_ALL": "C.UTF-8"}
        with Terminal([PROGRAM, "explore", "--file", f"{folder}/text.txt", *ENDLESS], (120, 40), env) as terminal:
            terminal.wait_for("tokenwalk")
            waits = []
            while b"entropy " not in terminal.received:
                waits += [press(terminal, "Z", 0.1), press(terminal, "Z", 0.3)]
                terminal.watch(0 if len(waits) % 10 else 3)  # keys put off the model's work, so let it finish
            terminal.send(" ")  # the first change, which has the whole tree saved
            terminal.watch(PACE)
            while "saved as" not in terminal.lines[0]:
                waits += [press(terminal, "Z"), press(terminal, "Z")]
            terminal.watch(10)

            def cost(*keys):
                return median(press(terminal, key) for key in keys * rounds)

            keys = {"draw": cost(" ", " "), "step": cost(LEFT, RIGHT)}
            colourings = []
            for number in range(len(COLOURINGS.keys() - {"forced", "KL"}), 0, -1):  # the menu lacks those two here
                waits += [press(terminal, "C"), press(terminal, str(number))]
                colourings.append(cost(LEFT, RIGHT))
            keys["step, in the slowest colouring"] = max(colourings)
            waits.append(press(terminal, "e"))
            terminal.watch(2)
            keys["typing"] = cost("a", "b")
            terminal.send(ESCAPE)
    return max(waits), keys


def run(rounds):
    short = None
    for name, size in SIZES.items():
        wait, keys = measure(size, rounds)
        if short is None:
            short = keys
            heading("text", *keys, "longest wait for any frame")
        costs = [f"{seconds * 1000:.1f} ms, {seconds / short[key]:.2f}×" for key, seconds in keys.items()]
        row(name, *costs, f"{wait:.2f} s")
