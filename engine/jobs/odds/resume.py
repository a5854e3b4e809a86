"""Going on from an earlier run: which of its walks may be used, and keeping the new ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.count import judged_again
from tokenwalk.engine.counting.keeper import Keeper
from tokenwalk.engine.counting.records import Ending, WalkRecord
from tokenwalk.engine.counting.setup import differences, has_same_prompt, request_of, wording_of
from tokenwalk.engine.counting.trials import Trial
from tokenwalk.engine.jobs.odds.partial import EarlierRun, PartialFile, TrialKey, key_of
from tokenwalk.engine.jobs.odds.result import Odds
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.text.numbers import first_few
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.files.source import canonical


class FileKeeper(Keeper):
    """Keeps each walk in a partial file, and gives out those of the run that is resumed."""

    def __init__(self, file: PartialFile, earlier: EarlierRun | None) -> None:
        self.file = file
        self._trials = earlier.trials if earlier else {}
        self._answerers: dict[tuple[str, object], dict[str, Any]] = {}
        for trial in self._trials.values():
            self._answerers.setdefault(_route_of(trial), {}).update(trial.answered_by or {})

    def earlier(self, setup: Trial) -> Trial | None:
        """Refuse walks that were drawn for another question."""
        if (trial := self._trials.get(key_of(setup))) is None:
            return None
        changes = list(map(str, differences(trial, setup)))
        if changes or not has_same_prompt(trial, setup):
            what = f"case {setup.id!r:.40}" if setup._case.origin else "its walks"
            how = f"under other settings: {first_few(changes, 4)}" if changes else "for another prompt"
            raise InputError("the run of ", Option("resume"), f" drew {what} {how}")
        return trial

    def check_answerer(self, setup: Trial) -> None:
        earlier = self._answerers.get(_route_of(setup))
        if (
            earlier
            and earlier != setup.answered_by
            and (changes := differences(replace(setup, answered_by=earlier), setup))
        ):
            raise InputError("the run of ", Option("resume"), f" was answered otherwise: {first_few(changes, 4)}")

    def keep_walk(self, setup: Trial, number: int, walk: WalkRecord) -> None:
        if walk.ending is not Ending.UNANSWERED:
            self.file.add_walk(setup, number, walk)

    def keep_trial(self, trial: Trial) -> None:
        if trial.rate and trial.rate.best:  # that took work which its walks do not hold
            self.file.add_trial(trial)

    def has_unused_walks(self, run: Odds) -> bool:
        """Whether the run that was resumed has cases, variants or walks that this one left out."""
        used = {key_of(trial): trial.n for result in run.results for trial in result.trials}
        return any(max(trial._walks, default=-1) >= used.get(key, 0) for key, trial in self._trials.items())


def _route_of(trial: Trial) -> tuple[str, object]:
    """The cases of one variant have one model, unless their requests ask for several."""
    return trial.label, (trial.answered_by or {}).get("served")


def keys_of(batches: Sequence[Batch[Case]]) -> set[TrialKey]:
    return {(batch.variant.label, case.id) for batch in batches for case in batch.cases}


def without_requests(
    earlier: EarlierRun, batches: Sequence[Batch[Case]], n: int, greedy_n: int
) -> list[list[Trial]] | None:
    """Every trial judged again, if a server has given all their replies already. It need not even be running."""
    found: list[list[Trial]] = []
    for batch in batches:
        found.append([])
        for case in batch.cases:
            trial = earlier.trials.get((batch.variant.label, case.id))
            if trial is None or not _asks_the_same(trial, case, batch):
                return None
            needed = greedy_n if case.sampler.is_greedy else n
            walks = [trial._walks.get(number) for number in range(needed)]
            if any(walk is None or walk.ending is Ending.UNANSWERED for walk in walks):
                return None
            found[-1].append(judged_again(trial, case, needed))
    return found


def _asks_the_same(trial: Trial, case: Case, batch: Batch[Case]) -> bool:
    """If this cannot be told without the server, the answer is no, and the run compares the two in full."""
    choice, old = batch.handle.choice, trial._case
    return (
        trial.server_drew
        and canonical(choice.name) == trial.model
        and (choice.served is None or choice.served in (trial.answered_by or {}).values())
        and wording_of(trial) == wording_of(replace(trial, _case=case))
        and (trial.answered_by is None or trial.request == request_of(case))
        and (old.sampler, old.stops, old.max_tokens) == (case.sampler, case.stops, case.max_tokens)
    )
