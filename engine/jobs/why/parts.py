"""Splitting a prompt into parts, and writing it again without some of them."""

import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol

import regex

from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.text.numbers import counted
from tokenwalk.engine.text.sentences import paragraph_ends, sentence_end, sentence_ends
from tokenwalk.engine.text.turns import Turn
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

UNITS = ("turn", "paragraph", "sentence", "word")
HOLD_SENTENCES = ("paragraph", "passage")  # a passage is several parts that were joined, since there were too many
LONG_PROMPT = 200  # words
_WORD = regex.compile(r"\p{Han}\p{P}*|[^\s\p{Han}]+")
_WORD_START = regex.compile(rb"\S \S")  # tokenisers cut before the space, whatever stands around it
_ENDS: dict[str, Callable[[str], Iterator[int]]] = {
    "paragraph": paragraph_ends,
    "sentence": sentence_ends,
    "word": lambda text: (word.end() for word in _WORD.finditer(text)),
}
_RAW = "surrogateescape"  # a drawn text may hold half a character


class PromptPart(NamedTuple):
    text: str
    turn: int | None  # None in a plain text, and for a tool's definition
    offset: int  # in characters, within that text or turn
    role: str = ""  # of its turn
    tool: int | None = None  # the index of the tool that it defines

    @property
    def end(self) -> int:
        return self.offset + len(self.text)

    def follows(self, other: "PromptPart") -> bool:
        return (self.turn, self.tool, self.offset) == (other.turn, other.tool, other.end)

    def holds(self, other: "PromptPart") -> bool:
        return (self.turn, self.tool) == (other.turn, other.tool) and self.offset <= other.offset < self.end


def split(whole: PromptPart, unit: str) -> list[PromptPart]:
    """Return parts that tile `whole`. Each includes the blanks before it. A tool's definition is never split."""
    if unit == "turn" or whole.tool is not None:
        return [whole]
    text = whole.text
    cuts, last = [0], len(text.rstrip())
    for end in _ENDS[unit](text):
        length = len(text[cuts[-1] : end].rstrip())
        if length and cuts[-1] + length < last:
            cuts.append(cuts[-1] + length)
    cuts.append(len(text))
    return [whole._replace(text=text[start:end], offset=whole.offset + start) for start, end in pairwise(cuts)]


def merged(parts: Sequence[PromptPart], most: int) -> list[PromptPart]:
    """Join neighbours within each turn, until there are at most `most` parts or each turn is one."""
    size, joined = math.ceil(len(parts) / most), list(parts)
    while len(joined) > most and size < 2 * len(parts):
        groups: list[list[PromptPart]] = []
        for part in parts:
            if groups and len(groups[-1]) < size and part.follows(groups[-1][-1]):
                groups[-1].append(part)
            else:
                groups.append([part])
        joined = [group[0]._replace(text="".join(part.text for part in group)) for group in groups]
        size += 1 + size // 8
    return joined


def finer(part: PromptPart, most: int) -> list[PromptPart]:
    """Return the part's sentences, or else its words; nothing if it is one word."""
    found = next((found for unit in ("sentence", "word") if len(found := split(part, unit)) > 1), [])
    return merged(found, most)


def sentences_in(part: PromptPart, most: int) -> list[PromptPart]:
    return merged(split(part, "sentence"), most)


def count_parts(wholes: Sequence[PromptPart], unit: str) -> int:
    return sum(len(split(whole, unit)) for whole in wholes)


def is_long_with_paragraphs(wholes: Sequence[PromptPart]) -> bool:
    return count_parts(wholes, "word") > LONG_PROMPT and count_parts(wholes, "paragraph") > max(len(wholes), 2)


def choose_parts(
    wholes: Sequence[PromptPart], by: str | None, usual_unit: str, usual: int, most: int
) -> tuple[list[PromptPart], str]:
    """Return the parts, and what they are. Unless the user has chosen `by`, neighbours are joined beyond `usual`."""
    unit = by or ("paragraph" if is_long_with_paragraphs(wholes) else usual_unit)
    parts = [part for whole in wholes for part in split(whole, unit)]
    if not parts:
        raise InputError("the prompt has no text to delete")
    if not by and len(joined := merged(parts, usual)) < len(parts):
        parts, unit = joined, "passage"
    if len(parts) > most:
        coarser = ("; leave out ", Option("by"), " for coarser parts") if by in UNITS[1:] else ()
        raise InputError(f"the prompt has {counted(len(parts), unit)}, and the limit is {most} parts", *coarser)
    return parts, unit


def with_lead_in_apart(parts: list[PromptPart], open_end: PromptPart | None) -> list[PromptPart]:
    """Cut an unfinished last sentence off the last part, so that the rest of that part can be a cause."""
    last, sentence = parts[-1], open_end and unfinished_sentence(open_end)
    if not sentence or not last.holds(sentence) or last.offset == sentence.offset:
        return parts
    return [*parts[:-1], last._replace(text=last.text[: sentence.offset - last.offset]), sentence]


def unfinished_sentence(whole: PromptPart) -> PromptPart | None:
    """Return the text's last sentence if it has yet to end."""
    last = split(whole, "sentence")[-1]
    return last if sentence_end("", last.text + " A") is None else None


def _gaps(whole: PromptPart, deleted: Collection[PromptPart]) -> list[tuple[int, int]]:
    """Return the ranges of characters to delete, in order. They include any blanks that would then start the text."""
    gaps: list[tuple[int, int]] = []
    for start, end in sorted((part.offset, part.end) for part in deleted if whole.holds(part)):
        if gaps and start <= gaps[-1][1]:
            start = gaps.pop()[0]
        gaps.append((start, end if start else len(whole.text) - len(whole.text[end:].lstrip())))
    return gaps


