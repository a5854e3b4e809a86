"""`odds` against llama-server, both on SmolLM2-360M in Q8_0 and under llama-server's default sampler.

Both run the same llama.cpp. So the time of our passes alone shows the most that we could gain by any other means.
"""

import sys
from statistics import median
from typing import NamedTuple

from scripts.benchmark.busy import ENDLESS
from scripts.benchmark.figures import heading, ratio, row
from scripts.benchmark.peers import HERE
from scripts.benchmark.suite import CACHES, SYSTEM, chats, drawn, served
from tests.support.gguf_writer import SMOLLM2_360M, smollm2_gguf

SAMPLER = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "seed": 1}
STORY = [{"messages": [{"role": "user", "content": "Tell me a long story about a lighthouse keeper."}]}]
NOTES = (HERE / "prose.txt").read_text() * 2


class Workload(NamedTuple):
    cases: list
    settings: dict
    slots: int  # of the server
    slot_tokens: int


def unchecked(cases):
    """With a check, `odds` would also weigh the tree, for which the server has no counterpart."""
    return [{"messages": case["messages"]} for case in cases]


WORKLOADS = {
    "36 replies of 160 tokens": Workload(STORY, {"n": 36, "max_tokens": 160, "logit_bias": ENDLESS}, 36, 256),
    "20 chats × 32 words": Workload(unchecked(chats("Answer with one word.")), {"n": 32, "max_tokens": 4}, 64, 128),
    "10 chats × 32 sentences": Workload(unchecked(chats()[:10]), {"n": 32, "max_tokens": 32}, 64, 128),
    "6 chats × 32, after 1,100 shared tokens": Workload(
        unchecked(chats(NOTES + SYSTEM)[:6]), {"n": 32, "max_tokens": 16}, 32, 1280
    ),
}


def race(path, workload, rounds, caches):
    """Return our runs, the server's, and its kind of cache. Only the first round's fastest kind goes on."""
    cases, settings, slots, slot_tokens = workload
    ours, theirs = [], {cache: [] for cache in caches}
    for _ in range(rounds):
        ours.append(drawn(sys.executable, path, cases, SAMPLER | settings | {"preset": "llama.cpp"}))
        for cache, runs in theirs.items():
            runs.append(served(path, cases, SAMPLER | settings, cache, slots=slots, slot_tokens=slot_tokens))
        best = min(theirs, key=lambda cache: theirs[cache][0][0])
        theirs = {best: theirs[best]}
    return ours, theirs[best], best


def run(rounds, names=WORKLOADS, caches=CACHES, repository=SMOLLM2_360M):
    heading("work", "tokenwalk", "llama-server at its best", "speed-up", "of our passes alone", "our text against its")
    for name in names:
        our_runs, their_runs, cache = race(smollm2_gguf("Q8_0", repository), WORKLOADS[name], rounds, caches)
        ours, our_text, in_model, _ = zip(*our_runs, strict=True)
        theirs, their_text = zip(*their_runs, strict=True)
        times = f"{median(ours):.1f} s", f"{median(theirs):.1f} s ({cache})"
        row(name, *times, ratio(theirs, ours), ratio(theirs, in_model), ratio(our_text, their_text))
