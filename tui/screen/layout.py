"""Where everything goes on a screen of a given size, and what a click there means."""

from typing import NamedTuple

from tokenwalk.tui.explorer.events import Click, Key
from tokenwalk.tui.explorer.state import Explorer, Modal, View
from tokenwalk.tui.panes.sampler import rows_wanted
from tokenwalk.tui.panes.span import SpanView
from tokenwalk.tui.screen import status
from tokenwalk.tui.terminal.rows import Row, fit, framed, wrapped

SMALLEST = (60, 20)
_SPAN = SpanView()


class Place(NamedTuple):
    view: View
    x: int
    y: int
    width: int
    height: int


class Layout:
    def __init__(self, ui: Explorer) -> None:
        self.ui = ui
        self.places: list[Place] = []
        self._footer: tuple[int, list[tuple[int, str]]] = (0, [])  # its row, and where each of its keys ends

    def compose(self, width: int, height: int) -> list[Row]:
        ui = self.ui
        if width < SMALLEST[0] or height < SMALLEST[1]:
            self.places = []
            need = f"The window is too small: {width}x{height}. tokenwalk needs {SMALLEST[0]}x{SMALLEST[1]}."
            return [fit(row, width) for row in [*wrapped(need, width), *[[]] * height][:height]]
        messages = status.messages(ui, width, height)
        body = height - 2 - len(messages)
        self.places = self._arrange(width, body)
        rows: list[Row] = [[] for _ in range(body)]
        for view, _, y, w, h in self.places:
            box = view.draw(ui, w - 4, h - 2)
            for row, part in zip(
                rows[y - 1 :], framed(box, w, h, focused=view is (ui.overlay or ui.focus)), strict=False
            ):
                row += part
        footer, ends = status.footer(ui, width)
        self._footer = (height - 1, ends)
        return [fit(status.header(ui, width), width), *rows, *(fit(row, width) for row in (*messages, footer))]

    def click(self, click: Click) -> Key | None:
        """Act on a click, or return the key that it stands for."""
        ui = self.ui
        if click.y == self._footer[0] and not click.wheel:
            return next((Key(key) for end, key in self._footer[1] if click.x < end and key), None)
        for view, x, y, width, height in self.places:
            if x <= click.x < x + width and y <= click.y < y + height and (view is ui.overlay or not ui.overlay):
                if click.wheel:
                    view.move(ui, click.wheel)
                    return None
                ui.tree.begin("click")
                ui.focus = next((pane for pane in ui.panes if pane is view), ui.focus)
                if 0 < click.y - y < height - 1:
                    return view.click(ui, click.x - x - 2, click.y - y - 1)
        return None

    def _arrange(self, width: int, height: int) -> list[Place]:
        ui, overlay = self.ui, self.ui.overlay
        if overlay and overlay.place == "screen":
            return [Place(overlay, 0, 1, width, height)]
        if overlay and overlay.place == "bottom" and (under := self._covering(overlay)):
            return [Place(under, 0, 1, width, height - 3), Place(overlay, 0, height - 2, width, 3)]
        if ui.zoomed and not overlay:
            return [Place(ui.focus, 0, 1, width, height)]

        top: View = ui.panes.prompt
        bottom: View = ui.panes.sampler
        upper = max(4, height // 4)
        lower = 2 + rows_wanted(width - 4, focused=ui.focus is bottom, roomy=height >= 32)
        if overlay and overlay.place == "bottom":
            bottom, lower = overlay, 3
        elif overlay:
            top, upper, lower = overlay, height // 2, 3
        elif ui.notes.anchor:
            bottom, lower = _SPAN, 4
        if height - upper - lower < 11:
            upper = max(height - lower - 11, 4 if top is ui.panes.prompt else 8)
        if height - upper - lower < 5 and top is ui.panes.prompt:
            upper = 0  # the smallest window, with every control open
        middle, left = height - upper - lower, min(max(width * 7 // 20, 16), max(width - 52, 16))
        places = [
            Place(top, 0, 1, width, upper),
            Place(ui.panes.tree, 0, 1 + upper, left, middle),
            Place(ui.panes.candidates, left, 1 + upper, width - left, middle),
            Place(bottom, 0, 1 + upper + middle, width, lower),
        ]
        return [place for place in places if place.height > 2]

    def _covering(self, overlay: Modal) -> Modal | None:
        return next(
            (each for each in reversed(self.ui.overlays) if each is not overlay and each.place == "screen"), None
        )
