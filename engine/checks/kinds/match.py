"""The check that a regular expression is found in the reply."""

import math
import re
from functools import lru_cache
from pathlib import Path

from tokenwalk.engine.checks.reply import Reply
from tokenwalk.engine.checks.rule import PASSED, UNDECIDED, Fill, Rule, Verdict, failed, shortened
from tokenwalk.engine.inputs.sources import Warn, read_pattern
from tokenwalk.models.errors import Option

_LOOKS_AT_END = re.compile(r"\\[bBZz]|\$")
_CAN_TURN = re.compile(r"\(\?<?[!(>]|[*+?}]\+")  # negation, or no backtracking: more text can undo such a match
_DENIAL = re.compile(r"(\(\?[is]+\))?(?:\^|\\A)\(\?!(.*)\)(?:\.\*)?")  # the usual way to write "without"
# A repeated group, a back reference, a large count, a comment or verbose mode: their cost is not worked out.
_UNBOUNDED = re.compile(r"\)[*+{]|\\[1-9]|\(\?(?:P=|#|\(|[a-zA-Z-]*x)|\{[\d,]*\d{3}")
_MOST_STEPS = 10**8  # of backtracking that may be done in this process; a fraction of a second


class Match(Rule):
    kind, title, placeholder = "match", "the pattern", "REGEX"
    help, opposite_help = "a walk must hold this", "and must not this"

    def judge(self, reply: Reply) -> Verdict:
        found = _compiled(self.text).search(reply.text) is not None if reply.ended else _settled(self.text, reply.text)
        if found is None:
            return UNDECIDED
        return PASSED if found else self._failure(reply)

    def _failure(self, reply: Reply) -> Verdict:
        if (denied := _denied(self.text)) and (match := _compiled(denied).search(reply.text)):
            return failed(f"does not match {shortened(self.text)}", reply.text, match.end())
        return failed(f"does not match {shortened(self.text)}", reply.text)

    def opposite_failure(self, reply: Reply) -> Verdict:
        match = _compiled(self.text).search(reply.text)
        return failed(f"matches {shortened(self.text)}", reply.text, *(match.span() if match else ()))

    def may_run_away(self, reply: Reply) -> bool:
        return len(reply.text) >= _safe_length(self.text)

    @classmethod
    def read(cls, value: object, name: Option, folder: Path, warn: Warn) -> str:
        return read_pattern(value, name)

    @classmethod
    def filled(cls, text: str, fill: Fill) -> str:
        return fill(text, re.escape)

    @classmethod
    def typed(cls, text: str) -> str:
        return text


@lru_cache(maxsize=1024)
def _compiled(source: str) -> re.Pattern[str]:
    try:
        return re.compile(source)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(str(error)) from None


@lru_cache(maxsize=1024)
def _safe_length(source: str) -> float:
    """The length of text below which the pattern cannot backtrack for long, at worst."""
    bare = re.sub(r"\\[^1-9]", "x", source, flags=re.S)  # an escaped character is no operator
    if _UNBOUNDED.search(bare):
        return 0
    repeats = sum(map(bare.count, "*+{"))  # each can stop anywhere in the text, as the search can start anywhere
    forks = bare.count("|") + bare.count("?") - bare.count("(?")  # each doubles the ways to try, at most
    spare = math.log(_MOST_STEPS / (len(source) + 1)) - forks * math.log(2)
    return math.exp(spare / (repeats + 1)) - 1


@lru_cache(maxsize=1024)
def _denied(source: str) -> str | None:
    """For a pattern that says "without X", a pattern that finds X."""
    if not (denial := _DENIAL.fullmatch(source)):
        return None
    try:
        _compiled(denial[2])
    except ValueError:
        return None
    return rf"{denial[1] or ''}\A(?:{denial[2]})"


def _settled(source: str, text: str) -> bool | None:
    """Whether the pattern is found however the text goes on, or None if that depends on how."""
    if denied := _denied(source):
        found = _settled(denied, text)
        return None if found is None else not found
    match, looks_at_end = _compiled(source).search(text), _LOOKS_AT_END.search(source)
    if looks_at_end and re.search(r"\(\?[=!]", source):
        return None
    if match:
        at_end = match.end() >= len(text.removesuffix("\n"))
        return None if _CAN_TURN.search(source) or (looks_at_end and at_end) else True
    if len(_CAN_TURN.findall(source)) > source.count("(?!") or source.count("(?!") > 1:
        return None
    import regex  # unlike `re`, it can tell whether a text is the start of a match

    starts = (text, text[:-1]) if looks_at_end else (text,)
    return None if any(regex.search(source, start, partial=True) for start in starts) else False
