"""The result of `diff`: two distributions at one place, or whole replies under two models."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tokenwalk.engine.jobs.diff.drift import Divergence, Shift, first_difference, mean_divergence, same_top
from tokenwalk.engine.jobs.diff.readings import Reading
from tokenwalk.engine.results.report import Chance, Line, Quoted, Section, Table, shortened
from tokenwalk.engine.results.result import ModelResult, Token, finite, flat, token, unlisted
from tokenwalk.engine.text.numbers import counted, show_share
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

_BEFORE, _AFTER = 24, 44  # characters that are quoted on each side of a place
_ABOVE_NOISE = 2  # times the noise floor, which a mean KL must exceed to count as a change


@dataclass(frozen=True, kw_only=True)
class Compared(Token):
    """A token with its logprob on each side, which is None if it is unknown or impossible."""

    logprob_a: float | None
    logprob_b: float | None
    impossible_a: bool = False
    impossible_b: bool = False

    def logprobs(self) -> tuple[float | None, float | None]:
        """Both as the engine has them, with -inf for what is impossible."""
        return -math.inf if self.impossible_a else self.logprob_a, -math.inf if self.impossible_b else self.logprob_b


def compared(vocabulary: Vocabulary, id: int, in_a: float | None, in_b: float | None) -> dict[str, Any]:
    """The fields of a `Compared`."""
    impossible = {"impossible_a": in_a == -math.inf, "impossible_b": in_b == -math.inf}
    return token(vocabulary, id) | {"logprob_a": finite(in_a), "logprob_b": finite(in_b)} | impossible


def kl_fields(divergence: Divergence | None, name: str = "kl_bits") -> dict[str, Any]:
    """A KL as three fields: its value, its lower bound where it is unknown, and whether it is infinite."""
    bits, exact = divergence or (None, True)
    known, least = (finite(bits), None) if exact else (None, finite(bits))
    return {name: known, f"{name}_at_least": least, "kl_infinite": bits == math.inf}


def _divergence_of(bits: float | None, at_least: float | None, infinite: bool) -> Divergence:
    return Divergence(math.inf) if infinite else Divergence(at_least or 0, False) if bits is None else Divergence(bits)


@dataclass(frozen=True, kw_only=True)
class MovedToken(Compared):
    _change: float = unlisted()

    @property
    def points(self) -> str | None:
        """B's probability less A's, in percentage points."""
        return None if None in self.logprobs() else f"{100 * self._change:+z.2f}"

    def line(self) -> Line:
        return Line((str(self.id), self.bytes, *map(Chance, self.logprobs()), self.points), tokens=(self.id,))


@dataclass(frozen=True, kw_only=True)
class ReplyToken(Compared):
    kl_bits: float | None
    kl_bits_at_least: float | None = None
    kl_infinite: bool = False
    top_a: int | None  # the id of the token that each model prefers in its place
    top_b: int | None

    @property
    def divergence(self) -> Divergence:
        return _divergence_of(self.kl_bits, self.kl_bits_at_least, self.kl_infinite)


@dataclass(frozen=True, kw_only=True)
class PromptDifference:
    """Where the ids that the two models made of one prompt part."""

    index: int
    before: str
    text_a: str
    text_b: str
    id_a: int | None  # None where that side's prompt has ended
    id_b: int | None


@dataclass(frozen=True, kw_only=True)
class Means:
    """Figures over a number of tokens."""

    tokens: int
    mean_kl_bits: float | None
    mean_kl_bits_at_least: float | None = None
    kl_infinite: bool = False
    same_top: float | None

    @property
    def divergence(self) -> Divergence:
        return _divergence_of(self.mean_kl_bits, self.mean_kl_bits_at_least, self.kl_infinite)

    def __str__(self) -> str:
        agreeing = "?" if self.same_top is None else show_share(self.same_top, "percent")
        return f"mean KL {self.divergence}, same top token {agreeing}, over {counted(self.tokens, 'token')}"


def mean_fields(shifts: Sequence[Shift]) -> dict[str, Any]:
    return kl_fields(mean_divergence(shifts), "mean_kl_bits") | {"same_top": same_top(shifts)}


@dataclass(frozen=True, kw_only=True)
class ComparedCase:
    id: str
    same_prompt: bool
    prompt_difference: PromptDifference | None = None
    first_difference: int | None
    reply: str
    reply_b: str
    mean_kl_bits: float | None
    mean_kl_bits_at_least: float | None = None
    kl_infinite: bool = False
    same_top: float | None
    tokens: tuple[ReplyToken, ...]
    _reply_b: Ids = unlisted()


def compared_case(reading: Reading, a: Vocabulary, b: Vocabulary) -> ComparedCase:
    reply, reply_b = reading.reply or (), reading.reply_b or ()
    difference = prompt_difference(a, tuple(reading.start_a.text.ids), tuple(reading.start_b.text.ids))
    return ComparedCase(
        id=reading.case.id or "1",
        same_prompt=difference is None,
        prompt_difference=difference,
        first_difference=first_difference(reading.shifts),
        reply=_text_of_reply(a, reply, reading.case.stops),
        reply_b=_text_of_reply(b, reply_b, reading.case.stops),
        **mean_fields(reading.shifts),
        tokens=tuple(
            ReplyToken(
                **compared(a, each.token, each.logprob_a, each.logprob_b),
                **kl_fields(each.divergence),
                top_a=each.top_a,
                top_b=each.top_b,
            )
            for each in reading.shifts
        ),
        _reply_b=reply_b,
    )


def prompt_difference(vocabulary: Vocabulary, a: Ids, b: Ids) -> PromptDifference | None:
    if a == b:
        return None
    index = next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    return PromptDifference(
        index=index,
        before=_text_before(vocabulary, a, index),
        text_a=_text_from(vocabulary, a, index),
        text_b=_text_from(vocabulary, b, index),
        id_a=a[index] if index < len(a) else None,
        id_b=b[index] if index < len(b) else None,
    )


def _text_of_reply(vocabulary: Vocabulary, ids: Ids, stops: Sequence[str]) -> str:
    """As `complete` gives it: without the end-of-text token, or the stop text that its last token completes."""
    if ids and ids[-1] in vocabulary.ends:
        return vocabulary.spell(ids[:-1]).decode(errors="replace")
    data, before_last = vocabulary.spell(ids), len(vocabulary.spell(ids[:-1]))
    found = [data.find(stop, max(before_last - len(stop) + 1, 0)) for stop in map(str.encode, stops)]
    return data[: min((at for at in found if at >= 0), default=len(data))].decode(errors="replace")


def _text_before(vocabulary: Vocabulary, ids: Sequence[int], index: int) -> Quoted:
    text = vocabulary.spell(ids[max(index - 4 * _BEFORE, 0) : index]).decode(errors="replace")
    return Quoted(text if len(text) <= _BEFORE else "…" + text[1 - _BEFORE :])


def _text_from(vocabulary: Vocabulary, ids: Sequence[int], index: int) -> Quoted:
    return shortened(vocabulary.spell(ids[index : index + 4 * _AFTER]).decode(errors="replace"), _AFTER)


@dataclass(frozen=True, kw_only=True)
class Diff(ModelResult):
    """Two distributions, by the tokens whose probability differs most. For whole replies it has `cases` instead."""

    kl_bits: float | None = None
    kl_bits_at_least: float | None = None
    candidates: tuple[MovedToken, ...] = ()
    model_b: str
    precision_b: str
    mean_kl_bits: float | None = None
    mean_kl_bits_at_least: float | None = None
    kl_infinite: bool = False
    same_top: float | None = None
    noise: Means | None = None  # of B reading token by token, against B reading many tokens in a pass
    cases: tuple[ComparedCase, ...] = ()
    _vocabulary: Vocabulary = unlisted()
    _top: int = unlisted(0)  # lines in each table of the cases; 0 is all

    @property
    def divergence(self) -> Divergence:
        """At the one place, or as the mean over the replies."""
        if self.cases:
            return _divergence_of(self.mean_kl_bits, self.mean_kl_bits_at_least, self.kl_infinite)
        return _divergence_of(self.kl_bits, self.kl_bits_at_least, self.kl_infinite)

    def to_dict(self) -> dict[str, Any]:
        """Exactly what the command prints with `--json`."""
        at_one_place: dict[str, Any] = {"kl_bits": None, "candidates": []}
        always = dict.fromkeys(("mean_kl_bits", "same_top")) if self.cases else at_one_place
        return always | super().to_dict()

    def rows(self) -> list[dict[str, Any]]:
        """One row for each candidate, or for each token of each case."""
        if not self.cases:
            return flat(self.candidates)
        return [{"case": c.id, "index": at, **row} for c in self.cases for at, row in enumerate(flat(c.tokens))]

    def report(self) -> Iterator[Section]:
        if self.cases:
            yield from self._prompts()
            yield from self._means()
            yield from self._partings()
            yield from self._largest_moves()
            return
        yield Table((">id", "token", ">A", ">B", ">points"), [each.line() for each in self.candidates])
        yield f"KL(A||B) {self.divergence}{_reason_for(self.divergence)}"

    def _prompts(self) -> Iterator[Section]:
        differing = [(case, case.prompt_difference) for case in self.cases if case.prompt_difference]
        if not differing:
            yield "Both models were given the same ids."
            return
        case, place = differing[0]
        which = f" in {len(differing):,} of {len(self.cases):,} cases. In {case.id:.40}" if self.cases[1:] else ". Here"
        after = [", after ", Quoted(place.before)] if place.index else []
        yield [f"The models were given different ids{which} they part at token {place.index:,}", *after, ":"]
        for side, text, id in (("A", place.text_a, place.id_a), ("B", place.text_b, place.id_b)):
            yield [f"  {side} ends there"] if id is None else [f"  {side} has ", Quoted(text), f", from id {id}"]
        yield "So the figures measure the prompts too. If they should be alike, look at the templates first."

    def _means(self) -> Iterator[Section]:
        if not (count := sum(len(case.tokens) for case in self.cases)):
            yield "The replies have no tokens to compare."
            return
        own = {name: getattr(self, name) for name in ("mean_kl_bits", "mean_kl_bits_at_least", "kl_infinite")}
        yield f"B against A: {Means(tokens=count, same_top=self.same_top, **own)}{_reason_for(self.divergence)}"
        if self.noise:
            yield f"B against B: {self.noise}; the noise floor"
            if self.mean_kl_bits and self.mean_kl_bits <= _ABOVE_NOISE * self.noise.divergence.bits:
                yield "B differs from A about as little as from itself in another batch shape."

    def _partings(self) -> Iterator[Section]:
        parted = [(case.first_difference, case) for case in self.cases if case.first_difference is not None]
        if not parted:
            yield "B prefers every token of " + ("every reply." if self.cases[1:] else "the reply.")
            return
        lines = []
        for index, case in sorted(parted, key=lambda each: each[0])[: self._top or None]:
            ids, there = [each.id for each in case.tokens], case.tokens[index]
            before, rest = _text_before(self._vocabulary, ids, index), _text_from(self._vocabulary, ids, index)
            lines.append(Line((f"{case.id:.20}", index, before, "A" if there.top_a == there.id else "reply", rest)))
            other = _text_from(self._vocabulary, case._reply_b, index)
            lines.append(Line(("", "", "", "both" if there.top_a == there.top_b else "B", other)))
        yield ""
        if self.cases[1:]:
            yield f"B leaves {len(parted):,} of {len(self.cases):,} replies, the earliest first:"
        yield self._table(("case", ">at", "after", "", "goes on"), lines)

    def _largest_moves(self) -> Iterator[Section]:
        moved = [(c, at, each) for c in self.cases for at, each in enumerate(c.tokens) if each.divergence.bits]
        if not moved:
            return
        lines = []
        for case, index, each in heapq.nlargest(self._top or len(moved), moved, key=lambda move: move[2].divergence):
            before = _text_before(self._vocabulary, [t.id for t in case.tokens[:index]], index)
            other = "" if each.top_b in (None, each.id) else self._vocabulary.pieces[each.top_b or 0]
            bits = ("" if each.divergence.exact else ">") + f"{each.divergence.bits:.3f}"
            lines.append(
                Line((f"{case.id:.20}", index, before, each.bytes, *map(Chance, each.logprobs()), bits, other))
            )
        yield ""
        yield "The tokens that moved most:"
        yield self._table(("case", ">at", "after", "token", ">A", ">B", ">KL", "B prefers"), lines)

    def _table(self, heads: Sequence[str], lines: list[Line]) -> Table:
        """A single case needs no column for its id."""
        return Table(heads, lines) if self.cases[1:] else Table(heads[1:], [Line(line.cells[1:]) for line in lines])


def _reason_for(divergence: Divergence) -> str:
    if divergence.bits == math.inf:
        return ": B rules out a token that A allows"
    return "" if divergence.exact else "; its exact value is unknown under a server"
