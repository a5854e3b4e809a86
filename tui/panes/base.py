"""What the layout needs from anything that it puts in a box."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.terminal.rows import Box

if TYPE_CHECKING:
    from tokenwalk.tui.explorer.state import Explorer


class View(ABC):
    page = 10  # rows; kept up to date by `draw`

    @abstractmethod
    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        """The contents, for this much room inside the border."""

    def move(self, ui: Explorer, rows: int) -> None:  # noqa: B027
        """Up or down, by keys or the wheel."""

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        """Act on a click inside the border, or return the key that it stands for."""
        return None


class Pane(View):
    footer: Sequence[tuple[str, str]] = ()  # action ids and their words, if not the usual ones

    def takes(self, ui: Explorer, key: Key) -> bool:
        """Handle a key that has a meaning of its own while this pane has the focus."""
        return False
