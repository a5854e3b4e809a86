"""What every job works through: a model that loads when first needed, and the ways to speak to the caller."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from types import FrameType

from tokenwalk.engine import limits
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.values import text_of
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import check_sampler
from tokenwalk.models.errors import InputError, Option, TokenwalkWarning
from tokenwalk.models.files.source import is_url
from tokenwalk.models.load import PRECISIONS, Choice, check_precision, load_model, load_vocabulary, template_caveat
from tokenwalk.models.model import ProgressCallback, Stop, silent
from tokenwalk.models.text.vocabulary import Vocabulary


def warn(*parts: str) -> None:
    """Give a warning through `warnings`, at the line of the caller's own code."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("tokenwalk.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(TokenwalkWarning(*parts), stacklevel=level)


def choose(
    model: object, precision: str | None, threads: int | None, served: str | None, tokenizer: str | None
) -> Choice:
    """The model that the keywords of `load`, or the flags of the same names, stand for."""
    name = text_of(os.fspath(model) if isinstance(model, os.PathLike) else model, Option("model"))
    if precision not in (None, *PRECISIONS):
        raise InputError(Option("precision"), f" must be {' or '.join(PRECISIONS)}, not {precision!r:.40}")
    check_precision(name, precision)
    threads = None if threads is None else int(limits.THREADS.check(threads, Option("threads")))
    return Choice(name, precision or PRECISIONS[0], threads, served=served, tokenizer=tokenizer)


class Handle:
    """Loading late lets a job refuse its options before a download starts. The app lends the model that it has."""

    def __init__(
        self,
        choice: Choice,
        progress: ProgressCallback = silent,
        warn: Callable[..., None] = warn,
        predictor: Predictor | None = None,
    ) -> None:
        self.choice, self.progress, self.warn, self.predictor = choice, progress, warn, predictor
        self._is_lent = predictor is not None  # it then has its own rule for a text longer than the context
        self._stop = predictor.stop if predictor else Stop()
        self._lock = threading.RLock()
        self._has_warned = self._is_lent  # the app says a model's caveats itself

    @contextmanager
    def running(self, sampler: Sampler | None = None, *, keep: int | None = None) -> Iterator[Predictor]:
        """The model, for one thread at a time, having checked that it can use the sampler."""
        with self._lock:
            self.predictor = self.predictor or Predictor(load_model(self.choice, self.progress)).until(self._stop)
            self._say_caveats(self.predictor.vocabulary)
            if sampler:
                check_sampler(sampler, self.predictor.model)
            predictor = self.predictor.keeping(self.predictor.keep if self._is_lent else keep)
            predictor.warn = cache(self.warn)  # each caveat once a call
            yield predictor

    def vocabulary(self) -> Vocabulary:
        """The model's vocabulary, which needs no weights."""
        vocabulary = self.predictor.vocabulary if self.predictor else load_vocabulary(self.choice, self.progress)
        self._say_caveats(vocabulary)
        return vocabulary

    def _say_caveats(self, vocabulary: Vocabulary) -> None:
        if not self._has_warned:
            self._has_warned = True
            for caveat in filter(None, (template_caveat(self.choice), vocabulary.caveat)):
                self.warn(caveat)

    def other(self, choice: Choice) -> "Handle":
        """A handle for that model, which speaks and stops as this one does."""
        if choice == self.choice:
            return self
        handle = Handle(choice, self.progress, self.warn)
        handle._stop = self._stop
        return handle

    def named(self, model: object, option: str) -> "Handle":
        """The handle of a second model, which is given loaded or by name. None is this one."""
        if model is None or isinstance(model, Loaded):
            return model._handle if model else self
        if not isinstance(model, str | os.PathLike):
            raise InputError(Option(option), f" must be a model or its name, not {model!r:.40}")
        name, own = os.fspath(model), self.choice
        on_server = (own.served, own.tokenizer) if is_url(name) else (None, None)
        return self.other(replace(own.beside(name), served=on_server[0], tokenizer=on_server[1], source=None))


class Loaded:
    """A model as Python's caller holds it."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