def text_without(whole: PromptPart, deleted: Collection[PromptPart]) -> str:
    cuts = [0, *(at for gap in _gaps(whole, deleted) for at in gap), len(whole.text)]
    return "".join(whole.text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True))


class Divisible(Protocol):
    """A prompt from which parts can be deleted."""

    wholes: list[PromptPart]  # the tools' definitions and each turn's content, or the one text
    open_end: PromptPart | None  # the one of them that the reply continues, if any

    def prompt(self, deleted: Collection[PromptPart] = ()) -> Prompt: ...


class TextPrompt:
    """A prompt as text, or as a conversation. After a deletion all of it is tokenised again."""

    def __init__(self, prompt: Prompt) -> None:
        self._chat = chat = prompt.conversation() if prompt.chat else None
        self._prompt = replace(prompt, text="", system=None) if chat else prompt
        if chat:
            self._texts = [PromptPart(turn["content"], at, 0, turn["role"]) for at, turn in enumerate(chat.messages)]
        else:
            self._texts = [PromptPart(prompt.text, None, 0)]
        tools = enumerate(chat.tools or () if chat else ())
        self._tools = [PromptPart(json.dumps(tool, ensure_ascii=False), None, 0, "tools", at) for at, tool in tools]
        self.wholes = [each for each in (*self._tools, *self._texts) if each.text.strip()]
        is_open = (chat is None or chat.open) and self._texts[-1].text.strip()
        self.open_end = self._texts[-1] if is_open else None

    def prompt(self, deleted: Collection[PromptPart] = ()) -> Prompt:
        texts = [text_without(whole, deleted) for whole in self._texts]
        if self._chat is None:
            return self._prompt.of(texts[0])
        turns = tuple({**turn, "content": text} for turn, text in zip(self._chat.messages, texts, strict=True))
        tools = [tool for tool, part in zip(self._chat.tools or (), self._tools, strict=True) if part not in deleted]
        return replace(self._prompt, messages=replace(self._chat, messages=turns, tools=tools or None))


class TokenPrompt:
    """A prompt as ids, such as a branch of a tree. Only the words beside a deletion are tokenised again.

    Drawn tokens need not be those that the tokenizer would choose, and changing them would pass for an effect.
    """

    def __init__(self, vocabulary: Vocabulary, ids: Ids, turns: Sequence[Turn] = ()) -> None:
        self._vocabulary, self._ids = vocabulary, ids
        self._ranges: dict[int | None, tuple[int, int]] = {  # of each turn's tokens
            at: (turn.after, min(turn.through, len(ids))) for at, turn in enumerate(turns)
        }
        if not turns:
            self._ranges[None] = (int(ids[:1] == (vocabulary.start,)), len(ids))
        wholes = (
            PromptPart(
                vocabulary.spell(ids[after:through]).decode(errors=_RAW), at, 0, "" if at is None else turns[at].role
            )
            for at, (after, through) in self._ranges.items()
        )
        self.wholes = [each for each in wholes if each.text.strip()]
        self.open_end = next((each for each in self.wholes if self._ranges[each.turn][1] == len(ids)), None)
        self._ends = [0, *accumulate(len(vocabulary.pieces[token]) for token in ids)]

    def tokens_of(self, part: PromptPart) -> range:
        """Return the indices of the tokens that end within the part."""
        whole = next(each for each in self.wholes if each.holds(part))
        start, end = (self._byte(whole, at) for at in (part.offset, part.end))
        return range(bisect_right(self._ends, start) - 1, bisect_right(self._ends, end) - 1)

    def _byte(self, whole: PromptPart, offset: int) -> int:
        return self._ends[self._ranges[whole.turn][0]] + len(whole.text[:offset].encode(errors=_RAW))

    def prompt(self, deleted: Collection[PromptPart] = ()) -> Prompt:
        ids = self._ids
        for whole in reversed(self.wholes):
            if gaps := _gaps(whole, deleted):
                after, through = self._ranges[whole.turn]
                kept = ids[after:through]
                for gap in reversed(gaps):
                    start, end = (len(whole.text[:at].encode(errors=_RAW)) for at in gap)
                    kept = self._cut(ids[:after], kept, start, end)
                ids = (*ids[:after], *kept, *ids[through:])
        return Prompt(ids=ids)

    def _cut(self, before: Ids, ids: Ids, start: int, end: int) -> Ids:
        """Return `ids` without the bytes from `start` to `end`."""
        vocabulary = self._vocabulary
        old, ends = vocabulary.spell(ids), [0, *accumulate(len(vocabulary.pieces[token]) for token in ids)]
        new, gone = old[:start] + old[end:], end - start

        def cuts(at: int) -> bool:
            return at in (0, len(new)) or bool(_WORD_START.match(new, at - 1))

        first = next(at for at in range(bisect_right(ends, start) - 1, -1, -1) if cuts(ends[at]))
        last = next(at for at in range(bisect_left(ends, end), len(ends)) if cuts(ends[at] - gone))
        if not ends[last] - gone and last < len(ids):  # the first word has lost its space, and may need one again
            last = next(at for at in range(last + 1, len(ends)) if cuts(ends[at] - gone))
        words = new[ends[first] : ends[last] - gone].decode(errors="replace")
        special = not set(vocabulary.specials.values()).isdisjoint(ids[first:last])
        opens = not first and not words.startswith(" ")
        middle = vocabulary.encode_after(before if opens else (*before, *ids), words, special=special)
        return (*ids[:first], *middle, *ids[last:])
