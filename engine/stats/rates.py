"""The share of walks that pass, with its interval, and how both are put in words."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from tokenwalk.engine.stats.uncertainty import Uncertainty

Z_95 = 1.959963984540054  # standard deviations that hold 95%
ROUNDING = 1e-6  # two shares that are closer than this differ only by float32's rounding
_RARE = 0.005  # a share under this reads as one in so many
_UNSEEN = 1e-12  # a share under this may be nothing but the rounding of a sum
_SHARP = 0.02  # an interval narrower than this is given in tenths of a point


@dataclass(frozen=True)
class Estimate:
    """The best estimate of a true rate, and its interval."""

    estimate: float
    low: float
    high: float


class Rate(NamedTuple):
    matched: int
    n: int
    undecided: int = 0
    at_least: float = 0.0  # bounds on the true rate that need no statistics
    at_most: float = 1.0
    best: Estimate | None = None  # set where more is known than this count tells
    own_uncertainty: Uncertainty | None = None  # that of `best`, where the tree was weighed

    @classmethod
    def of(cls, verdicts: Iterable[bool | None]) -> "Rate":
        listed = list(verdicts)
        return cls(listed.count(True), len(listed), listed.count(None))

    @property
    def failed(self) -> int:
        return self.n - self.matched - self.undecided

    @property
    def share(self) -> float:
        return self.matched / self.n if self.n else 0.0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, stretched over both ways that the undecided walks could have gone."""
        return _wilson(self.matched, self.n)[0], _wilson(self.matched + self.undecided, self.n)[1]

    @property
    def is_certain(self) -> bool:
        return self.at_most - self.at_least < ROUNDING

    @property
    def chance(self) -> Estimate:
        """The one figure that is printed. Undecided walks do not pass in its estimate."""
        return self.best or Estimate(*map(self.bounded, (self.share, *self.interval)))

    @property
    def estimate(self) -> float:
        return self.chance.estimate

    @property
    def is_weighed(self) -> bool:
        return self.own_uncertainty is not None

    @property
    def uncertainty(self) -> Uncertainty:
        if self.own_uncertainty:
            return self.own_uncertainty
        room = self.at_most - self.at_least
        if not self.n:
            return Uncertainty(above=room)
        undecided = min(self.undecided / self.n, room)
        return replace(Uncertainty.of_walks(self.matched, self.n), sampled=room, above=undecided, undecided=undecided)

    @property
    def arms(self) -> tuple[float, float]:
        """How far the interval reaches down and up, apart from the weight that is undecided or unmeasured."""
        chance, own = self.chance, self.uncertainty
        return max(chance.estimate - own.below - chance.low, 0), max(chance.high - chance.estimate - own.above, 0)

    def bounded(self, share: float) -> float:
        return min(max(share, self.at_least), self.at_most)

    def __str__(self) -> str:
        chance, undecided = self.chance, self.uncertainty.undecided
        if self.undecided == self.n and not chance.estimate:
            return "undecided"
        if rare := self._as_rare():
            return rare
        spell = _tenths if self.is_weighed and chance.high - chance.low < _SHARP else percent
        estimate, low, high = map(spell, (chance.estimate, chance.low, chance.high))
        if self.is_certain:
            return f"exactly {estimate.replace('.0%', '%')}"
        most = spell(min(chance.estimate + undecided, chance.high) if self.is_weighed else self._hopeful_share)
        figure = estimate if most == estimate else f"{estimate} to {most}"
        return figure if low == high else f"{figure} ({low[:-1]}-{high})"

    @property
    def _hopeful_share(self) -> float:
        return self.bounded((self.n - self.failed) / self.n) if self.undecided else self.estimate

    def _as_rare(self) -> str | None:
        """The rate as "fails 1 in 40,000", if failing is rare, or the same for passing."""
        chance = self.chance
        if chance.estimate < 1 / 2:
            verb, share, least, most = "passes", chance.estimate, chance.low, chance.high
        else:
            verb, share, least, most = "fails", 1 - chance.estimate, 1 - chance.high, 1 - chance.low
        if share >= _RARE or most < _UNSEEN or self.uncertainty.undecided > max(share, most * (not share)) / 10:
            return None
        if share < _UNSEEN:
            return f"{verb} at most 1 in {_one_in(most)}" if most < _RARE else None
        if least < _UNSEEN:
            return f"{verb} 1 in {_one_in(share)} (at most 1 in {_one_in(most)})"
        often, seldom = _one_in(most), _one_in(least)
        return f"{verb} 1 in {_one_in(share)}" + (f" (1 in {often}-{seldom})" if often != seldom else "")


