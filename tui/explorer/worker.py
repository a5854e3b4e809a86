"""The one thread on which the model runs."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from tokenwalk.models.stop import Stop

T = TypeVar("T")


class Worker:
    """Runs jobs in order. It is a daemon, unlike an executor's threads, so that quitting never waits for a download."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Stop, Future[Any]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._run, name="model", daemon=True).start()

    def submit(self, job: Callable[[], T], stop: Stop) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()  # only `stop` ends a job, not whoever gives up waiting for it
        self._jobs.put((job, stop, future))
        return future

    def close(self) -> None:
        self._jobs.put(None)

    def _run(self) -> None:
        while entry := self._jobs.get():
            job, stop, future = entry
            try:
                stop.check()
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
            del entry, job, future  # or a model that was let go would stay in memory until the next job
