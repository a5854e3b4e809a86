"""The text that all cases share, and those cases without a part of it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from os.path import commonprefix

import regex

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.placeholders import PLACEHOLDER
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.jobs.why.parts import Divisible, PromptPart, text_without

_LETTER, _MARKS = regex.compile(r"\w"), regex.compile(r"[^\w\s]+")
_BREAK = regex.compile(r"(?<=[.!?:])\s++|(?<!\s)[^\S\n]*+\n\s*+|(?<=[。！？])")  # after a sentence, a label or a line


class SharedText:
    """It is each turn and tool that all cases have, and the text around the placeholders of their template.

    Of a turn that each row gives by itself, it is the sentences with which all of them start or end.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        sources: Sequence[Divisible],
        template: Prompt | None = None,
        fill: Callable[[Prompt], list[Case]] | None = None,
    ) -> None:
        """`sources` are the cases' prompts. `fill` makes the cases again from an edit of the `template`."""
        self.cases, self._sources, self._template, self._fill = list(cases), sources, template, fill
        in_all = set(sources[0].wholes).intersection(*(source.wholes for source in sources))
        turns = [whole for whole in sources[0].wholes if whole in in_all]
        pieces = (piece for text in (_texts_of(template) if template else ()) for piece in _around_placeholders(text))
        self._pieces = [piece for piece in pieces if not any(_is_in(piece, turn) for turn in turns)]
        self._starts: list[PromptPart] = []
        self._ends: list[PromptPart] = []  # as they stand in the first case
        for whole in sources[0].wholes:
            if whole not in in_all and whole.tool is None and not any(_is_in(piece, whole) for piece in self._pieces):
                self._find_shared_ends(whole)
        found = [*turns, *self._pieces, *self._starts, *self._ends]
        self.wholes = sorted(found, key=lambda whole: (-1 if whole.turn is None else whole.turn, whole.offset))

    def _find_shared_ends(self, whole: PromptPart) -> None:
        """Note the whole sentences or lines with which this turn starts, and ends, in every case."""
        texts = [_text_of_turn(source, whole) for source in self._sources]
        start = _shared_start(texts)
        length = max((found.start() for found in _BREAK.finditer(start)), default=0)
        if _LETTER.search(start[:length]):
            self._starts.append(whole._replace(text=start[:length]))
        end = _shared_start([text[length:][::-1] for text in texts])[::-1]
        if (found := _BREAK.search(end)) and _LETTER.search(end, found.start()):
            self._ends.append(whole._replace(text=end[found.start() :], offset=whole.end - len(end) + found.start()))

    def cases_without(self, part: PromptPart) -> list[Case]:
        if any(piece.holds(part) and piece.role == part.role for piece in self._pieces):
            assert self._template and self._fill
            return self._fill(_template_without(self._template, part))
        end = next((each for each in self._ends if each.holds(part)), None)

        def place_in(source: Divisible) -> PromptPart:
            shift = len(_text_of_turn(source, part)) - end.end if end else 0
            return part._replace(offset=part.offset + shift)

        pairs = zip(self.cases, self._sources, strict=True)
        return [replace(case, prompt=source.prompt([place_in(source)])) for case, source in pairs]


def _shared_start(texts: list[str]) -> str:
    return commonprefix(texts)  # noqa: RUF071, since these are no paths


def _text_of_turn(source: Divisible, part: PromptPart) -> str:
    """The text of the source's turn that has the part's number and role, if there is one."""
    return next((each.text for each in source.wholes if (each.turn, each.role) == (part.turn, part.role)), "")


def _is_in(piece: PromptPart, turn: PromptPart) -> bool:
    return piece.role == turn.role and piece.text in turn.text


def _texts_of(template: Prompt) -> list[PromptPart]:
    """Its system text, its turns and its own text, numbered as the turns of a case are."""
    if not template.chat:
        return [PromptPart(template.text, None, 0)]
    turns = [(turn["role"], turn["content"]) for turn in (template.messages.messages if template.messages else ())]
    if template.system is not None:
        has_own = bool(turns) and turns[0][0] == "system"
        turns = [("system", template.system), *turns[has_own:]]
    return [PromptPart(text, index, 0, role) for index, (role, text) in enumerate([*turns, ("user", template.text)])]


def _template_without(template: Prompt, part: PromptPart) -> Prompt:
    texts = _texts_of(template)
    index = part.turn or 0
    text = text_without(texts[index], [part])
    if index == len(texts) - 1:
        return replace(template, text=text)
    if index == 0 and template.system is not None:
        return replace(template, system=text)
    assert template.messages
    turns = list(template.messages.messages)
    from_end = index - (len(texts) - 1)
    turns[from_end] = {**turns[from_end], "content": text}
    return replace(template, messages=replace(template.messages, messages=tuple(turns)))


def _around_placeholders(whole: PromptPart) -> Iterator[PromptPart]:
    """The stretches that hold words and no placeholder. The blanks before one, and the marks after it, stay with it."""
    cuts = [0, *(at for found in PLACEHOLDER.finditer(whole.text) for at in found.span()), len(whole.text)]
    for start, end in zip(cuts[::2], cuts[1::2], strict=True):
        if start and (marks := _MARKS.match(whole.text, start, end)):
            start = marks.end()
        if _LETTER.search(text := whole.text[start:end].rstrip()):
            yield whole._replace(text=text, offset=start)
