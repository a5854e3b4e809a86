"""The list of bookmarks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tokenwalk.engine.node import Node
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.overlays.base import Listing
from tokenwalk.tui.terminal.rows import Box, Row, fit, prose, tail

if TYPE_CHECKING:
    from tokenwalk.tui.explorer.state import Explorer


def text_before(ui: Explorer, node: Node, width: int) -> str:
    nodes: list[Node] = []
    while node.parent and len(nodes) < width:
        nodes.append(node)
        node = node.parent
    return tail(prose(ui.tree.spell(reversed(nodes))), width) or "(the start)"


class Bookmarks(Listing):
    def __init__(self, ui: Explorer) -> None:
        self._nodes = [node for node in ui.tree.root.subtree() if node.bookmark is not None]

    def count(self, ui: Explorer) -> int:
        return len(self._nodes)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        def row(index: int) -> Row:
            node = self._nodes[index]
            return [*fit([(f"★ {node.bookmark}", "bold")], 26), (" " + text_before(ui, node, width - 30), "")]

        empty: list[Row] = [] if self._nodes else [[(f"None yet: {ui.keymap.name('bookmark')} sets one.", "faint")]]
        return Box("Bookmarks", self.listed(ui, empty, row, width, height))

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("enter", "go there"), ("d", "remove"), ("q", "close")]

    async def key(self, ui: Explorer, key: Key) -> None:
        if key.name == "d" and self._nodes:
            ui.tree.begin("bookmark")
            ui.tree.set(self._nodes.pop(self.index), "bookmark", None)
            self.move(ui, 0)
        else:
            await super().key(ui, key)

    async def choose(self, ui: Explorer) -> None:
        ui.tree.begin("")
        ui.tree.move(self._nodes[self.index])
        ui.close(self)
