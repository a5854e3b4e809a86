"""Large trees: opening, keys, saving, exporting and memory. And memory over a very long walk."""

import gc
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from scripts.benchmark.contender import timed
from scripts.benchmark.engines import prose
from scripts.benchmark.figures import heading, ratio, row
from scripts.benchmark.peers import Contender, fetch, peak_megabytes, python_of
from scripts.benchmark.screen import OPENING, app, press
from tests.support.running_app import ENDLESS, position
from tests.support.terminal import DOWN, LEFT, RIGHT, UP
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.autosave import Autosave, save_new
from tokenwalk.engine.storage.formats import files
from tokenwalk.engine.storage.library import Library
from tokenwalk.engine.storage.records import uncollected
from tokenwalk.models.load import Choice, load_vocabulary

SHAPES = {
    "100 nodes": (100, 60),
    "10,000 nodes": (10_000, 60),
    "100,000 nodes": (100_000, 60),
    "20,000 deep": (20_000, 20_000),
}
KEYS = {  # the keys that set it up, and those that are timed
    "step": ([], [LEFT, RIGHT] * 10),
    "draw": ([], [" "] * 20),
    "tree row": (["\x1b[Z", "Z"], [DOWN, UP] * 10),
}


def measure(size, depth):
    with tempfile.TemporaryDirectory() as data:
        library = Library(Path(data, "trees"))
        with Contender(sys.executable, "tokenwalk") as engine:
            engine.run("grow", f"{data}/trees", prose(), size, depth)
        opening, autosave = timed(lambda: Autosave.open(library, "tree"))
        exporting = max(
            timed(lambda form=form: files.render(autosave.tree, "tree", form))[0] for form in files.SUFFIXES
        )
        saves = []
        for index in range(9):
            autosave.tree.set(autosave.tree.cursor, "bookmark", str(index))
            saves.append(timed(autosave.flush)[0])
        autosave.close()
        keys = {}
        with app("--tree", "tree", data=data) as (terminal, _):
            terminal.settle(1.5)
            memory = peak_megabytes(terminal.pid, "VmRSS")
            for name, (before, pressed) in KEYS.items():
                for key in before:
                    press(terminal, key)
                if name == "tree row" and size == depth:  # a single line has one row, so fork it at its start
                    pressed = [UP, DOWN] * 10
                    for key in ["^", *[RIGHT] * 3, " ", "J", "$", UP, DOWN, DOWN]:
                        terminal.send(key)
                        terminal.settle(0.3)
                elif name == "tree row":
                    terminal.send("g")
                    terminal.settle(0.3)
                keys[name] = median(press(terminal, key)[0] for key in pressed)
    return opening, median(saves), exporting, memory, keys


def run(rounds):
    fetch("gpt2")
    heading("tree", "open", "save a change", "slowest export", "app memory", *KEYS, "slowest key against 100 nodes")
    small = None
    for name, shape in SHAPES.items():
        opening, saving, exporting, memory, keys = measure(*shape)
        small = small or keys
        slowest = max(keys[key] / small[key] for key in keys)
        times = [f"{seconds * 1000:,.1f} ms" for seconds in (opening, saving, exporting, *keys.values())]
        row(name, *times[:3], f"{memory:,.0f} MB", *times[3:], f"{slowest:.2f}×")
    with (
        tempfile.TemporaryDirectory() as data,
        Contender(sys.executable, "tokenwalk") as ours,
        Contender(python_of("release"), "tokenwalk") as release,
    ):
        folders = {ours: f"{data}/ours", release: f"{data}/release"}
        for each, folder in folders.items():
            each.run("grow", folder, prose(), *SHAPES["100,000 nodes"])
        turns = [[each.run("open", folder)[0] for each, folder in folders.items()] for _ in range(rounds)]
    now, before = zip(*turns, strict=True)
    print(f"\nOpening 100,000 nodes takes {ratio(now, before)} the time that the last release takes.")


def growth(rounds):
    """Each job on an input and on ten times as much."""
    vocabulary = load_vocabulary(Choice())
    text = vocabulary.spell(prose()).decode()
    looms = {
        "text of 900 kB": lambda scale: {"text": (text * (900_000 * scale // len(text) + 1))[: 900_000 * scale]},
        "3,000 children": lambda scale: {
            "text": "a",
            "children": [{"text": piece.decode(errors="ignore")} for piece in vocabulary.pieces[: 3_000 * scale]],
        },
    }

    def jobs(loom):
        with tempfile.TemporaryDirectory() as data:
            library, path, seconds = Library(Path(data)), Path(data, "in.json"), {}

            def step(name, job):
                gc.collect()
                start = time.process_time()
                with uncollected():
                    result = job()
                seconds[name] = time.process_time() - start
                return result

            def read():
                return files.import_tree(path, Choice(), lambda: vocabulary, print)

            path.write_text(json.dumps(loom))
            tree = step("import Loom", read)
            step("save", lambda: save_new(library, tree, "tree"))
            path.write_text(step("export JSON", lambda: files.render(tree, "tree", "json")), "utf-8")
            tree = None
            step("open", lambda: sqlite.read(library.path("tree")))
            step("import JSON", read)
            return seconds

    heading("input", "job", "CPU time", "for ten times as much", "ratio")
    for name, loom in looms.items():
        small, large = jobs(loom(1)), jobs(loom(10))
        for job, seconds in small.items():
            row(name, job, f"{seconds:.2f} s", f"{large[job]:.2f} s", f"{large[job] / seconds:.1f}×")


def long_walk(rounds):
    with app(OPENING, *ENDLESS) as (terminal, _):
        terminal.send("c")
        memory, start = {}, time.perf_counter()
        for mark in (2_500, 5_000, 7_500, 10_000):
            while position(terminal)[0] < mark:
                terminal.watch(1)
            memory[mark] = peak_megabytes(terminal.pid, "VmRSS")
        print(f"\n`c` drew {mark / (time.perf_counter() - start):.0f} tokens a second.")
    print("Memory while drawing: " + ", ".join(f"{size:,.0f} MB at {mark:,} steps" for mark, size in memory.items()))
