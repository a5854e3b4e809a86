"""Where everything goes on a screen of a given size, and what a click there means."""

from typing import NamedTuple

from tokenwalk.tui.explorer.controls import controls
from tokenwalk.tui.explorer.events import Click, Key
from tokenwalk.tui.explorer.fans import forget_fans_out_of_view
from tokenwalk.tui.explorer.state import Explorer, Modal, View
from tokenwalk.tui.panes.sampler import rows_wanted
from tokenwalk.tui.panes.span import SpanView
from tokenwalk.tui.screen import status
from tokenwalk.tui.terminal.rows import Box, Row, fit, framed, wrapped

SMALLEST = (60, 20)
_WIDE = 110  # columns, from which the Sampler stands beside Next token
_WIDER = 150  # columns, from which each of its controls has its help beside it
_SAMPLER, _SAMPLER_WITH_HELP = 32, 70  # columns
_ALL_PANES = 13  # rows, under which only the text and the Tree are shown
_FEWEST = 6  # rows in which Next token is of use
_MOST = 12  # rows for Next token, which the zoom gives the whole screen
_FEWEST_IN_TREE = 7  # rows in which a walk has two alternatives on each side
_SPAN = SpanView()


class ViewArea(NamedTuple):
    view: View
    x: int
    y: int
    width: int
    height: int


