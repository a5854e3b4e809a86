"""What the results of `why` share, for a reply and for a pass rate: their parts, and their picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from tokenwalk.engine.counting.trials import Comparison, RateFields
from tokenwalk.engine.jobs.why.deletions import TargetScore
from tokenwalk.engine.jobs.why.parts import PromptPart
from tokenwalk.engine.pictures import shading
from tokenwalk.engine.pictures.shading import Shaded
from tokenwalk.engine.pictures.svg import named
from tokenwalk.engine.results import notebook
from tokenwalk.engine.results.report import shortened, spell
from tokenwalk.engine.results.result import ModelResult, unlisted
from tokenwalk.models.model import Identity

MOST_QUOTED = 56  # characters of a part
MOST_LISTED = 12  # parts in a table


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
    lead_in: bool = False  # it is among the last words, which the reply continues
    parts: tuple["Measured", ...] = ()  # those of its own sentences or words that were measured too
    rate: RateFields | None = None
    comparison: Comparison | None = None
    _part: PromptPart = unlisted()
    _which: str = unlisted("")  # such as " (2 of 3)", where other parts have the same text
    _without: TargetScore | None = unlisted(None)  # None until it is measured
    _size: float = unlisted(0.0)  # the effect, or as much of it as is certain

    @property
    def is_measured(self) -> bool:
        return self._without is not None or self.comparison is not None


@dataclass(frozen=True, kw_only=True)
class Cause:
    """Parts that account for the target, with the effect of deleting them together."""

    parts: tuple[int, ...]  # for each text, the index of the result's part that is it, or holds it
    texts: tuple[str, ...]
    effect: float | None
    effect_at_least: float | None = None
    impossible: bool = False
    sentences: "Cause | None" = None  # a cause of paragraphs, narrowed down
    _members: tuple[Measured, ...] = unlisted()
    _without: TargetScore = unlisted()
    _size: float = unlisted()


def _with_gaps(outer: Measured) -> list[Measured]:
    """Its own parts that were measured, and the text between them."""
    whole, tiles, at = outer._part, [], outer.offset
    for inner in (*outer.parts, None):
        if text := whole.text[at - whole.offset : (inner.offset if inner else whole.end) - whole.offset]:
            tiles.append(Measured(text=text, turn=whole.turn, offset=at, _part=whole._replace(text=text, offset=at)))
        if inner:
            tiles.append(inner)
            at = inner._part.end
    return tiles


def quoted(parts: Sequence[Measured], most: int = MOST_QUOTED) -> str:
    which = "" if parts[1:] else parts[0]._which
    each = (most - len(which) - len('" + "') * (len(parts) - 1)) // len(parts)
    return " + ".join(spell(shortened(part.text.strip(), each)) for part in parts) + which


@dataclass(frozen=True, kw_only=True)
class Why(ModelResult):
    """The parts of a prompt, and what happens without each. A reply has `logprob` and `cause`, and a check `start`."""

    legend: ClassVar[tuple[str, ...]]  # for each shade

    by: str  # "turn", "paragraph", "sentence", "word", or "passage" where parts had to be joined
    parts: tuple[Measured, ...]
    logprob: float | None = None
    cause: Cause | None = None
    start: RateFields | None = None
    partial: bool = False  # not every experiment has been run
    _model: Identity = unlisted()

    def title(self) -> str:
        raise NotImplementedError

    def conclusion(self) -> str:
        raise NotImplementedError

    def summary(self) -> list[str]:
        """Return the sentences that a picture shows."""
        return [self.conclusion()]

    def shade(self, part: Measured) -> int:
        raise NotImplementedError

    def outcome(self, part: Measured) -> str:
        """Return what the figure would be without the part."""
        raise NotImplementedError

    def _shaded(self, parts: Sequence[Measured]) -> list[Shaded]:
        """A part keeps only a slight shade if some of its own parts are as strong, so that those stand out."""
        shaded = []
        for part in parts:
            own = self.shade(part)
            if any(self.shade(each) == own for each in part.parts):
                slight = min(max(own, shading.SLIGHTLY_AGAINST), shading.SLIGHTLY_FOR)
                inner = self._shaded(_with_gaps(part))
                shaded += [each._replace(shade=own if each.shade == own else slight) for each in inner]
            else:
                role = "" if part.offset else part._part.role
                shaded.append(
                    Shaded(part.text, own, role, f"without this: {self.outcome(part)}" if part.is_measured else "")
                )
        return shaded

    def _listed(self) -> list[tuple[str, str]]:
        notable = [part for part in self.parts if self.shade(part) != shading.NEUTRAL]
        notable.sort(key=lambda part: -abs(part._size))
        return [(f"without {quoted([part], 70)}", self.outcome(part)) for part in notable[:MOST_LISTED]]

    def to_svg(self) -> str:
        """The prompt, with each part shaded by its effect."""
        notes = [*self.summary(), f"{named(self._model)}. Each figure was measured by deleting that text."]
        return shading.shading(self.title(), self._shaded(self.parts), self.legend, self._listed(), notes)

    def _repr_html_(self) -> str:
        return notebook.shaded(
            self.title(), self._shaded(self.parts), self.legend, self._listed(), " ".join(self.summary())
        )
