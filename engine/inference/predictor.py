"""Distributions for any text: the rule for one longer than the context, and a bounded cache in front of the model."""

import copy
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from typing import Protocol, Self, TypeVar, runtime_checkable

from tokenwalk.engine.distribution import Distribution
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.model import Backend, Prediction, Query, Stop
from tokenwalk.models.text.vocabulary import Ids

CACHED = 96  # distributions
READ_ROWS = 256  # distributions held at once while reading a text
_USUAL_SIZE = 1 << 16  # tokens. A larger vocabulary gets fewer rows, so those two stay within 25 MB and 67 MB.
_WORTH_SHARING = 1 << 17  # logits in a batch, from which its work outlasts waking another thread
_MANY_TEXTS = 8  # in one batch of reading, which will then hardly come back to earlier batches
_MOST_THREADS = 4  # more would only wait for Python's lock
T = TypeVar("T")
R = TypeVar("R")


@runtime_checkable
class Local(Protocol):
    """What a model that runs in this process offers besides. None of it changes a figure by more than its noise."""

    threads: int
    walks: int  # how many different ones may share a pass

    def focus(self) -> None:
        """The next batch goes on from the texts of the last. They get the model's `room`; others may be forgotten."""

    def forget(self) -> None:
        """Empty the cache of keys and values, so that the next passes are those of a model that has just loaded."""


