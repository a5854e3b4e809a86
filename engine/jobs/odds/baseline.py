"""An earlier run as a baseline: pairing today's cases with its own, and naming how the two differ."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.count import judged_again
from tokenwalk.engine.counting.setup import differences
from tokenwalk.engine.counting.trials import Counted, SuiteTrial, Trial
from tokenwalk.engine.counting.verdicts import names
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.jobs.odds.result import Odds
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.text.numbers import first_few
from tokenwalk.models.errors import InputError, Option

_CHANGES = 8  # of settings, that are named


class Baseline:
    """One variant of a saved run. Its replies are judged by today's checks, so that only the replies differ."""

    def __init__(self, saved: Counted, cases: Sequence[Case], *, has_cases: bool) -> None:
        today = {case.id if has_cases else None: case for case in cases}
        if not any(trial.id in today for trial in saved.trials):
            raise InputError(Option("baseline"), " has none of these cases, so nothing can be compared")
        _check_places(saved, cases)
        self.saved = saved
        trials = [judged_again(trial, today[trial.id]) if trial.id in today else trial for trial in saved.trials]
        self.result: Counted = SuiteTrial.of(trials) if isinstance(saved, SuiteTrial) else trials[0]

    def notes(self, result: Counted, *, whole: bool) -> Iterator[str]:
        """Sentences on the cases that are on one side only, or were checked in another way."""
        earlier, now = ({trial.id: trial for trial in each.trials} for each in (self.saved, result))
        if whole and (gone := [trial for id, trial in earlier.items() if id not in now]):
            yield f"only in the baseline: {names(gone)}"
        if new := [trial for id, trial in now.items() if id not in earlier]:
            yield f"not in the baseline, so not compared: {names(new)}"
        if changed := [trial for id, trial in now.items() if id in earlier and _is_rejudged(earlier[id], trial)]:
            yield f"the baseline was checked in another way, so today's checks judged its replies: {names(changed)}"
        if self.saved.label and self.saved.label != result.label:
            yield f"{result.label or 'this run'} is compared with the baseline's {self.saved.label}"


def _is_rejudged(saved: Trial, today: Trial) -> bool:
    return saved._case.checks != today._case.checks or bool(today._before and today._before.matched != saved.matched)


def counterpart(run: Odds, place: int, varied: dict[str, Any], sampler: Sampler) -> Counted:
    """The run's variant that shares most of these values, then most of the sampler, and then has the same place.

    So a variant whose wording has been edited is still compared with its earlier self.
    """

    def likeness(at: int) -> tuple[int, int, bool]:
        result, settings = run.results[at], sampler.saved()
        shared = sum(result.varied.get(name) == value for name, value in varied.items())
        differing = sum(result.sampler.get(name) != settings.get(name) for name in {*result.sampler, *settings})
        return shared, -differing, at == place

    return run.results[max(range(len(run.results)), key=likeness)]


def on_same_noise(cases: Iterable[Case], earlier: Iterable[Trial], *, has_cases: bool, keeps_seed: bool) -> list[Case]:
    """The cases with the ids and, unless they keep their own, the seeds that these trials drew them with."""
    by_id, paired = {trial._case.id if has_cases else None: trial._case for trial in earlier}, []
    for case in cases:
        if old := by_id.get(case.id if has_cases else None):
            sampler = case.sampler if keeps_seed else replace(case.sampler, seed=old.sampler.seed)
            case = replace(case, sampler=sampler, id=old.id)
        paired.append(case)
    return paired


def _check_places(saved: Counted, cases: Iterable[Case]) -> None:
    """Refuse cases without ids whose rows have moved, since each would be compared with another."""
    earlier = {trial.id: trial._case.prompt for trial in saved.trials if trial.id}
    ids = {_wording(prompt): id for id, prompt in earlier.items()}
    for number, case in enumerate(cases, 1):
        wording, old = _wording(case.prompt), earlier.get(case.id or "")
        if case.id == str(number) and wording in ids and old and _wording(old) != wording:
            raise InputError(f"{case.origin} was case {ids[wording]} in the baseline; give the rows ids that pair them")


def _wording(prompt: Prompt) -> str:
    return json.dumps([prompt.text, prompt.system, prompt.messages and prompt.messages.messages], sort_keys=True)


def changed_settings(results: Iterable[Counted]) -> Iterator[str]:
    """A sentence on the settings that differ between baseline and run, other than those that the run varies."""
    changes: dict[str, None] = {}
    for result in results:
        varied = {name.replace("_", "-") for name in result.varied}
        for trial in result.trials:
            found = differences(trial._before, trial) if trial._before else []
            changes |= dict.fromkeys(str(each) for each in found if each.name not in varied)
    if changes:
        yield f"settings that differ from the baseline's: {first_few(list(changes), _CHANGES)}"
