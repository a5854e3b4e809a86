"""tokenwalk against llama.cpp and transformers, taking turns on the same weights and two threads."""

import sys
import time
from contextlib import ExitStack
from statistics import median

import numpy as np

from scripts.benchmark import floor
from scripts.benchmark.figures import heading, row, spread, versus
from scripts.benchmark.peers import HERE, Contender, gpt2_folder, python_of
from tests.support.gguf_writer import gpt2_gguf
from tokenwalk.engine.distribution import BITS, kl_bits
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.models.load import Choice, load_model, load_vocabulary


def prose():
    ids = load_vocabulary(Choice()).encode((HERE / "prose.txt").read_text())
    assert len(ids) >= 512
    return ids


def accuracy(ids):
    exact, quick = (Predictor(load_model(Choice("gpt2", precision))) for precision in ("fp32", "int8"))
    pairs = zip(exact.read([(ids, 1)]), quick.read([(ids, 1)]), strict=True)
    divergence, same = np.mean([(kl_bits(a, b) * BITS, a.top(1) == b.top(1)) for a, b in pairs], axis=0)
    figures = f"mean KL {divergence:.4f} nats, same top token {same:.1%}"
    print(f"\nint8 against fp32 over {len(ids) - 1} positions: {figures}")


def run(rounds):
    ids = prose()
    accuracy(ids)
    commands = {precision: (sys.executable, "tokenwalk", precision) for precision in ("fp32", "int8")}
    commands["transformers"] = (python_of("torch"), "transformers", gpt2_folder())
    for kind in ("f32", "q8_0"):
        for flash in ("flash", "plain"):
            commands[f"{kind} {flash}"] = (sys.executable, "llama", gpt2_gguf(kind), flash)
    f32, q8 = ["f32 flash", "f32 plain"], ["q8_0 flash", "q8_0 plain"]

    with ExitStack() as stack:
        contenders = {name: stack.enter_context(Contender(*command)) for name, command in commands.items()}

        def race(workload, names):
            """Each round starts with a run that is not counted, as the system may have paged a waiting process out."""
            seconds, results = {name: [] for name in names}, {}
            for _ in range(rounds):
                for name in names:
                    contenders[name].run("first", ids)
                    taken, results[name] = contenders[name].run(workload, ids)
                    seconds[name].append(taken)
                    time.sleep(0.1)  # for threads that spin on after their work
            return seconds, results

        def best(seconds, names):
            name = min(names, key=lambda name: median(seconds[name]))
            return name if name == "transformers" else f"llama.cpp {name}", seconds[name]

        heading("workload", "tokenwalk", "peer at its best", "speed-up")
        seconds, _ = race("one", ["fp32", *f32, "int8", *q8])
        versus("one walk, per token, fp32", seconds["fp32"], *best(seconds, f32))
        versus("one walk, per token, int8", seconds["int8"], *best(seconds, q8))
        seconds, _ = race("eight", ["fp32", "transformers"])
        versus("8 walks of 32 after 256", seconds["fp32"], *best(seconds, ["transformers"]))
        seconds, results = race("beam", ["fp32", "transformers"])
        assert results["fp32"] == results["transformers"], "the beam searches disagree"
        versus("beam 5 × 32 after 256", seconds["fp32"], *best(seconds, ["transformers"]))
        seconds, results = race("score", ["fp32", *f32, "transformers"])
        assert max(results.values()) - min(results.values()) < 1, f"the scores disagree: {results}"
        versus("scoring 512 tokens", seconds["fp32"], *best(seconds, [*f32, "transformers"]))
        passes, bandwidth = race("single", ["fp32"])[0]["fp32"], floor.bandwidth()
        read = 4 * floor.weights("gpt2").whole / bandwidth
        row(
            "one fp32 pass",
            spread(passes),
            f"reading the weights {read * 1000:.1f} ms",
            f"{read / median(passes):.2f}×",
        )
