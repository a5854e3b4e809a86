"""What the user did, in the order in which they did it."""

from typing import NamedTuple


class Key(NamedTuple):
    name: str  # the character itself if it is printable, else Textual's name: "enter", "ctrl+j", "space"

    @property
    def text(self) -> str | None:
        return " " if self.name == "space" else self.name if len(self.name) == 1 else None


class Paste(NamedTuple):
    text: str


class Click(NamedTuple):
    x: int
    y: int
    wheel: int = 0  # rows to scroll; 0 for a button


Event = Key | Paste | Click
