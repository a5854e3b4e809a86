"""`odds`: how often a model passes a check, on one case or many, and whether a change helped."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from pathlib import Path

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.rows import WALKS_FOR_A_CASE
from tokenwalk.engine.counting.trials import Counting, Trial
from tokenwalk.engine.counting.verdicts import compared, summed
from tokenwalk.engine.inputs.files import Source
from tokenwalk.engine.inputs.values import several
from tokenwalk.engine.jobs.odds import gate
from tokenwalk.engine.jobs.odds.result import Odds, read_run
from tokenwalk.engine.limits import Range
from tokenwalk.engine.options.checks import CHECK_OPTIONS, CheckOptions
from tokenwalk.engine.options.output import Destination, ForceOption, output_option
from tokenwalk.engine.options.prompt import text_argument
from tokenwalk.engine.options.server import DrawOptions
from tokenwalk.engine.options.variants import VariantOptions
from tokenwalk.engine.results.report import Aside, Output
from tokenwalk.engine.runner.batches import Batch, run_batches
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run, json_line, wait
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.sampling.sampler import random_seed
from tokenwalk.models.errors import InputError, Option

WALKS = 100
MOST_WALKS = 2_560_000  # in one run


@dataclass(frozen=True)
class OddsJob(Job[Odds], CheckOptions, DrawOptions, VariantOptions, ForceOption):
    """Count how often walks pass a check, and say whether a change helped.

    `vary={"temperature": [0.2, 1]}` gives a result for each combination, compared with the first. `cases` is a path,
    a list of dicts or a data frame. If a gate fails, the result's `failures` say why.
    """

    title = "count"

    text: str | None = text_argument()
    _: KW_ONLY
    n: int | None = option(
        None, f"how many walks (default {WALKS}, or {WALKS_FOR_A_CASE} for each case)", limits.WALKS, label="walks"
    )
    baseline: Source | None = option(
        None, "compare with this run; status 3 if worse", placeholder="RUN.json", kind="file"
    )
    min_pass: float | None = option(None, "status 3 if a smaller share passes", Range(0, 1), placeholder="SHARE")
    output: Destination | Sequence[Destination] | None = output_option(
        "write the run as .json, .csv or JUnit's .xml", default=()
    )

    @property
    def _has_cases(self) -> bool:
        return self.cases is not None or bool(self._cases)

    def run(self, handle: Handle) -> Run[Odds]:
        paths = self._paths()
        baseline = None if self.baseline is None else read_run(self.baseline, handle.warn)
        seed = baseline.seed if baseline else random_seed()
        batches = self.batches(handle, self.text, seed)
        n = self.n or (WALKS_FOR_A_CASE if self._has_cases else WALKS)
        if baseline:
            batches, n = (
                [
                    self._paired(batch, baseline, before)
                    for batch, before in zip(batches, _befores(baseline, batches), strict=True)
                ],
                self.n or _walks_of(baseline),
            )
        self._check(batches, n)
        batches = self.routed(batches)
        if self._case:  # another job's, which will need its tokens; a server that has none refuses before any request
            with handle.running() as predictor:
                self._case.start(predictor.vocabulary)
        counting = Counting(batches, n, self.spending(), keeps_walks=not self._has_cases)
        first = next(iter(batches[0].cases))
        seed = first.sampler.seed if not self._has_cases or self.seed is not None else seed
        result = partial(self._result, counting, seed, baseline)
        for progress in run_batches(batches, counting.work, keep=self.keep):
            if self.vary or self._has_cases:  # a tree's counts would mix them
                progress = progress._replace(steps=(), verdicts=())
            has_result = counting.finished if self._has_cases else progress.total
            yield progress._replace(partial=partial(result, whole=False)) if has_result else progress
        run = result(whole=True)
        if self.baseline is not None or self.min_pass is not None:
            gate.check_answered(run)
        for path in paths:
            self.write(path, gate.FORMATS[path.suffix.lower()](run, self.min_pass))
        return run

    def printed(self, handle: Handle, *, as_json: bool) -> Output:
        """Ctrl+C still prints the cases that are finished."""
        latest = Progress("")

        def watch(progress: Progress) -> None:
            nonlocal latest
            latest = progress
            handle.progress(*progress[:3])

        try:
            run = wait(self.run(handle), watch)
        except KeyboardInterrupt:
            if self._has_cases and latest.partial:
                yield from [json_line(latest.partial().to_dict())] if as_json else latest.partial().report()
            raise
        yield from [json_line(run.to_dict())] if as_json else run.report()
        yield from (Aside(f"wrote {path}") for path in several(self.output))
        if run.failures:
            raise gate.GateFailed("; ".join(run.failures))

    def _paths(self) -> list[Path]:
        for name in several(self.output):
            if Path(name).suffix.lower() not in gate.FORMATS:
                raise InputError(Option("output"), f" must end with one of {', '.join(gate.FORMATS)}, unlike {name}")
        return [path for name in several(self.output) if (path := self.free_path(name))]

    def _paired(self, batch: Batch[Case], baseline: Odds, before: Trial) -> Batch[Case]:
        """The batch with each case on the noise that it had in the baseline."""
        gate.check_places(before, batch.cases)
        if baseline.partial or before.rate is None:
            raise InputError(Option("baseline"), " must be a whole run, made with a check")
        earlier = {trial.id: trial._case for trial in before.cases or [before]}
        keeps_seed, cases = self.seed is not None or "seed" in batch.variant.settings, []
        if not earlier.keys() & {case.id if self._has_cases else None for case in batch.cases}:
            raise InputError(Option("baseline"), " has none of these cases, so nothing can be compared")
        for case in batch.cases:
            old = earlier.get(case.id if self._has_cases else None)
            sampler = case.sampler if keeps_seed or not old else replace(case.sampler, seed=old.sampler.seed)
            cases.append(replace(case, sampler=sampler, id=old.id if old else case.id))
        return replace(batch, cases=cases)

    def _check(self, batches: list[Batch[Case]], n: int) -> None:
        cases = [case for batch in batches for case in batch.cases]
        if len(cases) * n > MOST_WALKS:
            raise InputError(f"that is {len(cases) * n:,} walks, and the limit for one run is {MOST_WALKS:,}")
        is_gate = self.baseline is not None or self.min_pass is not None
        if (bare := next((case for case in cases if not case.checks), None)) and (
            is_gate or any(c.checks for c in cases)
        ):
            raise InputError(f"{bare.origin or 'the prompt'} has no check; give it one, or give ", *CHECK_OPTIONS)

    def _result(self, counting: Counting, seed: int, baseline: Odds | None, *, whole: bool) -> Odds:
        if self._has_cases:
            trials = [summed(cases) for each in counting.trials.values() if (cases := list(filter(None, each)))]
        else:
            live = {count.batch: count.trial() for _, count in counting.live.values()}
            found = (cases[0] or live.get(batch) for batch, cases in counting.trials.items())
            trials = [replace(trial, id=None) for trial in found if trial]
        first, notes = trials[0], list[str]()
        if baseline:
            befores = _befores(baseline, list(counting.trials))
            earlier = {batch.variant.label: before for batch, before in zip(counting.trials, befores, strict=True)}
            notes += gate.differences(earlier[first.label], first) if whole else ()
            notes += gate.changed_settings((earlier[trial.label], trial) for trial in trials)
            for label, before in earlier.items():
                if before.label and before.label != label:
                    notes.append(f"{label or 'this run'} is compared with the baseline's {before.label}")
            trials = [compared(earlier[trial.label], trial, len(trials)) for trial in trials]
        else:
            trials[1:] = [compared(first, trial, len(counting.trials) - 1) for trial in trials[1:]]
        failures = (
            each for trial in trials for each in gate.failures(trial, self.min_pass, has_baseline=bool(baseline))
        )
        return Odds(
            model=first.model,
            precision=first.precision,
            seed=seed,
            results=tuple(trials),
            partial=self._has_cases and not whole,
            failures=tuple(failures) if whole else (),
            notes=tuple(notes),
            _against=str(self.baseline) if baseline else "",
            _branches=first._branches,
        )


def _befores(baseline: Odds, batches: list[Batch[Case]]) -> list[Trial]:
    return gate.counterparts(baseline, [batch.variant.varied for batch in batches])


def _walks_of(run: Odds) -> int:
    first = run.results[0]
    return (first.cases[0] if first.cases else first).n


JOB = OddsJob
