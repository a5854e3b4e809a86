"""Handing a run over: writing its files, and keeping its walks where it breaks down or cannot be written."""

from collections.abc import Callable, Iterator
from contextlib import closing

from tokenwalk.engine.counting.records import Ending
from tokenwalk.engine.counting.spending import Spending
from tokenwalk.engine.jobs.odds.experiment import Experiment
from tokenwalk.engine.jobs.odds.files import Breakdown
from tokenwalk.engine.jobs.odds.gate import Gate
from tokenwalk.engine.jobs.odds.outputs import Outputs
from tokenwalk.engine.jobs.odds.partial import runs_folder
from tokenwalk.engine.jobs.odds.result import Odds
from tokenwalk.engine.jobs.odds.resume import FileKeeper
from tokenwalk.engine.results.report import Aside, Resumable
from tokenwalk.engine.results.result import Result
from tokenwalk.engine.runner.job import Run
from tokenwalk.models.errors import InputError, TokenwalkError, flag, spelled


class RunFailed(TokenwalkError):
    """A run broke down, did not pass its gate, or could not be written. `result` is what it measured, if anything."""

    def __init__(self, *parts: str, result: Odds | None, status: int) -> None:
        super().__init__(*parts)
        self.result, self.status = result, status


class Delivery:
    def __init__(self, experiment: Experiment, outputs: Outputs, gate: Gate) -> None:
        assert isinstance(experiment.keeper, FileKeeper)
        self.experiment, self._keeper, self._outputs, self._gate = experiment, experiment.keeper, outputs, gate
        self._result: Odds | None = None

    def run(self, work: Run[Odds]) -> Run[Odds]:
        """Pass the work's progress on, and then write the files."""
        so_far: Callable[[], Result] | None = None
        try:
            with closing(work), closing(self._keeper.file):
                while True:
                    progress = next(work)
                    so_far = progress.partial or so_far
                    yield progress
        except StopIteration as end:
            run: Odds = end.value
        except TokenwalkError as error:
            if isinstance(error, InputError) and not self._keeper.file.has_grown:  # refused before any work
                raise
            self._result = self._report_breakdown(spelled(error, flag), so_far)
            if self._result is None:
                raise
            raise RunFailed(*error.args, result=self._result, status=error.status) from None
        except (KeyboardInterrupt, GeneratorExit):
            self._report_breakdown("it was interrupted", so_far)
            raise
        self._result = run
        self._outputs.write(run, holds_all=not self._keeper.has_unused_walks(run))
        if self._is_safe(run):
            self._keeper.file.delete()
        if faults := self._outputs.faults:
            raise RunFailed("; ".join([*run.failures, *map(str, faults)]), result=run, status=run.status or 1)
        return run

    def _report_breakdown(self, cause: str, so_far: Callable[[], Result] | None) -> Odds | None:
        """Write the reports that can say so, or those of an earlier, green run would stand. Return the result."""
        experiment, partial = self.experiment, so_far() if so_far else None
        run = partial if isinstance(partial, Odds) and any(each.n > each.blocked for each in partial.results) else None
        finished = {(each.label, case.id) for each in (run.results if run else ()) for case in each.cases}
        unfinished = {
            arm.variant.label: [
                (case.id if experiment.has_cases else None) or "prompt"
                for case in arm.cases
                if (arm.variant.label, case.id) not in finished
            ]
            for arm in experiment.arms
        }
        nothing = experiment.result([[] for _ in experiment.arms], whole=False)
        self._outputs.write(run or nothing, Breakdown(cause, unfinished))
        return run

    def _is_safe(self, run: Odds) -> bool:
        """Whether the partial file holds nothing that could still be wanted."""
        if self._keeper.has_unused_walks(run):
            return False
        if self._outputs.json:
            return self._outputs.json in self._outputs.written
        if self._keeper.file.path.parent != runs_folder():  # it stands for a JSON file that was never written
            return False
        failed_requests = (reason.ending is Ending.UNANSWERED for each in run.results for reason in each.stop_reasons)
        return not (self._outputs.faults or any(failed_requests))

    def asides(self) -> Iterator[Aside]:
        """What the command says after the result."""
        run, outputs = self._result, self._outputs
        if run and run.usage:
            yield Aside(Spending(**run.usage).line())
        yield from (Aside(f"wrote {path}") for path in outputs.written)
        if run and run.results[0].rate and outputs.json in outputs.written:
            yield Aside(self._gate.as_baseline(run.results[0]))
        if outputs.spared:
            yield Aside(f"{outputs.spared} stays as it is, since it is the baseline and the gate did not pass")
        if kept := self.kept():
            yield kept

    def kept(self) -> Resumable | None:
        file = self._keeper.file
        return Resumable(str(file.path), has_written=bool(self._outputs.written)) if file.exists else None
