"""Keeping the walks of a run as they end, so that it can go on after an interruption."""

import json
from dataclasses import replace

from tokenwalk.engine.counting.records import WalkRecord
from tokenwalk.engine.counting.setup import wording_of
from tokenwalk.engine.counting.trials import Trial


class Keeper:
    """This one keeps nothing. A `setup` is a trial that has no walks yet."""

    def earlier(self, setup: Trial) -> Trial | None:
        """Return the trial with the walks that were kept of it. It has outcomes only if it was finished."""
        return None

    def check_answerer(self, setup: Trial) -> None:
        """Refuse a new walk that another model gave than the kept ones. A server names its model only as it replies."""

    def keep_walk(self, setup: Trial, number: int, walk: WalkRecord) -> None:
        pass

    def keep_trial(self, trial: Trial) -> None:
        pass


class MemoryKeeper(Keeper):
    """Keeps walks for the app. They serve any variant that asks the same of the same model, and no other."""

    def __init__(self) -> None:
        self._walks: dict[str, dict[int, WalkRecord]] = {}
        self._finished: dict[str, Trial] = {}

    def earlier(self, setup: Trial) -> Trial | None:
        key = _key(setup)
        return replace(self._finished.get(key, setup), _walks=self._walks[key]) if key in self._walks else None

    def keep_walk(self, setup: Trial, number: int, walk: WalkRecord) -> None:
        self._walks.setdefault(_key(setup), {})[number] = walk

    def keep_trial(self, trial: Trial) -> None:
        self._finished[_key(trial)] = trial


def _key(trial: Trial) -> str:
    model = trial.model, trial.precision, trial.revision
    drawing = trial.sampler, trial._case.stops, trial.max_tokens
    return json.dumps([trial.id, trial.prompt_digest or wording_of(trial), model, drawing])
