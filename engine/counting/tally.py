"""Counting walks: which texts came, how many pass, and bounds on that rate which are certain."""

import math
from collections import Counter

from tokenwalk.engine.checks.judge import Judge
from tokenwalk.engine.inference.walks import Walk
from tokenwalk.engine.stats.paired import Outcome
from tokenwalk.engine.stats.rates import Rate
from tokenwalk.models.text.vocabulary import Ids


def verdict_of(walk: Walk, judge: Judge, *, length_counts: bool) -> bool | None:
    """Judge an ended walk. A length ends it for good only if it `length_counts` as part of the question."""
    ended = walk.finish == "stop" or (walk.finish == "length" and length_counts and not walk.full)
    return judge(walk.text, ended=ended)


class Tally:
    """Counts a walk only once all earlier streams have ended, or a count taken midway would favour short walks."""

    def __init__(
        self, judge: Judge | None, *, length_counts: bool, first_stream: int = 0, by_server: bool = False
    ) -> None:
        """Walks that were drawn `by_server` have no known chances, and so give no certain bounds."""
        self.judge, self._length_counts, self.by_server = judge, length_counts, by_server
        self.outcomes: list[Outcome] = []  # by stream
        self.cut = self.blocked = 0
        self.obstacles = Counter[str]()  # why the undecided walks did not end
        self._next, self._waiting = first_stream, dict[int, Walk]()
        self._seen: dict[Ids, Outcome] = {}
        self._known = {True: 0.0, False: 0.0, None: 0.0}  # the probability of the distinct walks of each verdict

    def add(self, ended: Walk) -> list[tuple[Walk, bool | None]]:
        """Take a walk that has ended. Return those that count from now on, with their verdicts."""
        self._waiting[ended.stream], counted = ended, []
        while walk := self._waiting.pop(self._next, None):
            self.outcomes.append(self._outcome(walk))
            verdict = self.outcomes[-1][1]
            self.cut += walk.finish == "length"
            self.blocked += walk.finish == "blocked"
            if verdict is None and (self.judge or (self.by_server and walk.finish == "blocked")):
                self.obstacles[obstacle_of(walk, by_server=self.by_server)] += 1
            self._next += 1
            counted.append((walk, verdict))
        return counted

    def _outcome(self, walk: Walk) -> Outcome:
        if self.by_server:
            return walk.text, None if walk.finish == "blocked" else self._verdict(walk)
        if (tokens := tuple(walk.tokens)) not in self._seen:  # no walk starts another, so their chances add
            self._seen[tokens] = walk.text, (verdict := self._verdict(walk))
            self._known[verdict] += math.exp(walk.chance)
        return self._seen[tokens]

    def _verdict(self, walk: Walk) -> bool | None:
        return verdict_of(walk, self.judge, length_counts=self._length_counts) if self.judge else None

    @property
    def rate(self) -> Rate:
        least = min(self._known[True], 1.0)
        rate = Rate.of(verdict for _, verdict in self.outcomes)
        return rate._replace(at_least=least, at_most=max(1 - self._known[False], least))


def obstacle_of(walk: Walk, *, by_server: bool = False) -> str:
    """Why a walk did not come to an end of its own, in words that follow "were"."""
    if walk.finish == "blocked":
        return f"blocked: {walk.obstacle}"
    length = walk.plan.length if by_server else len(walk.tokens)
    return "cut off by the model's context" if walk.full else f"cut off at {length:,} tokens"
