"""The search for the likeliest whole reply that fails, among the branches that are known to fail."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tokenwalk.engine.inference.forks import DEEPEST, Forks, RowRequest, Work
from tokenwalk.engine.inference.ledger import extended
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.remainder import JudgedWalk
from tokenwalk.engine.inference.walks import Plan
from tokenwalk.models.text.vocabulary import Ids

_RIVALS = 8  # tokens beside the likeliest that the search may come back to


class Failure(NamedTuple):
    text: str
    chance: float  # of the token sequences that were found to give this text
    tokens: Ids  # the likeliest of those


def likeliest(failing: Iterable[JudgedWalk]) -> Failure | None:
    """The likeliest of the whole replies among these. Several ways of writing one text add up."""
    ways: dict[str, dict[Ids, float]] = defaultdict(dict)
    for walk in failing:
        if walk.has_ended:
            ways[walk.text][walk.tokens] = walk.weight
    found = (
        Failure(text, math.fsum(weights.values()), max(weights, key=weights.__getitem__))
        for text, weights in ways.items()
    )
    return max(found, key=lambda failure: failure.chance, default=None)


def search(predictor: Predictor, plan: Plan, forks: Forks, failing: list[JudgedWalk], most_rows: int) -> Work[None]:
    """Follow the heaviest of the `failing` branches to their ends, and add the whole replies to that list.

    A branch is followed by its likeliest tokens, for as long as it outweighs the best whole reply. `most_rows` ends the
    search only once there is such a reply. Steps that one of those replies has taken are free.
    """
    best = max((walk.weight for walk in failing if walk.has_ended), default=None)
    branches = sorted({(-walk.weight, walk.tokens) for walk in failing if not walk.has_ended})  # a heap
    rows, trodden = 0, [walk.tokens for walk in failing if walk.has_ended]

    def is_worth(weight: float) -> bool:
        return best is None or weight > best

    while branches and is_worth(-branches[0][0]):
        negative_weight, tokens = heapq.heappop(branches)
        weight, walk = -negative_weight, plan.walk(0)
        for token in tokens:
            walk.add(token, predictor.vocabulary, plan.length, plan.stops)
        walk.end_if_full(predictor)
        while not walk.finish and is_worth(weight):
            tokens = tuple(walk.tokens)
            rows += not any(whole[: len(tokens)] == tokens for whole in trodden)
            if best is not None and rows > most_rows:
                return
            ((fork, _),) = yield from forks.places([RowRequest(tokens, weight)])
            if not len(fork.tokens):
                walk = replace(walk, finish="blocked")
                break
            (first, chance), *others = fork.by_token().items()
            for token, lesser in others[:_RIVALS] if len(tokens) < DEEPEST else ():
                heapq.heappush(branches, (-weight * lesser, (*tokens, token)))
            walk, weight = extended(walk, first, predictor), weight * chance
        if walk.finish and is_worth(weight):
            failing.append(JudgedWalk.of(walk, weight, False))
            best = weight
