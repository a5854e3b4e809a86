"""A rate of which part is summed exactly, while walks measure the rest."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import Floats
from tokenwalk.engine.stats.rates import Estimate, Rate
from tokenwalk.engine.stats.uncertainty import Uncertainty

_RISK = 0.05  # of a 95% interval
_MANY_WALKS = 1000  # from which sharing the risk between the two ends gains next to nothing
_STEPS = 40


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


def counted_exactly(count: Rate) -> Rate:
    """The count with an interval that holds its 95% for rare outcomes too, where Wilson's falls to 85%."""
    low, high = exact_interval(count.matched, count.n)[0], exact_interval(count.n - count.failed, count.n)[1]
    return count._replace(best=Estimate(*map(count.bounded, (count.share, low, high))))


def with_rounding(rate: Rate, nats: float) -> Rate:
    """Widen the interval and the bounds for the rounding of floats, which is given in log-odds."""

    def shifted(share: float, sign: int) -> float:
        scaled = share * math.exp(sign * nats)
        return scaled / (scaled + (1 - share))

    bounded = rate._replace(at_least=shifted(rate.at_least, -1), at_most=shifted(rate.at_most, 1))
    if (best := rate.best) is None:
        return bounded
    own, slack = rate.own_uncertainty, nats * best.estimate * (1 - best.estimate)
    low, high = min(shifted(best.low, -1), best.low), max(shifted(best.high, 1), best.high)
    return bounded._replace(
        at_least=min(bounded.at_least, low),
        at_most=max(bounded.at_most, high),
        best=Estimate(best.estimate, low, high),
        own_uncertainty=own and replace(own, below=own.below + slack, above=own.above + slack),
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
    """Blaker's interval, which covers 95% of the time or more for any number of walks and any true share."""
    return _least_share(passed, n), 1 - _least_share(n - passed, n)


def _least_share(passed: int, n: int) -> float:
    """The least share under which this count is not among the most extreme 5%, at either end."""
    if not passed:
        return 0.0
    counts = np.arange(n + 1)
    ways = np.append(0, np.cumsum(np.log((n - counts[:-1]) / counts[1:])))  # the log of n choose each count

    def chances(share: float) -> Floats:  # [count]
        logs: Floats = ways + counts * math.log(share) + (n - counts) * math.log1p(-share)
        return np.exp(logs)

    def share_with_tail(tail: float) -> float:
        low, high = 0.0, passed / n
        for _ in range(30):
            share = (low + high) / 2
            low, high = (share, high) if chances(share)[passed:].sum() < tail else (low, share)
        return low

    least = share_with_tail(_RISK / 2)  # Clopper and Pearson's end
    if n >= _MANY_WALKS:
        return least
    for share in np.linspace(least, share_with_tail(_RISK), _STEPS).tolist():
        its = chances(share)
        upper, lower_tails = its[passed:].sum(), np.cumsum(its)
        if upper + lower_tails[lower_tails <= upper].max(initial=0) > _RISK:
            break
        least = share
    return least
