"""What a stage declares about itself, and what it is told about the text."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tokenwalk.engine.distribution import Floats, Tokens
from tokenwalk.engine.prefix import BLOCK, Prefix
from tokenwalk.engine.sampling.parameters import Number, Parameter
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Context:
    """The text before the token that is being chosen."""

    text: Prefix
    prompt_length: int  # in tokens; more than the text has, at a place inside the prompt
    vocabulary: Vocabulary
    counted_from: int = 0  # where the part that penalties count begins

    @cached_property
    def ids(self) -> Tokens:
        return np.asarray(self.text).astype(np.intp)

    def occurrences(self) -> tuple[Tokens, Tokens]:
        """The tokens that penalties count, and how often each has occurred."""
        if len(self.text) - self.counted_from <= BLOCK:
            return np.unique(np.array(self.text[self.counted_from :], np.intp), return_counts=True)
        counts = self._counts(self.text) - self._counts(self.text.upto(self.counted_from))
        return np.flatnonzero(counts), counts[counts > 0]

    def _counts(self, text: Prefix) -> Tokens:
        size = len(self.vocabulary)
        none = np.zeros(size, np.intp)
        return text.fold(("counts", size), none, lambda counts, ids: counts + np.bincount(ids, minlength=size))


@dataclass(frozen=True)
class Stage:
    """`apply` takes the logits, then a value for each parameter, and then the context if it `reads` that.

    A stage that reads only the "survivors" gets just their logits, which is less work. The others get one for each id.
    """

    name: str
    apply: Callable[..., Floats]
    parameters: tuple[Parameter, ...]
    reads: Literal["survivors", "ids", "context"] = "survivors"
    by_chance: bool = False  # the first parameter is the probability that it runs at all, and `apply` does not get it

    def can_switch(self, parameter: Parameter) -> bool:
        """Whether a value for the parameter switches the stage on, or only tunes it."""
        return parameter is self.parameters[0] or (isinstance(parameter, Number) and parameter.switches)


class Blocked(InputError):
    """No token is allowed at this place."""


class Faulty(TokenwalkError):
    """A user's own stage has failed."""
