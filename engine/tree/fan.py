"""The alternatives at one step of a walk, each with its chance of being drawn."""

import math
from collections.abc import Callable
from functools import cached_property

from tokenwalk.engine.distribution import Distribution, largest
from tokenwalk.engine.sampling.column import Column
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text, Trace
from tokenwalk.engine.tree.node import Node

_SURVIVORS, _REMOVED = 14, 4  # the most tokens that a fan lists of each kind
_NOTABLE = math.log(0.01)  # a removed token is listed only if the model gave it this much


class Fan:
    """`drawn` is what the sampler leaves of the distribution. Without it, the chances are the model's own."""

    def __init__(self, distribution: Distribution, drawn: Column | None = None) -> None:
        self.distribution, self.drawn = distribution, drawn
        self.spelled: dict[object, tuple[float | None, str, str]] = {}  # the diagram's logprobs, figures and labels
        self._logprobs: dict[int, float | None] = {}

    @classmethod
    def under(cls, sampler: Sampler, distribution: Distribution, text: Text) -> "Fan":
        changes_nothing = not sampler.active and distribution.unseen is None
        return cls(distribution, None if changes_nothing else Trace(distribution, sampler, text).final)

    def logprob(self, token: int) -> float | None:
        """The log of the token's chance of being drawn: -inf if it was removed, and None if that is not known."""
        if token not in self._logprobs:
            self._logprobs[token] = (self.drawn or self.distribution).logprob(token)
        return self._logprobs[token]

    @cached_property
    def likeliest(self) -> list[int]:
        """The tokens most likely to be drawn, and then the likeliest of those that the sampler removed."""
        model, drawn = self.distribution, self.drawn
        top = [] if model.borrowed else model.top(_SURVIVORS)
        if drawn is None or not top:
            return top
        survivors: list[int] = drawn.tokens[largest(drawn.values, _SURVIVORS)].tolist()
        removed = [token for token in top if token not in drawn and (model.logprob(token) or 0) >= _NOTABLE]
        return survivors + removed[:_REMOVED]


Fans = Callable[[Node], Fan | None]  # gives the fan after a node, if it is known