class Layout:
    def __init__(self, ui: Explorer) -> None:
        self.ui = ui
        self.places: list[ViewArea] = []
        self._boxes: dict[View, Box] = {}  # drawn already for this frame, to measure them
        self._tallest: dict[View, int] = {}  # the most rows that each open view has had
        self._footer: tuple[int, list[tuple[int, str]]] = (0, [])  # its row, and where each of its keys ends

    def compose(self, width: int, height: int) -> list[Row]:
        """The whole screen. An error in drawing it is reported, and never raised."""
        if width < SMALLEST[0] or height < SMALLEST[1]:
            need = f"The window is too small: {width}x{height}. tokenwalk needs {SMALLEST[0]}x{SMALLEST[1]}."
            return self._notice(need, width, height)
        try:
            return self._composed(width, height)
        except Exception as error:
            self.ui.host.fault(error)
            return self._notice(f"{self.ui.message} Keys still work: Esc goes back.", width, height)

    def _notice(self, text: str, width: int, height: int) -> list[Row]:
        self.places = []
        return [fit(row, width) for row in [*wrapped(text, width), *[[]] * height][:height]]

    def _composed(self, width: int, height: int) -> list[Row]:
        ui = self.ui
        messages = status.messages(ui, width, height)
        body = height - 2 - len(messages)
        self._boxes = {}
        ui.in_view.runs, ui.in_view.forks = [], []
        self.places = self._arrange(width, body)
        rows: list[Row] = [[] for _ in range(body)]
        for view, _, y, w, h in self.places:
            box = self._boxes.get(view) or self._drawn(view, w, h)
            for row, part in zip(
                rows[y - 1 :], framed(box, w, h, focused=view is (ui.overlay or ui.focus)), strict=False
            ):
                row += part
        forget_fans_out_of_view(ui)
        footer, ends = status.footer(ui, width)
        self._footer = (height - 1, ends)
        return [fit(status.header(ui, width), width), *rows, *(fit(row, width) for row in (*messages, footer))]

    def _drawn(self, view: View, width: int, height: int) -> Box:
        """The view's contents for a place of this size. If it fails, the other views are still shown."""
        try:
            return view.draw(self.ui, width - 4, height - 2) if height > 2 else view.draw(self.ui, width - 13, 1)
        except Exception as error:
            self.ui.host.fault(error)
            return Box("Error", [[("This view cannot be shown.", "warning")]])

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

    def _arrange(self, width: int, height: int) -> list[ViewArea]:
        """The places from the row under the header on: the panes, then the open view, then a question."""
        ui, overlay = self.ui, self.ui.overlay
        views = [each for each in (*ui.overlays, ui.aside) if each and each.place != "bottom"]
        view, below = views[-1] if views else None, list[ViewArea]()
        self._tallest = {each: rows for each, rows in self._tallest.items() if each in views}
        if overlay and overlay.place == "bottom":
            height -= 3
            below = [ViewArea(overlay, 0, 1 + height, width, 3)]
        if view and (view.place == "screen" or (view.place == "side" and ui.telling_story)):
            rows = self._view_rows(view, width, height)
            height -= rows
            below, view = [ViewArea(view, 0, 1 + height, width, rows), *below], None
        if view and ui.telling_story:
            places = [ViewArea(view, 0, 1, width, height)]
        elif ui.zoomed and not view:
            places = [ViewArea(ui.focus, 0, 1, width, height)]
        elif height < _ALL_PANES:
            places = self._text_and_tree(width, height)
        else:
            places = self._stacked(view, width, height, asking=bool(below))
        return [*(place for place in places if place.height > 0), *below]

    def _view_rows(self, view: Modal, width: int, height: int) -> int:
        """As many as it draws. While it stays open it never shrinks, so the panes do not jump."""
        if view.place == "side":
            return min(2 + view.rows_wanted(self.ui, width - 4), height // 2)
        box = self._boxes[view] = self._drawn(view, width, height)
        rows = self._tallest[view] = max(2 + len(box.rows), self._tallest.get(view, 3))
        return height if rows > height - 3 or view is self.ui.home else rows  # the cases belong to no one tree

    def _text_and_tree(self, width: int, height: int) -> list[ViewArea]:
        """What fits over a view that takes much of the screen."""
        panes = self.ui.panes
        upper = height if height < 7 else self._top_rows(panes.prompt, width, height // 2)
        return [ViewArea(panes.prompt, 0, 1, width, upper), ViewArea(panes.tree, 0, 1 + upper, width, height - upper)]

    def _stacked(self, view: Modal | None, width: int, height: int, *, asking: bool) -> list[ViewArea]:
        """The text on top, the Tree across the middle, and under it Next token with the Sampler, or the open view."""
        ui, panes = self.ui, self.ui.panes
        top, side = self._top_and_side(view)
        last = None if side or (asking and width < _WIDE) else self._last_pane()
        is_lesson = ui.notes.scene is not None and ui.focus is not last  # which has yet to explain most controls
        is_beside = last is panes.sampler and width >= _WIDE and not is_lesson
        lowest = 0 if is_beside else self._last_rows(last, width, height)
        upper = self._top_rows(top, width, height // 2 if top is view else height // 5)
        upper = max(min(upper, height - lowest - _FEWEST), 3)
        room = height - upper - lowest
        if ui.conceals("tree"):
            lower = room
        elif side:
            lower = min(2 + side.rows_wanted(ui, width - 4), room - max(_FEWEST_IN_TREE, room // 2))
            lower = max(lower, min(room, _FEWEST))
        else:
            lower = min(max(_FEWEST, room * 3 // 10 + (room > 24)), _MOST, room)
        lower = lower if room - lower >= 3 else room
        y = 1 + upper + room - lower
        places = [ViewArea(top, 0, 1, width, upper), ViewArea(panes.tree, 0, 1 + upper, width, room - lower)]
        if last and is_beside:
            right = _SAMPLER_WITH_HELP if width >= _WIDER or ui.focus is last else _SAMPLER
            right = min(right, width - SMALLEST[0] + 4)
            pair = [
                ViewArea(panes.candidates, 0, y, width - right, lower),
                ViewArea(last, width - right, y, right, lower),
            ]
            return [*places, *pair]
        places.append(ViewArea(side or panes.candidates, 0, y, width, lower))
        return [*places, ViewArea(last, 0, y + lower, width, lowest)] if last else places

    def _top_and_side(self, view: Modal | None) -> tuple[View, View | None]:
        top = view if view and view.place == "top" else self.ui.panes.prompt
        return top, None if top is view else view

    def _top_rows(self, top: View, width: int, most: int) -> int:
        return max(min(2 + top.rows_wanted(self.ui, width - 4), most + 1), 3)

    def _last_pane(self) -> View | None:
        ui = self.ui
        return _SPAN if ui.notes.anchor else None if ui.conceals("sampler") else ui.panes.sampler

    def _last_rows(self, last: View | None, width: int, height: int) -> int:
        """The Sampler is one line, until it has the focus."""
        ui = self.ui
        if last is not ui.panes.sampler:
            return 4 if last else 0
        if ui.focus is not last:
            return 1
        return 2 + min(rows_wanted(width - 4, len(controls(ui))), height // 4)
