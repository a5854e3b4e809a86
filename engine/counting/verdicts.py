"""Comparing a trial with another, and that comparison in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from tokenwalk.engine.counting.outcomes import Outcome
from tokenwalk.engine.counting.setup import differences, has_same_prompt
from tokenwalk.engine.counting.trials import Comparison, Counted, SuiteTrial, Trial, counted_only, greedy_replies_vary
from tokenwalk.engine.results.report import Cell, shortened
from tokenwalk.engine.sampling.stages import STAGES
from tokenwalk.engine.stats.change import WEIGHED_RISK, CaseChange, Change
from tokenwalk.engine.stats.paired import FALSE_ALARMS, Pairs, levels
from tokenwalk.engine.stats.rates import ROUNDING
from tokenwalk.engine.text.numbers import counted, first_few

_NAMED = 10  # cases in one sentence
_MATTERS = 0.05  # the change from which a case is named, where sharp rates show even the slightest
_EXAMPLES = 3  # of cases that fell
C = TypeVar("C", bound=Counted)


def compared(before: Counted, after: C, comparisons: int) -> C:
    """`after`, with its comparison and each of its cases'. `comparisons` is how many the run makes like this one."""
    earlier = {trial.id: trial for trial in before.trials if trial.rate and trial.n}
    trials = [trial for trial in after.trials if trial.id in earlier and trial.rate and trial.n]
    if not trials:
        return after
    if greedy_replies_vary([*before.trials, *after.trials]):
        earlier, trials = {trial.id: trial for trial in counted_only(earlier.values())}, counted_only(trials)
    changes = [_change(earlier[trial.id], trial) for trial in trials]
    whole_level, case_level = levels([Change([each]).least_p for each in changes], comparisons)
    whole = Change(changes, WEIGHED_RISK / comparisons)
    done = {
        trial.id: replace(
            trial,
            comparison=_comparison(Change([change], whole.weighed_risk / len(changes)), case_level),
            _before=earlier[trial.id],
        )
        for trial, change in zip(trials, changes, strict=True)
    }
    if not isinstance(after, SuiteTrial):
        return done[trials[0].id]  # type: ignore[return-value]
    cases = tuple(done.get(case.id, case) for case in after.cases)
    return replace(after, comparison=_comparison(whole, whole_level), _cases=cases)


def _change(before: Trial, after: Trial) -> CaseChange:
    assert before.rate and after.rate
    if before.server_drew or after.server_drew:
        return CaseChange(before.rate, after.rate)
    change = CaseChange(before.rate, after.rate, Pairs.of(before.by_stream(), after.by_stream()))
    return change._replace(is_unchanged=_is_unchanged(before, after, change))


def _is_unchanged(before: Trial, after: Trial, change: CaseChange) -> bool:
    """Whether both were drawn from one distribution, so that any difference between their walks is luck or noise.

    A revision does not cover a server or a user's own stage, so there the walks must bear it out by being equal.
    """
    if not has_same_prompt(before, after) or any(each.name != "seed" for each in differences(before, after)):
        return False
    if all(old == new for old, new in zip(before.by_stream(), after.by_stream(), strict=False)):
        return before.sampler == after.sampler or (_is_pinned(before) and _is_pinned(after))
    return (
        _is_pinned(before)
        and _is_pinned(after)
        and Change([change]).verdict(FALSE_ALARMS / 1000) in ("same", "undecided")
    )


def _is_pinned(trial: Trial) -> bool:
    """Whether what was recorded of the trial is all that its distribution depends on."""
    has_own_stage = any(name not in STAGES for name in trial._case.sampler.active)
    return bool(trial.revision and trial.prompt_digest) and not trial.server_top and not has_own_stage


def _comparison(change: Change, level: float) -> Comparison:
    (low, high), verdict, pairs = change.interval_at(level), change.verdict(level), change.pairs
    return Comparison(
        gained=pairs and pairs.gained,
        lost=pairs and pairs.lost,
        change=change.estimate,
        low=low,
        high=high,
        verdict=verdict,
        n_needed=change.walks_for_verdict(level) if verdict == "undecided" else None,
        _change=change,
        _level=level,
    )


def with_verdict(result: Counted, verdict: str) -> list[Trial]:
    """The suite's cases that have this verdict, with the largest change first."""
    found = [case for case in result.cases if case.comparison and case.comparison.verdict == verdict]
    return sorted(found, key=lambda case: -abs(_change_in(case)))


