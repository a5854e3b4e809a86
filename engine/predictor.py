"""Distributions for any text: the window rule past the context, and a bounded cache in front of the model."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from tokenwalk.engine.distribution import Distribution
from tokenwalk.models.model import Model, Query, Stop
from tokenwalk.models.text.vocabulary import Ids

CACHED = 96  # distributions, 200 KB each for GPT-2
READ_ROWS = 256  # distributions held at once while reading a text


def window_start(index: int, context: int) -> int:
    """The first token that the model sees when it predicts the token at `index`."""
    half = max(context // 2, 1)
    return max(0, -((context - index) // half)) * half


class Predictor:
    """`cached` may be called from any thread; the methods that run the model from one at a time."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.vocabulary = model.vocabulary
        self.stop = Stop()
        self._cache: OrderedDict[Ids, Distribution] = OrderedDict()
        self._lock = threading.Lock()

    def until(self, stop: Stop) -> Self:
        """The same predictor, whose work ends with `Stopped` once `stop` is set."""
        bound = copy.copy(self)
        bound.stop = stop
        return bound

    def window(self, ids: Sequence[int]) -> Ids:
        return tuple(ids[window_start(len(ids), self.model.context) :]) or (self.vocabulary.start,)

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
            found[window] = Distribution(prediction)
            if keep:
                self._keep(window, found[window])
        return [found[window] for window in windows]

    def read(self, texts: Iterable[tuple[Ids, int]], rows: int = READ_ROWS) -> Iterator[Distribution]:
        """For each (ids, first): the distribution that each token from index `first` on came from. `first` ≥ 1."""
        if self.model.can.costly:
            rows = min(rows, self.model.batch)
        batch: list[Query] = []
        room = rows
        for ids, index in texts:
            while index < len(ids):
                start = window_start(index, self.model.context)
                end = min(len(ids), index + room, start + self.model.context + 1)
                batch.append(Query(ids[start : end - 1], end - index))
                room -= end - index
                index = end
                if not room:
                    yield from self._answer(batch)
                    batch, room = [], rows
        yield from self._answer(batch)

    def _answer(self, batch: list[Query]) -> Iterator[Distribution]:
        self.stop.check()
        return map(Distribution, self.model.predict(batch, self.stop) if batch else [])

    def _keep(self, window: Ids, distribution: Distribution) -> None:
        with self._lock:
            self._cache[window] = distribution
            if len(self._cache) > CACHED:
                self._cache.popitem(last=False)
