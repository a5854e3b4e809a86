"""How the pass rate of some cases changed, from all that is known: certain bounds, pairs of walks and counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist, fmean, harmonic_mean
from typing import NamedTuple

from tokenwalk.engine.stats.paired import FALSE_ALARMS, POWER, Pairs, total
from tokenwalk.engine.stats.rates import ROUNDING, Z_95, Rate, pooled
from tokenwalk.engine.stats.unpaired import Samples

# Standard deviations at which a fall is ruled out. A one-sided 95% would be 1.645, but with few walks that lets a
# true fall through up to 8% of the time.
_RULED_OUT = 1.85
_SPARE = 1.15  # times the walks that the normal approximation asks for, since the exact tests are stricter


class CaseChange(NamedTuple):
    before: Rate
    after: Rate
    pairs: Pairs | None = None  # None if the walks share no noise
    is_unchanged: bool = False  # the same model drew from the same ids under the same sampler


@dataclass(frozen=True)
class Change:
    """The change in the mean rate of one case or many. Cases that are known to be unchanged add exactly 0."""

    cases: Sequence[CaseChange]

    @cached_property
    def _changed(self) -> list[CaseChange]:
        return [case for case in self.cases if not case.is_unchanged]

    @property
    def _weight(self) -> float:
        return len(self._changed) / len(self.cases)

    @cached_property
    def pairs(self) -> Pairs | None:
        if any(case.pairs is None for case in self.cases):
            return None
        return total([Pairs(), *(case.pairs for case in self._changed if case.pairs)])

    @cached_property
    def _samples(self) -> Samples:
        return Samples([(case.before, case.after) for case in self._changed])

    @cached_property
    def _tests(self) -> list[Pairs | Samples]:
        """Pairs tell most, but leave out the walks that only one side has."""
        if self.pairs is None:
            return [self._samples]
        all_paired = all(case.before.n == case.after.n for case in self._changed)
        return [self.pairs] if all_paired else [self.pairs, self._samples]

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """What the change must lie between, with no statistics."""
        least = math.fsum(case.after.at_least - case.before.at_most for case in self._changed)
        most = math.fsum(case.after.at_most - case.before.at_least for case in self._changed)
        return least / len(self.cases), most / len(self.cases)

    @property
    def is_certain(self) -> bool:
        return all(case.before.is_certain and case.after.is_certain for case in self._changed)

    @cached_property
    def estimate(self) -> float:
        return math.fsum(case.after.estimate - case.before.estimate for case in self._changed) / len(self.cases)

    def interval(self, deviations: float = Z_95) -> tuple[float, float]:
        if self.is_certain:
            return self.estimate, self.estimate
        low, high = min((test.interval(deviations) for test in self._tests), key=lambda ends: ends[1] - ends[0])
        low, high = max(self._weight * low, self.bounds[0]), min(self._weight * high, self.bounds[1])
        return min(low, self.estimate), max(high, self.estimate)

    @property
    def least_p(self) -> float:
        """The least p-value that the test of this one case could give."""
        return 1.0 if self.is_certain else min(test.least_p for test in self._tests)

    def verdict(self, level: float) -> str:
        """One of "better", "worse", "same" and "undecided". `level` is the risk of a false one in each direction."""
        least, most = self.bounds
        if least > ROUNDING or most < -ROUNDING:
            return "better" if least > 0 else "worse"
        if self.is_certain:
            return "same"
        found = [test.verdict(level) for test in self._tests]
        if (leaning := "better" if self.estimate > 0 else "worse") in found:
            return leaning
        return "same" if found[0] == "same" else "undecided"

    def walks_for_verdict(self, level: float) -> int | None:
        """Roughly how many walks for each case would show a change of this size, if any number would."""
        growth = self._tests[0].growth_needed(level)
        sizes = self._changed[0].before.n, self._changed[0].after.n
        return None if growth is None else _rounded_up(growth * (min(sizes) if self.pairs else harmonic_mean(sizes)))

    @property
    def largest_fall(self) -> float:
        """The largest fall that is not ruled out."""
        return -self.interval(_RULED_OUT)[0]

    @property
    def hidden_fall(self) -> float:
        """How much of a fall the undecided walks could hide, however many walks were drawn."""
        hidden = (case.before.undecided / case.before.n + case.after.undecided / case.after.n for case in self._changed)
        return math.fsum(hidden) / len(self.cases)

    def walks_for_gate(self, tolerance: float, level: float) -> int | None:
        """How many walks for each case, on both sides, either show a fall of the tolerance or rule out twice that.

        It holds whatever the true change is. None means that the undecided walks leave no room.
        """
        counted = [case for case in self._changed if not (case.before.is_certain and case.after.is_certain)]
        if (room := 2 * tolerance - self.hidden_fall) < tolerance / 2 or not room or not counted:
            return None
        sides = [case.before for case in counted], [case.after for case in counted]
        variance = sum(_largest_variance(pooled(side)) for side in sides)
        error = room / (_RULED_OUT + NormalDist().inv_cdf(1 - level))
        needed = _SPARE * variance * len(counted) / (len(self.cases) * error) ** 2
        return _rounded_up(max(needed, 1.5 * min(rate.n for side in sides for rate in side)))


def detectable_fall(rates: Sequence[Rate]) -> float:
    """The least fall from these rates that another run of the same size would show, four times in five."""
    counted = [rate for rate in rates if not rate.is_certain]
    if not counted:
        return 0.0
    count, deviations = pooled(counted), NormalDist().inv_cdf(1 - FALSE_ALARMS / 4) + POWER

    def is_shown(fall: float) -> bool:
        variance = fmean(share * (1 - share) for share in (count.share, max(count.share - fall, 0)))
        return fall >= deviations * math.sqrt(2 * variance / count.n) + count.undecided / count.n

    falls = (step / 200 for step in range(1, int(200 * count.share) + 1))
    return next(filter(is_shown, falls), math.inf) * len(counted) / len(rates)


def _largest_variance(rate: Rate) -> float:
    """The variance of one walk, at the rate in the interval that is nearest to a half."""
    low, high = rate.interval
    share = min(max(low, 0.5), high)
    return share * (1 - share)


def _rounded_up(walks: float) -> int:
    """Round up to two significant figures."""
    unit = int(10 ** max(math.floor(math.log10(walks)) - 1, 0))
    return math.ceil(walks / unit) * unit
