"""Walks while other programs use the cores. All threads should then take hardly longer than one."""

import os
import subprocess
import sys
import warnings
from contextlib import ExitStack
from itertools import product
from statistics import median

import psutil

import tokenwalk
from scripts.benchmark.contender import THREADS, timed
from scripts.benchmark.figures import heading, ratio, row
from tests.support.gguf_writer import SMOLLM2, smollm2_gguf

WORKLOADS = {"one walk of 48": {"n": 1, "max_tokens": 48}, "32 walks of 8": {"n": 32, "max_tokens": 8}}
ENDLESS = {0: -100, 2: -100}  # SmolLM2's end tokens


def processor_seconds(hogs):
    """Of this process and of the models' processes."""
    processes = [psutil.Process(), *(child for child in psutil.Process().children() if child.pid not in hogs)]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure(model, settings, seed, hogs):
    """Return the seconds on the clock, and those of the processor."""
    before = processor_seconds(hogs)
    seconds, _ = timed(lambda: model.complete("Once upon a time", seed=seed, logit_bias=ENDLESS, **settings))
    return seconds, processor_seconds(hogs) - before


def hog(stack):
    process = subprocess.Popen([sys.executable, "-c", f"import os\nwhile os.getppid() == {os.getpid()}: pass"])
    stack.enter_context(process)
    stack.callback(process.kill)
    return process.pid


def run(rounds, loads=(0, 1, 2 * THREADS)):
    warnings.simplefilter("ignore")
    names = {"ONNX fp32": SMOLLM2, "GGUF Q8_0": smollm2_gguf("Q8_0")}
    heading("SmolLM2-135M", "busy processes", "work", f"{THREADS} threads", "against one thread", "in processor time")
    for (kind, name), load in product(names.items(), loads):
        with ExitStack() as stack:
            hogs = [hog(stack) for _ in range(load)]
            models = [tokenwalk.load(name, threads=threads) for threads in (THREADS, 1)]
            for model in models:
                model.next("Hello")
            for work, settings in WORKLOADS.items():
                turns = [[measure(model, settings, seed, hogs) for model in models] for seed in range(rounds)]
                usual, single = (list(zip(*runs, strict=True)) for runs in zip(*turns, strict=True))
                row(kind, str(load), work, f"{median(usual[0]):.2f} s", *map(ratio, usual, single))
