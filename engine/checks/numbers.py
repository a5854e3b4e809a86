"""The number that a reply gives as its final answer."""

import re
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}
_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen twenty""".split()  # noqa: SIM905
_DECIMAL = r"(?:[0-9]{1,3}(?:(?:,|\{,\}|,\\!|[ \u00a0\u202f])[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+"
# `more` makes it a time, a date, a range, a version or a list, none of which is a number; or it is a decimal comma.
_NUMBER = re.compile(
    rf"""(?<![A-Za-z0-9.])(?:(?<![)\]])(?P<sign>[-−]|(?<![0-9][ ])(?i:minus|negative)[ ]))?(?:\\?[$€£¥])?
    (?: (?P<whole>[0-9]{{1,9}})(?:[ ](?=[0-9]+/[0-9])|[ ]?(?=\\[dt]?frac)) )?
    (?: \\[dt]?frac\{{(?P<top>-?[0-9]+)\}}\{{(?P<bottom>[0-9]+)\}}
      | (?P<digits>{_DECIMAL})(?P<exponent>[eE][-+]?[0-9]{{1,2}}\b)?(?:/(?P<divisor>[0-9]+))?
        (?P<more>(?:[-–:.,/][0-9]+)+)? (?:[ ](?P<scale>{"|".join(_SCALES)})\b)? )""",
    re.X,
)
_NUMBER_WORD = re.compile(rf"(?<![\w-])({'|'.join(_WORDS)})(?![\w-]| (?:hundred|{'|'.join(_SCALES)}))", re.I)
_MARK = re.compile(
    r"""(?: \#{4} | \\boxed\{ | <answer> | ^A: | (?i: (?<![a-z])answer[*_"']*(?:[ ]is|:) | "result": ) )
    (?: [\s*_`:"'] | \\[(\[] | \$(?=\\) )*""",
    re.M | re.X,
)
# What makes a marked number the start of a sum, or the number of a heading.
_GOES_ON = re.compile(r"[ ]*(?:[-+−×*/÷=]|x |\\times|\\cdot)[ ]*[$(]?[0-9]|\. +[A-Z].{0,200}\n")
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。]")
_DENIED = re.compile(r"(?:\bnot|n['’]t|rather than|instead of)[ *]+\Z", re.I)
_WITH_DECIMAL_COMMA = re.compile(r"(?:[0-9]+|[0-9]{1,3}\.[0-9]{3}),[0-9]+")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．－", "0123456789.-")
_FACTOR = re.compile(
    r"\^(?!\{?\\circ)|\*\*[0-9]|[⁰¹²³⁴-⁹]| ?(?:\\sqrt|\\pi\b|[√π])"
)  # so a number is only part of a value
_ROOTS, _POWERS = ("\\sqrt{", "√", "sqrt("), ("^", "^{")
_HEDGE = re.compile(r",? or ")
_LONGEST = 100  # digits


class WrittenNumber(NamedTuple):
    values: tuple[Fraction, ...]  # what it can mean: "2 million" is 2 or 2,000,000, and "9:30" is no number
    start: int
    end: int


def number_of(text: str) -> Fraction | None:
    """The number that an expected value is, or that ends it after "####". A code such as 007 is no number."""
    text = text.translate(_FULL_WIDTH).rpartition("####")[2].strip().removesuffix("%")
    match = _NUMBER.fullmatch(text)
    values = _number(match).values if match and not re.match("0[0-9]", text) else ()
    return values[-1] if values else None


def final_numbers(text: str) -> list[WrittenNumber]:
    """The numbers that may be the reply's answer: its marked one, or those of its last sentence that has any."""
    text = text.translate(_FULL_WIDTH)
    found = (match for match in _NUMBER.finditer(text) if not text.endswith(_POWERS, 0, match.start()))
    numbers = list(map(_number, found)) or _spelled_numbers(text)
    numbers = [each for each in numbers if not _DENIED.search(text, max(each.start - 16, 0), each.start)]
    if not numbers:
        return []
    final = [marked] if (marked := _marked(text, numbers)) else _of_last_sentence(text, numbers)
    hedged = _hedged(text, numbers)
    return [each._replace(values=()) if each in hedged else each for each in final]


def _spelled_numbers(text: str) -> list[WrittenNumber]:
    """The word "one" is mostly a pronoun, so it counts only where it is marked as the answer or stands alone."""
    words = (word for word in _NUMBER_WORD.finditer(text) if word[0].isascii())
    numbers = [WrittenNumber((Fraction(_WORDS.index(word[0].lower())),), *word.span()) for word in words]
    marked = _marked(text, numbers) if numbers else None
    return [each for each in numbers if each.values[0] != 1 or each == marked]


def _hedged(text: str, numbers: list[WrittenNumber]) -> set[WrittenNumber]:
    """Those that are offered as one of two, as in "3 or 4" but not in "1/2 or 0.5"."""
    pairs = (pair for pair in pairwise(numbers) if _HEDGE.fullmatch(text, pair[0].end, pair[1].start))
    return {each for first, second in pairs if first.values != second.values for each in (first, second)}


def _marked(text: str, numbers: list[WrittenNumber]) -> WrittenNumber | None:
    """The number after the last mark of an answer, or else one that has the first line to itself."""
    by_start = {each.start: each for each in numbers}
    for mark in reversed(list(_MARK.finditer(text))):
        number = by_start.get(mark.end())
        is_heading = mark[0].startswith("####")
        going_on = _GOES_ON.match(text, number.end) if number else None
        if number and not (going_on and (is_heading or not going_on[0].startswith("."))):
            return number
    first = numbers[0]
    beside = text[: first.start] + text[first.end :].partition("\n")[0]
    is_alone = not beside.strip(" \n*_`.%$")
    return first if is_alone else None


def _of_last_sentence(text: str, numbers: list[WrittenNumber]) -> list[WrittenNumber]:
    """If the sentence works something out, only the result after its last equals sign counts."""
    last = numbers[-1]
    start = max((end.end() for end in _SENTENCE_END.finditer(text, 0, last.start)), default=0)
    equals = max(text.rfind(sign, start, last.start) for sign in ("=", "≈", ">>"))
    found = [each for each in numbers if each.start >= max(start, equals)]
    return found[:1] if equals >= 0 else found


def _number(match: re.Match[str]) -> WrittenNumber:
    top = match["top"] or re.sub(r"[^0-9.]", "", match["digits"]) + (match["exponent"] or "")
    bottom = match["bottom"] or match["divisor"] or "1"
    has_decimal_comma = _WITH_DECIMAL_COMMA.fullmatch(f"{match['digits']}{match['more']}")
    if has_decimal_comma:
        top = has_decimal_comma[0].replace(".", "").replace(",", ".")
    if (match["more"] and not has_decimal_comma) or len(top + bottom) > _LONGEST or not int(bottom):
        return WrittenNumber((), *match.span())
    if _FACTOR.match(match.string, match.end()) or match.string.endswith(_ROOTS, 0, match.start()):
        return WrittenNumber((), *match.span())
    value = (int(match["whole"] or 0) + Fraction(top) / int(bottom)) * (-1 if match["sign"] else 1)
    return WrittenNumber((value, value * _SCALES[match["scale"]]) if match["scale"] else (value,), *match.span())
