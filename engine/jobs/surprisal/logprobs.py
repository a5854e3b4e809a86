"""What a model says at each token of many texts, with what it takes to correct for where a word ends."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile
from operator import eq
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import Distribution, Tokens
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.vocabulary import Ids, Vocabulary


class TokenReading(NamedTuple):
    """What the model said where one token stands."""

    logprob: float | None
    boundary: float | None = None  # the logprob of all tokens that would part two words there, or would open a text
    entropy: float | None = None  # bits
    rank: int | None = None


def start_token(vocabulary: Vocabulary, text: str | None, model: str) -> int:
    """Return the token that `text` spells or, without it, the one after which the model expects a new document."""
    if text is None:
        return vocabulary.start
    ids = vocabulary.encode(text, special=True)
    if len(ids) != 1:
        usual = vocabulary.pieces[start_token(vocabulary, None, model)].decode(errors="replace")
        cause = f" must be one token, such as {usual}, but {text!r:.40} is {len(ids)} tokens of {model}"
        raise InputError(Option("start_token"), cause)
    return ids[0]


class TextReader:
    """Reads texts in bulk. With `correcting`, each text gets one place more, for what follows its last word."""

    def __init__(self, predictor: Predictor, stride: int | None, *, correcting: bool) -> None:
        self._predictor, self._stride = predictor, stride
        self._correcting = correcting and not predictor.model.can.partial
        spaced = np.array([piece.startswith(b" ") for piece in predictor.vocabulary.pieces])
        self._parts = spaced.copy()  # by id: whether it shows that the word before has ended
        self._parts[[*predictor.vocabulary.ends, predictor.vocabulary.document_end]] = True
        self._parting, self._opening = np.flatnonzero(self._parts), np.flatnonzero(~spaced)

    def read(self, texts: Sequence[tuple[Ids, int]], progress: Callable[[float], None]) -> list[list[TokenReading]]:
        """Return the places of each (ids, first), from index `first` on. A shared beginning is computed once."""
        if self._correcting:
            texts = [((*ids, self._predictor.vocabulary.end), first) for ids, first in texts]
        ordered = sorted(set(texts), key=lambda text: text[::-1])
        shared = [0, *(self._shared(*pair) for pair in pairwise(ordered)), 0]
        own = [(ids, max(first, known, 1)) for (ids, first), known in zip(ordered, shared, strict=False)]
        places = [[TokenReading(None)] * (first == 0) for _, first in ordered]
        wanted = [(number, index) for number, (ids, start) in enumerate(own) for index in range(start, len(ids))]
        distributions = self._predictor.read(own, stride=self._stride)
        for done, (distribution, (number, index)) in enumerate(zip(distributions, wanted, strict=True), 1):
            boundaries: dict[bool, float | None] = {}
            end = next(later for later in range(number + 1, len(shared)) if shared[later] <= index)
            for (ids, first), found in zip(ordered[number:end], places[number:end], strict=True):
                parts = bool(self._parts[ids[index]])
                if self._correcting and parts not in boundaries and (parts or index == first):
                    boundaries[parts] = _logprob_of_any(distribution, self._parting if parts else self._opening)
                logprob, rank, entropy = distribution.figures(ids[index])
                found.append(TokenReading(logprob, boundaries.get(parts), entropy, rank))
            progress(done / len(wanted))
        return list(map(dict(zip(ordered, places, strict=True)).__getitem__, texts))

    def _shared(self, earlier: tuple[Ids, int], later: tuple[Ids, int]) -> int:
        """Return the index up to which the earlier text's distributions serve the later one."""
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
