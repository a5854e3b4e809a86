"""`odds`: how often a model passes a check, on one case or many, and whether a change helped."""

import hashlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from pathlib import Path

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.rows import WALKS_FOR_A_CASE
from tokenwalk.engine.counting.counter import Counting
from tokenwalk.engine.counting.spending import Spending
from tokenwalk.engine.counting.trials import greedy_replies_vary
from tokenwalk.engine.inputs.files import Source, read_text
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.inputs.values import several
from tokenwalk.engine.jobs.odds import resume
from tokenwalk.engine.jobs.odds.baseline import Baseline, counterpart, on_same_noise
from tokenwalk.engine.jobs.odds.delivery import Delivery, RunFailed
from tokenwalk.engine.jobs.odds.experiment import Experiment, VariantCases
from tokenwalk.engine.jobs.odds.gate import TOLERANCE, Gate
from tokenwalk.engine.jobs.odds.outputs import Outputs
from tokenwalk.engine.jobs.odds.partial import (
    SUFFIX,
    EarlierRun,
    PartialFile,
    is_partial,
    new_path,
    read_earlier,
    unfinished_runs,
)
from tokenwalk.engine.jobs.odds.result import Odds
from tokenwalk.engine.jobs.odds.saved import LARGEST_RUN, parse_run
from tokenwalk.engine.limits import Range
from tokenwalk.engine.options.checks import CHECK_OPTIONS, CheckOptions
from tokenwalk.engine.options.output import Destination, ForceOption, output_option
from tokenwalk.engine.options.prompt import text_argument
from tokenwalk.engine.options.server import DrawOptions
from tokenwalk.engine.options.variants import VariantOptions
from tokenwalk.engine.results.report import Output
from tokenwalk.engine.runner.batches import Batch, run_batches
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Run, json_line, wait
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.sampling.grid import variants_of
from tokenwalk.engine.sampling.sampler import random_seed
from tokenwalk.models.errors import InputError, Option, TokenwalkError

WALKS = 100


