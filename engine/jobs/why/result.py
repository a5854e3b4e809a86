"""What `why` finds, for a reply and for a pass rate, and how it is put in words and colours."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tokenwalk.engine.counting.trials import Comparison, RateFields
from tokenwalk.engine.jobs.why.causes import LEAST_EFFECT
from tokenwalk.engine.jobs.why.deletions import Reading
from tokenwalk.engine.jobs.why.parts import Part
from tokenwalk.engine.pictures import shading
from tokenwalk.engine.pictures.shading import Shaded
from tokenwalk.engine.pictures.svg import named
from tokenwalk.engine.results import notebook
from tokenwalk.engine.results.report import Aside, Line, Quoted, Section, Table, shortened, spell
from tokenwalk.engine.results.result import ModelResult, flat, unlisted
from tokenwalk.engine.text.numbers import chance, counted, total_chance
from tokenwalk.models.model import Identity

SLIGHT, STRONG = math.log(1.5), math.log(10)  # effects
_QUOTED = 56  # characters of a part
_LISTED = 12  # parts in a table


@dataclass(frozen=True, kw_only=True)
class Measured:
    """A part of the prompt. It has an `effect` on a reply, or else a `rate` and a `comparison`."""

    text: str
    turn: int | None
    offset: int
    tool: int | None = None
    effect: float | None = None
    effect_at_least: float | None = None  # where a server hides the target without this part
    impossible: bool = False  # without it the target's probability is 0, as only in a table model
    lead_in: bool = False  # it is among the last words, which the reply goes on from
    parts: tuple["Measured", ...] = ()  # its own sentences or words, if they were measured too
    rate: RateFields | None = None
    comparison: Comparison | None = None
    _part: Part = unlisted()
    _which: str = unlisted("")  # such as " (2 of 3)", where other parts have the same text
    _without: Reading | None = unlisted(None)  # None until it is measured
    _size: float = unlisted(0.0)  # the effect, or as much of it as is certain


@dataclass(frozen=True, kw_only=True)
class Effect(Measured):
    effect: float | None = field()  # in the JSON even when it is unknown


@dataclass(frozen=True, kw_only=True)
class Cause:
    parts: tuple[int, ...]
    effect: float | None
    effect_at_least: float | None = None
    impossible: bool = False
    _without: Reading = unlisted()
    _size: float = unlisted()


class Finding(NamedTuple):
    """A deletion that is worth listing."""

    parts: tuple[Measured, ...]
    without: Reading
    size: float
    note: str = ""


def _note(part: Measured) -> str:
    return "lead-in" if part.lead_in else "against" if part._size <= -SLIGHT else ""


def remark(note: str, without: Reading) -> str:
    """A finding's note, and the word of the target that it bears on most."""
    word = without.most_moved and f"most on {spell(shortened(without.most_moved, 16))}"
    return ", ".join(filter(None, [note, word]))


def quoted(parts: Sequence[Measured], most: int = _QUOTED) -> str:
    which = "" if parts[1:] else parts[0]._which
    each = (most - len(which) - len('" + "') * (len(parts) - 1)) // len(parts)
    return " + ".join(spell(shortened(part.text.strip(), each)) for part in parts) + which


