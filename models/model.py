"""What every back end offers: a pure function from id sequences to next-token logits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from tokenwalk.models.defaults import DefaultSampler
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class ProgressCallback(Protocol):
    def __call__(self, what: str, done: int, total: int, *, once: bool = False) -> None:
        """A `total` of 0 is unknown. `once` marks slow work that later starts skip, such as a download."""


def silent(what: str, done: int, total: int, *, once: bool = False) -> None:
    """The `ProgressCallback` that nobody watches."""


@dataclass(frozen=True)
class Identity:
    """Two models give the same figures if their identities are equal."""

    name: str
    revision: str
    precision: str  # or the kind of a model that has none, such as "server"
    # What else it takes to load it again:
    served: str | None = field(default=None, compare=False)
    tokenizer: str | None = field(default=None, compare=False)
    source: str | None = field(default=None, compare=False, repr=False)  # the whole model, where a tree holds it


@dataclass(frozen=True)
class Query:
    """Asks what follows each of the last `rows` tokens of `ids`, which fit the model's context."""

    ids: Ids
    rows: int = 1
    ahead: Ids = ()  # where a text is being read, its rest within this window: at least the token that is scored


@dataclass(frozen=True, eq=False)
class Prediction:
    """Raw logits for the whole vocabulary, or what a server tells of them.

    With `unseen` set, `logits` holds logprobs for the most likely tokens and -inf for the rest,
    and `unseen` is the probability of that rest.
    """

    logits: NDArray[np.float32]  # [vocabulary]
    unseen: float | None = None
    # The logprob and rank of tokens for which the list would give none, or a wrong one.
    placed: Mapping[int, tuple[float, int | None]] = field(default_factory=dict)
    borrowed: bool = False  # the list is that of the same text in other tokens: good to draw from, but no figures
    caveat: str = ""  # a sentence on why figures are missing. It is always set if the list is empty.


class Unknown(TokenwalkError):
    """The model knows no candidate at this place, and asking again will not help."""


@dataclass(frozen=True)
class Capabilities:
    """What a back end declares about itself. The defaults are those of a local model."""

    top: int | None = None  # a prediction covers only this many of the likeliest tokens
    costly: bool = False  # each text is a request to a shared machine, so nothing is worked out on spec
    raw_logits: bool = True  # false if it gives only logprobs
    whole_replies: bool = False  # it is an `Api`: it draws whole replies itself, and has no tokens to give
    # In nats: between two ways of batching one text, the gap between the two leading logits moves by at most this much
    # at 99% of places. It is 0 for weights in floats, where the move is too small to show.
    noise: float = 0.0
    default_sampler: DefaultSampler | None = field(default=None, compare=False)  # for a conversation that sets none
    server: str = field(default="", compare=False)  # the kind of server, if the model is on one
    served: str = field(default="", compare=False)  # that server's name for the model

    @property
    def partial(self) -> bool:
        return self.top is not None


class Backend(Protocol):
    identity: Identity
    vocabulary: Vocabulary
    context: int
    can: Capabilities
    room: int  # how many tokens the texts of a batch can add before they evict each other
    batch: int  # how many predictions are worth asking for at once

    def predict(self, queries: Sequence[Query], stop: Stop) -> list[Prediction]:
        """One prediction for each row of each query, in order. Raises `Stopped` soon after `stop` is set."""
        ...


@runtime_checkable
class Layered(Protocol):
    """A model that can also tell what it would predict after each of its blocks."""

    def predict_by_block(self, ids: Ids, stop: Stop) -> list[Prediction]:
        """Apply the last norm and the head to the last token's state after each block. The last is `predict`'s."""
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
