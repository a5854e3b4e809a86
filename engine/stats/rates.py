"""The share of walks that pass, with its interval, and how both are put in words."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

Z_95 = 1.959963984540054  # standard deviations that hold 95%


class Rate(NamedTuple):
    matched: int
    n: int
    undecided: int = 0
    at_least: float = 0.0  # bounds on the true share that need no statistics
    at_most: float = 1.0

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
    def estimate(self) -> float:
        """The share, moved inside the certain bounds."""
        return self._bounded(self.share)

    def _bounded(self, share: float) -> float:
        return min(max(share, self.at_least), self.at_most)

    def __str__(self) -> str:
        if self.undecided == self.n:
            return "undecided"
        low, high = (percent(self._bounded(end)) for end in self.interval)
        if self.undecided:
            most = self._bounded((self.n - self.failed) / self.n)
            return f"{percent(self.estimate)} to {percent(most)} ({low[:-1]}-{high})"
        return f"{percent(self.estimate)} ({low[:-1]}-{high})"

    @property
    def bounds(self) -> str:
        """The certain bounds, rounded outward."""
        return f"{math.floor(100 * self.at_least + 1e-4)}% to {math.ceil(100 * self.at_most - 1e-4)}%"


def _wilson(matched: int, n: int) -> tuple[float, float]:
    if not n:
        return 0.0, 1.0
    centre = (matched + Z_95**2 / 2) / (n + Z_95**2)
    reach = Z_95 * math.sqrt(matched * (n - matched) / n + Z_95**2 / 4) / (n + Z_95**2)
    return centre - reach if matched else 0.0, centre + reach if matched < n else 1.0


def percent(share: float) -> str:
    """The share in whole points, but never rounded to all or to none."""
    return "<1%" if 1e-6 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-6 else f"{share:.0%}"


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
