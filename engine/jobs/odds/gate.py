"""The gate: whether a run is shown to be safe, shown to be worse, or neither, and why."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from tokenwalk.engine import limits
from tokenwalk.engine.counting.records import Ending
from tokenwalk.engine.counting.trials import Comparison, Counted, SuiteTrial, Trial
from tokenwalk.engine.counting.verdicts import names, with_verdict
from tokenwalk.engine.inference.weighing import Aim
from tokenwalk.engine.stats.change import CaseChange, Change, detectable_fall
from tokenwalk.engine.stats.paired import FALSE_ALARMS
from tokenwalk.engine.stats.rates import ROUNDING
from tokenwalk.engine.text.numbers import counted

TOLERANCE = 0.05
_ONE_CASE = 5  # times the tolerance, by which a single case may fall
MOST_COST = 10  # times the usual, that a local run may take to settle the tolerance
_NARROWEST = 0.001  # half of an interval


class Status(IntEnum):
    """The exit status of a gate."""

    PASSED = 0
    FAILED = 3
    UNSURE = 4


class GateFinding(NamedTuple):
    status: Status
    label: str  # of the variant
    message: str
    cases: Sequence[Trial] = ()  # those at fault

    def __str__(self) -> str:
        return f"{self.label}: {self.message}" if self.label else self.message


def status_of(findings: Sequence[GateFinding]) -> Status:
    return min((each.status for each in findings), default=Status.PASSED)


@dataclass(frozen=True)
class Gate:
    min_pass: float | None = None
    tolerance: float = TOLERANCE
    max_requests: float = math.inf

    def aim(self, cases: int) -> Aim:
        """How sharp each case must be for their mean to be within half the tolerance. Two such runs always settle it.

        The rule looks only at widths, so the comparison is made once, and its risk holds.
        """
        return Aim(max(self.tolerance / 2, _NARROWEST) * math.sqrt(cases), MOST_COST)

    def findings(self, result: Counted, baseline: Counted | None) -> list[GateFinding]:
        """What keeps one variant from passing. What cannot be told is said only if nothing is shown to be worse."""
        failures = [*(self._falls(result) if baseline else ()), *self._too_few(result)]
        doubts = [*_without_verdict(result), *(self._doubts(result, baseline) if baseline else ())]
        if baseline and not failures and not any(each.cases for each in doubts):
            doubts += self._open_fall(result, baseline)
        return failures + [each for each in doubts if not failures or each.cases]

    def when_passed(self, baselines: Sequence[Counted]) -> str:
        """What has been shown, if there is no finding."""
        shown = [f"a fall of {_points(2 * self.tolerance)} is ruled out"] if baselines else []
        if baselines and not any(each.matched for each in baselines):
            shown = ["no walk of the baseline passes these checks either, so there was nothing to lose"]
        shown += [] if self.min_pass is None else [f"the best estimate is at least {self.min_pass * 100:g}%"]
        return f"the gate passes: {', and '.join(shown)}"

    def _falls(self, result: Counted) -> Iterator[GateFinding]:
        cases = [case for case in with_verdict(result, "worse") if _fell(case, _ONE_CASE * self.tolerance)]
        if _fell(result, self.tolerance):
            whole = " as a whole" if isinstance(result, SuiteTrial) else ""
            yield GateFinding(Status.FAILED, result.label, f"worse than the baseline{whole}: {result.comparison}")
        if cases:
            hint = "; if this server's greedy replies vary, record and run with --n 8" * any(map(_is_one_reply, cases))
            yield GateFinding(Status.FAILED, result.label, f"worse than the baseline in {names(cases)}{hint}", cases)

    def _too_few(self, result: Counted) -> Iterator[GateFinding]:
        def is_under(each: Counted) -> bool:
            return bool(each.rate and self.min_pass is not None and each.rate.estimate < self.min_pass - ROUNDING)

        if result.rate and self.min_pass is not None and is_under(result):
            estimate = math.floor(1e4 * (result.rate.estimate + ROUNDING / 2)) / 100  # never rounded up to the limit
            message = f"{estimate:g}% pass, which is under {self.min_pass * 100:g}%{_undecided_walks(result, '; ')}"
            yield GateFinding(Status.FAILED, result.label, message, list(filter(is_under, result.trials)))

    def _doubts(self, result: Counted, baseline: Counted) -> Iterator[GateFinding]:
        ids = {trial.id for trial in result.trials}
        if gone := [trial for trial in baseline.trials if trial.id not in ids]:
            message = (
                f"this run lacks {counted(len(gone), 'case')} of the baseline ({names(gone)}); if that is meant, "
                "record the baseline again"
            )
            yield GateFinding(Status.UNSURE, result.label, message)
        if hiding := [trial for trial in result.trials if self._may_hide_a_fall(trial) and result.cases]:
            cause = _undecided_walks(hiding[0], ": ") or ": the baseline has no verdict there, so record it again"
            message = f"undecided walks may hide a fall in {names(hiding)}{cause}"
            yield GateFinding(Status.UNSURE, result.label, message, hiding)

    def _open_fall(self, result: Counted, baseline: Counted) -> Iterator[GateFinding]:
        comparison = result.comparison
        assert comparison and comparison._change
        fall = comparison._change.largest_fall
        if fall > ROUNDING and fall > 2 * self.tolerance - ROUNDING:
            message = (
                f"a fall of {_points(2 * self.tolerance)} is neither shown nor ruled out, as the change is "
                f"{comparison}; {self._way_to_settle(result, baseline, comparison)}"
            )
            yield GateFinding(Status.UNSURE, result.label, message)

    def _may_hide_a_fall(self, trial: Trial) -> bool:
        before, after = trial._before and trial._before.rate, trial.rate
        if not (before and after) or after.undecided == after.n:
            return False
        if before.undecided == before.n:
            return after.estimate <= 1 - _ONE_CASE * self.tolerance
        rise = after.undecided / after.n - before.undecided / before.n
        return rise > 0 and rise >= _ONE_CASE * self.tolerance

    def _way_to_settle(self, result: Counted, baseline: Counted, comparison: Comparison) -> str:
        assert comparison._change
        walks = comparison._change.walks_for_gate(self.tolerance, comparison._level)
        if walks is not None:
            return f"to settle it, {self._recording(result, walks)}"
        if comparison._change.uncertainty.noise > comparison._change.hidden_fall:
            return _noise_advice(comparison._change)
        if not any(each.undecided for each in (result, baseline)):
            return "only a larger --tolerance can settle it"
        if result.rate and baseline.rate and result.rate.undecided / result.n < baseline.rate.undecided / baseline.n:
            return f"in the baseline, {_undecided_walks(baseline)}, and record it again"
        return _undecided_walks(result)

    def _recording(self, result: Counted, walks: int) -> str:
        """The advice to record a baseline with so many walks for each case."""
        total = walks * len(result.trials)
        if walks > limits.WALKS.high or total > limits.MOST_WALKS:
            return f"raise --tolerance or add cases, since it would take {walks:,} walks for each"
        requests = f" --max-requests {total}" if result.server_drew and total > self.max_requests else ""
        return f"record the baseline with --n {walks}{requests}, and run against it with the same"

    def as_baseline(self, result: Counted) -> str:
        """A sentence on how small a fall the result could show as a baseline."""
        rates = [trial.rate for trial in result.trials if trial.rate]
        fall, unchanged = detectable_fall(rates), Change([CaseChange(rate, rate) for rate in rates])
        size = "no fall" if fall == math.inf else f"a fall of about {_points(fall)}" if fall else "any fall"
        walks = unchanged.walks_for_gate(self.tolerance, FALSE_ALARMS / 4)
        if unchanged.is_certain or unchanged.largest_fall <= self.tolerance:
            advice = ""
        elif walks is None and unchanged.uncertainty.noise > unchanged.hidden_fall:
            advice = f"; {_noise_advice(unchanged)}"
        elif walks is None:
            advice = _undecided_walks(result, "; ")
        else:
            advice = f"; to settle a tolerance of {_points(self.tolerance)}, {self._recording(result, walks)}"
        return f"as a baseline, this run can show {size}{advice}"


def _fell(result: Counted, by: float) -> bool:
    comparison = result.comparison
    return bool(comparison and comparison.verdict == "worse" and comparison.change <= ROUNDING - by)


def _noise_advice(change: Change) -> str:
    return (
        f"the noise of this quantised model alone may move the rate by {_points(change.uncertainty.noise)}, so add "
        "cases, use its f16 or fp32 weights, or raise --tolerance"
    )


def _is_one_reply(trial: Trial) -> bool:
    return trial.server_drew and trial.n == 1


def _without_verdict(result: Counted) -> Iterator[GateFinding]:
    if silent := [trial for trial in result.trials if trial.undecided == trial.n]:
        message = f"no walk has a verdict in {names(silent)}{_undecided_walks(silent[0], ': ')}"
        yield GateFinding(Status.UNSURE, result.label, message, silent)


def _undecided_walks(result: Counted, opening: str = "") -> str:
    """How many walks are undecided, the commonest reason, and its cure. Nothing if none is."""
    for reason, _ in result.stop_reasons.most_common(1):
        count = f"{result.undecided:,} of {counted(result.n, 'walk')} {'is' if result.undecided == 1 else 'are'}"
        cure = f"; {_CURES[reason.ending]}" if reason.ending in _CURES else ""  # a block names its own cause
        return f"{opening}{count} undecided ({reason}){cure}"
    return ""


_CURES = {
    Ending.LENGTH: "give --max-tokens, and a reply is judged as it stands at that length",
    Ending.CONTEXT: "shorten the prompt, or give a --max-tokens that fits",
    Ending.UNANSWERED: "once the server answers, --resume sends only the requests that failed",
}


def _points(share: float) -> str:
    points = float(f"{100 * share:.2g}")
    return f"{points:g} point{'' if points == 1 else 's'}"
