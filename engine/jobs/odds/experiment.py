"""The subject of `odds`: cases under variants, with what they are compared with, and how their trials make a result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.keeper import Keeper
from tokenwalk.engine.counting.trials import Counted, SuiteTrial, Trial
from tokenwalk.engine.counting.verdicts import compared
from tokenwalk.engine.inference.weighing import Aim
from tokenwalk.engine.jobs.odds.baseline import Baseline, changed_settings
from tokenwalk.engine.jobs.odds.gate import Gate, status_of
from tokenwalk.engine.jobs.odds.result import VERSION, Odds
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.sampling.grid import Variant


class VariantCases(NamedTuple):
    """The cases under one variant."""

    cases: Sequence[Case]
    variant: Variant = Variant()
    handle: Handle | None = None  # by default, the model that the run is given
    baseline: Baseline | None = None


@dataclass(frozen=True)
class Experiment:
    arms: Sequence[VariantCases]
    n: int  # walks for each case
    seed: int
    has_cases: bool = True  # or else each arm has a lone prompt
    greedy_n: int = 1  # in place of `n`, where a server is paid for each copy of a greedy reply
    keeper: Keeper = field(default_factory=Keeper)
    gate: Gate | None = None
    aim: Aim | None = None  # for each case, where the run is a baseline or is held to one
    against: str = ""  # the baseline's name
    finished: Sequence[Sequence[Trial]] | None = None  # for each arm, if nothing is left to draw

    def result(self, trials: Sequence[Sequence[Trial]], *, whole: bool) -> Odds:
        """`trials` has those of each arm so far. Without a baseline, the later arms are compared with the first."""
        results: list[Counted] = []
        notes, findings = list[str](), []
        for arm, its in zip(self.arms, trials, strict=True):
            if not its:
                continue
            result: Counted = SuiteTrial.of(its) if self.has_cases else replace(its[0], id=None)
            if arm.baseline:
                result = compared(arm.baseline.result, result, len(self.arms))
                notes += arm.baseline.notes(result, whole=whole)
            elif results and trials[0]:
                result = compared(results[0], result, len(self.arms) - 1)
            if self.gate and whole:
                findings += self.gate.findings(result, arm.baseline.result if arm.baseline else None)
            results.append(result)
        baselines = [arm.baseline.result for arm in self.arms if arm.baseline]
        return Odds(
            model=results[0].model if results else "",
            precision=results[0].precision if results else "",
            version=VERSION,
            seed=self.seed,
            n=self.n,
            results=tuple(results),
            partial=not whole,
            status=int(status_of(findings)),
            failures=tuple(map(str, findings)),
            notes=(*dict.fromkeys(notes), *(changed_settings(results) if self.against else ())),
            _against=self.against,
            _passed=self.gate.when_passed(baselines) if self.gate and whole and not findings else "",
            _findings=findings if self.gate else None,
            _branches=results[0]._branches if results else None,
        )
