"""Asking work on another thread to end early."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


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
