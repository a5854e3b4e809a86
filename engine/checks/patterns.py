"""Regular expressions: what they cost at worst, and whether one is found in a text that has not ended."""

import math
import re
from functools import lru_cache

import regex

_LOOKS_AT_END = re.compile(r"\\[bBZz]|\$")
_CAN_TURN = re.compile(r"\(\?<?[!(>]|[*+?}]\+")  # negation, or no backtracking: more text can undo such a match
_DENIAL = re.compile(r"(\(\?[is]+\))?(?:\^|\\A)\(\?!(.*)\)(?:\.\*)?")  # the usual way to write "without"
# A repeated group, a back reference, a large count, a comment or verbose mode: their cost is not worked out.
_UNBOUNDED = re.compile(r"\)[*+{]|\\[1-9]|\(\?(?:P=|#|\(|[a-zA-Z-]*x)|\{[\d,]*\d{3}")
_MOST_STEPS = 10**8  # of backtracking that may be done in this process; a fraction of a second


@lru_cache(maxsize=1024)
def compiled(source: str) -> re.Pattern[str]:
    try:
        return re.compile(source)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(str(error)) from None


@lru_cache(maxsize=1024)
def safe_length(source: str) -> float:
    """The length of text below which the pattern cannot backtrack for long, at worst."""
    bare = re.sub(r"\\[^1-9]", "x", source, flags=re.S)  # an escaped character is no operator
    if _UNBOUNDED.search(bare):
        return 0
    repeats = sum(map(bare.count, "*+{"))  # each can stop anywhere in the text, as the search can start anywhere
    forks = bare.count("|") + bare.count("?") - bare.count("(?")  # each doubles the ways to try, at most
    spare = math.log(_MOST_STEPS / (len(source) + 1)) - forks * math.log(2)
    return math.exp(spare / (repeats + 1)) - 1


@lru_cache(maxsize=1024)
def denied_by(source: str) -> str | None:
    """For a pattern that says "without X", a pattern that finds X."""
    if not (denial := _DENIAL.fullmatch(source)):
        return None
    try:
        compiled(denial[2])
    except ValueError:
        return None
    return rf"{denial[1] or ''}\A(?:{denial[2]})"


def is_found(source: str, text: str) -> bool | None:
    """Whether the pattern is found however the text goes on, or None if that depends on how."""
    if denied := denied_by(source):
        found = is_found(denied, text)
        return None if found is None else not found
    match, looks_at_end = compiled(source).search(text), _LOOKS_AT_END.search(source)
    if looks_at_end and re.search(r"\(\?[=!]", source):
        return None
    if match:
        at_end = match.end() >= len(text.removesuffix("\n"))
        return None if _CAN_TURN.search(source) or (looks_at_end and at_end) else True
    if len(_CAN_TURN.findall(source)) > source.count("(?!") or source.count("(?!") > 1:
        return None
    return None if _may_be_found(source, text) else False


def _may_be_found(source: str, text: str) -> bool:
    """Whether more text could complete a match.

    A partial search takes the end of the text for a real one, where `$` or a word boundary may decide wrongly.
    """
    if not re.search(r"\^|\\A", source):
        return True
    if not _LOOKS_AT_END.search(source):
        return _starts_a_match(source, text)
    if not _starts_a_match(source, text) and not _starts_a_match(source, text[:-1]):
        return False
    if "(?!" in source or re.search(r"\[.*\\b", source, re.S) or text.endswith("\n"):
        return True
    unbounded = re.sub(r"\\.", lambda escape: "(?:)" if escape[0] in (r"\b", r"\B") else escape[0], source, flags=re.S)
    return _starts_a_match(unbounded, text)


def _starts_a_match(source: str, text: str) -> bool:
    return _partial(source).search(text, partial=True) is not None


@lru_cache(maxsize=1024)
def _partial(source: str) -> "regex.Pattern[str]":
    """Unlike `re`, this module can tell whether a text is the start of a match."""
    return regex.compile(source)
