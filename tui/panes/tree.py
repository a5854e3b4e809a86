"""The Tree pane: the walk among its alternatives. Zoomed, it is the outline of every branch."""

from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer, Pane
from tokenwalk.tui.explorer.views import Preview
from tokenwalk.tui.panes.outline import OutlineView
from tokenwalk.tui.panes.walk import WalkView
from tokenwalk.tui.terminal.rows import Box


class TreePane(Pane):
    def __init__(self) -> None:
        self._walk, self._outline = WalkView(), OutlineView()

    def _view(self, ui: Explorer) -> WalkView | OutlineView:
        return self._outline if ui.zoomed and ui.focus is self else self._walk

    def explanation(self, ui: Explorer) -> str:
        return self._view(ui).about

    def footer_of(self, ui: Explorer) -> list[tuple[str, str]]:
        if ui.zoomed:
            return [("down", "choose"), ("take", "go there"), ("fold", "fold"), ("prune", "prune")]
        moves = [("down", "choose"), ("take", "walk on"), ("back", "back"), ("zoom", "outline")]
        return [*moves, ("draw", "draw"), ("prune", "prune"), ("walks", "walks"), ("next-pane", "pane")]

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        if not ui.tree.size:
            return Box("Tree", [])
        self.page = height
        return self._view(ui).draw(ui, width, height)

    def move(self, ui: Explorer, rows: int) -> None:
        self._view(ui).move(ui, rows)

    def preview(self, ui: Explorer) -> Preview | None:
        return self._view(ui).preview(ui)

    def takes(self, ui: Explorer, key: Key) -> bool:
        return self._view(ui).takes(ui, ui.keymap.id_of(key.name))

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        return self._view(ui).click(ui, x, y)
