"""What `why` finds for a pass rate, of one prompt or of a table of cases, and how it is put in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenwalk.engine.counting.outcomes import LikeliestFailure
from tokenwalk.engine.counting.trials import Comparison, RateFields
from tokenwalk.engine.counting.verdicts import matters
from tokenwalk.engine.jobs.why.result import MOST_QUOTED, Measured, Why, quoted
from tokenwalk.engine.pictures import shading
from tokenwalk.engine.results.report import Aside, Line, Section, Table
from tokenwalk.engine.results.result import flat, unlisted
from tokenwalk.engine.stats.rates import Estimate, percent
from tokenwalk.engine.text.numbers import counted, first_few

_IN_TABLE = MOST_QUOTED - 14  # characters of a part
_NAMED_CASES = 10  # in one sentence


@dataclass(frozen=True, kw_only=True)
class CaseWithout:
    """One case's rate without a part, or with nothing deleted."""

    id: str | None
    rate: RateFields
    comparison: Comparison | None = None


@dataclass(frozen=True, kw_only=True)
class RatedPart(Measured):
    """A part, with the walks of the prompt that lacks it. Its `comparison` is "better" if the part does harm."""

    rate: RateFields = field()
    comparison: Comparison = field()
    chance: Estimate
    at_least: float | None
    at_most: float | None
    likeliest_failure: LikeliestFailure | None
    parts: tuple["RatedPart", ...] = ()
    helps: tuple[str, ...] | None = None  # with a table, the ids of the cases that are worse without it
    hurts: tuple[str, ...] | None = None  # and of those that are better
    cases: tuple[CaseWithout, ...] = ()


@dataclass(frozen=True, kw_only=True)
class WhyRate(Why):
    legend = ("better without it", "", "", "", "worse without it")

    parts: tuple[RatedPart, ...]
    start: RateFields = field()
    cases: tuple[CaseWithout, ...] = ()
    seed: int
    usage: dict[str, int] | None = None  # of a server that draws whole replies
    _asides: tuple[str, ...] = unlisted()
    _remarks: tuple[str, ...] = unlisted()
    _size: tuple[int, int] = unlisted()  # how many parts and cases the whole run has

    def rows(self) -> list[dict[str, Any]]:
        """One row for each part, with the rate without it and its comparison."""
        return [
            {"text": part.text, "turn": part.turn, "offset": part.offset, "tool": part.tool}
            | flat([part.rate])[0]
            | {"chance": part.chance.estimate}
            | {key: getattr(part.comparison, key) for key in ("gained", "lost", "change", "verdict")}
            | ({"helps": ", ".join(part.helps or ()), "hurts": ", ".join(part.hurts or ())} if self.cases else {})
            for part in self.parts
        ]

    def title(self) -> str:
        of_cases = f" of {counted(len(self.cases), 'case')}" if self.cases else ""
        return f"Why do {percent(self.start.chance.estimate)} of the walks{of_cases} pass?"

    def outcome(self, part: Measured) -> str:
        assert part.rate and part.comparison
        return f"{part.rate.rate}, {part.comparison.verdict}"

    def shade(self, part: Measured) -> int:
        return {"better": shading.AGAINST, "worse": shading.FOR}.get(_verdict(part), shading.NEUTRAL)

    def harmful(self) -> list[RatedPart]:
        return _with_verdict(self.parts, "better")

    def needed(self) -> list[RatedPart]:
        return _with_verdict(self.parts, "worse")

    def conclusion(self) -> str:
        if harmful := self.harmful():
            worst = _narrowed(harmful[0])
            change = f"{percent(self.start.chance.estimate)} becomes {percent(worst.chance.estimate)}"
            return f"Remove {quoted([worst])}: without it, {change}."
        needed = [quoted([_narrowed(part)]) for part in self.needed()[:3]]
        keep = f" Keep {' and '.join(needed)}." if needed else ""
        if self.partial:
            return f"No deletion has helped so far.{keep}"
        gains = [part for part in self.parts if part.comparison.change > 0 and part.comparison.n_needed]
        more = ""
        if largest := max(gains, key=lambda part: part.comparison.change, default=None):
            each = " for each case" if self.cases else ""
            more = f" About {largest.comparison.n_needed:,} walks{each} would settle the largest gain."
        helps_a_little = any(part.comparison.verdict == "better" for part in self.parts)
        opening = f"No deletion helps by more than {'a few points' if helps_a_little else 'the noise'}."
        return f"{opening}{keep}{more}"

    def report(self) -> Iterator[Section]:
        yield from map(Aside, (f"seed {self.seed}", *self._asides))
        listed = [
            (each, depth) for part in self.parts for depth, some in enumerate([[part], part.parts]) for each in some
        ]
        lines = [Line(("(nothing)", str(self.start.rate), "", ""))]
        for part, depth in listed:
            name = "  " * depth + quoted([part], _IN_TABLE - 2 * depth)
            lines.append(Line((name, str(part.rate.rate), str(part.comparison), part.comparison.verdict)))
        yield Table(("without", ">pass (95%)", ">change", ""), lines)
        yield from filter(None, (_cases_moved(part) for part, _ in listed))
        if self.partial:
            parts, cases = self._size
            of_cases = f", on {len(self.cases):,} of {counted(cases, 'case')}" if self.cases else ""
            yield f"So far {len(self.parts):,} of {counted(parts, self.by)}{of_cases}"
        yield self.conclusion()
        yield from self._remarks


def _verdict(part: Measured) -> str:
    """Weighed rates show the slightest change, so a verdict counts only if the change matters."""
    return part.comparison.verdict if part.comparison and matters(part.comparison) else ""


def _with_verdict(parts: Sequence[RatedPart], verdict: str) -> list[RatedPart]:
    """The largest change first."""
    return sorted((part for part in parts if _verdict(part) == verdict), key=lambda part: -abs(part.comparison.change))


def _narrowed(part: RatedPart) -> RatedPart:
    """The sentence of a paragraph that makes at least half of its change, or else the part itself."""
    strongest = next(iter(_with_verdict(part.parts, _verdict(part))), part)
    return strongest if abs(strongest.comparison.change) >= abs(part.comparison.change) / 2 else part


def _cases_moved(part: RatedPart) -> str:
    moved = [
        f"{verb} {counted(len(ids), 'case')} ({first_few([f'{id:.40}' for id in ids], _NAMED_CASES)})"
        for verb, ids in (("hurts", part.hurts), ("helps", part.helps))
        if ids
    ]
    return f"{quoted([part], _IN_TABLE)} {' and '.join(moved)}" if moved else ""
