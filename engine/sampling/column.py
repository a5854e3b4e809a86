"""A distribution between two stages. A stage after a cut works on the survivors alone, and has little to do."""

import math
from functools import cached_property, lru_cache

import numpy as np

from tokenwalk.engine.distribution import BITS, Floats, Tokens
from tokenwalk.engine.sampling.stages import entropy, log_softmax


@lru_cache(maxsize=4)
def _every_token(size: int) -> Tokens:
    return np.arange(size)


class Column:
    """What is left after one stage: as `logits` by id, or as the survivors' `tokens`, in order, and their `values`."""

    def __init__(self, stage: str, title: str, size: int, logits: Floats, of: Tokens | None = None) -> None:
        """`logits` are those `of` some tokens, or of all."""
        self.stage, self.title, self.size = stage, title, size
        self._given, self._of = logits, _every_token(size) if of is None else of
        self.kept = int(np.count_nonzero(logits > -np.inf))

    @cached_property
    def _alive(self) -> Tokens | slice:
        return slice(None) if self.kept == len(self._given) else np.flatnonzero(self._given > -np.inf)

    @cached_property
    def tokens(self) -> Tokens:
        return self._of[self._alive]

    @cached_property
    def values(self) -> Floats:
        return self._given[self._alive]

    def _by_id(self, values: Floats) -> Floats:
        if self.kept == self.size:
            return values
        spread = np.full(self.size, -np.inf)
        spread[self.tokens] = values
        return spread

    @cached_property
    def logits(self) -> Floats:  # [vocabulary]
        return self._given if len(self._given) == self.size else self._by_id(self.values)

    @cached_property
    def logprobs(self) -> Floats:  # [vocabulary]
        return self._by_id(log_softmax(self.values) if self.kept else self.values)

    def __contains__(self, token: int) -> bool:
        index = self._of.searchsorted(token)
        return bool(index < len(self._of) and self._of[index] == token and self._given[index] > -np.inf)

    def logprob(self, token: int) -> float:
        if token not in self:
            return -math.inf
        peak, log_total = self._scale
        return float(self._given[self._of.searchsorted(token)]) - peak - log_total

    @cached_property
    def _scale(self) -> tuple[float, float]:
        """The two amounts that `log_softmax` takes off each logit."""
        peak = float(self.values.max())
        return peak, math.log(np.exp(self.values - peak).sum())

    @cached_property
    def entropy(self) -> float:
        return entropy(self.values) / BITS if self.kept else 0.0
