"""What every back end offers: a pure function from id sequences to next-token logits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from tokenwalk.models.text.vocabulary import Vocabulary

Ids = tuple[int, ...]
Progress = Callable[[str, int, int], None]  # what is going on, how much is done, out of how much (0: unknown)


def silent(what: str, done: int, total: int) -> None:
    """The `Progress` that nobody watches."""


@dataclass(frozen=True)
class Identity:
    """Two models give the same figures if their identities are equal."""

    name: str
    revision: str
    precision: str


class Query(NamedTuple):
    """Asks what follows each of the last `rows` tokens of `ids`, which fit the model's context."""

    ids: Ids
    rows: int = 1


class Prediction(NamedTuple):
    """Raw logits for the whole vocabulary, or what a server tells of them.

    With `unseen` set, `logits` holds logprobs for the most likely tokens and -inf for the rest,
    and `unseen` is the probability of that rest.
    """

    logits: NDArray[np.float32]  # [vocabulary]
    unseen: float | None = None


class Model(Protocol):
    identity: Identity
    vocabulary: Vocabulary
    context: int
    top_n: int | None  # how many tokens a prediction covers; None for all of them
    batch: int  # how many predictions are worth asking for at once

    def predict(self, queries: Sequence[Query], stop: Stop) -> list[Prediction]:
        """One prediction for each row of each query, in order. Raises `Stopped` soon after `stop` is set."""
        ...


class Stopped(Exception):
    """Raised inside work whose `Stop` was set."""


class Stop:
    """A flag that one thread sets and the working thread obeys."""

    def __init__(self) -> None:
        self.is_set = False
        self._abort: Callable[[], None] | None = None

    def set(self) -> None:
        self.is_set = True
        if abort := self._abort:
            abort()

    def check(self) -> None:
        if self.is_set:
            raise Stopped

    @contextmanager
    def calling(self, abort: Callable[[], None]) -> Iterator[None]:
        """Have `set` call `abort`, for a stretch of work that cannot poll the flag."""
        self._abort = abort
        try:
            self.check()
            yield
        finally:
            self._abort = None