def matters(comparison: Comparison | None) -> bool:
    """Whether it has a verdict that is worth naming: the change is large, or the listed walks alone show it."""
    if comparison is None or comparison.verdict not in ("better", "worse"):
        return False
    change = comparison._change
    return abs(comparison.change) >= _MATTERS - ROUNDING or bool(change and change.counts_show(comparison._level))


def verdict_in_words(comparison: Comparison) -> str:
    is_slight = comparison.verdict in ("better", "worse") and not matters(comparison)
    return f"slightly {comparison.verdict}" if is_slight else comparison.verdict


def _change_in(trial: Trial) -> float:
    return trial.comparison.change if trial.comparison else 0.0


def names(trials: Sequence[Trial]) -> str:
    return first_few([f"{trial.id or 'the prompt':.40}" for trial in trials], _NAMED)


def flip(trial: Trial) -> tuple[str, Outcome] | None:
    """The commonest pair of replies of which the earlier passed and this one fails.

    Unpaired walks give the commonest reply of each kind.
    """
    if (before := trial._before) is None:
        return None
    if trial.server_drew or before.server_drew:
        passed = next((each.text for each in before.outcomes if each.matches), None)
        failure = next((each for each in trial.outcomes if each.matches is False), None)
        return None if passed is None or failure is None else (passed, failure)
    pairs = zip(before.by_stream(), (trial.outcomes[index] for index in trial.streams), strict=False)
    lost = Counter((text, now) for (text, passed), now in pairs if passed and now.matches is False)
    return next((pair for pair, _ in lost.most_common(1)), None)


def sentences(result: Counted, name: str, *, of_baseline: bool = False) -> Iterator[list[Cell]]:
    """What the comparison found. `name` is the result's in these sentences."""
    if (comparison := result.comparison) is None:
        return
    if comparison.verdict == "same" and not (comparison.gained or comparison.lost or with_verdict(result, "worse")):
        yield [f"{name}: same, as no walk's outcome changed"]
    elif comparison.verdict != "undecided":
        yield [f"{name}: {verdict_in_words(comparison)}, {comparison}, with {_evidence(result, comparison)}"]
    else:
        advice = _advice(result, comparison, of_baseline)
        yield [f"{name}: undecided, {comparison}, with {_evidence(result, comparison)}; {advice}"]
    slight = 0
    for verdict in ("better", "worse"):
        cases = with_verdict(result, verdict)
        if named := [case for case in cases if matters(case.comparison)]:
            yield [f"  {verdict}: {names(named)}"]
        slight += len(cases) - len(named)
    if slight:
        yield [f"  {counted(slight, 'case')} changed by under {100 * _MATTERS:g} points, which --json lists"]
    fallen = [case for case in with_verdict(result, "worse") if matters(case.comparison)]
    if not fallen and comparison.verdict == "worse" and matters(comparison):
        fallen = [min(result.trials, key=_change_in)]
    for trial in fallen[:_EXAMPLES]:
        if replies := flip(trial):
            passed, failure = replies
            opening = f"  {trial.id or 'a walk':.40} passed with "
            yield [opening, shortened(passed), " and now fails with ", failure.quoted, f" ({failure.reason})"]


def _evidence(result: Counted, comparison: Comparison) -> str:
    """Where every rate is certain, as for greedy walks, the evidence is the cases and not their equal walks."""
    if comparison._change and comparison._change.is_certain:
        if not isinstance(result, SuiteTrial):
            return "both rates certain"
        better, worse = (len(with_verdict(result, verdict)) for verdict in ("better", "worse"))
        return f"{counted(better, 'case')} better, {worse:,} worse"
    change = comparison._change
    if change and change.is_weighed and not change.is_shown_by_walks_alone(comparison._level):
        return "weighed rates"
    if comparison.gained is None:
        return "unpaired walks"
    return f"{counted(comparison.gained, 'walk')} gained and {comparison.lost:,} lost"


def _advice(result: Counted, comparison: Comparison, of_baseline: bool) -> str:
    earlier = [trial._before for trial in result.trials if trial._before]
    walks_before = sum(trial.n for trial in earlier) or 1
    expected = round(result.n * sum(trial.undecided or 0 for trial in earlier) / walks_before)
    if (more := (result.undecided or 0) - expected) > 0:
        return f"{more:,} more walks are undecided than before, and may hide a change"
    noise = comparison._change.uncertainty.noise if comparison._change else 0
    if noise and noise >= abs(comparison.change):
        return "the noise of a quantised model could make a change this large"
    if comparison.n_needed is None:
        return "no sign of a change either way"
    each = " for each case" if isinstance(result, SuiteTrial) else ""
    where = ", in the baseline too," if of_baseline else ""
    return f"about {comparison.n_needed:,} walks{each}{where} would settle a change this large"
