"""Carrying an edit of one case to all cases. A wording is a chat's system turn, or else the whole prompt."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.text.turns import turns_of
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Vocabulary


def wording_in(vocabulary: Vocabulary, prompt: Sequence[int]) -> str:
    if turns := turns_of(vocabulary, prompt):
        return turns[0].text if turns[0].role == "system" else ""
    ids = prompt[1:] if prompt and prompt[0] == vocabulary.start else prompt
    return vocabulary.spell(ids).decode(errors="replace").lstrip(" ")


def carry_edit(vocabulary: Vocabulary, cases: Sequence[Case], edited: Prompt, new: str) -> list[Case]:
    """The cases with the edit that gave the prompt `edited` the wording `new`. Those that it does not fit stay."""
    old = wording_in(vocabulary, edited.context(vocabulary))

    def changed(prompt: Prompt) -> Prompt:
        if prompt.chat != edited.chat:
            return prompt
        if not prompt.chat:
            return replace(prompt, text=reworded(prompt.text, old, new))
        if (system := _system_of(prompt)) is None:  # the template may write one of its own
            return prompt.with_system(new) if _system_of(edited) is None else prompt
        return prompt if (text := reworded(system, old, new)) == system else prompt.with_system(text)

    if wording_in(vocabulary, changed(edited).context(vocabulary)).split() != new.split():
        raise InputError("That edit cannot be carried to the cases, since it changes what the template writes.")
    return [replace(case, prompt=changed(case.prompt)) for case in cases]


def reworded(text: str, old: str, new: str) -> str:
    """Make in `text` the edit that turned `old` into `new`, if they agree from either end through that edit."""
    words, was, now = (re.findall(r"\w+|\W", each) for each in (text, old, new))
    head = _shared(was, now)
    tail = _shared(was[head:][::-1], now[head:][::-1])
    start, end = was[: len(was) - tail], was[head:]
    if words[: len(start)] == start:
        return "".join(now[: len(now) - tail] + words[len(start) :])
    if len(end) <= len(words) and words[len(words) - len(end) :] == end:
        return "".join(words[: len(words) - len(end)] + now[head:])
    return text


def _system_of(prompt: Prompt) -> str | None:
    first = prompt.messages.messages[0] if prompt.messages else None
    return first["content"] if first and first["role"] == "system" else prompt.system


def _shared(first: list[str], second: list[str]) -> int:
    """How many words both start with."""
    return sum(takewhile(bool, map(str.__eq__, first, second)))
