"""The benchmark: `python -m scripts.benchmark`. The docs' page on performance has its method and its current tables."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor

from scripts.benchmark import (
    answer,
    busy,
    cases,
    causes,
    engines,
    gguf,
    jobs,
    length,
    logs,
    noise,
    quantised,
    release,
    screen,
    size,
    stimuli,
    suite,
    walks,
)

PARTS = {
    "release": release.run,
    "walks": walks.run,
    "suite": suite.run,
    "answer": answer.run,
    "debugging": walks.debugging,
    "busy": busy.run,
    "engines": engines.run,
    "screen": screen.run,
    "size": size.run,
    "growth": size.growth,
    "long-walk": size.long_walk,
    "length": length.run,
    "stimuli": stimuli.run,
    "gguf": gguf.run,
    "quantised": quantised.run,
    "noise": noise.run,
    "jobs": jobs.run,
    "cases": cases.run,
    "causes": causes.run,
    "logs": logs.run,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", choices=PARTS, action="append", help="run just this part; repeats")
parser.add_argument("--rounds", type=int, default=3, help="how often the contenders take turns")
options = parser.parse_args()
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")  # for the peers
for name in options.only or PARTS:
    with ProcessPoolExecutor(1) as process:  # since Linux counts a parent's peak memory as its children's too
        process.submit(PARTS[name], options.rounds).result()
