"""What `why` finds for a pass rate, and how it is put in words."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tokenwalk.engine.counting.trials import RateFields
from tokenwalk.engine.jobs.why.result import MOST_QUOTED, Measured, Why, quoted
from tokenwalk.engine.pictures import shading
from tokenwalk.engine.results.report import Aside, Line, Quoted, Section, Table, shortened
from tokenwalk.engine.results.result import flat, unlisted


@dataclass(frozen=True, kw_only=True)
class WhyRate(Why):
    legend = ("better without it", "", "", "", "worse without it")

    start: RateFields = field()
    seed: int
    _remarks: tuple[str, ...] = unlisted()

    def rows(self) -> list[dict[str, Any]]:
        """One row for each part, with the rate without it and its comparison."""
        return [
            {"text": part.text, "turn": part.turn, "offset": part.offset, "tool": part.tool}
            | flat([part.rate])[0]
            | {key: getattr(part.comparison, key) for key in ("gained", "lost", "change", "verdict")}
            for part in self.parts
        ]

    def title(self) -> str:
        return f"Why do {self.start.matched:,} of {self.start.n:,} walks pass?"

    def outcome(self, part: Measured) -> str:
        assert part.rate and part.comparison
        return f"{part.rate.rate}, {part.comparison.verdict}"

    def shade(self, part: Measured) -> int:
        assert part.comparison
        return {"better": shading.AGAINST, "worse": shading.FOR}.get(part.comparison.verdict, shading.NEUTRAL)

    def conclusion(self) -> str:
        ranked = sorted(self.parts, key=lambda part: -abs(part._size))
        harmful, needed = ([p for p in ranked if self.shade(p) == shade] for shade in (shading.AGAINST, shading.FOR))
        if harmful and (rate := harmful[0].rate):
            change = f"{self.start.matched:,} of {rate.n:,} becomes {rate.matched:,}"
            return f"Remove {quoted(harmful[:1])}: without it, {change}."
        keep = f" Keep {' and '.join(quoted([part]) for part in needed[:3])}." if needed else ""
        hopes = [p.comparison.n_needed for p in ranked if p._size > 0 and p.comparison and p.comparison.n_needed]
        more = f" About {hopes[0]:,} walks would settle the largest gain." if hopes else ""
        return f"No deletion helps by more than the noise.{keep}{more}"

    def report(self) -> Iterator[Section]:
        yield Aside(f"seed {self.seed}")
        lines = [Line(("(nothing)", str(self.start.rate), "", ""))]
        for part in self.parts:
            assert part.rate and part.comparison
            name: Quoted = shortened(part.text.strip(), MOST_QUOTED - 16)
            lines.append(Line((name, str(part.rate.rate), str(part.comparison), part.comparison.verdict)))
        yield Table(("without", ">pass (95%)", ">change", ""), lines)
        yield self.conclusion()
        yield from self._remarks
