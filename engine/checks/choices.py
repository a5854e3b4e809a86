"""The letter, or the yes or no, that a reply states as its choice."""

import re
from typing import NamedTuple

_DECORATION = r"(?:[\s*_`\"'“(\[:$]|\\(?:text|mathrm|textbf)\{|\\\()*"
_MARK = (
    rf"(?:####|\\boxed\{{|<answer>|(?i:(?<![a-z])(?:answer|choice|option)[*_\x22']*(?: is| would be|:))){_DECORATION}"
)
_ALONE = r"(?![\w+#]|['’.-]\w)"  # so not C++, I'm, A.M. or X-ray
# "A" and "I" before a word are English, unless that word is one that follows a choice.
_NO_ARTICLE = r"(?![AaI] +(?!(?:is|was|because|since|and|or)\b)[^\W\d])"
_MARKED_LETTER = re.compile(rf"{_MARK}(?i:(?:option|choice|letter){_DECORATION})?{_NO_ARTICLE}([A-Za-z]){_ALONE}")
_OPENING_LETTER = re.compile(rf"{_DECORATION}([A-Za-z])(?=[*_`\"'”]*(?:[)\]:,]|\.(?!\w)| [-–—]|[ ]*(?:\n|\Z)))")
_ANY_LETTER = re.compile(rf"(?<![\w'’.°-])(?<!not ){_NO_ARTICLE}([A-Z]){_ALONE}")
_HEDGE = re.compile(r"[)*]*,? ?(?:or|and|/) ?[(*]*(?:[A-Z]|(?i:yes|no))\b")
_LISTED_LETTER = re.compile(r"^[^\w\n]*+[A-Za-z][).:]\s", re.M)

_YES_OR_NO = r"(?i:(yes|no))"
_CLAUSE_END = r"[*_`\"'”]*(?:[,.!;:)}<\n]| [-–—(]|[–—])"
_OPENING_WORD = re.compile(rf"{_DECORATION}{_YES_OR_NO}{_CLAUSE_END}")
_MARKED_WORD = re.compile(rf"{_MARK}{_YES_OR_NO}(?![^\W_]|-\w)")
_CLOSING_WORD = re.compile(rf"(?<![^\W_])(?<!or )(?<!/){_YES_OR_NO}(?:{_CLAUSE_END}|[*_`\"'”\s]*\Z)")
_FIRST_WORD = re.compile(rf"{_DECORATION}(?i:(yes|no(?= (?:it|i|he|she|they|we|you|the|that|this|there)\b)))\b")


class Stated(NamedTuple):
    choice: str  # in lower case; "" if the reply gives several
    place: int


def stated_letter(text: str) -> Stated | None:
    """The last letter that is marked as the answer; or else the one that opens the reply, or the only one it has."""
    if marked := list(_MARKED_LETTER.finditer(text)):
        return _stated(marked[-1])
    if (opening := _OPENING_LETTER.match(text)) and len(_LISTED_LETTER.findall(text)) < 2:
        return _stated(opening)
    letters = list(_ANY_LETTER.finditer(text))
    if len({letter[1] for letter in letters}) > 1:
        return Stated("", letters[-1].start())
    return _stated(letters[0]) if letters else None


def opening_yes_or_no(text: str) -> Stated | None:
    """The yes or no that opens the reply as a clause of its own. Nothing that follows changes it."""
    opening = _OPENING_WORD.match(text)
    return Stated(opening[1].lower(), opening.start(1)) if opening else None


def stated_yes_or_no(text: str) -> Stated | None:
    """The opening one; or else the last that is marked as the answer, or the last that ends a clause."""
    if opening := opening_yes_or_no(text):
        return opening
    found = list(_MARKED_WORD.finditer(text)) or list(_CLOSING_WORD.finditer(text))
    last = found[-1] if found else _FIRST_WORD.match(text)
    return _stated(last) if last else None


def _stated(match: re.Match[str]) -> Stated:
    is_hedged = _HEDGE.match(match.string, match.end(1)) and not match.string.startswith(" and I ", match.end(1))
    return Stated("" if is_hedged else match[1].lower(), match.start(1))
