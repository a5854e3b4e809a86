"""How far one model has drifted from another at one token of a text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import BITS, Distribution, Floats, kl_bits, probability_bounds

_ROUNDING = 1e-6  # of a probability that is found as 1 less a sum of 32-bit figures


class Divergence(NamedTuple):
    """KL(A‖B). Where a server lists only its top tokens it is not `exact`, and `bits` is the least that it can be."""

    bits: float
    exact: bool = True

    def __str__(self) -> str:
        if self.bits == math.inf:
            return "infinite"
        figure = f"{self.bits:.3f}" if self.bits >= 0.01 or not self.bits else f"{self.bits:.2g}"
        return f"{figure} bits" if self.exact else f"at least {figure} bits"


class Shift(NamedTuple):
    """One token of a text under both models. None is unknown."""

    token: int
    logprob_a: float | None
    logprob_b: float | None
    top_a: int | None
    top_b: int | None
    divergence: Divergence


def shift(a: Distribution, b: Distribution, token: int) -> Shift:
    return Shift(token, a.logprob(token), b.logprob(token), _top(a), _top(b), divergence(a, b))


def _top(distribution: Distribution) -> int | None:
    return int(distribution.logits.argmax()) if distribution.seen and not distribution.borrowed else None


def divergence(a: Distribution, b: Distribution) -> Divergence:
    exact = kl_bits(a, b)
    return Divergence(_least_kl_bits(a, b), exact=False) if exact is None else Divergence(exact)


def _least_kl_bits(a: Distribution, b: Distribution) -> float:
    """A lower bound on KL(A‖B), from what the two lists tell.

    KL is the sum over all tokens of p·log(p/q) − p + q, and no such term is negative. A token that either side hides
    adds at least its term for the closest p and q that it can have. All those tokens together add at least the term
    of their summed probabilities, which are known. The bound takes the larger of the two.
    """
    if _top(a) is None or _top(b) is None:
        return 0.0
    (low_a, high_a), (low_b, high_b) = probability_bounds(a), probability_bounds(b)
    known = (low_a == high_a) & (low_b == high_b) & (low_b > 0)
    p = np.clip(low_b, low_a, high_a)[~known]
    q = np.clip(p, low_b[~known], high_b[~known])
    rest_a, rest_b = (np.array([max(1 - low[known].sum(), 0)]) for low in (low_a, low_b))
    one_by_one = _terms(p, np.where(q < p, np.minimum(q + _ROUNDING, p), q))
    together = _terms(rest_a, np.maximum(rest_b, np.minimum(rest_a, _ROUNDING)))
    return max(_terms(low_a[known], low_b[known]) + max(one_by_one, together), 0.0) / BITS


def _terms(p: Floats, q: Floats) -> float:
    """The sum of p·log(p/q) − p + q, in nats."""
    possible = p > 0
    return float((p[possible] * np.log(p[possible] / q[possible])).sum() - p.sum() + q.sum())


def mean_divergence(shifts: Sequence[Shift]) -> Divergence | None:
    if not shifts:
        return None
    bits = math.fsum(each.divergence.bits for each in shifts) / len(shifts)
    return Divergence(bits, all(each.divergence.exact for each in shifts))


def same_top(shifts: Sequence[Shift]) -> float | None:
    """The share of places where both models prefer one token, among those where both tell."""
    agree = [each.top_a == each.top_b for each in shifts if None not in (each.top_a, each.top_b)]
    return sum(agree) / len(agree) if agree else None


def first_difference(shifts: Sequence[Shift]) -> int | None:
    """The index of the first token at which B prefers another."""
    return next((index for index, each in enumerate(shifts) if each.top_b not in (None, each.token)), None)
