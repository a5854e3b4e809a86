"""Finding what a next token would complete: a passage that the text already has, or a banned text."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenwalk.engine.distribution import Tokens
from tokenwalk.engine.sampling.declaration import Context
from tokenwalk.models.text.vocabulary import Vocabulary

BREAKERS = ("\n", ":", '"', "*")  # what structure repeats, so DRY lets no passage run through them


class Repeat(NamedTuple):
    """The text's last `length` tokens also came just before the one at index `at`."""

    at: int
    length: int


def repeats(ids: Tokens, shortest: int) -> dict[int, Repeat]:
    """For each token that has followed an ending of the text before, the longest such ending, if long enough.

    This is the Z algorithm on the reversed text, so the time is linear however much of the text repeats.
    """
    back = ids[::-1].copy().data  # a memoryview, which is quick to index
    lengths: dict[int, int] = {}  # by how far back a match ends
    left = right = 0  # the match that reaches furthest back, within which we know the text already
    found: dict[int, Repeat] = {}
    for shift in np.flatnonzero(ids[::-1] == ids[-1:])[1:].tolist():
        length = min(lengths[shift - left], right - shift) if shift < right else 0
        while shift + length < len(back) and back[length] == back[shift + length]:
            length += 1
        lengths[shift] = length
        if shift + length > right:
            left, right = shift, shift + length
        token = back[shift - 1]
        if length >= shortest and (token not in found or length > found[token].length):
            found[token] = Repeat(len(back) - shift, length)
    return found


def unbroken_repeats(context: Context, shortest: int, window: int) -> dict[int, Repeat]:
    """The repeats that DRY sees: in the last `window` tokens, or all for -1, and only since the last breaker."""
    first = 0 if window < 0 else max(len(context.ids) - window, 0)
    ids, breaks = context.ids[first:], _breaks(context.vocabulary)
    since = len(ids) - 1 - int(np.flatnonzero(breaks[ids]).max(initial=-1))
    return {
        token: Repeat(first + at, min(length, since))
        for token, (at, length) in repeats(ids, shortest).items()
        if since >= shortest and not breaks[token]
    }


@lru_cache(maxsize=2)
def _breaks(vocabulary: Vocabulary) -> NDArray[np.bool_]:
    marks = "".join(BREAKERS).encode()
    return np.array([piece.translate(None, marks) != piece for piece in vocabulary.pieces])


def completing(text: str, context: Context) -> Iterator[Tokens]:
    """The tokens that hold the whole text, and those that go on with a start of it that has been written."""
    banned, vocabulary = text.encode(), context.vocabulary
    written = vocabulary.spell(context.text[-len(banned) :])
    yield _holding(vocabulary, banned, at_start=False)
    for size in range(1, len(banned)):
        if written.endswith(banned[:size]):
            yield _holding(vocabulary, banned[size:], at_start=True)


@lru_cache(maxsize=4096)
def _holding(vocabulary: Vocabulary, part: bytes, *, at_start: bool) -> Tokens:
    """A special token's name is not text that it writes: a ban on "end" must not remove <|endoftext|>."""
    holds = bytes.startswith if at_start else bytes.__contains__
    tokens = {token for token, piece in enumerate(vocabulary.pieces) if holds(piece, part)}
    return np.array(sorted(tokens - vocabulary.ends - set(vocabulary.specials.values())), np.intp)
