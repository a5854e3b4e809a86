"""One long walk, faster than the weights can be read for each of its tokens.

int8 drafts a few tokens, under the very noise that the walk will use, and one fp32 pass gives the distribution after
each of them. The walk draws from those alone, so a wrong draft costs some time and changes nothing.
"""

import time
from collections import deque
from statistics import fmean, median

import numpy as np
from numpy.typing import NDArray

from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.predictor import Local, Predictor
from tokenwalk.engine.prefix import Prefix
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.stages import STAGES
from tokenwalk.engine.sampling.trace import Text, Trace
from tokenwalk.models.model import Prediction
from tokenwalk.models.text.vocabulary import Ids

DRAFTED = 7  # tokens for each fp32 pass
_SAMPLE = 8  # passes of one kind, by which its speed is judged
_PAUSE = 128  # plain passes after drafts that did not pay
_LONG = 32  # tokens that a walk draws between two looks for int8
_WORTH_LOADING = 128  # tokens that a walk must have left, to win back the time for loading int8
_WORTH_BUILDING = 128  # tokens that it must have drawn, before int8 is given room on the disk


class Drafter:
    """Gives one walk its distributions, and drafts for as long as that proves faster than not to."""

    def __init__(self, sampler: Sampler, prompt_length: int, *, keep: bool = False) -> None:
        """`keep` puts what is worked out into the predictor's cache."""
        self._sampler, self._prompt_length, self._keep = sampler, prompt_length, keep
        self._ours = STAGES.keys() >= set(sampler.active)  # a user's own stage could fail on a text that is never drawn
        self._ready: dict[Ids, Distribution] = {}  # by window
        self._plain = deque[float](maxlen=_SAMPLE)  # seconds
        self._drafted = deque[float](maxlen=_SAMPLE)  # seconds that each round of drafts took
        self._tokens = deque[int](maxlen=_SAMPLE)  # and how many steps it served
        self._steps, self._resume = 0, _SAMPLE  # plain passes: so far, and from when to draft

    def after(self, predictor: Predictor, ids: Prefix, stream: int, left: int) -> Distribution:
        """What follows `ids`, for a walk that draws up to `left` more tokens with this stream."""
        window, local = predictor.window(ids), predictor.local
        if known := self._ready.get(window) or predictor.cached(ids):
            predictor.stop.check()
            return known
        self._judge(window)
        count, start = min(DRAFTED, left - 1, predictor.model.context - len(window)), time.perf_counter()
        if local and local.can_draft and self._ours and count > 1 and self._steps >= self._resume:
            text = (*window, *self._draft(predictor, local, ids, stream, count))
            distributions = predictor.along(text, len(text) - len(window) + 1, keep=self._keep)
            self._ready = {text[:end]: each for end, each in enumerate(distributions, len(window))}
            self._drafted.append(time.perf_counter() - start)
            return distributions[0]
        (distribution,) = predictor.after_each([ids], keep=self._keep)
        self._plain.append(time.perf_counter() - start)
        self._steps += 1
        if local and self._ours and self._steps % _LONG == 0 and left >= _WORTH_LOADING:
            local.prepare_drafts(build=self._steps >= _WORTH_BUILDING)
        return distribution

    def _draft(self, predictor: Predictor, local: Local, ids: Prefix, stream: int, count: int) -> list[int]:
        def choose(logits: NDArray[np.float32]) -> int | None:
            nonlocal ids
            rough = Distribution(Prediction(logits), predictor.vocabulary)
            trace = Trace(rough, self._sampler, Text(ids, self._prompt_length))
            if trace.blocked or (token := trace.draw(stream)) in predictor.vocabulary.ends:
                return None
            ids = ids.plus(token)
            return token

        return local.draft(predictor.window(ids), count, choose, predictor.stop)

    def _judge(self, window: Ids) -> None:
        """The walk has left the last draft for `window`. Pause if the recent ones were slower than plain passes."""
        if self._ready:
            self._tokens.append(max(1, sum(window[: len(text)] == text for text in self._ready)))
            self._ready = {}
        if len(self._tokens) == _SAMPLE and median(self._drafted) / fmean(self._tokens) > median(self._plain):
            self._resume = self._steps + _PAUSE
            self._tokens.clear()
