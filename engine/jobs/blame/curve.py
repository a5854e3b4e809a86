"""Estimating how a chance runs along a reply, from a few walks at each of several places.

The chance is taken to be level, but for a few steps. Neighbouring places between which there is no step pool their
walks. Every way of placing the steps is weighed by how well it explains the counts (a product partition model).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenwalk.engine.distribution import Floats

Counts = NDArray[np.intp]

_EXPECTED_STEPS = 2.0  # in a reply, before any walk is seen


class ChanceCurve(NamedTuple):
    chances: Floats  # [places]
    step_chances: Floats  # [places - 1]: the probability that there is a step between a place and the next

    @property
    def falls(self) -> Floats:
        return -np.diff(self.chances)


def estimate_curve(hits: Sequence[int], walks: Sequence[int], weights: Sequence[float]) -> ChanceCurve:
    """`weights` say how likely a step is in each gap between two places, relative to the other gaps."""
    count = len(hits)
    step = np.log(_EXPECTED_STEPS * np.maximum(weights, 1e-12) / max(sum(weights), 1e-6))  # [places - 1], as log odds
    pooled_hits, pooled_walks = _sums_of_runs(hits), _sums_of_runs(walks)  # [first place, last place]
    fit = _log_evidence(pooled_hits, pooled_walks)
    fit[np.tril_indices(count, -1)] = -np.inf

    # The log weight of all ways to divide the places before a run's first, and those after a run's last.
    before, after = np.zeros(count), np.zeros(count)
    for first in range(1, count):
        before[first] = step[first - 1] + np.logaddexp.reduce(before[:first] + fit[:first, first - 1])
    for last in reversed(range(count - 1)):
        after[last] = step[last] + np.logaddexp.reduce(fit[last + 1, last + 1 :] + after[last + 1 :])
    runs = np.exp(before[:, None] + fit + after - np.logaddexp.reduce(fit[0] + after))  # each run's probability

    levels = runs * (pooled_hits + 0.5) / (pooled_walks + 1)
    chances = np.array([levels[: place + 1, place:].sum() for place in range(count)])
    return ChanceCurve(chances, runs.sum(axis=0)[:-1])


def _sums_of_runs(counts: Sequence[int]) -> Counts:
    running = np.cumsum([0, *counts])
    sums: Counts = np.triu(running[None, 1:] - running[:-1, None])
    return sums


def _log_evidence(hits: Counts, walks: Counts) -> Floats:
    """The log of the probability of these counts under one unknown chance, which has Jeffreys's prior."""
    steps = np.arange(walks.max())
    rising_from_half, factorial = (np.cumsum([0.0, *np.log(steps + start)]) for start in (0.5, 1.0))
    evidence: Floats = rising_from_half[hits] + rising_from_half[walks - hits] - factorial[walks]
    return evidence