@dataclass(frozen=True, kw_only=True)
class Why(ModelResult):
    """The parts of a prompt, and what happens without each. A reply has `logprob` and `cause`, and a check `start`."""

    legend: ClassVar[tuple[str, ...]]  # for each shade

    by: str  # "turn", "sentence", "word", or "passage" where sentences had to be joined
    parts: tuple[Measured, ...]
    logprob: float | None = None
    cause: Cause | None = None
    start: RateFields | None = None
    _model: Identity = unlisted()

    def title(self) -> str:
        raise NotImplementedError

    def conclusion(self) -> str:
        raise NotImplementedError

    def shade(self, part: Measured) -> int:
        raise NotImplementedError

    def outcome(self, part: Measured) -> str:
        """Return what the figure would be without the part."""
        raise NotImplementedError

    def _shaded(self) -> list[Shaded]:
        """A sentence whose words were measured keeps a slight shade, so that the words which matter stand out."""
        shaded = []
        for part in self.parts:
            own = self.shade(part)
            ground = min(max(own, shading.SLIGHTLY_AGAINST), shading.SLIGHTLY_FOR)
            stands_out = any(self.shade(each) == own for each in part.parts)
            for each in part.parts if stands_out else [part]:
                shade = own if self.shade(each) == own else ground
                role = "" if each.offset else each._part.role
                shaded.append(Shaded(each.text, shade, role, f"without this: {self.outcome(each)}"))
        return shaded

    def _listed(self) -> list[tuple[str, str]]:
        notable = [part for part in self.parts if self.shade(part) != shading.NEUTRAL]
        notable.sort(key=lambda part: -abs(part._size))
        return [(f"without {quoted([part], 70)}", self.outcome(part)) for part in notable[:_LISTED]]

    def to_svg(self) -> str:
        """The prompt, with each part shaded by its effect."""
        notes = [self.conclusion(), f"{named(self._model)}. Each figure was measured by deleting that text."]
        return shading.shading(self.title(), self._shaded(), self.legend, self._listed(), notes)

    def _repr_html_(self) -> str:
        return notebook.shaded(self.title(), self._shaded(), self.legend, self._listed(), self.conclusion())


