"""The app's way to the model: loading it, and running work on its thread with the user's work first."""

import asyncio
import queue
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.tree.tree import usual_keep
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.model import Backend, ProgressCallback, Stop, Stopped
from tokenwalk.models.text.vocabulary import Ids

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


Loader = Callable[[Choice, ProgressCallback], Backend]


class Runner:
    def __init__(self, loader: Loader = load_model) -> None:
        self.loaded: Predictor | None = None
        self.keep: Callable[[], int] = lambda: 0  # how many opening tokens the open tree keeps in the window
        self.progress: tuple[str, int, int, bool] | None = None  # of a model being loaded
        self.notify: Callable[[], None] = lambda: None  # called from the model's thread when that changes
        self.waits = 0  # how often the user has had to wait for a distribution
        self._loader = loader
        self._worker = Worker()
        self._ahead: tuple[frozenset[Ids], Stop] | None = None  # work that goes on although nobody waits for it

    @property
    def predictor(self) -> Predictor | None:
        """The loaded model, with the open tree's rule for a text longer than the context."""
        if self.loaded and self.loaded.keep != self.keep():
            self.loaded = self._keeping(self.loaded)
        return self.loaded

    def _keeping(self, predictor: Predictor) -> Predictor:
        """A model that the tree is compared with, or is about to move to, may have too small a context."""
        keep, context = self.keep(), predictor.model.context
        return predictor.keeping(keep if keep < context else usual_keep(keep, context))

    def start_loading(self, choice: Choice) -> tuple[Future[Predictor], Stop]:
        """Needs no event loop, so the model can load while the screen's code does."""
        stop = Stop()

        def report(what: str, done: int, total: int, *, once: bool = False) -> None:
            stop.check()
            self.progress = (what, done, total, once)
            self.notify()

        def load() -> Predictor:
            try:
                return Predictor(self._loader(choice, report))
            finally:
                self.progress = None

        self._make_way()
        return self._worker.submit(load, stop), stop

    async def finish(self, future: Future[T], stop: Stop) -> T:
        """Wait for a job. Cancelling the wait stops the job."""
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            stop.set()
            raise

    async def run(
        self, job: Callable[[Predictor], T], predictor: Predictor | None = None, stop: Stop | None = None
    ) -> T:
        stop, predictor = stop or Stop(), predictor or self.predictor
        assert predictor
        self._make_way()
        bound = self._keeping(predictor).until(stop)
        return await self.finish(self._worker.submit(lambda: job(bound), stop), stop)

    async def stream(self, job: Callable[[Predictor], Iterable[T]], take: Callable[[T], None]) -> None:
        """Hand each item to `take` on this thread as it comes, and none once the wait is cancelled or over.

        If `take` raises, the job is stopped and the error is raised here.
        """
        loop, stop, wanted = asyncio.get_running_loop(), Stop(), True
        failure: Exception | None = None
        waiter = asyncio.current_task()
        assert waiter
        cancellations = waiter.cancelling()

        def deliver(item: T) -> None:
            nonlocal wanted, failure
            try:
                if wanted and waiter.cancelling() == cancellations:  # a cancelled task only wakes some turns later
                    take(item)
            except Exception as error:
                wanted, failure = False, error
                stop.set()

        def produce(predictor: Predictor) -> None:
            for item in job(predictor):
                predictor.stop.check()
                loop.call_soon_threadsafe(deliver, item)

        try:
            await self.run(produce, stop=stop)
        finally:
            wanted = False
            if failure:
                raise failure from failure.__cause__

    async def distribution(self, ids: Sequence[int]) -> Distribution:
        assert self.predictor
        if known := self.predictor.cached(ids):
            return known
        self.waits += 1
        while not (known := await self.fetch([ids])):
            pass
        return known

    async def fetch(self, texts: Sequence[Sequence[int]]) -> Distribution | None:
        """Fill the cache, and return the first text's distribution, or None if other work came first.

        The pass outlives a cancelled wait, since the next key often wants the very same results.
        """
        predictor = self.predictor
        assert predictor
        windows, stop = frozenset(map(predictor.window, texts)), Stop()
        if self._ahead and windows <= self._ahead[0] and not self._ahead[1].is_set:
            stop = self._ahead[1]
        else:
            self._make_way()
            self._ahead = (windows, stop)
        bound = predictor.until(stop)

        def predict() -> Distribution:
            distributions = bound.after_each(texts)
            for each in distributions:
                each.top(1)  # it keeps the order of its likeliest tokens, so no key waits for the sorting
            return distributions[0]

        try:
            return await asyncio.wrap_future(self._worker.submit(predict, stop))
        except Stopped:
            return None

    def close(self) -> None:
        self._make_way()
        self._worker.close()

    def _make_way(self) -> None:
        if self._ahead:
            self._ahead[1].set()
            self._ahead = None
