"""A rate of which part is summed exactly, while walks measure the rest."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.stats.rates import Estimate, Rate
from tokenwalk.engine.stats.uncertainty import Uncertainty

_TAIL = 0.025  # of a 95% interval, on each side


class TreeWeights(NamedTuple):
    """How the probability of all replies is divided. The four parts add up to 1."""

    passing: float = 0.0
    failing: float = 0.0
    undecided: float = 0.0  # replies that were cut off or blocked before the checks could judge them
    open: float = 1.0  # not looked at


class OpenSample(NamedTuple):
    """Walks that were drawn from the open weight alone."""

    passed: int = 0
    failed: int = 0
    undecided: int = 0
    abandoned: int = 0  # still going when the budget ran out


def weighed(count: Rate, weights: TreeWeights, sample: OpenSample) -> Rate:
    """The count with its best estimate: the passing weight, plus the open weight times the share of it that passes.

    Weight that no walk has measured stays inside the interval. The estimate takes it to be like the judged weight.
    """
    drawn, judged = sum(sample), weights.passing + weights.failing
    n, unknown = (drawn, sample.abandoned) if drawn else (1, 1)
    unit, guess = weights.open / n, weights.passing / judged if judged else 0.0
    least, most = exact_interval(sample.passed, n)[0], exact_interval(sample.passed + sample.undecided + unknown, n)[1]
    whole = sum(weights)  # 1 but for rounding, which must not turn "all" into 99.99…%
    estimate = count.bounded((weights.passing + weights.open * ((sample.passed + guess * unknown) / n)) / whole)
    low = count.bounded((weights.passing + weights.open * least) / whole)
    high = count.bounded((weights.passing + weights.undecided + weights.open * most) / whole)
    best = Estimate(estimate, min(low, estimate), max(high, estimate))
    undecided = weights.undecided + unit * sample.undecided
    uncertainty = replace(
        Uncertainty.of_walks(sample.passed, n, weights.open) if drawn else Uncertainty(),
        sampled=min(weights.open, count.at_most - count.at_least) if drawn else 0.0,
        below=min(unit * unknown * guess, best.estimate - count.at_least),
        above=min(undecided + unit * unknown * (1 - guess), count.at_most - best.estimate),
        undecided=undecided,
    )
    return count._replace(best=best, own_uncertainty=uncertainty)


def with_rounding(rate: Rate, nats: float) -> Rate:
    """Widen the interval and the bounds for the rounding of floats, which is given in log-odds."""

    def shifted(share: float, sign: int) -> float:
        scaled = share * math.exp(sign * nats)
        return scaled / (scaled + (1 - share))

    bounded = rate._replace(at_least=shifted(rate.at_least, -1), at_most=shifted(rate.at_most, 1))
    if (best := rate.best) is None:
        return bounded
    own, slack = rate.uncertainty, nats * best.estimate * (1 - best.estimate)
    low, high = min(shifted(best.low, -1), best.low), max(shifted(best.high, 1), best.high)
    return bounded._replace(
        at_least=min(bounded.at_least, low),
        at_most=max(bounded.at_most, high),
        best=Estimate(best.estimate, low, high),
        own_uncertainty=replace(own, below=own.below + slack, above=own.above + slack),
    )


def with_noise(rate: Rate, down: float, up: float) -> Rate:
    """Widen the interval for a model whose noise may move the rate so far each way. Nothing is certain there."""
    chance, own = rate.chance, rate.uncertainty
    low = max(chance.estimate - own.below - math.hypot(rate.arms[0], down), 0.0)
    high = min(chance.estimate + own.above + math.hypot(rate.arms[1], up), 1.0)
    best, uncertainty = Estimate(chance.estimate, low, high), replace(own, noise=max(down, up))
    return rate._replace(at_least=0.0, at_most=1.0, best=best, own_uncertainty=uncertainty)


@lru_cache(maxsize=4096)
def exact_interval(passed: int, n: int) -> tuple[float, float]:
    """Clopper and Pearson's interval. Unlike Wilson's, it covers 95% for a handful of walks and for rare outcomes."""
    return _least_share(passed, n), 1 - _least_share(n - passed, n)


def _least_share(passed: int, n: int) -> float:
    """The share under which so many walks pass, or more, only once in 40 times."""
    if not passed:
        return 0.0
    counts = np.arange(passed, n + 1)
    first = math.lgamma(n + 1) - math.lgamma(passed + 1) - math.lgamma(n - passed + 1)
    ways = first + np.append(0, np.cumsum(np.log((n - counts[:-1]) / counts[1:])))  # the log of n choose each count
    low, high = 0.0, passed / n
    for _ in range(30):
        share = (low + high) / 2
        tail = np.exp(ways + counts * math.log(share) + (n - counts) * math.log1p(-share)).sum()
        low, high = (share, high) if tail < _TAIL else (low, share)
    return low
