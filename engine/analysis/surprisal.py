"""The logprobs of many texts' tokens and words, with Pimentel and Meister's correction for where a word ends."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile
from operator import eq
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.analysis.scoring import total
from tokenwalk.engine.analysis.words import Word
from tokenwalk.engine.distribution import Distribution, Tokens
from tokenwalk.engine.predictor import Predictor
from tokenwalk.models.text.vocabulary import Ids


class Place(NamedTuple):
    """What the model said where one token stands."""

    logprob: float | None
    kind: float | None = (
        None  # the logprob of all the tokens that would part two words there, or that would open a text
    )


class WordFigures(NamedTuple):
    logprob: float | None
    corrected: float | None


class Reader:
    """With `correcting`, each text gets one place more, for what follows its last word."""

    def __init__(self, predictor: Predictor, stride: int | None, *, correcting: bool) -> None:
        self._predictor, self._stride = predictor, stride
        self._correcting = correcting and not predictor.model.can.partial
        spaced = np.array([piece.startswith(b" ") for piece in predictor.vocabulary.pieces])
        self._parts = spaced.copy()  # by id: whether it shows that the word before has ended
        self._parts[list(predictor.vocabulary.ends)] = True
        self._parting, self._opening = np.flatnonzero(self._parts), np.flatnonzero(~spaced)

    def read(self, texts: Sequence[tuple[Ids, int]], progress: Callable[[float], None]) -> list[list[Place]]:
        """For each (ids, first): the places from index `first` on. A beginning that texts share is computed once."""
        if self._correcting:
            texts = [((*ids, self._predictor.vocabulary.end), first) for ids, first in texts]
        ordered = sorted(set(texts), key=lambda text: text[::-1])
        shared = [0, *(self._shared(*pair) for pair in pairwise(ordered)), 0]
        own = [(ids, max(first, known, 1)) for (ids, first), known in zip(ordered, shared, strict=False)]
        places = [[Place(None)] * (first == 0) for _, first in ordered]
        wanted = [(number, index) for number, (ids, start) in enumerate(own) for index in range(start, len(ids))]
        distributions = self._predictor.read(own, stride=self._stride)
        for done, (distribution, (number, index)) in enumerate(zip(distributions, wanted, strict=True), 1):
            kinds: dict[bool, float | None] = {}
            end = next(later for later in range(number + 1, len(shared)) if shared[later] <= index)
            for (ids, first), found in zip(ordered[number:end], places[number:end], strict=True):
                parts = bool(self._parts[ids[index]])
                if self._correcting and parts not in kinds and (parts or index == first):
                    kinds[parts] = _logprob_of_any(distribution, self._parting if parts else self._opening)
                found.append(Place(distribution.logprob(ids[index]), kinds.get(parts)))
            progress(done / len(wanted))
        return list(map(dict(zip(ordered, places, strict=True)).__getitem__, texts))

    def _shared(self, earlier: tuple[Ids, int], later: tuple[Ids, int]) -> int:
        """Up to which index the earlier text's distributions serve the later one."""
        if earlier[1] != later[1]:
            return 0
        same = sum(takewhile(bool, map(eq, earlier[0], later[0])))
        # Where they part, a server may know the one token that it was asked about and not the other.
        return same if self._predictor.model.can.partial else min(same + 1, len(earlier[0]))


def _logprob_of_any(distribution: Distribution, tokens: Tokens) -> float | None:
    if distribution.unseen is not None or not len(tokens):
        return None
    logits = distribution.logits[tokens]
    best = int(logits.argmax())
    logprob = distribution.logprob(int(tokens[best]))
    if logprob is None or logprob == -math.inf:
        return logprob
    return logprob + math.log(np.exp(logits - logits[best]).sum())


def word_figures(words: Sequence[Word], places: Sequence[Place]) -> list[WordFigures]:
    """Corrected, a word pays for the space after it and not for the one before, where the tokens put that cost."""
    clean = [word.aligned and not word.before.strip(b" ") for word in words] + [True]  # by word: the gap before it
    figures = []
    for word, gaps in zip(words, pairwise(clean), strict=True):
        first, end = word.tokens.start, word.tokens.stop
        logprob = total(place.logprob for place in places[first:end]).logprob
        before, after = (places[first].kind, places[end].kind) if all(gaps) and end < len(places) else (None, None)
        if logprob is None or before is None or after is None:
            figures.append(WordFigures(logprob, None))
        else:
            figures.append(
                WordFigures(logprob, logprob if logprob == -math.inf else min(logprob + after - before, 0.0))
            )
    return figures
