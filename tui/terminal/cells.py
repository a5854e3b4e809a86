"""How wide text is on a terminal, and where it may be cut: only between the characters that a reader sees."""

import regex
from rich.cells import cell_len as rich_cell_len

_CLUSTER = regex.compile(r"\X")  # a letter with its marks, a flag, a Devanagari conjunct
_SPACING_MARK, _SKIN_TONE = regex.compile(r"\p{Mc}"), regex.compile(r"\p{Emoji_Modifier}")
_DISPUTED = regex.compile(r"[\p{Mc}\p{Emoji_Modifier}\p{Regional_Indicator}\u2630-\u2637\u268a-\u268f\u4dc0-\u4dff]")


def cell_len(text: str) -> int:
    """The most cells that a terminal gives the text. Rich gives a vowel sign or a skin tone none, but tmux does."""
    if text.isascii():
        return len(text)
    return rich_cell_len(text) + len(_SPACING_MARK.findall(text)) + 2 * len(_SKIN_TONE.findall(text))


def disputed(text: str) -> bool:
    """Whether some terminals draw the text narrower than `cell_len` says."""
    return not text.isascii() and _DISPUTED.search(text) is not None


def clusters(text: str) -> list[str]:
    return list(text) if text.isascii() else _CLUSTER.findall(text)


def joins(before: str, after: str) -> bool:
    """Whether a cut between the two texts would fall inside a character."""
    return bool(before and after) and len(clusters(before + after[0])[-1]) > 1


def head(text: str, width: int) -> str:
    """As much of the text's start as fits."""
    if text.isascii():
        return text[: max(width, 0)]
    for cluster in _CLUSTER.finditer(text):
        if (width := width - cell_len(cluster[0])) < 0:
            return text[: cluster.start()]
    return text


def padded(text: str, width: int) -> str:
    """The text in exactly `width` cells."""
    text = head(text, width)
    return text + " " * (width - cell_len(text))


def chop(text: str, width: int) -> list[str]:
    """The text in parts that each fit. Only a character that is wider than a row is itself cut."""
    parts = []
    while text:
        parts.append(head(text, width) or text[0])
        text = text[len(parts[-1]) :]
    return parts
