"""Many walks and long ones, against the last release, llama.cpp and the floor."""

import sys
from itertools import product
from statistics import median

from scripts.benchmark import floor
from scripts.benchmark.engines import prose
from scripts.benchmark.figures import heading, ratio, row
from scripts.benchmark.peers import HERE, Contender, fetch, python_of
from tests.support.gguf_writer import SMOLLM2, gpt2_gguf

STAGES = {"temperature": 0.8, "top-p": 0.95, "repetition-penalty": 1.1}
WORKLOADS = {  # the prompt's length, the walks, their length, and the sampler
    "128 walks of 32, with three stages": (60, 128, 32, STAGES),
    "4 walks of 450": (60, 4, 450, {}),
    "8 walks of 32 after 256": (256, 8, 32, {}),
    "one walk of 400": (60, 1, 400, {}),
}
CAPITAL = ("--model", SMOLLM2, "--messages", str(HERE.parents[1] / "docs" / "examples" / "capital.json"))
CASE = (*CAPITAL, "--match", "Canberra", "--stop", ".", "--seed", "1")
GRID = ("--n", "50", "--vary", "temperature=1,0.7", "--vary", "min-p=0,0.1")
DEBUGGING = {
    "odds": ("odds", *CASE, "--max-tokens", "32"),
    "blame": ("blame", *CASE, "The capital of Australia is Sydney"),
    "odds --vary": ("odds", *CASE, "--max-tokens", "32", *GRID),
}


def once(command, ids, *workload):
    """Return the seconds, walks and peak megabytes of one round, in a new process."""
    with Contender(*command) as contender:
        contender.run("first", ids)
        return *contender.run("walks", ids, *workload), contender.peak


def llamas(prompt, count, length):
    """The ways to run llama.cpp: with flash attention or without, and with one cache or one for each walk."""
    slots = {"unified": prompt + count * length, "separate": count * (prompt + length)}
    return {
        f"{flash}, {cache}": (sys.executable, "llama", gpt2_gguf("f32"), flash, cache, slots[cache], count)
        for flash, cache in product(("flash", "plain"), slots if count > 1 else ["unified"])
    }


def run(rounds):
    fetch("gpt2")
    print(f"\nMemory gives {floor.bandwidth() / 1e9:.0f} GB/s, and arithmetic {floor.arithmetic() / 1e9:.0f} GFLOP/s.")
    heading("work", "tokenwalk", "floor", "release", "speed-up", "llama.cpp at its best", "speed-up", "peak memory")
    for name, (prompt, count, length, settings) in WORKLOADS.items():
        ids, peers = prose()[:prompt], llamas(prompt, count, length)
        commands = {"ours": (sys.executable, "tokenwalk"), "release": (python_of("release"), "tokenwalk")} | peers
        runs = {each: [] for each in commands}
        for _ in range(rounds):
            for each, command in commands.items():
                runs[each].append(once(command, ids, count, length, settings))
            best = min(peers, key=lambda each: runs[each][0][0])  # of llama.cpp's ways, only the fastest goes on
            commands = {each: commands[each] for each in ("ours", "release", best)}
        assert all(walks == runs["release"][0][1] for _, walks, _ in runs["ours"]), f"the walks have changed: {name}"
        ours, release, llama = ([seconds for seconds, _, _ in runs[each]] for each in ("ours", "release", best))
        row(
            name,
            f"{median(ours):.2f} s ({min(ours):.2f}–{max(ours):.2f})",
            f"{floor.seconds('gpt2', length - 1, count * (length - 1), prompt):.2f} s",
            f"{median(release):.2f} s",
            ratio(release, ours),
            f"{median(llama):.2f} s ({best})",
            ratio(llama, ours),
            f"{max(peak for _, _, peak in runs['ours']):,.0f} MB",
        )


def debugging(rounds):
    fetch(SMOLLM2)
    heading("SmolLM2-135M-Instruct", "time", "tokens computed", "passes", "floor", "peak memory")
    for name, arguments in DEBUGGING.items():
        with Contender(sys.executable, "tokenwalk", "fp32", SMOLLM2) as contender:
            seconds, (passes, tokens) = contender.run("command", *arguments)
            least = floor.seconds(SMOLLM2, passes, tokens)
            row(
                f"`{name}`",
                f"{seconds:.1f} s",
                f"{tokens:,}",
                f"{passes}",
                f"{least:.1f} s",
                f"{contender.peak:,.0f} MB",
            )
