"""What overlays share: closing, moving through a list, and the keys that they offer."""

from abc import abstractmethod
from collections.abc import Callable

from tokenwalk.engine.text.turns import abridged
from tokenwalk.engine.tree.node import Node
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.keymap import key_name
from tokenwalk.tui.explorer.state import Explorer, Modal
from tokenwalk.tui.explorer.views import FAR
from tokenwalk.tui.terminal.rows import Row, highlighted, prose, scrolled, tail

CANCEL = ("escape", "ctrl+c")


def last_nodes(node: Node, count: int) -> list[Node]:
    """The end of the path to the node."""
    nodes: list[Node] = []
    while node.parent and len(nodes) < count:
        nodes.append(node)
        node = node.parent
    return nodes[::-1]


def text_before(ui: Explorer, node: Node, width: int) -> str:
    return (
        tail(prose(abridged(ui.tree.vocabulary, ui.tree.spell(last_nodes(node, 3 * width)))).lstrip(" "), width)
        or "(the start)"
    )


def cursor_corner(ui: Explorer) -> Row:
    return [(f"after {text_before(ui, ui.tree.cursor, 40)}", "faint")]


class Overlay(Modal):
    def go_to(self, ui: Explorer, node: Node) -> None:
        ui.close_views()
        ui.tree.begin("")  # or redoing the step before would end here
        ui.tree.move(node)

    def navigate(self, ui: Explorer, key: Key) -> None:
        """The keys that mean the same in every overlay."""
        action = ui.keymap.action(key.name)
        id = action.id if action else ""
        rows = {"up": -1, "down": 1, "page-up": -self.page, "page-down": self.page, "top": -FAR, "bottom": FAR}
        if key.name in (*CANCEL, "q") or id == "quit":
            ui.close(self)
        elif id in rows:
            self.move(ui, rows[id])
        elif action and id != "take" and not self.types:
            ui.say(f"{key_name(key.name)} does nothing in this view. After Esc, it is: {action.help}.")


class Listing(Overlay):
    """An overlay with a list, one row of which is chosen."""

    index = 0
    _top = 0
    _first_row = 0  # of the list within the box

    @abstractmethod
    def count(self, ui: Explorer) -> int: ...

    async def choose(self, ui: Explorer) -> None:
        """Enter was pressed on a row."""

    async def key(self, ui: Explorer, key: Key) -> None:
        if key.name == "enter" and self.count(ui):
            await self.choose(ui)
        else:
            self.navigate(ui, key)

    def move(self, ui: Explorer, rows: int) -> None:
        self.index = max(min(self.index + rows, self.count(ui) - 1), 0)

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        index = self._top + y - self._first_row
        if index == self.index:
            return Key("enter")
        if y >= self._first_row and index < self.count(ui):
            self.index = index
        return None

    def listed(self, ui: Explorer, head: list[Row], row: Callable[[int], Row], width: int, height: int) -> list[Row]:
        """The head, and under it the rows that are in view."""
        count, room = self.count(ui), max(height - len(head), 1)
        self.index = min(self.index, max(count - 1, 0))
        self.page, self._first_row = room, len(head)
        self._top = scrolled(self._top, max(self.index, 0), room, count)
        return head + [
            highlighted([("> ", ""), *row(i)], width) if i == self.index else [("  ", ""), *row(i)]
            for i in range(self._top, min(self._top + room, count))
        ]
