"""How the pass rate of some cases changed, from all that is known: certain bounds, weights, pairs and counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist, fmean, harmonic_mean
from typing import NamedTuple

from tokenwalk.engine.stats.paired import FALSE_ALARMS, POWER, Pairs, total
from tokenwalk.engine.stats.rates import ROUNDING, Z_95, Rate, pooled
from tokenwalk.engine.stats.uncertainty import Uncertainty
from tokenwalk.engine.stats.unpaired import Samples

# Standard deviations at which a fall is ruled out. A one-sided 95% would be 1.645, but with few walks that lets a
# true fall through up to 8% of the time.
_RULED_OUT = 1.85
_ALIKE = 0.005  # weighed rates that are closer than this do not speak against walks that are all the same
_FAR_SHARPER = 2.5  # times
_SPARE = 1.15  # times the walks that the normal approximation asks for, since the exact tests are stricter
# The risk that the weighed rates give a false verdict on a whole, in each direction. The tests of the counts keep all
# of their own risk, and seldom use it up; the simulations measure the two together.
WEIGHED_RISK = FALSE_ALARMS / 20


class CaseChange(NamedTuple):
    before: Rate
    after: Rate
    pairs: Pairs | None = None  # None if the walks share no noise
    is_unchanged: bool = False  # the same model drew from the same ids under the same sampler


@dataclass(frozen=True)
class Change:
    """The change in the mean rate of one case or many. Cases that are known to be unchanged add exactly 0."""

    cases: Sequence[CaseChange]
    weighed_risk: float = WEIGHED_RISK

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

    @cached_property
    def uncertainty(self) -> Uncertainty:
        def of_case(case: CaseChange) -> Uncertainty:
            if case.is_unchanged:
                return Uncertainty()
            return Uncertainty.of_change(case.before.uncertainty, case.after.uncertainty)

        return Uncertainty.of_mean(list(map(of_case, self.cases)))

    @cached_property
    def is_weighed(self) -> bool:
        return any(case.before.is_weighed or case.after.is_weighed for case in self._changed)

    def interval(self, deviations: float = Z_95) -> tuple[float, float]:
        """The narrowest that any evidence gives."""
        if self.is_certain:
            return self.estimate, self.estimate
        intervals = [self._counted_interval(test, deviations) for test in self._tests]
        if self.is_weighed:
            intervals.append(self.uncertainty.interval(self.estimate, deviations))
        if self.is_weighed and len(self.cases) == 1:
            intervals.append(self._from_own_intervals(deviations))
        low, high = min(intervals, key=lambda ends: ends[1] - ends[0])
        return min(max(low, self.bounds[0]), self.estimate), max(min(high, self.bounds[1]), self.estimate)

    def _from_own_intervals(self, deviations: float) -> tuple[float, float]:
        """For one case, Newcombe's method on the two rates' exact intervals. With few walks it is the narrowest."""
        before, after = self.cases[0].before, self.cases[0].after
        (before_down, before_up), (after_down, after_up) = before.arms, after.arms
        scale = max(deviations / Z_95, (deviations / Z_95) ** 2)
        return (
            self.estimate - scale * math.hypot(after_down, before_up) - self.uncertainty.below,
            self.estimate + scale * math.hypot(after_up, before_down) + self.uncertainty.above,
        )

    def _counted_interval(self, test: Pairs | Samples, deviations: float) -> tuple[float, float]:
        """The interval from the listed walks, widened for the model's noise."""
        low, high = (self._weight * end for end in test.interval(deviations))
        half = (high - low) / 2
        more = math.hypot(half, self.uncertainty.noise_at(deviations)) - half
        return low - more, high + more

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
        leaning = "better" if self.estimate > 0 else "worse"
        if self._weights_show() or (self.counts_show(level) and not self._weights_tell_more()):
            return leaning
        weights_agree = not self.is_weighed or abs(self.estimate) < _ALIKE
        return "same" if weights_agree and self._tests[0].verdict(level) == "same" else "undecided"

    def is_shown_by_walks_alone(self, level: float) -> bool:
        least, most = self.bounds
        is_settled = least > ROUNDING or most < -ROUNDING or self._weights_show()
        return not is_settled and self.verdict(level) in ("better", "worse")

    def interval_at(self, level: float) -> tuple[float, float]:
        """The 95% interval that goes with the verdict. If the listed walks gave that, they set the end nearer to 0."""
        low, high = self.interval()
        if not (self.is_weighed and self.is_shown_by_walks_alone(level)):
            return low, high
        counted = [self._counted_interval(test, Z_95) for test in self._tests]
        if self.estimate > 0:
            return min(max(low, *(least for least, _ in counted)), self.estimate), high
        return low, max(min(high, *(most for _, most in counted)), self.estimate)

    def _weights_show(self) -> bool:
        low, high = self.uncertainty.interval(self.estimate, _deviations(self.weighed_risk))
        return self.is_weighed and (low > ROUNDING or high < -ROUNDING)

    def _weights_tell_more(self) -> bool:
        """Whether the weighed rates are so much sharper that a verdict from the listed walks alone is their luck."""
        low, high = self.uncertainty.interval(self.estimate, Z_95)
        counted = (self._counted_interval(test, Z_95) for test in self._tests)
        return self.is_weighed and all(_FAR_SHARPER * (high - low) < most - least for least, most in counted)

    def counts_show(self, level: float) -> bool:
        """Whether the listed walks alone show the change, beyond the model's noise."""
        if not self._changed or abs(self.estimate) < self.uncertainty.noise_at(_deviations(level)):
            return False
        leaning = "better" if self.estimate > 0 else "worse"
        for test in self._tests:
            low, high = self._counted_interval(test, _deviations(level))
            if test.verdict(level) == leaning and not (self.uncertainty.noise and low <= 0 <= high):
                return True
        return False

    def walks_for_verdict(self, level: float) -> int | None:
        """Roughly how many walks for each case would show a change of this size, if any number would."""
        if self.uncertainty.noise and self.uncertainty.noise >= abs(self.estimate):
            return None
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
        return self.uncertainty.undecided

    def walks_for_gate(self, tolerance: float, level: float) -> int | None:
        """How many walks for each case, on both sides, either show a fall of the tolerance or rule out twice that.

        It holds whatever the true change is. None means that the undecided walks, or the model's noise, leave no room.
        """
        counted = [case for case in self._changed if not (case.before.is_certain and case.after.is_certain)]
        room = 2 * tolerance - self.hidden_fall - self.uncertainty.noise
        if room < tolerance / 2 or not room or not counted:
            return None
        sides = [case.before for case in counted], [case.after for case in counted]
        variance = sum(_largest_variance(pooled(side)) for side in sides)
        error = room / (_RULED_OUT + _deviations(level))
        needed = _SPARE * variance * len(counted) / (len(self.cases) * error) ** 2
        return _rounded_up(max(needed, 1.5 * min(rate.n for side in sides for rate in side)))


