"""What a job is: typed options, a run that yields its progress, and a result.

The job's fields become Python's keywords, the command's flags and the app's form. Its result's `report()` gives the
tables of the command and of the app.
"""

import json
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from tokenwalk.engine.results.report import Aside, Output, Raw, Section
from tokenwalk.engine.results.result import Result
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.keywords import Options
from tokenwalk.engine.tree.planting import Step

R = TypeVar("R", bound=Result)
T = TypeVar("T")


class Progress(NamedTuple):
    """How far a run has come. It is read on the run's own thread, before the run goes on."""

    what: str  # an `Activity` if it has news of the work
    done: int = 0
    total: int = 0  # 0 is unknown
    partial: Callable[[], Result] | None = None  # makes the result so far
    steps: Sequence[Step] = ()  # the tokens drawn since the last report, for a tree
    verdicts: Sequence[tuple[int, bool]] = ()  # and the streams judged since then
    found: str = ""  # an early answer, given once. The command prints it at once, and the app shows `partial`.


Run = Generator[Progress, None, T]


@dataclass(frozen=True)
class Job(Options, Generic[R]):
    """The first line of a job's docstring is its command's help, and the whole is its method's."""

    title: ClassVar[str] = ""  # if set, the app's menu of walks lists it so
    is_command: ClassVar[bool] = True

    @property
    def is_gate(self) -> bool:
        """Whether the exit status is a verdict. The command must then run to its end, even if nobody reads it."""
        return False

    def run(self, handle: Handle) -> Run[R]:
        """Do the work. Whoever stops taking its progress stops it."""
        return self.run_on(handle, self.prepare(handle))

    def prepare(self, handle: Handle) -> Any:
        """Turn the options into the subject of the work, such as a case."""
        raise NotImplementedError

    def run_on(self, handle: Handle, subject: Any, /) -> Run[R]:
        """Do the work on a subject that `prepare` gave, or that the app made from its tree.

        A job that the app never runs can define `run` in place of these two.
        """
        raise NotImplementedError

    def finish(self, handle: Handle) -> R:
        """Run to the end."""
        return wait(self.run(handle), lambda each: handle.progress(*each[:3]))

    def printed(self, handle: Handle, *, as_json: bool) -> Output:
        """What the command prints. A job whose output can be long gives it piece by piece."""
        result = yield from self.finish_or_print(self.run(handle), handle, as_json=as_json)
        yield from [json_line(result.to_dict())] if as_json else result.report()

    def finish_or_print(self, run: Run[R], handle: Handle, *, as_json: bool) -> Generator[Section, None, R]:
        """Run to the end. If Ctrl+C comes first, print what has been measured so far, and pass the interrupt on."""
        so_far: Callable[[], Result] | None = None
        try:
            with closing(run):
                while True:
                    progress = next(run)
                    so_far = progress.partial or so_far
                    if progress.found:
                        yield Aside(progress.found)
                    handle.progress(*progress[:3])
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        except KeyboardInterrupt:
            if so_far:
                result = so_far()
                yield from [json_line(result.to_dict() | {"partial": True})] if as_json else result.report()
                yield Aside("interrupted, so this is only what was measured until then")
            raise


def wait(run: Run[T], watch: Callable[[Progress], object]) -> T:
    """Return what the run returns, having shown `watch` all its progress."""
    with closing(run):
        while True:
            try:
                progress = next(run)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            watch(progress)


def json_line(value: object) -> Raw:
    return Raw(json.dumps(value, allow_nan=False) + "\n")
