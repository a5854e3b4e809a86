"""Whether a change helped: walks are paired by stream, and an exact test looks at the pairs whose outcome differs."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from tokenwalk.engine.stats.rates import Z_95, level_among, sign_test

Judged = tuple[str, bool | None]  # a text and its verdict, which is None if it is undecided or there is no check

FALSE_ALARMS = 0.05  # the chance of any verdict of better or worse, in a whole run, where nothing has changed
POWER = NormalDist().inv_cdf(0.8)  # for the estimate of how many walks would settle a comparison


class Pairs(NamedTuple):
    n: int = 0
    gained: int = 0
    lost: int = 0
    may_gain: int = 0  # pairs with an undecided walk that could have been gained
    may_lose: int = 0

    @classmethod
    def of(cls, before: Sequence[Judged], after: Sequence[Judged]) -> "Pairs":
        """Two undecided walks with one text do not differ."""
        pairs = [(a[1], b[1]) for a, b in zip(before, after, strict=False) if a != b]
        open_ = [pair for pair in pairs if None in pair]
        return cls(
            min(len(before), len(after)),
            pairs.count((False, True)),
            pairs.count((True, False)),
            sum(a is not True and b is not False for a, b in open_),
            sum(a is not False and b is not True for a, b in open_),
        )

    @property
    def differing(self) -> int:
        """At most this many pairs can count for a verdict or against it."""
        return self.gained + self.lost + max(self.may_gain, self.may_lose)

    @property
    def least_p(self) -> float:
        return 0.5**self.differing

    def interval(self, deviations: float = Z_95) -> tuple[float, float]:
        """Bonett and Price's interval, stretched over both ways that the undecided walks could have gone."""
        least, most = (self.gained, self.lost + self.may_lose), (self.gained + self.may_gain, self.lost)
        return max(self._end(*least, -deviations), -1.0), min(self._end(*most, deviations), 1.0)

    def _end(self, gained: int, lost: int, deviations: float) -> float:
        up, down = (gained + 1) / (self.n + 2), (lost + 1) / (self.n + 2)
        return up - down + deviations * math.sqrt((up + down - (up - down) ** 2) / (self.n + 2))

    def verdict(self, level: float) -> str:
        """`level` is for each direction. An undecided walk is taken to have gone against the verdict."""
        if not self.differing:
            return "same"
        if self.gained > self.lost and sign_test(self.gained, self.lost + self.may_lose) <= level:
            return "better"
        if self.lost > self.gained and sign_test(self.lost, self.gained + self.may_gain) <= level:
            return "worse"
        return "undecided"

    def growth_needed(self, level: float) -> float | None:
        """Roughly how many times as many walks would settle a change of this size, if any number would."""
        against = self.lost + self.may_lose if self.gained > self.lost else self.gained + self.may_gain
        toward = max(self.gained, self.lost)
        if toward <= against:
            return None
        deviations = NormalDist().inv_cdf(1 - level) + POWER
        return max(deviations**2 * (toward + against) / (toward - against) ** 2, 1.5)


def total(cases: Sequence[Pairs]) -> Pairs:
    return Pairs(*map(sum, zip(*cases, strict=True)))


def levels(least: list[float], comparisons: int) -> tuple[float, float]:
    """The level of each direction's test for the whole, and for one case. The whole and its cases share the risk.

    `least` has the least p-value that each case's test could give.
    """
    level = FALSE_ALARMS / 2 / comparisons
    if len(least) == 1:
        return level, level
    if min(least) > level / 2:  # no case can get a verdict from its test, so the whole has all the risk
        return level, level / 2
    return level / 2, level_among(level / 2, least)