def window_start(index: int, context: int, stride: int | None = None) -> int:
    """Where the window starts for the token at `index`. It moves by `stride`, or else by half the context."""
    stride = stride or max(context // 2, 1)
    return max(0, -((context - index) // stride)) * stride


def _without(ids: Sequence[int], hidden: range, end: int) -> Ids:
    return (*ids[: hidden.start], *ids[hidden.stop : end])


@lru_cache
def _executor(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(_MOST_THREADS - 1, "sampler")


class Predictor:
    """Gives a model's distribution after any text.

    `keep` is the rule for a text longer than the context. None refuses it. With a number, the window slides, and
    that many tokens at the start of the text always stay in it.

    `cached` may be called from any thread; the methods that run the model from one at a time.
    """

    def __init__(self, model: Backend) -> None:
        self.model = model
        self.local = model if isinstance(model, Local) else None
        self.vocabulary = model.vocabulary
        self.keep: int | None = 0
        self.stop = Stop()
        self.warn: Callable[[str], None] = lambda caveat: None  # told why figures are missing
        self._cache: OrderedDict[Ids, Distribution] = OrderedDict()
        self._lock = threading.Lock()

    def until(self, stop: Stop) -> Self:
        """The same predictor, whose work ends with `Stopped` once `stop` is set."""
        bound = copy.copy(self)
        bound.stop = stop
        return bound

    def keeping(self, keep: int | None) -> Self:
        """The same predictor, with another rule for a text longer than the context."""
        context = self.model.context
        if keep is not None and not 0 <= keep < context:
            raise InputError(
                Option("keep"), f" must be from 0 to {context - 1:,}, since the model's context is {context:,} tokens"
            )
        bound = copy.copy(self)
        bound.keep = keep
        return bound

    def can_follow(self, length: int) -> bool:
        """Whether there is a distribution after a text of this many tokens."""
        return self.keep is not None or length <= self.model.context

    def too_long(self, length: int, what: str = "the text has") -> InputError:
        """The refusal of a text that is longer than the context."""
        return InputError(
            f"{what} {length:,} tokens, and the model's context is {self.model.context:,}. Shorten it, or give ",
            Option("keep"),
            " N to slide the window and always keep the first N tokens",
        )

    def hidden(self, length: int, first_token: int | None = None, stride: int | None = None) -> range:
        """The indices of the tokens that the model no longer sees after a text of this length.

        A model that was trained with a beginning-of-text token needs it, so if that is the text's `first_token`,
        it stays in every window.
        """
        if self.keep is None:
            return range(0)
        dropped = window_start(length - self.keep, self.model.context - self.keep, stride)
        begins = first_token is not None and first_token == self.vocabulary.beginning
        kept = max(self.keep, int(begins))
        return range(kept, kept + dropped) if dropped else range(0)

    def window(self, ids: Sequence[int]) -> Ids:
        """The tokens that the model is given, to predict what follows `ids`."""
        if not self.can_follow(len(ids)):
            raise self.too_long(len(ids))
        if not len(ids):
            return (self.vocabulary.start,)
        return _without(ids, self.hidden(len(ids), ids[0]), len(ids))

    def cached(self, ids: Sequence[int]) -> Distribution | None:
        if not self.can_follow(len(ids)):
            return None
        window = self.window(ids)
        with self._lock:
            if window not in self._cache:
                return None
            self._cache.move_to_end(window)
            return self._cache[window]

    def remember(self, ids: Sequence[int], distribution: Distribution) -> None:
        """Cache what follows a text of a batch that was not cached as a whole."""
        self._remember(self.window(ids), distribution)

    def forget(self) -> None:
        with self._lock:
            self._cache.clear()

    def start_afresh(self) -> None:
        """Make the figures that follow independent of earlier work, on a model where that could show.

        A noisy model gives the same bits for the same passes, and the passes depend on what is cached.
        """
        if self.local and self.model.can.noise:
            self.forget()
            self.local.forget()

    def after(self, ids: Sequence[int]) -> Distribution:
        return self.after_each([ids])[0]

    def after_each(self, texts: Sequence[Sequence[int]], *, cache: bool = True) -> list[Distribution]:
        """What follows each text, in one batch. Bulk work passes `cache=False`, to leave the cache to the user."""
        self.stop.check()
        windows = [self.window(ids) for ids in texts]
        found = {window: known for window in windows if (known := self.cached(window))}
        missing = [window for window in dict.fromkeys(windows) if window not in found]
        predictions = self.model.predict([Query(window) for window in missing], self.stop) if missing else []
        for window, distribution in zip(missing, self.across_cores(self._distribution, predictions), strict=True):
            found[window] = distribution
            if cache:
                self._remember(window, distribution)
        return [self._warned(found[window]) for window in windows]

    def across_cores(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """`work` on each item, on the cores that rest between two passes. It must be NumPy's work on a vocabulary."""
        threads = self.local.threads if self.local else 1
        threads = min(threads, len(items), 1 + len(items) * len(self.vocabulary) // _WORTH_SHARING, _MOST_THREADS)
        if threads < 2:
            return [work(item) for item in items]
        results, waiting = dict[int, R](), enumerate(items)

        def take_turns() -> None:
            for index, item in waiting:
                results[index] = work(item)

        others = [_executor(os.getpid()).submit(take_turns) for _ in range(threads - 1)]
        try:
            take_turns()
        finally:
            begun = [other for other in others if not other.cancel()]  # on a busy machine, some never get a turn
            wait(begun)
        for other in begun:
            other.result()
        return [results[index] for index in range(len(items))]

    def read(
        self, texts: Iterable[tuple[Sequence[int], int]], rows: int = READ_ROWS, stride: int | None = None
    ) -> Iterator[Distribution]:
        """For each (ids, first): the distribution that each token from index `first` on came from. `first` ≥ 1."""
        context = self.model.context
        if stride is not None and not 1 <= stride <= context - (self.keep or 0):
            less = (", less ", Option("keep")) if self.keep else ()
            raise InputError(Option("stride"), f" must be from 1 to the model's context of {context:,}", *less)
        rows = min(rows, self._within_memory(READ_ROWS))
        if self.model.can.costly:
            rows = min(rows, self.model.batch)
        batch: list[Query] = []
        room = rows
        for ids, index in texts:
            if not self.can_follow(len(ids) - 1):  # the last token is only predicted
                raise self.too_long(len(ids))
            while index < len(ids):
                hidden = self.hidden(index, ids[0], stride)
                reach = len(hidden) + context + 1  # past the last token that this window predicts
                end = min(len(ids), index + room, reach)
                ahead = tuple(ids[end - 1 : reach]) if self.model.can.costly else ()
                batch.append(Query(_without(ids, hidden, end - 1), end - index, ahead))
                room -= end - index
                index = end
                if not room:
                    yield from self._answer(batch)
                    batch, room = [], rows
        yield from self._answer(batch)

    def _within_memory(self, rows: int) -> int:
        return max(1, min(rows, rows * _USUAL_SIZE // len(self.vocabulary)))

    def _answer(self, batch: list[Query]) -> Iterator[Distribution]:
        self.stop.check()
        predictions = self.model.predict(batch, self.stop) if batch else []
        if self.local and len(batch) >= _MANY_TEXTS:
            self.local.focus()
        return map(self._warned, self.across_cores(self._distribution, predictions))

    def _distribution(self, prediction: Prediction) -> Distribution:
        return Distribution(prediction, self.vocabulary)

    def _warned(self, distribution: Distribution) -> Distribution:
        if distribution.caveat:
            self.warn(distribution.caveat)
        return distribution

    def _remember(self, window: Ids, distribution: Distribution) -> None:
        with self._lock:
            self._cache[window] = distribution
            if len(self._cache) > self._within_memory(CACHED):
                self._cache.popitem(last=False)
