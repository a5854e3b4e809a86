"""The one widget: it shows a list of rows, and repaints only those that changed."""

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widget import Widget

from tokenwalk.tui.terminal.cells import cell_len, disputed, joins
from tokenwalk.tui.terminal.rows import CARET, Row, width_of
from tokenwalk.tui.terminal.theme import Theme


class _Pinned(Strip):
    """A row with text whose width terminals disagree on. What follows such text is sent to its column by number."""

    def crop_extend(self, start: int, end: int, style: Style | None) -> Strip:
        """It is painted whole or not at all, since a cut could fall inside a code."""
        return self if (start, end) == (0, self.cell_length) else Strip.blank(end - start)


class Canvas(Widget):
    DEFAULT_CSS = "Canvas { width: 100%; height: 100%; }"
    ALLOW_SELECT = False

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self._strips: list[Strip] = []
        self._theme = theme

    def show(self, rows: list[Row]) -> int:
        """Show rows that `fit` has made safe. Returns about how many bytes that sends."""
        strips, regions, cost = [], [], 0
        for y, row in enumerate(rows):
            old = self.rows[y] if y < len(self.rows) else []
            if row == old:
                strips.append(self._strips[y])
                continue
            strips.append(self._strip(row))
            pinned = any(isinstance(strip, _Pinned) for strip in (strips[y], *self._strips[y : y + 1]))
            same = 0  # Textual repaints from a row's left edge, so only its unchanged end can be left out
            while not pinned and same < min(len(row), len(old)) and row[-1 - same] == old[-1 - same]:
                same += 1
            changed = row[: len(row) - same]
            blank = 0 if pinned else min(_blank_end(changed), _blank_end(old[: len(old) - same]))
            blank = blank if blank and width_of(row) == width_of(old) else 0
            regions.append(Region(0, y, width_of(changed) - blank, 1))
            cost += 8 + sum(len(text.encode()) + (16 if style else 0) for text, style in changed) - blank
        if regions:
            self.refresh(*regions)
        self.rows, self._strips = rows, strips
        self.app.cursor_position = _caret(rows)  # an input method shows its candidates there
        return cost

    def render_lines(self, crop: Region) -> list[Strip]:
        """In place of Textual's styling, which would add a colour code to every span."""
        return [
            self._strips[y].crop_extend(crop.x, crop.right, None) if y < len(self._strips) else Strip.blank(crop.width)
            for y in crop.line_range
        ]

    def _strip(self, row: Row) -> Strip:
        if not any(disputed(text) for text, _ in row):
            return Strip([Segment(text, self._theme.style(style)) for text, style in row])
        segments, x, unsure = [Segment("\x1b[2K")], 0, ""
        for text, style in row:
            if unsure and not joins(unsure, text):
                segments.append(Segment(f"\x1b[{x + 1}G"))
                unsure = ""
            segments.append(Segment(text, self._theme.style(style)))
            x += cell_len(text)
            if unsure or disputed(text):
                unsure += text
        return _Pinned(segments, x)


def _blank_end(row: Row) -> int:
    """How many cells at the row's end show nothing."""
    count = 0
    for text, style in reversed(row):
        if "reverse" in style or "underline" in style or "strike" in style:
            break
        count += len(text) - len(shown := text.rstrip(" "))
        if shown:
            break
    return count


def _caret(rows: list[Row]) -> Offset:
    places = [(row[:i], y) for y, row in enumerate(rows) for i, (_, style) in enumerate(row) if style == CARET[1]]
    return Offset(width_of(places[-1][0]), places[-1][1]) if places else Offset(0, 0)
