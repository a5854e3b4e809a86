"""Whether a change helped, where walks are not paired: Fisher's exact test, with the cases as its strata."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import NormalDist

import numpy as np

from tokenwalk.engine.distribution import Floats
from tokenwalk.engine.stats.paired import POWER
from tokenwalk.engine.stats.rates import Z_95, Rate, pooled, spread_of

_NEGLIGIBLE = 1e-30  # a probability far below any level


@dataclass(frozen=True)
class Samples:
    cases: Sequence[tuple[Rate, Rate]]  # before and after

    @cached_property
    def _pooled(self) -> tuple[Rate, Rate]:
        return pooled([before for before, _ in self.cases]), pooled([after for _, after in self.cases])

    @property
    def change(self) -> float:
        before, after = self._pooled
        return after.share - before.share

    def interval(self, deviations: float = Z_95) -> tuple[float, float]:
        """Newcombe's interval, stretched over both ways that the undecided walks could have gone."""
        before, after = (spread_of(side, deviations) for side in zip(*self.cases, strict=True))
        return (
            after.least - before.most - math.hypot(after.down, before.up),
            after.most - before.least + math.hypot(after.up, before.down),
        )

    @property
    def least_p(self) -> float:
        """The least p-value that one case's test could give, for as many passes as it has in all."""
        before, after = self._pooled
        passes = {before.matched + after.matched + undecided for undecided in (before.undecided, after.undecided)}
        return min(float(_passes_in(after.n, before.n, each)[1][end]) for each in passes for end in (0, -1))

    def verdict(self, level: float) -> str:
        """`level` is for each direction. An undecided walk is taken to have gone against the verdict."""
        if self.change > 0 and exact_test([(after, before) for before, after in self.cases]) <= level:
            return "better"
        if self.change < 0 and exact_test(self.cases) <= level:
            return "worse"
        return "undecided"

    def growth_needed(self, level: float) -> float | None:
        """Roughly how many times as many walks would settle a change of this size, if any number would."""
        cases = self.cases if self.change < 0 else [(after, before) for before, after in self.cases]
        lead = variance = 0.0
        for ahead, behind in cases:
            passes = behind.matched + behind.undecided
            lead += ahead.share - passes / behind.n
            share = (ahead.matched + passes) / (ahead.n + behind.n)
            variance += share * (1 - share) * (1 / ahead.n + 1 / behind.n)
        if lead <= 1e-9:
            return None
        return max((NormalDist().inv_cdf(1 - level) + POWER) ** 2 * variance / lead**2, 1.5)


def exact_test(cases: Sequence[tuple[Rate, Rate]]) -> float:
    """The chance that the first sides get so many passes, if each case's passes fall on its walks at random.

    The first side's undecided walks count as failures, and the second's as passes.
    """
    fewest, chances = 0, np.ones(1)  # of each total, from the fewest on
    for ahead, behind in cases:
        least, its = _passes_in(ahead.n, behind.n, ahead.matched + behind.matched + behind.undecided)
        chances = np.convolve(chances, its)
        kept = np.flatnonzero(chances > _NEGLIGIBLE)
        fewest, chances = fewest + least + int(kept[0]), chances[kept[0] : kept[-1] + 1]
    return min(float(chances[max(sum(ahead.matched for ahead, _ in cases) - fewest, 0) :].sum()), 1.0)


@lru_cache(maxsize=1024)
def _passes_in(n: int, others: int, passes: int) -> tuple[int, Floats]:
    """Return the fewest passes that `n` of the walks can have, and the chance of each number from there on."""
    counts = range(max(0, passes - others), min(n, passes) + 1)
    ways = [_log_choose(n, count) + _log_choose(others, passes - count) for count in counts]
    return counts.start, np.exp(np.array(ways) - _log_choose(n + others, passes))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
