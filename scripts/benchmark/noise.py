"""How far logits move with the shape of the passes: `python -m scripts.benchmark.noise [MODEL[:int8]...]`.

Two texts are each read whole, as a prompt is, and then side by side in pieces, as walks are. At each place we take the
gap between the two leading logits. `Capabilities.noise` stands for the 99th percentile of its move.
"""

import sys
from itertools import islice

import numpy as np

from scripts.benchmark.contender import THREADS
from scripts.benchmark.figures import heading, row
from scripts.benchmark.peers import HERE
from scripts.benchmark.suite import CASES
from tests.support.gguf_writer import SMOLLM2, SMOLLM2_360M, smollm2_gguf
from tokenwalk.engine.distribution import largest
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.model import Query, Stop

LENGTH, PIECE = 300, 3  # tokens
CLOSE = 3  # nats, within which the second token is at least a twentieth as likely as the first


def texts():
    """Prose, and a chat of short questions and answers."""
    turns = (
        f"<|im_start|>user\n{case['messages'][-1]['content']}<|im_end|>\n<|im_start|>assistant\n{case['match']}<|im_end|>"
        for case in CASES
    )
    return (HERE / "prose.txt").read_text(), "\n".join(turns)


def read_whole(model, ids):
    model.forget()
    return [prediction.logits for prediction in model.predict([Query(ids, len(ids))], Stop())]


def read_side_by_side(model, texts):
    model.forget()
    rows = [[] for _ in texts]
    for end in range(PIECE, LENGTH + 1, PIECE):
        predictions = iter(model.predict([Query(ids[:end], PIECE) for ids in texts], Stop()))
        for own in rows:
            own += [prediction.logits for prediction in islice(predictions, PIECE)]
    return rows


def moves(model):
    """Yield the move at each place where the second token has a chance. Elsewhere a move changes no rate."""
    encoded = [model.vocabulary.encode(text, special=True)[:LENGTH] for text in texts()]
    for ids, rows in zip(encoded, read_side_by_side(model, encoded), strict=True):
        for whole, in_pieces in zip(read_whole(model, ids), rows, strict=True):
            first, second = largest(whole, 2)
            gap = whole[first] - whole[second]
            if gap < CLOSE:
                yield abs(in_pieces[first] - in_pieces[second] - gap)


def run(rounds, names=()):
    files = (smollm2_gguf(kind, size) for size in (SMOLLM2, SMOLLM2_360M) for kind in ("f16", "Q8_0", "Q4_K_M"))
    heading("move of the leading gap, in nats", "places", "median", "95th percentile", "99th", "largest", "declared")
    for name in names or (*map(str, files), SMOLLM2, f"{SMOLLM2}:int8", "gpt2:int8"):
        model = load_model(Choice(name.removesuffix(":int8"), "int8" if name.endswith(":int8") else "fp32", THREADS))
        found = list(moves(model))
        figures = np.percentile(found, (50, 95, 99, 100))
        row(name.rpartition("/")[2], str(len(found)), *(f"{figure:.3f}" for figure in figures), f"{model.can.noise:g}")


if __name__ == "__main__":
    run(1, sys.argv[1:])
