"""What the explorer and the screen need from anything in a box. `Ui` is the state that it is drawn from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

from tokenwalk.engine.tree.node import Node
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.terminal.rows import Box

if TYPE_CHECKING:
    from tokenwalk.engine.results.result import Result

Ui = TypeVar("Ui")
FAR = 10**9  # rows


class Preview(NamedTuple):
    """Text to show after a node, in place of what follows it on the current branch."""

    node: Node
    data: bytes


class View(ABC, Generic[Ui]):
    page = 10  # rows; kept up to date by `draw`
    about = ""  # what `?` says: what the view shows, and what its figures mean. Line ends part its paragraphs.

    @abstractmethod
    def draw(self, ui: Ui, width: int, height: int) -> Box:
        """The contents, for this much room inside the border."""

    def explanation(self, ui: Ui) -> str:
        return self.about

    def rows_wanted(self, ui: Ui, width: int) -> int:
        """Inside the border; `FAR` for as many as there are."""
        return 1

    def preview(self, ui: Ui) -> Preview | None:
        """What the Prompt pane shows while this view has the keys."""
        return None

    def move(self, ui: Ui, rows: int) -> None:
        """Up or down, by keys or the wheel."""

    def click(self, ui: Ui, x: int, y: int) -> Key | None:
        """Act on a click inside the border, or return the key that it stands for."""
        return None


class Pane(View[Ui]):
    def footer_of(self, ui: Ui) -> Sequence[tuple[str, str]]:
        """Action ids and their words, if not the usual ones."""
        return ()

    def takes(self, ui: Ui, key: Key) -> bool:
        """Handle a key that has a meaning of its own while this pane has the focus."""
        return False


class Modal(View[Ui]):
    """While one is open, it gets every key but those that work in any view.

    Its `place` is "screen" for the whole width and as many rows as it draws, "side" for that of Next token and Sampler,
    "top" for that of the Prompt, and "bottom" for a question of one line.
    """

    place: Literal["screen", "top", "side", "bottom"] = "screen"
    actions: Sequence[str] = ()  # the ids of further actions that work while it stays open
    types = False  # whether letters are text here, and not commands

    def opened(self, ui: Ui) -> None:
        """Called each time, also on an overlay that is kept while closed."""

    def keys(self, ui: Ui) -> list[tuple[str, str]]:
        """Its own keys, for the footer, which adds Esc and `?`."""
        return []

    def highlighted(self, ui: Ui) -> Node | None:
        """The node that the highlighted row stands for. Keys such as `m` and `W` act on it."""
        return None

    def closed(self, ui: Ui) -> None:
        """Called each time, however it was closed."""

    def leaving(self, ui: Ui) -> None:
        """The app is about to end."""

    async def shown_result(self, ui: Ui) -> "Result | None":
        """The job's result that it shows, for exporting and copying."""
        return None

    def scene_view(self, ui: Ui) -> dict[str, str]:
        """What a scene keeps, to open it again. Empty if a scene cannot."""
        return {}

    def advice(self, ui: Ui) -> str:
        """One line for what holds just now, such as a warning or what to type. What always holds goes in `about`."""
        return ""

    @abstractmethod
    def navigate(self, ui: Ui, key: Key) -> None:
        """The keys that need no model: closing, and moving."""

    async def key(self, ui: Ui, key: Key) -> None:
        self.navigate(ui, key)

    def paste(self, ui: Ui, text: str) -> None:
        """Only overlays that take text do anything."""

    async def refresh(self, ui: Ui) -> None:
        """Work out what is missing. It runs once the keys so far are applied, and the next key cancels it."""
