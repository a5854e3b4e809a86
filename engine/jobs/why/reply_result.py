"""What `why` finds for a reply, and how it is put in words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tokenwalk.engine.jobs.why.causes import LEAST_EFFECT
from tokenwalk.engine.jobs.why.deletions import TargetScore
from tokenwalk.engine.jobs.why.result import MOST_LISTED, MOST_QUOTED, Cause, Measured, Why, quoted
from tokenwalk.engine.pictures import shading
from tokenwalk.engine.results.report import Line, Section, Table, shortened, spell
from tokenwalk.engine.results.result import flat, unlisted
from tokenwalk.engine.text.numbers import chance, counted, total_chance

SLIGHT, STRONG = math.log(1.5), math.log(10)  # effects
_INNER_LISTED = 3  # sentences or words under a part


@dataclass(frozen=True, kw_only=True)
class Effect(Measured):
    effect: float | None = field()  # in the JSON even when it is unknown


class Finding(NamedTuple):
    """A deletion that is worth listing."""

    parts: tuple[Measured, ...]
    without: TargetScore
    size: float
    note: str = ""
    is_lead_in: bool = False


def _note(part: Measured) -> str:
    return "lead-in" if part.lead_in else "against" if part._size <= -SLIGHT else ""


def remark(note: str, without: TargetScore) -> str:
    """A finding's note, and the word of the target that it bears on most."""
    word = without.most_moved and f"most on {spell(shortened(without.most_moved, 16))}"
    return ", ".join(filter(None, [note, word]))