@dataclass(frozen=True, kw_only=True)
class WhyReply(Why):
    legend = ("10× against", "1.5× against", "", "1.5× for", "10× for, or the cause")

    logprob: float | None = field()
    cause: Cause | None = field()
    impossible: bool = False
    target: str
    rather_than: str | None = None
    _whole: Reading = unlisted()
    _bare: Reading | None = unlisted()  # without all that could be a cause; None until the search has ended

    def rows(self) -> list[dict[str, Any]]:
        """One row for each part."""
        cause = self.cause.parts if self.cause else ()
        keys = ("text", "turn", "offset", "tool", "effect", "effect_at_least", "impossible", "lead_in")
        return [{key: row[key] for key in keys} | {"in_cause": at in cause} for at, row in enumerate(flat(self.parts))]

    def figure(self, reading: Reading | None, notation: str = "percent") -> str:
        """Return the target's chance. Against a rival, that is its share of the two."""
        if reading is None or not (reading.value is not None or reading.high < (math.inf if self.rather_than else 0)):
            return "?"
        logprob, whole = (
            -float(np.logaddexp(0, -each.high)) if self.rather_than else each.high for each in (reading, self._whole)
        )
        is_long = whole < math.log(1e-5) and notation == "percent"  # every percentage would then read the same
        text = total_chance(logprob, "logprob") if is_long else chance(logprob, notation)
        return text if reading.value is not None else f"? (at most {text.lstrip('<')})"

    def title(self) -> str:
        rival = f" rather than {spell(shortened(self.rather_than, 30))}" if self.rather_than else ""
        return f"Why {spell(shortened(self.target, 40))}{rival}?"

    def outcome(self, part: Measured) -> str:
        return self.figure(part._without)

    def shade(self, part: Measured) -> int:
        if self.cause and any(self.parts[at] is part for at in self.cause.parts):
            return shading.FOR
        steps = 0 if part.lead_in else (abs(part._size) >= SLIGHT) + (abs(part._size) >= STRONG)
        return shading.NEUTRAL + (steps if part._size > 0 else -steps)

    def findings(self) -> list[Finding]:
        """Return the cause, then the other parts that matter or are unknown, largest first, and then the lead-in."""
        cause, found = self.cause, []
        members = tuple(self.parts[at] for at in cause.parts) if cause else ()
        if cause:
            found.append(Finding(members, cause._without, cause._size, "the cause"))
        for part in sorted(self.parts, key=lambda part: (part.lead_in, -abs(part._size))):
            if part._without and members != (part,):
                is_unknown = part._without.value is None
                if is_unknown or part in members or abs(part._size) >= SLIGHT:
                    found.append(Finding((part,), part._without, part._size, _note(part)))
        return found

    def rest(self, listed: Sequence[Finding]) -> str:
        """Return a line on the parts that were measured and are not among these findings."""
        shown = {part._part for finding in listed for part in finding.parts}
        others = [part for part in self.parts if part._without and part._part not in shown]
        if not others:
            return ""
        count = counted(len(others), f"other {self.by}" if shown else self.by)
        if any(part.effect is None or abs(part._size) >= SLIGHT for part in others):
            return f"and {count}"
        return f"{count} {'changes' if len(others) == 1 else 'change'} little"

    def conclusion(self, notation: str = "percent") -> str:
        whole = self.figure(self._whole, notation)
        if self._whole.value is None:
            return "The chance after the whole prompt is unknown, so no deletion can be measured against it."
        if not math.isfinite(self._whole.value):
            return "One of the two is impossible here." if self.rather_than else "It is impossible after this prompt."
        share = " of the two" if self.rather_than else ""
        if self.cause:
            names = quoted([self.parts[at] for at in self.cause.parts], max(_QUOTED, 32 * len(self.cause.parts)))
            return f"Without {names}, {whole}{share} becomes {self.figure(self.cause._without, notation)}."
        words = [word for part in self.parts if part.lead_in for word in part.parts if not word.lead_in]
        if (word := max(words, key=lambda each: each._size, default=None)) and word._size >= LEAST_EFFECT:
            change = f"{whole}{share} becomes {self.figure(word._without, notation)}"
            return f"It comes from the last sentence: without {quoted([word])}, {change}."
        if self._bare is None:
            return f"It has {whole}{share}."
        kept = {
            "the last words": any(part.lead_in for part in self.parts),
            "what speaks against it": any(part._size <= -LEAST_EFFECT and not part.lead_in for part in self.parts),
        }
        rest = "only " + " and ".join(filter(kept.get, kept)) if any(kept.values()) else "none of it"
        change = f"with {rest}, {whole}{share} becomes {self.figure(self._bare, notation)}"
        if self._whole.value - self._bare.high >= LEAST_EFFECT:
            return f"No small set of parts accounts for it, but the prompt as a whole does: {change}."
        if self._bare.value is None:
            return "No cause was found among the figures that the server gives."
        return f"Nothing in the prompt accounts for it: {change}."

    def _listed(self) -> list[tuple[str, str]]:
        found = self.findings()[:_LISTED]
        return [(f"without {quoted(each.parts, 70)}", self.figure(each.without)) for each in found]

    def report(self) -> Iterator[Section]:
        def line(name: str, without: Reading, size: float, note: str = "") -> Line:
            effect = "?" if without.value is None else f"{size:+.2f}"
            return Line((name, self.figure(without), effect, remark(note, without)))

        listed, lines = self.findings()[:_LISTED], [Line(("(nothing)", self.figure(self._whole), "", ""))]
        for parts, without, size, note in listed:
            lines.append(line(quoted(parts), without, size, note))
            inner = sorted(parts[0].parts if len(parts) == 1 else (), key=lambda part: -abs(part._size))
            for part in inner[:3]:
                if part._without and abs(part._size) >= SLIGHT:
                    lines.append(line("  " + quoted([part]), part._without, part._size, _note(part)))
        yield self.title()
        yield Table(("without", ">share of the two" if self.rather_than else ">chance", ">effect", ""), lines)
        yield from filter(None, [self.rest(listed), self.conclusion()])
        if self.cause and (word := self.cause._without.most_moved):
            yield f"The cause bears most on {spell(shortened(word, 30))}. To ask about another word, use --target."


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
            name: Quoted = shortened(part.text.strip(), _QUOTED - 16)
            lines.append(Line((name, str(part.rate.rate), str(part.comparison), part.comparison.verdict)))
        yield Table(("without", ">pass (95%)", ">change", ""), lines)
        yield self.conclusion()
        yield from self._remarks
