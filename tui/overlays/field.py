"""Text being edited, with a caret. It takes keys at once and in order, and shows any character safely."""

import re
from functools import lru_cache

from tokenwalk.engine.inputs.files import LONGEST_TEXT, MB, unix_lines
from tokenwalk.engine.text.tokens import running
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.terminal.capabilities import ascii_only
from tokenwalk.tui.terminal.cells import cell_len, clusters
from tokenwalk.tui.terminal.rows import CARET, Row, tail

_NEAR = 50_000  # characters on each side of the caret that a key may copy
_WORD = 200  # characters that one key takes for a word, or for a letter with its marks
_STRIDE = 2048  # a long text is wrapped from a multiple of this, so that its rows do not shift with every key
_CUTS = ("backspace", "delete", "ctrl+w", "ctrl+u", "ctrl+k")


class Field:
    """`at` is the caret's index, by default the end. While the text is `selected`, the first edit replaces it all."""

    def __init__(self, text: str = "", *, at: int | None = None, selected: bool = False) -> None:
        self.at = len(text) if at is None else min(max(at, 0), len(text))
        self.selected = selected and bool(text)
        self.edits = 0  # how often the text has changed
        self._parts = ("", text, "")  # only the middle one is edited, so that a key never copies a long text
        self._width = 80
        self.cleared = ""  # the text that `clear` took away

    @property
    def text(self) -> str:
        """This copies a long text, so what runs at every key asks for `size` and `between`."""
        return "".join(self._parts)

    @property
    def size(self) -> int:
        return sum(map(len, self._parts))

    def between(self, start: int, end: int) -> str:
        found = []
        for part in self._parts:
            found.append(part[max(start, 0) : max(end, 0)])
            start, end = start - len(part), end - len(part)
        return "".join(found)

    def insert(self, text: str) -> None:
        start, end = (0, self.size) if self.selected else (self.at, self.at)
        if self.size - (end - start) + len(text) > LONGEST_TEXT:
            raise InputError(f"The text would be over the limit of {LONGEST_TEXT // MB} MB.")
        self._replace(start, end, unix_lines(text))

    def clear(self) -> None:
        """Empty the field; or if it is empty, bring its text back."""
        text = self.text
        self._replace(0, self.size, "" if text else self.cleared)
        self.cleared = text

    def edit(self, key: Key) -> bool:
        """Apply an editing key. False if it is none."""
        if key.text is not None:
            self.insert(key.text)
        elif (place := self._reach(key.name)) is None:
            return False
        elif key.name in _CUTS:
            self._replace(*((0, self.size) if self.selected else (min(place, self.at), max(place, self.at))), "")
        else:
            self.at = {"left": 0, "right": self.size}.get(key.name, place) if self.selected else place
            self.selected = False
        return True

    def has_row(self, rows: int) -> bool:
        """Whether the text has a row this far from the caret's."""
        lines, index = self._lines(abs(rows) + 1)
        return 0 <= index + rows < len(lines)

    def move(self, rows: int) -> None:
        self.selected = False
        lines, index = self._lines(abs(rows) + 1)
        if 0 <= index + rows < len(lines):
            column = cell_len(_shown(self.between(lines[index][0], self.at)))
            start, end = lines[index + rows]
            places = clusters(self.between(start, end))[: None if end > self.size else -1]
            self.at = start + _fitting("".join(places), column)
        else:
            self.at = 0 if rows < 0 else self.size

    def rows(self, width: int, height: int) -> list[Row]:
        """The wrapped rows around the caret."""
        self._width = width
        lines, index = self._lines(height)
        top = max(min(index - height // 2, len(lines) - height), 0)
        return [self._row(start, end) for start, end in lines[top : top + height]]

    def line(self, width: int) -> Row:
        """The text on one row, scrolled so that the caret shows."""
        (before, style), *rest = self._row(self.at - 2 * width, self.at + 2 * width + 1)
        return [(tail(before, width - 2), style), *rest]

    def _reach(self, name: str) -> int | None:
        """Where the key moves the caret to, or cuts the text to."""
        at = self.at
        before, after = self.between(at - _WORD, at), self.between(at, at + _WORD)
        match name:
            case "backspace":  # a mark comes off its letter, as it was typed
                return max(at - 1, 0)
            case "left":
                return at - len(clusters(before)[-1]) if before else at
            case "right" | "delete":
                return at + len(clusters(after)[0]) if after else at
            case "ctrl+left" | "ctrl+w":
                return at - _word(before[::-1])
            case "ctrl+right":
                return at + _word(after)
            case "home" | "ctrl+a" | "ctrl+u":
                start = self.text.rfind("\n", 0, at) + 1
                return max(at - 1, 0) if name == "ctrl+u" and start == at else start
            case "end" | "ctrl+e" | "ctrl+k":
                end = self.size if (found := self.text.find("\n", at)) < 0 else found
                return min(at + 1, self.size) if name == "ctrl+k" and end == at else end
        return None

    def _replace(self, start: int, end: int, text: str) -> None:
        before, near, after = self._parts
        if start < len(before) or end > len(before) + len(near) or len(near) > 4 * _NEAR:
            whole, first, last = self.text, max(start - _NEAR, 0), end + _NEAR
            before, near, after = whole[:first], whole[first:last], whole[last:]
        self._parts = (before, near[: start - len(before)] + text + near[end - len(before) :], after)
        self.at, self.selected, self.edits = start + len(text), False, self.edits + 1

    def _lines(self, reach: int) -> tuple[list[tuple[int, int]], int]:
        """Where the wrapped rows near the caret start and end, and which holds it. The last has room for it too."""
        room = max(self._width - 1, 1)  # one cell is the caret's
        span = (reach + 1) * room * 2
        first = max(self.at - span, 0) // _STRIDE * _STRIDE
        text = self.between(first, self.at + span)
        lines: list[tuple[int, int]] = []
        start, index = 0, None
        while index is None or len(lines) <= index + reach:
            end = start + _row_length(text[start : start + 4 * room], room)
            if index is None and self.at < first + end:
                index = len(lines)
            lines.append((first + start, first + end))
            if (start := end) > len(text):
                break
        return lines, index or 0

    def _row(self, start: int, end: int) -> Row:
        style = "reverse" if self.selected else ""
        if not start <= self.at < end:
            return [(_shown(self.between(start, end)), style)]
        return [(_shown(self.between(start, self.at)), style), CARET, (_shown(self.between(self.at, end)), style)]


def _shown(text: str) -> str:
    return running(text, ascii_only=ascii_only()).replace("\n", "↵")


def _fitting(text: str, width: int) -> int:
    """How much of the text's start can be shown in `width` cells."""
    if text.isascii() and text[:width].isprintable():
        return min(len(text), width)
    length = 0
    for cluster in clusters(text):
        if (width := width - cell_len(_shown(cluster))) < 0:
            break
        length += len(cluster)
    return length


@lru_cache(maxsize=1024)
def _row_length(text: str, width: int) -> int:
    """How much of the text goes into a row: up to a line end, or else whole words. One more if it all ends there."""
    length = _fitting(text[: text.find("\n") + 1 or None], width)
    if text[:length].endswith("\n"):
        return length
    if length == len(text) < 4 * width:
        return length + 1
    return text.rfind(" ", 0, length) + 1 or length or 1


def _word(text: str) -> int:
    """How long the first word is, with the blanks before it."""
    match = re.match(r"\s*\S*", text)
    return match.end() if match else 0
