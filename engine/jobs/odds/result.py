"""The result of `odds`: the trials of each variant, as rows and as tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tokenwalk.engine.counting.outcomes import Outcome
from tokenwalk.engine.counting.records import StopReason
from tokenwalk.engine.counting.trials import Counted, SuiteTrial, Trial, unfinished
from tokenwalk.engine.counting.verdicts import matters, sentences, verdict_in_words
from tokenwalk.engine.jobs.odds.gate import GateFinding
from tokenwalk.engine.results.report import Aside, Cell, Line, Section, Table, shortened
from tokenwalk.engine.results.result import Branching, unlisted
from tokenwalk.engine.stats.rates import Rate, how_often, percent
from tokenwalk.engine.text.numbers import counted

VERSION = 2  # of a run's JSON. Release 0.3.0 wrote version 1, and did not say so.
_MOST_OUTCOMES, _MOST_CASES, _MOST_REASONS = 20, 40, 5  # lines that the command prints
_FIGURES = ("model", "precision", "id", "distinct", "n", "max_tokens", "cut", "blocked", "matched", "undecided")
_FIGURES += ("share", "low", "high", "at_least", "at_most")  # type: ignore[assignment]
_COMPARED = {"gained": "gained", "lost": "lost", "change": "change", "change_low": "low", "change_high": "high"}
_COMPARED |= {"verdict": "verdict", "n_needed": "n_needed"}


@dataclass(frozen=True, kw_only=True)
class Odds(Branching):
    """What walks gave under each variant, all on the same streams. `save` keeps the walks of the first."""

    version: int
    seed: int
    n: int  # walks for each case
    results: tuple[Counted, ...]
    partial: bool = False  # it was stopped, and holds only the cases that were finished
    status: int = 0  # of the gate
    failures: tuple[str, ...] = ()  # why that is not 0
    notes: tuple[str, ...] = ()  # how the cases differ from the baseline's
    usage: dict[str, int] | None = None  # the requests that this run sent to a server, and their tokens
    _against: str = unlisted("")  # the baseline's name
    _passed: str = unlisted("")  # what a gate that passes has shown
    _findings: Sequence[GateFinding] | None = unlisted(None)  # None if the run is no gate

    def as_suite(self) -> "Odds":
        """The saved run as the app lists it, with a lone prompt as its only case."""
        results = tuple(
            each
            if each.cases
            else replace(SuiteTrial.of([replace(each.trials[0], id="1")]), comparison=each.comparison)
            for each in self.results
        )
        return replace(self, results=results, _against="the baseline" if results[0].comparison else "")

    def rows(self) -> list[dict[str, Any]]:
        """One row for each case under each variant, or without cases for each outcome; with the variant's settings."""
        if self.results[0].cases:
            return self.case_rows()
        return [
            _named(result)
            | {"text": each.text, "count": each.count, "matches": each.matches, "reason": each.reason or None}
            | _figures(result)
            for result in self.results
            for each in result.outcomes
        ]

    def case_rows(self) -> list[dict[str, Any]]:
        return [
            {"id": trial.id}
            | _named(result)
            | _figures(trial)
            | {
                "commonest_failure": trial.commonest_failure,
                "reason": trial.reasons[0].reason if trial.reasons else None,
            }
            for result in self.results
            for trial in result.trials
        ]

    def report(self) -> Iterator[Section]:
        yield Aside(f"seed {self.seed}")
        yield from self._samplers()
        first = self.results[0]
        if first.cases:
            yield self.table_of_cases()
        if first.label:
            yield self._table_of_variants()
        elif not first.cases:
            lines = [*_undrawn_failure(first), *(each.line(checked=first.rate is not None) for each in first.outcomes)]
            yield Table((">walks", "" if first.rate is None else "check", "text"), lines, _MOST_OUTCOMES)
        if self.partial and first.cases:
            yield f"PARTIAL: stopped after {counted(min(len(result.cases) for result in self.results), 'case')}"
        if not first.label and first.rate and first.n:
            yield rate_sentence(first.rate)
        if not first.label and not first.cases:
            yield f"{counted(first.n, 'walk')} gave {counted(first.distinct, 'distinct text')}"
        yield from self.reason_lines()
        yield from self._failure_lines()
        for result in self.results:
            name = " ".join(filter(None, [result.label, self._against and f"against {self._against}"]))
            yield from sentences(result, name, of_baseline=bool(self._against))
        yield from self.remarks()
        yield from filter(None, [self._passed])

    def _samplers(self) -> Iterator[Aside]:
        """The sampler that most trials have."""
        lines = Counter(trial._sampler_line for result in self.results for trial in result.trials)
        for line, count in lines.most_common(1):
            others = f" (in {count:,} of {lines.total():,} trials)" if len(lines) > 1 else ""
            yield from [Aside(line + others)] if line else ()

    def remarks(self) -> Iterator[str]:
        """What else bears on the figures."""
        if top := next((result.server_top for result in self.results if result.server_top), None):
            yield f"these figures hold under top-k {top}, since the server lists only that many tokens"
        if any(
            trial.server_drew and trial.n == 1 and trial._case.sampler.is_greedy for trial in self.results[0].trials
        ):
            yield "these figures hold if the server's greedy replies always repeat, which --n 8 would test"
        yield from self.notes
        reasons = sum((result.stop_reasons for result in self.results), Counter[StopReason]())
        lengths = {result.max_tokens for result in self.results}
        length = lengths.pop() if len(lengths) == 1 else None
        yield from unfinished(sum(result.cut for result in self.results), length, reasons)

    def reason_lines(self) -> Iterator[list[Cell]]:
        """The commonest reasons of failure, which the variants share the room for."""
        most = max(_MOST_REASONS // len(self.results), 1)
        for number, result in enumerate(self.results[:_MOST_REASONS]):
            name = f"{self.name_of(number)}: " if len(self.results) > 1 else ""
            reasons = result.reasons or ()
            yield from ([f"  {name}", *each.cells(result.n)] for each in reasons[:most])
            if len(reasons) > most and not name:
                yield [f"  and {counted(len(reasons) - most, 'other reason')}, which --json lists"]

    def _failure_lines(self) -> Iterator[list[Cell]]:
        for number, result in enumerate(self.results[:_MOST_REASONS]):
            failure = result.likeliest_failure
            if failure and result.rate and result.rate.is_weighed and failure.chance:
                name = f"{self.name_of(number)}: " if len(self.results) > 1 else ""
                where = f" in {failure.case:.40}" if failure.case else ""
                if any(each.rate and each.rate.at_most - each.rate.at_least > failure.chance for each in result.trials):
                    where = f" found{where}"  # the open weight could hold a likelier one
                yield [f"  {name}likeliest failure{where}, {how_often(failure.chance)}: ", shortened(failure.text, 60)]

    def name_of(self, number: int) -> str:
        """The short name of a variant. Over a table of cases it is a letter."""
        if not self.results[0].cases:
            return self.results[number].label
        return chr(ord("A") + number) if number < 26 else str(number + 1)

    def _table_of_variants(self) -> Table:
        checked, lines = self.results[0].rate is not None, []
        for number, result in enumerate(self.results):
            label = f"{self.name_of(number)}  {result.label}" if result.cases else result.label
            change, cells = result.comparison, list[Cell](["", ""])
            if checked:
                cells = [str(result.rate), str(change or ""), verdict_in_words(change) if change else ""]
            elif result.outcomes:
                cells = [shortened(result.outcomes[0].text, 40), result.outcomes[0].count]
            length = None if result.mean_tokens is None else f"{result.mean_tokens:.1f}"
            passes = False if change and change.verdict == "worse" else None
            sampler = result.trials[0]._case.sampler
            lines.append(Line((label, *cells, result.distinct, length), passes=passes, sampler=sampler))
        heads = (">pass (95%)", ">change", "verdict") if checked else ("commonest", ">walks")
        return Table(("settings", *heads, ">distinct", ">tokens"), lines)

    def table_of_cases(self) -> Table:
        """A line for each case, worst first. With variants, each has a column: its rate, or its walks that pass."""
        by_id = [{case.id: case for case in result.cases} for result in self.results]
        rows = sorted(([each.get(id) for each in by_id] for id in by_id[0]), key=worst_first)
        if self.results[0].rate is None:
            lines = [_unchecked_line(row[0]) for row in rows if row[0]]
            return Table(("case", ">distinct", "commonest"), lines, _MOST_CASES)
        heads = [">pass", ">fail", ">undecided", *[">rate (95%)"] * self._is_weighed]
        if len(by_id) > 1:
            heads = [f">{self.name_of(number)}" for number in range(len(by_id))]
        return Table(("case", *heads, "", "why it fails", ""), list(map(self._case_line, rows)), _MOST_CASES)

    @property
    def _is_weighed(self) -> bool:
        return any(result.rate and result.rate.is_weighed for result in self.results)

    def _case_line(self, row: Sequence[Trial | None]) -> Line:
        """The failure that is shown is from the variant whose rate is lowest."""
        worst = min(filter(None, row), key=lambda case: case.rate.estimate if case.rate else 0)
        assert worst.rate
        counts: list[Cell] = [worst.rate.matched, worst.rate.failed, worst.rate.undecided]
        counts += [str(worst.rate)] * self._is_weighed
        whose = ""
        if len(row) > 1:
            counts = [self._brief(case.rate) if case and case.rate else "" for case in row]
            whose = f"{self.name_of(next(at for at, case in enumerate(row) if case is worst))}: "
        verdicts = {case.comparison.verdict for case in row if case and case.comparison and matters(case.comparison)}
        why: list[Cell] = [whose + worst.reasons[0].reason, worst.reasons[0]._quoted] if worst.reasons else ["", ""]
        if not worst.reasons and worst.likeliest_failure:
            why = [f"{whose}in no walk", shortened(worst.likeliest_failure.text, 60)]
        cells = (f"{worst.id:.40}", *counts, ", ".join(sorted(verdicts)), *why)
        return Line(cells, passes=None if worst.rate.undecided == worst.n else not worst.rate.failed, case=worst.id)

    def _brief(self, rate: Rate) -> str:
        return percent(rate.estimate) if self._is_weighed else f"{rate.matched}/{rate.n}"


def rate_sentence(rate: Rate) -> str:
    """A weighed rate is not the share of the walks, so it does not follow their count as if it were."""
    if rate.is_weighed:
        return f"{rate.matched:,} of {rate.n:,} pass; weighed over all replies: {rate}"
    return f"{rate.matched:,} of {rate.n:,} pass: {rate}"


def _undrawn_failure(result: Counted) -> list[Line]:
    """A line for the likeliest failure, if no walk drew it."""
    failure = result.likeliest_failure
    if failure is None or any(each.text == failure.text for each in result.outcomes):
        return []
    return [Outcome(text=failure.text, count=0, matches=False, _tokens=failure._tokens).line(checked=True)]


def _named(result: Counted) -> dict[str, Any]:
    return {"settings": result.label} | result.varied


def worst_first(row: Sequence[Trial | None]) -> tuple[bool, float, float]:
    """The order of cases, each given by its trials under all variants."""
    cases = list(filter(None, row))
    is_worse = any(
        case.comparison and case.comparison.verdict == "worse" and matters(case.comparison) for case in cases
    )
    rates = [case.rate for case in cases if case.rate]
    failing = max((1 - rate.estimate - rate.uncertainty.undecided for rate in rates), default=0)
    return not is_worse, -round(failing, 6), round(min((rate.estimate for rate in rates), default=0), 6)


def _unchecked_line(case: Trial) -> Line:
    return Line((f"{case.id:.40}", case.distinct, shortened(case.outcomes[0].text, 60)), case=case.id)


def _figures(result: Counted) -> dict[str, Any]:
    """The single values of a trial, of its comparison and of its best estimate."""
    figures = {name: getattr(result, name) for name in _FIGURES}
    figures |= {column: getattr(result.comparison, name, None) for column, name in _COMPARED.items()}
    chance = result.chance
    figures |= {"chance": chance and chance.estimate, "chance_low": chance and chance.low}
    return figures | {"chance_high": chance and chance.high, "mean_tokens": result.mean_tokens}
