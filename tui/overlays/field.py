"""Text being edited, with a cursor. It takes keys at once and in order, and shows any character safely."""

import re

from rich.cells import cell_len

from tokenwalk.engine.text.files import LONGEST_TEXT, MB, unix_lines
from tokenwalk.engine.text.tokens import running
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.terminal.capabilities import ascii_only
from tokenwalk.tui.terminal.rows import Row, tail


class Field:
    def __init__(self, text: str = "") -> None:
        self.text, self.at = text, len(text)
        self._width = 80

    def insert(self, text: str) -> None:
        if len(self.text) + len(text) > LONGEST_TEXT:
            raise InputError(f"The text would be over the limit of {LONGEST_TEXT // MB} MB.")
        self._replace(self.at, self.at, unix_lines(text))

    def edit(self, key: Key) -> bool:
        """Apply an editing key. False if it is none."""
        text, at, name = self.text, self.at, key.name
        line_start = text.rfind("\n", 0, at) + 1
        line_end = len(text) if (found := text.find("\n", at)) < 0 else found
        word_start = at - _word(text[max(at - 200, 0) : at][::-1])
        places = {
            "left": max(at - 1, 0),
            "right": min(at + 1, len(text)),
            "ctrl+left": word_start,
            "ctrl+right": at + _word(text[at : at + 200]),
            **dict.fromkeys(("home", "ctrl+a"), line_start),
            **dict.fromkeys(("end", "ctrl+e"), line_end),
        }
        cuts = {
            "backspace": (max(at - 1, 0), at),
            "delete": (at, at + 1),
            "ctrl+w": (word_start, at),
            "ctrl+u": (line_start if at > line_start else max(at - 1, 0), at),
            "ctrl+k": (at, max(line_end, at + 1)),
        }
        if key.text is not None:
            self.insert(key.text)
        elif name in places:
            self.at = places[name]
        elif name in cuts:
            self._replace(*cuts[name], "")
        else:
            return False
        return True

    def move(self, rows: int) -> None:
        lines = self._lines(abs(rows) + 1)
        index = next(i for i, (start, end) in enumerate(lines) if start <= self.at < end)
        if 0 <= index + rows < len(lines):
            start, end = lines[index + rows]
            self.at = min(start + self.at - lines[index][0], end - 1)
        else:
            self.at = 0 if rows < 0 else len(self.text)

    def rows(self, width: int, height: int) -> list[Row]:
        """The wrapped rows around the cursor."""
        self._width = width
        lines = self._lines(height)
        index = next(i for i, (start, end) in enumerate(lines) if start <= self.at < end)
        top = max(min(index - height // 2, len(lines) - height), 0)
        return [self._row(start, end) for start, end in lines[top : top + height]]

    def line(self, width: int) -> Row:
        """The text on one row, scrolled so that the cursor shows."""
        before, *rest = self._row(max(self.at - width, 0), self.at + width)
        return [(tail(before[0], width - 2), ""), *rest]

    def _replace(self, start: int, end: int, text: str) -> None:
        self.text, self.at = self.text[:start] + text + self.text[end:], start + len(text)

    def _lines(self, reach: int) -> list[tuple[int, int]]:
        """Where the wrapped rows near the cursor start and end. The last has room for the cursor after the text."""
        span = (reach + 1) * self._width
        first = max(self.at - span, 0) // 4096 * 4096  # rounded, so that rows do not shift with every key
        last = min(self.at + span, len(self.text))
        lines, start, used = [], first, 0
        for index in range(first, last):
            size = cell_len(_shown(self.text[index]))
            if used + size >= self._width:
                lines.append((start, index))
                start, used = index, 0
            used += size
            if self.text[index] == "\n":
                lines.append((start, index + 1))
                start, used = index + 1, 0
        return [*lines, (start, last + 1)]

    def _row(self, start: int, end: int) -> Row:
        text, at = self.text, self.at
        if not start <= at < end:
            return [(_shown(text[start:end]), "")]
        return [(_shown(text[start:at]), ""), ("▌", "accent bold"), (_shown(text[at:end]), "")]


def _shown(text: str) -> str:
    return running(text, ascii_only=ascii_only()).replace("\n", "↵")


def _word(text: str) -> int:
    """How long the first word is, with the blanks before it."""
    match = re.match(r"\s*\S*", text)
    return match.end() if match else 0
