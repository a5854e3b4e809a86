"""The figures of a stimulus's tokens, words, rows or whole, with Pimentel and Meister's correction for a word's end."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tokenwalk.engine.distribution import BITS
from tokenwalk.engine.inference.scoring import total
from tokenwalk.engine.inputs.files import LONGEST_TEXT
from tokenwalk.engine.jobs.surprisal.logprobs import TokenReading
from tokenwalk.engine.jobs.surprisal.stimuli import Part, Stimulus
from tokenwalk.engine.text.tokens import token_text
from tokenwalk.engine.text.words import Word, words
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

Record = dict[str, Any]
_SPAN = ("tokens", "logprob", "surprisal", "corrected_surprisal", "entropy", "rank")
FIGURES = {
    "word": ("position", "word", *_SPAN),
    "token": ("position", "token", "tokens", "logprob", "surprisal", "entropy", "rank"),
    "row": ("position", *_SPAN),
    "text": _SPAN,
}
LONGEST_SPLIT = 100_000  # characters. Each of a cell's rows repeats it, so the output grows with its square.
SHARED_TOKEN = "one token holds several words, and the first has its figures"


class Tokenised(NamedTuple):
    ids: Ids  # with the start token and the context
    first: int  # the index of the text's first token
    words: list[Word]


def tokenise(vocabulary: Vocabulary, start: Ids, stimulus: Stimulus, by: str) -> Tokenised:
    """Return a stimulus's tokens and words. Raise `InputError` with a message for its rows."""
    text, place = stimulus.text, stimulus.parts[0].row.place
    if len(text) + len(stimulus.context) > LONGEST_TEXT:
        raise InputError(f"{place} is over the limit of {LONGEST_TEXT:,} characters")
    if by in ("word", "token") and any(len(part.text) > LONGEST_SPLIT for part in stimulus.parts):
        raise InputError(f"{place} is over the limit of {LONGEST_SPLIT:,} characters for a cell that is scored by {by}")
    try:
        before = start + vocabulary.encode_after((), stimulus.context)
        own = vocabulary.encode(text) if stimulus.context else vocabulary.encode_after((), text)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    spelled, data = vocabulary.spell(own), text.encode()
    cuts, at = [], len(spelled) - len(data)  # a tokenizer may put a space first
    for index, part in enumerate(part for part in stimulus.parts if part.text):
        if index and not part.gap:
            cuts.append(at)
        at += len((part.gap + part.text).encode())
    faithful = spelled.endswith(data)
    split = words([vocabulary.pieces[token] for token in own], cuts if faithful else ())
    if not own or (by != "text" and len(split) != sum(len(part.text.split()) for part in stimulus.parts)):
        raise InputError(f"{place}: the model's tokenizer changes where the text's words begin")
    return Tokenised(before + own, len(before), split)


@dataclass(frozen=True)
class StimulusReading:
    """A stimulus as one model has read it."""

    stimulus: Stimulus
    tokens: Tokenised
    places: Sequence[TokenReading]  # one for each of the text's tokens, and perhaps one for what follows
    vocabulary: Vocabulary

    def whole(self) -> Record:
        """Return the text's figures. They leave out a first word that no token precedes."""
        if self.tokens.first:
            return self._span(0, len(self.tokens.words))
        count = {"tokens": len(self.tokens.ids), "entropy": None, "rank": None}
        return self._span(1, len(self.tokens.words)) | count | {"note": "the first word is not counted"}

    def records(self, by: str) -> Iterator[tuple[Part, Record]]:
        """Yield the figures of each word, token or row, with the part that it is in. An empty part has none."""
        start = 0
        for position, part in enumerate(self.stimulus.parts, 1):
            written = part.text.split()
            if by == "row" and not part.error:
                yield part, {"position": position} | self._span(start, start + len(written))
            elif by == "word" and written:
                for index, word in enumerate(written, start):
                    yield part, {"position": index + 1, "word": word} | self._span(index, index + 1)
            elif indices := [at for word in self.tokens.words[start : start + len(written)] for at in word.tokens]:
                for at in indices:
                    token = token_text(self.vocabulary.pieces[self.tokens.ids[self.tokens.first + at]])
                    yield part, {"position": at + 1, "token": token} | _figures(self.places[at : at + 1])
            else:
                yield part, {"note": SHARED_TOKEN} if written else {}
            start += len(written)

    def _span(self, start: int, end: int) -> Record:
        """Return the figures of the words from index `start` to before `end`.

        Corrected, they pay for the space after them and not for the one before, where the tokens put that cost.
        """
        split = self.tokens.words
        if start == end:
            return _figures([])
        record = _figures(self.places[split[start].tokens.start : split[end - 1].tokens.stop])
        logprob, before, after = record["logprob"], self._boundary(start), self._boundary(end)
        if logprob is not None and before is not None and after is not None:
            record["corrected_surprisal"] = _bits(logprob if logprob == -math.inf else min(logprob + after - before, 0))
        if any(split[index].shared for index in (start, end) if index < len(split)):
            record["note"] = SHARED_TOKEN
        return record

    def _boundary(self, index: int) -> float | None:
        """Return the logprob that a word begins where word `index` does, or that the last ends. None is undefined."""
        split, context = self.tokens.words, self.stimulus.context
        count = len(self.tokens.ids) - self.tokens.first
        if len(self.places) == count:  # nothing was read for the correction
            return None
        if index == len(split):
            return self.places[count].boundary
        word = split[index]
        if not word.aligned or word.before.strip(b" ") or (index == 0 and context.endswith("\n")):
            return None
        if not word.before and (index or context):  # it joins what precedes it, so there is no space to pay for
            return 0.0
        return self.places[word.tokens.start].boundary


def _figures(places: Sequence[TokenReading]) -> Record:
    if not places:
        return {"tokens": 0, "logprob": None}
    logprob, first = total(place.logprob for place in places).logprob, places[0]
    figures = {"logprob": logprob, "surprisal": _bits(logprob), "entropy": first.entropy, "rank": first.rank}
    return {"tokens": len(places)} | figures


def _bits(logprob: float | None) -> float | None:
    return None if logprob is None else 0.0 - logprob / BITS
