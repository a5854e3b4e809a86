"""Scoring a deletion: the logprob of a target after the prompt without some of its parts."""

import math
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.jobs.why.parts import Divisible, Part, split
from tokenwalk.engine.jobs.why.target import Target

Deletion = frozenset[Part]
NOTHING: Deletion = frozenset()


class Reading(NamedTuple):
    """A logprob or a lead. The two bounds differ only where a server hides a token."""

    low: float
    high: float
    most_moved: str = ""  # in a target of several words, the one that a deletion moves furthest its way

    @property
    def value(self) -> float | None:
        return self.low if self.low == self.high else None


class Experiments:
    """The target's figure under each deletion that has been tried."""

    def __init__(self, predictor: Predictor, source: Divisible, target: Target) -> None:
        self._predictor, self._source, self._target = predictor, source, target
        self.readings: dict[Deletion, Reading] = {}
        self._whole: list[Reading] = []  # of each token, with nothing deleted
        self._words = _words([predictor.vocabulary.pieces[token] for token in target.tokens])

    def run(self, deletions: Iterable[Deletion]) -> Iterator[Deletion]:
        """Score those that are new, yielding each when it is done."""
        predictor, (tokens, before, rival) = self._predictor, self._target
        for deletion in deletions:
            if deletion in self.readings:
                continue
            ids = (*self._source.prompt(deletion).context(predictor.vocabulary), *before)
            distributions = predictor.read([((*ids, *each), len(ids)) for each in (tokens, rival) if each])
            bounds = list(map(_bounds, distributions, (*tokens, *rival)))
            own, other = _total(bounds[: len(tokens)]), _total(bounds[len(tokens) :])
            if deletion == NOTHING:
                self._whole = bounds
            word = self._most_moved(bounds) if deletion and not rival else ""
            self.readings[deletion] = Reading(own.low - other.high, own.high - other.low, word)
            if predictor.local:
                predictor.local.focus()  # or each later text would attend over the slots of all the earlier ones
            yield deletion

    def _most_moved(self, bounds: list[Reading]) -> str:
        """Return the target's word that gives most of a deletion's effect, if it has several and all are known."""
        if len(self._words) < 2 or any(each.value is None for each in (*self._whole, *bounds)):
            return ""
        falls = [whole.low - without.low for whole, without in zip(self._whole, bounds, strict=True)]
        furthest = max if sum(falls) >= 0 else min
        return furthest(self._words, key=lambda word: sum(falls[word[1]]))[0]

    def effect(self, deletion: Deletion) -> float | None:
        """Return how much the figure falls under a deletion that was run, if that is known."""
        whole, without = self.readings[NOTHING].value, self.readings[deletion].value
        return None if whole is None or without is None or math.isnan(whole - without) else whole - without

    def least_effect(self, deletion: Deletion) -> float:
        """Return the effect, or the least that it can be."""
        least = self.readings[NOTHING].low - self.readings[deletion].high
        return -math.inf if math.isnan(least) else least


def _words(pieces: list[bytes]) -> list[tuple[str, slice]]:
    """The text's words, each with its tokens. A token that spans several joins them."""
    text = b"".join(pieces).decode(errors="surrogateescape")
    sizes = (len(word.text.encode(errors="surrogateescape")) for word in split(Part(text, None, 0), "word"))
    word_ends = set(accumulate(sizes))
    cuts = [0, *(at for at, end in enumerate(accumulate(map(len, pieces)), 1) if end in word_ends)]
    return [(b"".join(pieces[a:b]).decode(errors="replace").strip(), slice(a, b)) for a, b in pairwise(cuts)]


def _total(readings: list[Reading]) -> Reading:
    return Reading(sum(each.low for each in readings), sum(each.high for each in readings))


def _bounds(distribution: Distribution, token: int) -> Reading:
    """A token that a server hides is no likelier than the last that it lists, unless its list has holes."""
    if (logprob := distribution.logprob(token)) is not None:
        return Reading(logprob, logprob)
    if distribution.borrowed or distribution.caveat:
        return Reading(-math.inf, 0.0)
    return Reading(-math.inf, float(distribution.logits[np.isfinite(distribution.logits)].min()))
