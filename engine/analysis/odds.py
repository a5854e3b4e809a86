"""How often walks pass a check: a rate with its interval, and bounds that are certain."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tokenwalk.engine.analysis.checks import Judge, Rate
from tokenwalk.engine.analysis.walks import Walk
from tokenwalk.models.text.vocabulary import Ids


class Outcome(NamedTuple):
    """A finished walk, judged."""

    stream: int
    tokens: Ids
    text: str
    chance: float  # the log of the sampler's probability of drawing these very tokens
    matches: bool | None  # None without a check
    cut: bool  # it was ended by its length
    fits: bool | None = None  # under a constraint, as a `Walk` has them
    allowed: float | None = None


def judged(walks: Sequence[Walk], judge: Judge | None) -> Iterator[Outcome]:
    """Those of the walks that have ended."""
    for walk in walks:
        if walk.finish:
            matches = judge(walk.text) if judge else None
            tokens, cut = tuple(walk.tokens), walk.finish == "length"
            yield Outcome(walk.stream, tokens, walk.text, walk.chance, matches, cut, walk.fits, walk.allowed)


class Tally:
    """Counts a walk only once all earlier streams have ended, or a count taken midway would favour short walks."""

    def __init__(self, first: int = 0) -> None:
        self.texts = Counter[tuple[str, bool | None]]()  # with whether each matches
        self._next, self._waiting = first, dict[int, Outcome]()
        self._seen: set[Ids] = set()
        self._known = {True: 0.0, False: 0.0, None: 0.0}  # the probability of the distinct walks of each verdict
        self.rate = Rate(0, 0)
        self.cut = 0  # the failures that were ended by their length

    def add(self, outcome: Outcome) -> list[Outcome]:
        """Returns those that count from now on."""
        if outcome.tokens not in self._seen:  # no walk is the start of another, so their probabilities add
            self._seen.add(outcome.tokens)
            self._known[outcome.matches] += math.exp(outcome.chance)
        self._waiting[outcome.stream], counted = outcome, []
        while each := self._waiting.pop(self._next, None):
            self.texts[each.text, each.matches] += 1
            self.rate = Rate(self.rate.matched + bool(each.matches), self.rate.n + 1)
            self.cut += each.cut and each.matches is False
            self._next += 1
            counted.append(each)
        return counted

    @property
    def bounds(self) -> tuple[float, float]:
        """Between which the true rate lies, whatever the walks not yet seen would do."""
        least = min(self._known[True], 1.0)
        return least, max(1 - self._known[False], least)
