"""The one widget: it shows a list of rows, and repaints only those that changed."""

from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from tokenwalk.tui.terminal.rows import Row, width_of
from tokenwalk.tui.terminal.theme import Theme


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
        strips, cost = [], 0
        for y, row in enumerate(rows):
            old = self.rows[y] if y < len(self.rows) else []
            if row == old:
                strips.append(self._strips[y])
                continue
            strip = Strip([Segment(text, self._theme.style(style)) for text, style in row])
            strips.append(strip)
            same = 0  # Textual repaints from a row's left edge, so only its unchanged end can be left out
            while same < min(len(row), len(old)) and row[-1 - same] == old[-1 - same]:
                same += 1
            changed = row[: len(row) - same]
            self.refresh(Region(0, y, width_of(changed), 1))
            cost += 8 + sum(len(text.encode()) + (16 if style else 0) for text, style in changed)
        self.rows, self._strips = rows, strips
        return cost

    def render_lines(self, crop: Region) -> list[Strip]:
        """In place of Textual's styling, which would add a colour code to every span."""
        return [
            self._strips[y].crop_extend(crop.x, crop.right, None) if y < len(self._strips) else Strip.blank(crop.width)
            for y in crop.line_range
        ]
