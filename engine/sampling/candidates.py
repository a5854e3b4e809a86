"""The candidates for one place as a list: in the model's or the sampler's order, whole or filtered."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import Tokens, largest
from tokenwalk.engine.sampling.repeats import repeats, unbroken_repeats
from tokenwalk.engine.sampling.trace import Trace


class Candidate(NamedTuple):
    token: int
    rank: int | None
    logprob: float | None
    sampler_logprob: float
    removed_by: str | None


def candidate(trace: Trace, token: int, rank: int | None = None) -> Candidate:
    model = trace.distribution
    return Candidate(
        token, rank or model.rank(token), model.logprob(token), trace.logprob(token), trace.removed_by(token)
    )


def tag(stage: str) -> str:
    """What a table says in place of a removed token's chance. Temperature removes tokens only at 0."""
    return "greedy" if stage == "temperature" else stage


class RepeatedPassage(NamedTuple):
    """An earlier part of the text that a candidate would repeat, and the stage that objects."""

    stage: str
    indices: range  # of its tokens, the last of which is the candidate


class Candidates:
    """Sorts only as far down as someone has looked."""

    def __init__(self, trace: Trace, *, by_sampler: bool = False, only: Tokens | None = None) -> None:
        self.trace, self.by_sampler, self.only = trace, by_sampler, only
        self.count = trace.distribution.seen if only is None else len(only)
        self._order: list[int] = []

    def token(self, index: int) -> int:
        if index >= len(self._order):
            self._order = self._sorted(max(64, 4 * (index + 1)))
        return self._order[index]

    def __getitem__(self, index: int) -> Candidate:
        in_rank_order = self.only is None and not self.by_sampler and self.trace.distribution.unseen is None
        return candidate(self.trace, self.token(index), index + 1 if in_rank_order else None)

    def index(self, token: int, within: int = 256) -> int | None:
        """The token's place in the list, if it is among the first so many."""
        return next((index for index in range(min(within, self.count)) if self.token(index) == token), None)

    def running_sum(self, index: int) -> float:
        """The sampler's probability of the candidates down to this one."""
        self.token(index)
        return min(float(np.exp(self.trace.final.logprobs[self._order[: index + 1]]).sum()), 1.0)

    @cached_property
    def mass(self) -> float:
        """The log of the model's probability of all the candidates listed, as far as it is known."""
        logprobs = self.trace.distribution.logprobs()
        return float(np.logaddexp.reduce(logprobs if self.only is None else logprobs[self.only], initial=-np.inf))

    @cached_property
    def passages(self) -> dict[int, RepeatedPassage]:
        """By candidate, for those that DRY penalises or no-repeat-ngram removes."""
        sampler, found = self.trace.sampler, {}
        if "dry" in sampler.active:
            for token, (at, length) in unbroken_repeats(self.trace.context, *sampler.arguments("dry")[2:]).items():
                found[token] = RepeatedPassage("dry", range(at - length, at + 1))
        if (n := sampler.value("no-repeat-ngram")) > 1:
            for token, (at, _) in repeats(self.trace.context.ids, n - 1).items():
                found[token] = RepeatedPassage("no-repeat-ngram", range(at + 1 - n, at + 1))
        return found

    def repeated(self, token: int) -> bytes | None:
        """The text of the passage that this candidate would repeat."""
        if (passage := self.passages.get(token)) is None:
            return None
        context = self.trace.context
        return context.vocabulary.spell(context.text[passage.indices.start : passage.indices.stop])

    def _sorted(self, count: int) -> list[int]:
        model, final = self.trace.distribution, self.trace.final.logits
        if self.only is None and not self.by_sampler:
            return model.top(count)
        tokens = np.flatnonzero(np.isfinite(model.logits)) if self.only is None else self.only
        first = final[tokens] > -np.inf if self.by_sampler else np.zeros(len(tokens), bool)
        kept, rest = tokens[first], tokens[~first]
        order: list[int] = kept[largest(final[kept], count)].tolist()
        return order + rest[largest(model.logits[rest], count - len(order))].tolist()  # type: ignore[no-any-return]


def matching(pieces: Sequence[bytes], query: str) -> Tokens:
    """The tokens that contain the text, in any case unless it has a capital. A number also matches that id."""
    number = query.removeprefix("#")
    found = {int(number)} if re.fullmatch(r"[0-9]{1,12}", number) and int(number) < len(pieces) else set()
    if not (found and query.startswith("#")):
        text = query.replace("·", " ").replace("↵", "\n")
        if text.isascii():
            needle, exact = text.encode(), text != text.lower()
            found |= {token for token, piece in enumerate(pieces) if needle in (piece if exact else piece.lower())}
        else:
            fold = str if text != text.lower() else str.lower
            found |= {token for token, piece in enumerate(pieces) if text in fold(piece.decode(errors="ignore"))}
    return np.array(sorted(found), np.intp)


def beginning_with(pieces: Sequence[bytes], start: bytes) -> Tokens:
    return np.array([token for token, piece in enumerate(pieces) if piece.startswith(start)], np.intp)