@dataclass(frozen=True)
class OddsJob(Job[Odds], CheckOptions, DrawOptions, VariantOptions, ForceOption):
    """Count how often walks pass a check, and say whether a change helped.

    `vary={"temperature": [0.2, 1]}` gives a result for each combination, compared with the first. `cases` is a path,
    a list of dicts or a data frame. Unless a gate passes, the result's `failures` say why.
    """

    title = "count"

    text: str | None = text_argument()
    _: KW_ONLY
    n: int | None = option(
        None, f"how many walks (default {WALKS}, or {WALKS_FOR_A_CASE} for each case)", limits.WALKS, label="walks"
    )
    baseline: Source | None = option(
        None, "compare with this run; status 3 if worse, and 4 if it cannot tell", placeholder="RUN.json", kind="file"
    )
    tolerance: float | None = option(
        None,
        f"the fall from the baseline that you can live with (default {TOLERANCE})",
        Range(0, 1),
        placeholder="SHARE",
    )
    min_pass: float | None = option(None, "status 3 if a smaller share passes", Range(0, 1), placeholder="SHARE")
    resume: Source | None = option(
        None,
        "use the walks of this run, whole or partial, and draw only those it lacks",
        placeholder="RUN",
        kind="file",
    )
    output: Destination | Sequence[Destination] | None = output_option(
        "write the run as .json, .csv, JUnit's .xml, or .md for a pull request", default=()
    )

    @property
    def is_gate(self) -> bool:
        return self.baseline is not None or self.min_pass is not None

    @property
    def _gate(self) -> Gate:
        return Gate(self.min_pass, TOLERANCE if self.tolerance is None else self.tolerance, self.max_requests)

    @property
    def _json_path(self) -> Destination | None:
        return next((each for each in several(self.output) if Path(each).suffix.lower() == ".json"), None)

    def prepare(self, handle: Handle) -> Experiment:
        has_cases = self.cases is not None
        baseline = None if self.baseline is None else _read_baseline(self.baseline, handle.warn)
        earlier = None if self.resume is None else read_earlier(self.resume, handle.warn)
        if earlier and not (has_cases or self.text is not None or self.has_other_prompt or self.vary):
            raise InputError(Option("resume"), " goes with the prompt or the cases, and the settings, of that run")
        model_run = earlier or baseline
        seed = model_run.seed if model_run else random_seed()
        n = self.n or (model_run.n if model_run else WALKS_FOR_A_CASE if has_cases else WALKS)
        batches = self.batches(handle, self.text, seed, lambda cases: _check_size(cases * n))
        self._check(batches)
        arms = [self._arm(place, batch, baseline, earlier) for place, batch in enumerate(batches)]
        batches = [Batch(batch.handle, arm.cases, arm.variant) for batch, arm in zip(batches, arms, strict=True)]
        if earlier and earlier.trials and not resume.keys_of(batches) & earlier.trials.keys():
            raise InputError("the run of ", Option("resume"), " has none of these cases under these variants")
        known_to_vary = baseline and any(greedy_replies_vary(result.trials) for result in baseline.results)
        greedy_n = self.n or (n if known_to_vary else 1)
        finished = resume.without_requests(earlier, batches, n, greedy_n) if earlier else None
        if finished is None:
            batches = self.routed(batches)
            arms = [arm._replace(handle=batch.handle) for arm, batch in zip(arms, batches, strict=True)]
            is_greedy = all(case.sampler.is_greedy for batch in batches for case in batch.cases)
            if earlier is None:  # a resumed run needs fewer, which each server's draw counts
                self.check_requests(batches, greedy_n if is_greedy else n)
        if self.seed is not None or not has_cases:
            seed = arms[0].cases[0].sampler.seed
        file = PartialFile(self._partial_path(batches, earlier, handle.warn), seed, n, handle.warn, earlier)
        return Experiment(
            arms,
            n,
            seed,
            has_cases=has_cases,
            greedy_n=greedy_n,
            keeper=resume.FileKeeper(file, earlier),
            gate=self._gate if self.is_gate else None,
            aim=self._gate.aim(len(arms[0].cases)) if baseline or self._json_path else None,
            against=str(self.baseline) if baseline else "",
            finished=finished,
        )

    def _check(self, batches: list[Batch[Case]]) -> None:
        cases = [case for batch in batches for case in batch.cases]
        bare = next((case for case in cases if not case.checks), None)
        if bare and (self.is_gate or any(case.checks for case in cases)):
            raise InputError(f"{bare.origin or 'the prompt'} has no check; give it one, or give ", *CHECK_OPTIONS)
        if self.tolerance is not None and self.baseline is None and (self.min_pass is not None or not self._json_path):
            raise InputError(Option("tolerance"), " is the fall from a ", Option("baseline"), ", and none is given")

    def _arm(self, place: int, batch: Batch[Case], baseline: Odds | None, earlier: EarlierRun | None) -> VariantCases:
        """The batch on the noise that it had in the run that is resumed, or else in the baseline."""
        cases, variant, has_cases = list(batch.cases), batch.variant, self.cases is not None
        keeps_seed = self.seed is not None or "seed" in variant.settings
        before = None
        if baseline:
            before = Baseline(
                counterpart(baseline, place, variant.varied, cases[0].sampler), cases, has_cases=has_cases
            )
            if earlier is None or earlier.seed == baseline.seed:
                cases = on_same_noise(cases, before.saved.trials, has_cases=has_cases, keeps_seed=keeps_seed)
        if earlier:
            trials = (trial for trial in earlier.trials.values() if trial.label == variant.label)
            cases = on_same_noise(cases, trials, has_cases=has_cases, keeps_seed=keeps_seed)
        return VariantCases(cases, variant, batch.handle, before)

    def _partial_path(self, batches: list[Batch[Case]], earlier: EarlierRun | None, warn: Warn) -> Path:
        """Where the run is kept as it goes. In the data folder, runs of the same prompts start with the same name."""
        if earlier and earlier.file:
            return earlier.file
        if self._json_path:
            return Path(f"{self._json_path}{SUFFIX}")
        digest = hashlib.blake2b(digest_size=4)
        for batch in batches:
            digest.update(ascii((batch.handle.choice.name, batch.variant.label)).encode())
        for case in batches[0].cases:
            digest.update(ascii(case.prompt).encode())
        for path in [] if earlier else unfinished_runs(digest.hexdigest())[:1]:
            warn("an unfinished run of these prompts is kept; to use its walks, give ", Option("resume"), f" {path}")
        return new_path(digest.hexdigest())

    def run_on(self, handle: Handle, subject: Experiment | Case) -> Run[Odds]:
        """Draw and count. A case is the app's or another job's, and only its sampler can vary."""
        experiment = self._varied(subject, handle.warn) if isinstance(subject, Case) else subject
        if experiment.finished is not None:
            return experiment.result(experiment.finished, whole=True)
        batches = [Batch(arm.handle or handle, arm.cases, arm.variant) for arm in experiment.arms]
        spending = self.spending()
        counting = Counting(
            batches,
            experiment.n,
            spending,
            keeps_walks=not experiment.has_cases,
            keeper=experiment.keeper,
            greedy_n=experiment.greedy_n,
            aim=experiment.aim,
        )
        so_far = partial(_result, experiment, counting, spending, whole=False)
        for progress in run_batches(batches, counting.work, keep=self.keep):
            if self.vary:  # a tree's counts would mix the variants
                progress = progress._replace(steps=(), verdicts=())
            has_result = counting.finished if experiment.has_cases else counting.live or counting.finished
            yield progress._replace(partial=so_far) if has_result else progress
        return _result(experiment, counting, spending, whole=True)

    def _varied(self, case: Case, warn: Warn) -> Experiment:
        variants = variants_of(self.vary or (), case.sampler, warn)
        arms = [VariantCases([case.with_settings(variant.settings)], variant) for variant in variants]
        n = self.n or WALKS
        return Experiment(arms, n, case.sampler.seed, has_cases=False, greedy_n=n if case.place else 1)

    def _delivery(self, handle: Handle) -> Delivery:
        outputs = Outputs(
            several(self.output), self, self.baseline, self.resume, [self.cases, self.messages, self.file]
        )
        return Delivery(self.prepare(handle), outputs, self._gate)

    def finish(self, handle: Handle) -> Odds:
        delivery = self._delivery(handle)
        try:
            return wait(delivery.run(self.run_on(handle, delivery.experiment)), lambda each: handle.progress(*each[:3]))
        finally:
            if kept := delivery.kept():
                handle.warn(f"{kept}, which ", Option("resume"), " goes on from")

    def printed(self, handle: Handle, *, as_json: bool) -> Output:
        """Whatever was measured is printed, also after Ctrl+C or a fault."""
        delivery, result, fault = self._delivery(handle), None, None
        try:
            run = delivery.run(self.run_on(handle, delivery.experiment))
            result = yield from self.finish_or_print(run, handle, as_json=as_json)
        except (TokenwalkError, KeyboardInterrupt) as error:
            result, fault = error.result if isinstance(error, RunFailed) else None, error
        if result:
            yield from [json_line(result.to_dict())] if as_json else result.report()
        yield from delivery.asides()
        if fault:
            raise fault
        if result and result.status:
            raise RunFailed("; ".join(result.failures), result=result, status=result.status)


def _result(experiment: Experiment, counting: Counting, spending: Spending, *, whole: bool) -> Odds:
    """A lone prompt shows the walks that it has so far. A table of cases shows only those that are finished."""
    trials = {batch: list(filter(None, its)) for batch, its in counting.trials.items()}
    for _, count in () if experiment.has_cases else counting.live.values():
        trials[count.batch] = [count.trial()]
    return replace(experiment.result(list(trials.values()), whole=whole), usage=spending.usage())


def _read_baseline(source: Source, warn: Warn) -> Odds:
    text = read_text(source, warn, None, LARGEST_RUN)
    if is_partial(text) or (run := parse_run(text, source)).partial:
        raise InputError(Option("baseline"), f" must be a whole run; finish {source} with ", Option("resume"))
    return run


def _check_size(walks: int) -> None:
    if walks > limits.MOST_WALKS:
        raise InputError(f"that is {walks:,} walks, and the limit for one run is {limits.MOST_WALKS:,}")


JOB = OddsJob
