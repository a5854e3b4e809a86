"""Where everything goes on a screen of a given size, and what a click there means."""

import math
from typing import NamedTuple

from tokenwalk.tui.explorer.controls import controls
from tokenwalk.tui.explorer.events import Click, Key
from tokenwalk.tui.explorer.state import Explorer, View
from tokenwalk.tui.explorer.views import FAR
from tokenwalk.tui.panes.sampler import rows_wanted
from tokenwalk.tui.panes.span import SpanView
from tokenwalk.tui.screen import status
from tokenwalk.tui.terminal.rows import Row, fit, framed, wrapped

SMALLEST = (60, 20)
_WIDE = 130  # columns, from which the Tree stands beside Next token and not over it
_SHARE, _SHARE_IF_WIDE = 0.35, 0.45  # of the screen, that the Tree has at least once there is a fork
_FEWEST = 6  # rows in which Next token is of use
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
        self._height = 0  # of the screen
        self._footer: tuple[int, list[tuple[int, str]]] = (0, [])  # its row, and where each of its keys ends

    def compose(self, width: int, height: int) -> list[Row]:
        ui = self.ui
        if width < SMALLEST[0] or height < SMALLEST[1]:
            self.places = []
            need = f"The window is too small: {width}x{height}. tokenwalk needs {SMALLEST[0]}x{SMALLEST[1]}."
            return [fit(row, width) for row in [*wrapped(need, width), *[[]] * height][:height]]
        messages = status.messages(ui, width, height)
        body = height - 2 - len(messages)
        self._height = height
        self.places = self._arrange(width, body)
        rows: list[Row] = [[] for _ in range(body)]
        ui.in_view.runs, ui.in_view.forks = [], []
        for view, _, y, w, h in self.places:
            box = view.draw(ui, w - 4, h - 2) if h > 2 else view.draw(ui, w - 13, 1)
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
        """The places from the row under the header on. The Tree gets what the other panes do not need."""
        ui, panes, overlay = self.ui, self.ui.panes, self.ui.overlay
        open_ = {each.place: each for each in (*ui.overlays, ui.aside) if each}
        entry = overlay if overlay and overlay.place == "bottom" else None
        height -= 3 * bool(entry)
        footing = [Place(entry, 0, 1 + height, width, 3)] if entry else []
        if "screen" in open_ and overlay and overlay.place == "side":
            open_["screen"] = overlay
        if whole := open_.get("screen") or (None if open_.keys() - {"bottom"} or not ui.zoomed else ui.focus):
            return [Place(whole, 0, 1, width, height), *footing]

        wide, forked = width >= _WIDE, panes.tree.rows_wanted(ui, width) >= FAR
        top, side = open_.get("top", panes.prompt), open_.get("side")
        left = width if not wide else width // 2 if side else width * 5 // 8 if forked else width * 3 // 8
        right = width - left if wide else width
        last = None if side or (entry and not wide) else _SPAN if ui.notes.anchor else panes.sampler
        lower = 0 if last is None else 4 if last is _SPAN else self._sampler_rows(right, height)
        tallest = height // 2 if top is not panes.prompt else height // (6 if forked else 4)
        upper = 2 + max(min(top.rows_wanted(ui, width - 4), tallest - 1), 1 if forked or ui.notes.scene else 2)
        middle = side or panes.candidates
        if wide:
            if forked and top is panes.prompt and not side:
                upper = max(min(upper, height - math.ceil(_SHARE_IF_WIDE * width * self._height / left)), 3)
            tree, wanted = height - upper, height - upper - lower
        else:
            least = math.ceil(_SHARE * self._height) if forked else 2 + panes.tree.rows_wanted(ui, width - 4)
            wanted = max(height // 3, _FEWEST + 2) if forked else height
            if side:
                wanted, least = min(2 + side.rows_wanted(ui, width - 4), height * 3 // 5), min(least, _FEWEST)
            fewest = _FEWEST + 2 * bool(ui.notes.scene)
            if top is panes.prompt:
                upper = max(min(upper, height - lower - least - fewest), 3)
            wanted = max(min(wanted, height - upper - lower - least), min(fewest, height - upper - lower - 3))
            tree = height - upper - lower - wanted
        x, y = (left, 1 + upper) if wide else (0, 1 + upper + tree)
        places = [Place(top, 0, 1, width, upper), Place(panes.tree, 0, 1 + upper, left, tree)]
        places += [Place(middle, x, y, right, wanted), *([Place(last, x, y + wanted, right, lower)] if last else [])]
        return [*(place for place in places if place.height > 0), *footing]

    def _sampler_rows(self, width: int, height: int) -> int:
        """Where room is short it is one line, until it has the focus."""
        ui = self.ui
        focused, roomy = ui.focus is ui.panes.sampler, height >= 32
        if not (focused or roomy):
            return 1
        return 2 + min(rows_wanted(width - 4, focused=focused, roomy=roomy, count=len(controls(ui))), height // 4)