@dataclass(frozen=True, kw_only=True)
class WhyReply(Why):
    legend = ("10× against", "1.5× against", "", "1.5× for", "10× for, or the cause")

    logprob: float | None = field()
    cause: Cause | None = field()
    impossible: bool = False
    target: str
    rather_than: str | None = None
    unlucky: bool = False  # the model clearly prefers another text, so only the sampler's luck gives the target
    preferred: str | None = None  # that text
    _preferred_by: float = unlisted(0.0)  # its lead over the target
    _whole: TargetScore = unlisted()
    _without_candidates: TargetScore | None = (
        unlisted()
    )  # without all that could be a cause; None until the search has ended

    def rows(self) -> list[dict[str, Any]]:
        """One row for each part."""
        cause = self.cause.parts if self.cause else ()
        keys = ("text", "turn", "offset", "tool", "effect", "effect_at_least", "impossible", "lead_in")
        return [{key: row[key] for key in keys} | {"in_cause": at in cause} for at, row in enumerate(flat(self.parts))]

    def figure(self, reading: TargetScore | None, notation: str = "percent") -> str:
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

    def _is_in_cause(self, part: Measured) -> bool:
        causes = filter(None, [self.cause, self.cause and self.cause.sentences])
        return any(member is part for cause in causes for member in cause._members)

    def shade(self, part: Measured) -> int:
        if self._is_in_cause(part):
            return shading.FOR
        steps = 0 if part.lead_in else (abs(part._size) >= SLIGHT) + (abs(part._size) >= STRONG)
        return shading.NEUTRAL + (steps if part._size > 0 else -steps)

    def findings(self) -> list[Finding]:
        """Return the cause, then the other parts that matter or are unknown, largest first, and then the lead-in."""
        cause, found = self.cause, []
        members = cause._members if cause else ()
        if cause:
            found.append(Finding(members, cause._without, cause._size, "the cause"))
        for part in sorted(self.parts, key=lambda part: (part.lead_in, -abs(part._size))):
            if part._without and members != (part,):
                is_unknown = part._without.value is None
                if is_unknown or part in members or abs(part._size) >= SLIGHT:
                    found.append(Finding((part,), part._without, part._size, _note(part), part.lead_in))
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
        if cause := self.cause and (self.cause.sentences or self.cause):
            names = quoted(cause._members, max(MOST_QUOTED, 32 * len(cause.parts)))
            return f"Without {names}, {whole}{share} becomes {self.figure(cause._without, notation)}."
        words = [word for part in self.parts if part.lead_in for word in part.parts if not word.lead_in]
        if (word := max(words, key=lambda each: each._size, default=None)) and word._size >= LEAST_EFFECT:
            change = f"{whole}{share} becomes {self.figure(word._without, notation)}"
            return f"It comes from the last sentence: without {quoted([word])}, {change}."
        if self._without_candidates is None:
            unfinished = " The search for a cause has not ended." if self.partial else ""
            return f"It has {whole}{share}.{unfinished}"
        kept = {
            "the last words": any(part.lead_in for part in self.parts),
            "what speaks against it": any(part._size <= -LEAST_EFFECT and not part.lead_in for part in self.parts),
        }
        rest = "only " + " and ".join(filter(kept.get, kept)) if any(kept.values()) else "none of it"
        change = f"with {rest}, {whole}{share} becomes {self.figure(self._without_candidates, notation)}"
        if self._whole.value - self._without_candidates.high >= LEAST_EFFECT:
            return f"No small set of parts accounts for it, but the prompt as a whole does: {change}."
        if self._without_candidates.value is None:
            return "No cause was found among the figures that the server gives."
        if self._keeps_last_sentence:
            return f"Nothing before the last sentence accounts for it: {change}. That sentence's words were not tried."
        return f"Nothing in the prompt accounts for it: {change}."

    @property
    def _keeps_last_sentence(self) -> bool:
        """Whether the lead-in has several words, of which none was deleted by itself."""
        return any(part.lead_in and not part.parts and len(part.text.split()) > 1 for part in self.parts)

    def luck(self) -> str:
        """Return a sentence on the target as an unlucky draw, if it is one."""
        if self.preferred is None:
            return ""
        times = math.exp(min(self._preferred_by, math.log(1e6)))
        ratio = f"{times:.2g}" if times < 10 else f"{'over ' * (times > 999_999)}{times:,.0f}"
        names = [spell(shortened(text, 30)) for text in (self.target, self.preferred)]
        return (
            f"{names[0]} is an unlucky draw: the model finds {names[1]} {ratio} times as likely. "
            "Look to the sampler: a lower temperature, or a cut such as min-p, makes it rarer."
        )

    def summary(self) -> list[str]:
        return list(filter(None, [self.luck(), self.conclusion()]))

    def _listed(self) -> list[tuple[str, str]]:
        found = self.findings()[:MOST_LISTED]
        return [(f"without {quoted(each.parts, 70)}", self.figure(each.without)) for each in found]

    def report(self) -> Iterator[Section]:
        listed, lines = self.findings()[:MOST_LISTED], [Line(("(nothing)", self.figure(self._whole), "", ""))]
        narrowed = self.cause and self.cause.sentences
        for finding in listed:
            lines.append(self._line(finding, 0))
            if narrowed and finding is listed[0] and len(narrowed.parts) > 1:
                lines.append(self._line(Finding(narrowed._members, narrowed._without, narrowed._size, "the cause"), 1))
            if len(finding.parts) == 1:
                lines += self._inner_lines(finding.parts[0], 1)
        yield self.title()
        yield from filter(None, [self.luck()])
        yield Table(("without", ">share of the two" if self.rather_than else ">chance", ">effect", ""), lines)
        yield from filter(None, [self.rest(listed), self._untried(), self.conclusion()])
        if not self.cause and not self.partial and self._keeps_last_sentence:
            yield "To look inside the last sentence, use --by word."
        if self.cause and (word := self.cause._without.most_moved):
            yield f"The cause bears most on {spell(shortened(word, 30))}. To ask about another word, use --target."

    def _line(self, finding: Finding, depth: int) -> Line:
        name, without = "  " * depth + quoted(finding.parts, MOST_QUOTED - 2 * max(depth - 1, 0)), finding.without
        effect = "?" if without.value is None else f"{finding.size:+.2f}"
        return Line((name, self.figure(without), effect, remark(finding.note, without)))

    def _inner_lines(self, part: Measured, depth: int) -> Iterator[Line]:
        """The part's strongest sentences or words, each followed by its own."""
        narrowed = self.cause and self.cause.sentences
        for inner in sorted(part.parts, key=lambda each: -abs(each._size))[:_INNER_LISTED]:
            if inner._without and abs(inner._size) >= SLIGHT:
                note = "the cause" if narrowed and narrowed._members == (inner,) else _note(inner)
                yield self._line(Finding((inner,), inner._without, inner._size, note), depth)
                yield from self._inner_lines(inner, depth + 1)

    def _untried(self) -> str:
        count = sum(part._without is None for part in self.parts)
        return f"{counted(count, self.by)} not yet tried" if count and self.partial else ""
