"""Time to an answer: weighing against plain counting, and against llama-server drawing replies from the same weights.

`python -m scripts.benchmark.answer [ROUNDS]`. The model is loaded before the clock starts.
"""

import math
import sys
import warnings
from statistics import median
from tempfile import TemporaryDirectory
from unittest import mock

import httpx2

import tokenwalk
from scripts.benchmark.answer_cases import CASES, FREE
from scripts.benchmark.contender import THREADS, timed
from scripts.benchmark.figures import heading, ratio, row
from tests.support.gguf_writer import SMOLLM2_360M, smollm2_gguf
from tests.support.llama_server import llama_server
from tokenwalk.engine.stats.rates import Rate

SETTINGS = {"temperature": 0.7, "max_tokens": 32}
FREE_LENGTH = 96
HALF_WIDTH = 0.025
SERVED = 64  # replies for each case that llama-server is timed on, all at once. The time is scaled to those needed.
SLOT_TOKENS = 128


def odds(model, cases, seed, *, weighs=True, **options):
    """The seconds, and the trial of each case."""
    model._handle.predictor.forget()
    model._handle.predictor.local.forget()
    with mock.patch("tokenwalk.engine.counting.counter.can_weigh", lambda predictor: weighs):
        return timed(lambda: model.odds(cases=cases, seed=seed, **SETTINGS | options).results[0].cases)


def sharpened(model, seed):
    """A run that writes a baseline, with the tolerance that asks this width of every case, and no limit on its cost."""
    tolerance = 2 * HALF_WIDTH / math.sqrt(len(CASES))
    with TemporaryDirectory() as folder, mock.patch("tokenwalk.engine.jobs.odds.gate.MOST_COST", 1000):
        seconds, trials = odds(model, CASES, seed, output=f"{folder}/run.json", tolerance=tolerance)
    assert max(width(trial.chance) for trial in trials) < 2.05 * HALF_WIDTH, "a case is wider, which would flatter us"
    return seconds, trials


def width(interval):
    return interval.high - interval.low


def replies_needed(rate):
    """The fewest replies whose count has the half width, if this share of them pass."""
    for n in range(1, 2000):
        low, high = Rate(round(rate * n), n).interval
        if high - low <= 2 * HALF_WIDTH:
            return n
    raise AssertionError("1,533 are enough for any rate")


def served(needed):
    """The seconds that llama-server would take for so many replies of each case, with every slot busy."""
    options = ("--threads", THREADS, "--parallel", SERVED, "--ctx-size", SERVED * SLOT_TOKENS, "--cache-ram", 0)
    with (
        llama_server(smollm2_gguf("f16", SMOLLM2_360M), *map(str, options), "--no-kv-unified") as server,
        httpx2.Client(trust_env=False, timeout=None) as client,
    ):

        def seconds_for(case, n, **changes):
            request = {"messages": case["messages"], "samplers": ["temperature"], "n": n, **SETTINGS, **changes}
            return timed(lambda: client.post(f"{server.url}/v1/chat/completions", json=request).raise_for_status())[0]

        total = 0.0
        for case, n in zip(CASES, needed, strict=True):
            total += seconds_for(case, 1, max_tokens=1)  # it reads the prompt once, and that is not scaled
            total += seconds_for(case, SERVED) * n / SERVED
        return total


def run(rounds):
    warnings.simplefilter("ignore")
    model = tokenwalk.load(SMOLLM2_360M, threads=THREADS)
    model.next("Hello")
    turns = [
        (
            odds(model, CASES, seed, weighs=False),
            odds(model, CASES, seed),
            sharpened(model, seed),
            odds(model, FREE, seed, weighs=False, max_tokens=FREE_LENGTH),
            odds(model, FREE, seed, max_tokens=FREE_LENGTH),
        )
        for seed in range(1, rounds + 1)
    ]
    (counting, counts), (weighing, weights), (sharpening, sharp), (free_counting, _), (free_weighing, _) = (
        zip(*each, strict=True) for each in zip(*turns, strict=True)
    )
    heading("case", "32 walks", "weighed", f"to ±{100 * HALF_WIDTH:g} points")
    for count, weighed, sharpest in zip(counts[0], weights[0], sharp[0], strict=True):
        row(count.id, str(Rate(count.matched, count.n)), str(weighed.rate), str(sharpest.rate))
    wide = [median(map(width, trials)) for trials in counts]
    narrow = [median(width(trial.chance) for trial in trials) for trials in weights]
    heading(f"{len(CASES)} cases", "time", "against counting", "median interval", "narrower by")
    row("counting 32 walks", f"{median(counting):.1f} s", "", f"{100 * median(wide):.1f} points", "")
    times = f"{median(weighing):.1f} s", ratio(weighing, counting)
    row("weighing, the default", *times, f"{100 * median(narrow):.1f} points", ratio(wide, narrow))
    row("long free replies", f"{median(free_weighing):.1f} s", ratio(free_weighing, free_counting), "", "")
    needed = [replies_needed(trial.chance.estimate) for trial in sharp[0]]
    del model
    theirs = served(needed)
    heading(f"±{100 * HALF_WIDTH:g} points on every case", "time", "our speed-up")
    row("weighing", f"{median(sharpening):.1f} s", "")
    row(f"llama-server, {sum(needed):,} replies in f16", f"{theirs:,.0f} s", f"{theirs / median(sharpening):.1f}×")


if __name__ == "__main__":
    run(int(sys.argv[1]) if sys.argv[1:] else 3)
