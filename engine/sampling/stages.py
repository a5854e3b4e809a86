"""The sampler's stages. Each is a pure function from logits to logits; a removed token's logit is -inf.

A new stage is one function and one entry in `STAGES`. Its flag, control and saved form follow from the entry.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokenwalk.engine.distribution import Floats
from tokenwalk.engine.limits import Range

Counts = NDArray[np.intp]  # [vocabulary]: how often each token occurs in the text that a penalty looks at


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max()
    return shifted - math.log(np.exp(shifted[shifted > -np.inf]).sum())  # type: ignore[no-any-return]


def softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()  # type: ignore[no-any-return]


def logit_bias(logits: Floats, biases: Mapping[int, float]) -> Floats:
    """Add a fixed amount to the logits of chosen tokens."""
    biased = logits.copy()
    biased[list(biases)] += list(biases.values())
    return biased


def repetition_penalty(logits: Floats, penalty: float, counts: Counts) -> Floats:
    """Divide the positive logit of a token that has occurred, and multiply a negative one."""
    penalty = min(max(penalty, 1e-100), 1e100)  # beyond this nothing changes, and logits would overflow
    return np.where(counts > 0, np.where(logits > 0, logits / penalty, logits * penalty), logits)


def presence_penalty(logits: Floats, penalty: float, counts: Counts) -> Floats:
    """Subtract from the logit of each token that has occurred."""
    return logits - penalty * (counts > 0)


def frequency_penalty(logits: Floats, penalty: float, counts: Counts) -> Floats:
    """Subtract from a token's logit once for each time that it has occurred."""
    return logits - penalty * counts


def temperature(logits: Floats, heat: float) -> Floats:
    """Divide the logits. At 0, and where dividing could overflow, only the best token is left."""
    return top_k(logits, 1) if heat < 1e-30 else logits / heat


def top_k(logits: Floats, k: int) -> Floats:
    """Keep the k most likely tokens."""
    return _keep_best(logits, logits, k)


def top_p(logits: Floats, mass: float) -> Floats:
    """Keep the shortest run of most likely tokens whose probabilities sum to at least `mass`."""
    descending = np.sort(logits[logits > -np.inf])[::-1]
    return top_k(logits, _needed_for(softmax(descending), mass))


def min_p(logits: Floats, share: float) -> Floats:
    """Keep the tokens that are at least `share` as likely as the best one."""
    floor = logits.max() + math.log(share) - _ROUNDING
    return np.where(logits >= floor, logits, -np.inf)


def typical_p(logits: Floats, mass: float) -> Floats:
    """Top-p over tokens ordered by how near their surprisal is to the entropy."""
    alive = logits > -np.inf
    logprobs = log_softmax(logits[alive])
    probabilities = np.exp(logprobs)
    entropy = -(probabilities * logprobs).sum()
    nearness = np.full_like(logits, -np.inf)
    nearness[alive] = -np.abs(-logprobs - entropy)
    return _keep_best(logits, nearness, _needed_for(probabilities[np.argsort(-nearness[alive])], mass))


_ROUNDING = 1e-6  # float32 logits put a sum that is exactly on a boundary this far to either side


def _needed_for(probabilities: Floats, mass: float) -> int:
    """How many of the probabilities, from the first, sum to at least `mass`. Always one or more."""
    reached = np.searchsorted(np.cumsum(probabilities), mass - _ROUNDING * min(mass, 1 - mass))
    return min(int(reached) + 1, len(probabilities))


def _keep_best(logits: Floats, merit: Floats, count: int) -> Floats:
    """Keep exactly the `count` tokens of highest merit; ties go to the lower id."""
    alive = merit[merit > -np.inf]
    if count >= len(alive):
        return logits
    cut = alive.max() if count == 1 else np.partition(alive, -count)[-count]
    keep = merit > cut
    keep[np.flatnonzero(merit == cut)[: count - np.count_nonzero(keep)]] = True
    return np.where(keep, logits, -np.inf)


@dataclass(frozen=True)
class Stage:
    name: str  # also its flag
    apply: Callable[..., Floats]
    allowed: Range
    off: float
    notches: tuple[float, ...]  # the values that - and + step through
    help: str
    counts: bool = False  # whether `apply` also takes token counts


def _steps(low: float, high: float, step: float) -> tuple[float, ...]:
    return tuple(round(low + index * step, 6) for index in range(round((high - low) / step) + 1))


BIAS = "logit-bias"
_SHARE, _PENALTY = Range(0, 1), Range(-2, 2)
_TOP_KS = (*range(11), 15, 20, 30, 40, 50, 100, 200, 500, 1000, 5000)

# In the default order.
STAGES = {
    stage.name: stage
    for stage in (
        Stage(BIAS, logit_bias, Range(-100, 100), 0, (), "adds to chosen tokens' logits"),
        Stage(
            "repetition-penalty",
            repetition_penalty,
            Range(0, open_below=True),
            1,
            (*_steps(0.5, 0.9, 0.1), 0.95, *_steps(1, 1.1, 0.01), *_steps(1.15, 2, 0.05)),
            "scales down used tokens' logits",
            counts=True,
        ),
        Stage(
            "presence-penalty",
            presence_penalty,
            _PENALTY,
            0,
            _steps(-2, 2, 0.1),
            "lowers a used token's logit once",
            counts=True,
        ),
        Stage(
            "frequency-penalty",
            frequency_penalty,
            _PENALTY,
            0,
            _steps(-2, 2, 0.1),
            "lowers a logit once for each use",
            counts=True,
        ),
        Stage(
            "temperature",
            temperature,
            Range(0),
            1,
            (*_steps(0, 2, 0.1), 2.5, 3, 4, 5, 10),
            "below 1 sharpens, above flattens",
        ),
        Stage("top-k", top_k, Range(0, whole=True), 0, _TOP_KS, "keeps the k most likely tokens"),
        Stage("top-p", top_p, _SHARE, 1, _steps(0, 1, 0.05), "keeps the top ones that sum to p"),
        Stage(
            "min-p",
            min_p,
            _SHARE,
            0,
            (0, 0.01, 0.02, *_steps(0.05, 1, 0.05)),
            "cuts all below p times the best",
        ),
        Stage("typical-p", typical_p, _SHARE, 1, _steps(0, 1, 0.05), "top-p, most typical tokens first"),
    )
}
