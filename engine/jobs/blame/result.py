"""What `blame` finds, and how it is put in words and colours."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tokenwalk.engine.counting.records import StopReason
from tokenwalk.engine.counting.trials import RateFields, unfinished
from tokenwalk.engine.pictures import shading
from tokenwalk.engine.pictures.shading import Shaded
from tokenwalk.engine.pictures.svg import named
from tokenwalk.engine.results.report import Aside, Bar, Cell, Line, Quoted, Section, Table, shortened, spell
from tokenwalk.engine.results.result import ModelResult, Token, flat, unlisted
from tokenwalk.engine.text.words import is_punctuation
from tokenwalk.models.model import Identity

_IN_TABLE, _IN_SENTENCE = 48, 100  # characters of a stretch
_ENOUGH_FROM_PROMPT = 30  # walks, to say that the reply had no chance: none in 30 rules out 10%
_IN_PICTURE = 40  # rows of its table


@dataclass(frozen=True, kw_only=True)
class RatedToken(RateFields, Token):
    """A token of the reply, with the walks from the place after it. If that place was not measured, `n` is 0."""


@dataclass(frozen=True, kw_only=True)
class Blame(ModelResult):
    """The chance of passing the check after the prompt, and after the tokens of the reply."""

    matches: bool  # the reply itself
    by: str
    start: RateFields
    tokens: tuple[RatedToken, ...]
    decisive: int | None  # an index into `tokens`; their number, if ending there decided
    decisive_span: tuple[int, int] | None  # the first and last index of the smallest stretch that was shown to decide
    instead: RatedToken | None
    seed: int
    max_tokens: int
    cut: int
    blocked: int
    partial: bool = False  # the search has not ended
    _sampler_line: str = unlisted()
    _suspect: range | None = unlisted(None)  # the sentence that is being searched
    _stop_reasons: Counter[StopReason] = unlisted()
    _model: Identity = unlisted()

    @property
    def rates(self) -> tuple[RateFields, ...]:
        """By place: after the prompt, and after each token."""
        return (self.start, *self.tokens)

    @property
    def decisive_tokens(self) -> range:
        return range(self.decisive_span[0], self.decisive_span[1] + 1) if self.decisive_span else range(0)

    @property
    def _decisive_sentence(self) -> range:
        """The sentence of the deciding token, if the search went by sentence."""
        return self._suspect if self._suspect and self.decisive in self._suspect else range(0)

    def stretches(self) -> list[range]:
        """The tokens between each measured place and the next. The last ends with the reply, measured or not."""
        measured = [place for place, rate in enumerate(self.rates) if rate.n]
        return [range(start, end) for start, end in pairwise(sorted({0, *measured, len(self.tokens)}))]

    def text_of(self, stretch: range) -> str:
        return b"".join(each.bytes for each in self.tokens[stretch.start : stretch.stop]).decode(errors="replace")

    def rows(self) -> list[dict[str, Any]]:
        """One row for each token."""
        return [
            row | {"decisive": index == self.decisive, "in_decisive_span": index in self.decisive_tokens}
            for index, row in enumerate(flat(self.tokens))
        ]

    def report(self) -> Iterator[Section]:
        yield Aside(f"seed {self.seed}")
        yield Aside(self._sampler_line)
        lines = [Line(("", "(the prompt)", *self._figures(self.start), ""))]
        for stretch in self.stretches():
            last = self.tokens[stretch[-1]]
            mark = "< decisive" if stretch[-1] in self.decisive_tokens else ""
            if len(stretch) == 1:
                lines.append(Line((stretch.start, last.bytes, *self._figures(last), mark)))
            else:
                text = shortened(self.text_of(stretch).strip(), _IN_TABLE)
                lines.append(Line((f"{stretch.start}-{stretch[-1]}", text, *self._figures(last), mark)))
        walks = [">walks"] if self.by == "sentence" else []
        yield Table((">", "after", ">pass (95%)", *walks, "", ""), lines)
        yield self.conclusion()
        yield from self.remarks()

    def _figures(self, rate: RateFields) -> list[Cell]:
        walks = [rate.n] if self.by == "sentence" else []
        return [str(rate.rate), *walks, Bar(rate.share)] if rate.n else ["not measured", *walks, ""]

    def remarks(self) -> Iterator[str]:
        """Sentences on the walks that did not come to an end of their own."""
        return unfinished(self.cut, self.max_tokens, self._stop_reasons)

    def conclusion(self) -> list[Cell]:
        opening = f"The reply {'passes' if self.matches else 'fails'}. "
        if self.decisive is not None:
            return [opening, *self._decisive_token(self.decisive)]
        if stretch := self.decisive_tokens:
            before, after = (self.rates[min(place, len(self.tokens))] for place in (stretch.start, stretch.stop))
            change = f"{before.rate} pass before it" + (
                f", and {after.rate} after" if stretch[-1] < len(self.tokens) else ""
            )
            return [opening, self._quoted(stretch), f" decided it, but no single token was shown to: {change}."]
        if self.partial:
            return [opening, *(self.suspicion() or ["The search has not ended, and has no verdict yet."])]
        walks, passed = (sum(getattr(rate, count) for rate in self.rates) for count in ("n", "matched"))
        undecided = any(rate.undecided for rate in self.rates)
        all_alike = passed == walks * self.matches and not undecided
        if self.by == "sentence" and all_alike and self.start.n >= _ENOUGH_FROM_PROMPT:
            counts = f"{walks:,} walks from its places, {self.start.n:,} of them from the prompt"
            return [opening, f"So do all {counts}, so look for the cause in the prompt."]
        what = "token" if self.by == "token" else "sentence or token"
        return [opening, f"No {what} moved the chance by more than the noise; more walks may find one."]

    def _decisive_token(self, index: int) -> list[Cell]:
        said: list[Cell] = [
            _in_prose(self.tokens[index]) if index < len(self.tokens) else "Ending there",
            " decided it",
        ]
        if len(self._decisive_sentence) > 1:
            said += [", in ", self._quoted(self._decisive_sentence)]
        if self.instead:
            return [*said, ". After ", _in_prose(self.instead), f" instead, {self.instead.rate} pass."]
        return [*said, "."]

    def suspicion(self) -> list[Cell]:
        """The coarse answer of a search that is still going on, if it has one."""
        if not self._suspect:
            return []
        where = self._quoted(self._suspect) if self._suspect.start < len(self.tokens) else "its ending"
        return ["So far the walks point to ", where, ", which is not yet tested."]

    def _quoted(self, stretch: range) -> Quoted:
        return shortened(self.text_of(stretch).strip(), _IN_SENTENCE)

    def to_svg(self) -> str:
        """The reply, with what decided it shaded, over the chance of passing at each measured place."""
        parts, rows = [], [("after the prompt", self.start)]
        for stretch in self.stretches():
            text = self.text_of(stretch)
            if stretch[-1] in self.decisive_tokens:
                parts.append(Shaded(text, shading.FOR))
            else:
                in_sentence = stretch[-1] in self._decisive_sentence
                parts.append(Shaded(text, shading.SLIGHTLY_FOR if in_sentence else shading.NEUTRAL))
            rows.append((f"after {spell(shortened(text, 70))}", self.rates[stretch.stop]))
        figures = [(name, f"{rate.rate} of {rate.n:,}") for name, rate in rows if rate.n]
        notes = [
            "".join(map(spell, self.conclusion())),
            f"{named(self._model)}. Each figure is the share of walks from that place that pass.",
        ]
        if len(figures) > _IN_PICTURE:
            notes.append(f"The table has the first {_IN_PICTURE} of {len(figures):,} places.")
        legend = ("", "", "", "its sentence" if self._decisive_sentence else "", "decided it")
        title = f"Where the reply came to {'pass' if self.matches else 'fail'}"
        return shading.shading(title, parts, legend, figures[:_IN_PICTURE], notes)


def _in_prose(token: Token) -> Cell:
    """A token of punctuation alone is quoted, or it would read as the sentence's own."""
    return Quoted(token.text) if is_punctuation(token.bytes) else token.bytes
