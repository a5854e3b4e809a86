"""The app's counts: a new rate beside the last one, the weights in the Tree, and the form in which a count goes out."""

from dataclasses import dataclass, replace

from tokenwalk.engine.cases.writing import prompt_giving
from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.counting.trials import Trial
from tokenwalk.engine.counting.verdicts import compared
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.jobs.odds.result import Odds
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.stats.rates import Rate
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.traffic import Traffic, WeighedTraffic
from tokenwalk.models.text.vocabulary import Ids, Vocabulary
from tokenwalk.tui.explorer.state import Explorer


@dataclass
class Counts:
    """The latest count, and the last one before it under another prompt or sampler."""

    _latest: Trial | None = None
    _earlier: Trial | None = None

    def add(self, trial: Trial) -> None:
        self._earlier, self._latest = self._counterpart(trial), trial

    def beside_the_old(self, trial: Trial) -> str:
        """The trial's rate, the earlier one and the verdict. Empty if no earlier count asked the same question."""
        before = self._counterpart(trial)
        if before is None or (change := compared(before, trial, 1).comparison) is None:
            return ""
        changed = {"prompt": _prompt(before) != _prompt(trial), "sampler": _sampler(before) != _sampler(trial)}
        what = " and ".join(name for name, is_changed in changed.items() if is_changed)
        return f"{change.verdict}: now {trial.rate}; with the old {what}, {before.rate}"

    def rate_of(self, prompt: Ids, sampler: Sampler, checks: tuple[Check, ...]) -> Rate | None:
        """That of a count of whole replies to this prompt, if one is remembered."""
        for trial in filter(None, (self._latest, self._earlier)):
            place = trial._case.place
            is_same = place and tuple(place.text.ids) == prompt and trial._case.checks == checks
            if is_same and _sampler(trial) == replace(sampler, seed=0):
                return trial.rate
        return None

    def _counterpart(self, trial: Trial) -> Trial | None:
        for before in (self._latest, self._earlier):
            if before and _question(before) != _question(trial):
                return None
            if before and (_prompt(before), _sampler(before)) != (_prompt(trial), _sampler(trial)):
                return before
        return None


def _question(trial: Trial) -> object:
    """What must be the same for two rates to be compared: the checks, the limits, and the reply so far."""
    case = trial._case
    written = tuple(case.place.text.ids[case.place.text.prompt_length :]) if case.place else ()
    return case.checks, case.stops, case.max_tokens, written


def _prompt(trial: Trial) -> object:
    place = trial._case.place
    return tuple(place.text.ids[: place.text.prompt_length]) if place else None


def _sampler(trial: Trial) -> Sampler:
    return replace(trial._case.sampler, seed=0)


def show_weights(ui: Explorer, start: Node, trial: Trial) -> None:
    """Let the Tree's bands use what was weighed. The likeliest failure becomes a branch, if no walk drew it.

    So does a reply that is known to pass, if no walk passed.
    """
    traffic, failure = WeighedTraffic(start, trial._splits or {}), trial.likeliest_failure
    if failure and failure._tokens:
        traffic.add_undrawn(
            ui.tree.extend(start, failure._tokens, "searched"), Traffic(failed=failure.chance * trial.n)
        )
    passing = [tokens for tokens, split in (trial._splits or {}).items() if tokens and split.passing == 1]
    if passing and not trial.matched and trial.at_least:
        share = trial.at_least / len(passing)  # their mean, since the splits do not hold each one's weight
        traffic.add_undrawn(ui.tree.extend(start, passing[0], "searched"), Traffic(passed=share * trial.n))
    ui.notes.traffic_of = traffic


def as_the_command_has_it(run: Odds, vocabulary: Vocabulary) -> Odds:
    """A count from a place in the tree, with that place as a prompt, so that its JSON can be opened and resumed."""

    def with_prompt(trial: Trial) -> Trial:
        if trial._case.place is None:
            return trial
        ids = tuple(trial._case.place.text.ids)
        prompt = prompt_giving(vocabulary, ids) or Prompt(ids=ids)
        return replace(trial, _case=replace(trial._case, prompt=prompt, place=None))

    place = run.results[0].trials[0]._case.place
    if place and place.written and not place.is_chat:  # no command lets a check see the end of a plain prompt
        note = f"the checks also saw {place.written:.60}, the start of the reply, so this run can be no baseline"
        run = replace(run, partial=True, notes=(*run.notes, note))
    return replace(run, results=tuple(with_prompt(result.trials[0]) for result in run.results))
