"""Judging the walks of one case as they end, and counting them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tokenwalk.engine.checks.judge import Judge
from tokenwalk.engine.checks.rule import UNDECIDED, Verdict
from tokenwalk.engine.counting.outcomes import LikeliestFailure, Outcome
from tokenwalk.engine.counting.records import Ending, StopReason, WalkRecord
from tokenwalk.engine.inference.walks import Walk
from tokenwalk.engine.stats.rates import Rate


def verdict_of(walk: Walk, judge: Judge, *, length_counts: bool) -> bool | None:
    """Judge a walk that has ended, as a count does."""
    return _judged(walk.text, Ending.of(walk), judge, length_counts).passes


def verdicts_of(walks: Sequence[Walk], judge: Judge, *, length_counts: bool) -> list[bool | None]:
    """Judge walks as a count does. One that has not ended gets a verdict only if no more text could change it."""
    going = iter(judge.many([walk.text for walk in walks if not walk.finish], ended=False))
    return [verdict_of(walk, judge, length_counts=length_counts) if walk.finish else next(going) for walk in walks]


def _judged(text: str, ending: Ending, judge: Judge, length_counts: bool) -> Verdict:
    return judge.verdict(text, ended=ending.is_final(length_counts=length_counts), cut=ending.is_cut)


def obstacle_of(walk: Walk) -> StopReason:
    return StopReason.of(Ending.of(walk), len(walk.tokens), walk.obstacle or "")


class Tally:
    """Counts a walk only once all earlier ones have ended, or a count taken midway would favour short walks."""

    def __init__(self, judge: Judge | None, *, length_counts: bool, by_server: bool = False) -> None:
        self._judge, self._length_counts, self._by_server = judge, length_counts, by_server
        self.walks: dict[int, WalkRecord] = {}  # by number, from 0; also those that do not count yet
        self.verdicts: list[Verdict] = []  # of those that count
        self._distinct: dict[WalkRecord, Verdict] = {}
        self._by_path: dict[str, WalkRecord] = {}

    def add(self, number: int, walk: WalkRecord) -> range:
        """Take a walk that has ended. Return the numbers of the walks that count from now on."""
        self.walks[number] = self._by_path.setdefault(walk.path, walk) if walk.path else walk
        first = len(self.verdicts)
        while (due := self.walks.get(len(self.verdicts))) is not None:
            if due not in self._distinct:
                self._distinct[due] = self._verdict(due)
            self.verdicts.append(self._distinct[due])
        return range(first, len(self.verdicts))

    def _verdict(self, walk: WalkRecord) -> Verdict:
        if self._judge is None or (self._by_server and walk.ending.is_blocked):
            return UNDECIDED
        return _judged(walk.text, walk.ending, self._judge, self._length_counts)

    @property
    def rate(self) -> Rate:
        """No walk is the start of another, so the chances of the distinct ones add up to certain bounds."""
        chances = self._chances()
        passing, failing = (math.fsum(p for (_, passes), p in chances.items() if passes is v) for v in (True, False))
        least = min(passing, 1.0)
        return Rate.of(each.passes for each in self.verdicts)._replace(at_least=least, at_most=max(1 - failing, least))

    def _chances(self) -> Mapping[tuple[str, bool | None], float]:
        chances: dict[tuple[str, bool | None], float] = {}
        for walk, verdict in self._distinct.items():
            if walk.logprob is not None:
                key = walk.text, verdict.passes
                chances[key] = chances.get(key, 0.0) + math.exp(walk.logprob)
        return chances

    def trial_fields(self) -> dict[str, Any]:
        """The fields of a `Trial` that come from its walks."""
        walks = {number: self.walks[number] for number in range(len(self.verdicts))}
        judged = [(walk.text, verdict) for walk, verdict in zip(walks.values(), self.verdicts, strict=True)]
        commonest = Counter(judged).most_common()
        places = {each: index for index, (each, _) in enumerate(commonest)}
        failures = [LikeliestFailure(text, p) for (text, passes), p in self._chances().items() if passes is False]
        return {
            "outcomes": tuple(Outcome.of(text, verdict, count) for (text, verdict), count in commonest),
            "streams": tuple(map(places.__getitem__, judged)),
            "rate": self.rate if self._judge else None,
            "likeliest_failure": max(failures, key=lambda each: each.chance, default=None),
            "_walks": walks,
        }
