"""Finding a text in a reply as whole words, and the labels that a prompt lists."""

import re
import unicodedata
from collections.abc import Iterable

from tokenwalk.engine.text.spacing import UNSPACED

_LIST = re.compile(r"[,;/|] ?(?:or |and )?|\bor\b")
_LISTED_LINE = re.compile(r"^[ \t]*+(?:[-*•]|\d+[.)])[ \t]++(.{1,80}?)(?:[:(]| [-–—] |$)", re.M)
_DENIAL = re.compile(r"(?:\bnot|n't) [*_\"']*\Z")
_QUOTES = " \"'`*“”‘’[](){}"
_MOST_WORDS = 4  # of a label


def folded(text: str) -> str:
    """The text in a form that ignores letter case, the kind of apostrophe, and how accents and spaces are written."""
    text = text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold()).replace("’", "'")
    return re.sub(r"\s+", " ", text)


def find_words(words: str, text: str, *, ended: bool = True, labels: Iterable[str] = ()) -> int | None:
    """The place where the words stand whole in the text, whatever may follow it. All are `folded`.

    They do not count after "not", or as part of a longer one of the `labels`.
    """
    place = text.find(words)
    while place >= 0:
        end = place + len(words)
        before, after = text[max(place - 2, 0) : place][::-1], text[end : end + 2]
        may_go_on = not ended and (after in ("", "-") or (after in (".", ",", ":") and words[-1].isdecimal()))
        is_negative = words[0].isdecimal() and before[:1] in ("-", "−") and not before[1:].isalnum()
        is_whole = not (may_go_on or is_negative or _joins(words[0], before, False) or _joins(words[-1], after, True))
        is_denied = _DENIAL.search(text, max(place - 8, 0), place)
        if is_whole and not is_denied and not any(_covers(label, words, text, place, ended) for label in labels):
            return place
        place = text.find(words, place + 1)
    return None


def _covers(label: str, words: str, text: str, place: int, ended: bool) -> bool:
    """Whether the words at this place are part of a longer label, or may yet turn out to be."""
    start = place - label.find(words)
    if label == words or words not in label or start < 0:
        return False
    there = text[start : start + len(label)]
    if ended:
        return there == label and not _joins(label[-1], text[start + len(label) :][:2], True)
    return label.startswith(there[:-1] if start + len(label) >= len(text) and there[-1].isalpha() else there)


def _joins(edge: str, beyond: str, is_end: bool) -> bool:
    """Whether the character at the words' edge is part of a longer word or number, by the two that lie beyond it."""
    if not beyond:
        return False
    if is_end and (_is_mark(beyond[0]) or "\u1160" <= beyond[0] <= "\u11ff"):
        return True  # it changes the last letter
    if not _is_spaced(edge) or (is_end and _is_hangul(edge)):  # Korean joins particles to a word's end
        return False
    if edge.isdecimal() and beyond[0] in ".,:":
        return beyond[1:].isdecimal()
    neighbour = beyond[1:] if beyond[0] == "-" else beyond[0]
    return bool(neighbour) and _is_spaced(neighbour) and not (is_end and _is_hangul(neighbour))


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M") and not "\ufe00" <= character <= "\ufe0f"


def _is_hangul(character: str) -> bool:
    return "\uac00" <= character <= "\ud7a3" or "\u1100" <= character <= "\u11ff"


def _is_spaced(character: str) -> bool:
    """Whether it is part of a word, in a script that puts spaces between words."""
    if character.isascii():
        return character.isalnum()
    return (character.isalnum() or _is_mark(character)) and not UNSPACED.match(character)


def labels_listed(prompt: str, label: str) -> list[str]:
    """The items of the first list in the prompt that has this label: "a, b or c", or lines with bullets."""
    wanted = folded(label)
    sentences = (sentence for sentence in re.split(r"[.?!:]\s|\n", prompt) if wanted in folded(sentence))
    lists = [*(_items(sentence, label) for sentence in sentences), _LISTED_LINE.findall(prompt)]
    for items in lists:
        labels = [item.strip(_QUOTES + ".?!") for item in items]
        labels = [each for each in labels if 0 < len(each.split()) <= _MOST_WORDS]
        if len(labels) > 1 and wanted in map(folded, labels):
            return labels
    return []


def _items(sentence: str, label: str) -> list[str]:
    """The first item runs into the words before the list, and the last into those after. They are cut to size."""
    first, *others = (item.split() for item in _LIST.split(sentence))
    if not others:
        return []
    *middle, last = others
    size = max(map(len, [*middle, label.split()]))
    is_denied = last[:1] == ["not"]  # as in "spam or not spam"
    lead = max((place + 1 for place, word in enumerate(first) if word.lower() in ("as", "of", "is", "with")), default=0)
    return [" ".join(words) for words in (first[lead:][-size:], *middle, last[: size + is_denied])]