def pooled(rates: Sequence[Rate]) -> Rate:
    """The count of all these walks together."""
    return Rate(sum(rate.matched for rate in rates), sum(rate.n for rate in rates), sum(r.undecided for r in rates))


class Spread(NamedTuple):
    """How far the true mean of some rates can lie from what was counted."""

    least: float  # the mean if no undecided walk passes
    most: float  # and if all of them do
    down: float  # how far luck can have raised the first
    up: float  # and lowered the second


def spread_of(rates: Sequence[Rate], deviations: float = Z_95) -> Spread:
    """Each case weighs the same. Certain ones add no error; the others are pooled by their number of walks."""
    by_size = defaultdict[int, list[Rate]](list)
    least = most = math.fsum(rate.at_least for rate in rates if rate.is_certain) / len(rates)
    down = up = 0.0
    for rate in rates:
        if not rate.is_certain:
            by_size[rate.n].append(rate)
    for alike in by_size.values():
        count, weight = pooled(alike), len(alike) / len(rates)
        hopeful = count._replace(matched=count.matched + count.undecided)
        least, most = least + weight * count.share, most + weight * hopeful.share
        down = math.hypot(down, weight * (count.share - _wilson(count.matched, count.n, deviations)[0]))
        up = math.hypot(up, weight * (_wilson(hopeful.matched, count.n, deviations)[1] - hopeful.share))
    return Spread(least, most, down, up)


def mean_rate(rates: Sequence[Rate]) -> Rate:
    """The rate of a suite, from those of its cases."""
    at_least, at_most = fmean(rate.at_least for rate in rates), fmean(rate.at_most for rate in rates)
    estimate, uncertainty = fmean(rate.estimate for rate in rates), None
    if any(rate.best for rate in rates):
        uncertainty = Uncertainty.of_mean([rate.uncertainty for rate in rates])
        only = rates[0].chance
        low, high = uncertainty.interval(estimate, Z_95) if len(rates) > 1 else (only.low, only.high)
    else:
        spread = spread_of(rates)
        low, high = spread.least - spread.down, spread.most + spread.up
    if not any(rate.is_weighed for rate in rates):
        uncertainty = None
    best = Estimate(estimate, min(max(low, at_least), estimate), max(min(high, at_most), estimate))
    return pooled(rates)._replace(at_least=at_least, at_most=at_most, best=best, own_uncertainty=uncertainty)


def _wilson(matched: int, n: int, deviations: float = Z_95) -> tuple[float, float]:
    if not n:
        return 0.0, 1.0
    centre = (matched + deviations**2 / 2) / (n + deviations**2)
    reach = deviations * math.sqrt(matched * (n - matched) / n + deviations**2 / 4) / (n + deviations**2)
    return centre - reach if matched else 0.0, centre + reach if matched < n else 1.0


def percent(share: float) -> str:
    """The share in whole points, but never rounded to all or to none."""
    return "<1%" if 1e-6 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-6 else f"{share:.0%}"


def how_often(chance: float) -> str:
    """A chance above 0, in points or, if it is rare, as one in so many."""
    return percent(chance) if chance >= _RARE else f"1 in {_one_in(max(chance, 1e-300))}"


def _tenths(share: float) -> str:
    """The share in tenths of a point, but never rounded to all or to none."""
    if share < 1e-6 or share > 1 - 1e-6:
        return f"{share:.0%}"
    return "<0.1%" if share < 0.0005 else ">99.9%" if share >= 0.9995 else f"{share:.1%}"


def _one_in(share: float) -> str:
    """To two significant figures."""
    rounded = float(f"{1 / share:.2g}")
    return f"{rounded:,.15g}" if rounded < 1e13 else f"10^{round(math.log10(rounded))}"


def sign_test(toward: int, against: int) -> float:
    """The chance that fair coins fall at least `toward` times one way in `toward + against` throws."""
    throws = toward + against
    terms = (
        math.lgamma(throws + 1) - math.lgamma(k + 1) - math.lgamma(throws - k + 1) - throws * math.log(2)
        for k in range(toward, throws + 1)
    )
    return min(math.fsum(map(math.exp, terms)), 1.0)


def shared_level(level: float, throws: list[int]) -> float:
    """The level for each of several sign tests."""
    return level_among(level, [0.5**count for count in throws])


def level_among(level: float, least: list[float]) -> float:
    """The level for each of several tests, shared among those whose `least` p-value can reach it (Tarone's method)."""
    ordered, tests = sorted(least), 1
    while bisect_right(ordered, level / tests) > tests:
        tests += 1
    return level / tests
