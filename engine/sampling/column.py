"""A distribution between two stages. Only its survivors are held, so a stage after a cut has little to do."""

from functools import cached_property, lru_cache

import numpy as np

from tokenwalk.engine.distribution import BITS, Floats, Tokens
from tokenwalk.engine.sampling.stages import entropy, log_softmax


@lru_cache(maxsize=4)
def _every_token(size: int) -> Tokens:
    return np.arange(size)


class Column:
    """The tokens that are left after one stage, in order of id, and their logits."""

    def __init__(self, stage: str, title: str, size: int, values: Floats, tokens: Tokens | None = None) -> None:
        self.stage, self.title, self.size = stage, title, size
        self.tokens, self.values = _every_token(size) if tokens is None else tokens, values
        if values.min(initial=0) == -np.inf:
            alive = np.flatnonzero(values > -np.inf)
            self.tokens, self.values = self.tokens[alive], values[alive]
        self.kept = len(self.tokens)

    def _by_id(self, values: Floats) -> Floats:
        if self.kept == self.size:
            return values
        spread = np.full(self.size, -np.inf)
        spread[self.tokens] = values
        return spread

    @cached_property
    def logits(self) -> Floats:  # [vocabulary]
        return self._by_id(self.values)

    @cached_property
    def logprobs(self) -> Floats:  # [vocabulary]
        return self._by_id(log_softmax(self.values) if self.kept else self.values)

    def __contains__(self, token: int) -> bool:
        index = self.tokens.searchsorted(token)
        return bool(index < self.kept and self.tokens[index] == token)

    def logprob(self, token: int) -> float:
        return float(self.logprobs[token])

    @cached_property
    def peak(self) -> float:
        """The largest logprob, which bars are drawn against."""
        return float(self.logprobs.max()) if self.kept else 0.0

    @cached_property
    def entropy(self) -> float:
        return entropy(self.values) / BITS if self.kept else 0.0
