"""2,000 short sentences against transformers, by CPU time on one thread, which other work disturbs least."""

import json
import random
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from scripts.benchmark.figures import heading, row
from scripts.benchmark.peers import HERE, Contender, gpt2_folder, python_of
from tokenwalk.models.load import Choice, load_vocabulary

SENTENCES = 2000


def sentences():
    """Words drawn at random, so that hardly two sentences share more than their first."""
    draw, words = random.Random(1), (HERE / "prose.txt").read_text().replace(".", "").replace(",", "").split()
    return [" ".join(draw.choices(words, k=draw.randint(5, 11))).capitalize() + "." for _ in range(SENTENCES)]


def run(rounds):
    texts, vocabulary = sentences(), load_vocabulary(Choice())
    ids = [(vocabulary.start, *vocabulary.encode(text)) for text in texts]
    with (
        TemporaryDirectory() as folder,
        Contender(sys.executable, "tokenwalk", "fp32", threads=1) as ours,
        Contender(python_of("torch"), "transformers", gpt2_folder(), threads=1) as theirs,
    ):
        path = Path(folder, "sentences.jsonl")
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        jobs = {
            "transformers": (theirs, "sentences", ids),
            "`surprisal`, by word": (ours, "surprisal", str(path)),
            "`score --jsonl --bos`": (ours, "jsonl", str(path)),
        }
        for contender in (ours, theirs):
            contender.run("first", ids[0])
        turns = [[contender.run(*job) for contender, *job in jobs.values()] for _ in range(min(rounds, 3))]
    sums = [logprob for turn in turns for _, logprob in turn]
    assert max(sums) - min(sums) < 1, f"the scores disagree: {sums}"
    heading(f"{SENTENCES:,} sentences, {sum(map(len, ids)) - SENTENCES:,} tokens", "CPU time", "speed-up")
    for index, name in enumerate(jobs):
        seconds, ratios = [turn[index][0] for turn in turns], [turn[0][0] / turn[index][0] for turn in turns]
        row(name, f"{median(seconds):.1f} s", f"{median(ratios):.2f}×")