def detectable_fall(rates: Sequence[Rate]) -> float:
    """The least fall from these rates that another run of the same size would show, four times in five."""
    counted = [rate for rate in rates if not rate.is_certain]
    if not counted:
        return 0.0
    count, deviations = pooled(counted), _deviations(FALSE_ALARMS / 4) + POWER

    def is_shown(fall: float) -> bool:
        variance = fmean(share * (1 - share) for share in (count.share, max(count.share - fall, 0)))
        return fall >= deviations * math.sqrt(2 * variance / count.n) + count.undecided / count.n

    falls = (step / 200 for step in range(1, int(200 * count.share) + 1))
    by_count = next(filter(is_shown, falls), math.inf) * len(counted) / len(rates)
    repeated = Change([CaseChange(rate, rate) for rate in rates])
    if not repeated.is_weighed:
        return by_count
    by_weight = repeated.uncertainty.interval(0, _deviations(WEIGHED_RISK) + POWER)[1]
    by_weight = by_weight if by_weight <= fmean(rate.estimate for rate in rates) else math.inf
    return min(by_weight, by_count + repeated.uncertainty.noise)


def _deviations(risk: float) -> float:
    return NormalDist().inv_cdf(1 - risk)


def _largest_variance(rate: Rate) -> float:
    """The variance of one walk, at the rate in the interval that is nearest to a half."""
    low, high = rate.interval
    share = min(max(low, 0.5), high)
    return share * (1 - share)


def _rounded_up(walks: float) -> int:
    """Round up to two significant figures."""
    unit = int(10 ** max(math.floor(math.log10(walks)) - 1, 0))
    return math.ceil(walks / unit) * unit
