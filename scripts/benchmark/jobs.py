"""Every job, small and large, through the command and through Python: `python -m scripts.benchmark.jobs [MODEL...]`.

A command also starts up, loads the model and prints. Python's call is on a loaded model with an empty cache.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from scripts.benchmark.contender import THREADS, timed
from scripts.benchmark.figures import heading, row
from scripts.benchmark.peers import HERE, Contender
from scripts.benchmark.screen import compile_source
from scripts.benchmark.stimuli import sentences
from scripts.benchmark.suite import QUESTIONS
from tests.support.gguf_writer import SMOLLM2, smollm2_gguf

PROSE = (HERE / "prose.txt").read_text().strip()
PASSAGE = PROSE[: PROSE.index(". ", 700) + 1]
OPENING, CAPITAL = "Once upon a", "What is the capital of Australia?"
SYDNEY = "The capital of Australia is Sydney."
WINDING = f"Australia is a large country with many fine cities. Most of them lie on the coast. {SYDNEY} " * 2
CHAT = {"chat": True, "seed": 1}
CHECKED = CHAT | {"match": "Canberra"}


def workloads(folder):
    """Return each job's small and large call, as arguments and keywords."""

    def table(name, rows):
        path = Path(folder, f"{name}.jsonl")
        path.write_text("".join(json.dumps(each) + "\n" for each in rows))
        return str(path)

    answers = list(QUESTIONS.values())
    asked = table("asked", ({"prompt": question, "match": answer} for question, answer in QUESTIONS.items()))
    choices = table(
        "choices", ({"prompt": each, "choices": answers, "answer": index} for index, each in enumerate(QUESTIONS))
    )
    few, many = (table(str(count), ({"text": text} for text in sentences()[:count])) for count in (3, 150))
    return {
        "tokens": (([OPENING], {}), ([PROSE * 40], {})),
        "next": (([OPENING], {}), ([PROSE], {"top": 0})),
        "complete": (([OPENING], {"max_tokens": 16, "seed": 1}), ([PASSAGE], {"n": 16, "max_tokens": 48, "seed": 1})),
        "search": (([OPENING], {"max_tokens": 2}), ([PASSAGE], {"beams": 8, "max_tokens": 32})),
        "rank": (([OPENING, ["time", "star"]], {}), ([], {"cases": choices})),
        "score": (([SYDNEY], {}), ([PROSE * 2], {"top_p": 0.9})),
        "surprisal": (([few], {}), ([many], {})),
        "diff": (([OPENING, "Twice upon a"], {}), ([PROSE, f"{SYDNEY} {PROSE}"], {"top": 1000})),
        "odds": (([CAPITAL], CHECKED | {"max_tokens": 12}), ([], CHAT | {"cases": asked, "n": 8, "max_tokens": 16})),
        "blame": (
            ([CAPITAL, SYDNEY], CHECKED | {"n": 8, "max_tokens": 12}),
            ([CAPITAL, WINDING.strip()], CHECKED | {"n": 8, "max_tokens": 64}),
        ),
        "why": (
            ([f"I live in Sydney. {CAPITAL}", SYDNEY], {"chat": True}),
            ([f"{PASSAGE} {CAPITAL}", SYDNEY], {"chat": True}),
        ),
    }


def command(model, job, arguments, keywords):
    flags = [word for each in arguments for word in (each if isinstance(each, list) else [each])]
    for name, value in (keywords | {"model": model, "threads": THREADS}).items():
        flags += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    program = Path(sys.executable).with_name("tokenwalk")
    seconds, done = timed(lambda: subprocess.run([program, job, *flags], capture_output=True, text=True))
    assert done.returncode == 0, done.stderr
    return seconds


def run(rounds, models=(), jobs=()):
    compile_source()
    for model in models or (SMOLLM2, str(smollm2_gguf("Q8_0"))):
        heading(Path(model).name, "size", "the command", "Python", "of that, outside the model")
        with TemporaryDirectory() as folder, Contender(sys.executable, "public", model) as python:
            calls = workloads(folder)
            for job in jobs or calls:
                for size, call in zip(("small", "large"), calls[job], strict=True):
                    turns = [(command(model, job, *call), *python.run("job", job, *call)) for _ in range(rounds)]
                    whole, called, in_model = map(median, zip(*turns, strict=True))
                    row(f"`{job}`", size, *(f"{seconds:.2f} s" for seconds in (whole, called, called - in_model)))


if __name__ == "__main__":
    run(1, sys.argv[1:])
