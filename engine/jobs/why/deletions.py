"""Scoring a deletion: the logprob of a target after the prompt without some of its parts."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.jobs.why.parts import Divisible, PromptPart, split
from tokenwalk.engine.jobs.why.target import Target
from tokenwalk.engine.results.result import finite
from tokenwalk.models.text.vocabulary import Ids

Deletion = frozenset[PromptPart]
NOTHING: Deletion = frozenset()
_WORK_OF_A_PASS = 60  # characters that take about as long to read as a pass of the model takes to start
_CLEAR_LEAD = math.log(2)


class TargetScore(NamedTuple):
    """A logprob or a lead. The two bounds differ only where a server hides a token."""

    low: float
    high: float
    most_moved: str = ""  # in a target of several words, the one that contributes most to the effect

    @property
    def value(self) -> float | None:
        return self.low if self.low == self.high else None


class Preferred(NamedTuple):
    """What the model would clearly rather have written than the target."""

    tokens: Ids
    lead: float  # its logprob minus the target's


class Experiments:
    """The target's logprob, or its lead over the rival, under each deletion that has been tried."""

    def __init__(self, predictor: Predictor, source: Divisible, target: Target) -> None:
        self._predictor, self._source, self._target = predictor, source, target
        self.scores: dict[Deletion, TargetScore] = {}
        self.preferred: Preferred | None = None  # after the whole prompt
        self._whole: list[TargetScore] = []  # of each token, with nothing deleted
        self._words = _words([predictor.vocabulary.pieces[token] for token in target.tokens])
        self._starts: dict[tuple[int | None, int | None], int] = {}  # of each turn and tool, in characters
        self._length = 0
        for whole in source.wholes:
            self._starts[whole.turn, whole.tool] = self._length
            self._length += len(whole.text)

    def work(self, deletion: Deletion, background: Deletion = NOTHING) -> int:
        """Roughly how many characters the model must read, if it has just read the prompt without the `background`."""
        starts = {part: self._starts[part.turn, part.tool] + part.offset for part in deletion | background}
        first = min((starts[part] for part in deletion), default=self._length)
        deleted = sum(len(part.text) for part, start in starts.items() if start >= first)
        target = self._predictor.vocabulary.spell((*self._target.before, *self._target.tokens))
        return max(self._length - first - deleted, 0) + len(target) + _WORK_OF_A_PASS

    def run(self, deletion: Deletion) -> None:
        predictor, (tokens, before, rival) = self._predictor, self._target
        ids = (*self._source.prompt(deletion).context(predictor.vocabulary), *before)
        distributions = predictor.read([((*ids, *each), len(ids)) for each in (tokens, rival) if each])
        bounds, favourites = [], []
        for distribution, token in zip(distributions, (*tokens, *rival), strict=True):
            bounds.append(_bounds(distribution, token))
            favourites.append(None if deletion else _favourite(distribution))
        own, other = _total(bounds[: len(tokens)]), _total(bounds[len(tokens) :])
        if deletion == NOTHING:
            self._whole = bounds
        word = self._most_moved(bounds) if deletion and not rival else ""
        self.scores[deletion] = TargetScore(own.low - other.high, own.high - other.low, word)
        if deletion == NOTHING:
            self.preferred = self._find_preferred(favourites)
        if predictor.local:
            predictor.local.focus()  # or each later text would attend over the slots of all the earlier ones

    def _find_preferred(self, favourites: list[tuple[int, float] | None]) -> Preferred | None:
        """The rival if it is far likelier. Without one, the model's clear favourite in place of a one-word target."""
        tokens, _, rival = self._target
        if (value := finite(self.scores[NOTHING].value)) is None:
            return None
        if rival:
            return Preferred(rival, -value) if -value >= _CLEAR_LEAD else None
        for index, favourite in enumerate(favourites if len(self._words) == 1 else ()):
            if favourite and (lead := favourite[1] - self._whole[index].high) >= _CLEAR_LEAD:
                return Preferred((*tokens[:index], favourite[0]), lead)
        return None

    def _most_moved(self, bounds: list[TargetScore]) -> str:
        """Return the target's word that gives most of a deletion's effect, if it has several and all are known."""
        if len(self._words) < 2 or any(each.value is None for each in (*self._whole, *bounds)):
            return ""
        falls = [whole.low - without.low for whole, without in zip(self._whole, bounds, strict=True)]
        furthest = max if sum(falls) >= 0 else min
        return furthest(self._words, key=lambda word: sum(falls[word[1]]))[0]

    def effect(self, deletion: Deletion, background: Deletion = NOTHING) -> float | None:
        """Return how much the figure falls under a deletion that was run, if that is known."""
        whole, without = self.scores[background].value, self.scores[deletion | background].value
        return None if whole is None or without is None or math.isnan(whole - without) else whole - without

    def certain_effect(self, deletion: Deletion, background: Deletion = NOTHING) -> float:
        """Return the effect, or as much of it as is certain."""
        effect = self.effect(deletion, background)
        return max(self.least_effect(deletion, background), 0.0) if effect is None else effect

    def least_effect(self, deletion: Deletion, background: Deletion = NOTHING) -> float:
        """Return the effect, or the least that it can be, in the prompt without the `background`."""
        least = self.scores[background].low - self.scores[deletion | background].high
        return -math.inf if math.isnan(least) else least


def _words(pieces: list[bytes]) -> list[tuple[str, slice]]:
    """The text's words, each with its tokens. A token that spans several joins them."""
    text = b"".join(pieces).decode(errors="surrogateescape")
    sizes = (len(word.text.encode(errors="surrogateescape")) for word in split(PromptPart(text, None, 0), "word"))
    word_ends = set(accumulate(sizes))
    cuts = [0, *(at for at, end in enumerate(accumulate(map(len, pieces)), 1) if end in word_ends)]
    return [(b"".join(pieces[a:b]).decode(errors="replace").strip(), slice(a, b)) for a, b in pairwise(cuts)]


def _favourite(distribution: Distribution) -> tuple[int, float] | None:
    """The token that is likelier than all others together, with its logprob."""
    for token in distribution.top(1):
        if (logprob := distribution.logprob(token)) is not None and logprob > math.log(0.5):
            return token, logprob
    return None


def _total(scores: list[TargetScore]) -> TargetScore:
    return TargetScore(sum(each.low for each in scores), sum(each.high for each in scores))


def _bounds(distribution: Distribution, token: int) -> TargetScore:
    """A token that a server hides is no likelier than the last that it lists, unless its list has holes."""
    if (logprob := distribution.logprob(token)) is not None:
        return TargetScore(logprob, logprob)
    if distribution.borrowed or distribution.caveat:
        return TargetScore(-math.inf, 0.0)
    return TargetScore(-math.inf, float(distribution.logits[np.isfinite(distribution.logits)].min()))
