"""Which tokens make a word.

A word is what blanks separate, with its punctuation. A token belongs to the word of its first character that is not
a blank, and a token of blanks alone to the next word.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

_BLANKS = b"|".join(re.escape(chr(code).encode()) for code in range(0x3001) if chr(code).isspace())
_GAP = re.compile(b"(?:%s)++" % _BLANKS)


class Word(NamedTuple):
    tokens: range  # empty if a token of the word before holds all of it
    before: bytes  # the blanks that precede it
    aligned: bool  # no token reaches into it, or into those blanks, from the word before
    shared: bool  # a token of the word before holds some of its letters


def words(pieces: Sequence[bytes], cuts: Iterable[int] = ()) -> list[Word]:
    """Return the words that these tokens spell. Tokens of blanks at the end begin a word that has no letter yet.

    `cuts` are the offsets of further bytes at which a word begins, with no blank before it.
    """
    data, places = b"".join(pieces), [0, *accumulate(map(len, pieces))]
    starts = dict.fromkeys([0, *cuts], b"") | {gap.start(): gap[0] for gap in _GAP.finditer(data)}
    gaps = dict(sorted(starts.items()))
    firsts = [bisect_left(places, place) for place in gaps]
    return [
        Word(range(first, end), gap, places[first] == place, places[first] > place + len(gap))
        for (place, gap), first, end in zip(gaps.items(), firsts, [*firsts[1:], len(pieces)], strict=True)
        if data
    ]


def word_starts(pieces: Sequence[bytes]) -> list[int]:
    """The index of each word's first token. The first piece always counts as a start."""
    return [word.tokens.start for word in words(pieces) if word.tokens]


def is_punctuation(piece: bytes) -> bool:
    """Whether the token has only punctuation marks, and no blank before them."""
    return bool(piece) and all(unicodedata.category(each).startswith("P") for each in piece.decode(errors="replace"))
