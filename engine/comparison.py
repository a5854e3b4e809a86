"""Two distributions over one vocabulary, side by side."""

from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import BITS, Distribution, largest
from tokenwalk.models.errors import InputError
from tokenwalk.models.model import Model


class Mover(NamedTuple):
    token: int
    logprob_a: float | None
    logprob_b: float | None
    change: float  # B's probability less A's


def check_comparable(a: Model, b: Model) -> None:
    if a.vocabulary.digest != b.vocabulary.digest:
        raise InputError(
            f"{a.identity.name} and {b.identity.name} have different vocabularies, so their tokens cannot be compared"
        )


def kl_bits(a: Distribution, b: Distribution) -> float | None:
    """KL(A‖B); unknown unless both are whole."""
    if a.unseen is not None or b.unseen is not None:
        return None
    logprobs = a.logprobs()
    return max(float((np.exp(logprobs) * (logprobs - b.logprobs())).sum()) / BITS, 0.0)


def movers(a: Distribution, b: Distribution, count: int, tokens: list[int] | None = None) -> list[Mover]:
    """These tokens, or those whose probability changes most. One that a server hides on one side counts there as 0."""
    change = np.exp(b.logprobs()) - np.exp(a.logprobs())
    known = np.flatnonzero(np.isfinite(a.logits) | np.isfinite(b.logits))
    tokens = tokens or known[largest(np.abs(change[known]), count)].tolist()
    return [Mover(token, a.logprob(token), b.logprob(token), float(change[token])) for token in tokens]
