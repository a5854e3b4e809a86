"""A variant's trials as one result, compared with another's, and that comparison in words."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tokenwalk.engine.counting.trials import Comparison, Outcome, Trial, rate_fields
from tokenwalk.engine.results.report import Cell, shortened
from tokenwalk.engine.stats.paired import Pairs, levels, total
from tokenwalk.engine.stats.rates import Rate
from tokenwalk.engine.stats.unpaired import Samples
from tokenwalk.engine.text.numbers import counted, first_few

_NAMED = 10  # cases in one sentence


def summed(cases: Sequence[Trial]) -> Trial:
    """The trial of all these cases' walks. Its sampler and length are those that all of them share."""
    first, counts = cases[0], Counter[tuple[str, bool | None]]()
    for case in cases:
        counts.update({(each.text, each.matches): each.count for each in case.outcomes})
    n = sum(case.n for case in cases)
    figures: dict[str, Any] = {"n": n}
    if rates := [case.rate for case in cases if case.rate]:
        figures = rate_fields(Rate(sum(rate.matched for rate in rates), n, sum(rate.undecided for rate in rates)))
    if rates and not first.server_drew:
        figures["at_least"] = math.fsum(rate.at_least * rate.n for rate in rates) / n
        figures["at_most"] = math.fsum(rate.at_most * rate.n for rate in rates) / n
    return replace(
        first,
        **figures,
        id=None,
        sampler={key: value for key, value in first.sampler.items() if all(c.sampler.get(key) == value for c in cases)},
        outcomes=tuple(
            Outcome(text=text, count=count, matches=passes) for (text, passes), count in counts.most_common()
        ),
        distinct=len(counts),
        max_tokens=first.max_tokens if len({case.max_tokens for case in cases}) == 1 else None,
        cut=sum(case.cut for case in cases),
        blocked=sum(case.blocked for case in cases),
        streams=(),
        asked=None,
        cases=tuple(cases),
        _obstacles=sum((case._obstacles for case in cases), Counter[str]()),
    )


def compared(before: Trial, after: Trial, comparisons: int) -> Trial:
    """`after`, with its comparison and each of its cases'. `comparisons` is how many the run makes like this one."""
    earlier = {case.id: case for case in before.cases or [before]}
    cases = [case for case in after.cases or [after] if case.id in earlier]
    if not cases or before.rate is None or after.rate is None:
        return after
    each: list[Pairs | Samples]
    if before.server_drew or after.server_drew:
        rates = [(old, new) for case in cases if (old := earlier[case.id].rate) and (new := case.rate)]
        each = [Samples([its]) for its in rates]
        whole: Pairs | Samples = Samples(rates)
        walks = min(rate.n for rate in rates[0])
    else:
        pairs = [Pairs.of(earlier[case.id].by_stream(), case.by_stream()) for case in cases]
        each, whole, walks = list(pairs), total(pairs), pairs[0].n
    whole_level, case_level = levels([its.least_p for its in each], comparisons)
    done = {
        case.id: replace(case, comparison=_comparison(its, case_level, walks), _before=earlier[case.id])
        for case, its in zip(cases, each, strict=True)
    }
    return replace(
        after,
        comparison=_comparison(whole, whole_level, walks),
        cases=tuple(done.get(case.id, case) for case in after.cases),
        _before=before,
    )


def _comparison(test: Pairs | Samples, level: float, walks: int) -> Comparison:
    (low, high), verdict = test.interval, test.verdict(level)
    gained, lost = (test.gained, test.lost) if isinstance(test, Pairs) else (None, None)
    growth = test.growth_needed(level) if verdict == "undecided" else None
    needed = None if growth is None else int(float(f"{growth * walks:.2g}"))
    return Comparison(
        gained=gained, lost=lost, change=test.change, low=low, high=high, verdict=verdict, n_needed=needed
    )


def with_verdict(trial: Trial, verdict: str) -> list[Trial]:
    """The trial's cases that have this verdict, with the largest change first."""
    found = [
        (abs(case.comparison.change), case)
        for case in trial.cases
        if case.comparison and case.comparison.verdict == verdict
    ]
    return [case for _, case in sorted(found, key=lambda each: -each[0])]


def names(cases: Sequence[Trial]) -> str:
    return first_few([f"{case.id:.40}" for case in cases], _NAMED)


def flip(case: Trial) -> tuple[str, str] | None:
    """The commonest pair of replies of which the earlier passed and this one fails.

    Unpaired walks give the commonest reply of each kind.
    """
    if case._before and (case.server_drew or case._before.server_drew):
        passed = next((each.text for each in case._before.outcomes if each.matches), None)
        return None if passed is None or case.commonest_failure is None else (passed, case.commonest_failure)
    pairs = zip(case._before.by_stream() if case._before else (), case.by_stream(), strict=False)
    lost = Counter((before[0], after[0]) for before, after in pairs if before[1] is True and after[1] is False)
    return next((pair for pair, _ in lost.most_common(1)), None)


def sentences(trial: Trial, name: str) -> Iterator[list[Cell]]:
    """What the trial's comparison found. `name` is the trial's in these sentences."""
    if (comparison := trial.comparison) is None:
        return
    if comparison.gained is None:
        pairs = "unpaired walks" if comparison.verdict != "undecided" else f"a change of {comparison} in unpaired walks"
    else:
        pairs = f"{counted(comparison.gained, 'walk')} gained and {comparison.lost:,} lost"
    if comparison.verdict == "same":
        yield [f"{name}: same, as no walk's outcome changed"]
    elif comparison.verdict != "undecided":
        yield [f"{name}: {comparison.verdict}, {comparison}, with {pairs}"]
    else:
        each = " for each case" if trial.cases else ""
        advice = (
            f"about {comparison.n_needed:,} walks{each} would settle a change this large"
            if comparison.n_needed
            else "no sign of a change either way"
        )
        if (more := (trial.undecided or 0) - ((trial._before and trial._before.undecided) or 0)) > 0:
            advice = f"{more:,} more walks are undecided than before, and may hide a change"
        yield [f"{name}: undecided, with {pairs}; {advice}"]
    for verdict in ("better", "worse"):
        if cases := with_verdict(trial, verdict):
            yield [f"  {verdict}: {names(cases)}"]
    fallen = with_verdict(trial, "worse")
    if not fallen and comparison.verdict == "worse":
        fallen = sorted(trial.cases, key=lambda case: case.comparison.change if case.comparison else 0)[:1] or [trial]
    for case in fallen[:3]:
        if replies := flip(case):
            yield [
                f"  {case.id or 'a walk':.40} passed with ",
                shortened(replies[0]),
                " and now fails with ",
                shortened(replies[1]),
            ]
