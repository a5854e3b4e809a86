"""Distributions for any text: the window rule past the context, and a bounded cache in front of the model."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

from tokenwalk.engine.distribution import Distribution
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.model import Model, Query, Stop
from tokenwalk.models.text.vocabulary import Ids

CACHED = 96  # distributions
READ_ROWS = 256  # distributions held at once while reading a text
_USUAL_SIZE = 1 << 16  # tokens. A larger vocabulary gets fewer rows, so those two stay within 25 MB and 67 MB.


def window_start(index: int, context: int, stride: int | None = None) -> int:
    """Where the window starts for the token at `index`. It moves by `stride`, or else by half the context."""
    stride = stride or max(context // 2, 1)
    return max(0, -((context - index) // stride)) * stride


class Predictor:
    """`cached` may be called from any thread; the methods that run the model from one at a time."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.vocabulary = model.vocabulary
        self.stop = Stop()
        self.warn: Callable[[str], None] = lambda caveat: None  # told why figures are missing
        self._cache: OrderedDict[Ids, Distribution] = OrderedDict()
        self._lock = threading.Lock()

    def until(self, stop: Stop) -> Self:
        """The same predictor, whose work ends with `Stopped` once `stop` is set."""
        bound = copy.copy(self)
        bound.stop = stop
        return bound

    def window(self, ids: Sequence[int]) -> Ids:
        return self._cut(ids, window_start(len(ids), self.model.context), len(ids)) or (self.vocabulary.start,)

    def cached(self, ids: Sequence[int]) -> Distribution | None:
        window = self.window(ids)
        with self._lock:
            if window not in self._cache:
                return None
            self._cache.move_to_end(window)
            return self._cache[window]

    def forget(self) -> None:
        with self._lock:
            self._cache.clear()

    def after(self, ids: Sequence[int]) -> Distribution:
        return self.after_each([ids])[0]

    def after_each(self, texts: Sequence[Sequence[int]], *, keep: bool = True) -> list[Distribution]:
        """What follows each text, in one batch. Bulk work passes `keep=False`, to leave the cache to the user."""
        self.stop.check()
        windows = [self.window(ids) for ids in texts]
        found = {window: known for window in windows if (known := self.cached(window))}
        missing = [window for window in dict.fromkeys(windows) if window not in found]
        predictions = self.model.predict([Query(window) for window in missing], self.stop) if missing else []
        for window, prediction in zip(missing, predictions, strict=True):
            found[window] = Distribution(prediction, self.vocabulary)
            if keep:
                self._keep(window, found[window])
        return [self._warned(found[window]) for window in windows]

    def read(
        self, texts: Iterable[tuple[Sequence[int], int]], rows: int = READ_ROWS, stride: int | None = None
    ) -> Iterator[Distribution]:
        """For each (ids, first): the distribution that each token from index `first` on came from. `first` ≥ 1."""
        if stride is not None and not 1 <= stride <= self.model.context:
            raise InputError(Option("stride"), f" must be from 1 to the model's context of {self.model.context:,}")
        rows = min(rows, self._within_memory(READ_ROWS))
        if self.model.can.costly:
            rows = min(rows, self.model.batch)
        batch: list[Query] = []
        room = rows
        for ids, index in texts:
            while index < len(ids):
                start = window_start(index, self.model.context, stride)
                end = min(len(ids), index + room, start + self.model.context + 1)
                ahead = tuple(ids[end - 1 : start + self.model.context + 1]) if self.model.can.costly else ()
                batch.append(Query(self._cut(ids, start, end - 1), end - index, ahead))
                room -= end - index
                index = end
                if not room:
                    yield from self._answer(batch)
                    batch, room = [], rows
        yield from self._answer(batch)

    def _cut(self, ids: Sequence[int], start: int, end: int) -> Ids:
        """A model that was trained with a beginning-of-text token needs it, so it takes each window's first place."""
        if start and ids[0] == self.vocabulary.beginning:
            return (ids[0], *ids[start + 1 : end])
        return tuple(ids[start:end])

    def _within_memory(self, rows: int) -> int:
        return max(1, min(rows, rows * _USUAL_SIZE // len(self.vocabulary)))

    def _answer(self, batch: list[Query]) -> Iterator[Distribution]:
        self.stop.check()
        predictions = self.model.predict(batch, self.stop) if batch else []
        return (self._warned(Distribution(prediction, self.vocabulary)) for prediction in predictions)

    def _warned(self, distribution: Distribution) -> Distribution:
        if distribution.caveat:
            self.warn(distribution.caveat)
        return distribution

    def _keep(self, window: Ids, distribution: Distribution) -> None:
        with self._lock:
            self._cache[window] = distribution
            if len(self._cache) > self._within_memory(CACHED):
                self._cache.popitem(last=False)
