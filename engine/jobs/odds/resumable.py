"""The runs of many cases that the app shows: one that any key may interrupt, and one that `odds` saved."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeGuard

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.rows import WALKS_FOR_A_CASE
from tokenwalk.engine.counting.trials import Trial
from tokenwalk.engine.counting.verdicts import compared, summed
from tokenwalk.engine.inputs.files import Piped, Source
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.jobs.odds.job import OddsJob
from tokenwalk.engine.jobs.odds.result import Odds, read_run
from tokenwalk.engine.results.result import made_by
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.models.errors import InputError

_RUN = re.compile(rb'\s*\{(?=.*"precision"\s*:).*"results"\s*:\s*\[\s*\{', re.S)
_START = 8192  # bytes
_CASE = 1000  # units of progress


@dataclass
class Side:
    """The cases in one wording, and by their ids the trials of those that are finished."""

    cases: Sequence[Case]
    label: str = ""
    trials: dict[str | None, Trial] = field(default_factory=dict)

    def left(self) -> tuple[Case, ...]:
        return tuple(case for case in self.cases if case.id not in self.trials)

    def summed(self) -> Trial:
        return replace(
            summed([self.trials[case.id] for case in self.cases if case.id in self.trials]), label=self.label
        )


@dataclass(frozen=True)
class ResumableRun(Job[Odds]):
    """Counts the walks of each side, and compares the later sides with the first.

    After an interruption, `run` goes on with the cases that are left.
    """

    sides: Sequence[Side]
    n: int
    seed: int

    def run(self, handle: Handle) -> Run[Odds]:
        with handle.running() as predictor:
            model = made_by(predictor)
        for side in self.sides:  # the figures of two models never share a table
            side.trials = {id: t for id, t in side.trials.items() if model == {key: getattr(t, key) for key in model}}
        total = _CASE * sum(len(side.cases) for side in self.sides)
        for side in self.sides:
            if left := side.left():
                before = _CASE * sum(len(each.trials) for each in self.sides)
                run = OddsJob(n=self.n, _cases=left).run(handle)
                try:
                    while True:
                        step = next(run)
                        done = before + _CASE * len(left) * step.done // (step.total or 1)
                        so_far = partial(self._so_far, side, step) if step.partial else None
                        yield Progress(step.what, done, total if step.total else 0, so_far)
                except StopIteration as end:
                    _keep(side, end.value)
        return self._result()

    def _so_far(self, side: Side, progress: Progress) -> Odds:
        """Keep the cases that are finished, so that they outlast an interruption."""
        run = progress.partial and progress.partial()
        assert isinstance(run, Odds)
        _keep(side, run)
        return self._result()

    def _result(self) -> Odds:
        first, *others = (side.summed() for side in self.sides if side.trials)
        results = (first, *(compared(first, other, len(others)) for other in others))
        return Odds(model=first.model, precision=first.precision, seed=self.seed, results=results)


def _keep(side: Side, run: Odds) -> None:
    side.trials |= {case.id: case for case in run.results[0].cases}


def first_run(cases: Sequence[Case], n: int | None, seed: int) -> ResumableRun:
    return ResumableRun([Side(cases)], n or WALKS_FOR_A_CASE, seed)


def is_run(source: object) -> TypeGuard[Source]:
    """Whether the file starts as a run of `odds` does. One that cannot be read is left for the reader of tables.

    So is a named pipe, which can be read only once.
    """
    if isinstance(source, Piped):
        return bool(_RUN.match(source.data[:_START]))
    with suppress(OSError, ValueError):
        if isinstance(source, str | os.PathLike) and (path := Path(source).expanduser()).is_file():
            with path.open("rb") as file:
                return bool(_RUN.match(file.read(_START)))
    return False


def saved_run(source: Source, warn: Warn) -> Odds:
    """A saved run, with a single prompt as its only case."""
    run = read_run(source, warn)
    if not (isinstance(run.model, str) and isinstance(run.precision, str)):
        raise InputError(f"{source} is not a run that `tokenwalk odds -o RUN.json` wrote: it names no model")
    results = tuple(trial if trial.cases else summed([replace(trial, id="1")]) for trial in run.results)
    return replace(run, results=results, _against="the baseline" if results[0].comparison else "")
