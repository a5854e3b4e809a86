"""A reply, read once into its thoughts, its answer and its tool calls, whichever family of models wrote it."""

import re
from functools import lru_cache
from typing import NamedTuple

from tokenwalk.engine.checks.calls import CALL_MARKS, JsonPart, calls_start, json_in, read_calls
from tokenwalk.engine.checks.spellings import LEAD_INS, LEAD_OUTS, THOUGHTS


def _starts(marks: tuple[str, ...]) -> frozenset[str]:
    return frozenset(mark[:size] for mark in marks for size in range(len(mark)))


# Closing marks that mean nothing else, so that they end the thoughts even if the opening mark was not seen.
_LONE_CLOSINGS = tuple(closing for closing in THOUGHTS.values() if closing not in (*LEAD_OUTS, "<|eom|>"))
_OPENING_MARKS = (*THOUGHTS, *LEAD_INS, *_LONE_CLOSINGS)
_OPENING_STARTS, _LEAD_OUT_STARTS, _CALL_STARTS = _starts(_OPENING_MARKS), _starts(LEAD_OUTS), _starts(CALL_MARKS)
_LEAD_OUT = "|".join(map(re.escape, LEAD_OUTS))


class Reply(NamedTuple):
    text: str = ""  # what the model wrote after its thoughts, with any calls as it spelled them
    ended: bool = True
    opening: str = ""  # the start of its JSON or call, if the prompt holds that
    tools: bool = False  # whether a call may follow other text
    thoughts: str = ""

    @property
    def calls(self) -> tuple[JsonPart, ...]:
        """Each as `{"name", "arguments"}`."""
        return _parts(self.opening + self.text, self.ended, self.tools)[1]

    @property
    def answer(self) -> str:
        """The text before any call."""
        return _parts(self.opening + self.text, self.ended, self.tools)[0]

    @property
    def may_call(self) -> bool:
        """Whether a call may yet come."""
        whole = (self.opening + self.text).lstrip()
        return not self.ended and (self.tools or whole in _CALL_STARTS or whole.startswith(CALL_MARKS))

    @property
    def documents(self) -> tuple[JsonPart, ...]:
        """What must be JSON: the calls if there are any, or else the whole answer. Empty until that is known."""
        if self.calls or self.may_call:
            return self.calls
        return (json_in(self.opening + self.text, ended=self.ended, alone=True),)


@lru_cache(maxsize=256)
def _parts(text: str, ended: bool, tools: bool) -> tuple[str, tuple[JsonPart, ...]]:
    start = calls_start(text, anywhere=tools, ended=ended)
    return (text, ()) if start is None else (text[:start], tuple(read_calls(text[start:], ended=ended)))


def read_reply(text: str, prefill: str = "", *, ended: bool, tools: bool = False, served: bool = False) -> Reply | None:
    """None if the reply has not got past its thoughts. `prefill` is the start of it that the prompt holds.

    The prompt of a `served` reply was not seen, and may have opened its thoughts or offered it tools.
    """
    whole = prefill + text
    if (found := _answer_start(whole, ended, served)) is None:
        return None
    start, thoughts = found
    opening, text = whole[start : len(prefill)], whole[max(start, len(prefill)) :]
    if start:
        text = _without_lead_outs(text, ended)
    if opening.lstrip()[:1] not in ("{", "[") and not any(mark in opening for mark in CALL_MARKS):
        opening = ""
    return Reply(text, ended, opening, tools or (served and ended), thoughts)


def _answer_start(whole: str, ended: bool, served: bool) -> tuple[int, str] | None:
    """The place after the thoughts and their marks, and the thoughts."""
    start, thoughts = 0, []
    if served and not whole.lstrip().startswith(tuple(THOUGHTS)):
        start = min((whole.find(closing) for closing in _LONE_CLOSINGS if closing in whole), default=0)
        thoughts.append(whole[:start])
    while True:
        rest = whole[start:].lstrip()
        if not ended and rest in _OPENING_STARTS:
            return None
        if not rest.startswith(_OPENING_MARKS):
            return len(whole) - len(rest) if start else 0, "".join(thoughts).strip()
        mark = next(mark for mark in _OPENING_MARKS if rest.startswith(mark))
        rest = rest.removeprefix(mark)
        if mark in THOUGHTS:
            thought, closing, rest = rest.partition(THOUGHTS[mark])
            if not closing:
                return None
            thoughts.append(thought)
        start = len(whole) - len(rest)


def _without_lead_outs(text: str, ended: bool) -> str:
    if not ended:  # what may be the start of one is held back
        begun = (place for place in range(max(len(text) - 30, 0), len(text)) if text[place:] in _LEAD_OUT_STARTS)
        if not text.endswith(LEAD_OUTS):
            text = text[: next(begun, None)]
    return re.sub(_LEAD_OUT, "", text)
